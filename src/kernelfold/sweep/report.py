"""What a program says of itself: the runtime's report, and the statistics that Proteus prints."""

import json
import re
from pathlib import Path
from typing import Any

from kernelfold.errors import KernelfoldError
from kernelfold.results import Record
from kernelfold.sweep import proteus

FORMAT = 1
_SUMMED = ("kernel_time", "jit_time", "build_time", "launches")

Report = dict[str, Any]


def read_report(path: Path) -> Report | None:
    """Each process of the program appends a line; they are merged. None if there was none."""
    try:
        lines = path.read_bytes().splitlines()
    except FileNotFoundError:
        return None
    merged = None
    try:
        for report in map(json.loads, lines):
            if report["format"] != FORMAT:
                raise KernelfoldError("the program uses another release of kernelfold than the driver")
            merged = report if merged is None else _merge(merged, report)
    except (ValueError, TypeError, KeyError) as error:
        raise KernelfoldError(f"the program's report is damaged ({error})") from None
    return merged


def _merge(first: Report, second: Report) -> Report:
    merged = second | first
    for key in _SUMMED:
        merged[key] = _sum(first.get(key), second.get(key))
    for key in ("specializations", "wrong", "notes", "trace"):
        merged[key] = [*(first.get(key) or ()), *(second.get(key) or ())]
    for key in ("verified", "skipped", "device"):
        merged[key] = first.get(key) or second.get(key)
    for key in ("samples", "parameters", "kernels"):
        merged[key] = first.get(key, {}) | second.get(key, {})
    for name in first.get("kernels", {}).keys() & second.get("kernels", {}).keys():
        one, other = first["kernels"][name], second["kernels"][name]
        merged["kernels"][name] = {key: _sum(one.get(key), other.get(key)) for key in one | other}
    merged["checks"] = dict(first.get("checks", {}))
    for name, check in second.get("checks", {}).items():
        while name in merged["checks"]:
            name += "'"
        merged["checks"][name] = check
    return merged


def _sum(one: float | None, other: float | None) -> float | None:
    return other if one is None else one + (other or 0)


def fill_in(record: Record, report: Report | None, statistics: list[str]) -> None:
    if report is None:
        for line in statistics:
            if found := re.fullmatch(proteus.STATISTICS, line):
                record.specializations.append(
                    {"hash": found[1], "execs": int(found[2]), "hits": int(found[3])}
                )
        return
    record.device = report.get("device") or record.device
    record.threads = report.get("threads")
    record.launches = report.get("launches")
    # A program that launched nothing has no kernel time, which is not the same as a kernel time of zero.
    record.kernel_time = report.get("kernel_time") if record.launches != 0 else None
    record.jit_time = report.get("jit_time")
    record.notes += dict.fromkeys(report.get("notes") or ())
    record.specializations = report.get("specializations") or []
    for key in ("kernels", "checks", "samples", "parameters"):
        setattr(record, key, report.get(key) or {})
