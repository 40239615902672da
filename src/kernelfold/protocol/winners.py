"""The winners file, which `kernelfold tune` writes and `kf.parameter` reads."""

import json
from pathlib import Path
from typing import TypedDict

from kernelfold.errors import UsageError
from kernelfold.files import parse_json, write_text

FORMAT = 1


class Winner(TypedDict, total=False):
    """The best variant on one device at one compile-time point. Programs need only the first three keys."""

    device: str
    point: dict[str, str]
    parameters: dict[str, int]
    variant: str
    score: float
    interval: tuple[float, float] | None
    ties: list[str]
    sweep: str


def read_winners(path: str | Path) -> list[Winner]:
    remedy = "give a file that `kernelfold tune` saved"
    try:
        saved = parse_json(Path(path).read_bytes())
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}; {remedy}") from None
    except ValueError as error:
        raise UsageError(f"{path}: not JSON ({error}); {remedy}") from None
    if not isinstance(saved, dict) or not isinstance(saved.get("winners"), list):
        raise UsageError(f"{path}: there is no list of `winners`; {remedy}")
    if saved.get("format") != FORMAT:
        raise UsageError(f"{path}: format {saved.get('format')!r}, but this kernelfold reads format {FORMAT}")
    for entry in saved["winners"]:
        if not (
            isinstance(entry, dict)
            and isinstance(entry.get("device"), str)
            and isinstance(entry.get("point"), dict)
            and isinstance(entry.get("parameters"), dict)
            and all(type(value) is int for value in entry["parameters"].values())
        ):
            raise UsageError(f"{path}: each winner needs a `device`, a `point` and integer `parameters`")
    return saved["winners"]


def write_winners(path: Path, benchmark: str, winners: list[Winner]) -> None:
    content = {"format": FORMAT, "benchmark": benchmark, "winners": winners}
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")
