"""Along which axis of the block a kernel runs as vectors, with how many lanes, and in what order.

A kernel whose atomics make the order of threads visible keeps generic code's lanes when it is folded.
"""

from typing import Literal, NamedTuple

from kernelfold.backends.cpu.host import AVX512, Isa
from kernelfold.backends.cpu.passes.effects import is_private, shows_order
from kernelfold.backends.cpu.passes.placement import PARAMETERS
from kernelfold.backends.cpu.vector.analysis.divergent_loops import compactable_loop, iterations_between_polls
from kernelfold.backends.cpu.vector.analysis.flow import Flow, TooLarge, Unprofitable, Unvectorisable
from kernelfold.backends.cpu.vector.analysis.locality import cost_along, crosses_rows
from kernelfold.backends.cpu.vector.analysis.profitability import is_mostly_joined, prefers_plain_loop
from kernelfold.backends.cpu.vector.analysis.uniformity import Uniformity
from kernelfold.compiler import ir
from kernelfold.compiler.abi import Dim3
from kernelfold.compiler.ir import Function, Instruction, Value

#: The constants with which vectorising a kernel anew could give other code.
Gains = Literal["any", "small", "none"]

WARP = 32
_MOST_LOCAL_BYTES = 1 << 20
#: Each access becomes some tens of instructions and several blocks, and LLVM would take minutes over more.
_MOST_ACCESSES = 1200
#: With more live values than this, four registers to each would mostly be spilled.
_CROWDED = 12


class Launches(NamedTuple):
    """What is known of the launches that the code will serve."""

    #: A block of several rows fills this many lanes along x and y. It is None for a single row.
    filled: tuple[int, int] | None
    #: The block's size, if that is folded.
    block: Dim3 | None


class Choice(NamedTuple):
    lanes: int
    #: The vectors that need masks or fail a test, as at the end of a row, run this many lanes at a time.
    edge_lanes: int
    axis: str
    #: Whether a row of threads goes on through the following blocks.
    crosses_blocks: bool
    #: Whether a block of several rows is still finished before the next, for the sake of the caches.
    keeps_tiles: bool
    #: Iterations between two polls of a compacted loop. 0 means no compaction.
    refill_period: int
    #: Whether the block's rows run as one.
    joins_rows: bool = False


def warps_span_rows(function: Function, launches: Launches) -> bool:
    return _has_warps(function) and launches.filled is not None and launches.filled[0] != WARP


def _has_warps(function: Function) -> bool:
    return bool(function.calls("kf.warp.")) or PARAMETERS["lane"] in function.inputs()


def choose(function: Function, flow: Flow, isa: Isa, launches: Launches, generic: Choice | None) -> Choice:
    """Folded code keeps the `generic` choice if the order in which threads run shows in the results."""
    is_ordered = shows_order(function)
    if generic and is_ordered:
        return generic
    accesses = sum(inst.op in ("load", "store") and not is_private(inst.operands[-1]) for inst in function)
    if accesses > _MOST_ACCESSES and not generic:
        raise TooLarge(f"it has over {_MOST_ACCESSES} accesses to global memory")
    filled = dict(zip("xy", launches.filled, strict=True)) if launches.filled else None
    inputs = function.inputs()
    has_warps = _has_warps(function)
    axis = (
        min("xy", key=lambda axis: cost_along(flow, axis) / min(filled[axis], 8))
        if filled and not has_warps
        else "x"
    )
    crosses_blocks = PARAMETERS[f"gid.{axis}"] in inputs
    uniformity = Uniformity(flow, WARP, axis)
    native = isa.vector_bits // usual_bits(function, uniformity)
    lanes = WARP if has_warps else _preferred_lanes(function, uniformity, isa, native)
    if not (generic or has_warps or function.calls("kf_barrier")) and prefers_plain_loop(uniformity, native):
        raise Unprofitable(
            "its threads mostly gather, in loops of different lengths: vectors would be slower"
        )
    if generic and lanes == WARP and not (flow.loops or has_warps):
        # A loop that has been unrolled still has its long chain.
        lanes = max(lanes, generic.lanes)
    if filled:
        lanes = min(lanes, filled[axis])
    elif not (has_warps or crosses_blocks):
        width = launches.block[0] if launches.block else WARP
        lanes = min(
            lanes, 2 * WARP if width % (2 * WARP) == 0 else WARP, max(1 << (width - 1).bit_length(), 4)
        )
    if lanes < 2:
        raise Unvectorisable("its blocks are only one or two threads wide")
    local = sum(inst.detail for inst in function if inst.op == "alloca")
    while lanes * local > _MOST_LOCAL_BYTES:
        if has_warps or lanes <= 4:
            raise Unvectorisable("its local arrays are too large to hold for all lanes")
        lanes //= 2

    # Frames and local arrays are laid out for one number of lanes.
    has_one_width = has_warps or is_ordered or local or function.calls("kf_barrier")
    edge_lanes = lanes if has_one_width else min(lanes, max(native, 4, lanes // 2 if flow.loops else 0))
    keeps_tiles = not crosses_blocks or bool(flow.loops) or crosses_rows(flow, axis)
    compactable = compactable_loop(function, uniformity)
    refill_period = iterations_between_polls(compactable, uniformity, lanes, isa) if compactable else 0
    return Choice(lanes, edge_lanes, axis, crosses_blocks, keeps_tiles, refill_period)


def gains_from_constants(function: Function, uniformity: Uniformity, choice: Choice) -> Gains:
    """Any could settle a division, or fit the lanes to the block. Small ones could unroll, or be a stride."""
    with_unknowns = {
        inst.op
        for inst in function
        if uniformity[inst] != 0
        and any(uniformity[each] == 0 and each.integer is None for each in inst.operands)
    }
    has_blocks = function.calls("kf_barrier") or not choice.crosses_blocks
    has_local_arrays = any(inst.op == "alloca" for inst in function)
    if has_blocks or has_local_arrays or choice.refill_period or with_unknowns & ir.DIVISIONS:
        return "any"
    return "small" if uniformity.flow.loops or with_unknowns & {"mul", "shl"} else "none"


def usual_bits(function: Function, uniformity: Uniformity) -> int:
    """Return the width of the values that the kernel mostly works on."""
    varying = [inst for inst in function if uniformity[inst] is None]
    reals = [inst.type for inst in varying if inst.type in ("float", "double")]
    integers = [inst.type for inst in varying if inst.op in ("load", "mul", "xor") and inst.type[0] == "i"]
    kinds = reals or integers
    is_wide = 3 * sum(ir.bits(kind) == 64 for kind in kinds) > len(kinds)
    return 64 if is_wide else 32


def _preferred_lanes(function: Function, uniformity: Uniformity, isa: Isa, native: int) -> int:
    """Several registers to a value hide latency and share the scalar work, until registers run out."""
    flow = uniformity.flow
    varying = [inst for inst in function if uniformity[inst] is None]
    if function.calls("kf_barrier") and len(varying) < 600:
        # Old code counts on a warp being in lockstep.
        return WARP
    is_small = len(varying) < 100 and _most_live_reals(varying) <= _CROWDED
    registers = 4 if is_small else 2 if len(varying) < 600 else 1
    innermost = [flow.loops[header] for header in flow.innermost()]
    diverges = any(body & uniformity.divergent for body in innermost)
    loops = [
        [inst for block in body for inst in block.instructions if uniformity[inst] is None]
        for body in innermost
    ]
    if diverges:
        # Lanes that leave at different times waste more of a wider vector, unless they are compacted. But a
        # long iteration with many masks is mostly waiting for its own results.
        is_long = max(map(len, loops)) >= 40 and compactable_loop(function, uniformity)
        registers = 4 if is_long else registers if isa == AVX512 else min(registers, 2)
    elif loops and registers == 4 and all(_is_one_sum(loop) for loop in loops):
        # Each addition waits for the last, and it takes this many of them at once to keep the units busy.
        registers = 8
    if is_mostly_joined(uniformity):
        # Each lane then has its own address, and its own stream through the caches.
        return min(max(native * registers, 8), 16)
    # Beyond a warp, lanes idle in the smallest blocks. Only a loop's long chains make up for that.
    return min(max(native * registers, 8), 2 * WARP if flow.loops and not diverges else WARP)


def _most_live_reals(varying: list[Instruction]) -> int:
    """Return how many wait for a use at once, if the instructions run in this order."""
    live: set[Value] = set()
    most = 0
    for inst in reversed(varying):
        live.discard(inst)
        live.update(
            value for value in inst.operands if value.type in ("float", "double") and value in varying
        )
        most = max(most, len(live))
    return most


def _is_one_sum(loop: list[Instruction]) -> bool:
    reals = [inst.op for inst in loop if inst.type in ("float", "double")]
    return reals.count("phi") == 1 and len(reals) <= 4
