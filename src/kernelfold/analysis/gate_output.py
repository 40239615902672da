"""The gate's findings for people, and for programs."""

import os
from typing import Any

from kernelfold.analysis.cautions import stand_in_caveats
from kernelfold.analysis.count_gate import CountChange
from kernelfold.analysis.gate import GateResult
from kernelfold.analysis.groups import Group
from kernelfold.analysis.wording import Names, duration, factor, figures, multiple
from kernelfold.measure.regression import Ruling
from kernelfold.protocol.stand_ins import as_members, stand_ins_among
from kernelfold.results.model import FOLDS
from kernelfold.tables import Cell, Table, cells, markdown, markdown_text
from kernelfold.text import counted, shorten

FORMAT = 1


def gate_tables(gate: GateResult) -> list[Table]:
    groups = (
        [change.group for change in gate.changes]
        + gate.newly_failing
        + [group for group, _ in gate.not_compared]
    )
    names = Names((group.case, group.variant) for group in groups)

    def row(group: Group, *texts: str) -> list[Cell]:
        return cells([names.case(group.case), names.variant(group.variant), *texts])

    changes = [
        row(
            change.group,
            change.measure + (", paired" if change.method == "paired" else ""),
            duration(change.old_seconds),
            duration(change.new_seconds),
            factor(change.test.ratio),
            _p_value(change.test.p),
            str(change.test.ruling),
        )
        for change in gate.changes
    ]
    failing = [row(group, group.problem, shorten(group.reason, 200)) for group in gate.newly_failing]
    first = ["Benchmark", "Variant"]
    tables = [
        Table(
            "New time over old (95% interval of each alone; p is adjusted for them all)",
            [*first, "Time of", "Old", "New", "Ratio", "p", "Outcome"],
            changes,
            3,
            remarks=True,
        ),
        *_count_tables(gate),
        Table("Not compared", [*first, "Why"], [row(*skipped) for skipped in gate.not_compared], 3),
        Table("Newly failing", [*first, "Status", "Reason"], failing, 4),
        Table(
            "Changed output",
            ["Benchmark", "First difference"],
            list(map(cells, gate.changed_output.items())),
            2,
        ),
    ]
    return [table for table in tables if table.rows]


def _count_tables(gate: GateResult) -> list[Table]:
    def words(measure: str) -> str:
        return measure.replace("_", " ")

    changes = [
        cells(
            [
                change.case,
                change.kernel,
                words(change.measure) + ", sampled" * change.is_sampled,
                f"{change.old:,.0f}",
                f"{change.new:,.0f}",
                f"{multiple(change.new / change.old)}×" if change.old and change.new else "–",
                "fewer" if change.new < change.old else str(_ruling(gate, change)),
            ]
        )
        for change in (gate.counts.changes if gate.counts else ())
        if change.old != change.new
    ]
    lines = [
        cells(
            [
                f"{os.path.basename(line.file)}:{line.line}",
                words(change.measure),
                f"{line.old:,.0f}",
                f"{line.new:,.0f}",
                line.source,
            ]
        )
        for change in gate.grown
        for line in change.lines
    ]
    return [
        Table(
            "Counts that changed",
            ["Benchmark", "Kernel", "Count of", "Old", "New", "Ratio", "Outcome"],
            changes,
            3,
            remarks=True,
        ),
        Table("Lines that grew most", ["Line", "Count of", "Old", "New", "Source"], lines, 2, remarks=True),
    ]


def _ruling(gate: GateResult, change: CountChange) -> Ruling:
    return Ruling.REGRESSION if change.has_grown(gate.threshold) else Ruling.WITHIN


def _p_value(p: float | None) -> str:
    if p is None:
        return "–"
    return "<0.001" if p < 1e-3 else figures(p, 2)


def conclusion(gate: GateResult) -> list[str]:
    """Return warnings, and last of all the decision."""
    limit, regressions = f"{100 * gate.threshold:g}%", gate.count(Ruling.REGRESSION)
    lines = [f"warning: unlike machines: {difference}" for difference in gate.unlike]
    lines += stand_in_caveats(change.group for change in gate.changes)
    if unsure := gate.count(Ruling.INCONCLUSIVE):
        remedy = (
            "raise -r"
            if all(change.method == "sweeps" for change in gate.changes)
            else "raise --budget or -r"
        )
        lines.append(
            f"warning: {unsure} inconclusive: a slowdown past {limit} is not ruled out; {remedy} to tell"
        )
    if busy := gate.slower_under_load:
        lines.append(
            f"warning: other work on the machine could explain {len(busy)} of the regressions; make the new "
            "sweep on a quiet one, or use --git, which interleaves the two revisions"
        )
    if few := gate.count(Ruling.TOO_FEW):
        lines.append(f"warning: not enough data to test {few}; run both sides with -r 5")
    tested = len(gate.changes) - gate.count(Ruling.TOO_FEW)
    if gate.counts:
        lines += [f"warning: {gap}" for gap in gate.counts.gaps]
        tested += len(gate.counts.changes)
    found = counted(regressions, "regression") if regressions else "no regression"
    decision = f"{found} past {limit} in {tested} tested"
    if gate.undecided:
        decision += f"; {gate.undecided} undecided" + ", which --strict does not allow" * gate.is_strict
    if gate.not_compared:
        decision += f"; {len(gate.not_compared)} not compared"
    if gate.changed_output:
        allowed = "as allowed" if gate.may_change_output else "which only --allow-changed-output allows"
        decision = f"the output of {counted(len(gate.changed_output), 'case')} changed, {allowed}; {decision}"
    if gate.newly_failing:
        decision = f"{len(gate.newly_failing)} newly failing; {decision}"
    if gate.has_slow_single and not gate.exit_code:
        return [*lines, f"UNDECIDED: a new run is far slower, but one run is no proof; {decision}"]
    return [*lines, f"{headline(gate)}: {decision}"]


def headline(gate: GateResult) -> str:
    return "FAIL" if gate.exit_code else "UNDECIDED" if gate.undecided else "PASS"


def gate_markdown(gate: GateResult) -> str:
    *warnings, decision = map(markdown_text, conclusion(gate))
    return "\n".join(
        [f"## {decision}\n", *(f"{line}\n" for line in warnings), *map(markdown, gate_tables(gate))]
    )


def gate_json(gate: GateResult) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "exit_code": gate.exit_code,
        "decision": headline(gate),
        "threshold": gate.threshold,
        "unlike_machines": gate.unlike,
        "comparisons": [
            _describe(change.group)
            | {
                "measure": change.measure,
                "method": change.method,
                "old_seconds": change.old_seconds,
                "new_seconds": change.new_seconds,
                "ratio": change.test.ratio.value,
                "low": change.test.ratio.low,
                "high": change.test.ratio.high,
                "p_adjusted": change.test.p,
                "outcome": str(change.test.ruling),
            }
            for change in gate.changes
        ],
        "newly_failing": [
            _describe(group) | {"status": group.problem, "reason": group.reason}
            for group in gate.newly_failing
        ],
        "changed_output": [{"case": case, "difference": text} for case, text in gate.changed_output.items()],
        "not_compared": [_describe(group) | {"reason": why} for group, why in gate.not_compared],
        **_counts_json(gate),
        **as_members(stand_ins_among(each for change in gate.changes for each in change.group.case.settings)),
    }


def _counts_json(gate: GateResult) -> dict[str, Any]:
    if not gate.counts:
        return {}
    changes = [
        {
            **{name: getattr(change, name) for name in ("case", "kernel", "measure", "old", "new")},
            "sampled": change.is_sampled,
            "outcome": str(_ruling(gate, change)),
            "lines": [line._asdict() for line in change.lines],
        }
        for change in gate.counts.changes
    ]
    return {"counts": changes, "not_counted": gate.counts.gaps}


def _describe(group: Group) -> dict[str, Any]:
    variant = group.variant
    switches = {"StoredCache": variant.stored} | {
        column: fold in variant.folds for fold, column in FOLDS.items()
    }
    return group.case._asdict() | {
        "settings": dict(group.case.settings),
        "mode": variant.mode.name,
        "switches": switches,
        "suffix": variant.suffix,
    }
