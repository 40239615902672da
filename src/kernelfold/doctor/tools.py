"""The vendors' compilers and profilers, the caches, and the variables that steer them all."""

import contextlib
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from kernelfold import environment, extras
from kernelfold.backends import compiler_for
from kernelfold.compiler.roles import Target
from kernelfold.doctor.item import ReportLine
from kernelfold.environment import read_settings
from kernelfold.errors import KernelfoldError
from kernelfold.layout import bundled
from kernelfold.processes.tools import find_program, run_tool

_SECONDS_FOR_A_VERSION = 30
_OF_INTEREST = re.compile(r"(KERNELFOLD|PROTEUS|NUMBA|CUDA|HIP|ROCR|ROCM|SBATCH)_|(LD_LIBRARY_|PYTHON)PATH$")


def toolkits() -> Iterator[ReportLine]:
    """Both vendors' compilers work without a GPU, for `kernelfold inspect`."""
    yield from _compiler("CUDA", Target("nvidia", "sm_90"), extras.command("cuda"))
    yield from _compiler("ROCm", Target("amd", "gfx90a"), _script("install-rocm.sh"))


def _compiler(name: str, target: Target, remedy: str) -> Iterator[ReportLine]:
    try:
        compiler = compiler_for(target)
        versions = compiler.tool_versions()
        from kernelfold.doctor import trial

        trial.compile_with(compiler)
    except ImportError as error:
        yield ReportLine(name, f"not tried, for want of a package above: {error}")
    except Exception as error:  # A broken installation raises all kinds.
        yield ReportLine(
            name, f"cannot compile for {target.arch}; only for {target.machine} GPUs\n{error}", remedy
        )
    else:
        yield ReportLine(name, f"compiles for {target.arch}")
        yield from (ReportLine(f"  {part}", version) for part, version in versions.items())


def profilers() -> Iterator[ReportLine]:
    nsight = _script("install-nsight.sh")
    yield _program("nsys", "-p profiler on NVIDIA, which else uses the runtime's events", nsight)
    yield _program("ncu", "counters on NVIDIA", nsight)
    newest = next(filter(find_program, ("rocprofv3", "rocprof")), "rocprofv3")
    yield _program(newest, "traces and counters on AMD", "sudo apt-get install rocprofiler-sdk")
    with contextlib.suppress(OSError):
        level = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
        if level <= 2 or os.geteuid() == 0:
            yield ReportLine("perf events", f"allowed (perf_event_paranoid is {level})")
        else:
            found = f"forbidden (perf_event_paranoid is {level}); only for counters on the CPU"
            yield ReportLine("perf events", found, "sudo sysctl kernel.perf_event_paranoid=2")


def _program(name: str, purpose: str, remedy: str) -> ReportLine:
    path = find_program(name)
    if not path:
        return ReportLine(name, f"missing; only for {purpose}", remedy)
    try:
        said = run_tool([path, "--version"], timeout=_SECONDS_FOR_A_VERSION).stdout
    except KernelfoldError as error:
        return ReportLine(name, str(error), remedy)
    version = re.search(r"\d+\.\d+[.\d]*", said)
    return ReportLine(name, f"{version[0] if version else 'of unknown release'}, {path}")


def _script(name: str) -> str:
    return shlex.join(["bash", str(bundled(f"setup/{name}").absolute())])


def caches() -> Iterator[ReportLine]:
    settings = read_settings()
    for name, folder, variable in (
        ("builds", settings.build_dir, "XDG_CACHE_HOME"),
        ("stored cache", settings.cache_dir, "PROTEUS_CACHE_DIR"),
    ):
        if folder is None:
            yield ReportLine(name, "off")
            continue
        nearest = next(ancestor for ancestor in (folder, *folder.parents) if os.path.exists(ancestor))
        if not (nearest.is_dir() and os.access(nearest, os.R_OK | os.W_OK | os.X_OK)):
            yield ReportLine(name, f"{folder} cannot be written", f'export {variable}="$(mktemp -d)"')
            continue
        sizes = [file.stat().st_size for file in folder.glob("[!.]*")]
        free = shutil.disk_usage(nearest).free
        yield ReportLine(name, f"{folder}: {sum(sizes) / 1e6:.1f} MB, with {free / 1e9:.0f} GB free")


def variables() -> Iterator[ReportLine]:
    return (
        ReportLine(name, value)
        for name, value in sorted(environment.current().items())
        if _OF_INTEREST.match(name)
    )
