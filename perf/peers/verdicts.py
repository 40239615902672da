"""The table and the targets, from seconds by kernel and peer."""

import functools
import statistics
from collections.abc import Iterator, Sequence

RIVALS = ("pocl", "intel", "prange", "warp")
#: These are also built with the constants that our folded code gets.
FOLDING_RIVALS = {rival: f"{rival}-folded" for rival in ("pocl", "intel", "prange")}

#: A peer is absent from a kernel's row if it has no time there.
Times = dict[str, dict[str, float]]


def slowdowns(times: Times, ours: str, others: Sequence[str]) -> dict[str, float]:
    """Our time over the fastest of the others', for each kernel where both sides have one."""
    return {
        kernel: row[ours] / min(row[other] for other in others if other in row)
        for kernel, row in times.items()
        if ours in row and any(other in row for other in others)
    }


def rivals_of(ours: str) -> Sequence[str]:
    """Folded code meets the rivals' generic code too, since constants can make them slower."""
    return RIVALS if ours == "generic" else (*RIVALS, *FOLDING_RIVALS.values())


def in_words(slowdown: float) -> str:
    return f"{1 / slowdown:.2f}× as fast" if slowdown < 1 else f"{slowdown:.2f}× as slow"


def apart(held_out: Times, ours: str) -> Iterator[str]:
    ratios = slowdowns(held_out, ours, rivals_of(ours))
    mean = {"geometric mean": statistics.geometric_mean(ratios.values())} if len(ratios) > 1 else {}
    for kernel, slowdown in (ratios | mean).items():
        yield f"{'':8}{ours}: held out, {kernel}: {in_words(slowdown)} as the fastest rival"


def table(times: Times, peers: Sequence[str], gaps: dict[tuple[str, str], str]) -> Iterator[str]:
    def line(label: str, cells: Sequence[str]) -> str:
        padded = (cell.rjust(max(len(peer) + 2, 9)) for cell, peer in zip(cells, peers, strict=True))
        return label.ljust(16) + "".join(padded)

    yield line("ms a call", peers)
    for kernel, row in times.items():
        cells = [f"{row[peer] * 1e3:.3f}" if peer in row else gaps.get((kernel, peer), "-") for peer in peers]
        yield line(kernel, cells)
    columns = [[row[peer] for row in times.values() if peer in row] for peer in peers]
    means = [f"{statistics.geometric_mean(c) * 1e3:.3f}" if len(c) == len(times) else "-" for c in columns]
    yield line("geometric mean", means)


def _judge(
    times: Times, ours: str, text: str, over: Sequence[str], others: Sequence[str], most: float, mean: bool
) -> Iterator[str]:
    """No target is met on a part of its measurements."""
    ratios = {kernel: r for kernel, r in slowdowns(times, ours, others).items() if kernel in over}
    if not ratios:
        return
    worst = max(ratios, key=ratios.__getitem__)
    ratio = statistics.geometric_mean(ratios.values()) if mean else ratios[worst]
    whole = all(peer in times.get(kernel, ()) for kernel in over for peer in (ours, *others))
    # One kernel over a limit for all is a miss, whatever the missing ones would show.
    verdict = "MISSED" if ratio > most and (whole or not mean) else "met" if whole else "partial"
    where = f" on {worst}" if len(over) > 1 and not mean else ""
    yield f"{verdict:8}{ours}: {text}: {in_words(ratio)}{where}"


def targets(times: Times, kernels: Sequence[str], ours: str) -> Iterator[str]:
    """`kernels` are all the bundled ones."""
    judge, rivals = functools.partial(_judge, times, ours), rivals_of(ours)
    yield from judge("1.3× the speed of the fastest rival, geometric mean", kernels, rivals, 1 / 1.3, True)
    yield from judge("nowhere over 1.25× as slow as the fastest rival", kernels, rivals, 1.25, False)
    yield from judge("within 2× of C, geometric mean", kernels, ["c"], 2, True)
    yield from judge("within 2× of C where barriers are kept", ["reduction", "matmul"], ["c"], 2, False)
    yield from judge("softmax as fast as PyTorch", ["softmax"], ["torch"], 1, False)
    if ours == "folded":
        yield from judge("nowhere over 1.03× as slow as generic", kernels, ["generic"], 1.03, False)


def ordinary_targets(times: Times, kernels: Sequence[str], ours: str) -> Iterator[str]:
    judge, rivals = (
        functools.partial(_judge, times, ours),
        [each for each in rivals_of(ours) if each != "warp"],
    )
    yield from judge(
        "ordinary, 1.5× the fastest rival's speed, geometric mean", kernels, rivals, 1 / 1.5, True
    )
    yield from judge(
        "ordinary, nowhere over 1.15× as slow as the fastest rival", kernels, rivals, 1.15, False
    )
