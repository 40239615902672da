"""One process: its command and environment, its private cache, and the record of what it did."""

import json
import os
import shutil
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from kernelfold import environment, profilers, variables
from kernelfold.environment import Env
from kernelfold.errors import KernelfoldError
from kernelfold.files import replacing
from kernelfold.processes.launcher import Launcher, Outcome, RunFault
from kernelfold.protocol.report import ProgramReport, read_report
from kernelfold.results.record import Record
from kernelfold.results.store import record_path
from kernelfold.sweep import host, proteus
from kernelfold.sweep.builders import workspace
from kernelfold.sweep.builders.base import Attempt, Build, Builder
from kernelfold.sweep.checking import validity
from kernelfold.sweep.plan.experiment import Experiment
from kernelfold.text import Notify

_KEPT_OF_A_GOOD_RUN = 2000


@dataclass(frozen=True)
class DeviceSlot:
    """A runner's share of a computer."""

    #: The device's number, under --devices.
    name: str = ""
    #: An example is CUDA_VISIBLE_DEVICES.
    env: dict[str, str] = field(default_factory=dict)
    cores: Collection[int] = ()
    #: Other runners may be using the same working folders.
    shared: bool = False
    notes: tuple[str, ...] = ()


def shorten_logs(record: Record) -> None:
    half = _KEPT_OF_A_GOOD_RUN // 2
    record.stdout, record.stderr = (
        text if len(text) <= _KEPT_OF_A_GOOD_RUN else f"{text[:half]}\n[...]\n{text[-half:]}"
        for text in (record.stdout, record.stderr)
    )


class Attempts:
    """Makes runs one after another. `cache` holds what the latest left in its stored cache."""

    def __init__(self, machine: str, results_dir: Path, slot: DeviceSlot, notify: Notify) -> None:
        self.machine, self._results_dir = machine, results_dir
        self.env = host.inherited_environment() | slot.env
        self.launcher = Launcher(slot.cores)
        self.cache = self.launcher.scratch / "cache"
        self._report_file = self.launcher.scratch / "report.json"
        self._profile_folder = self.launcher.scratch / "profile"
        self._slot = slot
        self._notify = notify
        self._steering = environment.steering_variables() | slot.env
        self._profilers: dict[tuple[str, tuple[str, ...] | None], profilers.Profiler] = {}
        #: The benchmarks whose Proteus is too old to be asked for its statistics.
        self._not_to_ask: set[str] = set()

    def profiler(self, experiment: Experiment) -> profilers.Profiler:
        counters = (
            experiment.benchmark.counters.get(self.machine) if experiment.profmode == "metrics" else None
        )
        key = experiment.profmode, counters
        if key not in self._profilers:
            chosen = profilers.choose(experiment.profmode, self.machine, counters, self.env)
            for notice in chosen.preflight():
                self._notify(notice)
            self._profilers[key] = chosen
        return self._profilers[key]

    def make(
        self,
        blank: Record,
        builder: Builder,
        build: Build | None,
        counts: dict[str, int],
        warm: Path | None = None,
        extra: Env | None = None,
    ) -> Attempt:
        """Run the builder's experiment, from the stored cache in `warm`, and fill in a copy of `blank`."""
        experiment, benchmark = builder.experiment, builder.experiment.benchmark
        self._report_file.unlink(missing_ok=True)
        _empty(self.cache)
        if warm:
            shutil.copytree(warm, self.cache, dirs_exist_ok=True)

        ours = self._variables(experiment, blank.timed, counts) | (extra or {})
        may_be_proteus = experiment.mode.has_switches and not benchmark.is_python
        asks = may_be_proteus and benchmark.name not in self._not_to_ask
        if asks:
            ours |= proteus.asking_for_statistics(self.env | ours)
        ours |= builder.variables(build, self.env | ours)
        record = replace(
            blank, command=builder.command(build), env=self._steering | ours, notes=[*self._slot.notes]
        )

        command, env = record.command, self.env | ours
        profiler = self.profiler(experiment) if record.profmode != "direct" else None
        if profiler:
            command, env = profiler.wrap(command, env, _empty(self._profile_folder))
        patterns = [*benchmark.must_match, *benchmark.must_not_match]
        if not benchmark.is_python:
            patterns += proteus.PATTERNS
        with builder.working_folder(build, self.cache) as folder:
            undo = profiler.undo() if profiler else []
            outcome = self.launcher.run(
                command, env, folder.path, benchmark.timeout, patterns, folder.links, undo
            )

        if asks and proteus.refused_the_request(outcome):
            self._not_to_ask.add(benchmark.name)
            return self.make(blank, builder, build, counts, warm, extra)
        if folder.mirror:
            self._keep_new_files(folder.mirror, record)
        attempt = self._gather(record, experiment, outcome, env, profiler)
        has_compiled = any(binary.get("origin") == "compiled" for binary in record.specializations)
        if warm and not experiment.mode.adapts and (has_compiled or proteus.missed_the_stored_cache(outcome)):
            record.notes.append("the stored cache was warm, yet this run compiled")
        return attempt

    def _keep_new_files(self, mirror: Path, record: Record) -> None:
        kept = record_path(self._results_dir, record).with_suffix(".files")
        if workspace.move_new_files(mirror, kept):
            record.notes.append(
                "the program ran in a mirror of its folder; the files that it made are beside its record"
            )

    def keep_cache(self, warm: Path) -> None:
        """Put what the latest run left in its stored cache where later runs can start from it."""
        shutil.rmtree(warm, ignore_errors=True)
        with replacing(warm) as aside:
            aside.mkdir()
            if self.cache.is_dir():
                shutil.copytree(self.cache, aside, dirs_exist_ok=True)

    def _variables(self, experiment: Experiment, is_timed: bool, counts: dict[str, int]) -> Env:
        ours = experiment.environment(self.machine) | {
            variables.CACHE_DIR: str(self.cache),
            variables.REPORT: str(self._report_file),
            variables.VERIFY: "0" if is_timed else "1",
        }
        if self.machine == "nvidia":
            # The CUDA driver, NVRTC and nvJitLink cache here. Shared, it would be cold only once.
            ours["CUDA_CACHE_PATH"] = experiment.settings.get("CUDA_CACHE_PATH") or str(self.cache / "cuda")
        if experiment.benchmark.is_python and "PYTHONHASHSEED" not in self.env:
            # The order of a set of strings may decide a program's input.
            ours.setdefault("PYTHONHASHSEED", "0")
        if counts:
            ours[variables.SAMPLE_COUNTS] = json.dumps(counts)
        if experiment.benchmark.tuned:
            ours[variables.TUNED] = str(experiment.benchmark.tuned)
        return ours

    def _gather(
        self,
        record: Record,
        experiment: Experiment,
        outcome: Outcome,
        env: Env,
        profiler: profilers.Profiler | None,
    ) -> Attempt:
        """Fill the record from what the process printed, reported and left in its folders."""
        record.started, record.returncode = outcome.started or record.started, outcome.returncode
        record.exe_time, record.stdout, record.stderr = outcome.seconds, outcome.stdout, outcome.stderr
        record.other_load = outcome.other_load
        report = None
        try:
            report = read_report(self._report_file)
            said = report or proteus.report(outcome)
            copy_report(said, record)
            if fault := validity.fault(experiment, env, outcome, said):
                complaint = profiler.complaint(self._profile_folder) if profiler else ""
                validity.reject(record, fault.status, "; ".join(filter(None, (fault.reason, complaint))))
            elif profiler:
                profile = profiler.collect(self._profile_folder, report or ProgramReport(), env)
                record.profile, record.kernel_time = profile.rows, profile.kernel_time
                record.launches, record.profiler = profile.launches, profiler.name
                record.notes += profile.notes
        except KernelfoldError as error:
            validity.reject(record, *(outcome.fault() or RunFault("failed", str(error))))
        if experiment.mode.has_switches:
            record.cache_size_obj = proteus.cached_bytes(self.cache, proteus.OBJECTS)
            record.cache_size_bc = proteus.cached_bytes(self.cache, proteus.BITCODE)
        return Attempt(record, report)


def copy_report(report: ProgramReport, record: Record) -> None:
    record.device = report.device or record.device
    record.threads, record.launches, record.jit_time = report.threads, report.launches, report.jit_time
    # A program that launched nothing has no kernel time, which is not the same as a kernel time of zero.
    record.kernel_time = report.kernel_time if report.launches != 0 else None
    record.launch_digest = report.launch_digest
    record.background_time, record.folded_time = report.background_time, report.folded_time
    record.notes += dict.fromkeys(report.notes)
    record.remarks = list(dict.fromkeys(report.remarks))
    record.specializations, record.kernels = report.specializations, report.kernels
    record.samples, record.parameters, record.pairs = report.samples, report.parameters, report.pairs
    # A script's own check values take the place of the digests of what it copies back.
    record.checks = {
        name: check for name, check in report.checks.items() if "copy" not in check
    } or report.checks
    if report.is_watched and not (report.checks or report.verified):
        record.notes.append(
            "the script copies nothing back from the device, so that its output is not checked"
        )


def _empty(folder: Path) -> Path:
    if not folder.is_dir() or os.listdir(folder):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    return folder
