"""Tuning a kernel's compile-time parameters: `search` measures variants, and `ranking` analyses the files."""
