"""The parts of a kernel that threads run in turn, since one may wait there for another.

    work(); barrier()           region 0, as vectors:   work()
    while cas(lock):  …    =>   region 1, in turn:      while cas(lock):  …
    release(lock)                                       release(lock)

Such a region keeps its vector code, and runs it for one lane at a time. As on the scalar path, a thread then
goes on from there to a barrier or to its end before the next one starts. A kernel without barriers has no
regions, and is cut into `stages` instead.
"""

from collections.abc import Container, Iterable

from kernelfold.backends.cpu.passes.effects import is_pure
from kernelfold.backends.cpu.vector.analysis.flow import Unvectorisable
from kernelfold.compiler.ir import Block, Function, Instruction, cfg

_WHY = "it may spin on a lock or a flag, which lanes in step would never release"


def blocks_in_turn(function: Function, spinning: Iterable[Block], released: set[Block]) -> set[Block]:
    """Add those that could take a lock: LLVM peels the first try off a loop."""
    if not released:
        raise Unvectorisable(_WHY)
    users = function.users()
    return set(spinning) | {
        block
        for block in function.blocks
        if any(inst.op in ("atomicrmw", "cmpxchg") and users[inst] for inst in block.instructions)
    }


def check(region: list[Block], released: set[Block]) -> None:
    """Refuse a region after which a thread might still hold a lock, and have no barrier to wait at."""
    leaving = {after for block in region for after in block.successors} - set(region)
    has_warps = any(inst.calls("kf.warp.") for block in region for inst in block.instructions)
    if has_warps or not all(_is_idle(block, released) for block in leaving):
        raise Unvectorisable(_WHY)


def own_values(function: Function, regions: list[list[Block]]) -> list[Instruction]:
    """Return the values that each thread must keep for itself, even if they seem uniform.

    Memory changes from one thread's turn to the next, and so would a place that lanes shared for a phi.
    """
    loads = [
        inst for blocks in regions for block in blocks for inst in block.instructions if inst.op == "load"
    ]
    written = {after for blocks in regions for block in blocks for after in (block, *block.successors)}
    return loads + [phi for block in function.blocks if block in written for phi in block.phis]


def _is_idle(start: Block, released: Container[Block]) -> bool:
    """Whether a thread does nothing from here to a barrier or to its end."""
    blocks = cfg.reached([start], lambda block: block.successors, lambda block: block not in released)
    return all(
        inst.op in ("phi", "br", "ret") or is_pure(inst) for block in blocks for inst in block.instructions
    )
