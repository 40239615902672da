"""Tunable compile-time parameters, and the winners that `kernelfold tune` saves for them."""

import functools
import sys

from kernelfold import environment
from kernelfold.backends import detect
from kernelfold.errors import UsageError
from kernelfold.protocol.winners import read_winners
from kernelfold.runtime import session


def parameter(name: str, default: int, /, **point: object) -> int:
    """Return a tunable integer: the variable `name`, else the winner in $KERNELFOLD_TUNED, else `default`.

    Keep the result in a global or a closure, and kernels see a compile-time constant that can be the shape
    of a shared or local array. Winners are saved for each value of the `{ct}` axes; say which applies with
    keywords, as in `parameter("THREADS", 256, dtype="float16")`, or with variables of the axes' names.
    """
    text = environment.users_variable(name)
    if text:
        try:
            value = int(text)
        except ValueError:
            raise UsageError(f"the variable {name} must be an integer, not {text!r}") from None
    elif path := environment.winners_file():
        where = tuple(sorted((axis, str(value)) for axis, value in point.items()))
        value = _winner(path, where).get(name, default)
    else:
        value = default
    session.tunables_used[name] = value
    return value


@functools.cache
def _winner(path: str, point: tuple[tuple[str, str], ...]) -> dict[str, int]:
    winners = read_winners(path)
    device = detect.device_name(environment.named_machine() or session.current().machine)
    known = environment.current() | dict(point)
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
