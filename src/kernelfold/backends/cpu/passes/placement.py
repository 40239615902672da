"""Giving a kernel its place on the host, whichever path it takes.

%t = call i32 @kf.tid.x()                        %tile = gep %worker, OFFSET
%p = gep @kf.shared.tile, %t           =>        %p = gep %tile, %tid.x
"""

import re

from kernelfold.backends.cpu.passes.simplify import SHARED
from kernelfold.backends.cpu.worker import SHARED_OFFSET
from kernelfold.compiler import ir
from kernelfold.compiler.ir import Function, Instruction, Value
from kernelfold.compiler.nvvm_library.primitives import REGISTERS

#: The parameters that the kernel gets besides its slots. Those of `REGISTERS` are named after them.
PARAMETERS = {name: Value("i32", f"%{name}") for name in REGISTERS}
PARAMETERS |= {name: Value("ptr", f"%{name}") for name in ("worker", "fiber", "frame")}
#: The thread's position in the whole grid, and the block's number.
PARAMETERS |= {name: Value("i64", f"%{name}") for name in ("gid.x", "gid.y", "block")}

_HINTS = ("llvm.lifetime.", "llvm.experimental.noalias.")


def drop_hints(function: Function) -> None:
    """Drop the hints that LLVM's optimiser left, and that `parse` does not read whole."""
    hints = function.calls(*_HINTS) + [
        call for call in function.calls("llvm.assume") if call.operands[0].text == "true"
    ]
    function.replace({call: call for call in hints})


def take_assumptions(function: Function) -> None:
    """Note the bounds that were promised to LLVM, and drop the promises: lanes that are off break them."""
    users = function.users()
    block_of = {inst: block for block in function.blocks for inst in block.instructions}
    dropped: dict[Value, Value] = {}
    for call in function.calls("llvm.assume"):
        dropped[call], test = call, call.operands[0]
        if not (isinstance(test, Instruction) and (test.op, test.detail) == ("icmp", "ult")):
            continue
        value, limit = test.operands
        if isinstance(value, Instruction) and block_of[value] is block_of[call] and (limit.integer or 0) > 0:
            value.greatest = int(limit.text) - 1
        if users[test] == [call]:
            dropped[test] = test
    function.replace(dropped)


def pass_registers(function: Function) -> None:
    """Make parameters of the thread's position, and number the barriers."""
    function.replace({call: call for call in function.calls("kf.escape")})
    function.replace(
        {call: PARAMETERS[call.detail[3:]] for call in function.calls("kf.") if call.detail[3:] in PARAMETERS}
    )
    for call in function.calls("kf.fail"):
        place = [PARAMETERS[f"{register}.{axis}"] for register in ("tid", "ctaid") for axis in "xyz"]
        call.detail, call.operands = "kf_fail", [PARAMETERS["worker"], *call.operands, *place]
    for call in function.calls("kf.grid.wait"):
        call.detail, call.operands = "kf_wait_for_grid", [PARAMETERS["worker"]]
    for site, call in enumerate(function.calls("kf.barrier")):
        # The sanitiser tells barriers apart by itself, and lets a warp that waits at two go on.
        number = 0 if call.detail == "kf.barrier.any" else site
        call.detail = "kf_barrier"
        call.operands[:0] = PARAMETERS["fiber"], Value("i32", str(number))


def place_shared_arrays(function: Function, module: str) -> tuple[int, int]:
    """Put them in the worker's memory, the dynamic one last. Gives their size, unpadded and padded."""
    pattern = rf"(?m)^(@{re.escape(SHARED)}\w*) = external .*?global (\[.*\]), align (\d+)"
    declared = {name: (ir.size_of(kind), int(align)) for name, kind, align in re.findall(pattern, module)}
    used = [value for value in function.users() if value.text in declared]
    offset, places = 0, {}
    for array in sorted(used, key=lambda array: (not declared[array.text][0], array.text)):
        size, alignment = declared[array.text]
        offset += -offset % max(alignment, ir.CACHE_LINE)
        start = Value("i64", str(SHARED_OFFSET + offset))
        places[array] = ir.make("gep", "ptr", PARAMETERS["worker"], start, detail=1)
        offset += size
    function.blocks[0].instructions[:0] = places.values()
    function.replace(dict(places))
    return sum(declared[array.text][0] for array in used), offset
