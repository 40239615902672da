"""What a plain install leaves out, and the one sentence that says how to get it.

kernelfold is on no package index, so a remedy names an extra's requirements and never `kernelfold[extra]`.
"""

import importlib.util
import shlex
import sys
from typing import Any

from kernelfold.errors import MissingExtra
from kernelfold.layout import CHECKOUT

#: The optional modules that kernelfold imports, and the extra of each.
_EXTRA_OF = {
    "fpzip": "cccl",
    "jinja2": "figures",
    "matplotlib": "figures",
    "numba_cuda_mlir": "mlir",
    "pandas": "figures",
    "submitit": "slurm",
}


def project() -> dict[str, Any]:
    """Return pyproject.toml's table.

    Of this checkout, which need not be installed, or else from the metadata.
    """
    # Every program imports this module, and these two are slow to import.
    import tomllib
    from importlib import metadata

    if CHECKOUT:
        return tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    fields = metadata.metadata("kernelfold")
    by_extra: dict[str, list[str]] = {}
    for line in fields.get_all("Requires-Dist", []):
        requirement, _, extra = line.partition("; extra == ")
        by_extra.setdefault(extra.strip("'\""), []).append(requirement)
    return {
        "version": fields["Version"],
        "requires-python": fields["Requires-Python"],
        "dependencies": by_extra.pop(""),
        "optional-dependencies": by_extra,
    }


def pip_install(*requirements: str) -> str:
    return shlex.join([sys.executable, "-m", "pip", "install", *requirements])


def command(extra: str) -> str:
    return pip_install(*project()["optional-dependencies"][extra])


def remedy(extra: str) -> str:
    return f"install kernelfold's extra `{extra}` with `{command(extra)}`"


def require(module: str, user: str) -> None:
    """Refuse now what `user`, such as an option, would fail to import only after its work."""
    if not importlib.util.find_spec(module):
        raise _missing(module, user)


def explained(error: ModuleNotFoundError, user: str) -> Exception:
    """Return what to raise in its place. That is the error itself unless an extra has the module."""
    package = (error.name or "").partition(".")[0]
    return _missing(package, user) if package in _EXTRA_OF else error


def missing_from_cuda(part: str) -> MissingExtra:
    return MissingExtra(f"NVIDIA's {part} cannot be found; {remedy('cuda')}, or set CUDA_HOME to a toolkit")


def _missing(module: str, user: str) -> MissingExtra:
    return MissingExtra(f"{user} needs {module}; {remedy(_EXTRA_OF[module])}")
