"""The units of a plan: a variant, one run of it, and a comparison of several."""

import hashlib
import json
import random
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from kernelfold.sweep.config.model import Benchmark, Launch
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


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class Variant:
    """One way to run a benchmark. Its runs differ only in their repeat number."""

    benchmark: Benchmark
    input: str
    mode: str = "jit"
    profmode: str = "direct"
    #: "0" or "1" by variable. One that is left out is on. Outside jit mode all are off.
    switches: dict[str, str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    #: Takes as many samples as this one, and gives the same output if the program has no reference.
    baseline: "Variant | None" = None

    @cached_property
    def all_switches(self) -> dict[str, str]:
        return {name: self.switches.get(name, "1") if self.mode == "jit" else "0" for name in SWITCH_COLUMNS}

    @cached_property
    def id(self) -> str:
        """The same under every profiling mode, since those share one untimed run."""
        return digest(
            self.benchmark.name, self.input, self.mode, self.all_switches, self.settings, self.labels
        )

    def environment(self, machine: str) -> dict[str, str]:
        old_names = {old: self.all_switches[new] for old, new in OLD_SWITCH_NAMES.items()}
        # Proteus gives indices their ranges by a switch of its own, which is on by default for HIP.
        ranges = {DIMS_RANGE: "0", OLD_RANGE_NAME: "0"} if self.all_switches[DIMS] == "0" else {}
        return {MODE: self.mode, MACHINE: machine} | self.all_switches | old_names | ranges | self.settings

    def command(self, launch: Launch) -> list[str]:
        args = self.benchmark.inputs[self.input]
        if launch.recipe is None:
            fill = self.settings.get
            return [*launch.command, *(_PLACEHOLDER.sub(lambda m: fill(m[1], m[0]), arg) for arg in args)]
        text = " ".join([*args, launch.shell_args]).strip()
        if _NEEDS_SHELL.search(text):
            return ["sh", "-c", f"exec {shlex.join(launch.command)} {text}"]
        return [*launch.command, *shlex.split(text)]

    def why_skipped(self, machine: str) -> str:
        if self.mode == "numba" and machine == "amd":
            return "numba mode is not available on amd"
        if self.benchmark.launch(machine, self.mode) is None:
            return f"the configuration has no {self.mode} program for {machine}"
        return ""

    def describe(self) -> str:
        """The mode, and whatever sets this variant apart within it."""
        switches = [f"{SWITCH_COLUMNS[name]}={value}" for name, value in self.switches.items()]
        others = [f"{name}={value}" for name, value in self.settings.items()]
        profmode = [] if self.profmode == "direct" else [f"({self.profmode})"]
        return " ".join([self.mode, *switches, *others, *profmode])


class Run(NamedTuple):
    variant: Variant
    repeat: int


class Comparison(NamedTuple):
    """Variants whose times are compared with each other, and which therefore run on one device."""

    variants: list[Variant]
    reps: int

    def runs(self) -> Iterator[Run]:
        return (Run(variant, repeat) for repeat in range(self.reps) for variant in self.variants)


def interleave(variants: Sequence[Variant], repeats: range, seed: int | str = 0) -> Iterator[Run]:
    """A round for each repeat, each in its own order, so that drift favours no variant."""
    order = list(variants)
    shuffler = random.Random(seed)
    for repeat in repeats:
        shuffler.shuffle(order)
        yield from (Run(variant, repeat) for variant in order)
