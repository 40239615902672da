"""The machines that are here, the one that is chosen, and whether a kernel runs on it."""

import functools
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kernelfold import variables
from kernelfold.backends import detect
from kernelfold.doctor.item import ReportLine
from kernelfold.errors import KernelfoldError
from kernelfold.processes.tools import run_tool
from kernelfold.sweep import host

_SECONDS_FOR_THE_TRIAL = 300


class Survey(NamedTuple):
    chosen: str
    items: list[ReportLine]


def survey(named: str | None) -> Survey:
    """Each machine is tried in a process of its own, so that a driver that crashes is only a finding."""
    examine = functools.cache(functools.partial(host.examine, env=host.inherited_environment()))
    present = detect.gpus_present()
    lacking = next((machine for machine in present if examine(machine).lacks_extra), None)
    chosen = named or lacking or detect.choose(examine).machine
    if named:
        why = f"named by -m or {variables.MACHINE}"
    elif lacking:
        why = "the GPU is there, but an extra is missing"
    elif chosen != "cpu":
        why = "the GPU opens, and its compiler works"
    else:
        why = "the GPU cannot be used" if present else "no GPU was found"
    items = [ReportLine("chosen", f"{chosen}: {why}")]
    for machine in variables.MACHINES:
        if machine in ("cpu", named, *present):
            items += _describe(machine, examine(machine))
        else:
            items.append(ReportLine(machine, "no GPU found"))
    return Survey(chosen, items)


def _describe(machine: str, probe: detect.Probe) -> Iterator[ReportLine]:
    parts = [f"{probe.device} ({probe.arch})"] if probe.device else []
    if probe.problem:
        parts.append(f"cannot be used: {probe.problem}")
    yield ReportLine(machine, "; ".join(parts))
    yield from (ReportLine(f"  {name}", version) for name, version in probe.versions.items())


def try_a_kernel(machine: str) -> str | None:
    """Return what went wrong, if anything. With caches of its own the kernel has to be compiled."""
    with tempfile.TemporaryDirectory(prefix="kernelfold-") as scratch:
        env = host.inherited_environment() | {variables.MACHINE: machine, "XDG_CACHE_HOME": scratch}
        command = [sys.executable, "-P", str(Path(__file__).with_name("trial.py"))]
        try:
            done = run_tool(command, env, timeout=_SECONDS_FOR_THE_TRIAL)
        except KernelfoldError as error:
            return str(error)
    return f"status {done.returncode}\n{done.stderr.strip()}".strip() if done.returncode else None
