"""What a profiling tool has to offer, and the means to find and run one."""

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kernelfold import variables
from kernelfold.errors import KernelfoldError
from kernelfold.sweep import host
from kernelfold.sweep.profilers.launch import Launch

Env = dict[str, str]
Report = Mapping[str, Any]

#: Seconds allowed to a program of ours, or to a tool that converts a report.
_PATIENCE = 1800.0
_TOOLKITS = ("CUDA_HOME", "CUDA_PATH", "ROCM_PATH")
_USUAL_TOOLKITS = ("/usr/local/cuda", "/opt/rocm")


class Unusable(KernelfoldError):
    """The tool is there, but cannot count on this machine. The message is the reason."""

    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(reason)
        self.advice = advice


class Hung(KernelfoldError):
    """A tool was still running at its time limit, and has been killed."""


class Tool:
    name = ""

    def __init__(self, path: str = "", counters: Sequence[str] = ()) -> None:
        self.path = path
        self.counters = list(counters)
        #: Why a counter will have no value.
        self.reasons: dict[str, str] = {}

    def probe(self, env: Env) -> list[str]:
        """Try the counters on the device that `env` chooses, fill in `reasons` and return notices.

        Raises Unusable.
        """
        return []

    def warnings(self, launches: int) -> list[str]:
        return []

    def wrap(self, command: list[str], env: Env, folder: Path) -> tuple[list[str], Env]:
        raise NotImplementedError

    def launches(self, folder: Path, report: Report) -> list[Launch]:
        """In order, and at least one; else it raises KernelfoldError."""
        raise NotImplementedError

    def complaint(self, folder: Path) -> str:
        """What the tool wrote about a failure, if not to the program's own output."""
        return ""


def find_program(name: str) -> str | None:
    """On PATH, or else in a toolkit or where setup/install-nsight.sh puts it."""
    ours = os.environ.get("KERNELFOLD_TOOLS") or os.path.expanduser("~/.local/share/kernelfold")
    roots = [*filter(None, map(os.environ.get, _TOOLKITS)), *_USUAL_TOOLKITS, ours]
    found = shutil.which(name) or shutil.which(name, path=os.pathsep.join(f"{root}/bin" for root in roots))
    return found and os.path.abspath(found)


def run(
    command: Sequence[str],
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    patience: float = _PATIENCE,
) -> subprocess.CompletedProcess[str]:
    """With the C locale, since ncu prints numbers in the user's. Nothing that it starts is left running."""
    try:
        process = subprocess.Popen(
            command,
            env={**(os.environ if env is None else env), "LC_ALL": "C"},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            process_group=0,
        )
    except OSError as error:
        raise KernelfoldError(f"cannot run {command[0]}: {error}") from error
    with process:
        try:
            stdout, stderr = process.communicate(timeout=patience)
        except subprocess.TimeoutExpired:
            raise Hung(f"{command[0]} was still running after {patience:g} s") from None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def last_words(done: subprocess.CompletedProcess[str]) -> str:
    lines = (done.stderr.strip() or done.stdout.strip()).splitlines()
    return lines[-1].strip()[:400] if lines else f"exit code {done.returncode}"


def own_program(name: str) -> str:
    return str(Path(__file__).with_name("programs") / f"{name}.py")


def own_environment(machine: str, env: Mapping[str, str]) -> Env:
    """For a program of ours: the same device as in `env`, and none of a run's settings or files."""
    kept = {
        name: value
        for name, value in env.items()
        if not name.startswith(("KERNELFOLD_", "PROTEUS_")) or name == "KERNELFOLD_TOOLS"
    }
    ours = {variables.MACHINE: machine, variables.MODE: "jit", variables.STORED_CACHE: "0"}
    return host.with_package_path(kept) | ours
