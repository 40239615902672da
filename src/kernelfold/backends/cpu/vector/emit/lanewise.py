"""Scalarisation, for where there is no vector form or a speculated stride does not hold."""

from collections.abc import Callable

from kernelfold.backends.cpu.vector.emit.builder import VectorBuilder, mask_of
from kernelfold.compiler import ir
from kernelfold.compiler.ir import Instruction, Value


def each_lane(out: VectorBuilder, instruction: Instruction) -> Value:
    """Scalarise any instruction, as a loop over the running lanes within the kernel."""
    inputs = {value: _input(out, value) for value in instruction.operands}
    return _loop(out, [instruction], inputs, out.bits(out.mask))


def each_lane_apart(
    out: VectorBuilder, instruction: Instruction, attributes: str, address: Value | None = None
) -> Value:
    """Scalarise an instruction in an outlined function, which like instructions share.

    The function recomputes a speculated `address` from its inputs, so that the usual case never has to
    compute the vector of addresses.
    """
    steps, passed = _slice(out, instruction, [address] if address and out.is_speculated(address) else [])
    arguments = [out.bits(out.mask), *passed.values()]
    # `argmem` is what a scalar pointer argument leads to, and an address may come from elsewhere.
    if any("x ptr" in value.type for value in arguments) or any(step.op == "inttoptr" for step in steps):
        attributes = attributes.replace("argmem: ", "")

    inner = out.fresh(out.lanes)
    mask, *parameters = (Value(value.type, f"%{at}") for at, value in enumerate(arguments))
    result = _loop(inner, steps, dict(zip(passed, parameters, strict=True)), mask)
    inner.lines.append("ret void" if result.type == "void" else f"ret {result}")
    return out.call_outlined(result.type, arguments, inner.body(), attributes)


def vectors_apart(
    out: VectorBuilder, instruction: Instruction, widen: Callable[[Instruction], None]
) -> Value:
    """Outline the vector form, which `widen` writes, with the speculated arithmetic behind it."""
    steps, passed = _slice(out, instruction, instruction.operands)
    arguments = [out.bits(out.mask), *passed.values()]
    outer = out.lines, out.allocas, out.mask, out.block
    out.lines, out.allocas, out.block = [], [], "start"
    out.mask = out.all_lanes() if out.is_full else mask_of(out, Value(arguments[0].type, "%0"), out.lanes)
    for at, given in enumerate(arguments[1:], 1):
        if given.text[0] == "%":
            out.emit(given.type, f"bitcast {given.type} %{at} to {given.type}", given.text)
    for step in steps:
        widen(step)
    result = out.vector(instruction)
    body = f"{out.body()}\nret {result}"
    out.lines, out.allocas, out.mask, out.block = outer
    return out.call_outlined(result.type, arguments, body, "memory(none) cold")


def _slice(
    out: VectorBuilder, last: Instruction, traced: list[Value]
) -> tuple[list[Instruction], dict[Value, Value]]:
    """Return the instructions from which these operands come, with `last` itself, and the values that they
    need.
    """
    steps: dict[Instruction, None] = {}
    for value in traced:
        _trace(out, value, steps)
    steps[last] = None
    needed = (value for step in steps for value in step.operands if value not in steps)
    return list(steps), {value: _input(out, value) for value in needed if not _is_literal(out, value)}


def _is_literal(out: VectorBuilder, value: Value) -> bool:
    return value.text[0] not in "%@" and out.uniformity[value] == 0


def _trace(out: VectorBuilder, value: Value, steps: dict[Instruction, None]) -> None:
    """Add the speculated arithmetic behind a value to `steps`, in order."""
    if not isinstance(value, Instruction) or value in steps or out.uniformity[value] is not None:
        return
    if out.is_speculated(value) and all(source.type[0] in "ip" for source in (value, *value.operands)):
        for operand in value.operands:
            _trace(out, operand, steps)
        steps[value] = None


def _input(out: VectorBuilder, value: Value) -> Value:
    return out.vector(value) if out.uniformity[value] is None else value


def _loop(out: VectorBuilder, steps: list[Instruction], inputs: dict[Value, Value], mask: Value) -> Value:
    """Vectors pass through memory, where a lane is quick to reach."""
    buffers = {
        leaf: [_spill(out, each) for each in (out.members(vector) if leaf.type[0] == "{" else [vector])]
        for leaf, vector in inputs.items()
        if out.uniformity[leaf] is None
    }
    type = steps[-1].type
    kinds = [] if type == "void" else ir.members(type) if type[0] == "{" else [type]
    results = [_spill(out, Value(out.wide(kind), "zeroinitializer")) for kind in kinds]
    remaining = out.variable(mask.type)
    out.write(remaining, mask)
    again, done = out.new_label(), out.new_label()
    out.jump(again)
    out.start(again)
    left = out.read(mask.type, remaining)
    lane = out.cast("zext", out.call(mask.type, "llvm.cttz", left, "i1 true"), "i64")

    values = {leaf: _in_lane(out, leaf, given, buffers.get(leaf), lane) for leaf, given in inputs.items()}
    for step in steps:
        operands = [values.get(value, value) for value in step.operands]
        values[step] = last = out.emit(step.type, ir.spell(step, operands, step.type))
    for at, (kind, buffer) in enumerate(zip(kinds, results, strict=True)):
        part = out.emit(kind, f"extractvalue {last}, {at}") if type[0] == "{" else last
        out.write(_slot(out, buffer, kind, lane), out.cast("zext", part, ir.in_memory(kind)))

    left = out.op("and", left, out.op("sub", left, 1))
    out.write(remaining, left)
    out.branch(out.op("icmp eq", left, 0), done, again)
    out.start(done)
    vectors = [
        out.cast("trunc", out.read(out.wide(ir.in_memory(kind)), buffer), kind)
        for kind, buffer in zip(kinds, results, strict=True)
    ]
    return out.structure(vectors) if type[0] == "{" else vectors[0] if vectors else Value("void", "")


def _in_lane(out: VectorBuilder, leaf: Value, given: Value, buffers: list[str] | None, lane: Value) -> Value:
    """A structure has a buffer for each member."""
    if buffers:
        is_structure = leaf.type[0] == "{"
        values = [
            out.cast("trunc", out.read(ir.in_memory(kind), _slot(out, buffer, kind, lane)), kind)
            for kind, buffer in zip(
                ir.members(leaf.type) if is_structure else [leaf.type], buffers, strict=True
            )
        ]
        return out.structure(values) if is_structure else values[0]
    stride = out.uniformity[leaf]
    if not stride:
        return given
    offset = out.op("mul", lane, stride)
    if leaf.type == "ptr":
        return out.emit("ptr", f"getelementptr i8, {given}, {offset}")
    return out.op("add", given, out.cast("trunc", offset, leaf.type))


def _spill(out: VectorBuilder, vector: Value) -> str:
    vector = out.cast("zext", vector, ir.in_memory(ir.members(vector.type)[0]))
    buffer = out.variable(vector.type)
    out.write(buffer, vector)
    return buffer


def _slot(out: VectorBuilder, buffer: str, type: str, lane: Value) -> str:
    return out.emit("ptr", f"getelementptr {ir.in_memory(type)}, ptr {buffer}, {lane}").text
