"""The vector path: neighbouring threads run as the lanes of vectors.

analysis     what is uniform, in what order blocks run, and how many lanes to use
transform    scalar IR to scalar IR: cutting at barriers, and versioning
emit         one vector's code
loops        the loops over blocks, regions and threads, round that code
"""

import math
from typing import NamedTuple

from kernelfold.backends.cpu.builder import Builder, Helpers
from kernelfold.backends.cpu.host import Isa
from kernelfold.backends.cpu.passes import waits
from kernelfold.backends.cpu.vector.analysis import cost_model, progress
from kernelfold.backends.cpu.vector.analysis.cost_model import Choice, Gains, Launches
from kernelfold.backends.cpu.vector.analysis.divergent_loops import compactable_loop
from kernelfold.backends.cpu.vector.analysis.flow import Flow
from kernelfold.backends.cpu.vector.analysis.uniformity import Uniformity
from kernelfold.backends.cpu.vector.loops import schedule
from kernelfold.backends.cpu.vector.loops.tiles import Plan
from kernelfold.backends.cpu.vector.transform import merges, rewrites
from kernelfold.compiler.ir import Function, Value


class Vectorised(NamedTuple):
    #: This code runs a range of blocks.
    blocks: Builder
    choice: Choice
    #: It needs this many bytes for frames.
    frames: int
    why: str
    gains_from_constants: Gains


def vectorise(
    function: Function,
    inputs: list[Value],
    unaliased: list[Value],
    isa: Isa,
    launches: Launches,
    generic: Choice | None,
    helpers: Helpers,
) -> Vectorised:
    """`generic` is the generic code's choice, if this is folded code."""
    joins_rows = generic.joins_rows if generic else cost_model.warps_span_rows(function, launches)
    if joins_rows:
        rewrites.join_rows(function)
        launches = Launches(None, launches.block and (math.prod(launches.block), 1, 1))
    flow = Flow(function)
    merges.recompute(function, flow)
    choice = cost_model.choose(function, flow, isa, launches, generic)._replace(joins_rows=joins_rows)
    uniformity = Uniformity(flow, choice.lanes, choice.axis)
    progress.check(uniformity)
    out = Builder(helpers, "b")
    spinning = progress.spinning_loops(function, uniformity) | waits.watch(function, out.helpers)
    may_compact = choice.refill_period and not (spinning or joins_rows)
    compactable = compactable_loop(function, uniformity) if may_compact else None
    gains = cost_model.gains_from_constants(function, uniformity, choice)
    rewrites.limit_alignments(function)
    rewrites.spread_local_arrays(function, choice.lanes)

    row_axes = "xyz".replace(choice.axis, "") if launches.filled else ""
    width = launches.block["xy".index(choice.axis)] if launches.block and not choice.crosses_blocks else None
    plan = Plan(
        isa, choice, inputs, row_axes, bool(function.calls("kf_barrier", "kf.warp.")), unaliased, width
    )
    why = f"{choice.lanes} neighbours along {choice.axis} run as the lanes of {isa.name} vectors"
    if compactable:
        from kernelfold.backends.cpu.vector.loops import compaction

        frames = compaction.run_blocks(out, function, compactable, plan)
        return Vectorised(
            out, choice, frames, f"{why}, and are refilled if they leave a loop far apart", gains
        )
    why += ", and take turns from where they may wait for each other" * bool(spinning)
    return Vectorised(out, choice, schedule.run_blocks(out, function, plan, spinning), why, gains)
