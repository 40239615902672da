"""Finding Python's `//`, `%` and `range` in the front end's IR, and making one call of each.

Numba spells them with truncating divisions, and branches round those for zero, overflow and signs. LLVM
threads the branches through the code around them, after which no analysis can tell what they computed.
The calls take over the results, and LLVM deletes the rest. An idiom that is not found stays as it was.

    %q = sdiv i64 %x, %d
    ... corrected if the signs differ       =>    %r = call i64 @kf_floordiv(i64 %x, i64 %d)
    %r = load i64, i64* %quotient
"""

import re

from kernelfold.compiler.ir import FLOOR_DIVISIONS, reader
from kernelfold.compiler.ir.reader import FUNCTION, Line
from kernelfold.compiler.nvvm_library.primitives import PURE

#: Followed by the type, this names a function of a range's start, stop and step.
TRIP_COUNT = "kf_trip_count_"
#: A front end may call these in place of spelling the idioms out, and then defines them itself.
CALLED_QUOTIENT, CALLED_REMAINDER, CALLED_TRIP_COUNT = (
    "python_quotient",
    "python_remainder",
    "python_trip_count",
)
_TYPES = ("i32", "i64")

_NAME = r'%"[^"]*"'
#: The corrections of a truncated quotient and remainder, and the test for overflow.
_AROUND_A_DIVISION = ("sub i64", "add i64", "icmp eq i64")
_RANGE = re.compile(
    rf"""^  (?P<span>{_NAME}) = sub (?P<type>i32|i64) (?P<stop>{_NAME}), (?P<start>{_NAME}).*
  (?P<rises>{_NAME}) = icmp sgt (?P=type) (?P=span), 0.*
  (?P<steps_up>{_NAME}) = icmp sgt (?P=type) (?P<step>{_NAME}), 0.*
  {_NAME} = (?P<is_empty>xor i1 (?P=rises), (?P=steps_up))(?s:.*?)
  (?P<rest>{_NAME}) = srem (?P=type) (?P=span), (?P=step).*
  (?P<negated>{_NAME}) = sub (?P=type) 0, (?P=rest).*
  (?P<size>{_NAME}) = select +i1 (?P=rises), (?P=type) (?P=rest), (?P=type) (?P=negated).*
  (?P<uneven>{_NAME}) = icmp sgt (?P=type) (?P=size), 0.*
  (?P<whole>{_NAME}) = sdiv (?P=type) (?P=span), (?P=step).*
  (?P<last>{_NAME}) = select +i1 (?P=uneven), (?P=type) 1, (?P=type) 0.*
  {_NAME} = (?P<count>add (?P=type) (?P=whole), (?P=last))""",
    re.MULTILINE,
)


def recognise_floor_divisions(module: str) -> str:
    declarations = [f"declare i64 @{name}(i64, i64) {PURE}" for name in FLOOR_DIVISIONS.values()]
    module = _redirected(module, CALLED_QUOTIENT, FLOOR_DIVISIONS["floordiv"])
    module = _redirected(module, CALLED_REMAINDER, FLOOR_DIVISIONS["floorrem"])
    return "\n".join([FUNCTION.sub(_floor_divisions, module), *declarations])


def _redirected(module: str, called: str, ours: str) -> str:
    return module.replace(f'call i64 @"{called}"(', f"call i64 @{ours}(")


def _floor_divisions(function: re.Match[str]) -> str:
    """The corrected result passes through two variables. The second is 0 where the division is skipped."""
    text = function[0]
    if not (divisions := list(reader.select(text, "sdiv i64", "srem i64"))):
        return text
    around = {(line.opcode, *line.values) for line in reader.select(text, *_AROUND_A_DIVISION)}
    stored_in = {line.values[0]: line.values[1] for line in reader.select(text, "store i64")}
    loaded_as = {line.values[1]: line.result for line in reader.select(text, "load i64")}
    calls = {}
    for division in divisions:
        (dividend, divisor), truncated = division.values, division.result
        is_quotient = division.opcode == "sdiv"
        correction = ("sub", truncated, "1") if is_quotient else ("add", truncated, divisor)
        variable = stored_in.get(loaded_as.get(stored_in.get(truncated, ""), ""))
        if variable and correction in around and ("icmp", dividend, str(-(2**63))) in around:
            callee = FLOOR_DIVISIONS["floordiv" if is_quotient else "floorrem"]
            calls[variable] = f"call i64 @{callee}(i64 {dividend}, i64 {divisor})"

    def as_call(load: Line) -> list[str]:
        return [f"{load.result} = {calls[load.values[1]]}"] if load.values[1] in calls else []

    return reader.rewrite(text, as_call, "load i64")


def recognise_ranges(module: str) -> str:
    declarations = [f"declare {t} @{TRIP_COUNT}{t}({t}, {t}, {t}) {PURE}" for t in _TYPES]
    module = _redirected(module, CALLED_TRIP_COUNT, f"{TRIP_COUNT}i64")
    return "\n".join([FUNCTION.sub(_ranges, module), *declarations])


def _ranges(function: re.Match[str]) -> str:
    """The call covers empty ranges too, so the branch round it is never taken."""
    text, edits, at = function[0], [], 0
    # One range's blocks may lie between those of another.
    while found := _RANGE.search(text, at):
        kind, at = found["type"], found.end("is_empty")
        arguments = ", ".join(f"{kind} {found[name]}" for name in ("start", "stop", "step"))
        edits.append((found.span("is_empty"), "and i1 false, false"))
        edits.append((found.span("count"), f"call {kind} @{TRIP_COUNT}{kind}({arguments})"))
    for (start, end), replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement + text[end:]
    return text
