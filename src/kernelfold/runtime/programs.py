"""Running a benchmark's Python program inside this process."""

import os
import runpy
import sys
from collections.abc import Sequence


def run_program(command: Sequence[str]) -> None:
    """`command` is what would follow `python`: a file, a folder or `-m MODULE`, and then the arguments."""
    if command[0] == "-m":
        sys.argv = list(command[1:])
        runpy.run_module(command[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = list(command)
        sys.path.insert(0, command[0] if os.path.isdir(command[0]) else os.path.dirname(command[0]))
        runpy.run_path(command[0], run_name="__main__")
