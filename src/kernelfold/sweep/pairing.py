"""Paired processes of one variant: which kernels they replay, and how many are made."""

import itertools
import json
import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from kernelfold import variables
from kernelfold.analysis.statistics import FEWEST_IN_SEQUENCE, Estimate, replicated
from kernelfold.analysis.stopping import StoppingRule, until_verdict
from kernelfold.protocol.pairing import PairingRequest, Series, program_times, works
from kernelfold.results import Record
from kernelfold.sweep.experiment import Comparison, Effort, Experiment, PlannedRun
from kernelfold.sweep.resume import path_of, saved_record
from kernelfold.sweep.runner import Runner
from kernelfold.sweep.validity import reject

#: With fewer pairs of real launches, the first, which is never typical, would count too much.
_FEWEST_PAIRS = 4
#: A process spends about so long on replays.
_REPLAY_SECONDS = 0.5
#: Among three rounds one may be interrupted without harm. Launches of over a second even that out alone.
_FEWEST_ROUNDS, _MOST_ROUNDS, _LONG_SECONDS = 3, 25, 1.0
#: So many processes show whether a kernel's launches are alike.
_PILOT = 3
#: Launches are unlike if they differ from their partners by this share of their time.
_MOST_UNLIKE = 0.25
#: Launches that no fair pair stands for may have this share of the program's kernel time.
_MOST_UNPAIRED = 0.02
_MOST_PROCESSES = 500

#: This hears of each paired process that was made, and of the estimate so far.
Listener = Callable[[Experiment, int, Estimate], None]


def pair_with_baselines(runner: Runner, comparison: Comparison, listen: Listener, seed: int) -> None:
    effort, direct = comparison.effort, [each for each in comparison.experiments if each.profmode == "direct"]
    # Pairing would change what `auto` mode sees, and so what it does.
    variants = [each for each in direct if not (each.mode.is_baseline or each.mode.adapts)]
    for variant in distinct_code(runner, variants):
        leader = variant.leader
        if leader and leader.mode.is_baseline and _is_same_program(runner, leader, variant):
            pairing = PairedRuns(runner, variant, leader, effort, seed)
            pairing.make(until_verdict(effort.precision), listen)


def distinct_code(runner: Runner, experiments: list[Experiment]) -> Iterator[Experiment]:
    """Yield those that ran kernels of our runtime, but only one of two that differ in the stored cache."""
    seen = set()
    # That one is the one whose cache is warm already.
    for experiment in sorted(experiments, key=lambda each: each.all_switches[variables.STORED_CACHE] != "1"):
        code = code_of(experiment)
        if code not in seen and not experiment.benchmark.has_recipes and _ran_kernels(runner, experiment):
            seen.add(code)
            yield experiment


def code_of(experiment: Experiment) -> str:
    """Return a name that experiments share if they run the same code."""
    return replace(experiment, switches=experiment.switches | {variables.STORED_CACHE: "0"}).id


def _ran_kernels(runner: Runner, experiment: Experiment) -> bool:
    untimed = runner.checked(experiment)
    is_ours = any("origin" in binary for binary in untimed.specializations)
    return untimed.status == "ok" and is_ours and bool(untimed.kernel_time)


def _is_same_program(runner: Runner, baseline: Experiment, variant: Experiment) -> bool:
    """One process has one command and one environment, so the two may differ only in what is folded."""

    def program(experiment: Experiment) -> object:
        settings = experiment.settings.items()
        others = {name: value for name, value in settings if not name.startswith("PROTEUS_")}
        return experiment.invocation(runner.sweep.machine), others

    return program(baseline) == program(variant) and _ran_kernels(runner, baseline)


class PairedRuns:
    """The processes in which `variant` takes turns with the generic code of `built`, or with a rival's."""

    def __init__(
        self,
        runner: Runner,
        variant: Experiment,
        built: Experiment,
        effort: Effort,
        seed: int,
        rival: str | None = None,
    ) -> None:
        self._runner, self._variant, self._built, self._effort = runner, variant, built, effort
        self._seed, self._rival = seed, rival
        self._untimed = runner.checked(variant)
        saved = (saved_record(runner.sweep, self._planned(number)) for number in itertools.count())
        self._records = [record for record in itertools.takewhile(bool, saved) if record]
        self._spent = sum(record.exe_time or 0 for record in self._records)
        self._replayed = _seldom_launched(self._untimed)
        if self._records:
            self._replayed = set(json.loads(self._records[-1].env[variables.PAIRING])["replayed"])

    def make(self, rule: StoppingRule, listen: Listener) -> None:
        """Go on until the rule stops, the budget is spent, or pairing proves impossible."""
        effort, records = self._effort, self._records
        # A resumed sweep gets no extra look.
        for count in range(FEWEST_IN_SEQUENCE, len(records)):
            self._consult(rule, count)
        while all(record.status == "ok" for record in records):
            pilot = min(_PILOT, effort.processes or _PILOT)
            if 0 < len(records) <= pilot and self._pilot_objects(is_complete=len(records) == pilot):
                continue
            if self._is_over(rule):
                return
            record = self._runner.paired(self._planned(len(records)), self._built, self._request()).record
            record.is_sequential = effort.processes is None
            records.append(self._runner.save(record))
            if record.status == "ok":
                self._spent += record.exe_time or 0
                listen(self._variant, len(records), self._estimate(len(records)))

    @property
    def problem(self) -> str:
        return next((record.reason for record in self._records if record.status != "ok"), "")

    def _planned(self, number: int) -> PlannedRun:
        return PlannedRun(self._variant, number, is_paired=True)

    def _is_over(self, rule: StoppingRule) -> bool:
        count = len(self._records)
        if self._effort.processes:
            return count >= self._effort.processes
        if count < FEWEST_IN_SEQUENCE:
            return False
        is_late = self._spent >= self._effort.budget + self._effort.overtime or count >= _MOST_PROCESSES
        return is_late or self._consult(rule, count)

    def _consult(self, rule: StoppingRule, count: int) -> bool:
        """Return whether the rule stops after the first `count` processes."""
        spent = self._spent - sum(record.exe_time or 0 for record in self._records[count:])
        return rule.stops_at(self._estimate(count), is_due=spent >= self._effort.budget)

    def _estimate(self, count: int) -> Estimate:
        speedups = [program_times(record.pairs).speedup for record in self._records[:count]]
        return replicated(speedups, is_sequential=self._effort.processes is None)

    def _request(self) -> PairingRequest:
        kernels = self._untimed.kernels
        seconds = sum(kernels[name].get("time") or 0 for name in self._replayed & kernels.keys())
        rounds = 1
        if 0 < seconds < _LONG_SECONDS:
            rounds = min(max(math.ceil(_REPLAY_SECONDS / 2 / seconds), _FEWEST_ROUNDS), _MOST_ROUNDS)
        seed = random.Random(f"{self._seed} {self._runner.sweep.id} {len(self._records)}").getrandbits(32)
        return PairingRequest(seed, sorted(self._replayed), rounds, self._rival)

    def _pilot_objects(self, is_complete: bool) -> bool:
        """If alternating has not paired a kernel fairly, start again and replay it, or else give up."""
        unfair = _unfairly_paired([record.pairs for record in self._records], is_complete)
        if sum(unfair.values()) <= _MOST_UNPAIRED:
            return False
        if unfair.keys() - self._replayed:
            self._replayed |= unfair.keys()
            while self._records:
                self._records.pop()
                path_of(self._runner.sweep, self._planned(len(self._records))).unlink()
        else:
            last, costliest = self._records[-1], max(unfair, key=unfair.__getitem__)
            why = next((note for note in last.notes if note.startswith(f"{costliest} cannot")), costliest)
            self._runner.save(reject(last, "skipped", f"{why}, and has too few like launches to take turns"))
        return True


def _seldom_launched(untimed: Record) -> set[str]:
    binaries = Counter(binary["kernel"] for binary in untimed.specializations)
    return {
        name
        for name, totals in untimed.kernels.items()
        if totals["launches"] < 2 * _FEWEST_PAIRS * binaries[name]
    }


def _unfairly_paired(processes: list[list[Series]], tells_unlike: bool) -> dict[str, float]:
    """Return each kernel's share of the program's time in series with too few pairs, or with unlike ones."""
    first = processes[0]
    comparable = [process for process in processes if _outline(process) == _outline(first)]
    total = 0.0
    unfair: dict[str, float] = defaultdict(float)
    for copies in zip(*comparable, strict=True):
        seconds = min(series["seconds"] for series in copies)
        total += seconds
        if copies[0]["is_replayed"] and copies[0]["pairs"]:
            continue
        if len(copies[0]["pairs"]) < _FEWEST_PAIRS or (tells_unlike and _unlikeness(copies) > _MOST_UNLIKE):
            unfair[copies[0]["kernel"]] += seconds
    return {name: seconds / total for name, seconds in unfair.items() if seconds}


def _outline(process: list[Series]) -> list[tuple[str, int]]:
    return [(series["kernel"], len(series["pairs"])) for series in process]


def _unlikeness(copies: tuple[Series, ...]) -> float:
    """A launch that has more work is long in every process. One that was interrupted is long in one."""
    spans = [zip(works(series["pairs"], max), works(series["pairs"]), strict=True) for series in copies]
    calmest = [min(same_pair) for same_pair in zip(*spans, strict=True)]
    usual = 2 * sum(less for _, less in calmest)
    excess = sum(more - less for more, less in calmest)
    if copies[0]["launches"] == 2 * len(calmest) + 1:
        last = min(series["seconds"] - sum(map(sum, series["pairs"])) for series in copies)
        excess += max(last - usual / 2 / len(calmest), 0)
    return excess / (usual + excess)
