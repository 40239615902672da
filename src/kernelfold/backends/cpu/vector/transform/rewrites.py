"""Local rewrites that make more of the scalar function uniform or contiguous.

%k = phi [%i, ...], [%k + %n, ...]    =>    %c = phi [0, ...], [%c + %n, ...]
                                            %k = add %i, %c

%t = alloca [4 x float]               =>    %all = alloca [4 x <lanes x float>]
                                            %t = gep %all, lane
"""

from collections.abc import Container

from kernelfold.backends.cpu.passes.placement import PARAMETERS
from kernelfold.backends.cpu.vector.analysis.ranges import known_factor
from kernelfold.backends.cpu.vector.analysis.uniformity import LANE, Uniformity
from kernelfold.compiler import ir
from kernelfold.compiler.ir import Function, Instruction, Value
from kernelfold.compiler.ir.cfg import as_counter

_LONGEST_FILL = 64


def limit_alignments(function: Function) -> None:
    """An address may be aligned beyond its value's size in each thread, and not in each lane of a vector."""
    for inst in function:
        if inst.op in ("load", "store"):
            size = ir.size_of(inst.type if inst.op == "load" else inst.operands[0].type)
            inst.detail = min(inst.detail, size & -size or 1, 8)


def spread_local_arrays(function: Function, lanes: int) -> None:
    """Give each lane its own copy of each local array.

    Where all accesses have one size, the copies are interleaved, as on a GPU: lanes that use the same index
    then touch one vector.
    """
    users = function.users()
    for alloca in [inst for inst in function if inst.op == "alloca"]:
        pointers = _derived(alloca, users)
        uses = [user for pointer in pointers for user in users[pointer]]
        size = _element_size(pointers, uses)
        # A copy that stays in one piece may have its address looked at, and must be aligned as LLVM was told.
        padding = -alloca.detail % (8 if size else ir.ALLOCA_ALIGNMENT)
        whole = ir.make("alloca", "ptr", detail=(alloca.detail + padding) * lanes)
        if size:
            for pointer in pointers:
                if pointer.op == "gep":
                    pointer.detail *= lanes
            for fill in (use for use in uses if use.calls("llvm.memset.")):
                _rewrite_fill(function, fill, alloca, whole, size, lanes)
        alloca.op, alloca.operands, alloca.detail = "gep", [whole, LANE], size or whole.detail // lanes
        function.blocks[0].instructions.insert(0, whole)


def _derived(alloca: Instruction, users: dict[Value, list[Instruction]]) -> dict[Instruction, None]:
    pointers, waiting = {alloca: None}, [alloca]
    while waiting:
        for user in users[waiting.pop()]:
            if user.op in ("gep", "phi", "select") and user not in pointers:
                pointers[user] = None
                waiting.append(user)
    return pointers


def _element_size(pointers: Container[Value], uses: list[Instruction]) -> int | None:
    sizes, multiples = set(), []
    for use in uses:
        if use.op == "load" or (use.op == "store" and use.operands[0] not in pointers):
            sizes.add(ir.size_of(use.type if use.op == "load" else use.operands[0].type))
        elif use.op == "gep":
            multiples.append(use.detail * known_factor(use.operands[1]))
        elif (
            use.calls("llvm.memset.") and use.operands[1].integer == 0 and use.operands[2].integer is not None
        ):
            multiples.append(use.operands[2].integer)
        elif use.op not in ("phi", "select") or any(
            value.type == "ptr" and value not in pointers for value in use.operands
        ):
            return None
    size = sizes.pop() if len(sizes) == 1 else None
    return size if size and size <= 8 and not any(multiple % size for multiple in multiples) else None


def _rewrite_fill(
    function: Function, fill: Instruction, alloca: Instruction, whole: Instruction, size: int, lanes: int
) -> None:
    pointer, _, length, _ = fill.operands
    count = int(length.text) // size
    block = next(block for block in function.blocks if fill in block.instructions)
    at = block.instructions.index(fill)
    if pointer is alloca and block is function.blocks[0] and count > _LONGEST_FILL:
        fill.operands[0], fill.operands[2] = whole, Value(length.type, str(count * size * lanes))
        return

    def clear(index: Value) -> list[Instruction]:
        address = ir.make("gep", "ptr", pointer, index, detail=size * lanes)
        return [address, ir.make("store", "void", Value(f"i{8 * size}", "0"), address, detail=size)]

    if count <= _LONGEST_FILL:
        block.instructions[at : at + 1] = [
            inst for index in range(count) for inst in clear(Value("i64", str(index)))
        ]
    else:
        del block.instructions[at]
        function.insert_loop(block, at, count, clear)


def split_inductions(function: Function, uniformity: Uniformity) -> None:
    """Write a counter with a varying start and a uniform step as that start plus a uniform counter."""
    for header, body in uniformity.flow.loops.items():
        for phi in header.phis:
            found = as_counter(phi)
            if not found or uniformity[phi] is not None or uniformity[found.step] != 0:
                continue
            (start, step, following), inner = found, phi.blocks[1] in body
            counter = ir.make("phi", phi.type, *[Value(phi.type, "0")] * 2)
            counter.blocks = phi.blocks
            counter.operands[inner] = advanced = ir.make("add", phi.type, counter, step)
            home = next(block for block in body if following in block.instructions)
            home.instructions.insert(home.instructions.index(following), advanced)
            following.operands, following.flags = [start, advanced], ()
            header.instructions[header.instructions.index(phi)] = counter
            header.instructions.insert(len(header.phis), phi)
            phi.op, phi.operands, phi.blocks = "add", [start, counter], []


def join_rows(function: Function) -> None:
    """Have `tid.x` count all threads of the block, so that a vector can be a warp that spans several rows."""
    x, y, z, width, height = (PARAMETERS[name] for name in ("tid.x", "tid.y", "tid.z", "ntid.x", "ntid.y"))
    row = ir.make("udiv", "i32", x, width)
    place = {
        x: ir.make("urem", "i32", x, width),
        y: ir.make("urem", "i32", row, height),
        z: ir.make("udiv", "i32", row, height),
    }
    function.replace(dict(place))
    function.blocks[0].instructions[:0] = row, *place.values()
