"""Tunable compile-time parameters, and the winners that `kernelfold tune` saves for them."""

import functools
import json
import os
import sys
from pathlib import Path
from typing import Any

from kernelfold.errors import UsageError
from kernelfold.variables import MACHINE

#: Names the file of saved winners to load.
TUNED = "KERNELFOLD_TUNED"
FORMAT = 1

#: What this process was given, for its report: results then say which values they were measured with.
used: dict[str, int] = {}


def parameter(name: str, default: int, /, **point: object) -> int:
    """Return a tunable integer: the variable `name`, else the winner in $KERNELFOLD_TUNED, else `default`.

    Keep the result in a global or a closure, and kernels see a compile-time constant that can be the shape
    of a shared or local array. Winners are saved for each value of the `{ct}` axes; say which applies with
    keywords, as in `parameter("THREADS", 256, dtype="float16")`, or with variables of the axes' names.
    """
    text = os.environ.get(name, "").strip()
    if text:
        try:
            value = int(text)
        except ValueError:
            raise UsageError(f"the variable {name} must be an integer, not {text!r}") from None
    elif path := os.environ.get(TUNED):
        where = tuple(sorted((axis, str(value)) for axis, value in point.items()))
        value = _winner(path, where).get(name, default)
    else:
        value = default
    used[name] = value
    return value


def read_winners(path: str | Path) -> list[dict[str, Any]]:
    """The entries of a winners file: one for each device and compile-time point."""
    remedy = "give a file that `kernelfold tune` saved"
    try:
        saved = json.loads(Path(path).read_bytes())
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


@functools.cache
def _winner(path: str, point: tuple[tuple[str, str], ...]) -> dict[str, int]:
    from kernelfold.runtime import detect, session

    winners = read_winners(path)
    device = detect.device_name(os.environ.get(MACHINE) or session.current().machine)
    known = {**os.environ, **dict(point)}
    matches = [
        entry
        for entry in winners
        if entry["device"] == device
        and all(known.get(axis, str(value)) == str(value) for axis, value in entry["point"].items())
    ]
    if len(matches) > 1:
        axes = sorted({axis for entry in matches for axis in entry["point"]} - known.keys())
        raise UsageError(
            f"{path} has {len(matches)} winners for {device}; choose one by giving {', '.join(axes)} "
            "as a keyword of kf.parameter or as an environment variable"
        )
    if not matches:
        where = ", ".join([device, *(f"{axis}={value}" for axis, value in point)])
        print(f"kernelfold: {path} has no winner for {where}; using the defaults", file=sys.stderr)
        return {}
    return matches[0]["parameters"]
