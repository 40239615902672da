"""The columns of the CSV files, which no variable, counter or tunable may be named after."""

from kernelfold.variables import SWITCH_COLUMNS

#: Every results file starts with these columns. The baseline's, the settings' and the profiler's follow.
COLUMNS = (
    "Benchmark", "Input", "Compile", "Ctime", *SWITCH_COLUMNS.values(), "ExeSize", "ExeTime", "repeat",
    "Sweep", "Machine", "Device", "Status", "KernelTime", "JitTime", "Launches", "Verified", "Reason",
    "Notes", "Threads", "Suffix", "Settings",
)  # fmt: skip
#: These tell a row's run from every other.
WHICH_RUN = (
    "Benchmark", "Input", "Compile", *SWITCH_COLUMNS.values(), "repeat",
    "Sweep", "Machine", "Device", "Status", "Suffix", "Settings",
)  # fmt: skip
#: No variable can have these names, because of their spaces.
BASELINES = "Baseline settings"
COMPARED = "How compared"
SANITIZED = "The sanitiser"
ARGUMENTS = "Input arguments"
LOAD = "Other load"
BACKGROUND = "Background JitTime"
FOLDED = "Folded KernelTime"
REMARKS = "Own notes"
LISTING = "Listed at"
#: A row of a pairs file has these after the columns of its run.
PAIRS = (
    "Reason", "Notes", "Threads", LOAD, "Paired against", "Stopping rule", "Name", "Kernel speedup",
    "Series number", "Launches", "Series time", "How paired", "Baseline time", "Variant time",
)  # fmt: skip
PROFILE = ("Name", "Duration", "Hash", "Grid", "Block", "RunIndex", "Profiler")
CACHING = ("HashValue", "NumExecs", "NumHits", "Name", "CacheSizeObj", "CacheSizeBC")
SAMPLES = ("Name", "Library", "Sample", "Time", "Flops", "Bytes")

#: The counts of a profile that `-p metrics` gives on the CPU, with their keys in the profile's JSON.
MODELLED = {
    "ModelledGlobalRequests": "global_requests",
    "ModelledGlobalSectors": "global_sectors",
    "ModelledSharedRequests": "shared_requests",
    "ModelledSharedWavefronts": "shared_wavefronts",
    "ModelledFloat64Operations": "float64_operations",
    "ModelledDivergentBranches": "divergent_branches",
}
MODELLED_OF_GENERIC_CODE = {
    "ModelledRegisters": "registers",
    "ModelledSpillBytes": "spill_bytes",
    "ModelledOccupancy": "occupancy",
}
#: No setting may have one of these names, since every setting becomes a column.
RESERVED_COLUMNS = frozenset(COLUMNS + PROFILE + CACHING + SAMPLES)
