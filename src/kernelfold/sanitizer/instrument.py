"""Making a kernel's accesses, fences and barriers call the probes.

    %x = load float, ptr %p      =>      %x = load float, ptr %p
                                         call void @kf_access(i64 READ, i1 0, i64 4, ptr %p)

This comes after inlining, but before any pass that would move, merge or invent an access.
"""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from kernelfold.backends.cpu import codegen, host
from kernelfold.backends.cpu.passes import library, link, simplify
from kernelfold.compiler import ir, llvm
from kernelfold.compiler.abi import data_slots
from kernelfold.compiler.ir import reader
from kernelfold.compiler.ir.reader import NAME, Line
from kernelfold.compiler.unit import Unit
from kernelfold.sanitizer import events
from kernelfold.sanitizer.events import WARP_OPERATIONS, Event

_SYNC_POINTS = ("kf.barrier", "kf.warp.", "kf_grid_sync")
#: A store of more bytes than this is not compared with what it replaces.
_LONGEST_COMPARED = 64


def link_with_probes(unit: Unit, isa: host.Isa, disjoint: bool) -> str:
    """This stands for `link.link`."""
    return finish(with_probes(inlined(link.combine(unit, isa, disjoint=False), isa), unit), unit, isa)


def inlined(module: llvm.Module, isa: host.Isa, *passes: str) -> str:
    """Return the module's text, with its variables in registers and every access as the source has it."""
    first = "always_inliner", "sroa", "sroa", "aggressive_dce"
    llvm.run_passes(module, codegen.machine(isa), *first, *passes, "instruction_namer")
    return re.sub(r"(?m)^(target |source_filename).*", "", str(module))


def with_probes(text: str, unit: Unit) -> str:
    arrays = [f"%slot.{slot}" for slot in data_slots(unit.parameters)[: events.MOST_SAFE_ARRAYS]]
    return reader.FUNCTION.sub(lambda found: "\n".join(_Function(found[0], arrays).lines()), text)


def finish(text: str, unit: Unit, isa: host.Isa, *more_probes: Path) -> str:
    """Link the probes' definitions in, and optimise."""
    machine, context = codegen.machine(isa), llvm.new_context()
    module = llvm.parse(library.module([text]), machine, context)
    probes = map(_probes, (Path(__file__).with_name("probes.ll"), *more_probes))
    module.link_in(llvm.parse(library.module(list(probes)), machine, context))
    link.complete(module, unit, isa, context)
    return link.optimised(module, unit, isa)


def _probes(path: Path) -> str:
    numbers = vars(events) | {event.name: event.value for event in Event}
    return re.sub(r"\{([A-Z_]+)\}", lambda name: str(numbers[name[1]]), path.read_text())


class _Function:
    def __init__(self, text: str, arrays: list[str]) -> None:
        self._arrays = arrays
        self._lines = [reader.read(each) or each for each in text.splitlines()]
        instructions = [line for line in self._lines if isinstance(line, Line)]
        self._uses = {name for line in instructions for name in line.names}
        calls = [(line, call) for line in instructions if (call := line.call)]
        self._is_kernel = f"@{simplify.KERNEL}(" in text.partition("\n")[0]
        self._has_sync_points = any(call.callee.startswith(_SYNC_POINTS) for _, call in calls)
        self._root = Roots(instructions)
        self._numbers = itertools.count()

    def lines(self) -> Iterator[str]:
        must_enter = self._is_kernel
        for line in self._lines:
            if isinstance(line, str):
                yield line
                continue
            if must_enter and line.opcode != "alloca":
                must_enter = False
                yield _run(Event.ENTER)
            if line.opcode == "ret" and self._is_kernel and self._has_sync_points:
                yield _event(Event.EXIT)
            if call := line.call:
                yield from self._call(line.text, call.callee, call.arguments)
            elif line.opcode == "fence":
                yield from (line.text, _event(Event.FENCE, "syncscope" not in line.rest))
            elif line.opcode in ("load", "store", "atomicrmw", "cmpxchg"):
                yield from self._access(line)
            else:
                yield line.text

    def _access(self, access: Line) -> list[str]:
        line, opcode, operands = access.text, access.opcode, access.operands
        if opcode in ("load", "store"):
            value, pointer = operands[:2]
        else:
            value, pointer = operands[1], operands[0][operands[0].index("ptr ") :]
        # A store to a variable is logged, since a local array may have left its place marked as unwritten.
        if opcode == "load" and self._is_private(pointer):
            return [line]
        type, _ = reader.type_first(value)
        size = ir.stored_size(type)
        if {"atomic", "volatile"}.intersection(access.flags) or opcode in ("atomicrmw", "cmpxchg"):
            is_used = access.result in self._uses
            only_stores = opcode == "store" or (operands[0].startswith("xchg") and not is_used)
            return [
                line,
                _access(Event.ATOMIC_STORE if only_stores else Event.ATOMIC, is_used, size, pointer),
            ]
        if opcode == "load":
            is_record, root = type[0] in "[{", self._root(pointer)
            if root not in self._arrays:
                return [line, _access(Event.READ, is_record, size, pointer)]
            given = f"i64 {self._arrays.index(root)}, i1 {_flag(is_record)}, i64 {size}, {pointer}"
            return [line, f"call void @kf_read_argument({given})"]
        if not 0 < size <= _LONGEST_COMPARED:
            return [line, _access(Event.WRITE, False, size, pointer)]
        name, bits = f"%probe.{next(self._numbers)}", f"i{8 * size}"
        return [
            f"{name}.before = load {bits}, {pointer}, align 1",
            line,
            f"{name}.after = load {bits}, {pointer}, align 1",
            f"{name}.equal = icmp eq {bits} {name}.before, {name}.after",
            f"{name}.same = freeze i1 {name}.equal",
            _access(Event.WRITE, f"{name}.same", size, pointer),
        ]

    def _call(self, line: str, callee: str, given: list[str]) -> list[str]:
        if callee == "kf.barrier":
            waiting = _event(Event.AT_BARRIER, first=next(self._numbers))
            return [waiting, line.replace(callee, "kf.barrier.any"), _run(Event.PASS_BARRIER)]
        if callee == "kf.warp.active":
            return ['fence syncscope("singlethread") seq_cst', line, _run(Event.PASS_WARP)]
        if callee.startswith("kf.warp."):
            operation = WARP_OPERATIONS.index(callee.removeprefix("kf.warp."))
            source = given[2] if callee.endswith("shuffle") else "i32 -1"
            return [
                f"call void @kf_at_warp(i64 {operation}, {given[0]}, {source})",
                line,
                _run(Event.PASS_WARP),
            ]
        if callee.startswith(("llvm.memcpy", "llvm.memmove", "llvm.memset")):
            _, size = reader.type_first(given[2])
            target, source = (re.sub(r" align \d+", "", operand) for operand in given[:2])
            reading = [] if "memset" in callee else [_access(Event.READ, True, size, source)]
            return [line, *reading, _access(Event.WRITE, False, size, target)]
        return [line]

    def _is_private(self, pointer: str) -> bool:
        """Whether it is known to point into one of the compiler's variables, or into a constant."""
        root = self._root(pointer)
        return root in self._root.temporaries or (root.startswith("@") and simplify.SHARED not in root)


class Roots:
    """Gives the parameter, variable or global that a pointer points into, as far as that can be followed."""

    def __init__(self, instructions: list[Line]) -> None:
        calls = [(line, call) for line in instructions if (call := line.call)]
        sinks = {line.result for line, call in calls if call.callee == "kf_sink"}
        self._bases = _bases(instructions, sinks)
        allocated = {line.result for line in instructions if line.opcode == "alloca"}
        local_arrays = {self(call.arguments[0]) for _, call in calls if call.callee == "kf_declare"}
        #: The compiler's own variables. If a local array cannot be traced to its alloca, any may be one.
        self.temporaries = allocated - local_arrays if local_arrays <= allocated else set()

    def __call__(self, pointer: str) -> str:
        root = next(iter(re.findall(NAME, pointer)), "")
        while root in self._bases:
            root = self._bases[root]
        return root


def _bases(instructions: list[Line], sinks: set[str]) -> dict[str, str]:
    """Return the pointer from which each is derived, or "" where that is not known."""
    inserted = {line.result: line.values for line in instructions if line.opcode == "insertvalue"}
    bases = {}
    for line in instructions:
        if line.opcode == "getelementptr" or (line.opcode == "select" and line.values[2] in sinks):
            bases[line.result] = line.values[1]
        elif line.opcode == "extractvalue":
            whole, *wanted = line.values
            while whole in inserted and line.result not in bases:
                whole, value, *place = inserted[whole]
                if place[0] == wanted[0]:
                    bases[line.result] = value if place == wanted else ""
    return bases


def _flag(flag: bool | str) -> str:
    return flag if isinstance(flag, str) else str(int(flag))


def _access(event: Event, flag: bool | str, size: int | str, pointer: str) -> str:
    return f"call void @kf_access(i64 {event:d}, i1 {_flag(flag)}, i64 {size}, {pointer})"


def _event(event: Event, flag: bool = False, first: int = 0) -> str:
    return f"call void @kf_event(i64 {event:d}, i1 {_flag(flag)}, i64 0, i64 {first}, i64 0)"


def _run(event: Event) -> str:
    return f"call void @kf_run(i64 {event:d}, i1 0)"
