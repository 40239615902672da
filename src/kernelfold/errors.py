"""The errors that kernelfold explains in one message, without a traceback."""

import functools
import sys
from collections.abc import Callable
from types import TracebackType


class KernelfoldError(Exception):
    """Something failed while kernelfold was doing what it was asked to. Exit code 1."""

    exit_code = 1


class UsageError(KernelfoldError):
    """Bad usage, configuration or input file. The message names the file, key and remedy. Exit code 2."""

    exit_code = 2


class MissingExtra(UsageError):
    """What was asked for needs more than a plain install. The message has the command that installs it."""


class CannotRemap(UsageError):
    """A kernel's threads may depend on their order or their blocks."""

    def __init__(self, kernel: str, reason: str, remedy: str = "run it with no remap") -> None:
        super().__init__(f"{kernel} cannot be remapped, as {reason}; {remedy}")
        self.reason = reason


class UnsupportedError(KernelfoldError, NotImplementedError):
    """A kernel uses a feature that the chosen back end cannot run faithfully."""


class LaunchError(KernelfoldError, ValueError):
    """A launch that a GPU would refuse."""


class KernelCrash(KernelfoldError):
    """A kernel has used memory that is not there."""


class Deadlock(KernelfoldError):
    """Threads of a kernel wait for others that will never come."""

    #: The kernel's status, and the block that gave it.
    status = 0
    block: tuple[int, ...] = ()


class LaunchRefused(KernelfoldError):
    """A GPU's driver did not take a launch, and so none of its threads has run."""


@functools.cache
def hide_our_tracebacks() -> None:
    """From now on, a program that does not catch one of these ends with its message and exit code."""
    sys.excepthook = functools.partial(_explain, sys.excepthook)


def _explain(
    usual: Callable[..., object], kind: type, error: BaseException, traceback: TracebackType | None
) -> None:
    if not isinstance(error, KernelfoldError):
        usual(kind, error, traceback)
        return
    print(f"kernelfold: error: {error}", file=sys.stderr)
    if not hasattr(sys, "ps1"):
        sys.exit(error.exit_code)
