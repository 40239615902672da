"""Results with known times, written through the records and views that the driver uses."""

import csv
import io
import itertools
from pathlib import Path

from rich.console import Console

from kernelfold.analysis.summary import print_summary
from kernelfold.results.csv_out import write_views
from kernelfold.results.record import Record
from kernelfold.results.store import save_record

FOLDS = {"RCF": "RuntimeConstprop", "LB": "Bounds", "DIM": "SpecializeDims"}
HOSTILE = [
    '<img src=x onerror="document.title=1">',
    "</script><script>document.title=1</script>",
    '=HYPERLINK("x")',
    r"a_b & $\frac{1}$ 50% #1 | [x](y)",
    "[bold red]naïve;漢字,\x1b[2J",
    "NA",
]
_ids = itertools.count()


def noisy(value, count=5, spread=0.01):
    """Their mean is exactly `value`."""
    return [value * (1 + spread * (index - (count - 1) / 2)) for index in range(count)]


class Folder:
    def __init__(self, path):
        self.path = Path(path)

    def add(self, benchmark, mode, times, *, folds="RCF LB DIM", stored=False, sweep="s1", **fields):
        """A run for each of `times`, its kernel and process time unless `fields` says otherwise.

        A status in place of a time makes a run that is not ok.
        """
        switches = {FOLDS[fold]: True for fold in folds.split()} | {"StoredCache": stored}
        for repeat, time in enumerate(times, fields.pop("first_repeat", 0)):
            values = {
                "input": "default",
                "machine": "cpu",
                "switches": switches if mode in ("jit", "auto") else {},
            }
            if isinstance(time, str):
                values |= {"status": time, "reason": f"it is {time}"} | fields | {"profile": []}
            else:
                values |= {"device": "Made-up CPU", "threads": 2, "verified": "reference", "launches": 100}
                values |= {"exe_time": time, "kernel_time": time, "jit_time": 0.0, "ctime": 1.0} | fields
                if callable(values.get("profile")):
                    values["profile"] = values["profile"](time)
                    values["launches"] = len(values["profile"])
            record = Record(sweep, f"r{next(_ids):06}", benchmark, mode=mode, repeat=repeat, **values)
            save_record(self.path, record)
        return self

    def pair(self, benchmark, aot, jit, **fields):
        jit_only = {key: fields.pop(key) for key in ("jit_time", "folds", "stored") if key in fields}
        return self.add(benchmark, "aot", aot, **fields).add(benchmark, "jit", jit, **fields, **jit_only)

    def done(self):
        write_views(self.path)
        return self.path


def launches(*names, count=4, **columns):
    """A profile with `count` launches of each kernel, whose durations add up to the run's time."""

    def profile(seconds):
        each = round(seconds * 1e9 / count / len(names))
        return [{"Name": name, "Duration": each, **columns} for name in names for _ in range(count)]

    return profile


def read_numbers(path):
    with open(path, newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    assert rows[0] == ["Benchmark", "Input", "Series", "Value", "Low", "High"]
    numbers = {tuple(row[:3]): [float(cell) if cell else None for cell in row[3:]] for row in rows[1:]}
    assert len(numbers) == len(rows) - 1, "two rows have one name"
    return numbers


def summary(folder, sweep="s1"):
    """What the driver prints."""
    text = io.StringIO()
    print_summary(folder.done(), sweep, Console(file=text, width=80))
    return text.getvalue()
