"""kernelfold, Python, and each package beside the range that kernelfold asks for."""

import platform
import re
import sys
from collections.abc import Iterator
from importlib import metadata

from kernelfold import extras
from kernelfold.doctor.item import ReportLine
from kernelfold.layout import CHECKOUT, PACKAGE
from kernelfold.sweep import host

#: The dependencies that the main job runs without, and what each adds.
_ONLY_FOR = {
    "iced-x86": "instruction counts on the CPU",
    "ml-dtypes": "bfloat16",
    "msgpack": "registers and spills on AMD",
    "nvidia-cuda-runtime": "importing numba.cuda, unless a toolkit has it",
    "pytest": "the tests",
    "tomli": "the syntax of TOML 1.1",
}
_EXTRA_IS_FOR = {
    "cuda": "NVIDIA GPUs, `inspect` and counts of registers, unless a toolkit has the compilers",
    "figures": "figures, HTML pages and DataFrames",
    "mlir": "programs written for numba-cuda-mlir",
    "amd": "launching on AMD GPUs",
    "slurm": "--scheduler slurm",
    "cccl": "the samples in CCCL's tuning databases",
}
#: What numba-cuda and its users bring. Any version may matter to a bug report.
_OTHERS = ("cuda-bindings", "cuda-core", "cuda-pathfinder", "torch")


def items() -> Iterator[ReportLine]:
    ours = extras.project()
    provenance = host.provenance(PACKAGE)
    commit = provenance["commit"] if CHECKOUT else None
    state = f", commit {commit[:7]}{' with changes' if provenance['dirty'] else ''}" if commit else ""
    yield ReportLine("kernelfold", f"{ours['version']}{state}, in {PACKAGE}")
    yield ReportLine("system", provenance["platform"])
    python = f"{platform.python_version()}, {sys.executable}"
    if _satisfies(platform.python_version(), ours["requires-python"]):
        yield ReportLine("Python", python)
    else:
        supported = ours["requires-python"]
        yield ReportLine(
            "Python", f"{python}, outside {supported}", f"conda create -n kernelfold 'python{supported}'"
        )
    for requirement in ours["dependencies"]:
        if requirement.startswith("nvidia-cuda-runtime") and _version("nvidia-cuda-runtime-cu12"):
            # setup/env.sh has put CUDA 12's in its place.
            requirement = "nvidia-cuda-runtime-cu12"
        if "x86_64" not in requirement or platform.machine() == "x86_64":
            yield _package(requirement.partition(";")[0].strip())
    yield from (ReportLine(name, version) for name in _OTHERS if (version := _version(name)))


def optional() -> Iterator[ReportLine]:
    requirements = extras.project()["optional-dependencies"]
    for extra, purpose in _EXTRA_IS_FOR.items():
        packages = [_package(requirement) for requirement in requirements[extra]]
        found = ", ".join(f"{package.name} {package.found}" for package in packages)
        is_whole = not any(package.remedy for package in packages)
        yield ReportLine(
            extra, f"optional, for {purpose}\n{found}", "" if is_whole else extras.command(extra)
        )


def _package(requirement: str) -> ReportLine:
    name, _extras, allowed = re.split(r"(\[.*\]|(?=[<>=])|$)", requirement, maxsplit=1)
    version = _version(name)
    if not version:
        purpose = _ONLY_FOR.get(name.replace("_", "-"))
        return ReportLine(
            name, f"missing; only for {purpose}" if purpose else "missing", extras.pip_install(requirement)
        )
    if not _satisfies(version, allowed):
        return ReportLine(name, f"{version}, outside {allowed}", extras.pip_install(requirement))
    return ReportLine(name, version)


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _satisfies(version: str, allowed: str) -> bool:
    if not _version("packaging"):
        # It comes with numba-cuda, whose absence has a line of its own.
        return True
    from packaging.specifiers import SpecifierSet

    return SpecifierSet(allowed).contains(version, prereleases=True)
