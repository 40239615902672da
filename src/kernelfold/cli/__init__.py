"""The `kernelfold` command: a module per subcommand, each imported only when it is named."""

import importlib
import io
import os
import sys
from collections.abc import Sequence

from kernelfold import extras, stopping
from kernelfold.errors import KernelfoldError, UsageError

_COMMANDS = {
    "profile": ("profile", "show where a script's time goes, and why each kernel is slow; needs no GPU"),
    "advise": ("advise", "find what to fold in a script, and what that gains"),
    "run": ("run", "measure and check a script, or the benchmarks of a TOML file"),
    "exec": ("exec", "run an unmodified Numba CUDA script on the chosen machine"),
    "sanitize": ("sanitize", "find races, bad indices and reads of unwritten memory; needs no GPU"),
    "inspect": ("inspect", "show what folding does to each kernel; needs no GPU"),
    "import": ("import_", "turn a profiler's CSV into a row per kernel launch"),
    "plot": ("plot", "draw a figure or table from results"),
    "report": ("report", "write one self-contained HTML page"),
    "compare": ("compare", "fail on a regression between two results folders or git revisions"),
    "tune": ("tune", "search a kernel's compile-time parameters"),
    "analyze": ("analyze", "rank and plot tuning results"),
    "doctor": ("doctor", "show what was found and chosen, and try a kernel"),
}


def _usage() -> str:
    lines = [f"  {name:<10}{summary}" for name, (_, summary) in _COMMANDS.items()]
    return "\n".join(["usage: kernelfold COMMAND [OPTIONS]", "", *lines, "", "Each command takes --help."])


def _run(command: str, argv: list[str]) -> int:
    return importlib.import_module(f"kernelfold.cli.{_COMMANDS[command][0]}").main(argv)  # noqa: TID251


def _dispatch(argv: list[str]) -> int:
    if argv[:1] in (["-h"], ["--help"]):
        print(_usage())
        return 0
    if argv[:1] == ["--version"]:
        print("kernelfold", extras.project()["version"])
        return 0
    if not argv or argv[0].startswith("-"):
        argv = ["run", *argv]
    if argv[0] not in _COMMANDS:
        raise UsageError(f"there is no command {argv[0]!r}\n{_usage()}")
    # Under `exec`, this process and its errors are the script's.
    if argv[0] == "exec":
        return _run(argv[0], argv[1:])
    try:
        with stopping.signals_interrupt():
            return _run(argv[0], argv[1:])
    except ModuleNotFoundError as error:
        raise extras.explained(error, f"`kernelfold {argv[0]}`") from None
    except MemoryError:
        raise KernelfoldError("there is not enough memory; raise the limit, or use a smaller input") from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise KernelfoldError(f"cannot go on: {error}") from None


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return 0 (fine), 1 (a run failed), 2 (bad usage or input) or 3 (regression)."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the locale cannot spell is no reason to stop.
        sys.stdout.reconfigure(errors="replace")
    try:
        return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except KernelfoldError as error:
        print(f"kernelfold: error: {error}", file=sys.stderr)
        return error.exit_code
    except BrokenPipeError:
        # The reader left, as `head` does. Keep the interpreter's last flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt as interrupt:
        return stopping.exit_code(interrupt)
