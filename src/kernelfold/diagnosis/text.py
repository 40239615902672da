"""A profile in words and tables, for the terminal and the page alike."""

import math
from collections import Counter
from collections.abc import Iterator

from kernelfold.analysis.wording import duration
from kernelfold.diagnosis.findings.finding import Finding, number
from kernelfold.diagnosis.model import PARTS, Kernel, Profile, short
from kernelfold.protocol.stand_ins import caveat_sentence
from kernelfold.tables import Table, cells, plain_lines
from kernelfold.text import counted, printable, shorten, size_words
from kernelfold.warps.layout import Place

PART_NAMES = dict(zip(PARTS, ("Kernels", "Copies", "Launching", "Compiling", "Host code"), strict=True))
COLUMNS = [
    "Threads",
    "Global requests",
    "Sectors each",
    "Shared requests",
    "Wavefronts each",
    "float64",
    "Divergent",
]
NOT_MODELLED = (
    "Counts follow NVIDIA's rules for warps of 32, and are not times. Caches, latency, and the loads that a "
    "compiler saves are not modelled."
)
_DIRECTIONS = {"to_device": "to the device", "to_host": "to the host", "on_device": "on the device"}
_MOST_COPIES, _MOST_KERNELS, _MOST_LINES, _MOST_FINDINGS = 8, 5, 12, 8


def time_heading(profile: Profile) -> str:
    return (
        f"The program took {duration(profile.seconds['program'], 2)} on {profile.device}, after importing "
        f"Numba. These are that machine's times. {caveat_sentence(profile.stand_ins)}"
    ).rstrip()


def time_table(profile: Profile) -> Table:
    whole = profile.seconds["program"] or 1
    rows = [
        cells([name, duration(profile.seconds[part], 2), f"{profile.seconds[part] / whole:.0%}"])
        for part, name in PART_NAMES.items()
    ]
    return Table("", ["Part", "Time", "Share"], rows, 1)


def copies_table(profile: Profile) -> Table:
    rows = [
        cells(
            [
                short(place),
                _DIRECTIONS[place.direction] + ", by the launch" * bool(place.kernel),
                f"{copies.count:,}",
                size_words(copies.bytes),
                duration(copies.seconds, 2),
            ]
        )
        for place, copies in profile.copies.items()
    ]
    return Table("", ["Copy at", "Direction", "Count", "Bytes", "Time"], rows, 2)


def kernel_facts(profile: Profile, kernel: Kernel) -> Iterator[str]:
    first = kernel.overloads[0]
    grid, block = ("×".join(map(str, _without_ones(sizes))) for sizes in first.shape[:2])
    most = "mostly " * (len({shape for each in kernel.overloads for shape in each.account.shapes}) > 1)
    launches = f"{kernel.launches:,} launch{'es' * (kernel.launches > 1)}"
    blocks = f"{grid} block{'s' * (math.prod(first.shape.grid) > 1)}"
    yield f"{launches} of {most}{blocks} of {block}, in {duration(kernel.seconds, 2)}."
    if resources := kernel.resources:
        spills = f"{size_words(resources.spill_bytes)} of spills" if resources.spill_bytes else "no spills"
        yield (
            f"On {profile.arch}: {resources.registers} registers, {spills}, occupancy up to "
            f"{resources.occupancy:.0%}."
        )
    else:
        yield f"Its registers on {profile.arch} are not known: {first.resources}."
    if kernel.obstacle:
        yield f"It has no counts, as {kernel.obstacle}."
    elif kernel.is_sampled:
        yield "Its counts are scaled up from a sample."
    if any(each.account.layout and each.account.layout.is_recursive for each in kernel.overloads):
        yield "Requests and branches in its recursive functions are not counted."


def _without_ones(sizes: tuple[int, ...]) -> tuple[int, ...]:
    return _without_ones(sizes[:-1]) if len(sizes) > 1 and sizes[-1] == 1 else sizes


def line_cells(counts: Counter[str]) -> list[str]:
    """Return a text for each of `COLUMNS`, which is empty for 0."""

    def each(cost: str, requests: str) -> float:
        return counts[cost] / counts[requests] if counts[requests] else 0

    values = [
        counts["threads"],
        counts["global_requests"],
        each("global_sectors", "global_requests"),
        counts["shared_requests"],
        each("shared_wavefronts", "shared_requests"),
        counts["float64_operations"],
        counts["divergent_branches"],
    ]
    return [number(value) if value else "" for value in values]


def _lines_table(profile: Profile, kernel: Kernel) -> Iterator[str]:
    def cost(place: Place) -> int:
        return kernel.lines[place].total() - kernel.lines[place]["threads"]

    costly = sorted(filter(cost, kernel.lines), key=cost, reverse=True)
    rows = {
        place: line_cells(counts) for place, counts in kernel.lines.items() if place in costly[:_MOST_LINES]
    }
    used = [at for at in range(len(COLUMNS)) if any(row[at] for row in rows.values())]
    home = kernel.overloads[0].account.definition.file
    table = [
        cells(
            [
                str(place.line) if place.file == home else short(place),
                *(row[at] for at in used),
                shorten(profile.source(place).strip(), 70),
            ]
        )
        for place, row in rows.items()
    ]
    if table:
        yield from plain_lines(
            Table("", ["Line", *(COLUMNS[at] for at in used), "Source"], table, 1, remarks=True)
        )
    yield from _more(len(costly) - _MOST_LINES, "line")


def _more(left: int, noun: str) -> Iterator[str]:
    if left > 0:
        yield f"  --html and --json have {counted(left, f'more {noun}')}."


def finding_lines(findings: list[Finding]) -> Iterator[str]:
    for rank, finding in enumerate(findings, 1):
        yield (
            f"  {rank}. {finding.kernel}, {short(finding.place)}, {finding.kind.replace('_', ' ')}: "
            f"{finding.message}"
        )


def _lines(profile: Profile, findings: list[Finding]) -> Iterator[str]:
    yield from [time_heading(profile), "", *plain_lines(time_table(profile))]
    if profile.copies:
        yield from ["", *plain_lines(copies_table(profile))[: 1 + _MOST_COPIES]]
        yield from _more(len(profile.copies) - _MOST_COPIES, "place")
    for kernel in profile.kernels[:_MOST_KERNELS]:
        yield from ["", f"{kernel.name}: {' '.join(kernel_facts(profile, kernel))}"]
        yield from _lines_table(profile, kernel)
    yield from _more(len(profile.kernels) - _MOST_KERNELS, "kernel")
    if profile.kernels:
        yield from ["", NOT_MODELLED]
    if findings or profile.kernels:
        yield from ["", "Findings, weightiest first:" if findings else no_findings(profile)]
    yield from finding_lines(findings[:_MOST_FINDINGS])
    yield from _more(len(findings) - _MOST_FINDINGS, "finding")


def no_findings(profile: Profile) -> str:
    uncounted = [kernel.name for kernel in profile.kernels if kernel.obstacle]
    return f"No findings, but {', '.join(uncounted)} could not be counted." if uncounted else "No findings."


def as_text(profile: Profile, findings: list[Finding]) -> str:
    return "\n".join(map(printable, _lines(profile, findings)))
