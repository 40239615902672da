"""From a configuration and a request to comparisons, counted before they are expanded."""

import itertools
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from kernelfold.errors import UsageError
from kernelfold.sweep import grid
from kernelfold.sweep.config.model import Benchmark, Config, Env
from kernelfold.sweep.config.presets import Runconfig
from kernelfold.sweep.config.table import suggest
from kernelfold.sweep.variant import Comparison, Run, Variant, interleave
from kernelfold.variables import MODES, SWITCH_COLUMNS

__all__ = ["MAX_RUNS", "Comparison", "Plan", "Request", "Run", "Variant", "interleave"]

MAX_RUNS = 1_000_000


@dataclass(frozen=True)
class Request:
    """What the command line adds to a configuration. Whatever is empty is left to the configuration."""

    machine: str
    modes: tuple[str, ...] = ()
    profmodes: tuple[str, ...] = ()
    benchmarks: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    reps: int | None = None
    timeout: float | None = None
    overrides: Env = field(default_factory=dict)
    runconfig: Runconfig | None = None
    baseline: bool = True
    #: CC and PROTEUS_PATH, for programs that have a recipe.
    build_env: dict[str, str] = field(default_factory=dict)
    #: Part i, counted from 1, of n.
    shard: tuple[int, int] = (1, 1)


@dataclass(frozen=True)
class Part:
    """One benchmark's share of a plan. There is a comparison for each input and each shared setting."""

    benchmark: Benchmark
    #: By profiling mode.
    inputs_of: dict[str, list[str]]
    shared: list[grid.Axis]
    #: What varies within a comparison, by mode and profiling mode. The baseline comes first.
    own: dict[tuple[str, str], list[grid.Axis]]

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.inputs_of.values() for name in names))

    @property
    def most_runs(self) -> int:
        """Exact, but for exclusions."""
        sizes = (len(self.inputs_of[profmode]) * grid.size(axes) for (_, profmode), axes in self.own.items())
        return sum(sizes) * grid.size(self.shared) * self.benchmark.reps


class Plan:
    def __init__(self, config: Config, request: Request) -> None:
        self.config = config
        self.request = request
        self.machine = request.machine
        if config.machines and self.machine not in config.machines:
            choices = " or ".join(f"-m {machine}" for machine in config.machines)
            raise UsageError(f"{config.path} has no programs for the machine {self.machine}; give {choices}")
        self.parts = [self._part(benchmark) for benchmark in self._benchmarks()]
        most = sum(part.most_runs for part in self.parts)
        if most > MAX_RUNS:
            largest = max(self.parts, key=lambda part: part.most_runs).benchmark.name
            count = f"{most:,}" if most < 10**18 else "more than 10^18"
            raise UsageError(
                f"{config.path}: the plan has {count} runs before exclusions, and the limit is {MAX_RUNS:,}; "
                f"shorten the lists of {largest}, pair them with `together`, or choose less with -b, -i or -r"
            )

    @property
    def benchmarks(self) -> list[Benchmark]:
        return [part.benchmark for part in self.parts]

    @cached_property
    def runs(self) -> dict[str, int]:
        """The number of timed runs of each benchmark."""
        if self.request.shard[1] == 1 and not any(benchmark.exclude for benchmark in self.benchmarks):
            return {part.benchmark.name: part.most_runs for part in self.parts}
        runs = {benchmark.name: 0 for benchmark in self.benchmarks}
        for variants, reps in self.comparisons():
            runs[variants[0].benchmark.name] += len(variants) * reps
        return runs

    def comparisons(self) -> Iterator[Comparison]:
        every = (
            Comparison(variants, part.benchmark.reps)
            for part in self.parts
            for name in part.inputs
            for shared in grid.cross(part.shared)
            if (variants := self._variants(part, name, shared))
        )
        index, count = self.request.shard
        return itertools.islice(every, index - 1, None, count)

    def asked(self) -> dict[str, Any]:
        """All that decides which runs are made and how. A time limit decides neither."""
        asked: dict[str, Any] = {"the benchmarks": sorted(part.benchmark.name for part in self.parts)}
        unimportant = ["timeout", "description", "env", "tune", "launches"]
        unimportant += ["inputs", "default_inputs", "metrics_inputs"]
        for part in self.parts:
            benchmark = part.benchmark
            facts = {key: value for key, value in asdict(benchmark).items() if key not in unimportant}
            facts |= {
                "modes": sorted(part.own),
                "inputs": {name: benchmark.inputs[name] for name in part.inputs},
                "settings": [part.shared, [part.own[key] for key in sorted(part.own)]],
                "paths or build": [
                    repr(benchmark.launch(self.machine, mode)) for mode, _ in sorted(part.own)
                ],
            }
            asked |= {f"the {key} of {benchmark.name}": value for key, value in facts.items()}
        return asked

    def _benchmarks(self) -> list[Benchmark]:
        known, request = self.config.benchmarks, self.request
        for name in request.benchmarks:
            if name not in known:
                raise UsageError(f"-b: {self.config.path} has no benchmark {name!r}; {suggest(name, known)}")
        chosen = [known[name] for name in dict.fromkeys(request.benchmarks or known)]
        inputs = dict.fromkeys(name for benchmark in chosen for name in benchmark.inputs)
        for name in request.inputs:
            if name not in inputs:
                raise UsageError(f"-i: no chosen benchmark has an input {name!r}; {suggest(name, inputs)}")
        return [
            replace(
                benchmark.with_build_env(request.build_env),
                reps=request.reps or benchmark.reps,
                timeout=request.timeout or benchmark.timeout,
            )
            for benchmark in chosen
        ]

    def _part(self, benchmark: Benchmark) -> Part:
        listed = self._listed()
        if self.request.baseline and benchmark.launch(self.machine, "aot"):
            presets = (self.request.runconfig or {}).get("aot", {})
            for _, profmode in list(listed):
                listed.setdefault(("aot", profmode), presets.get(profmode))
        keys = sorted(listed, key=lambda key: MODES.index(key[0]))
        axes = {key: grid.axes(benchmark, key[0], self.request.overrides, listed[key]) for key in keys}
        shared = [
            axis
            for axis in axes[keys[0]]
            if all(axis in others for others in axes.values()) and not axis[0].keys() & SWITCH_COLUMNS.keys()
        ]
        own = {key: [axis for axis in each if axis not in shared] for key, each in axes.items()}
        inputs = {how: benchmark.choose_inputs(self.machine, self.request.inputs, how) for _, how in keys}
        return Part(benchmark, inputs, shared, own)

    def _listed(self) -> dict[tuple[str, str], grid.Axis | None]:
        """Each mode and profiling mode asked for, with the runconfig's settings if there is one."""
        modes, profmodes, runconfig = self.request.modes, self.request.profmodes, self.request.runconfig
        if runconfig is None:
            return dict.fromkeys(itertools.product(modes or self.config.modes, profmodes or ("direct",)))
        listed: dict[tuple[str, str], grid.Axis | None] = {}
        for mode in modes or runconfig:
            blocks = {
                (mode, profmode): settings
                for profmode, settings in runconfig.get(mode, {}).items()
                if not profmodes or profmode in profmodes
            }
            if not blocks and mode == "aot" and len(modes) > 1:
                continue
            if not blocks and modes:
                raise UsageError(f"--runconfig: it has no block for {' '.join([mode, *profmodes])}; add one")
            listed |= blocks
        if not listed:
            raise UsageError(f"--runconfig: it has no block for {' '.join(profmodes)}; add one, or drop -p")
        return listed

    def _variants(self, part: Part, name: str, shared: grid.Setting) -> list[Variant]:
        variants: list[Variant] = []
        baselines: list[Variant] = []
        for (mode, profmode), axes in part.own.items():
            if name not in part.inputs_of[profmode]:
                continue
            for own in grid.cross(axes):
                settings = shared | own
                switches = {key: settings.pop(key) for key in SWITCH_COLUMNS if key in settings}
                baseline = next((each for each in baselines if _agree(each.settings, settings)), None)
                variant = Variant(part.benchmark, name, mode, profmode, switches, settings, baseline=baseline)
                if part.benchmark.exclude:
                    facts = {"input": name, "mode": mode, "machine": self.machine}
                    if grid.excluded(part.benchmark, facts | variant.all_switches | settings):
                        continue
                if baseline is None and (mode == "aot" or not baselines):
                    baselines.append(variant)
                variants.append(variant)
        only_a_baseline = variants and all(variant.mode == "aot" for variant in variants)
        asked_for = self.request.modes or self.request.runconfig or self.config.modes
        return [] if only_a_baseline and "aot" not in asked_for else variants


def _agree(one: grid.Setting, other: grid.Setting) -> bool:
    return all(other.get(name, value) == value for name, value in one.items())
