"""The environment variables of a program, read once."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kernelfold import variables
from kernelfold.errors import UsageError

_TRUTH = {"0": False, "1": True, "false": False, "true": True}
#: Under any of these a launch returns only when its kernel has ended, so that a hold would only time out.
_SYNCHRONOUS = (
    variables.SERIALIZED,
    "CUDA_LAUNCH_BLOCKING",
    "NV_COMPUTE_PROFILER_PERFWORKS_DIR",
    "HIP_LAUNCH_BLOCKING",
    "AMD_SERIALIZE_KERNEL",
)


@dataclass(frozen=True)
class Settings:
    mode: str = "jit"
    #: None leaves the choice to `detect`.
    machine: str | None = None
    threads: int = 1
    #: The user chose that number, so that every launch gets it, however busy the machine is.
    threads_named: bool = False
    fold_arguments: bool = True
    fold_dimensions: bool = True
    index_ranges: bool = True
    launch_bounds: bool = True
    #: The switches that the user turned on by name. The driver's runs have LAUNCH_BOUNDS either way.
    named_switches: frozenset[str] = frozenset()
    #: None if the stored cache is off.
    cache_dir: Path | None = None
    build_dir: Path | None = None
    #: This run is the build step.
    building: bool = False
    #: There was a build step, so that the front end must not run.
    built: bool = False
    report: str | None = None
    verify: bool = True
    trace: bool = False
    #: Whether a GPU may be held back while the host queues what is to be timed.
    may_hold: bool = True
    #: The perf events to count in each launch on the CPU, with commas between them.
    counters: str = ""
    sample_counts: Mapping[str, int] = field(default_factory=dict)

    @property
    def measured(self) -> bool:
        """Whether anybody reads this run's kernel times, or those of the runs that it builds for."""
        return bool(self.report or self.trace or self.building)


def read_settings(env: Mapping[str, str]) -> Settings:
    env = {name: value for name, value in env.items() if value.strip()}
    old = {new: env[name] for name, new in variables.OLD_SWITCH_NAMES.items() if name in env}
    env = old | env
    mode = _choice(env, variables.MODE, (*variables.MODES, *variables.MODE_ALIASES)) or "jit"
    home = Path(env.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "kernelfold")
    cache_dir = Path(env.get(variables.CACHE_DIR) or home / "jit").absolute()
    building = _switch(env, variables.BUILD, False)
    nameable = [variables.DIMS_RANGE]
    if variables.REPORT not in env:
        nameable.append(variables.LAUNCH_BOUNDS)
    return Settings(
        mode="aot" if building else variables.MODE_ALIASES.get(mode, mode),
        machine=_choice(env, variables.MACHINE, variables.MACHINES),
        threads=_threads(env),
        threads_named=variables.THREADS in env,
        fold_arguments=_switch(env, variables.ARGS, True),
        fold_dimensions=_switch(env, variables.DIMS, True),
        index_ranges=_switch(env, variables.DIMS_RANGE, True),
        launch_bounds=_switch(env, variables.LAUNCH_BOUNDS, True),
        named_switches=frozenset(name for name in nameable if _switch(env, name, False)),
        cache_dir=cache_dir if _switch(env, variables.STORED_CACHE, True) else None,
        build_dir=Path(env.get(variables.BUILD_DIR) or home / "build").absolute(),
        building=building,
        built=variables.BUILD_DIR in env and not building,
        report=os.path.abspath(env[variables.REPORT]) if variables.REPORT in env else None,
        verify=_switch(env, variables.VERIFY, True),
        trace=_switch(env, variables.TRACE, False),
        may_hold=_switch(env, variables.HOLD, True) and not _is_synchronous(env),
        counters=env.get(variables.COUNTERS, ""),
        sample_counts=_sample_counts(env),
    )


def _choice(env: Mapping[str, str], name: str, choices: tuple[str, ...]) -> str | None:
    if name not in env:
        return None
    value = env[name].strip().lower()
    if value not in choices:
        raise UsageError(f"{name}={env[name]!r} is not valid; set it to one of {', '.join(choices)}")
    return value


def _switch(env: Mapping[str, str], name: str, default: bool) -> bool:
    value = _choice(env, name, tuple(_TRUTH))
    return default if value is None else _TRUTH[value]


def _is_synchronous(env: Mapping[str, str]) -> bool:
    return any(env.get(name, "0") != "0" for name in _SYNCHRONOUS)


def _threads(env: Mapping[str, str]) -> int:
    text = env.get(variables.THREADS, "").strip()
    if not text:
        return _usable_cores()
    if not (text.isascii() and text.isdigit() and 1 <= int(text) <= 4096):
        raise UsageError(f"{variables.THREADS}={text!r} is not valid; set it to a number from 1 to 4096")
    return int(text)


def _usable_cores() -> int:
    """A container's quota counts: more threads than that would only be throttled."""
    cores = len(os.sched_getaffinity(0))
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, -(-int(quota) // int(period)))
    except (OSError, ValueError):
        return cores


def _sample_counts(env: Mapping[str, str]) -> dict[str, int]:
    try:
        return {name: int(n) for name, n in json.loads(env.get(variables.SAMPLE_COUNTS, "{}")).items()}
    except (ValueError, TypeError, AttributeError):
        raise UsageError(f'{variables.SAMPLE_COUNTS} is not valid; write it as {{"name": 20}}') from None
