"""Numba's performance warnings, which are given only to those who ask for them."""

import warnings

from kernelfold import environment
from kernelfold.frontends.common.package import Package
from kernelfold.user_code import users_frame

#: Numba's setting for each of its performance warnings, and some words of it.
_ADVICE = {"CUDA_LOW_OCCUPANCY_WARNINGS": "low occupancy", "CUDA_WARN_ON_IMPLICIT_COPY": "copy overhead"}


def unwanted_advice() -> list[str]:
    """Return a pattern for each warning that the user has not asked for by its variable."""
    return [f".*{text}" for setting, text in _ADVICE.items() if not environment.sets_for_numba(setting)]


def silence_advice(package: Package) -> None:
    """A user's own filter of warnings comes first."""
    for pattern in unwanted_advice():
        warnings.filterwarnings("ignore", pattern, package.PerformanceWarning, append=True)


def advise(package: Package, setting: str, message: str) -> None:
    """Give one of Numba's performance warnings, unless its setting is off."""
    if getattr(package.config, setting) and not package.config.DISABLE_PERFORMANCE_WARNINGS:
        warnings.warn(package.PerformanceWarning(message), stacklevel=users_frame()[1])
