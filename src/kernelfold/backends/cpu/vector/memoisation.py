"""Remembering the results of costly functions of uniform values, such as a power of the loop's counter.

Every warp would work out the same ones in the same order. So the n-th such call of a warp looks in the n-th
entry of a table of the host thread's. An entry holds the function and its arguments, and so is never stale.
"""

import dataclasses

from kernelfold.backends.cpu import ir
from kernelfold.backends.cpu.ir import Instruction, Value
from kernelfold.backends.cpu.library import is_c_math
from kernelfold.backends.cpu.vector import functions
from kernelfold.backends.cpu.vector.builder import VectorBuilder
from kernelfold.backends.cpu.worker import MEMO_OFFSET, WORKER_BYTES
from kernelfold.files import digest

#: An entry has the function, two arguments and the result, in eight bytes each.
_ENTRY = 32


def is_worthwhile(inst: Instruction) -> bool:
    is_costly = inst.op == "call" and is_c_math(inst.detail)
    return is_costly and all(value.type in ("float", "double") for value in (inst, *inst.operands))


class Memoiser:
    def __init__(self, out: VectorBuilder, users: dict[Value, list[Instruction]]) -> None:
        self._out, self._users = out, users
        self._position = out.variable("i64")
        out.write(self._position, Value("i64", "0"))

    def chain(self, call: Instruction) -> list[Instruction]:
        """Return the call, and the arithmetic with constants that is all its result is for."""
        chain = [call]
        while len(users := self._users[chain[-1]]) == 1 and users[0].op in ("fadd", "fsub", "fmul", "fdiv"):
            if any(value.text[0] == "%" and value is not chain[-1] for value in users[0].operands):
                break
            chain += users
        return chain

    def result(self, chain: list[Instruction]) -> Value:
        out, type = self._out, chain[0].type
        position = out.read("i64", self._position)
        out.write(self._position, out.op("add", position, _ENTRY))
        offset = out.op("and", position, WORKER_BYTES - MEMO_OFFSET - 1)
        entry = out.emit("ptr", f"getelementptr i8, ptr %worker, {offset}")
        *places, result = (
            out.emit("ptr", f"getelementptr i8, {entry}, i64 {MEMO_OFFSET + at}").text
            for at in range(0, _ENTRY, 8)
        )
        steps = [(inst.op, [None if v in chain else v.text for v in inst.operands]) for inst in chain[1:]]
        keys = [
            Value("i64", str(int(digest(chain[0].detail, steps, out.isa.name, out.estimates)[:15], 16) | 1))
        ]
        keys += [out.cast("bitcast", operand, f"i{ir.bits(operand.type)}") for operand in chain[0].operands]
        pairs = list(zip(places, keys, strict=False))

        def work_out() -> Value:
            values: dict[Value, Value] = {}
            for inst in chain:
                step = dataclasses.replace(
                    inst, operands=[values.get(value, value) for value in inst.operands]
                )
                values[inst] = functions.uniform(out, step)
            for place, content in (*pairs, (result, values[chain[-1]])):
                out.write(place, content)
            return values[chain[-1]]

        known = out.both(*(out.op("icmp eq", out.read(key.type, place), key) for place, key in pairs))
        return out.either(known, lambda: out.read(type, result), work_out)
