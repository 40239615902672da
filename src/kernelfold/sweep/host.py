"""The computer that makes the runs: its device, its software, and the environment that programs inherit."""

import functools
import importlib.util
import json
import os
import platform
import subprocess
import sys
from pathlib import Path
from typing import Any

from kernelfold.errors import UsageError
from kernelfold.runtime import detect
from kernelfold.sweep.config.values import DRIVER_VARIABLES
from kernelfold.sweep.variant import digest
from kernelfold.variables import OLD_SWITCH_NAMES, SWITCH_COLUMNS

PACKAGE = Path(__file__).resolve().parents[1]
#: None in a wheel.
CHECKOUT = PACKAGE.parents[1] if PACKAGE.parent.name == "src" else None
TUNED = "KERNELFOLD_TUNED"
_PACKAGES = ("kernelfold", "numba", "numba-cuda", "llvmlite", "numpy", "cuda-bindings", "nvidia-nvvm")
_SECONDS_TO_OPEN_A_DEVICE = 180


def with_package_path(env: dict[str, str]) -> dict[str, str]:
    """An environment in which Python finds this copy of kernelfold, installed or not, from any folder."""
    paths = [os.path.abspath(path) for path in env.get("PYTHONPATH", "").split(os.pathsep) if path]
    if PACKAGE.parent.name not in ("site-packages", "dist-packages"):
        paths.insert(0, str(PACKAGE.parent))
    return env | {"PYTHONPATH": os.pathsep.join(dict.fromkeys(paths))} if paths else env


def inherited_environment() -> dict[str, str]:
    env = with_package_path({k: v for k, v in os.environ.items() if k not in DRIVER_VARIABLES})
    if env.get(TUNED):
        env[TUNED] = os.path.abspath(env[TUNED])

    # Without bytecode, importing Numba takes several times as long, and numba mode alone would pay.
    # Each variant's untimed run writes whatever is missing.
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    if "PYTHONPYCACHEPREFIX" not in env and any(map(_lacks_bytecode_for_good, ("kernelfold", "numba"))):
        cache = env.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        env["PYTHONPYCACHEPREFIX"] = os.path.join(cache, "kernelfold", "bytecode")
    return env


def steering_variables() -> dict[str, str]:
    """What the shell says to the compilers, other than what the driver sets for each run."""
    ours = {*DRIVER_VARIABLES, *SWITCH_COLUMNS, *OLD_SWITCH_NAMES, "KERNELFOLD_TOOLS"}
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("KERNELFOLD_", "PROTEUS_", "NUMBA_")) and name not in ours
    }


def _lacks_bytecode_for_good(package: str) -> bool:
    spec = importlib.util.find_spec(package)
    if spec is None or not spec.origin or not spec.cached:
        return False
    return not os.path.exists(spec.cached) and not os.access(os.path.dirname(spec.origin), os.W_OK)


def examine(machine: str, env: dict[str, str]) -> detect.Finding:
    """In a process of its own: a context kept open here would take memory, or all of an exclusive GPU."""
    command = [sys.executable, "-P", "-m", detect.__name__, machine]
    options: dict[str, Any] = {"stdin": subprocess.DEVNULL, "capture_output": True, "errors": "replace"}
    try:
        done = subprocess.run(command, env=env, timeout=_SECONDS_TO_OPEN_A_DEVICE, **options)
    except subprocess.TimeoutExpired:
        return detect.Finding("", "", {}, f"its driver did not answer within {_SECONDS_TO_OPEN_A_DEVICE} s")
    if done.returncode:
        last_words = done.stderr.strip().rpartition("\n")[2]
        return detect.Finding(
            "", "", {}, f"opening it ended with status {done.returncode}. {last_words}".strip()
        )
    return detect.Finding(*json.loads(done.stdout.splitlines()[-1]))


def find_device(machine: str, env: dict[str, str], required: bool) -> detect.Finding:
    """Unless `required`, a GPU that kernelfold cannot use is left for the programs to find."""
    if machine == "cpu":
        return detect.Finding(detect.device_name("cpu"), "", {}, "")
    finding = examine(machine, env)
    if finding.problem and required:
        raise UsageError(f"cannot use the machine {machine}: {finding.problem}; {detect.OR_THE_CPU}")
    return finding._replace(device=finding.device or f"unknown {machine} device")


def architecture(device: str) -> str:
    """Hosts with the same value can run each other's builds."""
    facts = detect.cpu_facts()
    features = facts.get("flags") or facts.get("Features")
    return digest(platform.machine(), facts.get("model name"), features, device)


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
        return subprocess.run(command, capture_output=True, errors="replace", timeout=30).stdout.strip()
    except (OSError, subprocess.TimeoutExpired):
        return ""
