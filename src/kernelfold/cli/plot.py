"""`kernelfold plot NAME`: a figure or table from a folder of results. The scripts in vis/ call this."""

import argparse
import sys
from pathlib import Path
from typing import Any

from kernelfold.analysis.catalogue import FIGURES, TABLES, Exhibit
from kernelfold.analysis.figures.chart import Chart
from kernelfold.analysis.folder import MissingRuns, Results, Selection
from kernelfold.analysis.typesetting import parts, tabular
from kernelfold.analysis.typesetting.layout import Layout
from kernelfold.cli import common
from kernelfold.errors import UsageError
from kernelfold.files import safe_name, write_text
from kernelfold.sweep.config.table import read_toml
from kernelfold.tables import Table, markdown

_EXHIBITS: dict[str, Exhibit[Any]] = {**FIGURES, **TABLES}
#: The figures that take --file, and the kind of file that each takes.
_FILE_KINDS = {"barh-kernel-duration": "profiler", "barh-metric": "metrics"}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kernelfold plot", description="Draw a figure or table from results."
    )
    parser.set_defaults(file=None, prefix="", plot_title=None, format=None)
    commands = parser.add_subparsers(dest="name", metavar="NAME", required=True)
    summaries = {name: exhibit.summary for name, exhibit in _EXHIBITS.items()}
    for name, summary in (summaries | {"all": "every figure and table that the results allow"}).items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        add = command.add_argument
        is_table = name in TABLES
        common.add_results_to_read(command)
        where = "where to write (default: plots)"
        if is_table:
            where += "; - only prints the Markdown"
        add("--plot-dir", "--outdir", type=Path, default=Path("plots"), metavar="DIR", help=where)
        common.add_machine_to_show(command)
        common.add_selection(command)
        common.add_layout(command)
        if not is_table:
            formats = ("svg", "pdf", "png")
            add("-f", "--format", nargs="+", action="extend", choices=formats, help="default: png and pdf")
        if name != "all":
            add("--plot-title", metavar="TEXT", help="replaces the title; '' removes it")
        if name.startswith(("bar-kernel", "line-")):
            about = "of kernel times (default: profiler if any); processes ignores paired runs"
            add("--source", choices=("profiler", "direct", "processes"), help=about)
        if name == "line-speedup":
            add(
                "--x-axis",
                dest="x",
                metavar="NAME",
                help="a variable, or `input` (default: each that was swept)",
            )
            add("--end-to-end", action="store_true", help="of the whole process, in place of the kernels")
        if name in _FILE_KINDS:
            add("--file", nargs="+", action="extend", type=Path, help="CSV files to read in place of --dir")
            add("-p", "--prefix", default="", help="goes before the names of the files written")
        if name == "barh-metric":
            add("-c", "--counter", nargs="+", action="extend", dest="counters", help="default: each in turn")
        if name == "table-speedups":
            add("--remarks", type=Path, metavar="TOML", help='adds a column, from lines like adam = "why"')
    return parser


def main(argv: list[str]) -> int:
    args = _parser().parse_args(argv)

    layout = Layout.of(args.style, args.size)
    if args.file:
        results = Results.of_files(args.file, _FILE_KINDS[args.name], args.machine)
    else:
        results = Results(args.dir)
    results = results.narrow(args.machine).of_sweep(args.sweep)
    results = results.select(Selection(args.benchmarks, args.inputs, args.modes))
    keys = ("source", "counters", "x", "end_to_end")
    options: dict[str, Any] = {key: vars(args)[key] for key in keys if vars(args).get(key)}
    if vars(args).get("remarks"):
        options["remarks"] = _read_remarks(args.remarks)

    left_out: list[MissingRuns] = []
    made = 0
    for name in _EXHIBITS if args.name == "all" else [args.name]:
        for pattern, item in _EXHIBITS[name].make(results, layout, args.plot_title, **options):
            if isinstance(item, MissingRuns):
                left_out.append(item)
            elif isinstance(item, Table):
                _write_table(item, pattern.format(name), args, layout)
                made += 1
            elif args.name == "all" and (why := item.why_empty()):
                left_out.append(MissingRuns(f"{pattern.format(item.name)} is not drawn, as {why}"))
            else:
                _write_chart(item, pattern.format(item.name), args)
                made += 1
    if not made:
        raise left_out[0]
    for reason in dict.fromkeys(map(str, left_out)):
        print(f"kernelfold: {reason}", file=sys.stderr)
    return 0


def _write_chart(chart: Chart, name: str, args: argparse.Namespace) -> None:
    prefix = f"{safe_name(args.prefix)}-" if args.prefix else ""
    paths = chart.save(args.plot_dir / f"{prefix}{name}", list(dict.fromkeys(args.format or ["png", "pdf"])))
    for note in chart.notes:
        print(f"{name}: {note}", file=sys.stderr)
    print(*paths, sep="\n", flush=True)


def _write_table(table: Table, name: str, args: argparse.Namespace, layout: Layout) -> None:
    if args.name != "all":
        print(markdown(table))
    if args.plot_dir != Path("-"):
        path = args.plot_dir / f"{name}.md"
        write_text(path, markdown(table))
        typeset = tabular.table_parts(table.compacted() if layout.is_paper else table, layout)
        pages = [({"tex": source.encode()}, caption) for source, caption in typeset]
        print(path, *parts.save(args.plot_dir / name, pages), sep="\n")


def _read_remarks(path: Path) -> dict[str, str]:
    remarks = read_toml(path).data
    for key, value in remarks.items():
        if not isinstance(value, str):
            raise UsageError(f'{path}: {key} must be a sentence in quotes, as in {key} = "..."')
    return {key: " ".join(value.split()) for key, value in remarks.items()}
