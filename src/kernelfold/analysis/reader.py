"""One CSV file of ours or of upstream's, reduced to a `Run` per process while it is read."""

import json
import operator
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from kernelfold.analysis.runs import Case, Kernel, Run, Sampled, Sweep, Variant, natural
from kernelfold.analysis.spreadsheet import Sheet
from kernelfold.errors import UsageError
from kernelfold.results import RESERVED_COLUMNS, STATUSES, plain_cell
from kernelfold.variables import MACHINES, MODE_ALIASES, MODES, SWITCH_COLUMNS

_FILE_NAME = re.compile(
    rf"(?P<machine>{'|'.join(MACHINES)})-.*?(?:-(?:aot|jit|numba|proteus|jitify)-(?P<suffix>.*))?"
    r"-(?P<kind>results|caching|samples)(?P<ending>|-direct|-profiler|-profiler-metrics)\.csv",
    re.IGNORECASE,
)
_PROFMODES = {"": "direct", "-direct": "direct", "-profiler": "profiler", "-profiler-metrics": "metrics"}

#: The numbers that belong to a whole process, and where they go.
_MEASURES = {
    "ExeTime": "exe_time",
    "KernelTime": "kernel_time",
    "JitTime": "jit_time",
    "Ctime": "ctime",
    "Launches": "launches",
    "CacheSizeObj": "cache_size",
    "Threads": "threads",
    "repeat": "repeat",
}
_WHICH_PROCESS = (
    *("Benchmark", "Input", "Compile", *SWITCH_COLUMNS.values(), "repeat"),
    *("Sweep", "Machine", "Device", "Status", "Suffix", "Settings"),
)
_REQUIRED = {
    "direct": ("Compile", "ExeTime"),
    "profiler": ("Compile", "Name", "Duration", "repeat"),
    "metrics": ("Compile", "Name", "repeat"),
    "caching": ("CacheSizeObj",),
    "samples": ("Compile", "Name", "Time"),
}
#: Numeric columns of nvprof and rocprof that are no counters.
_BOOKKEEPING = re.compile(
    r"|Unnamed.*|Index|Start|Context|Stream|Correlation_ID|(Grid|Block) [XYZ]|[pt]id|sig|obj|"
    r"(gpu|queue)-(id|index)|(Dispatch|Begin|End|Complete|Duration)Ns|Folded|Missing|Kernel(Name)?"
)
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]*")


class FileName(NamedTuple):
    machine: str
    suffix: str
    #: "direct", "profiler" or "metrics" for results; else "caching" or "samples".
    kind: str


def parse_name(path: Path) -> FileName | None:
    """What a file's name says under our naming, or upstream's old or new one. None for any other file."""
    match = _FILE_NAME.fullmatch(path.name)
    if not match:
        return None
    kind = match["kind"].lower()
    kind = _PROFMODES[match["ending"].lower()] if kind == "results" else kind
    return FileName(match["machine"].lower(), match["suffix"] or "", kind)


def read_runs(path: Path, name: FileName) -> list[Run]:
    return _Reader(path, name).read()


class _Reader:
    def __init__(self, path: Path, name: FileName) -> None:
        self.name = name
        numeric = (*_MEASURES, "ExeSize", "Duration", "Time")
        self.sheet = Sheet(path, ("Benchmark", "Input"), RESERVED_COLUMNS, numeric)
        self.at = self.sheet.columns
        self.file_sweep = Sweep(False, (path.stat().st_mtime_ns,), path.name)
        others = [column for column in self.at if column not in RESERVED_COLUMNS]
        # Without our own columns, Device is nvprof's, which upstream's direct runs lack.
        self.names_device = name.kind == "direct" or bool({"Sweep", "Machine", "Status"} & self.at.keys())
        self.counters = [column for column in others if not _BOOKKEEPING.fullmatch(column)]
        # Without our Settings column, a setting is known by its capitals. Counters have those too.
        guess = "Settings" not in self.at and name.kind != "metrics"
        self.variables = [column for column in others if guess and _VARIABLE.fullmatch(column)]

    def read(self) -> list[Run]:
        if not self.sheet.header:
            return []
        self._require(_REQUIRED[self.name.kind])
        if self.name.kind == "direct":
            return list(filter(None, map(self._run, self.sheet.rows())))
        absorb: dict[str, Callable[[Run, list[str]], None]] = {
            "profiler": self._launch,
            "metrics": self._counted_launch,
            "samples": self._sample,
            "caching": lambda run, row: None,
        }
        runs = self._gather(absorb[self.name.kind])
        if self.name.kind == "profiler" and (cut := sum(not self._total(run) for run in runs)):
            problem = f"{self.sheet.path} lacks some launches of {cut} of its {len(runs)} runs"
            print(f"kernelfold: warning: {problem}; KernelTime stands in for their sum", file=sys.stderr)
        return runs

    def _gather(self, absorb: Callable[[Run, list[str]], None]) -> list[Run]:
        """Hand each row to its process, in whatever order the rows come."""
        # Where no sweep is named, only its time tells a process from one of another sweep in a joined file.
        timed = "Sweep" not in self.at
        columns = [*_WHICH_PROCESS, *self.variables, *["ExeTime"] * timed]
        if not self.names_device:
            columns.remove("Device")
        identity = operator.itemgetter(*(self.at[column] for column in columns if column in self.at))
        runs: dict[tuple, Run] = {}
        as_spelt: dict[tuple, Run | None] = {}

        def process(run: Run | None) -> Run | None:
            if run is None:
                return None
            which = run.case, run.variant, run.sweep, run.repeat, run.status, timed and run.exe_time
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

    def _total(self, run: Run) -> bool:
        """Under a profiler, kernel time is the sum of the launches, and process time means nothing.

        False if rows are missing, as past a spreadsheet's last. The run then keeps its stated totals.
        """
        run.exe_time = None
        rows = sum(kernel.launches for kernel in run.kernels.values())
        if run.profiler and run.launches and rows < run.launches:
            return False
        times = [kernel.seconds for kernel in run.kernels.values()]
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

    def _run(self, row: list[str]) -> Run | None:
        """None for an empty row, and for the header again where files were joined."""
        benchmark, input_name = self._text(row, "Benchmark"), self._text(row, "Input")
        if (benchmark, input_name) == ("Benchmark", "Input") or not any(cell.strip() for cell in row):
            return None
        if not benchmark:
            raise self.sheet.error("Benchmark is empty; fill it in, or delete the row")
        status = self._text(row, "Status").lower() or "ok"
        if status not in STATUSES:
            raise self.sheet.error(f"Status is {status!r}; it must be one of {', '.join(STATUSES)}")
        machine = self._text(row, "Machine").lower() or self.name.machine
        sweep = self._text(row, "Sweep")
        device = self._text(row, "Device") if self.names_device else ""
        run = Run(
            Case(machine, device, benchmark, input_name, self._settings(row)),
            self._variant(row),
            Sweep(True, natural(sweep), sweep) if sweep else self.file_sweep,
            status=status,
            reason=self._text(row, "Reason"),
            verified=self._text(row, "Verified"),
            profiler=self._text(row, "Profiler"),
        )
        for column, attribute in _MEASURES.items():
            if status == "ok" or column in ("repeat", "Threads"):
                setattr(run, attribute, self._number(row, column))
        return run

    def _variant(self, row: list[str]) -> Variant:
        spelling = self._text(row, "Compile").lower() if "Compile" in self.at else "proteus"
        mode = MODE_ALIASES.get(spelling, spelling)
        if mode not in MODES:
            raise self.sheet.error(f"Compile is {spelling!r}; it must be one of {', '.join(MODES)}")
        suffix = self._text(row, "Suffix") if "Suffix" in self.at else self.name.suffix
        columns = SWITCH_COLUMNS.values() if mode == "jit" else ()
        self._require(columns)
        return Variant.of(spelling, {column: self._flag(row, column) for column in columns}, suffix)

    def _require(self, columns: Iterable[str]) -> None:
        for column in columns:
            if column not in self.at:
                raise UsageError(f"{self.sheet.path}: there is no column {column}; restore it")

    def _settings(self, row: list[str]) -> tuple[tuple[str, str], ...]:
        if "Settings" not in self.at:
            pairs = ((column, self._text(row, column)) for column in sorted(self.variables))
            return tuple(pair for pair in pairs if pair[1])
        text = self._text(row, "Settings") or "{}"
        try:
            return tuple(sorted((name, str(value)) for name, value in json.loads(text).items()))
        except (ValueError, AttributeError):
            raise self.sheet.error(f'Settings is {text!r}; write JSON such as {{"BLOCK": "128"}}') from None

    def _launch(self, run: Run, row: list[str]) -> None:
        name = row[self.at["Name"]]
        kernel = run.kernels.get(name) or self._new_kernel(run, name)
        if kernel:
            nanoseconds = self._number(row, "Duration")
            kernel.launches += 1
            if nanoseconds is None or kernel.seconds is None:
                kernel.seconds = None
            else:
                kernel.seconds += nanoseconds / 1e9

    def _new_kernel(self, run: Run, cell: str) -> Kernel | None:
        name = plain_cell(cell.strip())
        if not name or name.startswith("[CUDA "):
            return None
        return run.kernels.setdefault(name, Kernel())

    def _counted_launch(self, run: Run, row: list[str]) -> None:
        kernel = self._new_kernel(run, row[self.at["Name"]])
        if not kernel:
            return
        kernel.launches += 1
        kernel.seconds = None
        settings = dict(run.case.settings)
        for column in ("Flops", "Bytes", *self.counters):
            if column in settings or column not in self.at:
                continue
            try:
                value = self.sheet.number(row[self.at[column]], column)
            except UsageError:
                continue  # Profilers add columns of text, and write "<OVERFLOW>" in those of numbers.
            totals = kernel.counters.setdefault(column, [0.0, 0.0])
            if value is not None:
                totals[0] += value
                totals[1] += 1

    def _sample(self, run: Run, row: list[str]) -> None:
        name = self._text(row, "Name")
        if name not in run.samples:
            work = self._number(row, "Flops"), self._number(row, "Bytes")
            run.samples[name] = Sampled(self._flag(row, "Library"), *work)
        if seconds := self._number(row, "Time"):
            run.samples[name].times.append(seconds)
