#!/usr/bin/env python3
"""Speedup against a setting or the input size. The same as `kernelfold plot line-speedup`."""

from _command import run

if __name__ == "__main__":
    run("plot", "line-speedup")
