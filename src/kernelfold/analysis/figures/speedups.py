"""The figures whose bars are ratios to AOT."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from kernelfold.analysis.figures.bars import Bar, BarChart, BarLabel
from kernelfold.analysis.folder import Results, preset
from kernelfold.analysis.groups import Pair, once_for_each_code, partition
from kernelfold.analysis.typesetting.notes import Hint
from kernelfold.analysis.wording import (
    NOT_INTERLEAVED,
    NOT_INTERLEAVED_NOTE,
    UNPAIRED,
    Names,
    interleaving_mark,
    method_note,
    mixed_sweeps,
)
from kernelfold.measure.estimates import Estimate
from kernelfold.results.model import ALL_FOLDS, Metric, Variant

AXIS_LABELS = {
    "exe_time": "Speedup over AOT, end to end",
    "kernel_time": "Kernel speedup over AOT",
    "ctime": "Build time relative to AOT",
}
_DIRECT = "*"
_ABLATION = [(), *((fold,) for fold in ALL_FOLDS), ALL_FOLDS]
_FOLD_NAMES = "RCF: arguments folded. LB: launch bounds. DIM: launch dimensions folded."


def end_to_end(results: Results) -> BarChart:
    chart = _chart("bar-end2end-speedup", "End-to-end speedup", headline(results.pairs("direct")), "exe_time")
    return _checked(chart, results, "direct runs of a JIT and its AOT baseline", "-x jit -p direct")


def end_to_end_unfolded(results: Results) -> BarChart:
    pairs = [
        pair for pair in results.pairs("direct") if pair.variant.mode.has_switches and not pair.variant.folds
    ]
    chart = _chart("bar-end2end-speedup-noopt", "End-to-end speedup with no folding", pairs, "exe_time")
    return _checked(chart, results, "direct runs with every kind of folding off", preset("noopt"))


def compilation(results: Results) -> BarChart:
    pairs = _one_cache_setting(headline(results.pairs("direct")), stored=True)
    pairs = [replace(pair, group=replace(pair.group, variant=pair.variant.uncached)) for pair in pairs]
    chart = _chart("bar-compilation-time-slowdown", "Build time relative to AOT", pairs, "ctime")
    chart.bars = [replace(bar, estimate=bar.estimate and bar.estimate.inverse()) for bar in chart.bars]
    if any(bar.estimate and not bar.estimate.degrees_of_freedom for bar in chart.bars):
        chart.notes.append("A build that was timed once has no interval.")
    if any(
        pair.baseline and pair.group.values("ctime") == pair.baseline.values("ctime") != [] for pair in pairs
    ):
        chart.notes.append("Modes that share one build are at exactly 1×.")
    return _checked(chart, results, "timed builds of a JIT and its AOT baseline", "-x jit -p direct")


def kernel(results: Results, source: str | None = None) -> BarChart:
    pairs = once_for_each_code(headline(contrast.kernels for contrast in results.contrasts(source)))
    chart = _kernel_chart("bar-kernel-speedup", "Kernel speedup", pairs, results)
    wants_profiler = source == "profiler" or (source is None and pairs)
    options = f"-x jit -p {'profiler' if wants_profiler else 'direct'}"
    return _checked(chart, results, "kernel times of a JIT and its AOT baseline", options)


def ablation(results: Results, source: str | None = None) -> BarChart:
    every = [contrast.kernels for contrast in results.contrasts(source) if contrast.variant.mode.has_switches]
    every = [pair for pair in every if not pair.variant.mode.adapts]
    ablated = {pair.case for pair in every if not pair.variant.all_on}
    pairs = _one_cache_setting([pair for pair in every if pair.case in ablated], stored=False)
    # A combination that was never run still gets its place, and is marked.
    unrun = [folds for folds in _ABLATION if all(pair.variant.folds != folds for pair in pairs)]
    expected = [replace(pair.variant, folds=folds) for pair in pairs[:1] for folds in unrun]
    chart = _kernel_chart(
        "bar-kernel-speedup-ablation", "Kernel speedup by kind of folding", pairs, results, expected
    )
    chart.notes.append(f"{_FOLD_NAMES} With no qualifier, all three.")
    untimed = source == "profiler" or (every and not any(pair.group.values("kernel_time") for pair in every))
    command = preset("ablation-profiler" if untimed else "ablation")
    if unrun:
        chart.notes.append(Hint(f"The driver's {command} makes the runs that are missing."))
    return _checked(chart, results, "kernel times of an ablation", command)


def headline(pairs: Iterable[Pair]) -> list[Pair]:
    """Return `numba` mode, and the JIT with all folding on.

    A case that has no such JIT shows those that it has.
    """
    pairs = list(pairs)
    complete = {pair.case for pair in pairs if pair.variant.all_on}
    return [
        pair
        for pair in pairs
        if not pair.variant.mode.has_switches or pair.variant.all_on or pair.case not in complete
    ]


def _one_cache_setting(pairs: list[Pair], *, stored: bool) -> list[Pair]:
    """Keep one setting of the stored cache, for figures that it doesn't change.

    Where both settings were run, `stored` says which to keep.
    """
    same = partition(pairs, lambda pair: (pair.case, pair.variant.uncached))
    return [max(both, key=lambda pair: pair.variant.stored == stored) for both in same.values()]


def _kernel_chart(
    name: str, title: str, pairs: list[Pair], results: Results, expected: Sequence[Variant] = ()
) -> BarChart:
    direct = {(pair.case, pair.variant): pair.group for pair in results.pairs("direct")}

    def is_direct(pair: Pair) -> bool:
        return direct.get((pair.case, pair.variant)) is pair.group

    profiled = [pair for pair in pairs if not is_direct(pair)]
    mixed = 0 < len(profiled) < len(pairs)
    timed = [pair for pair in pairs if is_direct(pair) and pair.speedup("kernel_time")]
    is_any_paired = any(pair.paired for pair in timed)

    def mark(pair: Pair) -> str:
        if not is_direct(pair):
            return ""
        return (_DIRECT if mixed else "") + (UNPAIRED if is_any_paired and not pair.paired else "")

    chart = _chart(name, title, pairs, "kernel_time", expected, mark)
    if timed:
        chart.notes.insert(0, f"{method_note(timed)}.")
    tools = ", ".join(sorted({pair.group.conditions.profiler for pair in profiled} - {""}))
    source = f"profiler results{tools and f' ({tools})'}" if profiled else "kernelfold's own timers"
    if mixed:
        source += f", or {_DIRECT} from kernelfold's own timers"
    chart.notes.insert(0, f"Kernel times are from {source}.")
    if any(
        direct.get((pair.case, pair.variant), pair.group).sweep > pair.group.sweep and pair.group.sweep.named
        for pair in profiled
    ):
        chart.notes.append(Hint("There are newer direct results, which --source direct draws."))
    return chart


def _chart(
    name: str,
    title: str,
    pairs: list[Pair],
    metric: Metric,
    expected: Sequence[Variant] = (),
    mark: Callable[[Pair], str] = lambda pair: "",
) -> BarChart:
    names = Names((pair.case, pair.variant) for pair in pairs)
    bars = []
    for pair in pairs:
        estimate = pair.speedup(metric)
        row = BarLabel(pair.case.benchmark, pair.case.input, names.settings(pair.case))
        marks = mark(pair) + interleaving_mark(pair)
        bars.append(Bar(row, names.variant(pair.variant), estimate, _problem(pair, estimate, metric), marks))
    is_marked = any(bar.estimate and NOT_INTERLEAVED in bar.marks for bar in bars)
    notes = [f"{NOT_INTERLEAVED_NOTE}."] if is_marked else []
    notes += mixed_sweeps(pair.group for pair in pairs)
    series = names.series([*(pair.variant for pair in pairs), *expected])
    return BarChart(
        name=name, title=title, notes=notes, bars=bars, series=series, axis=AXIS_LABELS[metric], ratios=True
    )


def _problem(pair: Pair, estimate: Estimate | None, metric: Metric) -> str:
    if estimate or pair.problem:
        return pair.problem
    return "no build" if metric == "ctime" else "not timed"


def _checked(chart: BarChart, results: Results, what: str, options: str) -> BarChart:
    """Runs that failed are still drawn, and marked. Only where nothing was even tried is there no figure."""
    if all(
        bar.estimate is None and bar.problem in ("no AOT run", "no build", "not timed") for bar in chart.bars
    ):
        raise results.missing(what, options)
    return chart
