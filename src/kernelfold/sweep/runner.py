"""From a run to its saved record, by way of whatever it needs first: a build, a check and a warm cache."""

import json
import platform
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from kernelfold import environment, profilers
from kernelfold.backends.detect import Probe
from kernelfold.environment import Env
from kernelfold.errors import KernelfoldError, UsageError
from kernelfold.files import digest
from kernelfold.measure.pairs import program_times
from kernelfold.outputs.checks import Checks, disagreements
from kernelfold.protocol.columns import MODELLED, MODELLED_OF_GENERIC_CODE
from kernelfold.protocol.modes import JIT
from kernelfold.protocol.pairing import AGAINST_AOT, AGAINST_REVISION, PairingRequest
from kernelfold.protocol.remap import THREAD_ORDER
from kernelfold.results.record import Record
from kernelfold.results.store import save_record
from kernelfold.results.sweep import Sweep
from kernelfold.sweep import counting, host, proteus
from kernelfold.sweep.attempt import Attempts, DeviceSlot, shorten_logs
from kernelfold.sweep.builders import builder_for, workspace
from kernelfold.sweep.builders.base import Attempt, Build, Builder, BuildSite, UnusableBuild
from kernelfold.sweep.checking.output_check import Baseline, OutputCheck, Run
from kernelfold.sweep.checking.sanitizing import Sanitized, sanitize
from kernelfold.sweep.checking.validity import reject
from kernelfold.sweep.plan import sources
from kernelfold.sweep.plan.experiment import Experiment, PlannedRun
from kernelfold.sweep.plan.resume import bare_record, saved_record
from kernelfold.text import Notify
from kernelfold.variables import (
    ARGS,
    LAUNCH_BOUNDS,
    NO_LAUNCH_BOUNDS,
    PAIRING,
    RECORDING,
    STORED_CACHE,
    SWITCH_COLUMNS,
    VERIFY,
)

#: An untimed run that ends so settles the experiment. After a crash or a hang, the next repeat tries again.
_SETTLED = ("ok", "wrong", "skipped")


class Runner:
    def __init__(self, sweep: Sweep, notify: Notify = print, slot: DeviceSlot | None = None) -> None:
        self.sweep = sweep
        self.notify = notify
        self._slot = slot or DeviceSlot()
        self._attempts = Attempts(sweep.machine, sweep.results_dir, self._slot, notify)
        self._counts: dict[str, dict[str, int]] = {}
        self._checks: dict[str, Record] = {}
        self._builds: dict[str, Build] = {}
        self._sanitized: dict[str, Sanitized] = {}
        self._profiles: dict[tuple[str, bool], dict[str, Any]] = {}
        self._said: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._attempts.launcher.close()

    @property
    def env(self) -> Env:
        """Return what every run inherits."""
        return self._attempts.env

    def interrupt(self) -> None:
        self._attempts.launcher.interrupt()

    def forget(self) -> None:
        """Free the memory held for the experiments so far. What is needed again is read from disk."""
        self._counts.clear()
        self._checks.clear()
        self._builds.clear()
        self._profiles.clear()

    @cached_property
    def _probe(self) -> Probe:
        # Only Python programs need the runtime, and only their sweeps keep digests of it.
        return host.find_device(self.sweep.machine, self._attempts.env, required=bool(self.sweep.code[""]))

    @property
    def device(self) -> str:
        return self._probe.device

    @property
    def can_share_device(self) -> bool:
        return self._probe.is_shared

    @cached_property
    def place(self) -> dict[str, str]:
        """Return the part of a record's provenance that all runs of a comparison must share."""
        return {
            "host": platform.node(),
            "architecture": host.architecture(self.device),
            "seat": self._slot.name,
        }

    def preflight(self, experiment: Experiment) -> None:
        """Raise now what would otherwise stop the sweep when it reached this experiment."""
        notices = [
            f"{name}={value} comes from the shell, and holds for Proteus's runs"
            for name, value in environment.proteus_settings().items()
            if experiment.settings.get(name) == value and not experiment.benchmark.is_python
        ]
        for notice in notices + [NO_LAUNCH_BOUNDS] * self._asks_for_idle_launch_bounds(experiment):
            if notice not in self._said:
                self._said.add(notice)
                self.notify(notice)
        if experiment.profmode == "direct":
            return
        for name in experiment.settings.keys() & {*profilers.COLUMNS, *MODELLED, *MODELLED_OF_GENERIC_CODE}:
            raise UsageError(
                f"benchmark.{experiment.benchmark.name}.env.{name}: the profiler uses this name; rename it"
            )
        self._attempts.profiler(experiment)

    def run(self, run: PlannedRun) -> Record:
        """Make a timed run, unless the sweep has it already. A failure is a record too."""
        return saved_record(self.sweep, run) or self.make(run)

    def make(self, run: PlannedRun) -> Record:
        try:
            return self.save(self._timed(run))
        except OSError as error:
            raise KernelfoldError(f"cannot go on: {error}") from error

    def paired(self, run: PlannedRun, built: Experiment, request: PairingRequest) -> Attempt:
        """Make a paired process with the build of `built`. It is not saved, and none of its totals counts."""
        experiment, check = run.experiment, self.checked(run.experiment)
        against = AGAINST_REVISION if request.rival else AGAINST_AOT
        blank = replace(self.blank(run), timed=False, paired_against=against)
        builder = builder_for(experiment, self._site)
        own_cache = self.work / "caches" / f"{experiment.id}-paired"
        warm = own_cache if own_cache.is_dir() else self._warm_cache(experiment)
        extra = {PAIRING: json.dumps(request._asdict()), STORED_CACHE: "1", VERIFY: "0"}
        attempt = self._attempts.make(blank, builder, self.built(built), sample_counts(check), warm, extra)
        record = attempt.record
        self._reject_if_stale(record, builder)
        record.samples = {}
        if record.status != "ok":
            return attempt
        if warm != own_cache:
            self._attempts.keep_cache(own_cache)
        differences = disagreements(record.checks, check.checks, "the untimed run")
        if names := [name for name in differences if name not in check.unrepeatable]:
            reject(record, "wrong", differences[names[0]])
        elif not all(program_times(record.pairs)):
            reject(record, "failed", "it reported no paired launches")
        return attempt

    def recording_of(self, experiment: Experiment) -> Path | None:
        """Return all that a script's generic code copied back."""
        return self._outputs.recording_of(experiment)

    def built(self, experiment: Experiment) -> Build | None:
        return builder_for(experiment, self._site).build()

    def build(self, experiment: Experiment) -> None:
        """Make the experiment's build now, if that takes no run of the program."""
        if not experiment.why_skipped(self.sweep.machine):
            self.built(experiment)

    @cached_property
    def work(self) -> Path:
        return self.sweep.work / self.place["architecture"]

    @cached_property
    def _site(self) -> BuildSite:
        launcher, env = self._attempts.launcher, self._attempts.env
        return BuildSite(
            self.work / "builds",
            self.sweep.machine,
            launcher,
            env,
            self.notify,
            self._slot.shared,
            self._builds,
        )

    @cached_property
    def _outputs(self) -> OutputCheck:
        return OutputCheck(self.work / "outputs", self._site)

    def _timed(self, run: PlannedRun) -> Record:
        experiment, record = run.experiment, self.blank(run)
        if reason := experiment.why_skipped(self.sweep.machine):
            return reject(record, "skipped", reason)
        check = self.checked(experiment)
        if check.status != "ok":
            if check.status not in _SETTLED:
                del self._checks[experiment.id]
            record.command, record.env, record.returncode = check.command, check.env, check.returncode
            record.stdout, record.stderr = check.stdout, check.stderr
            return reject(record, check.status, check.reason)
        if reason := self._why_meaningless(experiment, check):
            return reject(record, "skipped", reason)

        builder, warm = builder_for(experiment, self._site), self._warm_cache(experiment)
        build = builder.build()
        record, _ = self._attempts.make(record, builder, build, sample_counts(check), warm)
        self._reject_if_stale(record, builder)
        if record.status != "ok":
            return record
        self._outputs.judge_timed(
            record, check, self._generic_of(experiment), self._untimed_run(experiment, check)
        )
        if record.status != "ok":
            return record
        record.ctime, record.exe_size = check.ctime, check.exe_size
        if build:
            record.notes += builder.doubts(build, check)
        if self._asks_for_idle_launch_bounds(experiment):
            record.notes.append(NO_LAUNCH_BOUNDS)
        if (
            experiment.profmode == "metrics"
            and self.sweep.machine == "cpu"
            and self.add_counts(record, experiment)
        ):
            counting.add_columns(record, experiment.mode.is_baseline)
        return record

    def add_counts(self, record: Record, experiment: Experiment) -> bool:
        """Return whether that worked."""
        check = self.checked(experiment)
        # Folding leaves the counts as they are, and a remap does not.
        folded = [binary.get("folded", ()) for binary in check.specializations]
        is_remapped = experiment.mode is JIT and any(THREAD_ORDER in each for each in folded)
        if (key := (_source_and_input(experiment), is_remapped)) not in self._profiles:
            builder = builder_for(experiment, self._site)
            run = self._observed_run(builder, builder.build(), sample_counts(check))
            try:
                self._profiles[key] = counting.profile(run, self._attempts.launcher.scratch / "accounts")
            except KernelfoldError as error:
                self._profiles[key] = {}
                self.notify(f"{experiment.name} has no modelled counts, as {error}")
        record.counts = self._profiles[key]
        return bool(record.counts)

    def _why_meaningless(self, experiment: Experiment, untimed: Record) -> str:
        """Only its untimed run shows whether a program has kernelfold's runtime, Proteus's or none."""
        is_ours = untimed.kernel_time is not None or experiment.benchmark.is_python
        if self.sweep.machine != "cpu" or is_ours:
            return ""
        if experiment.profmode != "direct":
            return "the cpu machine has no profiler but kernelfold's runtime, which this program does not use"
        is_proteus = experiment.mode.has_switches and untimed.specializations
        return proteus.FOLDS_REGARDLESS if is_proteus and experiment.all_switches[ARGS] == "0" else ""

    def _asks_for_idle_launch_bounds(self, experiment: Experiment) -> bool:
        """The runtime cannot tell: the driver sets the switch whether or not its user did."""
        on_our_cpu = self.sweep.machine == "cpu" and experiment.benchmark.is_python
        return on_our_cpu and experiment.mode.has_switches and experiment.switches.get(LAUNCH_BOUNDS) == "1"

    def checked(self, experiment: Experiment) -> Record:
        """Return the experiment's one untimed run, which verifies its output and warms its stored cache."""
        if experiment.id not in self._checks:
            saved = saved_record(self.sweep, PlannedRun(experiment))
            if not (
                saved and saved.status in _SETTLED and (saved.status != "ok" or self._is_ready(experiment))
            ):
                saved = self.save(self._untimed(experiment, saved))
            self._checks[experiment.id] = saved
            if counts := sample_counts(saved):
                self._counts.setdefault((experiment.leader or experiment).id, counts)
        return self._checks[experiment.id]

    def _is_ready(self, experiment: Experiment) -> bool:
        warm = self._warm_cache(experiment)
        return builder_for(experiment, self._site).is_ready() and (warm is None or warm.is_dir())

    def _untimed(self, experiment: Experiment, earlier: Record | None) -> Record:
        generic = self._generic_of(experiment)
        blank = self.blank(PlannedRun(experiment))
        if reason := experiment.why_skipped(self.sweep.machine):
            return reject(blank, "skipped", reason)
        builder, run = builder_for(experiment, self._site), self._untimed_run(experiment, earlier)
        try:
            attempt = self._outputs.first_run(builder, run, is_baseline=generic is experiment)
        except UnusableBuild as error:
            return reject(replace(blank, stderr=error.log), "failed", str(error))
        record = attempt.record
        self._reject_if_stale(record, builder)
        if record.status == "ok":
            self._describe_build(record, builder)
            self._warn_of_the_profiler(record, experiment)
            baseline = Baseline(generic, self._generic_checks(experiment, generic))
            self._outputs.judge_untimed(attempt, experiment, baseline, run)
        if record.status == "ok" and (warm := self._warm_cache(experiment)):
            self._attempts.keep_cache(warm)
        if record.status in ("ok", "wrong", "failed") and experiment.sanitize:
            self._sanitize(builder, sample_counts(record)).apply(record)
        return record

    def _sanitize(self, builder: Builder, counts: dict[str, int]) -> Sanitized:
        if (key := _source_and_input(builder.experiment)) not in self._sanitized:
            run = self._observed_run(builder, None if builder.runs_its_source else builder.build(), counts)
            self._sanitized[key] = sanitize(run, self._attempts.launcher.scratch / "findings", self.notify)
        return self._sanitized[key]

    def _observed_run(
        self, builder: Builder, build: Build | None, counts: dict[str, int]
    ) -> Callable[[Env], Record]:
        """Return a way to make an untimed run, which takes one sample where the others take many."""

        def run(extra: Env) -> Record:
            blank = self.blank(PlannedRun(builder.experiment))
            return self._attempts.make(blank, builder, build, dict.fromkeys(counts, 1), extra=extra).record

        return run

    def _generic_of(self, experiment: Experiment) -> Experiment:
        """Return the experiment whose generic code gives the output that this one must give."""
        leader = experiment.leader or experiment
        if leader.id != experiment.id and self.checked(leader).status == "ok" and leader.mode.is_baseline:
            return leader
        base = experiment.base
        return base if base and self.checked(base).status == "ok" else experiment

    def _generic_checks(self, experiment: Experiment, generic: Experiment) -> Checks | None:
        """Return what a program with no reference is held against. A baseline has only itself."""
        if generic.mode.is_baseline:
            return None if generic is experiment else self.checked(generic).checks
        build = builder_for(generic, self._site).build()
        return build.checks if build and (build.checks or generic is not experiment) else None

    def _untimed_run(self, experiment: Experiment, earlier: Record | None) -> Run:
        """Return a way to make untimed runs that take as many samples as the experiment's other runs."""
        counts = self._counts.get((experiment.leader or experiment).id) or sample_counts(earlier)

        def run(builder: Builder, build: Build | None, recording: Path | None) -> Attempt:
            blank = self.blank(PlannedRun(builder.experiment))
            extra = {RECORDING: str(recording)} if recording else {}
            return self._attempts.make(blank, builder, build, counts, extra=extra)

        return run

    def _describe_build(self, record: Record, builder: Builder) -> None:
        if build := builder.build():
            record.ctime, record.exe_size = build.ctime, builder.size(build)
            for doubt in builder.doubts(build, record):
                self.notify(f"{record.benchmark} {record.mode}: {doubt}")
                record.notes.append(doubt)

    def _warn_of_the_profiler(self, record: Record, experiment: Experiment) -> None:
        if experiment.profmode != "direct" and record.launches:
            for warning in self._attempts.profiler(experiment).warnings(record.launches):
                self.notify(f"{record.benchmark} {record.input}: {warning}")

    def _reject_if_stale(self, record: Record, builder: Builder) -> None:
        """Any program may be built as late as its untimed run. After that, only some read their source."""
        if builder.runs_its_source or not record.timed:
            self.reject_if_edited(record)

    def reject_if_edited(self, record: Record) -> None:
        if changed := sources.first_changed(self.sweep.code.get(record.benchmark, {})):
            reject(record, "failed", f"{changed} has changed since the sweep began")

    def _warm_cache(self, experiment: Experiment) -> Path | None:
        return self.work / "caches" / experiment.id if experiment.all_switches[STORED_CACHE] == "1" else None

    def blank(self, run: PlannedRun) -> Record:
        experiment, repeat, _ = run
        provenance = host.provenance(experiment.benchmark.cwd)
        return replace(
            bare_record(self.sweep, run),
            listing=experiment.listing,
            profmode="direct" if repeat is None else experiment.profmode,
            repeat=repeat or 0,
            timed=repeat is not None,
            switches={SWITCH_COLUMNS[name]: value == "1" for name, value in experiment.all_switches.items()},
            settings=experiment.settings,
            labels=experiment.labels,
            arguments=experiment.benchmark.spell_input(experiment.input),
            baselines=None if experiment.mode.is_baseline else experiment.baselines,
            device=self.device,
            started=time.time(),
            provenance=provenance | self.place | {"versions": provenance["versions"] | self._probe.versions},
        )

    def save(self, record: Record) -> Record:
        if record.status == "ok":
            shorten_logs(record)
        elif record.status != "skipped":
            workspace.require_space(self._attempts.launcher.scratch, self.sweep.folder)
        save_record(self.sweep.results_dir, record)
        return record


def _source_and_input(experiment: Experiment) -> str:
    """One run that only observes serves all modes, which have one source."""
    return digest(experiment.benchmark.name, experiment.input, experiment.settings, experiment.labels)


def sample_counts(record: Record | None) -> dict[str, int]:
    """Return how often a run sampled each call, which the runs that are compared with it must repeat."""
    samples = record.samples if record else {}
    return {name: len(sampled["times"]) for name, sampled in samples.items() if not sampled.get("library")}


def side_by_side(work: Callable[[Runner], None], runners: Sequence[Runner]) -> None:
    """Give each runner a thread. The first error, or Ctrl-C, interrupts the others."""
    with ThreadPoolExecutor(len(runners)) as pool:
        try:
            futures = [pool.submit(work, runner) for runner in runners]
            for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                future.result()
        finally:
            for runner in runners:
                runner.interrupt()
