"""One process: its command and environment, its private cache, and the record of what it did."""

import contextlib
import json
import os
import shutil
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from kernelfold import variables
from kernelfold.errors import KernelfoldError
from kernelfold.results import Record
from kernelfold.sweep import builds, host, profilers, proteus, verdict, workspace
from kernelfold.sweep.builds import Build
from kernelfold.sweep.config.model import Launch
from kernelfold.sweep.process import Launcher
from kernelfold.sweep.report import Report, fill_in, read_report
from kernelfold.sweep.variant import Variant

_KEPT_OF_A_GOOD_RUN = 2000


@dataclass(frozen=True)
class Seat:
    """A runner's share of a computer."""

    #: The device's number, under --devices.
    name: str = ""
    #: Such as CUDA_VISIBLE_DEVICES.
    env: dict[str, str] = field(default_factory=dict)
    cores: Collection[int] = ()
    #: Other runners may be using the same working folders.
    shared: bool = False
    notes: tuple[str, ...] = ()


def reject(record: Record, status: str, reason: str) -> Record:
    """Mark a run as not ok, and take away everything that could be mistaken for a measurement."""
    record.status, record.reason, record.verified = status, reason, ""
    record.exe_time = record.kernel_time = record.jit_time = record.ctime = None
    record.kernels, record.samples, record.profile = {}, {}, []
    return record


def shorten_logs(record: Record) -> None:
    half = _KEPT_OF_A_GOOD_RUN // 2
    record.stdout, record.stderr = (
        text if len(text) <= _KEPT_OF_A_GOOD_RUN else f"{text[:half]}\n[...]\n{text[-half:]}"
        for text in (record.stdout, record.stderr)
    )


class Attempts:
    """Makes runs one after another. `cache` holds what the latest left in its stored cache."""

    def __init__(self, machine: str, seat: Seat, notify: Callable[[str], None]) -> None:
        self.machine = machine
        self.env = host.inherited_environment() | seat.env
        self.launcher = Launcher(seat.cores)
        self.cache = self.launcher.scratch / "cache"
        self._seat = seat
        self._notify = notify
        self._steering = host.steering_variables() | seat.env
        self._profilers: dict[tuple[str, tuple[str, ...] | None], profilers.Profiler] = {}
        self._mirrors: dict[Path, Path] = {}
        #: The benchmarks whose Proteus is too old to be asked for its statistics.
        self._not_to_ask: set[str] = set()

    def profiler(self, variant: Variant) -> profilers.Profiler:
        counters = variant.benchmark.counters.get(self.machine) if variant.profmode == "metrics" else None
        key = variant.profmode, counters
        if key not in self._profilers:
            chosen = profilers.choose(variant.profmode, self.machine, counters, self.env)
            for notice in chosen.preflight():
                self._notify(notice)
            self._profilers[key] = chosen
        return self._profilers[key]

    def make(
        self,
        record: Record,
        variant: Variant,
        build: Build | None,
        counts: dict[str, int],
        warm: Path | None = None,
        building: bool = False,
    ) -> Report | None:
        """Run the variant, and fill in `record`. With `building`, the program fills `build`."""
        benchmark, scratch = variant.benchmark, self.launcher.scratch
        launch = benchmark.launch(self.machine, variant.mode)
        assert launch
        report_file = scratch / "report.json"
        report_file.unlink(missing_ok=True)
        _empty(self.cache)
        if warm:
            shutil.copytree(warm, self.cache, dirs_exist_ok=True)

        ours = variant.environment(self.machine) | {
            variables.CACHE_DIR: str(self.cache),
            variables.REPORT: str(report_file),
            variables.VERIFY: "0" if record.timed else "1",
        }
        if self.machine == "nvidia":
            # The CUDA driver, NVRTC and nvJitLink cache here. Shared, it would be cold only once.
            ours["CUDA_CACHE_PATH"] = variant.settings.get("CUDA_CACHE_PATH") or str(self.cache / "cuda")
        if counts:
            ours[variables.SAMPLE_COUNTS] = json.dumps(counts)
        if benchmark.tuned:
            ours[host.TUNED] = str(benchmark.tuned)
        asks = variant.mode == "jit" and not benchmark.is_python and benchmark.name not in self._not_to_ask
        if asks:
            ours |= proteus.asking_for_statistics(self.env | ours)
        if build and launch.recipe:
            ours |= builds.library_path(build, self.env | ours)
            launch = replace(launch, command=(str(builds.program(launch, build)),))
        elif build:
            ours |= {variables.BUILD_DIR: str(build.files), variables.BUILD: "1" if building else "0"}
        record.command, record.env = variant.command(launch), self._steering | ours

        command, env = record.command, self.env | ours
        profiler = self.profiler(variant) if record.profmode != "direct" else None
        if profiler:
            command, env = profiler.wrap(command, env, _empty(scratch / "profile"))
        patterns = [*benchmark.must_match, *benchmark.must_not_match]
        patterns += [] if benchmark.is_python else [proteus.STATISTICS]
        with self._working_folder(launch, build) as cwd:
            links = {workspace.PROTEUS_CACHE: str(self.cache)} if launch.recipe and cwd.is_dir() else {}
            outcome = self.launcher.run(command, env, cwd, benchmark.timeout, patterns, links)

        if asks and proteus.refused_the_request(outcome):
            self._not_to_ask.add(benchmark.name)
            return self.make(record, variant, build, counts, warm, building)

        record.notes += self._seat.notes
        record.started, record.returncode = outcome.started or record.started, outcome.returncode
        record.exe_time, record.stdout, record.stderr = outcome.seconds, outcome.stdout, outcome.stderr
        report = None
        try:
            report = read_report(report_file)
            fill_in(record, report, outcome.matches.get(proteus.STATISTICS, []))
            if fault := verdict.fault(variant, env, outcome, report):
                complaint = profiler.complaint(scratch / "profile") if profiler else ""
                reject(record, fault[0], "; ".join(filter(None, (fault[1], complaint))))
            elif profiler:
                profile = profiler.collect(scratch / "profile", report, env)
                record.profile, record.kernel_time = profile.rows, profile.kernel_time
                record.launches = profile.launches
                record.notes += profile.notes
        except KernelfoldError as error:
            reject(record, *(outcome.failure() or ("failed", str(error))))
        if variant.mode == "jit":
            record.cache_size_obj = proteus.cached_bytes(self.cache, proteus.OBJECTS)
            record.cache_size_bc = proteus.cached_bytes(self.cache, proteus.BITCODE)
        return report

    @contextlib.contextmanager
    def _working_folder(self, launch: Launch, build: Build | None) -> Iterator[Path]:
        """A Proteus program needs `.proteus` there to be its own. If it can't be, it gets a mirror."""
        if not (launch.recipe and build and launch.cwd.is_dir()):
            yield launch.cwd
            return
        with workspace.locked(launch.cwd, wait=False) as free:
            taken = self._seat.shared or os.path.lexists(launch.cwd / workspace.PROTEUS_CACHE)
            if free and not taken and os.access(launch.cwd, os.W_OK):
                yield launch.cwd
                return
        key = build.folder / launch.cwd.relative_to(launch.cwd.anchor)
        if key not in self._mirrors:
            top = self.launcher.scratch / f"cwd{len(self._mirrors)}"
            self._mirrors[key] = workspace.mirror(launch.cwd, top)
        yield self._mirrors[key]


def _empty(folder: Path) -> Path:
    if not folder.is_dir() or os.listdir(folder):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    return folder
