"""What `kernelfold tune` asks of a resident process, in which variants of a program take turns."""

from pathlib import Path
from typing import NamedTuple

#: The driver names these functions, since it does not import the runtime.
RUN, RACE = "kernelfold.runtime.resident:run", "kernelfold.runtime.resident:race"


class Entrant(NamedTuple):
    """One variant on one workload."""

    #: This is what would follow `python`.
    command: list[str]
    env: dict[str, str]
    cwd: Path
    #: All entrants keep their compiled code in this folder.
    store: Path
