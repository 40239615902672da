"""Finding and running the programs that kernelfold calls on: linkers, profilers, git, Slurm and itself."""

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from kernelfold import environment
from kernelfold.errors import KernelfoldError

#: This many seconds are allowed to a program of ours, or to a tool that converts a report.
_TIMEOUT = 1800.0


class ToolTimeout(KernelfoldError):
    """A tool was still running at its time limit, and has been killed."""


def find_program(name: str) -> str | None:
    """Look on PATH, and then in the vendors' toolkits and where the scripts of setup/ install."""
    folders = os.pathsep.join(f"{root}/bin" for root in environment.toolkit_roots())
    found = shutil.which(name) or shutil.which(name, path=folders)
    return found and os.path.abspath(found)


def run_tool(
    command: Sequence[str | Path],
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    timeout: float | None = _TIMEOUT,
) -> subprocess.CompletedProcess[str]:
    """Run a program to its end, keep its output, and leave nothing running that it started.

    It gets the C locale, since ncu prints numbers in the user's, and other tools translate their messages.
    """
    try:
        process = subprocess.Popen(
            command,
            env={**(environment.current() if env is None else env), "LC_ALL": "C"},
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
            stdout, stderr = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise ToolTimeout(f"{command[0]} was still running after {timeout:g} s") from None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def last_words(done: subprocess.CompletedProcess[str]) -> str:
    """Return the last line that a tool printed, which is most often why it failed."""
    lines = (done.stderr.strip() or done.stdout.strip()).splitlines()
    return lines[-1].strip()[:400] if lines else f"exit code {done.returncode}"
