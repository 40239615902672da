"""The limits that a container or a cluster's job puts on this process, in cgroups of version 1 or 2."""

import math
from collections.abc import Iterator
from pathlib import Path

_ROOT = Path("/sys/fs/cgroup")
#: For each version: the files of the limit and of the use, and the key of the file cache that can be dropped.
_MEMORY = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def cores() -> Iterator[int]:
    """Yield each quota, in whole cores."""
    for group in _groups("cpu"):
        words = _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us") + _words(
            group / "cpu.cfs_period_us"
        )
        if len(words) == 2 and words[0].isdigit():
            yield math.ceil(int(words[0]) / int(words[1]))


def memory() -> Iterator[tuple[int, int]]:
    """Yield the bytes that are left under each limit, and the limit."""
    for group in _groups("memory"):
        for limit_file, use_file, cache_key in _MEMORY:
            limit, use = "".join(_words(group / limit_file)), "".join(_words(group / use_file))
            if limit.isdigit():
                statistics = _words(group / "memory.stat")
                cache = dict(zip(statistics[::2], statistics[1::2], strict=True)).get(cache_key, 0)
                yield max(int(limit) - int(use or 0) + int(cache), 0), int(limit)


def _groups(controller: str) -> Iterator[Path]:
    """Yield this process's group and those above it. A container may have its own mounted as the root."""
    for line in _read(Path("/proc/self/cgroup")).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (_ROOT / controllers / group for group in (own, *own.parents))


def _words(path: Path) -> list[str]:
    return _read(path).split()


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
