"""What a run is a run of: a variant of a case, in a sweep. The driver and the analysis both use these."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from kernelfold.protocol.modes import SPELLINGS, Mode
from kernelfold.text import NaturalKey, natural

#: For each of the three kinds of folding, upstream's short name and the CSV column.
FOLDS = {"RCF": "RuntimeConstprop", "LB": "Bounds", "DIM": "SpecializeDims"}
ALL_FOLDS = tuple(FOLDS)

#: The fields of a record that can be averaged.
Metric = Literal[
    "exe_time",
    "kernel_time",
    "jit_time",
    "background_time",
    "folded_time",
    "ctime",
    "launches",
    "cache_size_obj",
]
#: The variables that a plan set besides the switches, in the order of their names.
SettingPairs = tuple[tuple[str, str], ...]

#: The name of a sweep ends so if it has interleaved two revisions, whose results are in two folders.
OF_REVISIONS = "-revisions"


class Place(NamedTuple):
    machine: str
    device: str


class Case(NamedTuple):
    """A workload on a device. Only runs of one case are ever compared."""

    machine: str
    device: str
    benchmark: str
    input: str
    settings: SettingPairs = ()

    @property
    def place(self) -> Place:
        return Place(self.machine, self.device)

    @property
    def on_any_device(self) -> "Case":
        return self._replace(machine="", device="")

    @property
    def without_settings(self) -> "Case":
        return self._replace(settings=())


@dataclass(frozen=True)
class Variant:
    """One way to run a case. Only a mode that has switches has folds and a stored cache."""

    mode: Mode
    folds: tuple[str, ...] = ()
    stored: bool = False
    suffix: str = ""
    #: Whether the file has upstream's name for the mode, so that Jitify's results keep their own label.
    is_upstreams: bool = field(default=False, compare=False)

    @classmethod
    def of(cls, spelling: str, switches: Mapping[str, bool], suffix: str) -> "Variant":
        """`switches` are by CSV column."""
        mode = SPELLINGS[spelling]
        on = {column for column, value in switches.items() if value and mode.has_switches}
        folds = tuple(fold for fold, column in FOLDS.items() if column in on)
        return cls(mode, folds, "StoredCache" in on, suffix, spelling != mode.name)

    @property
    def all_on(self) -> bool:
        return self.folds == ALL_FOLDS

    @property
    def uncached(self) -> "Variant":
        """The stored cache changes no kernel's code."""
        return replace(self, stored=False)

    @property
    def label(self) -> str:
        """For example "JIT", "JIT+cache" or "JIT (RCF+LB)". The suffix is left to the caller."""
        name = self.mode.upstream_label if self.is_upstreams else self.mode.label
        if self.stored:
            name += "+cache"
        if not self.mode.has_switches or self.all_on:
            return name
        return f"{name} ({'+'.join(self.folds) or 'no folding'})"

    def order(self) -> tuple[object, ...]:
        folds = [ALL_FOLDS.index(fold) for fold in self.folds]
        return self.mode.rank, len(folds), folds, self.stored, natural(self.suffix)


class SweepId(NamedTuple):
    """These sort oldest first. Upstream names no sweeps: each of its files is one, older than any of ours."""

    named: bool
    age: NaturalKey
    name: str
