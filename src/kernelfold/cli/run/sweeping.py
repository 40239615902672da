"""Seeing a sweep through: starting it, watching it, and closing with its files, failures and speedups."""

import argparse
import contextlib
import os
import shlex
import signal
import sys
import threading
import time
from collections import Counter

from rich.console import Console

from kernelfold import stopping
from kernelfold.analysis.wording import factor
from kernelfold.cli.run.ending import Ending
from kernelfold.cli.run.listing import headline
from kernelfold.cli.run.progress import Display
from kernelfold.errors import KernelfoldError, UsageError
from kernelfold.measure.estimates import Estimate
from kernelfold.results.csv_out import write_views
from kernelfold.results.record import FAILURES, STATUSES, Record
from kernelfold.results.store import iter_records, record_path
from kernelfold.results.sweep import Sweep, find_sweeps
from kernelfold.sweep.builders import workspace
from kernelfold.sweep.plan.experiment import Experiment
from kernelfold.sweep.plan.planner import Plan
from kernelfold.sweep.plan.resume import open_sweep
from kernelfold.sweep.runner import Runner
from kernelfold.sweep.schedulers import devices, local, slurm
from kernelfold.text import counted, printable

_MOST_PROBLEMS_SHOWN = 20
_MOST_UNANSWERED_POLLS = 20
#: Writing the CSV files as the sweep goes takes at most about a fiftieth of its time.
_VIEW_SPACING = 50


def run(plan: Plan, args: argparse.Namespace, argv: list[str]) -> Ending:
    total = sum(plan.runs.values())
    if total == 0 and args.shard[1] > 1:
        print(f"Nothing to do: there are fewer than {args.shard[0]} cases.")
        return Ending()
    if total == 0:
        raise UsageError(f"{plan.config.path}: `exclude` leaves nothing to run; --list shows the rules")
    slots = devices.slots(plan.machine, args.devices) if args.devices else None
    if args.scheduler == "slurm":
        slurm.require()
    if os.path.exists(args.results_dir) and not os.path.isdir(args.results_dir):
        raise UsageError(f"--results-dir: {args.results_dir} is a file; name a folder")

    kind = "run" if args.shard[1] == 1 else "run --shard {}/{}".format(*args.shard)
    sweep = open_sweep(
        args.results_dir, plan.machine, plan.benchmarks, plan.asked(), kind, args.resume, args.suffix
    )
    console = _console()
    with workspace.locked(sweep.folder, wait=False) as free:
        if not free or slurm.in_queue(sweep) != []:
            raise UsageError(f"sweep {sweep.id} is still running; wait for it, or stop it first")
        print(f"{'Resuming sweep' if sweep.runs else 'Sweep'} {sweep.id}: {headline(plan)}", flush=True)
        for part in plan.parts:
            if not part.inputs:
                print(f"kernelfold: {part.benchmark.name} has none of these inputs", file=sys.stderr)
        sweep.argv, sweep.runs = sweep.argv or argv, total
        sweep.save()
        try:
            with stopping.signals_interrupt(), Display(console, total) as display:
                if args.scheduler == "slurm":
                    _on_slurm(sweep, plan, args, display)
                elif slots:
                    devices.make(sweep, plan, slots, _Narrator(sweep, display), display.notify, args.seed)
                else:
                    with Runner(sweep, display.notify) as runner:
                        local.prepare(runner, plan.comparisons(), build=False)
                        local.make_alone(runner, plan.comparisons(), _Narrator(sweep, display), args.seed)
        except (KeyboardInterrupt, KernelfoldError, OSError) as error:
            return Ending(_stopped(sweep, error))
    return Ending() if args.detach else _close(sweep, console)


def collect(args: argparse.Namespace) -> Ending:
    sweeps = [sweep for sweep in find_sweeps(args.results_dir, args.collect) if sweep.runs]
    if not sweeps:
        raise UsageError(f"--collect: {args.results_dir} has no sweep; name its folder with --results-dir")
    console = _console()
    with Display(console, sweeps[0].runs) as display:
        _wait_for_jobs(sweeps[0], display)
    # Other sweeps may have been detached or killed too, or copied here from shards that ran elsewhere.
    write_views(args.results_dir)
    return _close(sweeps[0], console)


def _console() -> Console:
    """A notebook's kernel sets FORCE_COLOR, but cannot redraw a bar, and is wider than 80 columns."""
    return Console(highlight=False, force_jupyter=False, force_terminal=sys.stdout.isatty())


class _Narrator(local.Listener):
    def __init__(self, sweep: Sweep, display: Display) -> None:
        self._sweep = sweep
        self._display = display
        self._told: set[str] = set()
        self._next_views = time.monotonic() + 10
        self._writing = threading.Lock()

    def paired(self, experiment: Experiment, processes: int, estimate: Estimate) -> None:
        so_far = f"{factor(estimate)} after {counted(processes, 'paired run')}"
        self._display.advance(0, f"{experiment.name}: {so_far}")

    def ran(self, experiment: Experiment, record: Record, is_fresh: bool) -> None:
        if not is_fresh:
            self._display.skip(1)
            return
        name = experiment.name
        outcome = f"{record.exe_time:.3f} s" if record.status == "ok" else record.status
        if record.status not in ("ok", "skipped") and experiment.id not in self._told:
            self._told.add(experiment.id)
            self._display.notify(f"{name}: {record.status}: {record.reason}")
        self._display.advance(1, f"{name}: {outcome}")
        with self._writing:
            if (start := time.monotonic()) > self._next_views:
                write_views(self._sweep.results_dir, self._sweep.id)
                self._next_views = time.monotonic() + max(10, _VIEW_SPACING * (time.monotonic() - start))


def _on_slurm(sweep: Sweep, plan: Plan, args: argparse.Namespace, display: Display) -> None:
    if tasks := slurm.submit(sweep, plan, args.seed):
        print(
            f"Submitted job {sweep.jobs[-1]} with {counted(tasks, 'task')}; logs are in {slurm.logs(sweep)}"
        )
        print(
            f"To collect later: kernelfold run --collect {sweep.id} --results-dir {_quoted(sweep)}",
            flush=True,
        )
    if not args.detach:
        try:
            _wait_for_jobs(sweep, display)
        except KeyboardInterrupt as interrupt:
            # A dropped connection is no reason to give up a place in the queue.
            if stopping.signal_of(interrupt) != signal.SIGHUP:
                slurm.cancel(sweep)
            raise


def _quoted(sweep: Sweep) -> str:
    return shlex.quote(str(sweep.results_dir))


def _wait_for_jobs(sweep: Sweep, display: Display) -> None:
    done, unanswered, pause, said = sweep.count_saved(), 0, 0.5, ""
    display.skip(done)
    while (states := slurm.in_queue(sweep)) != []:
        unanswered = 0 if states else unanswered + 1
        if unanswered > _MOST_UNANSWERED_POLLS:
            raise KernelfoldError(
                "squeue does not answer; the jobs go on, and --collect gathers their results"
            )
        text = ", ".join(
            f"{number} {state.lower()}" for state, number in sorted(Counter(states or ()).items())
        )
        more = sweep.count_saved() - done
        if more or text != said:
            display.advance(more, f"jobs: {text or 'squeue does not answer'}")
        done, said, pause = done + more, text, min(pause * 1.1, 30)
        time.sleep(pause)


def _stopped(sweep: Sweep, error: KeyboardInterrupt | KernelfoldError | OSError) -> int:
    with contextlib.suppress(KernelfoldError, OSError):
        write_views(sweep.results_dir, sweep.id)
    saved = sweep.count_saved()
    if isinstance(error, BrokenPipeError):
        raise error
    if isinstance(error, UsageError) and not saved:
        sweep.discard()
        raise error
    way_on = f"{saved} of {counted(sweep.runs, 'run')} saved; add --resume to the same command for the rest"
    if isinstance(error, KernelfoldError | OSError):
        raise (type(error) if isinstance(error, UsageError) else KernelfoldError)(
            f"{error}\n{way_on}"
        ) from None
    with contextlib.suppress(OSError):
        print(f"kernelfold: stopped with {way_on}", file=sys.stderr)
    return stopping.exit_code(error)


def _close(sweep: Sweep, console: Console) -> Ending:
    write_views(sweep.results_dir, sweep.id)
    statuses: Counter[str] = Counter()
    problems: dict[tuple[str, str], str] = {}
    for record in iter_records(sweep.results_dir, sweep.id):
        statuses[record.status] += 1
        if record.status != "ok":
            where = "" if record.status == "skipped" else f"\n    {record_path(sweep.results_dir, record)}"
            name = f"{record.benchmark} {record.input} {record.mode}"
            problems.setdefault((name, record.status), printable(record.reason) + where)
    missing = sweep.runs - statuses.total()
    if missing <= 0:
        sweep.clean_up()

    counts = ", ".join(f"{statuses[status]} {status}" for status in STATUSES if statuses[status])
    print(f"{counts or 'No runs'}; results are in {sweep.results_dir}")
    lines = [f"  {printable(name)}: {status}: {reason}" for (name, status), reason in problems.items()]
    for line in lines[:_MOST_PROBLEMS_SHOWN]:
        print(line)
    if len(problems) > _MOST_PROBLEMS_SHOWN:
        print(f"  and {len(problems) - _MOST_PROBLEMS_SHOWN} more; see the Reason column")
    if statuses["ok"]:
        from kernelfold.analysis.summary import print_summary

        print_summary(sweep.results_dir, sweep.id, console)
    if missing > 0:
        again = shlex.join(
            [word for word in sweep.argv if word not in ("--resume", sweep.id, f"--resume={sweep.id}")]
        )
        for line in slurm.errors(sweep)[:_MOST_PROBLEMS_SHOWN]:
            print(printable(line), file=sys.stderr)
        print(f"kernelfold: {counted(missing, 'run')} missing; to make them:", file=sys.stderr)
        print(f"  kernelfold run --resume={sweep.id} {again}", file=sys.stderr)
    has_failed = missing > 0 or any(statuses[status] for status in FAILURES)
    return Ending(int(has_failed), sweep.id, tuple(lines[:_MOST_PROBLEMS_SHOWN]))
