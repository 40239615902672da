"""The order in which a warp visits blocks when its lanes go different ways.

This is Moll and Hack's partial linearisation (PLDI 2018). Blocks are put in an order in which each loop, and
each block with all that it dominates, is contiguous. A warp always goes on to the first block at which any
lane may be waiting. A branch on which all lanes agree stays a branch, and dominance is kept, so that values
need no repair.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field

from kernelfold.compiler.ir import Block, Function, cfg


class Unvectorisable(Exception):
    """Its message says why a kernel takes the scalar path."""


class Unprofitable(Unvectorisable):
    """A plain loop over the threads would be quicker."""


class TooLarge(Unvectorisable):
    """Vector code would take too long to compile."""


@dataclass
class Divergence:
    #: For each block, the later ones at which other lanes may be waiting when it starts.
    waiting: dict[Block, set[Block]] = field(default_factory=lambda: defaultdict(set))
    #: The blocks that different lanes may reach by different edges, or in different iterations of a loop.
    merges: set[Block] = field(default_factory=set)
    #: The blocks that the warp may come to although no lane has.
    maybe_empty: set[Block] = field(default_factory=set)


class Flow:
    """A loop's back edges are taken to lead to an empty block at its end, from which the warp goes round."""

    def __init__(self, function: Function) -> None:
        try:
            graph = cfg.Graph(function)
        except cfg.Irreducible as reason:
            raise Unvectorisable(str(reason)) from None
        self.predecessors = graph.predecessors
        # Lanes that are leaving go first, so that a barrier comes after all that they do.
        if staying := self.leading_to(set(filter(orders_memory, graph.blocks)), lambda block: True):
            graph = cfg.Graph(function, staying)
        blocks, dominator = graph.blocks, graph.dominator
        #: For each header, the blocks of its loop.
        self.loops = graph.loops
        self.end_of = {header: Block() for header in self.loops}
        self.header_of = {end: header for header, end in self.end_of.items()}
        #: The dominator tree, but that what follows a loop hangs from the block before the loop.
        self.children: dict[Block, list[Block]] = defaultdict(list)
        self.parent: dict[Block, Block] = {}
        for block in blocks[1:]:
            parent = dominator[block]
            while left := [h for h, body in self.loops.items() if parent in body and block not in body]:
                parent = dominator[left[0]]
            self.parent[block] = parent
        self.parent |= self.header_of
        for block, parent in self.parent.items():
            self.children[parent].append(block)
        self.order: list[Block] = []
        stack = [blocks[0]]
        while stack:
            self.order.append(stack.pop())
            stack += reversed(self.children[self.order[-1]])
        self.index = {block: at for at, block in enumerate(self.order)}

    def leading_to(self, goals: set[Block], may_pass: Callable[[Block], bool]) -> set[Block]:
        """Return the blocks from which a path of blocks that it `may_pass` leads to one of the goals."""
        return cfg.reached(goals, self.predecessors.__getitem__, may_pass)

    def in_every_iteration(self, header: Block) -> set[Block]:
        """Return blocks of the loop that a lane passes each time that it goes round."""
        paths = []
        for block in self.loops[header].intersection(self.predecessors[header]):
            paths.append({header})
            while block is not header:
                paths[-1].add(block)
                block = self.parent[block]
        return set.intersection(*paths)

    def blocks(self, within: Container[Block] | None = None) -> list[Block]:
        """Return the function's own blocks in order, or those of them that are `within` a set."""
        return [block for block in self.order if block in (self.predecessors if within is None else within)]

    def innermost(self) -> list[Block]:
        """Return the headers of the loops that hold no other."""
        return [header for header, body in self.loops.items() if len(body & self.loops.keys()) == 1]

    def leaves_loop(self, block: Block, successor: Block) -> bool:
        return any(block in body and successor not in body for body in self.loops.values())

    def depth(self, block: Block) -> int:
        return sum(block in body for body in self.loops.values())

    def target(self, block: Block, successor: Block) -> Block:
        return self.end_of[successor] if block in self.loops.get(successor, ()) else successor

    def targets(self, block: Block) -> list[Block]:
        return (
            []
            if block in self.header_of
            else [self.target(block, successor) for successor in block.successors]
        )

    def first(self, blocks: set[Block]) -> Block:
        return min(blocks, key=self.index.__getitem__)

    def reconverges(self, block: Block) -> bool:
        """Whether it gets just the lanes that its parent had."""
        if block in self.loops or block not in self.parent:
            return False
        between = self.order[self.index[self.parent[block]] : self.index[block]]
        return all(
            self.index[target] <= self.index[block] for middle in between for target in self.targets(middle)
        )

    def diverge(self, divergent: set[Block]) -> Divergence:
        """`divergent` are the blocks on whose branch the lanes may disagree."""
        result = Divergence()
        waiting = result.waiting

        def go_on(places: set[Block]) -> None:
            if places:
                waiting[self.first(places)] |= places - {self.first(places)}

        size = -1
        while size != (size := sum(map(len, waiting.values()))):
            for block in self.order:
                others, targets = set(waiting[block]), set(self.targets(block))
                result.merges |= targets & others
                result.maybe_empty |= others | (targets if block in divergent else set())
                if block in self.header_of:
                    waiting[self.header_of[block]] |= others
                for taken in [targets] if block in divergent else [{target} for target in targets]:
                    go_on(others | taken)
                if block in result.maybe_empty:
                    go_on(others)
        return result

    def reachable(self, block: Block) -> set[Block]:
        """Return the blocks that can be reached from this one without going round a loop."""
        found = {block}
        for later in self.order[self.index[block] :]:
            if later in found:
                found.update(self.targets(later))
        return found


def accesses(blocks: Iterable[Block]) -> int:
    return sum(inst.op in ("load", "store") for block in blocks for inst in block.instructions)


def orders_memory(block: Block) -> bool:
    return any(inst.calls("kf_barrier", "kf.warp.sync") for inst in block.instructions)
