"""The table of speedups, with what compiling costs and whatever qualifies each row."""

import math
from collections.abc import Iterator

from kernelfold.analysis import tables
from kernelfold.analysis.folder import Contrast, Results
from kernelfold.analysis.groups import Pair, PairedGroup, partition
from kernelfold.analysis.payback import Payback, payback
from kernelfold.analysis.verdicts.causes import cause
from kernelfold.analysis.verdicts.checks import check, common_check
from kernelfold.analysis.wording import duration, multiple
from kernelfold.measure.estimates import Estimate, ratio_of_medians, without_slow_runs
from kernelfold.measure.thresholds import MOST_REPEATS
from kernelfold.measure.verdict import Verdict, judge, repeats_needed
from kernelfold.results.model import Metric
from kernelfold.tables import Cell, Table, cells


def verdict_table(results: Results) -> Table:
    table, contrasts = tables.speedups(results), results.contrasts()
    by_case = partition(contrasts, lambda contrast: (contrast.case, contrast.variant.suffix))
    is_check_in_headline = bool(common_check(contrasts))
    remarks = []
    for contrast, row in zip(contrasts, table.rows, strict=False):
        members = by_case[contrast.case, contrast.variant.suffix]
        row += _compiling(contrast, members)
        said = [*_remarks(contrast, members), "" if is_check_in_headline else check(contrast)]
        remarks.append(list(filter(None, said)))

    # A remark is written once, under the table. One that holds for every row needs no number.
    distinct = list(dict.fromkeys(remark for own in remarks for remark in own))
    general = [remark for remark in distinct if all(remark in own for own in remarks)]
    numbers = {remark: at for at, remark in enumerate((each for each in distinct if each not in general), 1)}
    for own, row in zip(remarks, table.rows, strict=False):
        row.append(Cell(" ".join(f"[{number}]" for remark, number in numbers.items() if remark in own)))
    for row in table.rows[len(contrasts) :]:
        row += cells(["", "", ""])
    table.header += ["Compiling", "Launches to repay it", "See"]
    table.notes += [remark[0].upper() + remark[1:] for remark in general]
    table.notes += [f"[{number}] {remark}" for remark, number in numbers.items()]
    table.remarks = True
    return table.compacted()


def _compiling(contrast: Contrast, members: list[Contrast]) -> list[Cell]:
    """From a stored cache, the time is that of loading. In `auto` mode, it is what launches waited for."""
    cost = payback(contrast)
    if cost and contrast.variant.stored and cost.latest in (None, math.inf):
        # Its own runs may be too noisy, but the code that it loads is the same.
        cold = (
            each for each in members if each.variant.uncached == contrast.variant.uncached != each.variant
        )
        cost = next((payback(contrast, each.kernels) for each in cold), None) or cost
    time = cost.compiling if cost else (contrast.direct or contrast.kernels).group.mean("jit_time")
    if not (time and time.value):
        return cells(["", ""])
    return [Cell(duration(time.value, 2), time.value), _launches(cost) if cost else Cell("")]


def _launches(cost: Payback) -> Cell:
    if cost.soonest is None or cost.latest is None:
        return Cell("")
    if cost.latest == math.inf:
        return Cell("never" if cost.soonest == math.inf else f"{cost.soonest:,.0f} to never")
    text = (
        f"{cost.soonest:,.0f} to {cost.latest:,.0f}"
        if cost.latest > 2 * cost.soonest
        else f"{cost.launches:,.0f}"
    )
    return Cell(text, cost.launches)


def _remarks(contrast: Contrast, members: list[Contrast]) -> Iterator[str]:
    is_whole = contrast.direct is not None and not contrast.kernel_speedup
    pair = contrast.direct if contrast.direct and is_whole else contrast.kernels
    estimate = contrast.whole_speedup if is_whole else contrast.kernel_speedup
    if estimate is None:
        return
    paired = None if is_whole else pair.paired
    if judge(estimate) is Verdict.INCONCLUSIVE and not pair.group.kept_to_generic_code:
        yield f"for a verdict, {_advice(estimate, pair, paired)}"
    if contrast.variant.mode.adapts:
        yield _what_auto_did(pair)
    elif not is_whole and judge(estimate).is_gain and (why := cause(contrast, members)):
        yield f"the gain is {why}"
    if not paired:
        yield _slow_run(pair, "exe_time" if is_whole else "kernel_time")


def _what_auto_did(pair: Pair) -> str:
    metrics: tuple[Metric, ...] = ("kernel_time", "folded_time", "background_time")
    kernels, folded, background = (pair.group.mean(metric) for metric in metrics)
    if not (kernels and folded and background) or pair.group.kept_to_generic_code:
        return ""
    return (
        f"folded code had {folded.value / kernels.value:.0%} of the kernel time, "
        f"after {duration(background.value, 2)} of compiling in the background"
    )


def _advice(estimate: Estimate, pair: Pair, paired: PairedGroup | None) -> str:
    if paired and paired.is_sequential:
        return "try a larger --budget"
    if paired and estimate.degrees_of_freedom:
        return "leave out -r, and paired runs go on until they have a verdict"
    needed = repeats_needed(estimate, min(len(group.good) for group in (pair.group, pair.baseline) if group))
    return (
        f"try -r {needed}" if needed else f"try a quieter machine, as -r {MOST_REPEATS} would not settle it"
    )


def _slow_run(pair: Pair, metric: Metric) -> str:
    sides = [group.values(metric) for group in (pair.baseline, pair.group) if group]
    if all(without_slow_runs(times) == times for times in sides):
        return ""
    return f"a run took over twice its usual time, and the medians give {multiple(ratio_of_medians(*sides))}×"
