"""Which of its arrays a kernel may read and write, and which of them its atomic operations can reach.

A replay restores only what is both read and written, and the output check is looser only where atomics
reach. The order in which threads come to an atomic operation is free. It shows in the rounding of a sum of
reals, and in whatever is computed from the operation's result, such as a place in a queue. The analysis
follows values through the inlined kernel, in no particular order, and treats each array as one place.
"""

import re
from collections import defaultdict
from typing import NamedTuple

from kernelfold.compiler import abi, ir_text, llvm
from kernelfold.compiler.unit import Unit
from kernelfold.protocol.recording import Freedom


class Flow(NamedTuple):
    """What a launch does to one of its arrays."""

    freedom: Freedom
    #: What it stores there is computed from these arrays, which are numbered as `abi.data_slots` lists them.
    sources: frozenset[int]
    is_read: bool
    is_written: bool


_NAME = re.compile(ir_text.NAME)
_INSTRUCTION = re.compile(rf"^  (?:({_NAME.pattern}) = )?(?:tail )?(\w+) ?(.*)$", re.MULTILINE)
_NUMBAS_ATOMIC = re.compile(r"^(define internal \S+ @___numba_atomic_.*) alwaysinline", re.MULTILINE)
_ATOMIC = re.compile(r"atomicrmw|cmpxchg|_atomic_|\.atomic\.|\b(atom|red)\.\w")
_EXCHANGE = re.compile(r"xchg|_cas_|\.cas\.|\.exch\.")
_REAL_SUM = re.compile(r"\bf(add|sub)\b|(float|double)_(add|sub)|add(\.\w+)*\.b?f\d")


def has_atomics(unit: Unit) -> bool:
    return any(map(_ATOMIC.search, unit.modules)) or any(not link.is_shim for link in unit.links)


def flows(unit: Unit) -> list[Flow]:
    """Return the flow into each of the unit's arrays."""
    module = _inlined(unit)
    kernel = module.get_function(unit.entry)
    # The first parameter is for the result.
    parameters = [_NAME.findall(str(argument))[-1] for argument in kernel.arguments][1:]
    arrays = [parameters[slot] for slot in abi.data_slots(unit.parameters)]
    others = [str(each) for each in module.functions if each != kernel and "_atomic_" not in each.name]
    hides_atomics = any(not link.is_shim for link in unit.links) or any(
        _ATOMIC.search(text) for text in others if "define " in text
    )
    found = _Analysis(str(kernel), arrays, hides_atomics)
    return [
        Flow(
            found.memory[name].freedom, found.memory[name].sources, name in found.read, name in found.written
        )
        for name in arrays
    ]


def _inlined(unit: Unit) -> llvm.Module:
    machine, context = llvm.any_machine(), llvm.new_context()
    # Numba's loops of compare-and-swap stay calls, since each is one operation and no lock.
    texts = [_NUMBAS_ATOMIC.sub(r"\1 noinline", ir_text.normalise(text)) for text in unit.modules]
    module, *callees = (llvm.parse(text.replace(" optnone", ""), machine, context) for text in texts)
    for callee in callees:
        module.link_in(callee)
    module.get_function(unit.entry).linkage = "external"
    atomics = [function.name for function in module.functions if "_atomic_" in function.name]
    variables = [variable.name for variable in module.global_variables]
    llvm.mark_for_inlining(llvm.internalise(module, {unit.entry, *atomics, *variables}))
    llvm.optimise(module, machine, level=1, unroll=False, vectorise=False)
    return module


class _Facts(NamedTuple):
    """What is known of a value, or of all that is in a piece of memory."""

    freedom: Freedom = Freedom.NONE
    sources: frozenset[int] = frozenset()
    #: It may point into these arguments, allocations or globals.
    targets: frozenset[str] = frozenset()


def _union(*all_facts: _Facts) -> _Facts:
    freedom = Freedom.NONE
    for facts in all_facts:
        freedom |= facts.freedom
    return _Facts(
        freedom,
        frozenset().union(*(facts.sources for facts in all_facts)),
        frozenset().union(*(facts.targets for facts in all_facts)),
    )


class _Analysis:
    def __init__(self, kernel: str, arrays: list[str], hides_atomics: bool) -> None:
        self._values = defaultdict(_Facts, {name: _Facts(targets=frozenset([name])) for name in arrays})
        self.memory = defaultdict(
            _Facts, {name: _Facts(sources=frozenset([at])) for at, name in enumerate(arrays)}
        )
        self.read: set[str] = set()
        self.written: set[str] = set()
        instructions = _INSTRUCTION.findall(kernel)
        if len(instructions) < len(re.findall(r"(?m)^  [^\] ]", kernel)):
            # A line that was not understood may do anything to any array.
            instructions.append(("", "call", " ".join(arrays)))
        used = {name for _, _, operands in instructions for name in _NAME.findall(operands)}
        # Under a lock, or in a table whose places are taken by exchange, every store is in a free order.
        is_locking = hides_atomics or any(
            result in used and _EXCHANGE.search(opcode + operands)
            for result, opcode, operands in instructions
        )
        self._everywhere = _Facts(Freedom.ROUNDING | Freedom.ORDER if is_locking else Freedom.NONE)
        before = None
        while before != (now := (dict(self._values), dict(self.memory))):
            before = now
            for result, opcode, operands in instructions:
                self._values[result] = self._step(result, opcode, operands)

    def _step(self, result: str, opcode: str, operands: str) -> _Facts:
        """Return the facts of an instruction's result, and add those of what it stores."""
        given = self._of(operands)
        if opcode == "alloca":
            return _Facts(targets=frozenset([result]))
        if opcode == "load":
            return self._load(given)
        if opcode == "store":
            value, address = ir_text.split(operands)[:2]
            self._store(self._of(address), self._of(value))
        elif opcode in ("atomicrmw", "cmpxchg", "call") and _ATOMIC.search(opcode + operands):
            rounding = Freedom.ROUNDING if _REAL_SUM.search(operands) else Freedom.NONE
            self._store(given, _Facts(rounding))
            return _union(self._load(given), _Facts(Freedom.ORDER))
        elif opcode == "call" and "@llvm.lifetime" not in operands:
            # Any pointer that it is given may be read and written.
            given = _union(given, self._load(given))
            self._store(given, _Facts())
        return given

    def _of(self, operands: str) -> _Facts:
        names = _NAME.findall(operands)
        variables = frozenset(name for name in names if "_cudapy_smem" in name)
        return _union(_Facts(targets=variables), *(self._values[name] for name in names))

    def _load(self, address: _Facts) -> _Facts:
        self.read |= address.targets
        loaded = _union(
            address._replace(targets=frozenset()), *(self.memory[name] for name in address.targets)
        )
        return loaded._replace(freedom=after_computing(loaded.freedom))

    def _store(self, address: _Facts, value: _Facts) -> None:
        stored = _union(address._replace(targets=frozenset()), value, self._everywhere)
        self.written |= address.targets
        for name in address.targets:
            self.memory[name] = _union(self.memory[name], stored)


def after_computing(freedom: Freedom) -> Freedom:
    """What is computed from values in a free order may be their sum, and so round in any way."""
    return freedom | Freedom.ROUNDING if freedom else freedom
