"""A sweep's identity, kept in `records/<sweep>/sweep.json`, and the rules for resuming one."""

import json
import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from kernelfold import results
from kernelfold.errors import UsageError
from kernelfold.sweep import host, sources
from kernelfold.sweep.config.model import Benchmark
from kernelfold.sweep.config.table import suggest
from kernelfold.sweep.variant import Variant, digest

FORMAT = 1
_START_AFRESH = "undo the change, or start a new sweep by leaving out --resume"


@dataclass
class Sweep:
    id: str
    results_dir: Path
    #: The command that made it, and its shard. Only a sweep of the same kind is resumed.
    kind: str
    machine: str
    suffix: str
    #: A digest of each thing that was asked for, by a name fit for a message.
    asked: dict[str, str]
    #: By benchmark, the digest of each file. The runtime's own files are under "".
    code: dict[str, dict[str, str]]
    versions: dict[str, str]
    #: For `kernelfold run`: its arguments, the number of timed runs, and the latest Slurm jobs.
    argv: list[str] = field(default_factory=list)
    runs: int = 0
    jobs: list[str] = field(default_factory=list)
    #: The cluster that took those jobs, if it is not the local one.
    cluster: str = ""

    @property
    def folder(self) -> Path:
        return results.sweep_dir(self.results_dir, self.id)

    @property
    def work(self) -> Path:
        """Builds and warm caches, kept until the sweep is complete."""
        return self.folder / ".work"

    def record_of(self, variant: Variant, repeat: int | None = None) -> results.Record:
        """A record with only what names it. Without `repeat`, that of the variant's untimed run."""
        which = "untimed" if repeat is None else f"{variant.profmode}-{repeat:04d}"
        where = variant.benchmark.name, variant.input, variant.mode, self.machine
        return results.Record(self.id, f"{variant.id}-{which}", *where, suffix=self.suffix)

    def path_of(self, variant: Variant, repeat: int | None = None) -> Path:
        return results.record_path(self.results_dir, self.record_of(variant, repeat))

    def saved(self, variant: Variant, repeat: int | None = None) -> results.Record | None:
        return results.read_record(self.path_of(variant, repeat))

    def save(self) -> None:
        data = {key: value for key, value in asdict(self).items() if key not in ("id", "results_dir")}
        if not self.cluster:
            del data["cluster"]  # The first release reads no file that has this key.
        with results.write_atomically(self.folder / "sweep.json") as file:
            json.dump({"format": FORMAT, **data}, file, indent=1)

    def count_saved(self) -> int:
        """The number of timed runs, from the names of their files alone."""
        names = (name for stem in self.folder.glob("[!.]*/") for name in os.listdir(stem))
        return sum(name.endswith(".json") and not name.endswith("-untimed.json") for name in names)

    def discard(self) -> None:
        """For a sweep that was refused before its first run."""
        shutil.rmtree(self.folder, ignore_errors=True)

    def clean_up(self) -> None:
        shutil.rmtree(self.work, ignore_errors=True)

    def what_changed(self) -> str | None:
        """The first piece of code that is not as it was when the sweep began."""
        for package, version in self.versions.items():
            if host.versions().get(package) != version:
                return f"the version of {package}"
        return next(filter(None, map(sources.first_changed, self.code.values())), None)


def open_sweep(
    results_dir: Path,
    machine: str,
    benchmarks: Sequence[Benchmark],
    asked: Mapping[str, Any],
    kind: str = "run",
    resume: bool | str = False,
    suffix: str = "",
) -> Sweep:
    """A new sweep, or with `resume` the named one or the latest that was asked for the same."""
    results_dir = Path(os.path.abspath(results_dir))
    python = any(benchmark.is_python for benchmark in benchmarks)
    asked = {"the machine": machine, "the suffix": suffix, **asked}
    asked["the KERNELFOLD_, PROTEUS_ and NUMBA_ variables of the shell"] = host.steering_variables()
    digests = {name: digest(value) for name, value in asked.items()}
    if resume and (earlier := find_sweeps(results_dir, resume, kind)):
        return _resumable(earlier, digests)

    code = {benchmark.name: sources.of_benchmark(benchmark, machine) for benchmark in benchmarks}
    code[""] = sources.of_runtime() if python else {}
    versions = host.versions() if python else {}
    sweep = Sweep(results.new_sweep_id(), results_dir, kind, machine, suffix, digests, code, versions)
    sweep.save()
    return sweep


def find_sweeps(results_dir: Path, name: bool | str, kind: str | None = None) -> list[Sweep]:
    """The one with this name, or if `name` is True all of the kind, newest first."""
    ids = results.sweep_ids(results_dir)
    if name is True:
        every = filter(None, (_load(results_dir, each) for each in reversed(ids)))
        return [sweep for sweep in every if kind in (None, sweep.kind)]
    sweep = _load(results_dir, str(name)) if name in ids else None
    if sweep is None:
        raise UsageError(f"{results_dir} has no sweep {name!r}; {suggest(str(name), ids[-10:])}")
    if kind not in (None, sweep.kind):
        raise UsageError(f"sweep {sweep.id} was made by `kernelfold {sweep.kind}`; resume it with that")
    return [sweep]


def _resumable(earlier: list[Sweep], asked: dict[str, str]) -> Sweep:
    sweep = next((each for each in earlier if each.asked == asked), earlier[0])
    differing = [name for name in asked | sweep.asked if asked.get(name) != sweep.asked.get(name)]
    if differing:
        began = f"\nIt began as: kernelfold run {shlex.join(sweep.argv)}" if sweep.argv else ""
        raise UsageError(
            f"cannot resume sweep {sweep.id}: the configuration has changed ({'; '.join(differing[:3])}); "
            f"{_START_AFRESH}{began}"
        )
    if changed := sweep.what_changed():
        raise UsageError(f"cannot resume sweep {sweep.id}: {changed} has changed; {_START_AFRESH}")
    return sweep


def _load(results_dir: Path, name: str) -> Sweep | None:
    path = results.sweep_dir(results_dir, name) / "sweep.json"
    try:
        data = json.loads(path.read_bytes())
        if data.pop("format") > FORMAT:
            raise UsageError(f"{path}: a later release wrote this sweep; upgrade kernelfold")
        return Sweep(name, Path(os.path.abspath(results_dir)), **data)
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        return None
