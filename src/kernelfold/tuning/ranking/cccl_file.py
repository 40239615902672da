"""Reading the SQLite files of NVIDIA's CCCL benchmark scripts."""

import contextlib
import functools
import math
import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from kernelfold import extras
from kernelfold.errors import UsageError
from kernelfold.text import Notify
from kernelfold.tuning.ranking.series import Series, tidy_value
from kernelfold.tuning.workloads import Point

_COLUMNS = ("ctk", "cccl", "gpu", "variant", "elapsed", "center", "bw", "samples")


def is_database(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def read_database(path: Path, notify: Notify) -> Iterator[Series]:
    failed = 0
    for benchmark, subbench, row in _rows(path):
        median = row["center"]
        if not isinstance(median, int | float) or not 0 < median < math.inf:
            failed += 1
            continue
        axes = sorted(
            (axis, tidy_value(str(value)))
            for axis, value in row.items()
            if axis not in _COLUMNS and value not in (None, "")
        )
        # Versions are part of the device, so that their results are never mixed.
        device = f"{row['gpu']}, CTK {row['ctk']}, CCCL {row['cccl']}"
        samples = functools.partial(_decompress, row["samples"], f"{path}: {benchmark} {row['variant']}")
        yield Series(path, benchmark, device, subbench, tuple(axes), str(row["variant"]), median, samples)
    if failed:
        notify(f"{path}: left out {failed} failed measurement(s)")


def space_sizes(path: Path) -> dict[tuple[str, Point], int]:
    """Return how many variants each benchmark has, from the list of ranges in CCCL's build folder."""
    try:
        lines = path.with_name("cccl_meta_bench.csv").read_text(errors="replace").splitlines()
    except OSError:
        return {}
    sizes: dict[tuple[str, Point], int] = {}
    for line in lines:
        if ranges := re.findall(r"=(-?\d+):(-?\d+):([1-9]\d*)", line):
            counts = ((int(end) - int(start)) // int(step) + 1 for start, end, step in ranges)
            sizes[line.partition(",")[0], ()] = math.prod(counts)
    return sizes


def _rows(path: Path) -> Iterator[tuple[str, str, dict[str, object]]]:
    try:
        with contextlib.closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
            for benchmark, subbench in database.execute("SELECT algorithm, bench FROM subbenches").fetchall():
                table = f"{benchmark}.{subbench}"
                # CCCL makes no table for a sub-benchmark without axes.
                if table not in tables:
                    continue
                cursor = database.execute('SELECT * FROM "{}"'.format(table.replace('"', '""')))
                names = [column[0] for column in cursor.description]
                if lacking := [name for name in _COLUMNS if name not in (*names, "elapsed", "bw")]:
                    raise sqlite3.DatabaseError(f"the table {table} has no column {', '.join(lacking)}")
                for row in cursor:
                    yield str(benchmark), str(subbench), dict(zip(names, row, strict=True))
    except sqlite3.Error as error:
        raise UsageError(f"{path}: {error}; give a cccl_meta_bench.db that CCCL's scripts wrote") from None


def _decompress(blob: object, owner: str) -> np.ndarray:
    extras.require("fpzip", "reading the samples in a CCCL database")
    import fpzip

    try:
        samples = np.sort(fpzip.decompress(blob).ravel().astype(float))
    except (fpzip.FpzipError, OverflowError, MemoryError, TypeError, ValueError):
        samples = np.empty(0)
    if not samples.size or not 0 < samples[0] <= samples[-1] < math.inf:
        raise UsageError(f"{owner}: the samples are missing or damaged; measure that variant again")
    return samples
