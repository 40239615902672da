"""A profile, gathered from the accounts of a program's processes."""

import math
import os
import pickle
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from kernelfold.compiler.abi import CARDS, H100, Card
from kernelfold.diagnosis.cards import Resources, resources_of
from kernelfold.protocol import ledgers
from kernelfold.protocol.profiling import USUAL_ARCH, Copies, CopyPlace
from kernelfold.protocol.stand_ins import StandIns, in_order
from kernelfold.sanitizer.events import Event
from kernelfold.warps.account import Account, KernelAccount, Shape
from kernelfold.warps.layout import Place
from kernelfold.warps.state import Space, Sum

#: What is counted for each line, with its heading.
MEASURES = {
    "threads": "Threads",
    "global_requests": "Global requests",
    "global_sectors": "Sectors",
    "shared_requests": "Shared requests",
    "shared_wavefronts": "Wavefronts",
    "float64_operations": "float64",
    "divergent_branches": "Divergent",
}
PARTS = ("kernels", "copies", "launching", "compiling", "host")

LineCounts = dict[Place, Counter[str]]


@dataclass
class Overload:
    """One kernel with one list of argument types, in one process."""

    name: str
    account: KernelAccount
    card: Card

    @cached_property
    def shape(self) -> Shape:
        """That of most of its threads."""
        shapes = self.account.shapes
        return max(shapes, key=lambda shape: shapes[shape] * math.prod(shape.grid) * math.prod(shape.block))

    @cached_property
    def resources(self) -> Resources | str:
        return resources_of(self.account.for_card, self.card, self.shape)

    @cached_property
    def lines(self) -> LineCounts:
        layout, counts = self.account.layout, self.account.counts
        found: dict[Place, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        if not (layout and counts):
            return {}
        for place, threads in zip(layout.lines, counts.runs[len(layout.counters) :], strict=True):
            found[place]["threads"] = threads
        for counter, runs in zip(layout.counters, counts.runs, strict=False):
            for place, _ in counter.float64:
                found[place]["float64_operations"] += runs
            for place in counter.lines:
                # In a recursive function, each call counts as a thread.
                found[place]["threads"] = found[place]["threads"] or runs
        for probe, sums in zip(layout.probes, counts.sums, strict=True):
            line = found[Place.of(probe.site)]
            if probe.event == Event.BRANCH:
                line["divergent_branches"] += sums[Space.OTHER, Sum.COST]
            line["global_requests"] += probe.parts * sums[Space.GLOBAL, Sum.REQUESTS]
            line["global_sectors"] += probe.parts * sums[Space.GLOBAL, Sum.COST]
            line["shared_requests"] += sums[Space.SHARED, Sum.REQUESTS]
            line["shared_wavefronts"] += sums[Space.SHARED, Sum.COST]
        return {
            place: Counter({name: round(value) for name, value in line.items()})
            for place, line in found.items()
            if any(line.values())
        }


@dataclass
class Kernel:
    """All overloads that a user knows by one name. The one with the most threads comes first."""

    name: str
    overloads: list[Overload]

    @property
    def launches(self) -> int:
        return sum(each.account.launches for each in self.overloads)

    @property
    def seconds(self) -> float:
        return sum(each.account.nanoseconds for each in self.overloads) / 1e9

    @property
    def is_sampled(self) -> bool:
        return any(each.account.counts and each.account.counts.is_sampled for each in self.overloads)

    @property
    def obstacle(self) -> str:
        """Why it has no counts. Those of only some overloads would pass for the whole."""
        return next(filter(None, (each.account.obstacle for each in self.overloads)), "")

    @property
    def resources(self) -> Resources | None:
        found = self.overloads[0].resources
        return None if isinstance(found, str) else found

    @cached_property
    def lines(self) -> LineCounts:
        """The lines of its own file come first."""
        found: LineCounts = defaultdict(Counter)
        for overload in () if self.obstacle else self.overloads:
            for place, counts in overload.lines.items():
                found[place].update(counts)
        home = self.overloads[0].account.definition.file
        return dict(sorted(found.items(), key=lambda line: (line[0].file != home, line[0])))


@dataclass
class Profile:
    device: str = ""
    arch: str = USUAL_ARCH
    #: For "program", and for each of `PARTS`.
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(("program", *PARTS), 0.0))
    #: Both have the costliest first.
    copies: dict[CopyPlace, Copies] = field(default_factory=dict)
    kernels: list[Kernel] = field(default_factory=list)
    sources: dict[str, list[str]] = field(default_factory=dict)
    stand_ins: StandIns = ()

    def source(self, place: Place) -> str:
        return "".join(self.sources.get(place.file, [])[place.line - 1 : place.line]).rstrip()


def short(place: Place | CopyPlace) -> str:
    return f"{os.path.basename(place.file)}:{place.line}"


def gather(folder: Path, arch: str | None = None) -> Profile:
    """Call this as soon as the program has ended, since one that was killed has not said when."""
    now = time.monotonic()
    accounts: list[Account] = sorted(
        map(pickle.loads, ledgers.read_launches(folder)), key=lambda account: account.began
    )
    if not accounts:
        return Profile(arch=arch or USUAL_ARCH)
    working = next((account for account in accounts if account.kernels), accounts[0])
    profile = Profile(working.device, working.arch)
    profile.stand_ins = in_order({name for account in accounts for name in account.stand_ins})
    for part in PARTS[:-1]:
        profile.seconds[part] = sum(max(account.seconds.get(part, 0), 0) for account in accounts)
    ended = max(account.ended for account in accounts) or now
    whole = ended - accounts[0].began - max(account.seconds.get("own", 0) for account in accounts)
    # Threads and processes may have spent more than that side by side.
    profile.seconds["host"] = max(whole - sum(profile.seconds.values()), 0)
    profile.seconds["program"] = sum(profile.seconds.values())

    copies: dict[CopyPlace, Copies] = defaultdict(Copies)
    for account in accounts:
        profile.sources |= account.sources
        for place, each in account.copies.items():
            copies[place].add(each.count, each.bytes, each.seconds)
    profile.copies = dict(sorted(copies.items(), key=lambda item: -item[1].bytes))
    launched = [kernel for account in accounts for kernel in account.kernels if kernel.shapes]
    profile.kernels = sorted(
        _by_name(launched, CARDS.get(profile.arch, H100)), key=lambda each: -each.seconds
    )
    return profile


def _by_name(accounts: list[KernelAccount], card: Card) -> list[Kernel]:
    """Each gets the shortest name that means only it."""
    bearers = Counter(name for names in {account.names for account in accounts} for name in names)
    kernels: dict[tuple[str, ...], Kernel] = {}
    for account in sorted(accounts, key=lambda account: -account.threads):
        name = min(account.names, key=bearers.__getitem__)
        kernels.setdefault(account.names, Kernel(name, [])).overloads.append(Overload(name, account, card))
    return list(kernels.values())
