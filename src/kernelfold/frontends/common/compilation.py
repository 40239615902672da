"""The run of a front end that is under way. Numba's hooks take no context, so they find it here."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from kernelfold.compiler import abi
from kernelfold.compiler.markers import Purpose
from kernelfold.compiler.roles import Target
from kernelfold.frontends.common.function import JitFunction
from kernelfold.frontends.common.package import Package

#: Callees that were compiled for one flavour serve no other.
Flavour = tuple[Target, Purpose | None]


@dataclass
class Compilation:
    target: Target
    marked_for: Purpose | None = None
    #: The dispatchers of the callees that it has met.
    dispatchers: dict[JitFunction, Any] = field(default_factory=dict)
    kernel: JitFunction | None = None
    #: Whether `callees` can make Numba forget all of the user's code that it compiles.
    knows_callees: bool = False

    @property
    def flavour(self) -> Flavour:
        return self.target, self.marked_for


_thread = threading.local()


def under_way() -> Compilation | None:
    """It is None while a stock compiler runs, and while none does."""
    return getattr(_thread, "compilation", None)


@contextlib.contextmanager
def compiling_for(
    package: Package, target: Target, marked_for: Purpose | None = None
) -> Iterator[Compilation]:
    with package.compiler_lock, package.targeting(target, marked_for):
        outer, _thread.compilation = under_way(), Compilation(target, marked_for)
        try:
            yield _thread.compilation
        finally:
            _thread.compilation = outer


def capability(target: Target) -> tuple[int, int]:
    if target.machine != "nvidia":
        return abi.CAPABILITY
    return divmod(int("".join(filter(str.isdigit, target.arch))), 10)


@contextlib.contextmanager
def patched(owner: Any, name: str, value: Any) -> Iterator[None]:
    usual = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, usual)
