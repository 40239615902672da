"""The libraries that have a stand-in, and how a choice of them is spelled and reported."""

from collections.abc import Collection, Iterable

from kernelfold.errors import UsageError
from kernelfold.text import suggest
from kernelfold.variables import STAND_INS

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
    return in_order(names)


def in_order(names: Collection[str]) -> StandIns:
    return tuple(name for name in LIBRARIES if name in names)


def stand_ins_among(settings: Iterable[tuple[str, str]]) -> StandIns:
    """Return all that these variables, with their values, ask for."""
    return parse_stand_ins((text for name, text in settings if name == STAND_INS and text.strip()), STAND_INS)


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
    return f"with a stand-in on the CPU for {_titles(names)}, no time here is {whose} on a GPU"


def caveat_sentence(names: StandIns) -> str:
    text = caveat(names)
    return text and f"{text[0].upper()}{text[1:]}."


def as_members(names: StandIns) -> dict[str, object]:
    """Return what a JSON object with times in it gains."""
    return {"stand_ins": list(names), "caveat": caveat_sentence(names)} if names else {}


def as_options(names: StandIns) -> list[str]:
    return [word for name in names for word in ("--stand-in", name)]


def _titles(names: StandIns) -> str:
    return " and ".join(LIBRARIES[name] for name in names)
