"""Installed packages that extend Numba, such as by overloading an operator, which no kernel names.

No key can cover them, since Numba imports its plug-ins only once it compiles. So a unit notes them instead.
"""

import contextlib
import functools
import hashlib
import importlib.util
import sys
from pathlib import Path

from kernelfold.compiler.unit import Package
from kernelfold.frontends.common import extensions


def in_force() -> dict[str, Package]:
    """Return those that have registered anything, each with the files that have been imported of it."""
    found = {}
    for name in sorted(_registered()):
        from importlib.metadata import entry_points

        modules = [module for known, module in list(sys.modules.items()) if known.partition(".")[0] == name]
        paths = [Path(file) for module in modules if (file := vars(module).get("__file__"))]
        files = sorted(
            str(path.relative_to(home)) for path in paths for home in _homes(name) if home in path.parents
        )
        plugins = {entry.module.partition(".")[0] for entry in entry_points(group="numba_extensions")}
        found[name] = Package(files=files, digest=_digest(name, tuple(files)), is_plugin=name in plugins)
    return found


def are_current(noted: dict[str, Package], is_built: bool) -> bool:
    """A built program need not import what only compiling did."""
    registered = _registered()
    return registered <= noted.keys() and all(
        (is_built or package["is_plugin"] or name in registered)
        and _digest(name, tuple(package["files"])) == package["digest"]
        for name, package in noted.items()
    )


def _registered() -> set[str]:
    unnamed = [each for each in extensions.registered() if each.trigger is None]
    functions = [each.function for each in unnamed if not extensions.applies_everywhere(each)]
    return {function.__globals__["__name__"].partition(".")[0] for function in functions}


def _homes(name: str) -> list[Path]:
    """Return the folders that hold the package, without importing it."""
    with contextlib.suppress(ValueError):
        if spec := importlib.util.find_spec(name):
            return [Path(place).parent for place in spec.submodule_search_locations or [str(spec.origin)]]
    return []


@functools.cache
def _digest(name: str, files: tuple[str, ...]) -> str:
    hashed = hashlib.sha256()
    for path in filter(Path.is_file, (home / file for home in _homes(name) for file in files)):
        with open(path, "rb") as file:
            # A compiled library may be huge, but starts with its build ID, which is a digest of the rest.
            hashed.update(file.read(-1 if path.suffix == ".py" else 1 << 20) + b"%d" % path.stat().st_size)
    return hashed.hexdigest()
