#!/usr/bin/env python3
"""What compiling costs in each mode. The same as `kernelfold plot bar-compile-time`."""

from _command import run

if __name__ == "__main__":
    run("plot", "bar-compile-time")
