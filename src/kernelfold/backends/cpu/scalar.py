"""The scalar path: the kernel as it is, a thread at a time. It is the reference, and takes any kernel."""

import re

from kernelfold.backends.cpu import grid
from kernelfold.backends.cpu.builder import ALIGNED_FRAME, Bindings, Builder, Helpers, Routine, define
from kernelfold.backends.cpu.passes import waits
from kernelfold.backends.cpu.passes.placement import PARAMETERS
from kernelfold.compiler import ir
from kernelfold.compiler.ir import Function, Instruction, Value

#: A fiber's stack, without its local arrays. Five extra cache lines put the stacks' tops in different sets.
_STACK = (256 << 10) + 5 * 64
_ABOUT_FIBER = "{ ptr, ptr, i64, i32 }"
_ZERO, _ONE = Value("i64", "0"), Value("i64", "1")
#: %T stands for the real type, and POW for the C library's function.
_POWER = """
    define internal %T @kf.POW(%T %a, %T %b) alwaysinline {
        %is.square = fcmp oeq %T %b, 2.0
        br i1 %is.square, label %square, label %other
    square:
        %squared = fmul %T %a, %a
        ret %T %squared
    other:
        %is.root = fcmp oeq %T %b, 0.5
        br i1 %is.root, label %root, label %general
    root:
        %signed = call %T @llvm.sqrt(%T %a)
        %is.lowest = fcmp oeq %T %a, 0xFFF0000000000000
        %either = select i1 %is.lowest, %T %a, %T %signed
        %rooted = call %T @llvm.fabs(%T %either)
        ret %T %rooted
    general:
        %power = call %T @POW(%T %a, %T %b)
        ret %T %power
    }"""


def write_blocks(function: Function, inputs: list[Value], helpers: Helpers) -> tuple[Builder, int]:
    """Return the code that runs a range of blocks, and the bytes of stack that each thread needs."""
    exchanges = bool(function.calls("kf.warp."))
    meets = exchanges or function.calls("kf_barrier")
    waits.watch(function, helpers)
    _lower_warp_operations(function)
    body = define(helpers, function.text(), function.inputs())
    out = Builder(helpers)
    if not meets:
        with grid.each_block(out) as block, grid.each_thread(out, "xyz", unroll=True) as thread:
            _run_thread(out, body, {**block, **thread})
        return out, 0

    local = sum(inst.detail + 64 for inst in function if inst.op == "alloca")
    stack = _STACK + local + -local % 128
    _define_fiber(body, inputs, helpers)
    fibers = "ptr @kf.fiber", grid.threads_in_block(out), f"i64 {stack}", f"i32 {int(exchanges)}"
    out.call("void", "kf_run_fibers", PARAMETERS["worker"], *fibers, grid.LAUNCH, grid.FIRST, grid.END)
    return out, stack


def _run_thread(out: Builder, body: Routine, place: Bindings) -> None:
    x, y, z = (place[PARAMETERS[f"tid.{axis}"]] for axis in "xyz")
    row = out.op("add", out.op("mul", z, PARAMETERS["ntid.y"]), y)
    thread = out.op("add", out.op("mul", row, PARAMETERS["ntid.x"]), x)
    out.invoke(body, {**place, PARAMETERS["lane"]: out.op("and", thread, 31)})


def _define_fiber(body: Routine, inputs: list[Value], helpers: Helpers) -> None:
    """A fiber is one thread of each block in turn. After the last block, `kf_end_block` does not return."""
    out, fiber = Builder(helpers), PARAMETERS["fiber"]
    about_at = out.variable(_ABOUT_FIBER)
    out.call("void", "kf_about_fiber", fiber, f"ptr {about_at}")
    about = out.read(_ABOUT_FIBER, about_at)
    for at, value in enumerate((PARAMETERS["worker"], grid.LAUNCH, grid.FIRST)):
        out.emit(value.type, f"extractvalue {about}, {at}", value.text)
    out.name(Value("i64", "-1"), grid.END.text)
    grid.read_launch(out, inputs)
    index, thread = out.op("and", out.emit("i32", f"extractvalue {about}, 3"), 1023), {}
    for axis in "xyz":
        thread[PARAMETERS[f"tid.{axis}"]] = out.op("urem", index, PARAMETERS[f"ntid.{axis}"])
        index = out.op("udiv", index, PARAMETERS[f"ntid.{axis}"])
    with grid.each_block(out) as block:
        _run_thread(out, body, {**block, **thread})
        out.call("void", "kf_end_block", fiber)
    head = f"define internal void @kf.fiber(ptr %previous, {fiber}) nounwind {ALIGNED_FRAME}"
    helpers[f"{head} {{\n{out.body()}\nunreachable\n}}"] = None


def _lower_warp_operations(function: Function) -> None:
    """Make each warp operation a call of `kf_exchange`, in native/warps.ll."""
    for site, call in enumerate(function.calls("kf.warp.")):
        block = next(block for block in function.blocks if call in block.instructions)
        mask, *rest = call.operands or [Value("i32", "0")]
        wide: list[Value] = [
            value if value.type == "i64" else ir.make("zext", "i64", value) for value in rest
        ]
        offer, ask = {
            "shuffle": wide,
            "ballot": [*wide, _ONE],
            "match": wide * 2,
            "sync": [_ZERO, _ZERO],
            "active": [Value("i64", str(site))] * 2,
        }[call.detail.removeprefix("kf.warp.")]
        reads = Value("i8", str(int(call.detail.endswith("shuffle"))))
        call.type, call.detail = "i32", "kf_exchange"
        call.operands = [PARAMETERS["fiber"], mask, offer, ask, reads]
        at = block.instructions.index(call)
        block.instructions[at:at] = [
            inst for inst in wide if isinstance(inst, Instruction) and inst not in rest
        ]


def lower_powers(module: str) -> str:
    """Give squares and roots their own instructions, whether or not the exponent is a constant."""
    for name, type in (("pow", "double"), ("powf", "float")):
        module, calls = re.subn(rf"(call [^@\n]*)@{name}\(", rf"\1@kf.{name}(", module)
        if calls:
            module += _POWER.replace("%T", type).replace("POW", name)
    return module
