"""The units of a plan: an experiment, one run of it, and a comparison of several."""

import random
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from kernelfold.files import digest
from kernelfold.measure.stopping import Budget
from kernelfold.measure.thresholds import FEWEST_IN_SEQUENCE, PRECISION
from kernelfold.protocol.modes import JIT, Mode
from kernelfold.sweep.config.model import Benchmark, Invocation
from kernelfold.variables import (
    DIMS,
    DIMS_RANGE,
    MACHINE,
    MODE,
    OLD_RANGE_NAME,
    OLD_SWITCH_NAMES,
    SWITCH_COLUMNS,
)

_PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")
_NEEDS_SHELL = re.compile(r"[$`|&;<>()*?\[~#\n]")


@dataclass(frozen=True, eq=False)
class Experiment:
    """A variant of a case, with all that it takes to run it. Its runs differ only in their repeat number."""

    benchmark: Benchmark
    input: str
    mode: Mode = JIT
    profmode: str = "direct"
    #: Each variable is "0" or "1". One that is left out is on. Outside jit mode all are off.
    switches: dict[str, str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    #: This one takes as many samples as its leader, and without a reference must give the leader's output.
    leader: "Experiment | None" = None
    #: A tuning variant must give this one's output, since its own generic code would err alike.
    base: "Experiment | None" = None
    #: The settings of the baselines that its times are compared with.
    baselines: list[dict[str, str]] = field(default_factory=list)
    #: Whether its program also runs once under the sanitiser.
    sanitize: bool = False
    #: See `Record.listing`.
    listing: str = ""

    @cached_property
    def all_switches(self) -> dict[str, str]:
        return {
            name: self.switches.get(name, "1") if self.mode.has_switches else "0" for name in SWITCH_COLUMNS
        }

    @cached_property
    def id(self) -> str:
        """The same under every profiling mode, since those share one untimed run."""
        return digest(
            self.benchmark.name, self.input, self.mode.name, self.all_switches, self.settings, self.labels
        )

    def environment(self, machine: str) -> dict[str, str]:
        old_names = {old: self.all_switches[new] for old, new in OLD_SWITCH_NAMES.items()}
        # Proteus gives indices their ranges by a switch of its own, which is on by default for HIP.
        ranges = {DIMS_RANGE: "0", OLD_RANGE_NAME: "0"} if self.all_switches[DIMS] == "0" else {}
        return (
            {MODE: self.mode.name, MACHINE: machine} | self.all_switches | old_names | ranges | self.settings
        )

    def invocation(self, machine: str) -> Invocation | None:
        return self.benchmark.invocation(machine, self.mode.name)

    def command(self, invocation: Invocation) -> list[str]:
        args = self.benchmark.inputs[self.input]
        if invocation.recipe is None:
            fill = self.settings.get
            return [*invocation.command, *(_PLACEHOLDER.sub(lambda m: fill(m[1], m[0]), arg) for arg in args)]
        text = " ".join([*args, invocation.shell_args]).strip()
        if _NEEDS_SHELL.search(text):
            return ["sh", "-c", f"exec {shlex.join(invocation.command)} {text}"]
        return [*invocation.command, *shlex.split(text)]

    def why_skipped(self, machine: str) -> str:
        if machine not in self.mode.machines:
            return f"{self.mode.name} mode is not available on {machine}"
        if self.invocation(machine) is None:
            return f"the configuration has no {self.mode.name} program for {machine}"
        return ""

    @property
    def name(self) -> str:
        return f"{self.benchmark.name} {self.input} {self.describe()}"

    def describe(self) -> str:
        """Return the mode, and whatever sets this experiment apart within it."""
        switches = [f"{SWITCH_COLUMNS[name]}={value}" for name, value in self.switches.items()]
        others = [f"{name}={value}" for name, value in self.settings.items()]
        profmode = [] if self.profmode == "direct" else [f"({self.profmode})"]
        return " ".join([self.mode.name, *switches, *others, *profmode])


class PlannedRun(NamedTuple):
    experiment: Experiment
    #: None stands for the experiment's untimed run.
    repeat: int | None = None
    is_paired: bool = False


class Effort(NamedTuple):
    """How long paired processes go on, for one variant."""

    #: They stop once the interval is within this share either way, and gives a verdict.
    precision: float = PRECISION
    #: Seconds after which they stop if there is a verdict.
    budget: float = 20.0
    #: Further seconds, if there is none.
    overtime: float = 0.0
    #: A fixed count, in place of all that.
    processes: int | None = None

    def limits(self, fewest: int = FEWEST_IN_SEQUENCE) -> Budget:
        if self.processes:
            return Budget(fewest=self.processes, most=self.processes)
        return Budget(self.budget + self.overtime, first_look=self.budget, fewest=fewest)


class Comparison(NamedTuple):
    """Experiments whose times are compared with each other, and which therefore run on one device."""

    experiments: list[Experiment]
    reps: int
    effort: Effort = Effort()

    @property
    def benchmark(self) -> Benchmark:
        return self.experiments[0].benchmark

    def runs(self) -> Iterator[PlannedRun]:
        return (
            PlannedRun(experiment, repeat) for repeat in range(self.reps) for experiment in self.experiments
        )


def interleave(
    experiments: Sequence[Experiment], repeats: range, seed: int | str = 0
) -> Iterator[PlannedRun]:
    """Yield a round for each repeat, each in its own order, so that drift favours no experiment."""
    order = list(experiments)
    shuffler = random.Random(seed)
    for repeat in repeats:
        shuffler.shuffle(order)
        yield from (PlannedRun(experiment, repeat) for experiment in order)
