"""Every figure and table by name, and making one for each device of a results folder."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from kernelfold.analysis import tables
from kernelfold.analysis.cautions import stand_in_caveats
from kernelfold.analysis.figures import break_even, compile_time, kernels, lines, roofline, speedups
from kernelfold.analysis.figures.chart import Chart
from kernelfold.analysis.folder import MissingRuns, Results
from kernelfold.analysis.typesetting.layout import Layout
from kernelfold.analysis.wording import place_name
from kernelfold.files import safe_name
from kernelfold.results.model import Place
from kernelfold.tables import Table

Made = TypeVar("Made", Chart, Table)
_USUAL = Layout()


@dataclass(frozen=True)
class Exhibit(Generic[Made]):
    """A figure or a table that `kernelfold plot` can be asked for."""

    build: Callable[..., Made | Iterator[Made]]
    #: The kinds of file that it reads.
    kinds: tuple[str, ...]
    summary: str

    def make(
        self,
        results: Results,
        layout: Layout = _USUAL,
        title: str | None = None,
        is_in_a_report: bool = False,
        **options: Any,
    ) -> Iterable[tuple[str, Made | MissingRuns]]:
        """Yield, for each device, the pattern of its file names and what was made, or why nothing was.

        Devices never share a figure. A machine's latest device has the plain name; others add their own.
        A report has its cautions at the top, and anything else must bear its own.
        """
        named = set()
        for machine, device in results.places(*self.kinds) or [Place(results.machine or "", "")]:
            here = results.narrow(machine, device)
            pattern = f"{safe_name(machine)}-{{}}"
            if machine in named:
                pattern += f"-{safe_name(device or 'unnamed')}"
            try:
                built = self.build(here, **options)
                for item in list(built) if isinstance(built, Iterator) else [built]:
                    if isinstance(item, Chart):
                        item.place, item.layout = place_name(machine, device), layout
                    item.title = item.title if title is None else title
                    if not is_in_a_report:
                        item.notes += stand_in_caveats(
                            group for kind in self.kinds for group in here.groups(kind)
                        )
                    named.add(machine)
                    yield pattern, item
            except MissingRuns as missing:
                yield pattern, missing


_TIMED = ("direct", "profiler")

FIGURES: dict[str, Exhibit[Chart]] = {
    "bar-kernel-speedup": Exhibit(speedups.kernel, _TIMED, "kernel time of AOT over that of each mode"),
    "bar-end2end-speedup": Exhibit(
        speedups.end_to_end, ("direct",), "process time of AOT over that of each mode"
    ),
    "break-even": Exhibit(break_even.break_even, _TIMED, "total time against launches, for each mode"),
    "line-speedup": Exhibit(lines.speedup_lines, _TIMED, "speedup against a numeric setting or input size"),
    "bar-compile-time": Exhibit(
        compile_time.compile_time, ("direct",), "what compiling costs, cold and from the stored cache"
    ),
    "bar-kernel-speedup-ablation": Exhibit(
        speedups.ablation, _TIMED, "kernel speedup with each kind of folding alone"
    ),
    "bar-end2end-speedup-noopt": Exhibit(
        speedups.end_to_end_unfolded, ("direct",), "end-to-end speedup with all folding off"
    ),
    "bar-compilation-slowdown": Exhibit(
        speedups.compilation, ("direct",), "build time of each mode over that of AOT"
    ),
    "barh-kernel-duration": Exhibit(kernels.durations, ("profiler",), "time per launch of each kernel"),
    "roofline": Exhibit(
        roofline.roofline, ("metrics",), "FLOP/s against FLOP per byte, under the measured peaks"
    ),
    "barh-metric": Exhibit(kernels.metrics, ("metrics",), "a counter, for each kernel"),
}
TABLES: dict[str, Exhibit[Table]] = {
    "table-speedups": Exhibit(tables.speedups, _TIMED, "kernel and end-to-end speedup of every benchmark"),
    "table-kernels": Exhibit(tables.kernel_speedups, ("direct",), "share and speedup of each kernel"),
    "table-run-time": Exhibit(tables.run_times, ("direct",), "mean process time of each mode"),
    "table-throughput": Exhibit(
        tables.throughput, ("samples",), "latency, TFLOP/s and bandwidth beside the library baseline"
    ),
    "table-cache-size": Exhibit(tables.cache_sizes, ("caching",), "size of the stored cache"),
}
