"""kernelfold, Python, and each package beside the range that kernelfold asks for."""

import platform
import re
import sys
import tomllib
from collections.abc import Iterator
from importlib import metadata
from typing import Any

from kernelfold.doctor.item import ReportLine, pip_install
from kernelfold.layout import CHECKOUT, PACKAGE
from kernelfold.sweep import host

#: The packages that the main job runs without, and what each adds.
_ONLY_FOR = {
    "iced-x86": "instruction counts on the CPU",
    "jinja2": "the HTML report",
    "ml-dtypes": "bfloat16",
    "msgpack": "registers and spills on AMD",
    "nvidia-cuda-cuobjdump": "Numba's inspection methods, unless a toolkit has it",
    "nvidia-cuda-nvdisasm": "printing SASS, unless a toolkit has it",
    "pytest": "the tests",
    "tomli": "the syntax of TOML 1.1",
}
#: What numba-cuda and its users bring. Any version may matter to a bug report.
_OTHERS = (
    "cuda-bindings",
    "cuda-core",
    "cuda-pathfinder",
    "numba-cuda-mlir",
    "rocm-bindings-hip",
    "submitit",
    "torch",
)


def project() -> dict[str, Any]:
    """Return pyproject.toml's table.

    Of this checkout, which need not be installed, or else from the metadata.
    """
    if CHECKOUT:
        return tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    fields = metadata.metadata("kernelfold")
    required = [
        requirement for requirement in fields.get_all("Requires-Dist", []) if "extra ==" not in requirement
    ]
    return {
        "version": fields["Version"],
        "requires-python": fields["Requires-Python"],
        "dependencies": required,
    }


def items() -> Iterator[ReportLine]:
    ours = project()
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
        if "x86_64" not in requirement or platform.machine() == "x86_64":
            yield _package(requirement.partition(";")[0].strip())
    yield from (ReportLine(name, version) for name in _OTHERS if (version := _version(name)))


def _package(requirement: str) -> ReportLine:
    name, _extras, allowed = re.split(r"(\[.*\]|(?=[<>=])|$)", requirement, maxsplit=1)
    version = _version(name)
    if not version:
        purpose = _ONLY_FOR.get(name.replace("_", "-"))
        return ReportLine(
            name, f"missing; only for {purpose}" if purpose else "missing", pip_install(requirement)
        )
    if not _satisfies(version, allowed):
        return ReportLine(name, f"{version}, outside {allowed}", pip_install(requirement))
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
