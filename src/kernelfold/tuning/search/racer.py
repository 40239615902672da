"""Variants that are built, checked and timed in a resident process, where they take turns."""

import contextlib
import json
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from kernelfold import variables
from kernelfold.errors import KernelfoldError
from kernelfold.helper import Helper, HelperTimeout
from kernelfold.protocol.modes import AOT, JIT
from kernelfold.protocol.racing import RACE, RUN, Entrant
from kernelfold.protocol.report import ProgramReport, SampleSet, read_report
from kernelfold.results import Record
from kernelfold.sweep import validity
from kernelfold.sweep.attempt import copy_report
from kernelfold.sweep.experiment import Experiment, PlannedRun
from kernelfold.sweep.launcher import Outcome, RunFault
from kernelfold.sweep.runner import Runner, sample_counts
from kernelfold.sweep.validity import reject
from kernelfold.text import shorten

#: A race lasts so long for each variant in it.
_SECONDS_EACH = 0.15


def obstacle(experiment: Experiment) -> str:
    """Return why this cannot run in a resident process, as far as the configuration shows."""
    benchmark = experiment.benchmark
    if benchmark.kind != "program":
        return "it is not a `program`"
    if benchmark.must_match or benchmark.must_not_match:
        return "what it prints is checked"
    return "" if experiment.mode in (AOT, JIT) else f"it runs in {experiment.mode.name} mode"


class Racer:
    """Its records have no `exe_time`, since none stands for a process."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._helper: Helper | None = None
        self._report = runner.sweep.work / "resident-report.json"
        self._checked: dict[str, Record] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._restart()

    def _restart(self) -> None:
        if self._helper:
            self._helper.close()
        self._helper = None

    def try_out(self, run: PlannedRun) -> Record:
        """Run base twice. It fails unless the second run is like the first, as in a new process."""
        first = self._run(run, {})
        if first.status == "ok":
            second = self._run(run, sample_counts(first))
            is_same = (second.status, second.launches, second.parameters) == (
                "ok",
                first.launches,
                first.parameters,
            )
            if not is_same or validity.disagreement(second.checks, first.checks, ""):
                reject(first, "failed", "a second run in one process differs from the first")
        return first

    def race(
        self, runs: Sequence[PlannedRun], base: Record, timed_by: str, is_fresh: bool
    ) -> tuple[list[Record], float]:
        """Return the runs' records, and the seconds that racing took without building and checking.

        The first run is base's, whose record from `try_out` is `base`. If `is_fresh`, a new process races.
        """
        records = [self._checked_copy(run, base) for run in runs]
        start = time.monotonic()
        fit = [
            (run.experiment, record)
            for run, record in zip(runs, records, strict=True)
            if record.status == "ok"
        ]
        # Where a race ends early, the variant to blame is found by racing each against base alone.
        if self._time(fit, base, timed_by, is_fresh):
            for variant in fit[1:]:
                if fault := self._time([fit[0], variant], base, timed_by, is_fresh=True):
                    reject(variant[1], *fault)
            fit = [each for each in fit if each[1].status == "ok"]
            if fault := self._time(fit, base, timed_by, is_fresh=True):
                for _, record in fit:
                    reject(record, *fault)
        return records, time.monotonic() - start

    def _time(
        self, field: list[tuple[Experiment, Record]], base: Record, timed_by: str, is_fresh: bool
    ) -> RunFault | None:
        """Give each record its samples, or return why the race ended early."""
        entrants = [self._entrant(experiment, sample_counts(base), verifies=False) for experiment, _ in field]
        request = entrants, timed_by if timed_by in base.samples else "", _SECONDS_EACH * len(field)
        # Without a sample, each entrant's program runs at least twice.
        limit = 2 * sum(experiment.benchmark.timeout for experiment, _ in field)
        try:
            with self._new_helper() if is_fresh else contextlib.nullcontext(self._resident()) as helper:
                every = helper.call(RACE, *request, timeout=limit)
        except KernelfoldError as error:
            self._restart()
            return _fault(error, limit)
        for (_, record), times in zip(field, every, strict=True):
            record.samples = {timed_by: SampleSet(times=times if all(times) else [])}
        return None

    def _checked_copy(self, run: PlannedRun, base: Record) -> Record:
        experiment, blank = run.experiment, self._runner.blank(run)
        if experiment.base is None:
            self._checked[experiment.id] = base
        elif experiment.id not in self._checked:
            self._checked[experiment.id] = record = self._run(run, sample_counts(base))
            if record.status == "ok" and not record.verified and (base.checks or record.checks):
                record.verified = "aot"
                if difference := validity.disagreement(record.checks, base.checks, "base's output"):
                    reject(record, "wrong", difference)
            if record.status not in ("ok", "skipped"):
                # It may have damaged the process, or a GPU's context.
                self._restart()
        return replace(self._checked[experiment.id], id=blank.id, repeat=blank.repeat, started=blank.started)

    def _run(self, run: PlannedRun, counts: dict[str, int]) -> Record:
        experiment, record = run.experiment, self._runner.blank(run)
        entrant, limit = self._entrant(experiment, counts, verifies=True), experiment.benchmark.timeout
        record.command = [experiment.benchmark.command[0], *entrant.command]
        self._report.parent.mkdir(parents=True, exist_ok=True)
        self._report.unlink(missing_ok=True)
        try:
            failure = self._resident().call(RUN, entrant, timeout=limit)
            report = read_report(self._report) or ProgramReport()
        except KernelfoldError as error:
            self._restart()
            return reject(record, *_fault(error, limit))
        copy_report(report, record)
        record.verified = "reference" if report.verified else ""
        outcome = Outcome(0, error=_one_line(failure))
        if fault := validity.fault(experiment, entrant.env, outcome, report):
            reject(record, *fault)
        self._runner.reject_if_edited(record)
        return record

    def _resident(self) -> Helper:
        self._helper = self._helper or self._new_helper()
        return self._helper

    def _new_helper(self) -> Helper:
        """The order of a set of strings may decide a program's input."""
        return Helper({"PYTHONHASHSEED": "0"} | self._runner.env)

    def _entrant(self, experiment: Experiment, counts: dict[str, int], verifies: bool) -> Entrant:
        machine = self._runner.sweep.machine
        invocation = experiment.invocation(machine)
        assert invocation
        ours = {
            variables.REPORT: str(self._report),
            variables.VERIFY: str(int(verifies)),
            variables.SAMPLE_COUNTS: json.dumps(counts),
        }
        env = self._runner.env | experiment.environment(machine) | ours
        return Entrant(
            experiment.command(invocation)[1:], env, invocation.cwd, self._runner.work / "resident"
        )


def _fault(error: KernelfoldError, limit: float) -> RunFault:
    if isinstance(error, HelperTimeout):
        return RunFault("timeout", f"still running after {limit:.1f} s")
    return RunFault("failed", _one_line(str(error)))


def _one_line(text: str) -> str:
    """Numba's errors are long, and in colour."""
    return shorten(" ".join(re.sub(r"\x1b\[[0-9;]*m", "", text).split()), 500)
