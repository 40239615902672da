"""kernelfold, Python, and each package beside the range that kernelfold asks for."""

import platform
import re
import sys
import tomllib
from collections.abc import Iterator
from importlib import metadata
from typing import Any

from kernelfold.doctor.item import Item, pip_install
from kernelfold.sweep import host

#: The packages that the main job runs without, and what each adds.
_ONLY_FOR = {
    "iced-x86": "instruction counts on the CPU",
    "ml-dtypes": "bfloat16",
    "nvidia-cuda-cuobjdump": "Numba's inspection methods, unless a toolkit has it",
    "nvidia-cuda-nvdisasm": "printing SASS, unless a toolkit has it",
    "pytest": "the tests",
    "tomli": "the syntax of TOML 1.1",
}
#: What numba-cuda and its users bring. Any version may matter to a bug report.
_OTHERS = ("cuda-bindings", "cuda-core", "cuda-pathfinder", "rocm-bindings-hip", "submitit", "torch")


def project() -> dict[str, Any]:
    """pyproject.toml's table: of this checkout, which need not be installed, or else from the metadata."""
    if host.CHECKOUT:
        return tomllib.loads((host.CHECKOUT / "pyproject.toml").read_text())["project"]
    facts = metadata.metadata("kernelfold")
    required = [each for each in facts.get_all("Requires-Dist", []) if "extra ==" not in each]
    return {
        "version": facts["Version"],
        "requires-python": facts["Requires-Python"],
        "dependencies": required,
    }


def items() -> Iterator[Item]:
    ours = project()
    provenance = host.provenance(host.PACKAGE)
    commit = provenance["commit"] if host.CHECKOUT else None
    state = f", commit {commit[:7]}{' with changes' if provenance['dirty'] else ''}" if commit else ""
    yield Item("kernelfold", f"{ours['version']}{state}, in {host.PACKAGE}")
    yield Item("system", provenance["platform"])
    python = f"{platform.python_version()}, {sys.executable}"
    if _satisfies(platform.python_version(), ours["requires-python"]):
        yield Item("Python", python)
    else:
        supported = ours["requires-python"]
        yield Item(
            "Python", f"{python}, outside {supported}", f"conda create -n kernelfold 'python{supported}'"
        )
    for requirement in ours["dependencies"]:
        if "x86_64" not in requirement or platform.machine() == "x86_64":
            yield _package(requirement.partition(";")[0].strip())
    yield from (Item(name, version) for name in _OTHERS if (version := _version(name)))


def _package(requirement: str) -> Item:
    name, _extras, allowed = re.split(r"(\[.*\]|(?=[<>=])|$)", requirement, maxsplit=1)
    version = _version(name)
    if not version:
        purpose = _ONLY_FOR.get(name.replace("_", "-"))
        return Item(name, f"missing; only for {purpose}" if purpose else "missing", pip_install(requirement))
    if not _satisfies(version, allowed):
        return Item(name, f"{version}, outside {allowed}", pip_install(requirement))
    return Item(name, version)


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
