"""Which kind of folding a gain comes from."""

from kernelfold.analysis.folder import Contrast
from kernelfold.analysis.groups import Pair, speedup
from kernelfold.measure.estimates import Estimate, quotient
from kernelfold.results.model import ALL_FOLDS

_CAUSES = {"RCF": "folded arguments", "LB": "launch bounds", "DIM": "folded launch dimensions"}


def cause(lead: Contrast, members: list[Contrast]) -> str:
    """Return which switch alone gives over half of the time saved.

    Only a whole ablation in one sweep can tell.
    """
    for source in (lead.profiled, lead.direct):
        if source is None or source.baseline is None or not lead.variant.all_on:
            continue
        pairs = [contrast.direct if source is lead.direct else contrast.profiled for contrast in members]
        alone = {
            pair.variant.folds: pair
            for pair in sorted(filter(None, pairs), key=lambda pair: not pair.variant.stored)
            if pair.variant.mode.has_switches
            and pair.group.sweep == source.group.sweep
            and pair.group.mean("kernel_time")
        }
        if all((fold,) in alone for fold in ALL_FOLDS) and ALL_FOLDS in alone:
            return _attribute(alone)
    return ""


def _attribute(alone: dict[tuple[str, ...], Pair]) -> str:
    def saved(before: Pair | None, after: Pair) -> float:
        """Return the share of AOT's time that is saved, or zero unless the data support a gain.

        None stands for AOT itself.
        """
        start, ratio = (
            before.speedup("kernel_time") if before else Estimate(1.0),
            after.speedup("kernel_time"),
        )
        if not (start and ratio):
            return 0.0
        if before:
            is_paired = before.paired or after.paired
            ratio = quotient(ratio, start) if is_paired else speedup(before.group, after.group, "kernel_time")
        return (1 - 1 / ratio.value) / start.value if ratio and (ratio.low or 0) > 1 else 0.0

    half = saved(None, alone[ALL_FOLDS]) / 2
    if not half:
        return ""
    unfolded = alone.get(())
    if unfolded and saved(None, unfolded) > half:
        return "mostly not from folding"
    causes = [_CAUSES[fold] for fold in ALL_FOLDS if saved(unfolded, alone[fold,]) > half]
    return (
        f"mostly from {' or '.join(causes)}"
        if causes
        else "not shown to come mostly from any one kind of folding"
    )
