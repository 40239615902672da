"""The one place where environment variables are read.

A program's `Settings` are read once, when its session starts. The functions after them read what the program
itself may still set, such as Numba's variables, and what the driver and the back ends need without a session.
"""

import os
import resource
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from kernelfold import cgroups, variables
from kernelfold.errors import UsageError
from kernelfold.files import parse_json
from kernelfold.protocol.modes import AOT, JIT, SPELLINGS, Mode
from kernelfold.protocol.pairing import PairingRequest
from kernelfold.protocol.stand_ins import StandIns, stand_ins_among

#: The whole environment of a process, or a part of it.
Env = dict[str, str]

_USUAL_CACHE_MB = 256
_USUAL_TOOLKITS = ("/usr/local/cuda", "/opt/rocm")
_TRUTH = {"0": False, "1": True, "false": False, "true": True}
#: Under any of these a launch returns only when its kernel has ended, so that a hold would only time out.
_SYNCHRONOUS = (
    variables.SERIALIZED,
    "CUDA_LAUNCH_BLOCKING",
    "NV_COMPUTE_PROFILER_PERFWORKS_DIR",
    "HIP_LAUNCH_BLOCKING",
    "AMD_SERIALIZE_KERNEL",
)


class Settings(NamedTuple):
    mode: Mode = JIT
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
    #: In bytes, for each of those two folders.
    store_limit: int = _USUAL_CACHE_MB * 10**6
    #: This run is the build step.
    building: bool = False
    #: There was a build step, so that the front end must not run.
    built: bool = False
    report: str | None = None
    verify: bool = True
    #: Whether `kernelfold exec` summarises what a measured script copies back.
    digests: bool = True
    #: It also records all of that in this folder.
    recording: Path | None = None
    trace: bool = False
    #: Whether a GPU may be held back while the host queues what is to be timed.
    may_hold: bool = True
    #: The perf events to count in each launch on the CPU, with commas between them.
    counters: str = ""
    sample_counts: Mapping[str, int] = MappingProxyType({})
    pairing: PairingRequest | None = None
    digests_launches: bool = False
    explains: bool = False
    #: Every launch runs generic code, and is noted in this folder.
    watch: Path | None = None
    #: Every launch is checked, and the findings go into this folder.
    sanitize: Path | None = None
    #: Launches run generic code, and are timed and counted. The account goes into this folder.
    profile: Path | None = None
    profile_arch: str = ""

    @property
    def is_untimed_run(self) -> bool:
        """Whether this is the driver's run that checks the output, and whose times count for nothing."""
        return bool(self.report) and self.verify

    @property
    def only_observes(self) -> bool:
        """Whether generic code runs, whatever the mode."""
        return bool(self.sanitize or self.watch or self.profile)

    @property
    def measured(self) -> bool:
        """Whether anybody reads this run's kernel times, or those of the runs that it builds for."""
        return bool(self.report or self.trace or self.building or self.watch or self.profile)


def read_settings(env: Mapping[str, str] = os.environ) -> Settings:
    env = {name: value for name, value in env.items() if value.strip()}
    old = {new: env[name] for name, new in variables.OLD_SWITCH_NAMES.items() if name in env}
    env = old | env
    mode = SPELLINGS[_choice(env, variables.MODE, tuple(SPELLINGS)) or JIT.name]
    home = cache_home(env)
    cache_dir = Path(env.get(variables.CACHE_DIR) or home / "jit").absolute()
    building = _switch(env, variables.BUILD, False)
    nameable = [variables.DIMS_RANGE]
    if variables.REPORT not in env:
        nameable.append(variables.LAUNCH_BOUNDS)
    return Settings(
        mode=AOT if building else mode,
        machine="cpu" if variables.SANITIZE in env else _choice(env, variables.MACHINE, variables.MACHINES),
        threads=_whole_number(env, variables.THREADS, 4096) or usable_cores(),
        threads_named=variables.THREADS in env,
        fold_arguments=_switch(env, variables.ARGS, True),
        fold_dimensions=_switch(env, variables.DIMS, True),
        index_ranges=_switch(env, variables.DIMS_RANGE, True),
        launch_bounds=_switch(env, variables.LAUNCH_BOUNDS, True),
        named_switches=frozenset(name for name in nameable if _switch(env, name, False)),
        cache_dir=cache_dir if _switch(env, variables.STORED_CACHE, True) else None,
        build_dir=Path(env.get(variables.BUILD_DIR) or home / "build").absolute(),
        store_limit=(_whole_number(env, variables.CACHE_MB, 10**6) or _USUAL_CACHE_MB) * 10**6,
        building=building,
        built=variables.BUILD_DIR in env and not building,
        report=os.path.abspath(env[variables.REPORT]) if variables.REPORT in env else None,
        verify=_switch(env, variables.VERIFY, True),
        digests=env.get(variables.DIGESTS) != "0",
        recording=Path(env[variables.RECORDING]) if variables.RECORDING in env else None,
        trace=_switch(env, variables.TRACE, False),
        may_hold=_switch(env, variables.HOLD, True) and not _is_synchronous(env),
        counters=env.get(variables.COUNTERS, ""),
        sample_counts=_sample_counts(env),
        pairing=_pairing(env),
        digests_launches=_switch(env, variables.LAUNCH_DIGEST, False),
        explains=_switch(env, variables.EXPLAIN, False),
        watch=Path(env[variables.WATCH]) if variables.WATCH in env else None,
        sanitize=Path(env[variables.SANITIZE]) if variables.SANITIZE in env else None,
        profile=Path(env[variables.PROFILE]) if variables.PROFILE in env else None,
        profile_arch=env.get(variables.PROFILE_ARCH, ""),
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


def _whole_number(env: Mapping[str, str], name: str, most: int) -> int | None:
    if name not in env:
        return None
    text = env[name].strip()
    if not (text.isascii() and text.isdigit() and len(text) < 20 and 1 <= int(text) <= most):
        raise UsageError(f"{name}={text!r:.40} is not valid; set it to a number from 1 to {most}")
    return int(text)


def usable_cores() -> int:
    """A container's quota counts: more threads than that would only be throttled."""
    return min([len(os.sched_getaffinity(0)), *cgroups.cores()])


def available_and_total_memory() -> tuple[int, int]:
    """Return how many bytes this process can still get without swapping, and how many it may have in all."""
    with open("/proc/meminfo") as file:
        sizes = {name: int(size) << 10 for name, size, *_ in map(str.split, file)}
    limits = [(sizes["MemAvailable:"], sizes["MemTotal:"]), *cgroups.memory()]
    if (cap := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        limits.append((max(cap - mapped, 0), cap))
    available, total = zip(*limits, strict=True)
    return min(available), min(total)


def _sample_counts(env: Mapping[str, str]) -> dict[str, int]:
    try:
        return {name: int(n) for name, n in parse_json(env.get(variables.SAMPLE_COUNTS, "{}")).items()}
    except (ValueError, TypeError, AttributeError, OverflowError):
        raise UsageError(f'{variables.SAMPLE_COUNTS} is not valid; write it as {{"name": 20}}') from None


def _pairing(env: Mapping[str, str]) -> PairingRequest | None:
    try:
        return PairingRequest(**parse_json(env[variables.PAIRING])) if variables.PAIRING in env else None
    except (ValueError, TypeError):
        raise UsageError(f"{variables.PAIRING} is for the driver to set; unset it") from None


def current() -> dict[str, str]:
    """Return a copy of the whole environment, from which to make a child's."""
    return dict(os.environ)


def export(name: str, value: str) -> None:
    """Set a variable for the libraries in this process, and for the processes that it starts."""
    os.environ[name] = value


def replace(env: Mapping[str, str]) -> None:
    """Make this the whole environment."""
    os.environ.clear()
    os.environ.update(env)


def users_variable(name: str) -> str:
    """Return a variable that is none of ours, such as a tunable's or Numba's, or "" if it is not set."""
    return os.environ.get(name, "").strip()


def search_path(name: str) -> list[str]:
    """Return the folders that a variable such as PYTHONPATH lists."""
    return [folder for folder in os.environ.get(name, "").split(os.pathsep) if folder]


def cache_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "kernelfold")


def named_machine() -> str | None:
    return (
        _choice(os.environ, variables.MACHINE, variables.MACHINES)
        if os.environ.get(variables.MACHINE)
        else None
    )


def names_a_mode() -> bool:
    return bool(users_variable(variables.MODE))


def is_disabled() -> bool:
    return bool(users_variable(variables.DISABLE)) and _switch(os.environ, variables.DISABLE, False)


def winners_file() -> str | None:
    return os.environ.get(variables.TUNED) or None


def inherited_choices() -> str | None:
    return os.environ.get(variables.INHERITED_CHOICES)


def stand_ins() -> StandIns:
    return stand_ins_among(os.environ.items())


def steering_variables() -> dict[str, str]:
    """Return what the shell says to the compilers, other than what the driver sets for each run."""
    ours = {
        *variables.SET_BY_THE_DRIVER,
        *variables.SWITCH_COLUMNS,
        *variables.OLD_SWITCH_NAMES,
        variables.STAND_INS,
        variables.TOOLS,
    }
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("KERNELFOLD_", "PROTEUS_", "NUMBA_")) and name not in ours
    }


def proteus_settings() -> dict[str, str]:
    """Return what the shell says to Proteus's runtime, other than where it is built and what it prints."""
    others = ("PROTEUS_PATH", "PROTEUS_CC", "PROTEUS_DIR", "PROTEUS_ROOT", "PROTEUS_TRACE_OUTPUT")
    named = steering_variables().items()
    return {name: value for name, value in named if name.startswith("PROTEUS_") and name not in others}


def sets_for_numba(setting: str) -> bool:
    return f"NUMBA_{setting}" in os.environ


def unset_simulator() -> bool:
    """Take away the variable that turns Numba's simulator on, and return whether it was on."""
    return os.environ.pop(variables.SIMULATOR, "0") not in ("", "0")


def cpu_isa() -> str | None:
    return os.environ.get(variables.CPU_ISA) or None


def cpu_path() -> str:
    path = os.environ.get(variables.CPU_PATH) or "vector"
    if path not in ("vector", "scalar"):
        raise UsageError(f"{variables.CPU_PATH}={path!r} is not valid; set it to vector or scalar")
    return path


def wanted_profiler() -> str:
    wanted = os.environ.get(variables.PROFILER, "")
    if wanted not in ("", "runtime", "rocprof"):
        raise UsageError(f"{variables.PROFILER} is {wanted!r}; it can be 'runtime' or 'rocprof', or unset")
    return wanted


def ncu_options() -> str:
    return os.environ.get(variables.NCU_OPTIONS, "")


class Toolkits(NamedTuple):
    """The folders in which the user says that the vendors' tools are. One that is not named is None."""

    cuda: str | None
    rocm: str | None
    rocm_bitcode: str | None
    conda: str | None
    #: The scripts of setup/ install here.
    own: str


def toolkits() -> Toolkits:
    env = os.environ
    return Toolkits(
        cuda=env.get("CUDA_PATH") or env.get("CUDA_HOME"),
        rocm=env.get("ROCM_PATH") or env.get("ROCM_HOME"),
        rocm_bitcode=env.get("HIP_DEVICE_LIB_PATH"),
        conda=env.get("CONDA_PREFIX"),
        own=env.get(variables.TOOLS) or os.path.expanduser("~/.local/share/kernelfold"),
    )


def toolkit_roots() -> list[str]:
    """Return the folders whose bin/ may have a profiler, with those that the user named first."""
    named = filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH", "ROCM_PATH")))
    return [*named, *_USUAL_TOOLKITS, toolkits().own]
