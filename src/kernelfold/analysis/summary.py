"""What the driver prints when a sweep ends."""

from pathlib import Path

from rich.console import Console
from rich.text import Text

from kernelfold.analysis.cautions import cautions, remarks
from kernelfold.analysis.folder import Results
from kernelfold.analysis.verdicts import verdicts
from kernelfold.tables import Table, print_table

_MOST_ROWS = 200
_MOST_NOTES = 20


def print_summary(results_dir: Path, sweep: str, console: Console) -> None:
    """Print any notes and warnings, and end on the verdicts. The sweep's CSV files must be up to date."""
    results = Results(results_dir).narrow(sweep=sweep)
    lines = _labelled("note", remarks(results)) + _labelled("warning", cautions(results))
    if not results.places("direct", "profiler") and results.groups("metrics"):
        lines.append(
            "Times taken under counters give no speedup. Draw the counters: kernelfold plot barh-metric"
        )
    for line in lines:
        console.print(Text(line), soft_wrap=True)
    for table, headline in verdicts(results):
        print_table(_abridged(table), console)
        if headline:
            console.print(Text(headline, style="bold"), soft_wrap=True)


def _labelled(label: str, lines: list[str]) -> list[str]:
    if len(lines) > _MOST_NOTES:
        lines[_MOST_NOTES:] = [f"{len(lines) - _MOST_NOTES} more: kernelfold report"]
    return [f"{label}: {line}" for line in lines]


def _abridged(table: Table) -> Table:
    extra = len(table.rows) - table.totals - _MOST_ROWS
    if extra > 0:
        del table.rows[_MOST_ROWS : _MOST_ROWS + extra]
        table.notes.append(f"{extra:,} more rows: kernelfold report")
    return table
