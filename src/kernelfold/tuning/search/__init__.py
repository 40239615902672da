"""Searching a space of compile-time parameters, with the ordinary plan, runner and records."""
