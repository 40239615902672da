"""Putting a stand-in in place when the program imports its library."""

from kernelfold.errors import UsageError
from kernelfold.protocol.stand_ins import StandIns


def watch_for(names: StandIns) -> None:
    if names:
        raise UsageError(f"this build has no stand-in for {names[0]}")
