"""The versions that go into cache keys, found without importing what they describe."""

import functools
import hashlib
import os
import sys
from collections.abc import Iterable
from pathlib import Path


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
    """Stands for the version of tools that are no distribution. It changes when one is replaced."""
    return [(str(path), (status := path.stat()).st_size, status.st_mtime_ns) for path in paths]


@functools.cache
def own_code(*parts: str) -> str:
    """A digest of these files and folders of the runtime: any edit to them may change what is compiled."""
    digest = hashlib.sha256()
    for part in parts:
        path = Path(__file__).parent / part
        listed = sorted(path.rglob("*")) if path.is_dir() else [path]
        files = [file for file in listed if file.suffix in (".py", ".ll") and file.is_file()]
        if not files:
            # After a move, keys would silently stop covering this code, and stale binaries would run.
            raise FileNotFoundError(f"a cache key is to cover {path}, which has no source")
        for file in files:
            digest.update(file.read_bytes())
    return digest.hexdigest()[:16]
