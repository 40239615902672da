"""The table of modes. `runtime/policy.py` has the policy that gives each its behaviour."""

from typing import NamedTuple

from kernelfold.variables import MACHINES


class Mode(NamedTuple):
    name: str
    #: Figures and tables call it this.
    label: str
    #: proteus-benchmarks calls it this.
    upstream_name: str
    upstream_label: str
    #: Tables list the modes in this order.
    rank: int
    #: Speedups are taken against this mode, whose code is all made by the build step.
    is_baseline: bool = False
    #: A Python program needs a build step in this mode.
    has_build: bool = True
    #: Proteus's switches, the stored cache among them, apply. In any other mode they are all off.
    has_switches: bool = False
    machines: tuple[str, ...] = MACHINES
    #: It decides what to fold as the program runs, so that a run has no one kernel speedup or payback.
    adapts: bool = False


AOT = Mode("aot", "AOT", "aot", "AOT", rank=0, is_baseline=True)
JIT = Mode("jit", "JIT", "proteus", "Proteus", rank=2, has_switches=True)
NUMBA = Mode("numba", "Numba", "jitify", "Jitify", rank=1, has_build=False, machines=("cpu", "nvidia"))
AUTO = Mode("auto", "Auto", "auto", "Auto", rank=3, has_switches=True, adapts=True)

#: The baseline comes first.
MODES = {mode.name: mode for mode in (AOT, JIT, NUMBA, AUTO)}
#: A user may call a mode by any of these names.
SPELLINGS = MODES | {mode.upstream_name: mode for mode in MODES.values()}


#: A program runs in one of these ways: by itself, under a profiler, or with counters.
PROFMODES = ("direct", "profiler", "metrics")
