"""What compiling costs in each mode: in the build step, from a cold start, and from the stored cache."""

from kernelfold.analysis.figures.bars import Bar, BarChart, BarLabel
from kernelfold.analysis.figures.looks import BASELINE
from kernelfold.analysis.figures.speedups import headline
from kernelfold.analysis.folder import Results
from kernelfold.analysis.wording import Names, duration, mixed_sweeps
from kernelfold.results.model import Metric, Variant

_BUILD = "AOT"


def compile_time(results: Results) -> BarChart:
    pairs = headline(results.pairs("direct"))
    if not any(pair.variant.mode.adapts or any(pair.group.values("jit_time")) for pair in pairs):
        raise results.missing_compile_times("runs that report their compile time")
    names = Names((pair.case, pair.variant) for pair in pairs)
    bars = []
    for pair in pairs:
        row = BarLabel(pair.case.benchmark, pair.case.input, names.settings(pair.case))
        for metric, ending in _kinds(pair.variant):
            seconds = pair.group.mean(metric)
            known = seconds if seconds and seconds.value else None
            problem = pair.group.problem or ("none" if seconds and not known else "")
            bars.append(Bar(row, names.variant(pair.variant) + ending, known, problem))
        if pair.baseline and (build := pair.baseline.mean("ctime")):
            bars.append(Bar(row, _BUILD, build))
    series = {_BUILD: BASELINE} if any(bar.series == _BUILD for bar in bars) else {}
    for name, variant in names.series(pair.variant for pair in pairs).items():
        series |= {name + ending: variant for _, ending in _kinds(variant)}
    note = "AOT compiles once, in the build step, which JIT needs too. The other bars are paid by every run."
    return BarChart(
        name="bar-compile-time",
        title="Time spent compiling",
        axis="Time spent compiling",
        bars=bars,
        series=series,
        words=duration,
        notes=[note, *mixed_sweeps(pair.group for pair in pairs)],
    )


def _kinds(variant: Variant) -> list[tuple[Metric, str]]:
    """Return the variant's kinds of compile time, each with the end of its name in the legend."""
    if variant.mode.adapts:
        return [("jit_time", ", blocking"), ("background_time", ", background")]
    return [("jit_time", "")]
