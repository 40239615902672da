"""Along which axis of the block a kernel runs as vectors, and with how many lanes."""

import itertools
from typing import NamedTuple

from kernelfold.backends.cpu import ir
from kernelfold.backends.cpu.host import AVX512, Isa
from kernelfold.backends.cpu.ir import Block, Function, Instruction, Value
from kernelfold.backends.cpu.library import is_c_math
from kernelfold.backends.cpu.passes import PARAMETERS, communicates
from kernelfold.backends.cpu.vector.flow import Flow, Unvectorisable, as_counter
from kernelfold.backends.cpu.vector.shapes import Shapes
from kernelfold.compiler.abi import Dim3

WARP = 32
_MOST_LOCAL_BYTES = 1 << 20
_SHORT_STEP = 60


class Launches(NamedTuple):
    """What is known of the launches that the code will serve."""

    #: A block of several rows fills this many lanes along x and y. It is None for a single row.
    filled: tuple[int, int] | None
    #: This is the block's size, if that is folded.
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


def choose(function: Function, flow: Flow, isa: Isa, launches: Launches, generic: Choice | None) -> Choice:
    """Folded code keeps the `generic` choice if the order in which threads run shows in the results."""
    is_ordered = _shows_order(function)
    if generic and is_ordered:
        return generic
    filled = dict(zip("xy", launches.filled, strict=True)) if launches.filled else None
    inputs = function.inputs()
    has_warps = function.calls("kf.warp.") or PARAMETERS["lane"] in inputs
    if has_warps and filled and filled["x"] != WARP:
        raise Unvectorisable("it has warp operations, and its warps span several rows of the block")
    axis = (
        min("xy", key=lambda axis: _cost(flow, axis) / min(filled[axis], 8))
        if filled and not has_warps
        else "x"
    )
    crosses_blocks = PARAMETERS[f"gid.{axis}"] in inputs
    shapes = Shapes(flow, WARP, axis)
    native = isa.vector_bits // usual_bits(function, shapes)
    lanes = WARP if has_warps else _preferred_lanes(function, shapes, isa, native)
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
    if lanes * local > _MOST_LOCAL_BYTES:
        raise Unvectorisable("its local arrays are too large to hold for a whole warp")

    # Frames and local arrays are laid out for one number of lanes.
    has_one_width = has_warps or is_ordered or local or function.calls("kf_barrier")
    edge_lanes = lanes if has_one_width else min(lanes, max(native, 4, lanes // 2 if flow.loops else 0))
    keeps_tiles = not crosses_blocks or bool(flow.loops) or _jumps_about(flow, axis)
    return Choice(lanes, edge_lanes, axis, crosses_blocks, keeps_tiles)


def _shows_order(function: Function) -> bool:
    """Whether it has an atomic operation that rounds, that overwrites, or whose result it uses."""
    users = function.users()
    atomics = (inst for inst in function if inst.op in ("atomicrmw", "cmpxchg"))
    return any(users[inst] or inst.detail in ("fadd", "fsub", "xchg", None) for inst in atomics)


def _accesses(flow: Flow, axis: str) -> dict[Instruction, tuple[int, bool]]:
    """Return each access's depth in loops, and whether it is likely to be scattered along this axis."""
    steps: dict[Value, int] = {PARAMETERS[f"tid.{axis}"]: 1, PARAMETERS[f"gid.{axis}"]: 1}
    accesses = {}
    for block in flow.order:
        for inst in block.instructions:
            # Roughly, 0 is a uniform value, 1 a contiguous one and 2 any other.
            given = [steps.get(operand, 0) for operand in inst.operands if operand.type != "i1"]
            moving = max(given, default=0)
            scales = inst.op in ("mul", "shl", "load") or (inst.op == "gep" and inst.detail > 16 and given[1])
            steps[inst] = 2 if moving and scales else moving
            if inst.op in ("load", "store"):
                accesses[inst] = flow.depth(block), steps.get(inst.operands[-1]) == 2
    return accesses


def _cost(flow: Flow, axis: str) -> float:
    """Estimate the cost of the memory accesses, if lanes are neighbours along this axis. Ties go to x."""
    cost = sum(
        8**depth * (8 if is_scattered else 1) for depth, is_scattered in _accesses(flow, axis).values()
    )
    return (cost + 1) * (1.5 if axis == "y" else 1)


def _jumps_about(flow: Flow, axis: str) -> bool:
    return any(is_scattered for _, is_scattered in _accesses(flow, axis).values())


def usual_bits(function: Function, shapes: Shapes) -> int:
    """Return the width of the values that the kernel mostly works on."""
    varying = [inst for inst in function if shapes[inst] is None]
    reals = [inst.type for inst in varying if inst.type in ("float", "double")]
    integers = [inst.type for inst in varying if inst.op in ("load", "mul", "xor") and inst.type[0] == "i"]
    kinds = reals or integers
    is_wide = 3 * sum(ir.bits(kind) == 64 for kind in kinds) > len(kinds)
    return 64 if is_wide else 32


def _preferred_lanes(function: Function, shapes: Shapes, isa: Isa, native: int) -> int:
    """Several registers to a value hide latency and share the scalar work, until registers run out."""
    flow = shapes.flow
    varying = [inst for inst in function if shapes[inst] is None]
    if function.calls("kf_barrier") and len(varying) < 600:
        # Old code counts on a warp being in step.
        return WARP
    registers = 4 if len(varying) < 100 else 2 if len(varying) < 600 else 1
    innermost = [flow.loops[header] for header in flow.innermost()]
    diverges = any(body & shapes.divergent for body in innermost)
    loops = [
        [inst for block in body for inst in block.instructions if shapes[inst] is None] for body in innermost
    ]
    if diverges:
        # Lanes that leave at different times waste more of a wider vector, unless they are refilled. But a
        # long turn with many masks is mostly waiting for its own results.
        is_long = max(map(len, loops)) >= 40 and uneven_loop(function, shapes)
        registers = 4 if is_long else registers if isa is AVX512 else min(registers, 2)
    elif loops and registers == 4 and all(_is_one_sum(loop) for loop in loops):
        # Each addition waits for the last, and it takes this many of them at once to keep the units busy.
        registers = 8
    # Beyond a warp, lanes idle in the smallest blocks. Only a loop's long chains make up for that.
    return min(max(native * registers, 8), 2 * WARP if flow.loops and not diverges else WARP)


def _is_one_sum(loop: list[Instruction]) -> bool:
    reals = [inst.op for inst in loop if inst.type in ("float", "double")]
    return reals.count("phi") == 1 and len(reals) <= 4


def is_short_step(function: Function) -> bool:
    """Whether it is a few instructions that perhaps only some threads run, such as a step of a tree."""
    has_test = any(inst.op == "br" and inst.operands for inst in function)
    return has_test and len(list(function)) <= _SHORT_STEP and not Flow(function).loops


def needs_whole_vectors(region: Function) -> bool:
    """Frames, warp operations and the order of atomics depend on the number of lanes.

    So does old code that counts on a warp being in step, and loads what its neighbours have just stored.
    """
    inputs = region.inputs()
    if (
        region.calls("kf")
        or PARAMETERS["frame"] in inputs
        or PARAMETERS["lane"] in inputs
        or _shows_order(region)
    ):
        return True
    code = (inst for block in Flow(region).blocks() for inst in block.instructions)
    after_store = itertools.dropwhile(lambda inst: inst.op not in ("store", "atomicrmw"), code)
    return any(inst.op == "load" for inst in after_store)


def loops_round_threads(shapes: Shapes) -> set[Block]:
    """Return the loops that should have the loop over threads inside them, and not round them.

    That takes the lanes' values through memory in each turn, and does once for a tile what all its threads
    share. It pays if that includes a function of the mathematical library. `shapes` are those of a whole
    tile.
    """
    flow, chosen = shapes.flow, set()
    for header in flow.innermost():
        body = flow.loops[header]
        calls = (inst for block in body for inst in block.instructions if inst.op == "call")
        is_costly = any(is_c_math(call.detail) and shapes[call] == 0 for call in calls)
        leaves_apart = any(not body.issuperset(block.successors) for block in body & shapes.divergent)
        around = [outer for outer, blocks in flow.loops.items() if header in blocks]
        if (
            is_costly
            and not leaves_apart
            and not any(shapes.may_pass_within(outer, header) for outer in around)
        ):
            chosen.add(header)
    return chosen


def uneven_loop(function: Function, shapes: Shapes) -> Block | None:
    """Return the loop whose lanes should be refilled, if there is one.

    Lanes leave it by a test on what they have computed in it. It is where the time goes, since every other
    loop is inside it or round it, and its lanes lose nothing by holding unrelated threads.
    """
    flow, inputs = shapes.flow, function.inputs()
    shares = (
        PARAMETERS["worker"] in inputs
        or PARAMETERS["lane"] in inputs
        or function.calls("kf_barrier", "kf.warp.")
    )
    if shares or communicates(function) or any(inst.op == "alloca" for inst in function):
        return None
    accesses = _accesses(flow, shapes.axis)
    for header in sorted(flow.loops, key=flow.depth, reverse=True):
        body = flow.loops[header]
        inside = {inst for block in body for inst in block.instructions}
        exits = [block for block in body & shapes.divergent if not body.issuperset(block.successors)]
        is_nested = all(other in body or header in blocks for other, blocks in flow.loops.items())
        steps_evenly = any(
            not accesses[inst][1] and inst.operands[-1] in inside for inst in inside & accesses.keys()
        )
        if (
            is_nested
            and not steps_evenly
            and _depends_on_state([block.instructions[-1] for block in exits], header, inside)
        ):
            return header
    return None


def _depends_on_state(branches: list[Instruction], header: Block, inside: set[Instruction]) -> bool:
    """Whether they depend on a value that the loop carries, other than a counter."""
    seen: set[Value] = set()
    waiting: list[Value] = [*branches]
    while waiting:
        inst = waiting.pop()
        if not isinstance(inst, Instruction) or inst not in inside or inst in seen:
            continue
        seen.add(inst)
        if inst not in header.phis:
            waiting += inst.operands
        elif not (counter := as_counter(inst)) or counter.step in inside:
            return True
    return False
