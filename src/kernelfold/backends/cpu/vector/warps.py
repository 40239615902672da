"""Barriers and warp operations. With the latter a vector is a warp, so that no lane has to wait."""

from kernelfold.backends.cpu import host, native
from kernelfold.backends.cpu.ir import Instruction, Value
from kernelfold.backends.cpu.vector.builder import VectorBuilder
from kernelfold.compiler.abi import DEADLOCK, DIVERGENT_BARRIER

#: native/inline.ll tells this many barriers apart.
_SITES = 1 << 12

_MATCH = """
    br label %each
each:
    %lane = phi i32 [ 0, %start ], [ %next, %each ]
    %before = phi <32 x i32> [ zeroinitializer, %start ], [ %after, %each ]
    %value = extractelement <32 x i64> %0, i32 %lane
    %one = insertelement <32 x i64> poison, i64 %value, i32 0
    %wanted = shufflevector <32 x i64> %one, <32 x i64> poison, <32 x i32> zeroinitializer
    %equal = icmp eq <32 x i64> %0, %wanted
    %bits = bitcast <32 x i1> %equal to i32
    %after = insertelement <32 x i32> %before, i32 %bits, i32 %lane
    %next = add i32 %lane, 1
    %done = icmp eq i32 %next, 32
    br i1 %done, label %leave, label %each
leave:
    ret <32 x i32> %after"""


class Synchroniser:
    """A lane that sits out a barrier, or a warp operation that names it, must be leaving the kernel.

    If it comes to a later barrier instead, a GPU would hang, and here the launch fails.
    """

    def __init__(self, out: VectorBuilder, barriers: list[Instruction]) -> None:
        self._out = out
        self._take_turns = 0 < len(barriers) < _SITES and all(
            inst.operands[2].integer == 0 for inst in barriers
        )
        if self._take_turns:
            out.declarations[native.inline_source(out.isa)] = None
        self._stamp = out.variable("i32")
        out.write(self._stamp, Value("i32", "0"))
        self._type = f"i{out.lanes}"
        self._missed_barrier, self._missed_exchange = out.variable(self._type), out.variable(self._type)
        for variable in (self._missed_barrier, self._missed_exchange):
            out.write(variable, Value(self._type, "0"))

    def barrier(self, call: Instruction) -> Value:
        out = self._out
        fiber, site, count = call.operands
        here = out.bits(out.mask)
        self._fail_if_any(here, self._missed_barrier, DIVERGENT_BARRIER)
        self._fail_if_any(here, self._missed_exchange, DEADLOCK)
        out.write(self._missed_barrier, out.op("xor", here, out.bits(out.threads)))
        if self._take_turns:
            stamp = out.op("add", out.read("i32", self._stamp), _SITES)
            out.write(self._stamp, stamp)
            out.call("void", "kf.take_turns", "ptr %worker", fiber, out.op("or", stamp, site))
            return count
        if count.integer != 0:
            counts = out.select(out.mask, out.vector(count), out.splat_constant("i32", "0"))
            count = out.call("i32", "llvm.vector.reduce.add", counts)
        return out.call("i32", call.detail, fiber, site, count)

    def _fail_if_any(self, here: Value, missed: str, status: int) -> None:
        out = self._out
        fail, go_on = out.new_label(), out.new_label()
        out.branch(out.op("icmp eq", out.op("and", here, out.read(self._type, missed)), 0), go_on, fail)
        out.start(fail)
        out.lines += [f"call void @kf_abandon(ptr %fiber, i32 {status})", "unreachable"]
        out.start(go_on)

    def exchange(self, call: Instruction) -> Value:
        out, kind = self._out, call.detail.removeprefix("kf.warp.")
        here = out.bits(out.mask)
        if kind == "active":
            return here
        members, *operands = call.operands
        missed = out.read("i32", self._missed_exchange)
        if out.shapes[members] == 0:
            missed = out.op("or", missed, members)
        out.write(self._missed_exchange, out.op("and", missed, out.op("xor", here, out.bits(out.threads))))
        if kind == "sync":
            return out.emit("void", 'fence syncscope("singlethread") seq_cst')
        if kind == "shuffle":
            return _shuffle(out, *operands)
        if kind == "ballot":
            ayes = out.bits(out.active(out.vector(operands[0])))
            return (
                out.op("and", ayes, members)
                if out.shapes[call] == 0
                else out.op("and", out.splat(ayes), out.vector(members))
            )
        same = out.call_cold("<32 x i32>", [_frozen(out, operands[0])], _MATCH, "memory(none)")
        return out.op("and", out.op("and", same, out.splat(here)), out.vector(members))


def _frozen(out: VectorBuilder, value: Value) -> Value:
    return out.emit(out.wide(value.type), f"freeze {out.vector(value)}")


def _shuffle(out: VectorBuilder, value: Value, source: Value) -> Value:
    if out.shapes[value] == 0:
        return value
    values = _frozen(out, value)
    if out.shapes[source] == 0:
        return out.emit("i32", f"extractelement {values}, {out.op('and', source, 31)}")
    sources = out.vector(source)
    if out.isa is host.AVX512:
        low, high = out.pieces(values, 16)
        permute = "llvm.x86.avx512.vpermi2var.d.512"
        return out.join([out.call(low.type, permute, low, half, high) for half in out.pieces(sources, 16)])
    # Where the sources are constants, as they mostly are, LLVM makes one permutation of this.
    sources, result = out.op("and", sources, 31), Value(values.type, "poison")
    for lane in range(32):
        taken = out.emit(
            "i32", f"extractelement {values}, {out.emit('i32', f'extractelement {sources}, i32 {lane}')}"
        )
        result = out.emit(values.type, f"insertelement {result}, {taken}, i32 {lane}")
    return result
