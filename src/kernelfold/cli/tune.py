"""`kernelfold tune`: search a kernel's compile-time parameters, and save the winner."""

import argparse
import math
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from kernelfold import environment
from kernelfold.cli import common, scripts
from kernelfold.errors import UsageError
from kernelfold.protocol.modes import JIT, SPELLINGS
from kernelfold.protocol.stand_ins import caveat_sentence, stand_ins_among
from kernelfold.results.csv_out import write_views
from kernelfold.sweep.attempt import DeviceSlot
from kernelfold.sweep.config import direct
from kernelfold.sweep.plan.planner import Request
from kernelfold.sweep.plan.resume import open_sweep
from kernelfold.sweep.runner import Runner
from kernelfold.text import printable
from kernelfold.tuning.search import output, tables
from kernelfold.tuning.search.costs import CostLog
from kernelfold.tuning.search.problem import Problem, read_problems
from kernelfold.tuning.search.racer import Racer
from kernelfold.tuning.search.space import MOST_LISTED
from kernelfold.tuning.search.strategy import Search
from kernelfold.tuning.search.trials import Trials
from kernelfold.variables import LAUNCH_DIGEST, TUNED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kernelfold tune",
        usage="%(prog)s [OPTIONS] [SCRIPT [ARGS ...]]",
        description="Search a kernel's compile-time parameters, and save the winner. In a script that has "
        "none, search each kernel's block, on copies of its launches.",
    )
    add = parser.add_argument
    add("-t", "--toml", type=Path, metavar="FILE", help="default: tuning.toml here, else the bundled one")
    add("-b", "--bench", metavar="NAME", help="default: all that have a `tune` table", **common.SEVERAL)
    add("-i", "--input", metavar="INPUT", help="the sub-benchmarks; default: the machine's", **common.SEVERAL)
    add("-a", "--args", action="append", default=[], metavar="AXIS=VALUE", help="only this value; repeatable")
    common.add_machine_to_run_on(parser)
    add(
        "-x",
        "--exemode",
        choices=tuple(SPELLINGS),
        help="default: jit, or the first of the TOML's modes",
    )
    add("-r", "--reps", type=int, metavar="N", help="rounds of the finals; default: the TOML's `reps`")
    add(
        "-l",
        "--list",
        "--dry-run",
        action="store_true",
        help="show the spaces and workloads, and run nothing",
    )
    add(
        "--budget",
        type=float,
        metavar="S",
        help="search at random for S seconds in all; default: exhaustively",
    )
    add("--seed", type=int, default=0, help="of the order in which variants are tried; default: 0")
    add("--timeout", type=float, metavar="S", help="the longest that one process may take")
    add("--results-dir", type=Path, default=Path("results"), metavar="DIR", help="default: results")
    add("--resume", **common.A_SWEEP, help="go on with a stopped search")
    add(
        "--parameter",
        action="append",
        default=[],
        metavar="NAME=VALUES",
        help="for a script: values such as 32:256:32 or 1,4,16, which it gets as a variable and for {NAME} "
        "in ARGS; repeatable (default: each kf.parameter, from an eighth to eight times its default)",
    )
    scripts.add_options(parser)
    return parser


def main(argv: Sequence[str]) -> int:
    args = scripts.parse(_parser(), argv)
    for name in ("reps", "budget", "timeout"):
        value = getattr(args, name)
        if value is not None and not 0 < value < math.inf:
            raise UsageError(f"--{name} {value}: give a number above 0")
    space = _space(args)
    if args.script and not space:
        from kernelfold.cli import tune_blocks

        return tune_blocks.main(args)
    config = scripts.configuration(args, "tuning.toml", space)
    args.machine = args.machine or environment.named_machine() or common.machine_for(config, quiet=args.list)
    mode = SPELLINGS[args.exemode or (JIT.name if JIT.name in config.modes else config.modes[0])].name
    request = Request(
        args.machine, (mode,), (), tuple(args.bench), tuple(args.input), reps=args.reps, timeout=args.timeout
    )
    problems = read_problems(config, request, args.args)
    if args.list:
        for problem in problems:
            _say(*tables.description(problem))
        return 0
    for problem in problems:
        if problem.space.listed is None and not args.budget:
            raise UsageError(
                f"{problem.title} has over {MOST_LISTED:,} variants before its constraints, too many to "
                "measure them all; give --budget SECONDS, or narrow the ranges"
            )
    return _tune(problems, args)


def _space(args: argparse.Namespace) -> dict[str, Any]:
    """Return what a TOML file's `tune` table would say of a script."""
    if not args.script:
        if args.parameter:
            raise UsageError("--parameter goes with a script; a TOML file has its own `tune.parameters`")
        return {}
    parameters: dict[str, list[Any]] = {}
    for text in args.parameter:
        name, _, values = text.partition("=")
        if not values:
            raise UsageError(f"--parameter {text}: write it as NAME=32:256:32 or NAME=1,4,16")
        parameters[name] = values.split(",")
    parameters = parameters or direct.declared_parameters(args.script)
    return {"parameters": parameters} if parameters else {}


def _tune(problems: list[Problem], args: argparse.Namespace) -> int:
    folder = args.results_dir
    benchmarks = {problem.benchmark.name: problem.benchmark for problem in problems}
    winners = {name: output.winners_path(folder, args.machine, name) for name in benchmarks}
    for path in winners.values():
        output.earlier_winners(path)  # a damaged file is refused now, not after the search
    # The records get a folder of their own, or the driver's figures would take variants for experiments.
    asked = _asked(problems, args)
    sweep = open_sweep(folder / "tuning", args.machine, list(benchmarks.values()), asked, "tune", args.resume)
    _say(f"sweep {sweep.id} on {args.machine}")
    settings = (
        each for problem in problems for base in problem.bases.values() for each in base.settings.items()
    )
    if stand_ins := stand_ins_among(settings):
        _say(caveat_sentence(stand_ins))

    searches: dict[str, list[Search]] = {}
    written = {}
    code = 0
    with (
        Runner(sweep, _say, DeviceSlot(env={TUNED: "", LAUNCH_DIGEST: "1"})) as runner,
        Racer(runner) as racer,
    ):
        costs = CostLog(runner)
        for done, problem in enumerate(problems):
            name = problem.benchmark.name
            budget = max(0, (args.budget or math.inf) - costs.spent) / (len(problems) - done)
            search = Search(Trials(problem, costs, racer), budget, args.seed, _say)
            searches.setdefault(name, []).append(search)
            _say("", tables.heading(problem))
            try:
                search.run()
            except KeyboardInterrupt:
                print("\nkernelfold: stopped; to go on, give the same command with --resume", file=sys.stderr)
                raise
            finally:
                written[name] = output.write_results(folder, sweep, searches[name])
            runner.forget()
            _say("", *tables.outcome(search))
            if search.has_winner:
                output.save_winner(winners[name], sweep, search)
            elif search.trials.workloads:
                code = 1
    sweep.clean_up()
    write_views(sweep.results_dir, sweep.id)

    if args.budget and costs.spent > 1.1 * args.budget:
        _say(f"warning: this took {costs.spent:.0f} s: base, the first variants and the finals always run")
    for name, path in written.items():
        has_winner = any(search.has_winner for search in searches[name])
        _say(*_disagreements(path) if has_winner else ())
        _say("", f"samples: {path}", f"summary: {path.with_suffix('.json')}")
        if has_winner:
            _say(f'winners: {winners[name]}  (load with {TUNED}=FILE, or `tuned = "FILE"` in the TOML)')
    return code


def _disagreements(samples: Path) -> list[str]:
    from kernelfold.tuning.ranking.cases import load_cases
    from kernelfold.tuning.ranking.scores import rank
    from kernelfold.tuning.ranking.tables import disagreements

    cases = load_cases([samples], _say)
    return [
        f"{case.title}: {text}"
        for case in cases
        if case.workloads
        for text in disagreements(case, rank(case))
    ]


def _asked(problems: list[Problem], args: argparse.Namespace) -> dict[str, Any]:
    """Return what a resumed search must find unchanged. A time limit is not part of it."""
    asked = {"--budget": args.budget, "--seed": args.seed}
    for problem in problems:
        described = asdict(problem.benchmark) | {"timeout": None, "description": None}
        asked[f"the benchmark {problem.benchmark.name}"] = repr(described)
        asked[f"the workloads or mode of {problem.key}"] = [base.id for base in problem.bases.values()]
    return asked


def _say(*lines: str) -> None:
    for line in lines:
        print(printable(line), flush=True)
