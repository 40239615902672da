"""The CSV files. Each is written again, whole, from the records of every sweep that contributes to it."""

import contextlib
import csv
import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

from kernelfold.files import write_atomically
from kernelfold.measure.pairs import kernel_times
from kernelfold.protocol.columns import (
    ARGUMENTS,
    BACKGROUND,
    BASELINES,
    CACHING,
    COLUMNS,
    COMPARED,
    FOLDED,
    LISTING,
    LOAD,
    PAIRS,
    PROFILE,
    REMARKS,
    SAMPLES,
    SANITIZED,
    WHICH_RUN,
)
from kernelfold.protocol.modes import SPELLINGS
from kernelfold.results import store
from kernelfold.results.cells import safe_cell
from kernelfold.results.record import CsvRow, Record
from kernelfold.variables import SWITCH_COLUMNS

_ENDINGS = {"direct": "direct", "profiler": "profiler", "metrics": "profiler-metrics"}


def _which_run(record: Record) -> CsvRow:
    return {
        "Benchmark": record.benchmark,
        "Input": record.input,
        "Compile": record.mode,
        **{column: record.switches.get(column, False) for column in SWITCH_COLUMNS.values()},
        "repeat": record.repeat if record.timed or record.paired_against else None,
        "Sweep": record.sweep,
        "Machine": record.machine,
        "Device": record.device,
        "Status": record.status,
        "Suffix": record.suffix,
        "Settings": json.dumps(record.settings, sort_keys=True, ensure_ascii=False),
        **record.settings,
        **({LISTING: record.listing} if record.listing else {}),
    }


def result_rows(record: Record) -> Iterator[CsvRow]:
    """Yield a timed run's rows in its results file: one, or under a profiler one a launch."""
    if not record.timed:
        return
    row = _which_run(record) | {
        "Ctime": record.ctime,
        "ExeSize": record.exe_size,
        "ExeTime": record.exe_time,
        "KernelTime": record.kernel_time,
        "JitTime": record.jit_time,
        "Launches": record.launches,
        "Verified": record.verified,
        "Reason": record.reason,
        "Notes": "; ".join(record.warnings + record.remarks),
        "Threads": record.threads,
    }
    if record.baselines is not None:
        row[BASELINES] = json.dumps(record.baselines, sort_keys=True, ensure_ascii=False)
    optional = {COMPARED: record.compared, ARGUMENTS: record.arguments, LOAD: record.other_load}
    optional |= {BACKGROUND: record.background_time, FOLDED: record.folded_time, SANITIZED: record.sanitized}
    optional[REMARKS] = "; ".join(record.remarks)
    row |= {column: value for column, value in optional.items() if value not in ("", None)}
    if record.profmode == "direct":
        yield row
        return
    row |= dict.fromkeys(PROFILE)
    for launch in record.profile or [{}]:
        yield row | launch


def _caching_rows(record: Record) -> Iterator[CsvRow]:
    if record.timed and record.status == "ok" and SPELLINGS[record.mode].has_switches:
        row = _which_run(record) | {
            "CacheSizeObj": record.cache_size_obj,
            "CacheSizeBC": record.cache_size_bc,
        }
        for binary in record.specializations:
            counts = {"NumExecs": binary.get("execs"), "NumHits": binary.get("hits")}
            yield row | counts | {"HashValue": binary.get("hash"), "Name": binary.get("kernel")}


def _sample_rows(record: Record) -> Iterator[CsvRow]:
    if record.status != "ok" or record.profmode != "direct":
        return
    for name, samples in record.samples.items():
        library = bool(samples.get("library"))
        if record.timed or library:
            work = {"Flops": samples.get("flops"), "Bytes": samples.get("bytes")}
            row = _which_run(record) | work | {"Name": name, "Library": library}
            for index, seconds in enumerate(samples["times"]):
                yield row | {"Sample": index, "Time": seconds}


def _pair_rows(record: Record) -> Iterator[CsvRow]:
    """Yield a row for each pair, and one for a series or a process that has none."""
    if not record.paired_against:
        return
    row = _which_run(record) | {
        "Reason": record.reason,
        "Notes": "; ".join(record.notes),
        "Threads": record.threads,
        LOAD: record.other_load,
        "Paired against": record.paired_against,
        "Stopping rule": "sequential" if record.is_sequential else "fixed",
    }
    if not record.pairs:
        yield row
    kernels = kernel_times(record.pairs)
    for number, series in enumerate(record.pairs):
        times = kernels.get(series["kernel"]) if series["pairs"] else None
        described = row | {
            "Name": series["kernel"],
            "Kernel speedup": times and round(times.speedup, 5),
            "Series number": number,
            "Launches": series["launches"],
            "Series time": series["seconds"],
            "How paired": "replayed" if series["is_replayed"] else "alternated",
        }
        if not series["pairs"]:
            yield described
        for baseline, variant in series["pairs"]:
            yield described | {"Baseline time": baseline, "Variant time": variant}


_KINDS: dict[str, tuple[tuple[str, ...], Callable[[Record], Iterator[CsvRow]]]] = {
    "results": (COLUMNS, result_rows),
    "caching": (CACHING + WHICH_RUN, _caching_rows),
    "samples": (WHICH_RUN + SAMPLES, _sample_rows),
    "pairs": (WHICH_RUN + PAIRS, _pair_rows),
}


def write_views(results_dir: Path, sweep: str | None = None) -> list[Path]:
    """Bring up to date the files that one sweep, or any, contributes to, and return them."""
    results_dir = Path(results_dir)
    sweeps = store.sweep_ids(results_dir) if sweep is None else [sweep]
    written: list[Path] = []
    for stem in sorted({stem for one in sweeps for stem in store.stems(results_dir, one)}):
        # Another driver may add records meanwhile, and rename its file into place before ours. Whoever
        # renames last sees those records afterwards and goes round again, so nothing needs a lock.
        seen: list[str] = []
        paths: list[Path] = []
        for _ in range(5):
            listed = store.sweep_ids(results_dir)
            files = [path for one in listed for path in store.record_files(results_dir, one, stem)]
            if files == seen:
                break
            seen, paths = files, _write_stem(results_dir, stem, files, set(listed))
        written += paths
    return written


def _write_stem(results_dir: Path, stem: str, files: list[str], sweeps: set[str]) -> list[Path]:
    """Make two passes, one for the columns and one for the rows, so that only one record is in memory."""
    columns: dict[tuple[str, str], dict[str, Any]] = {}
    sources: dict[tuple[str, str], list[str]] = {}
    for path in files:
        record = store.read_record(path)
        if record is None:
            continue
        for kind, (first_columns, rows) in _KINDS.items():
            first = next(rows(record), None)
            if first is None and not (kind == "caching" and record.timed):
                continue
            names = columns.setdefault((kind, record.profmode), dict.fromkeys(first_columns))
            for row in [first or {}, *(record.profile if kind == "results" else ())]:
                names.update(row)
            if first is not None:
                sources.setdefault((kind, record.profmode), []).append(path)

    written = []
    for (kind, profmode), names in columns.items():
        view = results_dir / f"{stem}-{kind}-{_ENDINGS[profmode]}.csv"
        header, kept = _rows_without_records(view, _KINDS[kind][0], sweeps)
        names = dict.fromkeys([*header, *names]) if kept else names
        with _keeping_edits(view) as file:
            writer = csv.writer(_UnixLines(file))
            writer.writerow(_cells(names))
            writer.writerows([row.get(name) for name in names] for row in kept)
            for record in filter(None, map(store.read_record, sources.get((kind, profmode), []))):
                writer.writerows(_cells(map(row.get, names)) for row in _KINDS[kind][1](record))
        written.append(view)
    return written


@contextlib.contextmanager
def _keeping_edits(view: Path) -> Iterator[TextIO]:
    """Yield the view's next version. If the present one is not as a driver left it, it is kept too."""
    ledger = view.with_name("records") / ".views"
    with write_atomically(view) as file:
        yield file
        file.flush()
        new, known = Path(file.name), ledger.read_text().split() if ledger.exists() else []
        if (written := _digest(new)) not in known:
            with open(ledger, "a") as lines:
                print(written, file=lines)
        # A folder from an earlier release has no ledger, and there a view that only grows is unedited.
        if (
            view.exists()
            and (present := _digest(view)) not in known
            and present != _digest(new, view.stat().st_size)
        ):
            _set_aside(view, "somebody has edited")


def _digest(path: Path, size: int | None = None) -> str:
    digest, left = hashlib.sha256(), path.stat().st_size if size is None else size
    with open(path, "rb") as file:
        while block := file.read(min(left, 1 << 20)):
            digest.update(block)
            left -= len(block)
    return digest.hexdigest()[:16]


def _set_aside(view: Path, why: str) -> None:
    aside = view.with_name(f"{view.name}.{store.new_sweep_id()}.bak")
    os.replace(view, aside)
    print(f"kernelfold: {why} {view}; it is kept as {aside.name}", file=sys.stderr)


class _UnixLines:
    """Told to end its lines with LF, the csv module would leave a cell with a CR in it unquoted."""

    def __init__(self, file: TextIO) -> None:
        self.file = file

    def write(self, row: str) -> None:
        self.file.write(row[:-2] + "\n")


def _cells(values: Iterable[Any]) -> list[Any]:
    return [safe_cell(value) if type(value) is str else value for value in values]


def _rows_without_records(
    view: Path, ours: tuple[str, ...], sweeps: set[str]
) -> tuple[list[str], list[CsvRow]]:
    """Return what rewriting the view would lose: rows copied without their records, or a stranger's file."""
    try:
        with open(view, encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file)
            header = next(reader, [])
            if tuple(header[: len(ours)]) == ours:
                at = header.index("Sweep")
                orphans = (row for row in reader if len(row) > at and row[at] not in sweeps)
                return header, [dict(zip(header, row, strict=False)) for row in orphans]
    except FileNotFoundError:
        return [], []
    except (UnicodeDecodeError, csv.Error):
        pass
    _set_aside(view, "another program wrote")
    return [], []
