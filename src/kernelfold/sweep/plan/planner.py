"""From a configuration and a request to comparisons, counted before they are expanded."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from kernelfold import environment
from kernelfold.errors import UsageError
from kernelfold.protocol.baselines import closest_baselines, settings_agree
from kernelfold.protocol.modes import AOT, JIT, MODES, STOCK, require_stock_numba
from kernelfold.protocol.stand_ins import require_cpu, stand_ins_among
from kernelfold.sweep.config.model import Benchmark, Config, EnvAxes
from kernelfold.sweep.config.presets import Runconfig
from kernelfold.sweep.plan import grid
from kernelfold.sweep.plan.experiment import Comparison, Effort, Experiment
from kernelfold.text import suggest
from kernelfold.variables import STAND_INS, SWITCH_COLUMNS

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
    overrides: EnvAxes = field(default_factory=dict)
    runconfig: Runconfig | None = None
    baseline: bool = True
    #: Where stock Numba runs, a direct comparison with the baseline has it too.
    beside_stock: bool = False
    #: CC and PROTEUS_PATH, for programs that have a recipe.
    build_env: dict[str, str] = field(default_factory=dict)
    #: Part i, counted from 1, of n.
    shard: tuple[int, int] = (1, 1)
    effort: Effort = Effort()
    sanitize: bool = False


@dataclass(frozen=True)
class BenchmarkPlan:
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
        benchmarks = self._benchmarks()
        for benchmark in benchmarks:
            texts = (text for env in benchmark.env.values() for text in env.get(STAND_INS, ()))
            require_cpu(stand_ins_among((STAND_INS, text) for text in texts), self.machine)
        self._overrides = grid.overrides_by_benchmark(request.overrides, benchmarks, self.machine)
        self.parts = [self._part(benchmark) for benchmark in benchmarks]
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
        """Return the number of timed runs of each benchmark."""
        if self.request.shard[1] == 1 and not any(benchmark.exclude for benchmark in self.benchmarks):
            return {part.benchmark.name: part.most_runs for part in self.parts}
        runs = {benchmark.name: 0 for benchmark in self.benchmarks}
        for experiments, reps, _ in self.comparisons():
            runs[experiments[0].benchmark.name] += len(experiments) * reps
        return runs

    def comparisons(self) -> Iterator[Comparison]:
        every = (
            Comparison(experiments, part.benchmark.reps, self.request.effort)
            for part in self.parts
            for name in part.inputs
            for shared in grid.cross(part.shared)
            if (experiments := self._experiments(part, name, shared))
        )
        index, count = self.request.shard
        return itertools.islice(every, index - 1, None, count)

    def asked(self) -> dict[str, Any]:
        """Return all that decides which runs are made and how. A time limit decides neither."""
        asked: dict[str, Any] = {"the benchmarks": sorted(part.benchmark.name for part in self.parts)}
        unimportant = ["timeout", "description", "env", "tune", "invocations"]
        unimportant += ["inputs", "default_inputs", "metrics_inputs"]
        for part in self.parts:
            benchmark = part.benchmark
            described = {key: value for key, value in asdict(benchmark).items() if key not in unimportant}
            described |= {
                "modes": sorted(part.own),
                "inputs": {name: benchmark.inputs[name] for name in part.inputs},
                "settings": [part.shared, [part.own[key] for key in sorted(part.own)]],
                # Sweeps of the first release have a digest of the class's name there.
                "paths or build": [
                    repr(benchmark.invocation(self.machine, mode)).replace("Invocation", "Launch", 1)
                    for mode, _ in sorted(part.own)
                ],
            }
            asked |= {f"the {key} of {benchmark.name}": value for key, value in described.items()}
        return asked | {"--sanitize": True} if self.request.sanitize else asked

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
                _with_the_shells_settings(benchmark.with_build_env(request.build_env)),
                reps=request.reps or benchmark.reps,
                timeout=request.timeout or benchmark.timeout,
            )
            for benchmark in chosen
        ]

    def _part(self, benchmark: Benchmark) -> BenchmarkPlan:
        listed = self._listed()
        if any(mode == STOCK.name for mode, _ in listed):
            require_stock_numba(self.machine)
        elif self._adds_stock(benchmark, listed):
            listed[STOCK.name, "direct"] = None
        if self.request.baseline and benchmark.invocation(self.machine, AOT.name):
            presets = (self.request.runconfig or {}).get(AOT.name, {})
            for _, profmode in list(listed):
                listed.setdefault((AOT.name, profmode), presets.get(profmode))
        keys = sorted(listed, key=lambda key: list(MODES).index(key[0]))
        axes = {
            key: grid.axes(benchmark, key[0], self._overrides[benchmark.name], listed[key]) for key in keys
        }
        shared = [
            axis
            for axis in axes[keys[0]]
            if all(axis in others for others in axes.values()) and not axis[0].keys() & SWITCH_COLUMNS.keys()
        ]
        own = {key: [axis for axis in all_axes if axis not in shared] for key, all_axes in axes.items()}
        inputs = {how: benchmark.choose_inputs(self.machine, self.request.inputs, how) for _, how in keys}
        return BenchmarkPlan(benchmark, inputs, shared, own)

    def _adds_stock(self, benchmark: Benchmark, listed: Iterable[tuple[str, str]]) -> bool:
        return (
            self.request.beside_stock
            and self.machine in STOCK.machines
            and benchmark.is_python
            and any(mode != AOT.name and profmode == "direct" for mode, profmode in listed)
        )

    def _listed(self) -> dict[tuple[str, str], grid.Axis | None]:
        """Return each mode and profiling mode asked for, with the runconfig's settings if there is one."""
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
            if not blocks and mode == AOT.name and len(modes) > 1:
                continue
            if not blocks and modes:
                raise UsageError(f"--runconfig: it has no block for {' '.join([mode, *profmodes])}; add one")
            listed |= blocks
        if not listed:
            raise UsageError(f"--runconfig: it has no block for {' '.join(profmodes)}; add one, or drop -p")
        return listed

    def _experiments(self, part: BenchmarkPlan, name: str, shared: grid.Setting) -> list[Experiment]:
        experiments: list[Experiment] = []
        leaders: list[Experiment] = []
        baselines: dict[str, list[grid.Setting]] = {}
        for (mode, profmode), axes in part.own.items():
            if name not in part.inputs_of[profmode]:
                continue
            is_baseline, offered = MODES[mode].is_baseline, baselines.setdefault(profmode, [])
            for own in grid.cross(axes):
                settings = shared | own
                switches = {key: settings.pop(key) for key in SWITCH_COLUMNS if key in settings}
                experiment = Experiment(
                    part.benchmark,
                    name,
                    MODES[mode],
                    profmode,
                    switches,
                    settings,
                    leader=next(
                        (other for other in leaders if settings_agree(other.settings, settings)), None
                    ),
                    baselines=[] if is_baseline else closest_baselines(settings, offered),
                    sanitize=self.request.sanitize,
                    listing=self._listing(part.benchmark, name, mode, settings),
                )
                if part.benchmark.exclude:
                    described = {"input": name, "mode": mode, "machine": self.machine}
                    if grid.excluded(part.benchmark, described | experiment.all_switches | settings):
                        continue
                if experiment.leader is None and (is_baseline or not leaders):
                    leaders.append(experiment)
                if is_baseline:
                    offered.append(settings)
                experiments.append(experiment)
        only_baselines = all(experiment.mode.is_baseline for experiment in experiments)
        asked_for = self.request.modes or self.request.runconfig or self.config.modes
        return [] if only_baselines and AOT.name not in asked_for else experiments

    def _listing(self, benchmark: Benchmark, input_name: str, mode: str, settings: grid.Setting) -> str:
        """Number the benchmark, its input and its settings by their places in the file."""
        places = [
            list(self.config.benchmarks).index(benchmark.name),
            list(benchmark.inputs).index(input_name),
        ]
        for name, values in benchmark.env.get(mode, {}).items():
            if name in settings:
                # A value from the command line comes last.
                places.append([*values, settings[name]].index(settings[name]))
        return f"{self.config.path.name} #{'.'.join(str(place + 1) for place in places)}"


def _with_the_shells_settings(benchmark: Benchmark) -> Benchmark:
    """An inherited PROTEUS_OPT_LEVEL, say, changes a Proteus program's times, and must show in its rows."""
    if benchmark.is_python:
        return benchmark
    inherited = {name: (value,) for name, value in environment.proteus_settings().items()}
    return replace(benchmark, env=benchmark.env | {JIT.name: inherited | benchmark.env.get(JIT.name, {})})
