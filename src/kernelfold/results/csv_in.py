"""Reading one CSV file, of ours or of upstream's, back into a record for each process."""

import operator
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import NamedTuple

from kernelfold.errors import UsageError
from kernelfold.files import parse_json
from kernelfold.protocol.columns import (
    ARGUMENTS,
    BACKGROUND,
    BASELINES,
    COMPARED,
    FOLDED,
    LISTING,
    LOAD,
    PAIRS,
    REMARKS,
    RESERVED_COLUMNS,
    SANITIZED,
    WHICH_RUN,
)
from kernelfold.protocol.modes import JIT, MODES, SPELLINGS
from kernelfold.protocol.pairing import Series
from kernelfold.protocol.report import KernelTotals, SampleSet
from kernelfold.results.cells import plain_cell
from kernelfold.results.record import STATUSES, Record
from kernelfold.results.sheet import SheetFile
from kernelfold.text import warn
from kernelfold.variables import MACHINES, SWITCH_COLUMNS

#: Only a file with no column Suffix needs the one in its name, and the files of our own modes all have it.
_MODES_IN_NAMES = [spelling for spelling, mode in SPELLINGS.items() if mode.is_upstream]
_FILE_NAME = re.compile(
    rf"(?P<machine>{'|'.join(MACHINES)})-.*?(?:-(?:{'|'.join(_MODES_IN_NAMES)})-(?P<suffix>.*))?"
    r"-(?P<kind>results|caching|samples|pairs)(?P<ending>|-direct|-profiler|-profiler-metrics)\.csv",
    re.IGNORECASE,
)
_PROFMODES = {"": "direct", "-direct": "direct", "-profiler": "profiler", "-profiler-metrics": "metrics"}

#: Columns that describe a whole process, with the field of its record that each fills.
_MEASURES = {
    "ExeTime": "exe_time",
    "KernelTime": "kernel_time",
    "JitTime": "jit_time",
    BACKGROUND: "background_time",
    FOLDED: "folded_time",
    "Ctime": "ctime",
    "Launches": "launches",
    "CacheSizeObj": "cache_size_obj",
    "Threads": "threads",
    "repeat": "repeat",
    LOAD: "other_load",
}
_REQUIRED = {
    "direct": ("Compile", "ExeTime"),
    "profiler": ("Compile", "Name", "Duration", "repeat"),
    "metrics": ("Compile", "Name", "repeat"),
    "caching": ("CacheSizeObj",),
    "samples": ("Compile", "Name", "Time"),
    "pairs": ("Compile", "Sweep", "repeat", *PAIRS[PAIRS.index("Paired against") :]),
}
#: These numeric columns of nvprof and rocprof are no counters.
_BOOKKEEPING = re.compile(
    r"|Unnamed.*|Index|Start|Context|Stream|Correlation_ID|(Grid|Block) [XYZ]|[pt]id|sig|obj|"
    r"(gpu|queue)-(id|index)|(Dispatch|Begin|End|Complete|Duration)Ns|Folded|Missing|Kernel(Name)?"
)
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]*")


class FileName(NamedTuple):
    machine: str
    suffix: str
    #: "direct", "profiler" or "metrics" for results, and otherwise "caching", "samples" or "pairs".
    kind: str
    profmode: str = "direct"


def parse_name(path: Path) -> FileName | None:
    """Return what a file's name says under our naming, or upstream's old or new one, or else None."""
    match = _FILE_NAME.fullmatch(path.name)
    if not match:
        return None
    kind, profmode = match["kind"].lower(), _PROFMODES[match["ending"].lower()]
    return FileName(
        match["machine"].lower(), match["suffix"] or "", profmode if kind == "results" else kind, profmode
    )


def read_runs(path: Path, name: FileName) -> list[Record]:
    return _Reader(path, name).read()


class _Reader:
    def __init__(self, path: Path, name: FileName) -> None:
        self.name = name
        numeric = (*_MEASURES, "ExeSize", "Duration", "Time", "Series time", "Baseline time", "Variant time")
        known = RESERVED_COLUMNS | {BASELINES, COMPARED, SANITIZED, ARGUMENTS, BACKGROUND, FOLDED, *PAIRS}
        known |= {LISTING, REMARKS}
        self.sheet = SheetFile(path, ("Benchmark", "Input"), known, numeric)
        self.at = self.sheet.columns
        self.file_time = path.stat().st_mtime_ns
        #: Launches that had a value, for each kernel's totals and each counter.
        self._counted: Counter[tuple[int, str]] = Counter()
        self._series: dict[tuple[int, float | None], Series] = {}
        others = [column for column in self.at if column not in known]
        # Without our own columns, Device is nvprof's, which upstream's direct runs lack.
        self.names_device = name.kind == "direct" or bool({"Sweep", "Machine", "Status"} & self.at.keys())
        self.counters = [column for column in others if not _BOOKKEEPING.fullmatch(column)]
        # Without our Settings column, a setting is known by its capitals. Counters have those too.
        guess = "Settings" not in self.at and name.kind != "metrics"
        self.variables = [column for column in others if guess and _VARIABLE.fullmatch(column)]

    def read(self) -> list[Record]:
        if not self.sheet.header:
            return []
        self._require(_REQUIRED[self.name.kind])
        if self.name.kind == "direct":
            return list(filter(None, map(self._run, self.sheet.rows())))
        absorb: dict[str, Callable[[Record, list[str]], None]] = {
            "profiler": self._launch,
            "metrics": self._counted_launch,
            "samples": self._sample,
            "pairs": self._pair,
            "caching": lambda run, row: None,
        }
        runs = self._gather(absorb[self.name.kind])
        if self.name.kind == "profiler" and (cut := sum(not self._total(run) for run in runs)):
            problem = f"{self.sheet.path} lacks some launches of {cut} of its {len(runs)} runs"
            warn(f"{problem}; KernelTime stands in for their sum")
        return runs

    def _gather(self, absorb: Callable[[Record, list[str]], None]) -> list[Record]:
        """Hand each row to its process, in whatever order the rows come."""
        # Where no sweep is named, only its time tells a process from one of another sweep in a joined file.
        by_time = "Sweep" not in self.at
        columns = [*WHICH_RUN, *self.variables]
        if by_time:
            columns.append("ExeTime")
        if not self.names_device:
            columns.remove("Device")
        identity = operator.itemgetter(*(self.at[column] for column in columns if column in self.at))
        runs: dict[Hashable, Record] = {}
        as_spelt: dict[Hashable, Record | None] = {}

        def process(run: Record | None) -> Record | None:
            if run is None:
                return None
            which = run.case, run.variant, run.sweep, run.repeat, run.status, by_time and run.exe_time
            return runs.setdefault(which, run)

        last, run = None, None
        for row in self.sheet.rows():
            key = identity(row)
            if key != last:
                if key not in as_spelt:
                    as_spelt[key] = process(self._run(row))
                last, run = key, as_spelt[key]
            if run and run.status == "ok":
                absorb(run, row)
        return list(runs.values())

    def _total(self, run: Record) -> bool:
        """Under a profiler, kernel time is the sum of the launches, and process time means nothing.

        Return False if rows are missing, as past a spreadsheet's last. The run then keeps its stated totals.
        """
        run.exe_time = None
        rows = sum(kernel["launches"] for kernel in run.kernels.values())
        if run.profiler and run.launches and rows < run.launches:
            return False
        times = [kernel["time"] for kernel in run.kernels.values()]
        run.kernel_time = sum(filter(None, times)) if times and None not in times else None
        run.launches = rows
        return True

    def _text(self, row: list[str], column: str) -> str:
        return plain_cell(row[self.at[column]].strip()) if column in self.at else ""

    def _number(self, row: list[str], column: str) -> float | None:
        value = self.sheet.number(row[self.at[column]], column) if column in self.at else None
        if value is not None and value < 0:
            raise self.sheet.error(f"{column} is negative ({value:g}); correct it, or leave it empty")
        return value

    def _flag(self, row: list[str], column: str) -> bool:
        return self.sheet.boolean(self._text(row, column), column)

    def _run(self, row: list[str]) -> Record | None:
        """Return None for an empty row, and for the header again where files were joined."""
        benchmark, input_name = self._text(row, "Benchmark"), self._text(row, "Input")
        has_mode = self._text(row, "Compile").lower() in SPELLINGS
        is_header = (benchmark, input_name) == ("Benchmark", "Input") and not has_mode
        if is_header or not any(cell.strip() for cell in row):
            return None
        if not benchmark:
            raise self.sheet.error("Benchmark is empty; fill it in, or delete the row")
        status = self._text(row, "Status").lower() or "ok"
        if status not in STATUSES:
            raise self.sheet.error(f"Status is {status!r}; it must be one of {', '.join(STATUSES)}")
        mode = self._text(row, "Compile").lower() if "Compile" in self.at else JIT.upstream_name
        if mode not in SPELLINGS:
            raise self.sheet.error(f"Compile is {mode!r}; it must be one of {', '.join(MODES)}")
        switches = SWITCH_COLUMNS.values() if SPELLINGS[mode].has_switches else ()
        self._require(switches)
        sweep, remarks = self._text(row, "Sweep"), self._text(row, REMARKS)
        warnings = self._text(row, "Notes").removesuffix(remarks).removesuffix("; ")
        run = Record(
            sweep=sweep or self.sheet.path.name,
            id="",
            benchmark=benchmark,
            input=input_name,
            mode=mode,
            machine=self._text(row, "Machine").lower() or self.name.machine,
            profmode=self.name.profmode,
            switches={column: self._flag(row, column) for column in switches},
            settings=self._settings(row),
            suffix=self._text(row, "Suffix") if "Suffix" in self.at else self.name.suffix,
            status=status,
            reason=self._text(row, "Reason"),
            verified=self._text(row, "Verified"),
            compared=self._text(row, COMPARED),
            sanitized=self._text(row, SANITIZED),
            device=self._text(row, "Device") if self.names_device else "",
            provenance={} if sweep else {"file_time": self.file_time},
            baselines=self._baselines(row),
            profiler=self._text(row, "Profiler"),
            notes=list(filter(None, [warnings, remarks])),
            remarks=list(filter(None, [remarks])),
            listing=self._text(row, LISTING),
            arguments=self._text(row, ARGUMENTS),
            paired_against=self._text(row, "Paired against"),
            is_sequential=self._text(row, "Stopping rule").lower() == "sequential",
        )
        for column, attribute in _MEASURES.items():
            if status == "ok" or column in ("repeat", "Threads"):
                setattr(run, attribute, self._number(row, column))
        return run

    def _require(self, columns: Iterable[str]) -> None:
        for column in columns:
            if column not in self.at:
                raise UsageError(f"{self.sheet.path}: there is no column {column}; restore it")

    def _settings(self, row: list[str]) -> dict[str, str]:
        if "Settings" not in self.at:
            return {column: value for column in self.variables if (value := self._text(row, column))}
        text = self._text(row, "Settings") or "{}"
        try:
            return _as_settings(parse_json(text))
        except (ValueError, AttributeError):
            raise self.sheet.error(f'Settings is {text!r}; write JSON such as {{"BLOCK": "128"}}') from None

    def _baselines(self, row: list[str]) -> list[dict[str, str]] | None:
        text = self._text(row, BASELINES)
        try:
            return list(map(_as_settings, parse_json(text))) if text else None
        except (ValueError, AttributeError, TypeError):
            raise self.sheet.error(
                f'{BASELINES} is {text!r}; write JSON such as [{{"BLOCK": "128"}}], or leave it empty'
            ) from None

    def _kernel(self, run: Record, cell: str) -> KernelTotals | None:
        """Return None for the row of a copy, and for a run's only row if it has no launches."""
        name = plain_cell(cell.strip())
        if not name or name.startswith("[CUDA "):
            return None
        return run.kernels.setdefault(name, KernelTotals(launches=0, time=0.0, counters={}))

    def _launch(self, run: Record, row: list[str]) -> None:
        name = row[self.at["Name"]]
        if kernel := run.kernels.get(name) or self._kernel(run, name):
            nanoseconds, seconds = self._number(row, "Duration"), kernel["time"]
            kernel["launches"] += 1
            kernel["time"] = None if nanoseconds is None or seconds is None else seconds + nanoseconds / 1e9

    def _counted_launch(self, run: Record, row: list[str]) -> None:
        kernel = self._kernel(run, row[self.at["Name"]])
        if not kernel:
            return
        kernel["launches"] += 1
        kernel["time"] = None
        means = kernel["counters"]
        for column in ("Flops", "Bytes", *self.counters):
            if column in run.settings or column not in self.at:
                continue
            try:
                value = self.sheet.number(row[self.at[column]], column)
            except UsageError:
                continue  # Profilers add columns of text.
            mean = means.setdefault(column, None) or 0.0
            if value is not None:
                self._counted[id(kernel), column] += 1
                means[column] = mean + (value - mean) / self._counted[id(kernel), column]

    def _sample(self, run: Record, row: list[str]) -> None:
        name = self._text(row, "Name")
        if name not in run.samples:
            run.samples[name] = SampleSet(
                times=[],
                flops=self._number(row, "Flops"),
                bytes=self._number(row, "Bytes"),
                library=self._flag(row, "Library"),
            )
        if seconds := self._number(row, "Time"):
            run.samples[name]["times"].append(seconds)

    def _pair(self, run: Record, row: list[str]) -> None:
        key = id(run), self._number(row, "Series number")
        if key not in self._series:
            self._series[key] = Series(
                kernel=self._text(row, "Name"),
                launches=int(self._number(row, "Launches") or 0),
                seconds=self._number(row, "Series time") or 0.0,
                is_replayed=self._text(row, "How paired").lower() == "replayed",
                pairs=[],
            )
            run.pairs.append(self._series[key])
        baseline, variant = self._number(row, "Baseline time"), self._number(row, "Variant time")
        if baseline and variant:
            self._series[key]["pairs"].append([baseline, variant])


def _as_settings(parsed: dict[str, object]) -> dict[str, str]:
    return {name: str(value) for name, value in parsed.items()}
