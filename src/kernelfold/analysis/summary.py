"""What the driver prints when a sweep ends."""

import statistics
from pathlib import Path

from rich.console import Console
from rich.text import Text

from kernelfold.analysis import tables
from kernelfold.analysis.density import distinct_modes
from kernelfold.analysis.folder import MissingRuns, Results
from kernelfold.analysis.verdicts import verdicts
from kernelfold.analysis.wording import Names, duration
from kernelfold.results.model import Metric
from kernelfold.tables import Table, print_table
from kernelfold.text import printable

_MOST_ROWS = 200
_MOST_WARNINGS = 5
_TIMES: dict[Metric, str] = {"kernel_time": "kernel times", "exe_time": "process times"}


def print_summary(results_dir: Path, sweep: str, console: Console) -> None:
    """Print the sweep's speedups, its verdicts and any warnings. Its CSV files must be up to date."""
    results = Results(results_dir).narrow(sweep=sweep)
    for machine, device in results.places("direct", "profiler"):
        here = results.narrow(machine, device)
        for build in (tables.speedups, tables.plain_times):
            try:
                print_table(_abridged(build(here)), console)
                break
            except MissingRuns:
                continue
    lines = verdicts(results)
    if len(lines) > _MOST_ROWS:
        lines[_MOST_ROWS:] = [f"{len(lines) - _MOST_ROWS:,} more verdicts: kernelfold report"]
    if not results.places("direct", "profiler") and results.groups("metrics"):
        lines.append(
            "Times taken under counters give no speedup. Draw the counters: kernelfold plot barh-metric"
        )
    warnings = multimodal(results)
    if len(warnings) > _MOST_WARNINGS:
        warnings[_MOST_WARNINGS:] = [f"{len(warnings) - _MOST_WARNINGS} more have several modes"]
    for line in lines + [f"warning: {warning}" for warning in warnings]:
        console.print(Text(line), soft_wrap=True)


def _abridged(table: Table) -> Table:
    extra = len(table.rows) - table.totals - _MOST_ROWS
    if extra > 0:
        del table.rows[_MOST_ROWS : _MOST_ROWS + extra]
        table.notes.append(f"{extra:,} more rows: kernelfold report")
    return table


def multimodal(results: Results) -> list[str]:
    """Return a warning for each variant whose times fall into separate clusters, which a mean describes
    badly.
    """
    direct, sampled = results.groups("direct"), results.groups("samples")
    names = Names((group.case, group.variant) for group in direct + sampled)
    series = [(group, what, group.values(metric)) for group in direct for metric, what in _TIMES.items()]
    for group in sampled:
        for name in dict.fromkeys(name for run in group.good for name in run.samples):
            processes = [run.samples[name] for run in group.good if name in run.samples]
            times = [process["times"] for process in processes if process["times"] and not process["library"]]
            # Processes differ from one another; the question here is whether calls within one do.
            medians = [statistics.median(own) for own in times]
            centre = statistics.fmean(medians or [0])
            pooled = [t * centre / median for own, median in zip(times, medians, strict=True) for t in own]
            series.append((group, f"samples of {name}", pooled))
    return [
        printable(
            f"{names.case(group.case)}, {names.variant(group.variant)}: the {what} are multimodal, near "
            f"{' and '.join(duration(mode.location) for mode in modes)}; "
            "clock changes or other work on the machine can cause that"
        )
        for group, what, times in series
        if (modes := distinct_modes(times))
    ]
