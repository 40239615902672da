"""The accounts that a process keeps as it runs, from which its report is made at exit."""

import sys
from collections.abc import Callable, Hashable

from kernelfold.backends.base import Launch, TimedLaunch
from kernelfold.measure.tally import Tally
from kernelfold.protocol.report import CodeMetrics, Origin, ProgramReport, Specialization, TracedLaunch


class BinaryStats:
    """What one loaded binary cost, and how often and how long it ran."""

    def __init__(self, kernel: str, folded: dict[str, str], report: "LiveReport") -> None:
        self.kernel, self.folded, self.trace, self._report = kernel, folded, report.trace, report
        self.symbol = self.hash = ""
        self.origin: Origin = "compiled"
        self.jit_time = 0.0
        self.metrics: CodeMetrics | None = None
        self.launches = self.nanoseconds = 0
        #: Estimated for launches that were not timed, plus what earlier reports had.
        self.unreported_nanoseconds = 0
        #: Whether its loading has been reported, by this process or by the one that it was forked from.
        self.is_reported = False

    def record(
        self, launch: Launch, start: int, duration: int, counters: dict[str, int | None] | None = None
    ) -> None:
        if type(launch) is TimedLaunch:
            for listener in launch.listeners:
                listener(duration)
            if launch.is_replay:
                return
            self.unreported_nanoseconds += duration * (launch.stands_for - 1)
        if not self.launches:
            self._report.on_launch()
        self.launches += 1
        self.nanoseconds += duration
        if self.trace is not None:
            self.trace.append(
                TracedLaunch(self.kernel, start, duration, launch.grid, launch.block, self.hash, counters)
            )

    def summary(self) -> Specialization:
        misses = 1 if self.origin == "compiled" and not self.is_reported else 0
        summary = Specialization(
            kernel=self.kernel,
            symbol=self.symbol,
            hash=self.hash,
            origin=self.origin,
            jit_time=self.jit_time,
            folded=self.folded,
            execs=self.launches,
            hits=max(self.launches - misses, 0),
        )
        if self.metrics:
            summary["static"] = self.metrics
        return summary


class LiveReport(ProgramReport):
    """The report of a program that is still running."""

    def __init__(self, is_traced: bool, on_launch: Callable[[], None]) -> None:
        """`on_launch` hears of each binary's first launch since the accounts were last cleared."""
        super().__init__(trace=[] if is_traced else None)
        self.on_launch = on_launch
        self.binaries: list[BinaryStats] = []
        #: A paired process keeps its series here.
        self.tallies: dict[Hashable, Tally] = {}
        #: The seconds of the front end that belong to no one binary.
        self.frontend_seconds = 0.0
        #: Spent on compiling functions for the host. Known only under `advise`.
        self.host_compile_seconds = 0.0
        #: For each kernel, the "flops" and "bytes" that `kf.work` has declared.
        self.work: dict[str, dict[str, float]] = {}

    def note(self, text: str) -> None:
        """Tell the user, once, and attach the note to the results."""
        if text not in self.notes:
            self.notes.append(text)
            print(f"kernelfold: {text}", file=sys.stderr)

    @property
    def compile_time(self) -> float:
        return self.frontend_seconds + sum(stats.jit_time for stats in self.binaries)

    def kernel_nanoseconds(self) -> int:
        return sum(stats.nanoseconds for stats in self.binaries)

    def add_up(self, is_build_step: bool, adapts: bool = False) -> None:
        """Fill in the totals. Compiling is JitTime, but for the build step's, which is Ctime."""
        if adapts:
            self.background_time = self.background_time or 0.0
            self.folded_time = (
                sum(stats.nanoseconds for stats in self.binaries if stats.origin != "built") / 1e9
            )
        self.kernel_time = self.kernel_nanoseconds() / 1e9
        self.jit_time, self.build_time = (
            (0.0, self.compile_time) if is_build_step else (self.compile_time, 0.0)
        )
        self.launches = sum(stats.launches for stats in self.binaries)
        self.pairs = [tally.series() for tally in self.tallies.values() if tally.launches]
        used = [stats for stats in self.binaries if stats.launches or not stats.is_reported]
        self.specializations = [stats.summary() for stats in used]
        for name in dict.fromkeys(stats.kernel for stats in used):
            own, work = [stats for stats in used if stats.kernel == name], self.work.get(name, {})
            self.kernels[name] = {
                "launches": sum(stats.launches for stats in own),
                "time": sum(stats.nanoseconds for stats in own) / 1e9,
                "flops": work.get("flops"),
                "bytes": work.get("bytes"),
            }

    def clear(self) -> None:
        """Start from nothing, once the accounts have been reported or in a child that inherited them."""
        for stats in self.binaries:
            stats.unreported_nanoseconds += stats.nanoseconds
            stats.launches, stats.nanoseconds, stats.jit_time, stats.is_reported = 0, 0, 0.0, True
        self.frontend_seconds, self.background_time = 0.0, None
        self.work, self.kernels, self.checks, self.samples, self.wrong = {}, {}, {}, {}, []
        self.tallies, self.launch_digest = {}, None
        if self.trace:
            self.trace.clear()

    def has_news(self) -> bool:
        return bool(
            self.checks or self.wrong or self.samples or any(stats.launches for stats in self.binaries)
        )
