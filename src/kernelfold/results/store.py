"""Where records live: `records/<sweep>/<machine>-<benchmark>-<mode>[-<suffix>]/<id>.json`.

Every run has a file of its own, so that writers never meet and need no lock.
"""

import functools
import os
import time
from collections.abc import Iterator
from pathlib import Path

from kernelfold.files import safe_name, write_text
from kernelfold.results.record import Record
from kernelfold.text import warn


def new_sweep_id() -> str:
    """The name sorts by start time (UTC), and no spreadsheet takes it for a number or a date."""
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(seconds))
    return f"s{stamp}-{nanoseconds // 10**6:03d}{os.urandom(2).hex()}"


def sweep_dir(results_dir: Path, sweep: str) -> Path:
    return Path(results_dir, "records", sweep)


def sweep_ids(results_dir: Path) -> list[str]:
    """Return them oldest first."""
    return _folders(Path(results_dir, "records"))


def record_path(results_dir: Path, record: Record) -> Path:
    folder = _stem_dir(
        results_dir, record.sweep, record.machine, record.benchmark, record.mode, record.suffix
    )
    return folder / f"{safe_name(record.id)}.json"


@functools.lru_cache
def _stem_dir(results_dir: Path, sweep: str, *parts: str) -> Path:
    return sweep_dir(results_dir, sweep) / "-".join(safe_name(part) for part in parts if part)


def save_record(results_dir: Path, record: Record) -> None:
    write_text(record_path(results_dir, record), record.to_json())


def stems(results_dir: Path, sweep: str) -> list[str]:
    """Return the starts of the names of the CSV files to which this sweep contributes."""
    return _folders(sweep_dir(results_dir, sweep))


def record_files(results_dir: Path, sweep: str, stem: str) -> list[str]:
    folder = sweep_dir(results_dir, sweep) / stem
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [f"{folder}/{name}" for name in sorted(names) if name.endswith(".json") and name[0] != "."]


def read_record(path: str | Path) -> Record | None:
    """Return None if there is no such record, or a power cut damaged it: that run counts as not made."""
    try:
        with open(path, "rb") as file:
            return Record.from_json(file.read(), path)
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        warn(f"ignoring the damaged record {path} ({error})")
        return None


def iter_records(results_dir: Path, sweep: str | None = None, *, untimed: bool = False) -> Iterator[Record]:
    """Yield the timed runs of one sweep or of all, one at a time; with `untimed`, the checking runs too."""
    for one in sweep_ids(results_dir) if sweep is None else [sweep]:
        for stem in stems(results_dir, one):
            for path in record_files(results_dir, one, stem):
                record = read_record(path)
                if record is not None and (record.timed or untimed):
                    yield record


def load_records(results_dir: Path, sweep: str | None = None, *, untimed: bool = False) -> list[Record]:
    """Return `iter_records` as a list, in the order in which the runs started."""
    records = iter_records(results_dir, sweep, untimed=untimed)
    return sorted(records, key=lambda record: (record.sweep, record.started))


def _folders(parent: Path) -> list[str]:
    try:
        with os.scandir(parent) as entries:
            return sorted(entry.name for entry in entries if entry.is_dir() and entry.name[0] != ".")
    except (FileNotFoundError, NotADirectoryError):
        return []
