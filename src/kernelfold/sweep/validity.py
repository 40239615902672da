"""Whether a run counts: how it ended, what it printed, and whether its check values agree."""

import math

from kernelfold.environment import Env
from kernelfold.protocol.modes import AOT
from kernelfold.protocol.report import Check, ProgramReport
from kernelfold.results import Record
from kernelfold.sweep.experiment import Experiment
from kernelfold.sweep.launcher import Outcome, RunFault
from kernelfold.variables import BUILD, MACHINE

Checks = dict[str, Check]


def fault(experiment: Experiment, env: Env, outcome: Outcome, report: ProgramReport) -> RunFault | None:
    """Return why the run is not ok by its own account, if it is not."""
    if report.wrong:
        return RunFault("wrong", "; ".join(report.wrong)[:1000])
    if failure := outcome.fault():
        return failure
    if report.skipped:
        return RunFault("skipped", report.skipped)
    # A build runs generic code, whichever mode it is for.
    mode = AOT if env.get(BUILD) == "1" else experiment.mode
    for key, said, asked in (("mode", report.mode, mode.name), ("machine", report.machine, env[MACHINE])):
        if said and said != asked:
            return RunFault("failed", f"the program ran with the {key} {said}, not {asked}")
    for pattern in experiment.benchmark.must_not_match:
        if found := outcome.matches[pattern]:
            return RunFault("wrong", f"the output has {found[0]!r}, which matches must_not_match")
    for pattern in experiment.benchmark.must_match:
        if not outcome.matches[pattern]:
            return RunFault("wrong", f"nothing in the output matches {pattern!r}")
    return None


def disagreements(checks: Checks, expected: Checks, source: str) -> dict[str, str]:
    """Return how check values differ from those of `source`, by the latter's tolerances.

    Each difference is under the check's name, or for a digest under the place that copies.
    """
    found: dict[str, str] = {}
    extra = {name: check for name, check in checks.items() if name not in expected}
    for name, check in (expected | extra).items():
        if name not in checks:
            difference = f"the check {name!r} is missing, though {source} has it"
        elif name not in expected:
            difference = f"the check {name!r} is not in {source}"
        else:
            value = checks[name]["value"]
            if check.get("is_free") or _close(
                value, check["value"], check.get("rtol") or 0, check.get("atol") or 0
            ):
                continue
            difference = f"{name} is {value!r:.200}, but {check['value']!r:.200} in {source}"
        found.setdefault(check.get("copy", name), difference)
    return found


def disagreement(checks: Checks, expected: Checks, source: str) -> str | None:
    """Return the first of `disagreements`."""
    return next(iter(disagreements(checks, expected, source).values()), None)


def _close(value: object, expected: object, rtol: float, atol: float) -> bool:
    if isinstance(value, list) and isinstance(expected, list):
        pairs = zip(value, expected, strict=False)
        return len(value) == len(expected) and all(_close(*pair, rtol, atol) for pair in pairs)
    if not (isinstance(value, int | float) and isinstance(expected, int | float)) or value == expected:
        return bool(value == expected)
    if not (math.isfinite(value) and math.isfinite(expected)):
        return math.isnan(value) and math.isnan(expected)
    return abs(value - expected) <= atol + rtol * abs(expected)


def reject(record: Record, status: str, reason: str) -> Record:
    """Mark a run as not ok, and take away everything that could be mistaken for a measurement."""
    record.status, record.reason, record.verified, record.compared = status, reason, "", ""
    record.exe_time = record.kernel_time = record.jit_time = record.ctime = None
    record.background_time = record.folded_time = None
    record.kernels, record.samples, record.profile, record.pairs = {}, {}, [], []
    return record
