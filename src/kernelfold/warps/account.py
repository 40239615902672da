"""What a profiled process leaves for the command that started it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from kernelfold.compiler.abi import Dim3
from kernelfold.compiler.pipeline import Pipeline
from kernelfold.compiler.unit import Unit
from kernelfold.protocol.profiling import Copies, CopyPlace
from kernelfold.protocol.remap import Remap
from kernelfold.warps.counts import Counts, Survey
from kernelfold.warps.layout import Layout, Place


class Shape(NamedTuple):
    grid: Dim3
    block: Dim3
    shared_bytes: int


@dataclass
class KernelAccount:
    """The launches of one overload."""

    #: The names by which a user may mean it, shortest first.
    names: tuple[str, ...]
    arguments: tuple[str, ...]
    definition: Place
    #: The line that first launched it.
    launched_at: Place
    is_users: bool
    #: Its shapes and counts are those of the device's launches under this.
    remap: Remap | None
    unit: Unit
    most_threads: int
    launches: int = 0
    threads: int = 0
    nanoseconds: int = 0
    shapes: Counter[Shape] = field(default_factory=Counter)
    layout: Layout | None = None
    counts: Counts | None = None
    #: Of its costliest launch that was counted.
    survey: Survey | None = None
    #: Why it has no counts, if it has none.
    obstacle: str = ""
    #: Compiles it for the card, or else why nothing does.
    for_card: Pipeline | str = ""


@dataclass
class Account:
    device: str
    arch: str
    #: By the monotonic clock. The end is 0 if the process did not reach it.
    began: float
    ended: float = 0.0
    #: As a `Timeline` has them.
    seconds: dict[str, float] = field(default_factory=dict)
    copies: dict[CopyPlace, Copies] = field(default_factory=dict)
    kernels: list[KernelAccount] = field(default_factory=list)
    #: The lines of each file that a count or a copy refers to, as they were when it ran.
    sources: dict[str, list[str]] = field(default_factory=dict)
    stand_ins: tuple[str, ...] = ()
