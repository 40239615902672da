"""The runtime's own trace, and on the CPU the perf counters that it reads around each launch."""

import json
import sys
from pathlib import Path

from kernelfold import variables
from kernelfold.errors import KernelfoldError
from kernelfold.sweep.profilers import tool
from kernelfold.sweep.profilers.launch import Launch
from kernelfold.sweep.profilers.tool import Env, Report, Tool, Unusable

DEFAULT_COUNTERS = (
    *("cycles", "instructions", "cache-references", "cache-misses", "branch-misses"),
    *("task-clock", "page-faults"),
)


class RuntimeTrace(Tool):
    name = "runtime"

    def wrap(self, command: list[str], env: Env, folder: Path) -> tuple[list[str], Env]:
        return command, env | {variables.TRACE: "1"}

    def launches(self, folder: Path, report: Report) -> list[Launch]:
        if not report:
            raise KernelfoldError(
                "no kernel launches were traced: the program does not use kernelfold's runtime, "
                "and no profiler that could see its kernels is in use. Run it with -p direct"
            )
        if not report.get("trace"):
            raise KernelfoldError("no kernel launches were traced: the program made none")
        return [
            Launch(
                kernel,
                duration,
                start,
                grid=tuple(grid),
                block=tuple(block),
                hash=digest or "",
                counters=dict(*counts),
            )
            for kernel, start, duration, grid, block, digest, *counts in report["trace"]
        ]


class Perf(RuntimeTrace):
    name = "perf"

    def probe(self, env: Env) -> list[str]:
        command = [sys.executable, "-P", "-m", "kernelfold.runtime.counters", ",".join(self.counters)]
        done = tool.run(command, tool.own_environment("cpu", env))
        if done.returncode:
            raise Unusable(f"cannot open perf's counters: {tool.last_words(done)}")
        self.reasons = json.loads(done.stdout)
        return []

    def wrap(self, command: list[str], env: Env, folder: Path) -> tuple[list[str], Env]:
        working = ",".join(name for name in self.counters if name not in self.reasons)
        return super().wrap(command, env | {variables.COUNTERS: working}, folder)
