"""From a run to its saved record, by way of whatever it needs first: a build, a check and a warm cache."""

import os
import platform
import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

from kernelfold import results
from kernelfold.errors import KernelfoldError, UsageError
from kernelfold.results import Record
from kernelfold.runtime.detect import Finding
from kernelfold.sweep import builds, host, profilers, sources, verdict, workspace
from kernelfold.sweep.attempt import Attempts, Seat, reject, shorten_logs
from kernelfold.sweep.builds import Build
from kernelfold.sweep.config.model import Launch
from kernelfold.sweep.manifest import Sweep
from kernelfold.sweep.variant import Run, Variant
from kernelfold.variables import LAUNCH_BOUNDS, NO_LAUNCH_BOUNDS, STORED_CACHE, SWITCH_COLUMNS

#: An untimed run that ends so settles the variant. After a crash or a hang, the next repeat tries again.
_SETTLED = ("ok", "wrong", "skipped")


class Runner:
    def __init__(self, sweep: Sweep, notify: Callable[[str], None] = print, seat: Seat | None = None) -> None:
        self.sweep = sweep
        self.notify = notify
        self._seat = seat or Seat()
        self._attempts = Attempts(sweep.machine, self._seat, notify)
        self._counts: dict[str, dict[str, int]] = {}
        self._checks: dict[str, Record] = {}
        self._builds: dict[str, Build] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._attempts.launcher.close()

    def interrupt(self) -> None:
        self._attempts.launcher.interrupt()

    def forget(self) -> None:
        """Free the memory held for the variants so far. What is needed again is read from disk."""
        self._counts.clear()
        self._checks.clear()
        self._builds.clear()

    @cached_property
    def _finding(self) -> Finding:
        # Only Python programs need the runtime, and only their sweeps keep digests of it.
        return host.find_device(self.sweep.machine, self._attempts.env, required=bool(self.sweep.code[""]))

    @property
    def device(self) -> str:
        return self._finding.device

    @cached_property
    def place(self) -> dict[str, str]:
        """The part of a record's provenance that all runs of a comparison must share."""
        return {
            "host": platform.node(),
            "architecture": host.architecture(self.device),
            "seat": self._seat.name,
        }

    def preflight(self, variant: Variant) -> None:
        """Raise now what would otherwise stop the sweep when it reached this variant."""
        if variant.profmode == "direct":
            return
        for name in variant.settings.keys() & set(profilers.COLUMNS):
            raise UsageError(
                f"benchmark.{variant.benchmark.name}.env.{name}: the profiler uses this name; rename it"
            )
        self._attempts.profiler(variant)

    def run(self, run: Run) -> Record:
        """Make a timed run, unless the sweep has it already. A failure is a record too."""
        return self.sweep.saved(*run) or self.make(run)

    def make(self, run: Run) -> Record:
        try:
            return self._save(self._timed(run))
        except OSError as error:
            raise KernelfoldError(f"cannot go on: {error}") from error

    def build(self, variant: Variant) -> Build | None:
        """The variant's build. One with a recipe is made now; a Python program's comes of running it."""
        launch = variant.benchmark.launch(self.sweep.machine, variant.mode)
        if launch is None or variant.why_skipped(self.sweep.machine):
            return None
        if variant.mode == "numba" and not launch.recipe:
            return None
        name = builds.build_name(variant, launch.recipe)
        build = self._builds.get(name) or builds.load_build(self._work / "builds" / name)
        if build is None and launch.recipe:
            self.notify(f"building {variant.benchmark.name} for {variant.mode} in {launch.recipe.folder}")
            folder = self._work / "builds" / name
            build = builds.follow(launch.recipe, folder, self._attempts.launcher, self._attempts.env)
        if build:
            self._builds[name] = build
        return build

    @cached_property
    def _work(self) -> Path:
        return self.sweep.work / self.place["architecture"]

    def _timed(self, run: Run) -> Record:
        variant = run.variant
        record = self._blank(variant, run.repeat)
        if reason := variant.why_skipped(self.sweep.machine):
            return reject(record, "skipped", reason)
        check = self._checked(variant)
        if check.status != "ok":
            if check.status not in _SETTLED:
                del self._checks[variant.id]
            record.command, record.env, record.returncode = check.command, check.env, check.returncode
            record.stdout, record.stderr = check.stdout, check.stderr
            return reject(record, check.status, check.reason)

        warm = self._warm_cache(variant)
        self._attempts.make(record, variant, self.build(variant), _sample_counts(check), warm)
        if variant.benchmark.kind != "built":
            self._reject_if_edited(record)
        if record.status != "ok":
            return record
        if difference := verdict.disagreement(record.checks, check.checks, "the untimed run"):
            return reject(record, "wrong", difference)
        record.verified, record.ctime, record.exe_size = check.verified, check.ctime, check.exe_size
        if variant.benchmark.kind == "built":
            record.notes = list(dict.fromkeys(check.notes + record.notes))
        if self._asks_for_idle_launch_bounds(variant):
            record.notes.append(NO_LAUNCH_BOUNDS)
        if warm and any(each.get("origin") == "compiled" for each in record.specializations):
            record.notes.append("the stored cache was warm, yet this run compiled")
        return record

    def _asks_for_idle_launch_bounds(self, variant: Variant) -> bool:
        """The runtime cannot tell: the driver sets the switch whether or not its user did."""
        on_our_cpu = self.sweep.machine == "cpu" and variant.benchmark.is_python
        return on_our_cpu and variant.mode == "jit" and variant.switches.get(LAUNCH_BOUNDS) == "1"

    def _checked(self, variant: Variant) -> Record:
        """The variant's one untimed run, which verifies its output and warms its stored cache."""
        if variant.id not in self._checks:
            saved = self.sweep.saved(variant)
            if not (saved and saved.status in _SETTLED and (saved.status != "ok" or self._is_ready(variant))):
                saved = self._save(self._check(variant, saved))
            self._checks[variant.id] = saved
            if counts := _sample_counts(saved):
                self._counts.setdefault((variant.baseline or variant).id, counts)
        return self._checks[variant.id]

    def _is_ready(self, variant: Variant) -> bool:
        warm = self._warm_cache(variant)
        built = variant.mode == "numba" or self.build(variant) is not None
        return built and (warm is None or warm.is_dir())

    def _check(self, variant: Variant, earlier: Record | None) -> Record:
        baseline = None
        if variant.baseline and variant.baseline.id != variant.id:
            baseline = self._checked(variant.baseline)
        record = self._blank(variant)
        if reason := variant.why_skipped(self.sweep.machine):
            return reject(record, "skipped", reason)
        launch = variant.benchmark.launch(self.sweep.machine, variant.mode)
        assert launch
        counts = self._counts.get((variant.baseline or variant).id) or _sample_counts(earlier)
        build = self.build(variant)
        if build is None and variant.mode != "numba":
            report = self._build_by_running(record, variant, counts)
            build = self.build(variant)
            # That run used generic code. It stands for jit mode only if the program is not the runtime's.
            if build and report and variant.mode != "aot":
                record = self._blank(variant)
                report = self._attempts.make(record, variant, build, counts)
        elif build and (problem := builds.unusable(build, variant, self.sweep.machine, self._attempts.env)):
            record.stderr = build.log
            return reject(record, "failed", problem)
        else:
            report = self._attempts.make(record, variant, build, counts)
        self._reject_if_edited(record)
        if record.status != "ok":
            return record

        for doubt in _describe_build(record, launch, build) if build else ():
            self.notify(f"{record.benchmark} {record.mode}: {doubt}")
            record.notes.append(doubt)
        if variant.profmode != "direct" and record.launches:
            for warning in self._attempts.profiler(variant).warnings(record.launches):
                self.notify(f"{record.benchmark} {record.input}: {warning}")
        if report and report.get("verified"):
            record.verified = "reference"
        elif (generic := _generic_output(variant, baseline, build)) is not None and (
            generic or record.checks
        ):
            if difference := verdict.disagreement(record.checks, generic, "the baseline's output"):
                return reject(record, "wrong", difference)
            record.verified = "aot"
        elif variant.benchmark.must_match or variant.benchmark.must_not_match:
            record.verified = "pattern"
        if warm := self._warm_cache(variant):
            shutil.rmtree(warm, ignore_errors=True)
            with workspace.making(warm) as aside:
                if self._attempts.cache.is_dir():
                    shutil.copytree(self._attempts.cache, aside, dirs_exist_ok=True)
        return record

    def _build_by_running(self, record: Record, variant: Variant, counts: dict[str, int]) -> dict | None:
        draft = Build(self._attempts.launcher.scratch / "build")
        shutil.rmtree(draft.folder, ignore_errors=True)
        draft.files.mkdir(parents=True)
        report = self._attempts.make(record, variant, draft, counts, building=True)
        if record.status == "ok":
            draft.ctime, draft.checks = (report or {}).get("build_time"), record.checks
            with workspace.making(self._work / "builds" / builds.build_name(variant, None)) as aside:
                shutil.copytree(draft.files, aside / "files")
                draft.save_in(aside)
        return report

    def _reject_if_edited(self, record: Record) -> None:
        if changed := sources.first_changed(self.sweep.code.get(record.benchmark, {})):
            reject(record, "failed", f"{changed} has changed since the sweep began")

    def _warm_cache(self, variant: Variant) -> Path | None:
        return self._work / "caches" / variant.id if variant.all_switches[STORED_CACHE] == "1" else None

    def _blank(self, variant: Variant, repeat: int | None = None) -> Record:
        provenance = host.provenance(variant.benchmark.cwd)
        return replace(
            self.sweep.record_of(variant, repeat),
            profmode="direct" if repeat is None else variant.profmode,
            repeat=repeat or 0,
            timed=repeat is not None,
            switches={SWITCH_COLUMNS[name]: value == "1" for name, value in variant.all_switches.items()},
            settings=variant.settings,
            labels=variant.labels,
            device=self.device,
            started=time.time(),
            provenance=provenance
            | self.place
            | {"versions": provenance["versions"] | self._finding.versions},
        )

    def _save(self, record: Record) -> Record:
        if record.status == "ok":
            shorten_logs(record)
        elif record.status != "skipped":
            workspace.require_space(self._attempts.launcher.scratch, self.sweep.folder)
        results.save_record(self.sweep.results_dir, record)
        return record


def _sample_counts(record: Record | None) -> dict[str, int]:
    samples = record.samples if record else {}
    return {name: len(each["times"]) for name, each in samples.items() if not each.get("library")}


def _generic_output(variant: Variant, baseline: Record | None, build: Build | None) -> verdict.Checks | None:
    """What a program with no reference is held against. An aot baseline has only itself."""
    if baseline and baseline.status == "ok" and baseline.mode == "aot":
        return baseline.checks
    return build.checks if build and build.checks and variant.mode != "aot" else None


def _describe_build(record: Record, launch: Launch, build: Build) -> list[str]:
    """Note the build's time and size, and return any doubts about it."""
    record.ctime = build.ctime
    if launch.recipe is None:
        files = filter(Path.is_file, build.files.rglob("*"))
        record.exe_size = sum(file.stat().st_size for file in files) or None
        return []
    program = builds.program(launch, build)
    record.exe_size = program.stat().st_size
    doubts = []
    if program.is_relative_to(build.files) and os.path.relpath(program, build.files) not in build.written:
        doubts.append(
            f"the build left {program.name} as it was, so it may be another mode's; add a clean command"
        )
    if record.mode == "jit" and not record.specializations:
        doubts.append("it printed none of Proteus's cache statistics, so it has no rows in the caching file")
    return doubts
