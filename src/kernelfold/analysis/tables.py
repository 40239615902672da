"""The tables. Each is a function of one device's results, and raises `MissingRuns` if it would be empty."""

import statistics
from collections.abc import Callable, Iterable, Mapping

from kernelfold.analysis.folder import Contrast, Results
from kernelfold.analysis.groups import Group, once_for_each_code, partition
from kernelfold.analysis.order import case_order
from kernelfold.analysis.wording import (
    NOT_INTERLEAVED,
    NOT_INTERLEAVED_NOTE,
    UNPAIRED,
    Names,
    duration,
    factor,
    figures,
    interleaving_mark,
    method_note,
    mixed_sweeps,
    place_name,
)
from kernelfold.measure.estimates import Estimate, geometric_mean, mean, ratio
from kernelfold.measure.verdict import judge
from kernelfold.protocol.report import SampleSet
from kernelfold.results.model import Metric
from kernelfold.tables import Cell, Table, cells

_ABSENT = Cell("–")
_PROFILED = "‡"


def speedups(results: Results, remarks: Mapping[str, str] | None = None) -> Table:
    """Return a row for each of the results' contrasts, and then the geometric means."""
    contrasts = results.contrasts()
    if all(contrast.kernels.baseline is None for contrast in contrasts):
        raise results.missing("runs of a JIT and its AOT baseline", "-x jit")
    names = Names((contrast.case, contrast.variant) for contrast in contrasts)
    unsaid = dict(remarks or {})
    direct = [each.kernels for each in contrasts if each.kernels is each.direct and each.kernel_speedup]
    is_any_paired = any(pair.paired for pair in direct)
    # Variants that differ only in the stored cache share their paired runs. The first shows what those gave.
    shown = {id(pair) for pair in once_for_each_code([contrast.kernels for contrast in contrasts])}
    rows = []
    for contrast in contrasts:
        labels = [contrast.case.benchmark, names.input(contrast.case), names.variant(contrast.variant)]
        rows.append([*cells(labels), *_speedup_cells(contrast, is_any_paired, id(contrast.kernels) in shown)])
        if remarks:
            rows[-1].append(Cell(unsaid.pop(contrast.case.benchmark, "")))
    for label, members in partition(contrasts, lambda contrast: names.variant(contrast.variant)).items():
        kernels = _overall([contrast.kernel_speedup for contrast in members])
        if id(members[0].kernels) not in shown:
            kernels = _ditto(members[0])
        whole = _overall([contrast.whole_speedup for contrast in members])
        if len(members) > 1:
            rows.append([*cells(["Geometric mean", "", label]), kernels, Cell(""), whole])
            if remarks:
                rows[-1].append(Cell(""))

    header = ["Benchmark", "Input", "Variant", "Kernels", "Verdict", "End to end"]
    if remarks:
        header.append("Why")
    texts = "".join(cell.text for row in rows for cell in row[3:6])
    footnotes = {
        NOT_INTERLEAVED: NOT_INTERLEAVED_NOTE,
        _PROFILED: f"{_PROFILED} kernel times from the profiler",
    }
    notes = [note for mark, note in footnotes.items() if mark in texts]
    notes += [method_note(direct)] if direct else []
    notes += mixed_sweeps(pair.group for each in contrasts for pair in (each.kernels, each.direct) if pair)
    title = f"Speedup over AOT (95% interval) on {_place(results)}"
    return Table(title, header, rows, 3, notes, remarks=bool(remarks), totals=len(rows) - len(contrasts))


def _speedup_cells(contrast: Contrast, is_any_paired: bool, has_own_kernels: bool) -> list[Cell]:
    kernels, whole = contrast.kernel_speedup, contrast.whole_speedup
    pair = contrast.kernels
    method = _PROFILED if pair is contrast.profiled else UNPAIRED if is_any_paired and not pair.paired else ""
    marks = interleaving_mark(pair) + method
    whole_marks = interleaving_mark(contrast.direct) if contrast.direct else ""
    words = [str(judge(kernels))] if kernels else [f"{judge(whole)} (end to end)"] if whole else []
    if words and pair.group.kept_to_generic_code:
        words = ["not folded"]
    words = words if has_own_kernels else []
    words += [
        source.problem for source in (pair, contrast.direct, contrast.profiled) if source and source.problem
    ]
    return [
        _factor(kernels, marks) if has_own_kernels else _ditto(contrast),
        Cell(", ".join(dict.fromkeys(words)) or "no times" * has_own_kernels),
        _factor(whole, whole_marks),
    ]


def _ditto(contrast: Contrast) -> Cell:
    return Cell(f"as {contrast.variant.uncached.label}")


def kernel_speedups(results: Results) -> Table:
    """Return each kernel's own speedup, from the paired runs."""
    pairs = [pair for pair in once_for_each_code(results.pairs("direct")) if pair.paired]
    if not pairs:
        raise results.missing("paired runs", "-x jit -p direct")
    names = Names((pair.case, pair.variant) for pair in pairs)
    rows = []
    for pair in pairs:
        assert pair.paired
        labels = [pair.case.benchmark, names.input(pair.case), names.variant(pair.variant)]
        replayed = {each["kernel"] for run in pair.paired.good for each in run.pairs if each["is_replayed"]}
        for name, (share, estimate) in pair.paired.kernels.items():
            words = (
                [str(judge(estimate)), "replayed" if name in replayed else "alternated"]
                if estimate
                else ["", ""]
            )
            rows.append(
                [*cells([*labels, name]), Cell(f"{share:.1%}", share), _factor(estimate), *cells(words)]
            )
    header = ["Benchmark", "Input", "Variant", "Kernel", "Share", "Speedup", "Verdict", "Pairing"]
    notes = ["A kernel's share is of the kernel time under AOT", *mixed_sweeps(pair.group for pair in pairs)]
    return Table(f"Speedup of each kernel (95% interval) on {_place(results)}", header, rows, 4, notes)


def _factor(estimate: Estimate | None, marks: str = "") -> Cell:
    return Cell(factor(estimate) + marks, estimate.value) if estimate else _ABSENT


def _overall(estimates: list[Estimate | None]) -> Cell:
    known = list(filter(None, estimates))
    share = f", {len(known)} of {len(estimates)}" if len(known) < len(estimates) else ""
    return _factor(geometric_mean(known) if known else None, share)


def plain_times(results: Results) -> Table:
    """Tabulate a sweep that has nothing to compare with."""
    groups = results.groups("direct") + results.groups("profiler")
    if not groups:
        raise results.missing("runs", "-x jit")
    names = _names(groups)
    metrics: tuple[Metric, ...] = ("kernel_time", "jit_time", "exe_time")
    rows = [
        [
            *cells([group.case.benchmark, names.input(group.case), names.variant(group.variant)]),
            *(_time(group.mean(metric)) for metric in metrics),
            Cell(group.problem or "ok"),
        ]
        for group in groups
    ]
    header = ["Benchmark", "Input", "Variant", "Kernels", "Compiling", "Process", "Status"]
    return Table(
        f"Mean times (95% interval) on {_place(results)}", header, rows, 3, mixed_sweeps(groups), remarks=True
    )


def _time(estimate: Estimate | None) -> Cell:
    if estimate is None:
        return _ABSENT
    interval = estimate.low and estimate.high and f" ({duration(estimate.low)} to {duration(estimate.high)})"
    return Cell(duration(estimate.value) + (interval or ""), estimate.value)


def run_times(results: Results) -> Table:
    """Make upstream's table 2."""

    def cell(group: Group) -> Cell:
        time = group.mean("exe_time")
        if time is None:
            return Cell(group.problem or "no time")
        error = f" ± {figures(100 * time.error, 2)}%" if time.degrees_of_freedom else ""
        return Cell(figures(time.value) + error + (group.problem and f" ({group.problem})"), time.value)

    groups = results.groups("direct")
    if not groups:
        raise results.missing("direct runs", "-x jit -p direct")
    table = _by_variant(f"End-to-end run time in seconds on {_place(results)}", groups, cell)
    for row in table.rows:
        best = min((cell.value for cell in row if cell.value), default=-1)
        row[:] = [Cell(cell.text, cell.value, cell.value == best) for cell in row]
    table.notes.append("Mean ± relative standard error; the lowest mean of each row is bold")
    if any(len({group.sweep for group in same}) > 1 for same in partition(groups, lambda g: g.case).values()):
        table.notes.append("Each cell is its variant's latest sweep, so not every row was interleaved")
    return table


def cache_sizes(results: Results) -> Table:
    """Make upstream's table 3."""

    def cell(group: Group) -> Cell:
        size = sizes.get((group.case, group.variant, group.sweep))
        return Cell(figures(size.value / 1024), size.value) if size else Cell(group.problem or "none stored")

    cached = [group for group in results.groups("caching") if group.variant.stored]
    sizes = {(group.case, group.variant, group.sweep): group.mean("cache_size_obj") for group in cached}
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
    order = case_order(group.runs[0] for group in groups)
    for case, members in sorted(
        partition(groups, lambda group: group.case).items(), key=lambda row: order(row[0])
    ):
        by_column = {names.variant(group.variant): cell(group) for group in members}
        rows.append(
            [
                Cell(case.benchmark),
                Cell(names.input(case)),
                *(by_column.get(column, Cell("not run")) for column in columns),
            ]
        )
    return Table(title, ["Benchmark", "Input", *columns], rows, 2, mixed_sweeps(groups))


def throughput(results: Results) -> Table:
    """Return what `kernelfold.sample` measured, beside the library that the same sweep sampled."""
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
            [*labels, Cell(name), Cell("library"), *_rates(sampled), _ABSENT]
            for name, sampled in libraries.items()
        ]
    rows += _unmeasured(direct.values(), {case.benchmark for case in cases})
    header = ["Benchmark", "Input", "Call", "Variant", "Latency", "TFLOP/s", "GB/s", "Speedup over library"]
    note = (
        "Latency: the mean over processes of the median call (95% interval). "
        "A library that names no stream is timed by the host's clock"
    )
    return Table(
        f"Latency and throughput on {_place(results)}", header, rows, 4, [note, *mixed_sweeps(sampled)]
    )


def _unmeasured(direct: Iterable[Group], benchmarks: set[str]) -> list[list[Cell]]:
    groups = [group for group in direct if group.case.benchmark in benchmarks]
    names = _names(groups)
    rows = []
    for group in groups:
        if not group.good:
            labels = [group.case.benchmark, names.input(group.case), "", names.variant(group.variant)]
            rows.append([*cells([*labels, group.problem]), _ABSENT, _ABSENT, _ABSENT])
    return rows


def _samples(groups: list[Group], *, library: bool) -> dict[str, list[SampleSet]]:
    found = [item for group in groups for run in group.good for item in run.samples.items()]
    wanted = [
        (name, sampled) for name, sampled in found if sampled["library"] == library and sampled["times"]
    ]
    return {
        name: [sampled for _, sampled in same]
        for name, same in partition(wanted, lambda item: item[0]).items()
    }


def _medians(samples: list[SampleSet]) -> list[float]:
    return [statistics.median(sampled["times"]) for sampled in samples]


def _rates(samples: list[SampleSet]) -> list[Cell]:
    latency = mean(_medians(samples))
    rates = [
        work and work / latency.value / unit
        for work, unit in ((samples[0]["flops"], 1e12), (samples[0]["bytes"], 1e9))
    ]
    return [_time(latency), *(Cell(figures(rate), rate) if rate else _ABSENT for rate in rates)]


def _names(groups: Iterable[Group]) -> Names:
    return Names((group.case, group.variant) for group in groups)


def _place(results: Results) -> str:
    return place_name(results.machine or "", results.device or "")
