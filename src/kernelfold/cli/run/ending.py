"""How the driver has ended."""

from typing import NamedTuple


class Ending(NamedTuple):
    #: This is the command's exit code.
    status: int = 0
    #: This names the sweep, if it has results.
    sweep: str | None = None
    problems: tuple[str, ...] = ()
