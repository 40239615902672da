"""Strides that cannot be proved, but nearly always hold and are cheap to test.

Numba wraps negative indices, people clamp at edges and take rows and columns from a flat index. Each makes an
address vary in principle, while in all but a few warps it is contiguous. A speculation is scalar code for
lane 0, with a guard; what no access asks for, LLVM deletes.
"""

from kernelfold.backends.cpu import ir
from kernelfold.backends.cpu.ir import Instruction, Value
from kernelfold.backends.cpu.vector.builder import FALSE, TRUE, Speculation, VectorBuilder
from kernelfold.backends.cpu.vector.shapes import linear_stride

_CLAMPS = {"llvm.smax.": "sge", "llvm.smin.": "sle", "llvm.umax.": "uge", "llvm.umin.": "ule"}


def for_lane_zero(
    out: VectorBuilder, inst: Instruction, operands: list[Value], name: str | None = None
) -> Value:
    """Lane 0 may be switched off, and then breaks promises that hold for the lanes that run.

    A 64-bit number that is within a few strides of a running lane's is still taken not to overflow.
    """
    if inst.op == "or" and "disjoint" in inst.flags:
        inst = ir.make("add", inst.type, flags=("nsw",))
    flags = ("nsw",) if "nsw" in inst.flags and inst.type == "i64" else ()
    return out.emit(inst.type, ir.spell(inst, operands, inst.type, flags), name)


def speculate(out: VectorBuilder, inst: Instruction) -> Speculation | None:
    """Return the likely stride of an instruction whose result varies, and the guard that proves it."""
    if inst.type[0] not in "ip" or inst.op == "inttoptr" or not inst.operands:
        return None
    speculations = [out.speculation_of(operand) for operand in inst.operands]
    if inst.op == "select":
        return _select(out, inst, *speculations)
    if inst.type == "i1" and inst.op == "and":
        return _conjunction(out, speculations)
    known = [speculation for speculation in speculations if speculation]
    if len(known) < len(speculations):
        return None
    guard = out.both(*(speculation.guard for speculation in known))
    strides = {operand: speculation.stride for operand, speculation in zip(inst.operands, known, strict=True)}
    stride = linear_stride(inst, strides.get)
    if stride is not None and inst.op not in ir.DIVISIONS:
        return Speculation(
            stride, for_lane_zero(out, inst, [speculation.first for speculation in known]), guard
        )
    found = _monotonic(out, inst, known)
    return found and found._replace(guard=out.both(guard, found.guard))


def _last(out: VectorBuilder, value: Speculation) -> Value:
    return out.op("add", value.first, value.stride * (out.lanes - 1)) if value.stride else value.first


def _in_order(out: VectorBuilder, value: Speculation, sign: str) -> Value:
    """Test that the lanes do not wrap round, as signed ("s") or unsigned ("u") numbers."""
    if not value.stride:
        return TRUE
    return out.op(f"icmp {sign}{'le' if value.stride > 0 else 'ge'}", value.first, _last(out, value))


def _not_negative(out: VectorBuilder, value: Speculation) -> Value:
    """Test it in one comparison: the least lane is low enough for the greatest not to wrap."""
    least = value.first if value.stride >= 0 else _last(out, value)
    return out.op("icmp ult", least, 1 << ir.bits(least.type) - 2)


def _monotonic(out: VectorBuilder, inst: Instruction, operands: list[Speculation]) -> Speculation | None:
    """For functions that never turn back, it is enough to look at the first lane and the last."""
    op, (left, *rest) = inst.op, operands
    if left.first.type in ("ptr", "i1"):
        return None
    if op in ("sext", "zext"):
        sign = "s" if op == "sext" or "nneg" in inst.flags else "u"
        first = out.cast("sext" if sign == "s" else "zext", left.first, inst.type)
        return Speculation(left.stride, first, _in_order(out, left, sign))
    if not rest:
        return None
    right, constant = rest[0], inst.operands[1].integer
    if op == "icmp":
        return _comparison(out, inst.detail, left, right, constant)
    if inst.calls(*_CLAMPS) and bool(left.stride) != bool(right.stride):
        moving, bound = (left, right) if left.stride else (right, left)
        test = _CLAMPS[inst.detail[:10]]
        ends = [out.op(f"icmp {test}", end, bound.first) for end in (moving.first, _last(out, moving))]
        return moving._replace(guard=out.both(_in_order(out, moving, test[0]), *ends))
    if right.stride:
        return None
    if op in ("ashr", "lshr") and constant == ir.bits(inst.type) - 1:
        return Speculation(0, Value(inst.type, "0"), _not_negative(out, left))
    if op in ("ashr", "lshr") and constant is not None:
        return _division(out, left, Value(inst.type, str(1 << constant % 64)), quotient=True)
    if op == "and" and constant is not None and constant > 0 and not constant & constant + 1:
        return _division(out, left, Value(inst.type, str(constant + 1)), quotient=False)
    if op in ir.DIVISIONS:
        return _division(out, left, right.first, quotient=op.endswith("div"))
    return None


def _comparison(
    out: VectorBuilder, test: str, left: Speculation, right: Speculation, constant: int | None
) -> Speculation | None:
    if (test, constant) in (("slt", 0), ("sgt", -1)):
        return Speculation(0, TRUE if test == "sgt" else FALSE, _not_negative(out, left))
    if test in ("eq", "ne"):
        # That the difference does not pass through zero.
        stride = left.stride - right.stride
        ends = (left.first, right.first) if stride < 0 else (right.first, left.first)
        apart = out.op("icmp ugt", out.op("sub", *ends), abs(stride) * (out.lanes - 1))
        return Speculation(0, TRUE if test == "ne" else FALSE, apart)
    first = out.op(f"icmp {test}", left.first, right.first)
    last = out.op(f"icmp {test}", _last(out, left), _last(out, right))
    in_order = [_in_order(out, speculation, test[0]) for speculation in (left, right)]
    return Speculation(0, first, out.both(*in_order, out.op("icmp eq", first, last)))


def _division(out: VectorBuilder, value: Speculation, divisor: Value, quotient: bool) -> Speculation | None:
    """Speculate that all lanes fall between the same two multiples of the divisor."""
    span = value.stride * (out.lanes - 1)
    if divisor.integer is not None and not 2 * abs(span) <= divisor.integer < 1 << ir.bits(divisor.type) - 1:
        return None
    safe = out.call(divisor.type, "llvm.smax", divisor, Value(divisor.type, "1"))
    remainder = out.op("urem", value.first, safe)
    fits = out.op("icmp ult", out.op("add", remainder, span), safe)
    guard = out.both(_not_negative(out, value), out.op("icmp sgt", divisor, 0), fits)
    if quotient:
        return Speculation(0, out.op("udiv", value.first, safe), guard)
    return Speculation(value.stride, remainder, guard)


def _conjunction(out: VectorBuilder, speculations: list[Speculation | None]) -> Speculation | None:
    known = [speculation for speculation in speculations if speculation]
    if len(known) == 2:
        left, right = known
        return Speculation(0, out.op("and", left.first, right.first), out.both(left.guard, right.guard))
    # Python's division corrects its result only if a sign is negative and the remainder is not zero.
    return (
        Speculation(0, FALSE, out.both(known[0].guard, out.op("xor", known[0].first, "true")))
        if known
        else None
    )


def _select(
    out: VectorBuilder,
    inst: Instruction,
    test: Speculation | None,
    yes: Speculation | None,
    no: Speculation | None,
) -> Speculation | None:
    if test and test.first in (TRUE, FALSE) and inst.type != "ptr":
        chosen = yes if test.first is TRUE else no
        return chosen and chosen._replace(guard=out.both(test.guard, chosen.guard))
    if not (yes and no):
        return None
    if not test:
        # Likewise the correction of Python's remainder, which is zero or the lesser of zero and the divisor.
        zero, other = sorted(inst.operands[1:], key=lambda arm: arm.integer != 0)
        is_correction = zero.integer == 0 and isinstance(other, Instruction) and other.calls("llvm.smin.")
        return (
            Speculation(0, zero, out.op("icmp eq", other, 0))
            if is_correction and out.shapes[other] == 0
            else None
        )
    if yes.stride == no.stride:
        guard = out.both(test.guard, out.select(test.first, yes.guard, no.guard))
        return Speculation(yes.stride, out.select(test.first, yes.first, no.first), guard)
    moving, taken = (yes, test.first) if yes.stride else (no, out.op("xor", test.first, "true"))
    return moving._replace(guard=out.both(test.guard, taken, moving.guard))
