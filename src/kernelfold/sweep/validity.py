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


def disagreement(checks: Checks, expected: Checks, source: str) -> str | None:
    """Return the first way that check values differ from those of `source`, by the latter's tolerances."""
    for name, check in expected.items():
        if name not in checks:
            return f"the check {name!r} is missing, though {source} has it"
        value = checks[name]["value"]
        if not _close(value, check["value"], check.get("rtol") or 0, check.get("atol") or 0):
            return f"{name} is {value!r:.200}, but {check['value']!r:.200} in {source}"
    extra = next((name for name in checks if name not in expected), None)
    return None if extra is None else f"the check {extra!r} is not in {source}"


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
    record.status, record.reason, record.verified = status, reason, ""
    record.exe_time = record.kernel_time = record.jit_time = record.ctime = None
    record.kernels, record.samples, record.profile = {}, {}, []
    return record
