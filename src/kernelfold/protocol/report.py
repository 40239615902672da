"""What a program tells the driver: lines of JSON, which its processes append to one file."""

import json
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple, NotRequired, TypedDict

from kernelfold.errors import KernelfoldError
from kernelfold.protocol.pairing import Series

FORMAT = 1

#: A binary comes from the build step, from the stored cache, or from compiling in this run.
Origin = Literal["built", "stored", "compiled"]


class CodeMetrics(TypedDict, total=False):
    """What can be told of a kernel from its binary."""

    Registers: int | None
    SpillBytes: int | None
    SharedBytes: int | None
    Instructions: int | None
    CodeBytes: int | None
    #: Why each metric that is None is not known.
    reasons: dict[str, str]


class Specialization(TypedDict, total=False):
    """One binary that a program ran. Proteus's statistics give only `hash`, `execs` and `hits`."""

    kernel: str
    symbol: str
    hash: str
    origin: Origin
    jit_time: float
    folded: dict[str, str]
    static: CodeMetrics
    execs: int
    hits: int


class KernelTotals(TypedDict, total=False):
    """One kernel's launches in one run. `flops` and `bytes` are what `kf.work` declared."""

    launches: int
    time: float | None
    flops: float | None
    bytes: float | None
    #: A profiler's counters, each as its mean over the launches that have a value.
    counters: dict[str, float | None]


class Check(TypedDict):
    """A value given to `kf.check`, or a part of the digest of what a script copies back at one place."""

    value: str | float
    rtol: float
    atol: float
    #: A digest has the name of that place. Those of several processes add up.
    copy: NotRequired[str]
    #: Atomic operations decide the order of the elements, so that the value says nothing.
    is_free: NotRequired[bool]
    #: The program gave no `rtol`. `read_report` settles it, and takes this key away.
    is_default: NotRequired[bool]


class SampleSet(TypedDict, total=False):
    """What `kf.sample` measured under one name."""

    times: list[float]
    flops: float | None
    bytes: float | None
    library: bool


class TracedLaunch(NamedTuple):
    kernel: str
    #: Both times are nanoseconds.
    start: int
    duration: int
    grid: tuple[int, ...]
    block: tuple[int, ...]
    hash: str
    counters: dict[str, int | None] | None = None


class ProgramReport:
    """Times are seconds, and None stands for what the program did not say.

    Like all that a built program imports, this is no dataclass: that module would add to every ExeTime.
    """

    def __init__(self, **said: object) -> None:
        #: A worker process writes a line whenever it has done a job, and names itself in each.
        self.worker: str | None = None
        #: With such a line a worker says only that it has begun to launch again.
        self.is_unfinished = False
        self.mode: str | None = None
        self.machine: str | None = None
        self.device: str | None = None
        self.arch: str | None = None
        self.threads: int | None = None
        #: Why each counter that was asked for has no value.
        self.counter_reasons: dict[str, str] = {}
        #: The values that `kf.parameter` gave.
        self.parameters: dict[str, int] = {}
        self.kernel_time: float | None = None
        self.jit_time: float | None = None
        self.build_time: float | None = None
        #: Only `auto` mode has these two: compiling that no launch waited for, and folded code's kernel time.
        self.background_time: float | None = None
        self.folded_time: float | None = None
        self.launches: int | None = None
        self.kernels: dict[str, KernelTotals] = {}
        self.specializations: list[Specialization] = []
        self.checks: dict[str, Check] = {}
        #: The relative error that rounding may cause between two versions of its kernels.
        self.rounding = 0.0
        #: Whether it is a script whose copies from the device were looked for.
        self.is_watched = False
        self.verified = False
        self.wrong: list[str] = []
        self.skipped: str | None = None
        self.notes: list[str] = []
        #: The notes that the program made itself, with `kf.note`. The others are warnings.
        self.remarks: list[str] = []
        self.samples: dict[str, SampleSet] = {}
        #: Only a paired process has these.
        self.pairs: list[Series] = []
        #: Only an untimed run has this, on request.
        self.launch_digest: int | None = None
        self.trace: list[TracedLaunch] | None = None
        vars(self).update(said)

    def append_to(self, path: str) -> None:
        line = {"format": FORMAT} | {name: getattr(self, name) for name in _FIELDS}
        if self.trace is None:
            del line["trace"]
        else:
            line["trace"] = [launch if launch.counters is not None else launch[:-1] for launch in self.trace]  # type: ignore[assignment]
        # One unbuffered write keeps the lines of several processes from mixing.
        with open(path, "ab", buffering=0) as file:
            file.write(json.dumps(line).encode() + b"\n")

    def add(self, other: "ProgramReport") -> None:
        """Count another process of the same program. Where only one answer fits, the first stays."""
        for name in ("mode", "machine", "device", "arch", "threads", "is_watched", "verified", "skipped"):
            setattr(self, name, getattr(self, name) or getattr(other, name))
        times = ("kernel_time", "jit_time", "build_time", "background_time", "folded_time")
        for name in (*times, "launches", "launch_digest"):
            setattr(self, name, _sum(getattr(self, name), getattr(other, name)))
        self.rounding = max(self.rounding, other.rounding)
        self.specializations += other.specializations
        self.pairs += other.pairs
        self.wrong += other.wrong
        self.notes += other.notes
        self.remarks += other.remarks
        self.trace = self.trace or []
        self.trace += other.trace or ()
        self.counter_reasons |= other.counter_reasons
        self.samples |= other.samples
        self.parameters |= other.parameters
        for name, more in other.kernels.items():
            totals = self.kernels.setdefault(name, {})
            totals["launches"] = totals.get("launches", 0) + more.get("launches", 0)
            totals["time"] = _sum(totals.get("time"), more.get("time"))
            totals["flops"] = _sum(totals.get("flops"), more.get("flops"))
            totals["bytes"] = _sum(totals.get("bytes"), more.get("bytes"))
        for name, check in other.checks.items():
            if "copy" in check and name in self.checks:
                check = _sum_of_digests(self.checks.pop(name), check)
            while name in self.checks:
                name += "'"
            self.checks[name] = check


_FIELDS = list(vars(ProgramReport()))


def read_report(path: Path) -> ProgramReport | None:
    """Add up the lines that the program's processes wrote, or return None if there are none."""
    try:
        with open(path, "rb") as file:
            return _total(map(_parse, file))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError, KeyError) as error:
        raise KernelfoldError(f"the program's report is damaged ({error})") from None


def _total(reports: Iterable[ProgramReport]) -> ProgramReport | None:
    total = None
    is_unfinished: dict[str | None, bool] = {}
    binaries: dict[tuple[str, str], Specialization] = {}
    of_workers: dict[str, list[Check]] = {}
    for report in reports:
        is_unfinished[report.worker] = report.is_unfinished
        if report.worker:
            for name in [name for name, check in report.checks.items() if "copy" not in check]:
                of_workers.setdefault(re.sub(r" #\d+$", "", name), []).append(report.checks.pop(name))
            report.specializations = _not_yet_listed(report.worker, report.specializations, binaries)
        if total is None:
            total = report
        else:
            total.add(report)
    if total is None:
        return None
    for name, checks in of_workers.items():
        # Workers take their jobs, and finish them, in any order.
        checks.sort(key=lambda check: (isinstance(check["value"], str), check["value"]))
        total.checks |= {f"{name} in a worker #{count}": check for count, check in enumerate(checks, 1)}
    for check in total.checks.values():
        if check.pop("is_default", False):
            check["rtol"] = max(check["rtol"], total.rounding)
    if any(is_unfinished.values()):
        total.notes.append(
            "a child process was killed while it worked, so that some launches are not counted"
        )
    return total


def _not_yet_listed(
    worker: str, more: list[Specialization], listed: dict[tuple[str, str], Specialization]
) -> list[Specialization]:
    """A worker's lines may name one binary many times. Add the counts of those that are listed already."""
    new = []
    for binary in more:
        first = listed.setdefault((worker, binary["hash"]), binary)
        if first is binary:
            new.append(binary)
        else:
            first["execs"] += binary["execs"]
            first["hits"] += binary["hits"]
    return new


def _sum_of_digests(one: Check, other: Check) -> Check:
    total = one | other
    total["value"] = one["value"] + other["value"]  # type: ignore[operator]
    total["rtol"], total["atol"] = max(one["rtol"], other["rtol"]), math.hypot(one["atol"], other["atol"])
    return total


def _parse(line: bytes) -> ProgramReport:
    data = json.loads(line)
    if data["format"] != FORMAT:
        raise KernelfoldError("the program uses another release of kernelfold than the driver")
    report = ProgramReport(**{name: data[name] for name in _FIELDS if data.get(name) is not None})
    report.trace = report.trace and [TracedLaunch(*launch) for launch in report.trace]
    return report


def _sum(one: float | None, other: float | None) -> float | None:
    return other if one is None else one + (other or 0)
