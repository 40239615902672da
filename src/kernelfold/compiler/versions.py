"""The versions that go into cache keys, found without importing what they describe."""

import functools
import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from kernelfold.layout import PACKAGE


@functools.cache
def installed(*prefixes: str) -> str:
    """Name and version of each installed distribution whose name starts with one of these."""
    return " ".join(sorted({name for name in _distributions() if name.startswith(prefixes)}))


@functools.cache
def _distributions() -> list[str]:
    # importlib.metadata takes longer to import than a stored-cache hit may take in all.
    found: list[str] = []
    for folder in sys.path:
        try:
            found += [
                name.lower() for name in os.listdir(folder) if name.endswith((".dist-info", ".egg-info"))
            ]
        except OSError:
            continue
    return [name.rpartition(".")[0] for name in found]


def of_files(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    """Return what stands for the version of tools that are no distribution.

    It changes when one is replaced.
    """
    return [(str(path), (status := path.stat()).st_size, status.st_mtime_ns) for path in paths]


@functools.cache
def own_code(*parts: str) -> str:
    """Return a digest of these files and folders of the package.

    Any edit to them may change what is compiled.
    """
    digest = hashlib.sha256()
    for part in parts:
        path = PACKAGE / part
        files = sorted(_sources(str(path))) if path.exists() else []
        if not files:
            # After a move, keys would silently stop covering this code, and stale binaries would run.
            raise FileNotFoundError(f"a cache key is to cover {path}, which has no source")
        for file in files:
            with open(file, "rb", buffering=0) as source:
                digest.update(source.read())
    return digest.hexdigest()[:16]


def _sources(path: str) -> Iterator[str]:
    """Every built program waits for this walk, so it makes no `Path`s and stays out of bytecode folders."""
    if path.endswith((".py", ".ll")):
        yield path
    elif os.path.isdir(path) and not path.endswith("__pycache__"):
        for name in os.listdir(path):
            yield from _sources(f"{path}/{name}")
