"""A folder of results, read when and as far as it is needed."""

import copy
import shlex
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from kernelfold.analysis.groups import Group, Pair, PairedGroup, latest, make_groups, make_pairs, partition
from kernelfold.analysis.order import case_order
from kernelfold.errors import UsageError
from kernelfold.layout import bundled
from kernelfold.measure.estimates import Estimate
from kernelfold.protocol.modes import PROFMODES, SPELLINGS
from kernelfold.protocol.pairing import AGAINST_AOT
from kernelfold.results.csv_in import FileName, parse_name, read_runs
from kernelfold.results.model import Case, Place, Variant
from kernelfold.results.record import Record
from kernelfold.text import suggest


class MissingRuns(UsageError):
    """The runs that a figure or table needs were never made. The message has the command that makes them."""


@dataclass(frozen=True)
class Contrast:
    """One variant of one case against AOT, from direct runs, from the profiler, or from both."""

    case: Case
    variant: Variant
    direct: Pair | None
    profiled: Pair | None

    @cached_property
    def kernels(self) -> Pair:
        """Return where the kernel times come from: paired runs, else the profiler, else the runtime."""
        if self.direct is None or self.profiled is None:
            return next(filter(None, (self.direct, self.profiled)))
        is_settled = self.direct.paired or self.direct.group.statuses["wrong"]
        return self.profiled if self.profiled.speedup("kernel_time") and not is_settled else self.direct

    @cached_property
    def kernel_speedup(self) -> Estimate | None:
        return self.kernels.speedup("kernel_time")

    @cached_property
    def whole_speedup(self) -> Estimate | None:
        return self.direct.speedup("exe_time") if self.direct else None


class Selection(NamedTuple):
    """What -b, -i and -x choose. Where one is empty, all are chosen. The baseline always is."""

    benchmarks: Sequence[str] = ()
    inputs: Sequence[str] = ()
    modes: Sequence[str] = ()

    def admits(self, group: Group) -> bool:
        mode = group.variant.mode
        return (
            (not self.benchmarks or group.case.benchmark in self.benchmarks)
            and (not self.inputs or group.case.input in self.inputs)
            and (not self.modes or mode.is_baseline or any(SPELLINGS[name] is mode for name in self.modes))
        )


class Results:
    """The CSV files of a folder. `narrow`, `of_sweep` and `select` give views of a part."""

    def __init__(self, folder: Path, files: dict[Path, FileName] | None = None) -> None:
        self.folder = Path(folder)
        self.files = _find_files(self.folder) if files is None else files
        self.machine: str | None = None
        self.device: str | None = None
        self.sweep: str | None = None
        self.selection = Selection()
        self._loaded: dict[str, list[Group]] = {}

    @classmethod
    def of_files(cls, paths: Sequence[Path], kind: str, machine: str | None) -> "Results":
        """Take files of any name to be of the given kind."""
        files = {}
        for path in paths:
            name = parse_name(path) or FileName(machine or "unknown", "", kind)
            files[path] = name._replace(kind=kind)
        return cls(paths[0].parent, files)

    def narrow(
        self, machine: str | None = None, device: str | None = None, sweep: str | None = None
    ) -> "Results":
        view = copy.copy(self)
        view.machine, view.sweep = machine or self.machine, sweep or self.sweep
        view.device = self.device if device is None else device
        return view

    def of_sweep(self, name: str | None) -> "Results":
        """Narrow to the sweep that a user names, by any part of its name that fits only it, or "latest"."""
        if name is None:
            return self
        sweeps = {group.sweep for kind in PROFMODES for group in self.every_group(kind)}
        names = [sweep.name for sweep in sorted(sweeps)]
        fitting = [each for each in names if each == name] or [each for each in names if name in each]
        if name == "latest" and not fitting:
            fitting = names[-1:]
        if len(fitting) > 1:
            raise UsageError(
                f"--sweep: {name!r} fits both {fitting[0]} and {fitting[-1]}; give more of the name"
            )
        if not fitting:
            known = f"its latest are {', '.join(names[-5:])}" if names else "it has no results"
            raise UsageError(f"--sweep: {self.folder} has no sweep {name!r}; {known}")
        return self.narrow(sweep=fitting[0])

    def select(self, selection: Selection) -> "Results":
        """Narrow to the rows that a user names. A name that no run has is an error."""
        groups = [group for kind in PROFMODES for group in self.groups(kind)] if any(selection) else []
        modes = {group.variant.mode for group in groups}
        present = {
            ("-b", "benchmark"): [group.case.benchmark for group in groups],
            ("-i", "input"): [group.case.input for group in groups],
            ("-x", "mode"): [spelling for spelling, mode in SPELLINGS.items() if mode in modes],
        }
        for ((flag, noun), known), wanted in zip(present.items(), selection, strict=True):
            for name in wanted:
                if groups and name not in known:
                    hint = suggest(name, dict.fromkeys(known))
                    raise UsageError(f"{flag}: {self.folder} has no {noun} {name!r}; {hint}")
        view = copy.copy(self)
        view.selection = selection
        return view

    def every_group(self, kind: str) -> list[Group]:
        """Return the groups of every sweep.

        `kind` is "direct", "profiler", "metrics", "caching", "samples" or "pairs".
        """
        if kind not in self._loaded:
            self._loaded[kind] = make_groups(self._read(kind))
        return [
            group
            for group in self._loaded[kind]
            if self.machine in (None, group.case.machine)
            and self.device in (None, group.case.device)
            and self.selection.admits(group)
        ]

    def groups(self, kind: str) -> list[Group]:
        """Return the latest sweep of each variant."""
        return latest(group for group in self.every_group(kind) if self.sweep in (None, group.sweep.name))

    def pairs(self, kind: str) -> list[Pair]:
        pairs = make_pairs(self.groups(kind), self.every_group(kind))
        if kind != "direct":
            return pairs
        paired = self.paired_with(AGAINST_AOT)
        return [replace(pair, attempted=paired(pair.group)) for pair in pairs]

    def paired_with(self, against: str) -> Callable[[Group], PairedGroup | None]:
        """Return a way to find a group's paired processes."""

        def code(group: Group) -> Hashable:
            return group.case, group.variant.uncached, group.sweep

        found = {
            code(group): group
            for group in self.every_group("pairs")
            if isinstance(group, PairedGroup) and group.runs[0].paired_against == against
        }
        return lambda group: found.get(code(group))

    def contrasts(self, source: str | None = None) -> list[Contrast]:
        """With a `source`, "direct" or "profiler", the other is ignored. "processes" ignores pairing too."""
        kinds = {None: ("direct", "profiler"), "profiler": ("profiler",)}.get(source, ("direct",))
        direct, profiled = (
            {(pair.case, pair.variant): pair for pair in self.pairs(kind)} if kind in kinds else {}
            for kind in ("direct", "profiler")
        )
        if source == "processes":
            direct = {key: replace(pair, attempted=None) for key, pair in direct.items()}
        # A pair's case also has its baseline's settings.
        order = case_order(
            replace(pair.group.runs[0], settings=dict(pair.case.settings))
            for pair in (*direct.values(), *profiled.values())
        )
        keys = sorted(direct | profiled, key=lambda key: (order(key[0]), key[1].order()))
        return [Contrast(*key, direct.get(key), profiled.get(key)) for key in keys]

    def places(self, *kinds: str) -> list[Place]:
        """Return the places by machine, and within one the device that was measured last first."""
        groups = [group for kind in kinds for group in self.groups(kind)]
        groups.sort(key=lambda group: group.sweep, reverse=True)
        places = dict.fromkeys(group.case.place for group in groups)
        return sorted(places, key=lambda place: place.machine)

    def missing(self, what: str, options: str) -> MissingRuns:
        """`options` are the driver's."""
        benchmarks, inputs, _ = self.selection
        for flag, names in (("-b", benchmarks), ("-i", inputs)):
            if names and f"{flag} " not in options:
                options += f" {flag} {shlex.join(names)}"
        if any(self.selection):
            what += " among the rows chosen"
        if self.machine:
            options += f" -m {self.machine}"
        if self.folder.resolve() != Path("results").resolve():
            options += f" --results-dir {shlex.quote(str(self.folder))}"
        driver = "python driver.py -t benchmark.toml" if Path("driver.py").is_file() else "kernelfold run"
        return MissingRuns(f"{self.folder} has no {what}. Make them with:\n  {driver} {options}")

    def missing_compile_times(self, what: str) -> MissingRuns:
        jitted = [group for group in self.groups("direct") if group.variant.mode.has_switches]
        if any(group.values("exe_time") and not group.values("jit_time") for group in jitted):
            return MissingRuns(f"{self.folder} has no {what}. Proteus's programs do not report theirs")
        return self.missing(what, "-x jit numba -p direct")

    def _read(self, kind: str) -> list[Record]:
        runs: list[Record] = []
        seen: dict[Hashable, Path] = {}
        for path, name in self.files.items():
            for run in read_runs(path, name) if name.kind == kind else ():
                # The same run in two files, one a copy of the other, is still one run.
                identity = run.case, run.variant, run.sweep_id, run.repeat, run.exe_time, run.kernel_time
                if seen.setdefault(identity, path) == path:
                    runs.append(run)
        _name_devices(runs)
        return runs


def _find_files(folder: Path) -> dict[Path, FileName]:
    try:
        paths = sorted(folder.iterdir())
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise UsageError(f"cannot read the results folder {folder}: {error.strerror}") from None
    return {path: name for path in paths if (name := parse_name(path)) and path.is_file()}


def _name_devices(runs: list[Record]) -> None:
    """A run that failed early could not say what device it had. Its sweep can, or else its folder."""
    for on_machine in partition(runs, lambda run: run.machine).values():
        named = sorted((run for run in on_machine if run.device), key=lambda run: run.sweep_id)
        devices: dict[object, str] = {}
        for run in named:
            devices[None] = devices[run.sweep_id] = devices[run.sweep_id, run.case.on_any_device] = run.device
        for run in on_machine:
            if named and not run.device and run.status != "ok":
                of_its_case = devices.get((run.sweep_id, run.case.on_any_device))
                run.device = of_its_case or devices.get(run.sweep_id) or devices[None]


def preset(name: str) -> str:
    """Return the driver's option for a preset that ships with kernelfold."""
    return f"--runconfig {shlex.quote(str(bundled(f'presets/{name}.toml')))}"
