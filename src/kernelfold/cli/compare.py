"""`kernelfold compare OLD NEW`: the regression gate."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kernelfold.cli import common
from kernelfold.cli.scripts import add_stand_in
from kernelfold.errors import UsageError
from kernelfold.files import write_text
from kernelfold.measure.thresholds import SMALL
from kernelfold.protocol.modes import SPELLINGS
from kernelfold.protocol.script import MAIN
from kernelfold.protocol.stand_ins import parse_stand_ins

if TYPE_CHECKING:
    from kernelfold.analysis.gate import GateResult
    from kernelfold.results.model import Metric

_METRICS: "dict[str, Metric]" = {"kernel": "kernel_time", "process": "exe_time"}
_STANDARD_OUTPUT = Path("-")
_OF_A_TOML = ("toml", "bench", "input")
_OF_RUNS = ("exemode", "reps", "budget", "results_dir")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kernelfold compare",
        description=(
            "Compare the latest results in two folders, or run and compare two scripts or git revisions."
        ),
        usage="%(prog)s [OPTIONS] OLD NEW [-- ARGS ...]",
        epilog="Exit codes: 0 passed; 1 a run newly fails, or its output changed; "
        "2 the two can't be compared; 3 a regression.",
    )
    add = parser.add_argument
    add(
        "old",
        metavar="OLD",
        help="a results folder or a script; with --git a revision; with --counts also a profile's JSON",
    )
    add("new", metavar="NEW")
    add("--git", action="store_true", help="build both revisions outside the checkout, and interleave them")
    add(
        "--counts",
        action="store_true",
        help="compare what a card would do, which has no noise, and not times",
    )
    add("--strict", action="store_true", help="exit 3 on whatever is undecided, too")
    add(
        "--threshold",
        type=common.percentage,
        default=SMALL,
        metavar="PERCENT",
        help="slowdown or growth allowed (default: 5%%)",
    )
    add("--metric", choices=_METRICS, help="compare only these times (default: both)")
    common.add_machine_to_show(parser)
    add("--allow-changed-output", action="store_true", help="the two may give different answers")
    add("--allow-different-machines", action="store_true", help="compare even if devices or threads differ")
    for form in ("Markdown", "JSON"):
        about = f"write {form} to FILE; with no FILE, print it in place of the tables"
        add(f"--{form.lower()}", type=Path, nargs="?", const=_STANDARD_OUTPUT, metavar="FILE", help=about)

    add = parser.add_argument_group("with --git, and from -x on with scripts").add_argument
    add("-t", "--toml", type=Path, help="the benchmarks, in the checkout (default: ./benchmark.toml)")
    several: dict[str, Any] = common.SEVERAL | {"metavar": "NAME"}
    add("-b", "--bench", **several, help="only these benchmarks")
    add("-i", "--input", **several, help="default: the machine's default_input")
    add(
        "-x",
        "--exemode",
        **several,
        choices=SPELLINGS,
        help="only these modes (default: the TOML's, and aot)",
    )
    add("-r", "--reps", type=common.count, metavar="N", help="exactly N runs (default: until settled)")
    add("--budget", type=common.seconds, metavar="S", help="seconds for each time that is still unsettled")
    add("--results-dir", type=Path, metavar="DIR", help="keep the results, in DIR/old and DIR/new")
    add_stand_in(parser.add_argument_group("with scripts"))
    return parser


def _parse(argv: list[str]) -> argparse.Namespace:
    """The result's `arguments` are those of two scripts, and None if OLD and NEW are no scripts."""
    end = argv.index("--") if "--" in argv[2:] else len(argv)
    args = _parser().parse_args(argv[:end])
    if args.markdown == args.json and args.json:
        raise UsageError("--markdown and --json would write to the same place; give each its own FILE")
    if args.counts and (args.metric or args.reps or args.budget):
        raise UsageError("--counts times nothing; leave out --metric, -r and --budget")
    scripts = [
        not args.git and (name.endswith(".py") or Path(name, MAIN).is_file()) for name in (args.old, args.new)
    ]
    if any(scripts) != all(scripts):
        raise UsageError(
            f"only one of {args.old} and {args.new} is a script; give two scripts, or two folders"
        )
    if argv[end + 1 :] and not all(scripts):
        raise UsageError("what follows -- is for two scripts; a TOML file has its own inputs")
    args.stand_in = parse_stand_ins(args.stand_in, "--stand-in")
    if args.stand_in and not all(scripts):
        raise UsageError("--stand-in is for two scripts; a TOML file has its own `stand_in`")
    args.arguments = tuple(argv[end + 1 :]) if all(scripts) else None
    refused = () if args.git else _OF_A_TOML if all(scripts) else _OF_A_TOML + _OF_RUNS
    if given := [name for name in refused if vars(args)[name]]:
        why = "scripts take their arguments after --" if all(scripts) else "folders are compared as they are"
        raise UsageError(f"--{given[0].replace('_', '-')} goes with --git; {why}")
    return args


def _decide(args: argparse.Namespace) -> "GateResult":
    from kernelfold.analysis.count_gate import compare_counts, profiles_in
    from kernelfold.analysis.folder import Results
    from kernelfold.analysis.gate import GateResult, compare
    from kernelfold.cli.remeasure import measure_again
    from kernelfold.cli.revisions import measured

    metrics = [metric for name, metric in _METRICS.items() if args.metric in (None, name) and not args.counts]

    def judge(old: Path, new: Path) -> GateResult:
        if args.counts and not (old.is_dir() and new.is_dir()):
            gate = GateResult(args.threshold, args.strict)
        else:
            gate = compare(
                Results(old).narrow(args.machine),
                Results(new).narrow(args.machine),
                args.threshold,
                metrics=metrics,
                allow_unlike=args.allow_different_machines,
                is_strict=args.strict,
                is_sequential=not args.reps,
            )
        if args.counts:
            gate.counts = compare_counts(profiles_in(old), profiles_in(new))
            if not (gate.counts.changes or gate.newly_failing):
                raise UsageError(
                    f"{args.old} and {args.new} have no counted launch in common; a program must launch a "
                    "kernel, and a folder must have results of `-p metrics` on the CPU"
                )
        return gate

    if args.git or args.arguments is not None:
        with measured(args, metrics) as (old, new, copies):
            gate = judge(old, new)
        gate.changed_output = {case: text for case, text in (gate.changed_output | copies).items() if text}
    else:
        gate = judge(Path(args.old), Path(args.new))
        if gate.slower_under_load and measure_again(Path(args.new), gate.slower_under_load):
            gate = judge(Path(args.old), Path(args.new))
    gate.may_change_output = args.allow_changed_output
    return gate


def main(argv: list[str]) -> int:
    args = _parse(argv)
    gate = _decide(args)

    from rich.console import Console
    from rich.text import Text

    from kernelfold.analysis.gate_output import conclusion, gate_json, gate_markdown, gate_tables
    from kernelfold.tables import print_table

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
