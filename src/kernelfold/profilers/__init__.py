"""Running a program under a profiler, and turning what the tool recorded into a row per kernel launch."""

from kernelfold.profilers.profiler import Profile, Profiler, choose
from kernelfold.profilers.rows import COLUMNS

__all__ = ["COLUMNS", "Profile", "Profiler", "choose"]
