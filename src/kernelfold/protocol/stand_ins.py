"""The libraries that have a stand-in, and how a choice of them is spelled and reported."""

from collections.abc import Iterable

from kernelfold.errors import UsageError
from kernelfold.text import suggest

#: The title of each, by the name under which it is imported.
LIBRARIES = {"cupy": "CuPy", "torch": "PyTorch"}

#: In the order of `LIBRARIES`, each once.
StandIns = tuple[str, ...]


def parse_stand_ins(texts: Iterable[str], option: str) -> StandIns:
    """Each text has names with commas between them. An error begins with `option`."""
    names = [name.strip() for text in texts for name in text.split(",")]
    for name in names:
        if name not in LIBRARIES:
            raise UsageError(f"{option}: there is no stand-in for {name!r:.40}; {suggest(name, LIBRARIES)}")
    return tuple(name for name in LIBRARIES if name in names)


def spell_stand_ins(names: StandIns) -> str:
    return ",".join(names)


def require_cpu(names: StandIns, machine: str) -> None:
    if names and machine != "cpu":
        raise UsageError(
            f"a stand-in runs only on the cpu back end, and the machine is {machine}; use {_titles(names)} "
            "itself there, or ask for the CPU (`-m cpu`, KERNELFOLD_MACHINE=cpu)"
        )


def caveat(names: StandIns) -> str:
    """Return what goes with any time that was measured with these. It has no capital or full stop."""
    if not names:
        return ""
    whose = " or ".join(f"{LIBRARIES[name]}'s" for name in names)
    return f"a stand-in ran {_titles(names)}'s GPU work on the CPU, so no time here is {whose} on a GPU"


def _titles(names: StandIns) -> str:
    return " and ".join(LIBRARIES[name] for name in names)
