"""The figures with a row for each kernel."""

from collections.abc import Callable, Iterator, Sequence

from kernelfold.analysis.figures.bars import Bar, BarChart, BarLabel
from kernelfold.analysis.figures.looks import Series
from kernelfold.analysis.folder import Results
from kernelfold.analysis.groups import Group, partition
from kernelfold.analysis.wording import Names, duration, figures, mixed_sweeps
from kernelfold.errors import UsageError
from kernelfold.files import safe_name
from kernelfold.measure import estimates
from kernelfold.measure.estimates import Estimate
from kernelfold.protocol.columns import MODELLED, MODELLED_OF_GENERIC_CODE
from kernelfold.protocol.profiling import USUAL_ARCH
from kernelfold.protocol.report import KernelTotals
from kernelfold.text import nearest

#: Columns that describe the device or the workload. They are drawn only when asked for.
_NOT_OF_THE_CODE = ("Flops", "Bytes", "PeakFlopsPerSecond", "PeakFlopsPerSecond64", "PeakBytesPerSecond")
_MODELLED = f"Modelled for an NVIDIA card ({USUAL_ARCH}) from a run on the CPU, and not measured on one."
#: Any other counter is a count, or has its unit in its name.
_QUANTITIES = {
    "Registers": "Registers per thread",
    "SpillBytes": "Spills (bytes)",
    "SharedBytes": "Shared memory per block (bytes)",
    "Instructions": "Instructions in the code",
    "CodeBytes": "Code size (bytes)",
    "FlopsPerSecond": "Throughput (FLOP/s)",
    "BytesPerSecond": "Bandwidth (bytes/s)",
    "FlopsShare": "Throughput (share of the peak)",
    "BytesShare": "Bandwidth (share of the peak)",
    "PeakFlopsPerSecond": "Peak in float32 (FLOP/s)",
    "PeakFlopsPerSecond64": "Peak in float64 (FLOP/s)",
    "PeakBytesPerSecond": "Peak bandwidth (bytes/s)",
    "ModelledRegisters": "Modelled registers per thread",
    "ModelledSpillBytes": "Modelled spills (bytes)",
    "ModelledOccupancy": "Modelled occupancy (share of the most warps)",
    "task-clock": "CPU time per launch (ns)",
    "gpu__time_duration.sum": "Time per launch (ns)",
    "FETCH_SIZE": "Fetched per launch (KB)",
    "WRITE_SIZE": "Written per launch (KB)",
}


def durations(results: Results) -> BarChart:
    groups = results.groups("profiler")
    if not groups:
        raise results.missing("profiler runs", "-x jit -p profiler")
    bars, series = _bars(groups, lambda kernel: kernel["time"] and kernel["time"] / kernel["launches"])
    tools = sorted({group.conditions.profiler for group in groups} - {""})
    tools = ["kernelfold's own clock" if tool == "runtime" else tool for tool in tools]
    timed_by = [f"Launches were timed by {' and '.join(tools)}."] if tools else []
    return BarChart(
        name="barh-kernel-duration",
        title="Kernel duration",
        axis="Mean time per launch",
        bars=bars,
        series=series,
        words=duration,
        notes=timed_by + _across_sweeps(groups),
    )


def metrics(results: Results, counters: Sequence[str] = ()) -> Iterator[BarChart]:
    """Yield a chart for each of the `counters`, or for every counter that has a value."""
    groups = results.groups("metrics")
    kernels = [kernel for group in groups for run in group.good for kernel in run.kernels.values()]
    known = list(dict.fromkeys(name for kernel in kernels for name in kernel["counters"]))
    measured = [name for name in known if any(kernel["counters"].get(name) is not None for kernel in kernels)]
    if not measured:
        raise results.missing("runs with counters", "-x jit -p metrics")
    for name in counters:
        if name not in measured:
            state = "no run could measure" if name in known else "there is no counter"
            hint = f" Did you mean {meant}?" if (meant := nearest(name, measured)) else ""
            raise UsageError(f"-c: {state} {name!r} in {results.folder}.{hint} It has: {', '.join(measured)}")
    for name in counters or [name for name in measured if name not in _NOT_OF_THE_CODE]:
        bars, series = _bars(groups, lambda kernel: kernel["counters"].get(name))  # noqa: B023 (used at once)
        yield BarChart(
            name=f"barh-metric-{safe_name(name)}",
            title=name,
            axis=_quantity(name),
            bars=bars,
            series=series,
            words=_count,
            notes=["Each bar is a mean over launches."]
            + [_MODELLED] * (name in MODELLED | MODELLED_OF_GENERIC_CODE)
            + _across_sweeps(groups),
        )


def _quantity(counter: str) -> str:
    if counter in MODELLED:
        return f"Modelled {MODELLED[counter].replace('_', ' ')} per launch"
    return _QUANTITIES.get(counter) or (f"{counter} (%)" if "pct" in counter else f"{counter} per launch")


def kernel_mean(group: Group, name: str, value: Callable[[KernelTotals], float | None]) -> Estimate | None:
    """Each process gives one sample, however often it launched the kernel."""
    values = [value(run.kernels[name]) for run in group.good if name in run.kernels]
    known = [value for value in values if value is not None]
    if not known:
        return None
    estimate = estimates.mean(known)
    return estimate if min(known) >= 0 else Estimate(estimate.value)


def _bars(groups: list[Group], value: Callable[[KernelTotals], float | None]) -> tuple[list[Bar], Series]:
    names = Names((group.case, group.variant) for group in groups)
    bars = []
    for case, members in partition(groups, lambda group: group.case).items():
        launched = {id(group): {name for run in group.good for name in run.kernels} for group in members}
        for name in sorted(set().union(*launched.values())) or [""]:
            row = BarLabel(case.benchmark, case.input, f"{names.settings(case)} {name}".strip())
            for group in members:
                estimate = kernel_mean(group, name, value)
                absent = "unavailable" if name in launched[id(group)] else "not launched"
                bars.append(
                    Bar(
                        row,
                        names.variant(group.variant),
                        estimate,
                        group.problem or ("" if estimate else absent),
                    )
                )
    return bars, names.series(group.variant for group in groups)


def _across_sweeps(groups: list[Group]) -> list[str]:
    cases = partition(groups, lambda group: group.case).values()
    mixed = any(len({group.sweep for group in members}) > 1 for members in cases)
    notes = ["Not interleaved: each bar is its variant's latest sweep."] if mixed else []
    return notes + mixed_sweeps(groups)


def _count(value: float) -> str:
    for prefix, size in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(value) >= max(size, 1e4):
            return f"{figures(value / size)} {prefix}"
    return f"{value:,.0f}" if value == round(value) else figures(value)
