"""What compiling costs in each mode: in the build step, from a cold start, and from the stored cache."""

from kernelfold.analysis.figures.bars import Bar, BarChart, BarLabel
from kernelfold.analysis.figures.speedups import headline
from kernelfold.analysis.folder import Results
from kernelfold.analysis.wording import Names, duration, mixed_sweeps

_BUILD = "AOT"


def compile_time(results: Results) -> BarChart:
    pairs = sorted(headline(results.pairs("direct")), key=lambda pair: pair.case.order())
    if not any(any(pair.group.values("jit_time")) for pair in pairs):
        raise results.missing("runs that report their compile time", "-x jit numba -p direct")
    names = Names((pair.case, pair.variant) for pair in pairs)
    bars = []
    for pair in pairs:
        row = BarLabel(pair.case.benchmark, pair.case.input, names.settings(pair.case))
        seconds = pair.group.mean("jit_time")
        known = seconds if seconds and seconds.value else None
        bars.append(Bar(row, names.variant(pair.variant), known, pair.group.problem))
        if pair.baseline and (build := pair.baseline.mean("ctime")):
            bars.append(Bar(row, _BUILD, build))
    variants = sorted((pair.variant for pair in pairs), key=lambda variant: variant.order())
    series = [*(bar.series for bar in bars if bar.series == _BUILD), *map(names.variant, variants)]
    note = "AOT compiles once, in the build step, which JIT needs too. The other bars are paid by every run."
    return BarChart(
        name="bar-compile-time",
        title="Time spent compiling",
        axis="Time (lower is better)",
        bars=bars,
        series=list(dict.fromkeys(series)),
        words=duration,
        notes=[note, *mixed_sweeps(pair.group for pair in pairs)],
    )
