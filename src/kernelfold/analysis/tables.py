"""The tables. Each is a function of one device's results, and raises `MissingRuns` if it would be empty."""

import statistics
from collections.abc import Callable, Iterable, Mapping

from kernelfold.analysis.folder import Comparison, Results
from kernelfold.analysis.groups import Group, partition
from kernelfold.analysis.markup import Cell, Table
from kernelfold.analysis.runs import Metric, Sampled
from kernelfold.analysis.statistics import Estimate, geometric_mean, judge, mean, ratio
from kernelfold.analysis.wording import (
    NOT_INTERLEAVED,
    NOT_INTERLEAVED_NOTE,
    Names,
    duration,
    factor,
    figures,
    place_name,
)

_ABSENT = Cell("–")
_PROFILED = "‡"


def speedups(results: Results, remarks: Mapping[str, str] | None = None) -> Table:
    """Kernel and end-to-end speedup of every variant, with a remark on each benchmark if there are any."""
    comparisons = results.comparisons()
    if all(each.kernels.baseline is None for each in comparisons):
        raise results.missing("runs of a JIT and its AOT baseline", "-x jit")
    names = Names((each.case, each.variant) for each in comparisons)
    unsaid = dict(remarks or {})
    rows = []
    for each in comparisons:
        labels = [each.case.benchmark, names.input(each.case), names.variant(each.variant)]
        rows.append([*map(Cell, labels), *_speedup_cells(each)])
        if remarks:
            rows[-1].append(Cell(unsaid.pop(each.case.benchmark, "")))
    for label, members in partition(comparisons, lambda each: names.variant(each.variant)).items():
        kernels = [each.kernel_speedup for each in members]
        whole = [each.whole_speedup for each in members]
        if len(members) > 1:
            cells = [
                Cell("Geometric mean"),
                Cell(""),
                Cell(label),
                _overall(kernels),
                Cell(""),
                _overall(whole),
            ]
            rows.append(cells + [Cell("")] * bool(remarks))

    header = ["Benchmark", "Input", "Variant", "Kernels", "Verdict", "End to end"] + ["Why"] * bool(remarks)
    texts = "".join(cell.text for row in rows for cell in row[3:6])
    notes = [NOT_INTERLEAVED_NOTE] * (NOT_INTERLEAVED in texts)
    notes += [f"{_PROFILED} kernel times from the profiler"] * (_PROFILED in texts)
    title = f"Speedup over AOT (95% interval) on {_place(results)}"
    return Table(title, header, rows, 3, notes, remarks=bool(remarks), totals=len(rows) - len(comparisons))


def _speedup_cells(comparison: Comparison) -> list[Cell]:
    kernels, whole = comparison.kernel_speedup, comparison.whole_speedup
    pair = comparison.kernels
    marks = NOT_INTERLEAVED * (not pair.interleaved) + _PROFILED * (pair is comparison.profiled)
    whole_marks = NOT_INTERLEAVED * bool(comparison.direct and not comparison.direct.interleaved)
    judged = kernels or whole
    words = [str(judge(judged)) + " (end to end)" * (not kernels)] if judged else []
    words += [each.problem for each in (pair, comparison.direct) if each and each.problem]
    return [
        _factor(kernels, marks),
        Cell(", ".join(dict.fromkeys(words)) or "no times"),
        _factor(whole, whole_marks),
    ]


def _factor(estimate: Estimate | None, marks: str = "") -> Cell:
    return Cell(factor(estimate) + marks, estimate.value) if estimate else _ABSENT


def _overall(estimates: list[Estimate | None]) -> Cell:
    known = list(filter(None, estimates))
    share = f", {len(known)} of {len(estimates)}" * (len(known) < len(estimates))
    return _factor(geometric_mean(known) if known else None, share)


def plain_times(results: Results) -> Table:
    """For a sweep that has nothing to compare with."""
    groups = results.groups("direct") + results.groups("profiler")
    if not groups:
        raise results.missing("runs", "-x jit")
    names = _names(groups)
    metrics: tuple[Metric, ...] = ("kernel_time", "jit_time", "exe_time")
    rows = [
        [
            *map(Cell, (group.case.benchmark, names.input(group.case), names.variant(group.variant))),
            *(_time(group.mean(metric)) for metric in metrics),
            Cell(group.problem or "ok"),
        ]
        for group in groups
    ]
    header = ["Benchmark", "Input", "Variant", "Kernels", "Compiling", "Process", "Status"]
    return Table(f"Mean times (95% interval) on {_place(results)}", header, rows, 3, remarks=True)


def _time(estimate: Estimate | None) -> Cell:
    if estimate is None:
        return _ABSENT
    interval = estimate.low and estimate.high and f" ({duration(estimate.low)} to {duration(estimate.high)})"
    return Cell(duration(estimate.value) + (interval or ""), estimate.value)


def run_times(results: Results) -> Table:
    """Upstream's table 2."""

    def cell(group: Group) -> Cell:
        time = group.mean("exe_time")
        if time is None:
            return Cell(group.problem or "no time")
        error = f" ± {figures(100 * time.error, 2)}%" if time.freedom else ""
        return Cell(figures(time.value) + error + (group.problem and f" ({group.problem})"), time.value)

    groups = results.groups("direct")
    if not groups:
        raise results.missing("direct runs", "-x jit numba -p direct")
    table = _by_variant(f"End-to-end run time in seconds on {_place(results)}", groups, cell)
    for row in table.rows:
        best = min((cell.value for cell in row if cell.value), default=-1)
        row[:] = [Cell(cell.text, cell.value, cell.value == best) for cell in row]
    table.notes.append("Mean ± relative standard error; the lowest mean of each row is bold")
    if any(len({group.sweep for group in same}) > 1 for same in partition(groups, lambda g: g.case).values()):
        table.notes.append("Each cell is its variant's latest sweep, so not every row was interleaved")
    return table


def cache_sizes(results: Results) -> Table:
    """Upstream's table 3."""

    def cell(group: Group) -> Cell:
        size = sizes.get((group.case, group.variant, group.sweep))
        return Cell(figures(size.value / 1024), size.value) if size else Cell(group.problem or "none stored")

    cached = [group for group in results.groups("caching") if group.variant.stored]
    sizes = {(group.case, group.variant, group.sweep): group.mean("cache_size") for group in cached}
    # A run that failed has no row in the caching file, and must not be stood in for by an older one.
    groups = {(group.case, group.variant): group for group in cached}
    for group in results.groups("direct"):
        key = group.case, group.variant
        if group.variant.stored and not group.good and group.sweep >= groups.get(key, group).sweep:
            groups[key] = group
    if not any(sizes.values()):
        raise results.missing(
            "runs with a stored cache", """-x jit --proteus-config '{"PROTEUS_USE_STORED_CACHE": ["1"]}'"""
        )
    return _by_variant(f"Stored cache size in KiB on {_place(results)}", list(groups.values()), cell)


def _by_variant(title: str, groups: list[Group], cell: Callable[[Group], Cell]) -> Table:
    names = _names(groups)
    variants = sorted({group.variant for group in groups}, key=lambda variant: variant.order())
    columns = list(dict.fromkeys(map(names.variant, variants)))
    rows = []
    for case, members in sorted(
        partition(groups, lambda group: group.case).items(), key=lambda row: row[0].order()
    ):
        cells = {names.variant(group.variant): cell(group) for group in members}
        rows.append(
            [Cell(case.benchmark), Cell(names.input(case)), *(cells.get(c, Cell("not run")) for c in columns)]
        )
    return Table(title, ["Benchmark", "Input", *columns], rows, 2)


def throughput(results: Results) -> Table:
    """What `kernelfold.sample` measured, beside the library that the same sweep sampled."""
    sampled = results.groups("samples")
    if not sampled:
        raise results.missing("runs that call kernelfold.sample", "-x jit -p direct")
    names = _names(sampled)
    # A library is sampled in each variant's untimed run, and no variant changes it.
    every_sweep = partition(results.every_group("samples"), lambda group: (group.case, group.sweep))
    direct = {(group.case, group.variant): group for group in results.groups("direct")}
    cases = partition(sampled, lambda group: group.case)
    rows = []
    for case, groups in cases.items():
        labels = [Cell(case.benchmark), Cell(names.input(case))]
        libraries = _samples(every_sweep[case, max(group.sweep for group in groups)], library=True)
        against = _medians(next(iter(libraries.values()))) if len(libraries) == 1 else None
        for group in groups:
            newest = direct.get((case, group.variant), group)
            if newest.good or newest.sweep < group.sweep:
                for name, samples in _samples([group], library=False).items():
                    what = [Cell(name), Cell(names.variant(group.variant))]
                    versus = _factor(ratio(against, _medians(samples)) if against else None)
                    rows.append([*labels, *what, *_rates(samples), versus])
        rows += [
            [*labels, Cell(name), Cell("library"), *_rates(each), _ABSENT] for name, each in libraries.items()
        ]
    rows += _unmeasured(direct.values(), {case.benchmark for case in cases})
    header = ["Benchmark", "Input", "Call", "Variant", "Latency", "TFLOP/s", "GB/s", "Speedup over library"]
    note = (
        "Latency: the mean over processes of the median call (95% interval). "
        "A library that names no stream is timed by the host's clock"
    )
    return Table(f"Latency and throughput on {_place(results)}", header, rows, 4, [note])


def _unmeasured(direct: Iterable[Group], benchmarks: set[str]) -> list[list[Cell]]:
    groups = [group for group in direct if group.case.benchmark in benchmarks]
    names = _names(groups)
    return [
        [
            *map(
                Cell,
                (
                    group.case.benchmark,
                    names.input(group.case),
                    "",
                    names.variant(group.variant),
                    group.problem,
                ),
            )
        ]
        + [_ABSENT] * 3
        for group in groups
        if not group.good
    ]


def _samples(groups: list[Group], *, library: bool) -> dict[str, list[Sampled]]:
    found = [item for group in groups for run in group.good for item in run.samples.items()]
    wanted = [(name, each) for name, each in found if each.library == library and each.times]
    return {
        name: [each for _, each in same] for name, same in partition(wanted, lambda item: item[0]).items()
    }


def _medians(samples: list[Sampled]) -> list[float]:
    return [statistics.median(each.times) for each in samples]


def _rates(samples: list[Sampled]) -> list[Cell]:
    latency = mean(_medians(samples))
    rates = [
        work and work / latency.value / unit
        for work, unit in ((samples[0].flops, 1e12), (samples[0].bytes, 1e9))
    ]
    return [_time(latency), *(Cell(figures(rate), rate) if rate else _ABSENT for rate in rates)]


def _names(groups: Iterable[Group]) -> Names:
    return Names((group.case, group.variant) for group in groups)


def _place(results: Results) -> str:
    return place_name(results.machine or "", results.device or "")
