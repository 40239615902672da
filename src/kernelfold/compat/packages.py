"""The packages that this process has taken over."""

from collections.abc import Callable

from kernelfold.frontends.common.package import Package

taken: list[Package] = []
_watchers: list[Callable[[Package], None]] = []


def add(package: Package) -> None:
    taken.append(package)
    for watch in _watchers:
        watch(package)


def for_each(watch: Callable[[Package], None]) -> None:
    """Call it for each of them, and for each that is taken over later."""
    _watchers.append(watch)
    for package in taken:
        watch(package)
