"""`kernelfold compare` of two revisions or scripts: from its arguments to two folders of results."""

import argparse
import contextlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from kernelfold import environment, variables
from kernelfold.cli import common
from kernelfold.errors import MissingExtra, UsageError
from kernelfold.protocol.modes import AOT, SPELLINGS
from kernelfold.protocol.script import Script
from kernelfold.results.csv_out import write_views
from kernelfold.results.model import OF_REVISIONS, Metric
from kernelfold.results.store import new_sweep_id
from kernelfold.sweep.attempt import DeviceSlot
from kernelfold.sweep.comparing.revisions import Revision, check_out
from kernelfold.sweep.comparing.rivals import Rivals, Side
from kernelfold.sweep.config import direct
from kernelfold.sweep.plan.experiment import Effort
from kernelfold.sweep.plan.planner import Plan, Request
from kernelfold.sweep.plan.resume import open_sweep
from kernelfold.sweep.runner import Runner
from kernelfold.text import printable


@contextlib.contextmanager
def measured(args: argparse.Namespace, metrics: list[Metric]) -> Iterator[tuple[Path, Path, dict[str, str]]]:
    """Yield the old revision's results, the new one's, and `Rivals.changed_copies`.

    The results last only under --results-dir.
    """
    if args.reps and args.budget:
        raise UsageError("-r fixes the number of runs; leave out either it or --budget")
    with tempfile.TemporaryDirectory(prefix="kernelfold-") as scratch, contextlib.ExitStack() as stack:
        toml, parent = args.toml or Path("benchmark.toml"), args.results_dir or Path(scratch, "results")
        names = {"old": args.old, "new": args.new}
        revisions = {
            side: check_out(name, toml, Path(scratch, side), _say) if args.git else _of_script(name, args)
            for side, name in names.items()
        }
        machine = (
            args.machine or environment.named_machine() or common.machine_for(revisions["new"].config, False)
        )
        sweep_name, sides = new_sweep_id() + OF_REVISIONS, []
        for side, revision in revisions.items():
            plan = _plan(revision, machine, args)
            sweep = open_sweep(
                parent / side, machine, plan.benchmarks, plan.asked(), "compare --git", name=sweep_name
            )
            stack.callback(sweep.clean_up)
            runner = stack.enter_context(Runner(sweep, _say, DeviceSlot(env=revision.env)))
            sides.append(Side(revision.name, plan, runner))
        effort = Effort(budget=args.budget or Effort().budget, processes=args.reps)
        rivals = Rivals(sides[0], sides[1], args.threshold, metrics, effort, _say)
        if args.counts:
            rivals.count()
            _say_if_registers_are_unknown()
        else:
            rivals.make()
        for side in names:
            write_views(parent / side, sweep_name)
        yield parent / "old", parent / "new", rivals.changed_copies()


def _say_if_registers_are_unknown() -> None:
    from kernelfold.backends.nvidia import toolkit

    try:
        toolkit.load()
    except MissingExtra as error:
        _say(f"registers and spills are not compared, as {error}")


def _of_script(name: str, args: argparse.Namespace) -> Revision:
    """Both scripts are one benchmark, which has the new one's name."""
    script = Script(name, False, args.arguments)
    config = direct.config_of(script, name=Path(args.new).stem, stand_ins=args.stand_in)
    return Revision(name, Path.cwd(), config, {variables.LAUNCH_DIGEST: "1"})


def _plan(revision: Revision, machine: str, args: argparse.Namespace) -> Plan:
    modes = tuple(dict.fromkeys(SPELLINGS[mode].name for mode in args.exemode))
    if not modes and (args.counts or not args.git):
        modes = (AOT.name,)
    request = Request(
        machine, modes, benchmarks=tuple(args.bench), inputs=tuple(args.input), baseline=not modes
    )
    try:
        return Plan(revision.config, request)
    except UsageError as error:
        raise UsageError(
            f"the revision {revision.name!r}: {error}".replace(f"{revision.tree}/", "")
        ) from None


def _say(text: str) -> None:
    print(f"kernelfold: {printable(text)}", file=sys.stderr, flush=True)
