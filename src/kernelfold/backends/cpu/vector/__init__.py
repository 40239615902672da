"""The vector path: neighbouring threads run as the lanes of vectors.

`choices` picks the lanes, `rewrites` prepares the function, `flow` and `shapes` analyse it, `progress`
refuses what lanes in step cannot do, and `emit` writes the code, with `memory`, `division`, `functions` and
`warps` for what is not simply lane by lane.
"""

from typing import NamedTuple

from kernelfold.backends.cpu.host import Isa
from kernelfold.backends.cpu.ir import Function
from kernelfold.backends.cpu.vector import choices, progress, rewrites
from kernelfold.backends.cpu.vector.builder import LIKELY, VectorBuilder, uses_estimates
from kernelfold.backends.cpu.vector.emit import Emitter
from kernelfold.backends.cpu.vector.flow import Flow, Unvectorisable
from kernelfold.backends.cpu.vector.shapes import Shapes


class Vectorised(NamedTuple):
    lanes: int
    axis: str
    body: str
    declarations: str
    #: Functions that the body seldom calls.
    cold: str
    why: str


class Refusal(NamedTuple):
    why: str


def vectorise(
    function: Function, isa: Isa, filled: dict[str, int] | None, fastmath: bool
) -> Vectorised | Refusal:
    """`filled` is how many lanes the block fills along each axis, unless it is one row."""
    function = function.copy()
    try:
        flow = Flow(function)
        lanes, axis = choices.choose(function, flow, isa, filled)
        rewrites.spread_local_arrays(function, lanes)
        rewrites.flatten_divisions(function, Shapes(flow, lanes, axis))
        flow = Flow(function)
        rewrites.split_inductions(function, Shapes(flow, lanes, axis))
        if uses_estimates(isa, lanes, fastmath):
            rewrites.share_reciprocals(function, Shapes(flow, lanes, axis))
        shapes = Shapes(flow, lanes, axis)
        progress.check(function, shapes)
        out = VectorBuilder(shapes, isa, fastmath)
        out.prefetches = bool(function.calls("kf_barrier", "kf.warp."))
        body = Emitter(function, out).body()
    except Unvectorisable as reason:
        return Refusal(str(reason))
    cold = "\n".join([LIKELY, *out.cold.values()]) if out.cold else ""
    why = f"{lanes} neighbours along {axis} run as the lanes of {isa.name} vectors"
    return Vectorised(lanes, axis, body, "\n".join(out.declarations), cold, why)
