"""The computer that makes the runs: its device, its software, and the environment that programs inherit."""

import functools
import importlib.util
import os
import platform
from pathlib import Path
from typing import Any

from kernelfold import environment
from kernelfold.backends import cpuinfo, detect
from kernelfold.environment import Env
from kernelfold.errors import KernelfoldError, UsageError
from kernelfold.files import digest
from kernelfold.layout import with_package_path
from kernelfold.processes.helper import Helper, HelperTimeout
from kernelfold.processes.tools import run_tool
from kernelfold.variables import SET_BY_THE_DRIVER, STAND_INS, TUNED

_PACKAGES = (
    "kernelfold",
    "numba",
    "numba-cuda",
    "numba-cuda-mlir",
    "llvmlite",
    "numpy",
    "cuda-bindings",
    "nvidia-nvvm",
)
_SECONDS_TO_OPEN_A_DEVICE = 180


def inherited_environment() -> Env:
    env = with_package_path(
        {name: value for name, value in environment.current().items() if name not in SET_BY_THE_DRIVER}
    )
    # Only a run's settings may ask for a stand-in, so that its results say so.
    env.pop(STAND_INS, None)
    if env.get(TUNED):
        env[TUNED] = os.path.abspath(env[TUNED])

    # Without bytecode, importing Numba takes several times as long, and numba mode alone would pay.
    # Each experiment's untimed run writes whatever is missing.
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    if "PYTHONPYCACHEPREFIX" not in env and any(map(_lacks_bytecode_for_good, ("kernelfold", "numba"))):
        env["PYTHONPYCACHEPREFIX"] = str(environment.cache_home(env) / "bytecode")

    # After NumPy's import, OpenBLAS's idle threads spin for 2**28 cycles and take cores from the kernels.
    # A run that compiles would wait that out, and seem to have faster kernels.
    env.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    return env


def _lacks_bytecode_for_good(package: str) -> bool:
    spec = importlib.util.find_spec(package)
    if spec is None or not spec.origin or not spec.cached:
        return False
    return not os.path.exists(spec.cached) and not os.access(os.path.dirname(spec.origin), os.W_OK)


def examine(machine: str, env: Env) -> detect.Probe:
    """Use a process of its own: a context kept open here would take memory, or all of an exclusive GPU."""
    try:
        with Helper(env) as helper:
            return helper.call(detect.examine, machine, timeout=_SECONDS_TO_OPEN_A_DEVICE)
    except HelperTimeout:
        return detect.Probe("", "", {}, f"its driver did not answer within {_SECONDS_TO_OPEN_A_DEVICE} s")
    except KernelfoldError as error:
        return detect.Probe("", "", {}, f"on opening it, {error}")


def find_device(machine: str, env: Env, required: bool) -> detect.Probe:
    """Unless `required`, a GPU that kernelfold cannot use is left for the programs to find."""
    if machine == "cpu":
        return detect.Probe(detect.device_name("cpu"), "", {}, "")
    probe = examine(machine, env)
    if probe.problem and required:
        raise UsageError(f"cannot use the machine {machine}: {probe.problem}; {detect.OR_THE_CPU}")
    return probe._replace(device=probe.device or f"unknown {machine} device")


def architecture(device: str) -> str:
    """Hosts with the same value can run each other's builds."""
    fields = cpuinfo.cpu_fields()
    return digest(
        platform.machine(), fields.get("model name"), fields.get("flags") or fields.get("Features"), device
    )


@functools.cache
def versions() -> dict[str, str]:
    from importlib import metadata

    found = {}
    for package in _PACKAGES:
        try:
            found[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            continue
    return found


@functools.cache
def provenance(folder: Path) -> dict[str, Any]:
    """The commit is that of the repository which holds `folder`, if git tracks anything there."""
    commit = _git(folder, "log", "-1", "--format=%H") if _git(folder, "ls-tree", "HEAD") else ""
    return {
        "platform": platform.platform(),
        "cpu": detect.device_name("cpu"),
        "cores": len(os.sched_getaffinity(0)),
        "python": platform.python_version(),
        "versions": versions(),
        "commit": commit or None,
        "dirty": bool(_git(folder, "status", "--porcelain", "--untracked-files=no")) if commit else None,
    }


def _git(folder: Path, *args: str) -> str:
    try:
        command = ["git", "--no-optional-locks", "-C", str(folder), *args]
        return run_tool(command, timeout=30).stdout.strip()
    except KernelfoldError:
        return ""
