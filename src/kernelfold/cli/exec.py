"""`kernelfold exec`: run an unmodified Numba CUDA script on the chosen machine."""

import argparse
import sys
import traceback
import types
from pathlib import Path

from kernelfold import environment, variables
from kernelfold.cli import common
from kernelfold.errors import KernelfoldError
from kernelfold.protocol.modes import AUTO, SPELLINGS


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "kernelfold exec",
        usage="%(prog)s [OPTIONS] SCRIPT [ARGS ...]",
        description="Run a script that says `from numba import cuda`, compiled, with or without a GPU.",
    )
    parser.add_argument(
        "--specialize",
        action="append",
        default=[],
        metavar="KERNEL:ARG,ARG",
        help="fold the values of these arguments into the kernel; may be repeated",
    )
    parser.add_argument(
        "-x", "--mode", choices=SPELLINGS, metavar="MODE", help="default: auto, or with --specialize jit"
    )
    common.add_machine_to_run_on(parser)
    common.add_script(parser)
    return parser


def main(argv: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    command, path = common.script_to_run(parser, options)
    if options.machine:
        environment.export(variables.MACHINE, options.machine)
    if options.mode or not (options.specialize or environment.names_a_mode()):
        environment.export(variables.MODE, options.mode or AUTO.name)

    from kernelfold import compat

    choices = compat.Choices.parse(options.specialize, "--specialize")
    compat.install(choices)
    sys.argv = command
    status = _run(path.read_bytes(), path.absolute())
    if not status:
        choices.require_all_used(command[0])
    return status


def _run(text: bytes, path: Path) -> int:
    """Run the script as Python would. Its globals live on, for its threads and exit handlers."""
    script = sys.modules["__main__"] = types.ModuleType("__main__")
    script.__file__ = str(path)
    sys.path[: 0 if sys.flags.safe_path else 1] = [str(path.resolve().parent)]
    try:
        exec(compile(text, path, "exec", dont_inherit=True), vars(script))
    except SystemExit as ending:
        if ending.code:
            raise
    except KernelfoldError as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        error.args = (f"{path.name}:{lines[-1]}: {error}",)
        raise
    except BrokenPipeError:
        raise
    except Exception as error:
        error.__traceback__ = _without_our_frames(error)
        sys.excepthook(type(error), error, error.__traceback__)
        return 1
    return 0


def _without_our_frames(error: Exception) -> types.TracebackType | None:
    """Return the traceback from the script on.

    A kernel that does not compile is explained by Numba, from its launch.
    """
    first = last = error.__traceback__ and error.__traceback__.tb_next
    if any(kind.__name__ == "NumbaError" for kind in type(error).__mro__):
        while (
            last
            and last.tb_next
            and not last.tb_next.tb_frame.f_globals.get("__name__", "").startswith("kernelfold.")
        ):
            last = last.tb_next
        if last:
            last.tb_next = None
    return first
