"""The accounts that a process keeps as it runs, from which its report is made at exit."""

import sys

from kernelfold.backends.base import Launch
from kernelfold.protocol.report import CodeMetrics, Origin, ProgramReport, Specialization, TracedLaunch


class BinaryStats:
    """What one loaded binary cost, and how often and how long it ran."""

    def __init__(self, kernel: str, folded: dict[str, str], trace: list[TracedLaunch] | None) -> None:
        """`trace` is the run's, if it keeps one."""
        self.kernel, self.folded, self.trace = kernel, folded, trace
        self.symbol = self.hash = ""
        self.origin: Origin = "compiled"
        self.jit_time = 0.0
        self.metrics: CodeMetrics | None = None
        self.launches = self.nanoseconds = 0

    def record(
        self, launch: Launch, start: int, duration: int, counters: dict[str, int | None] | None = None
    ) -> None:
        self.launches += 1
        self.nanoseconds += duration
        if self.trace is not None:
            self.trace.append(
                TracedLaunch(self.kernel, start, duration, launch.grid, launch.block, self.hash, counters)
            )

    def summary(self) -> Specialization:
        misses = 1 if self.origin == "compiled" else 0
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

    def __init__(self, is_traced: bool) -> None:
        super().__init__(trace=[] if is_traced else None)
        self.binaries: list[BinaryStats] = []
        #: These are the seconds of the front end that belong to no one binary.
        self.frontend_seconds = 0.0
        #: For each kernel, these are the "flops" and "bytes" that `kf.work` has declared.
        self.work: dict[str, dict[str, float]] = {}

    def note(self, text: str) -> None:
        """Tell the user, once, and attach the remark to the results."""
        if text not in self.notes:
            self.notes.append(text)
            print(f"kernelfold: {text}", file=sys.stderr)

    @property
    def compile_time(self) -> float:
        return self.frontend_seconds + sum(stats.jit_time for stats in self.binaries)

    def kernel_nanoseconds(self) -> int:
        return sum(stats.nanoseconds for stats in self.binaries)

    def add_up(self, is_build_step: bool) -> None:
        """Fill in the totals. Compiling is JitTime, but for the build step's, which is Ctime."""
        self.kernel_time = self.kernel_nanoseconds() / 1e9
        self.jit_time, self.build_time = (
            (0.0, self.compile_time) if is_build_step else (self.compile_time, 0.0)
        )
        self.launches = sum(stats.launches for stats in self.binaries)
        self.specializations = [stats.summary() for stats in self.binaries]
        for name in dict.fromkeys(stats.kernel for stats in self.binaries):
            own, work = [stats for stats in self.binaries if stats.kernel == name], self.work.get(name, {})
            self.kernels[name] = {
                "launches": sum(stats.launches for stats in own),
                "time": sum(stats.nanoseconds for stats in own) / 1e9,
                "flops": work.get("flops"),
                "bytes": work.get("bytes"),
            }
