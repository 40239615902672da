"""`kernelfold compare OLD NEW`: the regression gate."""

import argparse
import json
import math
from pathlib import Path
from typing import TYPE_CHECKING

from kernelfold.cli import common
from kernelfold.errors import UsageError
from kernelfold.files import write_text

if TYPE_CHECKING:
    from kernelfold.results.model import Metric

_METRICS: "dict[str, Metric]" = {"kernel": "kernel_time", "process": "exe_time"}
_STANDARD_OUTPUT = Path("-")


def _percentage(text: str) -> float:
    try:
        value = float(text.strip().removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage such as 5 or 5%")
    if 0 < value < 1 and "%" not in text:
        raise argparse.ArgumentTypeError(f"{text} is ambiguous; write {100 * value:g}% or {value:g}%")
    return value / 100


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kernelfold compare",
        description="Compare the latest results in two folders.",
        epilog="Exit codes: 0 passed; 1 a run newly fails; 2 the folders can't be compared; 3 a regression.",
    )
    add = parser.add_argument
    add("old", type=Path, metavar="OLD_DIR")
    add("new", type=Path, metavar="NEW_DIR")
    add(
        "--threshold",
        type=_percentage,
        default=0.05,
        metavar="PERCENT",
        help="slowdown allowed (default: 5%%)",
    )
    add("--metric", choices=_METRICS, help="compare only these times (default: both)")
    common.add_machine_to_show(parser)
    add("--allow-different-machines", action="store_true", help="compare even if devices or threads differ")
    for form in ("Markdown", "JSON"):
        about = f"write {form} to FILE; with no FILE, print it in place of the tables"
        add(f"--{form.lower()}", type=Path, nargs="?", const=_STANDARD_OUTPUT, metavar="FILE", help=about)
    return parser


def main(argv: list[str]) -> int:
    args = _parser().parse_args(argv)
    if args.markdown == args.json and args.json:
        raise UsageError("--markdown and --json would write to the same place; give each its own FILE")

    from rich.console import Console
    from rich.text import Text

    from kernelfold.analysis.folder import Results
    from kernelfold.analysis.gate import compare
    from kernelfold.analysis.gate_output import conclusion, gate_json, gate_markdown, gate_tables
    from kernelfold.tables import print_table

    gate = compare(
        Results(args.old).narrow(args.machine),
        Results(args.new).narrow(args.machine),
        args.threshold,
        metrics=[metric for name, metric in _METRICS.items() if args.metric in (None, name)],
        allow_unlike=args.allow_different_machines,
    )
    if _STANDARD_OUTPUT not in (args.markdown, args.json):
        console = Console()
        for table in gate_tables(gate):
            print_table(table, console)
        for line in conclusion(gate):
            console.print(Text(line), soft_wrap=True)
    for path, text in (
        (args.markdown, gate_markdown(gate)),
        (args.json, json.dumps(gate_json(gate), indent=2) + "\n"),
    ):
        if path == _STANDARD_OUTPUT:
            print(text, end="")
        elif path and path.exists() and not path.is_file() and not path.is_dir():
            path.write_text(text, encoding="utf-8")  # a pipe or a device, which must not be replaced
        elif path:
            write_text(path, text)
    return gate.exit_code
