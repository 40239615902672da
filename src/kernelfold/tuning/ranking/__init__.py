"""Scores, densities and figures of tuning results."""
