"""What the driver prints when a sweep ends."""

from pathlib import Path

from rich.console import Console
from rich.text import Text

from kernelfold.analysis import tables
from kernelfold.analysis.cautions import cautions
from kernelfold.analysis.folder import MissingRuns, Results
from kernelfold.analysis.verdicts import verdicts
from kernelfold.tables import Table, print_table

_MOST_ROWS = 200
_MOST_WARNINGS = 20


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
    warnings = cautions(results)
    if len(warnings) > _MOST_WARNINGS:
        warnings[_MOST_WARNINGS:] = [f"{len(warnings) - _MOST_WARNINGS} more warnings: kernelfold report"]
    for line in lines + [f"warning: {warning}" for warning in warnings]:
        console.print(Text(line), soft_wrap=True)


def _abridged(table: Table) -> Table:
    extra = len(table.rows) - table.totals - _MOST_ROWS
    if extra > 0:
        del table.rows[_MOST_ROWS : _MOST_ROWS + extra]
        table.notes.append(f"{extra:,} more rows: kernelfold report")
    return table
