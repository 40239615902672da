"""A kernel of which only a part needs the scalar path is cut into stages, and each takes its own path.

cuts      where a kernel may be cut
carrying  one stage as a function, whose values from earlier stages come through memory

All threads of a block finish one stage before any starts the next.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

from kernelfold.backends.cpu.stages import cuts
from kernelfold.backends.cpu.stages.carrying import Carrier
from kernelfold.backends.cpu.vector.analysis.flow import Flow, Unvectorisable
from kernelfold.backends.cpu.vector.analysis.profitability import plain_cost
from kernelfold.compiler.ir import Block, Function

#: Vectors repay a stage of their own if a thread would take this many cycles over it.
_LEAST_WORK = 20


class Stage(NamedTuple):
    function: Function
    is_vector: bool


def split(function: Function, vectorises: Callable[[Function], bool]) -> list[Stage]:
    """Return no stages if vectors would have little to do."""
    parts = cuts.parts(function)
    carrier = Carrier(function)
    busy = [part for part in parts if _work(carrier, part) >= _LEAST_WORK]
    if len(parts) < 2 or not any(vectorises(carrier.stage(part)) for part in busy):
        return []

    paths: list[tuple[bool, list[Block]]] = []
    for can, neighbours in itertools.groupby(parts, lambda part: vectorises(carrier.stage(part))):
        run = list(neighbours)
        blocks = list(itertools.chain(*run))
        is_vector = can and any(part in busy for part in run) and vectorises(carrier.stage(blocks))
        if paths and not (is_vector or paths[-1][0]):
            blocks = paths.pop()[1] + blocks
        paths.append((is_vector, blocks))
    if len(paths) < 2 or not carrier.plan([blocks for _, blocks in paths]):
        return []
    return [Stage(carrier.stage(blocks), is_vector) for is_vector, blocks in paths]


def _work(carrier: Carrier, part: list[Block]) -> float:
    try:
        flow = Flow(carrier.stage(part))
    except Unvectorisable:
        return 0
    return plain_cost(flow, flow.blocks())
