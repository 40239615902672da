"""The measurements of one search. Every process is made, checked and saved by the driver's runner."""

import contextlib
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from kernelfold.errors import KernelfoldError, UsageError
from kernelfold.results import Record, save_record
from kernelfold.sweep.experiment import Experiment, PlannedRun, interleave
from kernelfold.sweep.launcher import RunFault
from kernelfold.sweep.runner import Runner
from kernelfold.sweep.validity import reject
from kernelfold.tuning.search.problem import Problem
from kernelfold.tuning.search.space import Choice
from kernelfold.tuning.workloads import Workload

BASE: Choice = ()

# A variant gets this many times what base took to build, check and run, or to run alone, whichever is more.
_BUILD_ALLOWANCE, _RUN_ALLOWANCE, _SHORTEST_LIMIT = 10, 50, 10.0


@dataclass(frozen=True)
class VariantFailure:
    status: str
    reason: str
    workload: Workload


@dataclass
class Process:
    samples: list[float]
    #: These are wall seconds: of the process alone, and with the build and check that it may have waited for.
    seconds: float
    cost: float
    median: float = field(init=False)

    def __post_init__(self) -> None:
        self.median = statistics.median(self.samples)


class CostLog:
    """Makes runs, and keeps what each cost with the sweep: a resumed search then decides as it did before."""

    def __init__(self, runner: Runner, clock: Callable[[], float] = time.monotonic) -> None:
        self.sweep = runner.sweep
        self.spent = 0.0
        self._runner, self._clock = runner, clock
        self._path = self.sweep.folder / "costs-1.txt"
        self._costs: dict[str, float] = {}
        with contextlib.suppress(FileNotFoundError):
            for line in self._path.read_text(errors="replace").splitlines():
                with contextlib.suppress(ValueError):
                    name, seconds = line.split()
                    self._costs[name] = float(seconds)

    def run(self, run: PlannedRun) -> tuple[Record, float]:
        start = self._clock()
        record = self._runner.run(run)
        here = self._runner.place["architecture"]
        if record.provenance.get("architecture", here) != here:
            raise UsageError(f"sweep {self.sweep.id} ran on {record.device}; resume it there, or start anew")
        name = f"{run.experiment.id}-{run.repeat}"
        if name not in self._costs:
            self._costs[name] = max(self._clock() - start, record.exe_time or 0)
            try:
                with open(self._path, "a") as file:
                    file.write(f"{name} {self._costs[name]!r}\n")
            except OSError as error:
                raise KernelfoldError(f"cannot write {self._path}: {error.strerror}") from error
        self.spent += self._costs[name]
        return record, self._costs[name]


class Trials:
    def __init__(self, problem: Problem, costs: CostLog) -> None:
        self.problem = problem
        self.costs = costs
        #: These are in the order in which they ran. A variant that has failed anywhere has none.
        self.processes: dict[Choice, dict[Workload, list[Process]]] = {}
        self.failures: dict[Choice, VariantFailure] = {}
        #: Base's first run on each workload that it does not skip.
        self.references: dict[Workload, Record] = {}
        self._limits: dict[Workload, float] = {}

    @property
    def workloads(self) -> list[Workload]:
        return list(self.references)

    @property
    def device(self) -> str:
        return next((record.device for record in self.references.values()), "")

    def measure_base(self) -> list[VariantFailure]:
        """This comes first.

        Returns the workloads that base skips, and that the search therefore leaves out.
        """
        skipped = []
        for workload in self.problem.bases:
            record, cost = self.costs.run(PlannedRun(self._experiment(BASE, workload), 0))
            if record.status == "skipped":
                skipped.append(VariantFailure(record.status, record.reason, workload))
                continue
            self.references[workload] = record
            if not self._take(BASE, workload, record, cost):
                break
            allowed = max(_BUILD_ALLOWANCE * cost, _RUN_ALLOWANCE * (record.exe_time or 0), _SHORTEST_LIMIT)
            self._limits[workload] = round(allowed)
        if not self.references:
            self.failures[BASE] = skipped[0]
        return skipped

    def measure(self, choice: Choice, workload: Workload) -> bool:
        """Run one more process. False if the variant has failed, now or before."""
        if choice in self.failures:
            return False
        repeat = len(self.processes.get(choice, {}).get(workload, ()))
        return self._take(
            choice, workload, *self.costs.run(PlannedRun(self._experiment(choice, workload), repeat))
        )

    def rounds(self, choices: Sequence[Choice], count: int, seed: str) -> None:
        """In each round, each workload in turn is run by every variant, in an order of its own."""
        for number in range(count):
            for workload in self.workloads:
                variants = {self._experiment(choice, workload): choice for choice in choices}
                for run in interleave(list(variants), range(1), f"{seed} {number} {workload}"):
                    self.measure(variants[run.experiment], workload)

    def doubts(self) -> list[str]:
        """Return what base's runs show to be amiss with the program, as far as tuning it goes."""
        found = []
        records = self.references.values()
        if any(not record.checks and record.verified not in ("reference", "pattern") for record in records):
            found.append(
                "nothing checks the output, so a wrong variant could win; call kf.verify or kf.check"
            )
        read = {name for record in records for name in record.parameters}
        unread = [tunable.name for tunable in self.problem.space.parameters if tunable.name not in read]
        if read and unread:
            found.append(
                f"kf.parameter was asked for {', '.join(sorted(read))}, but never for {', '.join(unread)}"
            )
        return found

    def timed_by(self, workload: Workload) -> str:
        """Return what stands for a variant's time: the name of a sample, KernelTime or ExeTime.

        Base decides.
        """
        record, wanted = self.references[workload], self.problem.sample
        names = [name for name, samples in record.samples.items() if not samples.get("library")]
        if wanted not in names if wanted else len(names) > 1:
            raise UsageError(
                f"{self.problem.title} samples {', '.join(map(repr, names)) or 'nothing'}; name the one to "
                f"tune with `sample` in [benchmark.{self.problem.benchmark.name}.tune]"
            )
        return wanted or next(iter(names), "KernelTime" if record.kernel_time else "ExeTime")

    def _experiment(self, choice: Choice, workload: Workload) -> Experiment:
        base, space = self.problem.bases[workload], self.problem.space
        timeout = base.benchmark.timeout
        return replace(
            base,
            benchmark=replace(base.benchmark, timeout=min(timeout, self._limits.get(workload, timeout))),
            settings=base.settings | {name: str(value) for name, value in space.values(choice).items()},
            labels={"variant": space.name(choice)},
            base=None if choice == BASE else self._experiment(BASE, workload),
        )

    def _take(self, choice: Choice, workload: Workload, record: Record, cost: float) -> bool:
        if record.status == "ok" and (fault := self._fault(workload, record)):
            save_record(self.costs.sweep.results_dir, reject(record, *fault))
        if record.status != "ok":
            self.failures[choice] = VariantFailure(record.status, record.reason, workload)
            self.processes.pop(choice, None)
            return False
        process = Process(self._samples(workload, record), record.exe_time or cost, cost)
        self.processes.setdefault(choice, {}).setdefault(workload, []).append(process)
        return True

    def _fault(self, workload: Workload, record: Record) -> RunFault | None:
        if record.verified != "reference" and self.references[workload].verified == "reference":
            return RunFault("wrong", "it did not compare its output with the reference, as base does")
        if not self._samples(workload, record):
            return RunFault("failed", f"it reported no time for {self.timed_by(workload)}")
        return None

    def _samples(self, workload: Workload, record: Record) -> list[float]:
        name = self.timed_by(workload)
        if name in self.references[workload].samples:
            times: Sequence[float | None] = record.samples.get(name, {}).get("times", [])
        else:
            times = [record.kernel_time if name == "KernelTime" else record.exe_time]
        return [seconds for seconds in times if seconds and seconds > 0]
