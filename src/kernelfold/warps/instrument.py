"""Adding to the sanitiser's probes what a card's lockstep depends on: the iteration in which each one runs.

    loop:                                         loop:
      call void @kf_at_site(i64 7)                  %iteration = a hash of all enclosing loops' counts
      %x = load float, ptr %p             =>        call void @kf_count(i64 COUNTER, i1 1)
      call void @kf_access(READ, 4, %p)             %x = load float, ptr %p
                                                    call void @kf_log_probe(%p, %iteration, %rank, ...)

Lanes of one warp that reach a probe in the same iteration make one request. The *rank* is the product of the
loops' counts. A limit on it keeps the log of any nest short, while the counters stay exact.
"""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Container, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from kernelfold.backends.cpu import codegen, host
from kernelfold.backends.cpu.passes import library, link, simplify
from kernelfold.compiler import ir, llvm
from kernelfold.compiler.abi import data_slots
from kernelfold.compiler.ir import Block, cfg, reader
from kernelfold.compiler.ir.reader import Line
from kernelfold.compiler.markers import Site
from kernelfold.compiler.unit import Unit
from kernelfold.errors import UnsupportedError
from kernelfold.sanitizer import instrument as sanitizer
from kernelfold.sanitizer.events import Event
from kernelfold.warps import float64
from kernelfold.warps.body import Body, callee
from kernelfold.warps.layout import Counter, Layout, Place, Probe

_SIMPLE_LOOPS = "lower_switch", "loop_simplify"
_ODD = 0x1E3779B97F4A7C15
#: A math function's weight, where an addition's is 1.
_MATH = 16
_SECOND_MEMBER = re.compile(r"\{ (float|double), \1 \}, ptr \S+, i32 0, i32 1")


def link_with_counters(layout: Layout, first_site: Site, unit: Unit, isa: host.Isa, disjoint: bool) -> str:
    """This stands for `link.link`, and fills in the layout. `first_site` takes what no statement does."""
    machine, context = codegen.machine(isa), llvm.new_context()
    module = link.without_library(unit, isa, False, context)
    llvm.mark_for_inlining(llvm.internalise(module, [simplify.KERNEL]))
    try:
        text = reader.FUNCTION.sub(
            lambda found: float64.mark(Body(found[0], first_site), unit, layout.webs),
            sanitizer.inlined(module, isa, *_SIMPLE_LOOPS),
        )
        module = llvm.parse(library.module([text.replace("@kf_print", "@kf_say_nothing")]), machine, context)
        link.complete(module, unit, isa, context)
        text = sanitizer.with_probes(sanitizer.inlined(module, isa, *_SIMPLE_LOOPS), unit)
        text = reader.FUNCTION.sub(
            lambda found: _Function(Body(_indented(found[0]), first_site), unit, layout).text(), text
        )
    except cfg.Irreducible as reason:
        raise UnsupportedError(str(reason)) from None
    text = text.replace("%kf.lines", str(max(len(layout.lines), 1))).replace(
        "%kf.counters", str(len(layout.counters))
    )
    return sanitizer.finish(text, unit, isa, Path(__file__).with_name("probes.ll"))


def _indented(function: str) -> str:
    return re.sub(r"(?m)^(?=call |fence |%probe\.)", "  ", function)


class _Nest(NamedTuple):
    """The values that say where a thread is in the loops round a block."""

    iteration: str = "0"
    rank: str = "1"


class _Function:
    """Only the kernel logs. A recursive function, which is not inlined, has only counters."""

    def __init__(self, body: Body, unit: Unit, layout: Layout) -> None:
        self._body, self._layout, self._graph = body, layout, body.graph
        self._arrays = [f"%slot.{slot}" for slot in data_slots(unit.parameters)] if body.is_kernel else []
        self._root = sanitizer.Roots([line for lines in body.lines.values() for line in lines])
        self._names = (f"%count.{number}" for number in itertools.count())
        self._counters: dict[Block, int] = {}
        #: What each block starts with after its phis, and its other instructions.
        self._start: dict[Block, list[str]] = defaultdict(list)
        self._rest: dict[Block, list[str]] = defaultdict(list)
        self._nests: dict[Block, _Nest] = defaultdict(_Nest)
        self._branches: list[tuple[Block, tuple[list[int], ...]]] = []
        self._atomics: set[tuple[Site, str]] = set()
        self._second_members: set[str] = set()
        layout.is_recursive |= not body.is_kernel

    def text(self) -> str:
        entry = self._graph.blocks[0]
        resets = self._count_iterations() if self._body.is_kernel else {}
        for block, line, site in self._body.walk():
            if line is self._body.lines[block][-1]:
                self._rest[block] += resets.get(block, [])
            self._rest[block] += self._instruction(block, line, site)
        for block, sides in self._branches:
            for target, side in zip(block.successors, sides, strict=True):
                side += self._only_reached_by(block, target)
        if self._body.is_kernel:
            self._start[entry].append("%count.row = call ptr @kf_row(i64 %kf.lines)")
        new = {}
        for block, lines in self._rest.items():
            phis = sum(line.opcode == "phi" for line in self._body.lines[block])
            new[block] = [*lines[:phis], *self._start[block], *lines[phis:]]
        text = self._body.text(new)
        return self._for_chosen_warps(text) if self._body.is_kernel else text

    def _count_iterations(self) -> dict[Block, list[str]]:
        """Return what each preheader ends with."""
        resets: dict[Block, list[str]] = defaultdict(list)
        for header, blocks in self._graph.loops.items():
            outer = self._nests[header]
            place, before, count, total, iteration, rank = itertools.islice(self._names, 6)
            self._rest[self._graph.blocks[0]].append(f"{place} = alloca i64")
            resets[self._graph.dominator[header]].append(f"store i64 0, ptr {place}")
            self._start[header] += [
                f"{before} = load i64, ptr {place}",
                f"{count} = add i64 {before}, 1",
                f"store i64 {count}, ptr {place}",
                f"{total} = add i64 {outer.iteration}, {count}",
                f"{iteration} = mul i64 {total}, {_ODD}",
                f"{rank} = mul i64 {outer.rank}, {count}",
            ]
            self._nests |= dict.fromkeys(blocks, _Nest(iteration, rank))
        return resets

    def _instruction(self, block: Block, line: Line, site: Site) -> list[str]:
        name, layout = callee(line), self._layout
        given = line.call.arguments if line.call else []
        if name == "kf_at_site":
            self._statement(block, site)
            return []
        if name == "kf_float64":
            self._counter(block).float64.append((Place.of(site), int(given[0].split()[1])))
            return []
        if name in ("kf_access", "kf_read_argument"):
            event = Event(int(given[0].split()[1])) if name == "kf_access" else Event.READ
            return self._access(block, site, event, given[1] == "i1 1", given[2].split()[1], given[3])
        if name == "kf_declare":
            layout.local_arrays.append(Place.of(site))
            return []
        if line.opcode == "br" and site.targets and len(block.successors) == 2:
            return [*self._branch(block, site, line.operands[0]), line.text]
        if line.opcode == "ret" and self._body.is_kernel:
            return ["call void @kf_log_row(ptr %count.row, i64 %kf.lines, i64 %kf.counters)", line.text]
        if library.is_c_math(name):
            self._counter(block).weight += _MATH
        layout.has_barrier |= name.startswith(("kf.barrier", "kf_grid_sync"))
        layout.has_warp_operation |= name.startswith("kf.warp.")
        return [line.text]

    def _counter(self, block: Block) -> Counter:
        if block not in self._counters:
            self._counters[block] = self._new_counter()
            self._start[block].append(f"call void @kf_count(i64 {self._counters[block]}, i1 1)")
        return self._layout.counters[self._counters[block]]

    def _new_counter(self) -> int:
        self._layout.counters.append(Counter())
        return len(self._layout.counters) - 1

    def _statement(self, block: Block, site: Site) -> None:
        counter, place, lines = self._counter(block), Place.of(site), self._layout.lines
        counter.weight += site.weight
        if site.shape:
            self._layout.shared_arrays[place] = site.shape
        if place not in counter.lines:
            counter.lines.add(place)
            if place not in lines:
                lines.append(place)
            if self._body.is_kernel:
                self._rest[block].append(f"call void @kf_see(ptr %count.row, i64 {lines.index(place)})")

    def _access(
        self, block: Block, site: Site, event: Event, flag: bool, size: str, pointer: str
    ) -> list[str]:
        root = self._root(pointer)
        if root in self._root.temporaries:
            return []
        is_local = root in self._body.made and self._body.made[root].opcode == "alloca"
        if event != Event.READ and not (is_local or root in self._arrays or simplify.SHARED in root):
            self._layout.has_stray_store = True
        if event in (Event.ATOMIC, Event.ATOMIC_STORE):
            self._layout.draws_work |= event == Event.ATOMIC and flag and self._may_end_loop(block)
            # The host's library makes several accesses for some of a card's atomic operations.
            if (site, pointer) in self._atomics:
                return []
            self._atomics.add((site, pointer))
            event = Event.ATOMIC
        if not (self._body.is_kernel and size.isdecimal()) or (
            event == Event.READ and pointer in self._second_members
        ):
            return []
        address, (whole, parts) = next(self._names), self._element(event, int(size), pointer)
        is_invariant = event == Event.READ and self._is_invariant(block, pointer)
        logging = self._probe(block, site, event, address, size=whole, parts=parts, is_invariant=is_invariant)
        return [f"{address} = ptrtoint {pointer} to i64", logging]

    def _may_end_loop(self, block: Block) -> bool:
        """Whether one of the block's atomic operations decides an exit of a loop that it is in."""
        results = {line.result for line in self._body.lines[block] if line.opcode in ("atomicrmw", "cmpxchg")}
        exits = [
            self._body.lines[each][-1]
            for blocks in self._graph.loops.values()
            if block in blocks
            for each in blocks
            if not blocks.issuperset(each.successors)
        ]
        return any(
            line.result in results for line in self._slice(name for line in exits for name in line.names)
        )

    def _slice(self, names: Iterable[str], within: Container[str] | None = None) -> list[Line]:
        """Return the instructions from which these values come."""
        found: dict[str, Line] = {}
        waiting = list(names)
        while waiting:
            name = waiting.pop()
            if name not in found and name in (self._body.made if within is None else within):
                found[name] = self._body.made[name]
                waiting += found[name].names
        return list(found.values())

    def _is_invariant(self, block: Block, pointer: str) -> bool:
        values = self._values_of_quiet_loops.get(block)
        return values is not None and not any(
            line.opcode in ("phi", "load") for line in self._slice(pointer.split()[-1:], values)
        )

    @functools.cached_property
    def _values_of_quiet_loops(self) -> dict[Block, set[str] | None]:
        """Return for each block the values of its innermost loop, unless that stores or synchronises."""
        found: dict[Block, set[str] | None] = {}
        for blocks in self._graph.loops.values():
            lines = [line for block in blocks for line in self._body.lines[block]]
            is_quiet = not any(map(self._has_effect, lines))
            found |= dict.fromkeys(blocks, {line.result for line in lines} if is_quiet else None)
        return found

    def _has_effect(self, line: Line) -> bool:
        if line.opcode == "store":
            return self._root(line.operands[1]) not in self._root.temporaries
        return line.opcode in ("atomicrmw", "cmpxchg", "fence") or callee(line).startswith("kf.barrier")

    def _element(self, event: Event, size: int, pointer: str) -> tuple[int, int]:
        """Return the size of what is accessed, and how many of its members are.

        Numba stores a complex number whole, and loads its members one by one.
        """
        users = self._users[pointer.split()[-1]]
        if event != Event.READ:
            kinds = (reader.type_first(user.rest)[0] for user in users if user.opcode == "store")
            return size, max((len(ir.members(kind)) for kind in kinds if kind[0] == "{"), default=1)
        second = next((user.result for user in users if _SECOND_MEMBER.fullmatch(user.rest)), None)
        if not second:
            return size, 1
        self._second_members.add(f"ptr {second}")
        whole = self._users[self._users[second][0].result][0]
        uses = self._users[whole.result]
        is_taken_apart = whole.opcode == "insertvalue" and all(use.opcode == "extractvalue" for use in uses)
        return 2 * size, len({use.values[-1] for use in uses}) if is_taken_apart else 2

    @functools.cached_property
    def _users(self) -> dict[str, list[Line]]:
        users = defaultdict(list)
        for line in itertools.chain.from_iterable(self._body.lines.values()):
            for name in line.names:
                users[name].append(line)
        return users

    def _branch(self, block: Block, site: Site, condition: str) -> list[str]:
        taken, value = self._new_counter(), next(self._names)
        sides: tuple[list[int], ...] = [], []
        self._branches.append((block, sides))
        logging = self._probe(block, site, Event.BRANCH, value, taken=taken, sides=sides)
        counting = f"call void @kf_count(i64 {taken}, {condition})"
        return (
            [counting, f"{value} = zext {condition} to i64", logging] if self._body.is_kernel else [counting]
        )

    def _probe(self, block: Block, site: Site, event: Event, value: str, **more: Any) -> str:
        self._counter(block)
        nest, probes = self._nests[block], self._layout.probes
        probes.append(Probe(site, event, self._counters[block], nest != _Nest(), **more))
        given = [int(event), probes[-1].size, len(probes) - 1, value, *nest]
        name = "kf_probe_in_loop" if probes[-1].is_in_loop else "kf_log_probe"
        return f"call void @{name}({', '.join(f'i64 {each}' for each in given)})"

    def _only_reached_by(self, source: Block, target: Block) -> list[int]:
        """Return the counters of the blocks that lie behind this edge. Lanes join again after a loop."""
        graph = self._graph
        leaves_loop = any(source in blocks and target not in blocks for blocks in graph.loops.values())
        if leaves_loop or graph.predecessors[target] != [source]:
            return []
        behind = cfg.reached(
            [target], lambda block: block.successors, lambda block: graph.dominates(target, block)
        )
        return [self._counters[block] for block in behind if block in self._counters]

    def _for_chosen_warps(self, kernel: str) -> str:
        parameters = ", ".join(re.findall(r"\w+ %slot\.\d+", self._body.head))
        inner = kernel.replace(f"@{simplify.KERNEL}(", "@kf_chosen_thread(", 1)
        return f"""{inner}
{self._body.head}
start:
  %is.chosen = call i1 @kf_is_chosen()
  br i1 %is.chosen, label %run, label %done
run:
  call void @kf_chosen_thread({parameters})
  br label %done
done:
  ret void
}}"""
