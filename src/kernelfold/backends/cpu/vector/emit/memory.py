"""Loads and stores. Global memory is never touched for a lane that is switched off."""

from collections.abc import Callable

from kernelfold.backends.cpu.builder import element, long
from kernelfold.backends.cpu.host import AVX512
from kernelfold.backends.cpu.passes.effects import is_private, root
from kernelfold.backends.cpu.passes.placement import PARAMETERS
from kernelfold.backends.cpu.vector.analysis.addresses import JOINABLE, accessed_type
from kernelfold.backends.cpu.vector.analysis.neighbours import MOST_MEMBERS
from kernelfold.backends.cpu.vector.emit import prefetch, strides, transposes
from kernelfold.backends.cpu.vector.emit.builder import VectorBuilder, ramp
from kernelfold.backends.cpu.vector.emit.lanewise import each_lane_apart
from kernelfold.backends.cpu.worker import SHARED_MARGIN
from kernelfold.compiler import ir
from kernelfold.compiler.ir import Instruction, Value

#: Lanes this many elements apart, as in arrays of complex numbers or points, still use whole vectors.
_STEPS = (1, -1, 2, 3, 4)
_SPARE, _ZEROS = f"[{MOST_MEMBERS} x i64]", "@kf_zeros"


def access(out: VectorBuilder, inst: Instruction) -> Value:
    """Widen a load or a store whose address or value is not the same in all lanes."""
    type = accessed_type(inst)
    out.wide(type)
    result = _joined(out, inst) if type[0] == "{" else _single(out, inst)
    may_be_stale = is_private(inst.operands[-1]) and not _is_shared(inst.operands[-1])
    return _zero_idle_lanes(out, result) if may_be_stale and inst.op == "load" and not out.is_full else result


def _is_shared(address: Value) -> bool:
    return root(address) is PARAMETERS["worker"]


def _zero_idle_lanes(out: VectorBuilder, loaded: Value) -> Value:
    """A lane that is switched off may have read what an earlier kernel left in a stack or a frame.

    As floats, small integers are subnormal, and slow the whole vector: a kernel's time would depend on which
    ran before it. Shared memory is cleared instead, since its loads are too many to pay for this.
    """
    if loaded.type[0] == "{":
        return out.structure([_zero_idle_lanes(out, member) for member in out.members(loaded)])
    if element(loaded.type) not in ("float", "double"):
        return loaded
    zeroed = out.select(out.mask, loaded, Value(loaded.type, "zeroinitializer"))
    # LLVM would move the selection past the arithmetic, or drop it.
    return out.call(loaded.type, "llvm.arithmetic.fence", zeroed)


def _single(out: VectorBuilder, inst: Instruction) -> Value:
    address, type = inst.operands[-1], accessed_type(inst)
    size, speculated, strided = ir.size_of(type), out.speculation_of(address), strides.stride_of(out, address)
    has_gather = size in (out.isa.gather_sizes if inst.op == "load" else out.isa.scatter_sizes)
    is_likely_contiguous = speculated and speculated.stride == size
    avoids_gather = out.avoids_gathers and size <= 8 and not is_likely_contiguous

    def lane_by_lane(is_rare: bool = True) -> Value:
        return _lane_by_lane(out, inst, is_rare)

    def contiguous(first: Value, step: int) -> Value:
        if out.is_full and step in (1, -1) or size in out.isa.masked_sizes or _needs_no_mask(inst, step):
            return _contiguous(out, inst, type, first, step, masked=True)
        if step not in (1, -1):
            return evenly_apart(first, long(step * size))
        return out.either(
            out.all(out.mask), lambda: _contiguous(out, inst, type, first, step, masked=False), lane_by_lane
        )

    def evenly_apart(first: Value, step: Value) -> Value:
        if not (out.is_full or is_private(address)):
            prefetch.rows_ahead(out, address, size, first, step)
        is_near = _is_shared(address) and abs(step.integer or SHARED_MARGIN) * out.lanes < SHARED_MARGIN

        def all_lanes() -> Value:
            return _one_by_one(out, inst, lambda lane: out.offset(first, out.op("mul", step, lane)))

        if out.is_full or (is_near and inst.op == "load"):
            return all_lanes()
        if avoids_gather:
            # Taking addresses out of a vector costs more than the accesses do.
            return out.either(out.all(out.mask), all_lanes, lambda: scattered(_spread(out, first, step)))
        return scattered(_spread(out, first, step))

    def scattered(addresses: Value) -> Value:
        if (out.is_full and not has_gather) or avoids_gather:
            return _one_by_one(out, inst, _listed(out, inst, addresses))
        return _scattered(out, inst, addresses) if has_gather else lane_by_lane(is_rare=False)

    def by_stride() -> Value:
        assert strided
        if not speculated:
            return out.either(
                out.op("icmp eq", strided.step, size),
                lambda: contiguous(strided.first, 1),
                lambda: evenly_apart(strided.first, strided.step),
                likely=False,
            )
        if not speculated.stride:
            return _one_address(out, inst, speculated.first)
        if not speculated.stride % size and speculated.stride // size in _STEPS:
            return contiguous(speculated.first, speculated.stride // size)
        return evenly_apart(strided.first, strided.step)

    def anywhere() -> Value:
        return scattered(out.vector(address))

    if type[0] == "i" and ir.bits(type) != 8 * size:
        return lane_by_lane(is_rare=False)
    if strided:
        return out.either(strided.guard, by_stride, lane_by_lane)
    if speculated and is_likely_contiguous:
        return out.either(speculated.guard, lambda: contiguous(speculated.first, 1), anywhere, likely=False)
    return anywhere()


def _lane_by_lane(out: VectorBuilder, inst: Instruction, is_rare: bool) -> Value:
    effects = f"memory(argmem: {'read' if inst.op == 'load' else 'write'})" * ("volatile" not in inst.flags)
    return each_lane_apart(out, inst, f"{effects} cold" if is_rare else effects, inst.operands[-1])


def _joined(out: VectorBuilder, inst: Instruction) -> Value:
    """Widen an access to a structure, such as `interleaving` makes."""
    address, type = inst.operands[-1], accessed_type(inst)
    kinds, strided = ir.members(type), strides.stride_of(out, address)
    if len(set(kinds)) > 1 or kinds[0] not in JOINABLE or not 1 < len(kinds) <= MOST_MEMBERS or inst.flags:
        return _lane_by_lane(out, inst, is_rare=False)
    kind, count, size = kinds[0], len(kinds), ir.size_of(kinds[0])

    def by_lanes(address_of: Callable[[int], Value]) -> Value:
        if inst.op == "load":
            return out.structure(transposes.load(out, kind, count, address_of, inst.detail))
        transposes.store(out, out.members(out.vector(inst.operands[0])), address_of, inst.detail)
        return Value("void", "")

    def packed(first: Value) -> Value:
        """The lanes' structures follow each other."""
        span = f"<{count * out.lanes} x {kind}>"
        prefetch.stream_ahead(out, first, count * size * out.lanes)
        if inst.op == "load":
            whole = out.emit(span, f"load {span}, {first}, align {inst.detail}")
            return out.structure(
                [out.shuffle(whole, None, range(at, count * out.lanes, count)) for at in range(count)]
            )
        vectors = out.members(out.vector(inst.operands[0]))
        order = (at * out.lanes + lane for lane in range(out.lanes) for at in range(count))
        whole = out.shuffle(out.join([*vectors, *vectors][: 1 << (count - 1).bit_length()]), None, order)
        return out.emit("void", f"store {whole}, {first}, align {inst.detail}")

    def overlapping(first: Value) -> Value:
        """Each member is contiguous by itself."""
        part = ir.make("load", kind, address, detail=inst.detail)
        starts = (out.offset(first, long(at * size)) for at in range(count))
        return out.structure([_contiguous(out, part, kind, start, 1, masked=True) for start in starts])

    def by_stride() -> Value:
        assert strided
        step, first, _ = strided
        if step.integer == size and inst.op == "load" and (out.is_full or size in out.isa.masked_sizes):
            return overlapping(first)
        if not out.is_full:
            return by_lanes(_listed(out, inst, _spread(out, first, step)))

        def apart() -> Value:
            prefetch.rows_ahead(out, address, count * size, first, step)
            return by_lanes(lambda lane: out.offset(first, out.op("mul", step, lane)))

        if step.integer is None:
            return out.either(
                out.op("icmp eq", step, count * size), lambda: packed(first), apart, likely=False
            )
        return packed(first) if step.integer == count * size else apart()

    if strided:
        return out.either(strided.guard, by_stride, lambda: _lane_by_lane(out, inst, is_rare=True))
    return by_lanes(_listed(out, inst, out.vector(address)))


def _spread(out: VectorBuilder, first: Value, step: Value) -> Value:
    offsets = out.op("mul", out.splat(step), ramp("i64", out.lanes))
    return out.emit(out.wide("ptr"), f"getelementptr i8, {first}, {offsets}")


def _listed(out: VectorBuilder, inst: Instruction, addresses: Value) -> Callable[[int], Value]:
    """Return what gives each lane's address. One that is switched off reads zeros, or writes to scratch."""
    if not out.is_full:
        spare = out.variable(_SPARE) if inst.op == "store" else _ZEROS
        out.helpers[f"{_ZEROS} = private constant {_SPARE} zeroinitializer, align 64"] = None
        addresses = out.select(out.mask, addresses, out.splat(Value("ptr", spare)))
    return lambda lane: out.emit("ptr", f"extractelement {addresses}, i32 {lane}")


def _one_by_one(out: VectorBuilder, inst: Instruction, address_of: Callable[[int], Value]) -> Value:
    """With addresses that scalar code can work out, this is quicker than a gather or a scatter."""
    is_load = inst.op == "load"
    vector = Value(out.wide(inst.type), "poison") if is_load else out.vector(inst.operands[0])
    for lane in range(out.lanes):
        address = address_of(lane)
        if is_load:
            value = out.emit(inst.type, ir.spell(inst, [address], inst.type))
            vector = out.emit(vector.type, f"insertelement {vector}, {value}, i32 {lane}")
        else:
            value = out.emit(inst.operands[0].type, f"extractelement {vector}, i32 {lane}")
            out.emit("void", ir.spell(inst, [value, address], "void"))
    return vector if is_load else Value("void", "")


def _needs_no_mask(inst: Instruction, step: int) -> bool:
    """Shared and local memory have room on both sides, and no other host thread writes to them."""
    return step == 1 and is_private(inst.operands[-1])


def _one_address(out: VectorBuilder, inst: Instruction, address: Value) -> Value:
    if inst.op == "load":
        return out.splat(out.emit(inst.type, ir.spell(inst, [address], inst.type)))
    value = inst.operands[0]
    if out.uniformity[value] != 0:
        # The last lane's value stays, as it would if the lanes took turns.
        bits = out.bits(out.mask)
        lane = out.op(
            "sub", Value(bits.type, str(out.lanes - 1)), out.call(bits.type, "llvm.ctlz", bits, "i1 true")
        )
        value = out.emit(value.type, f"extractelement {out.vector(value)}, {lane}")
    return out.emit("void", ir.spell(inst, [value, address], "void"))


def _contiguous(
    out: VectorBuilder, inst: Instruction, type: str, first: Value, step: int, masked: bool
) -> Value:
    """Lanes are `step` elements apart."""
    lanes, stride = out.lanes, step * ir.size_of(type)
    start = out.offset(first, long(stride * (lanes - 1))) if step < 0 else first
    places = [lane * step if step > 0 else lanes - 1 - lane for lane in range(lanes)]

    def in_memory_order(vector: Value) -> Value:
        owners = [places.index(at) if at in places else lanes for at in range(lanes * abs(step))]
        return vector if step == 1 else out.shuffle(vector, None, owners)

    if out.prefetches and not is_private(inst.operands[-1]):
        prefetch.next_block(out, inst.operands[-1], start, lanes * abs(stride))
    elif inst.op == "store" and step == 1 and out.is_full and not is_private(inst.operands[-1]):
        prefetch.stores_ahead(out, inst, start, lanes * stride)
    span, align = f"<{lanes * abs(step)} x {type}>", f"align {inst.detail}"
    value = in_memory_order(out.vector(inst.operands[0])) if inst.op == "store" else None

    def load() -> Value:
        return out.emit(span, f"load {span}, {start}, {align}")

    def whole() -> Value:
        return out.emit("void", f"store {value}, {start}, {align}") if value else load()

    def under_mask() -> Value:
        place = f"ptr {align} {start.text}", in_memory_order(out.mask)
        if value:
            return out.call("void", "llvm.masked.store", value, *place)
        return out.call(span, "llvm.masked.load", *place, f"{span} zeroinitializer")

    if out.is_full and abs(step) == 1:
        result = whole()
    elif _needs_no_mask(inst, step):
        # Unlike a masked store, this can stay in registers, and a following load can take it from the store.
        value = value and out.select(out.mask, value, load())
        result = whole()
    elif not masked:
        result = whole()
    elif out.isa == AVX512 or abs(step) > 1:
        result = under_mask()
    else:
        # AVX2's masks take work to widen, and its masked store is slow on AMD's processors.
        result = out.either(out.all(out.mask), whole, under_mask)
    return result if value or step == 1 else out.shuffle(result, None, places)


def _scattered(out: VectorBuilder, inst: Instruction, addresses: Value) -> Value:
    aligned = f"{addresses.type} align {inst.detail} {addresses.text}"
    if inst.op == "load":
        type = out.wide(inst.type)
        return out.call(type, "llvm.masked.gather", aligned, out.mask, f"{type} zeroinitializer")
    return out.call("void", "llvm.masked.scatter", out.vector(inst.operands[0]), aligned, out.mask)
