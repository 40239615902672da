"""Putting a stand-in in place when the program imports its library."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from kernelfold import environment
from kernelfold.errors import UsageError
from kernelfold.imports import after_import
from kernelfold.protocol.stand_ins import StandIns, require_cpu

_CUPYS_PACKAGES = ("cupy", "cupyx", "cupy_backends")
_watched: set[str] = set()


def watch_for(names: StandIns) -> None:
    if "cupy" in names and "cupy" not in _watched:
        if sys.modules.get("cupy"):
            raise UsageError("CuPy itself has been imported already; ask for its stand-in before that import")
        sys.meta_path.insert(0, _CupyFinder())
    if "torch" in names and "torch" not in _watched:
        after_import("torch", _adapt_torch)
    _watched.update(names)


class _CupyFinder:
    """It is also the loader of what it finds."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in _CUPYS_PACKAGES:
            return None
        if "." in name:
            from kernelfold.stand_ins import cupy

            if not cupy.has_module(name):
                return None
        return ModuleSpec(name, self, origin="kernelfold's stand-in", is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's plain module will do."""

    def exec_module(self, module: ModuleType) -> None:
        _refuse_on_a_gpu("cupy")
        from kernelfold.stand_ins import cupy

        cupy.fill(module)


def _adapt_torch(module: ModuleType) -> None:
    _refuse_on_a_gpu("torch")
    from kernelfold.stand_ins import torch

    torch.install()


def _refuse_on_a_gpu(name: str) -> None:
    """A program may give its child another machine than its own."""
    require_cpu((name,), environment.named_machine() or "cpu")
