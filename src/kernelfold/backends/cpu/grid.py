"""The code around a kernel's body: the entry, and the loops over blocks and over the threads of each."""

import contextlib
from collections.abc import Iterator

from kernelfold.backends.cpu import readers
from kernelfold.backends.cpu.builder import ALIGNED_FRAME, METADATA, Bindings, Builder, Helpers, long
from kernelfold.backends.cpu.passes.placement import PARAMETERS
from kernelfold.backends.cpu.worker import (
    ENTRY,
    HEADER_FIELDS,
    LAST_USER_OFFSET,
    SHARED_MARGIN,
    SHARED_OFFSET,
    STACKS_OFFSET,
)
from kernelfold.compiler.abi import SLOT_TYPES
from kernelfold.compiler.ir import Value

#: The entry's parameters besides the worker, and the worker's memory for frames.
LAUNCH, FIRST, END = Value("ptr", "%launch"), Value("i64", "%first"), Value("i64", "%end")
FRAMES = Value("ptr", "%frames")

#: A fiber that resumes at another copy of a barrier than the last one left from mispredicts its return.
_SUPPORT = """
declare void @kf_fail(ptr, i32, i32, i32, i32, i32, i32, i32) nounwind cold
declare i32 @kf_barrier(ptr, i32, i32) nounwind noduplicate
declare i32 @kf_exchange(ptr, i32, i64, i64, i8) nounwind noduplicate
declare void @kf_wait_for_grid(ptr) nounwind
declare void @kf_end_block(ptr) nounwind
declare void @kf_about_fiber(ptr, ptr) nounwind
declare void @kf_run_fibers(ptr, ptr, i32, i64, i32, ptr, i64, i64) nounwind
"""


def launch_inputs(slots: str) -> list[Value]:
    """Return the values that a launch packs, in their order."""
    arguments = [Value(SLOT_TYPES[letter], f"%slot.{at}") for at, letter in enumerate(slots)]
    return [*(PARAMETERS[name] for name in HEADER_FIELDS), *arguments]


def read_launch(out: Builder, inputs: list[Value]) -> None:
    """Each value comes from a function of `readers`."""
    for value in inputs:
        out.emit(value.type, f"call {value.type} @{readers.PREFIX}{value.text[1:]}({LAUNCH})", value.text)


def define_entry(
    blocks: Builder, inputs: list[Value], unaliased: list[Value], name: str = ENTRY, shared: int | None = None
) -> None:
    """Add a function that reads the launch, given the code that runs blocks `FIRST` to `END`.

    The `unaliased` inputs point to memory which nothing else reaches while that code runs.
    If it has shared memory, `shared` is the size of the static part.
    """
    worker = PARAMETERS["worker"]
    routine = blocks.define([worker, LAUNCH, FIRST, END, FRAMES, *inputs], unaliased=[FRAMES, *unaliased])
    out = Builder(blocks.helpers)
    used = {value.text for value in (*routine.parameters, PARAMETERS["shared.bytes"])}
    read_launch(out, [value for value in inputs if value.text in used])
    out.read("ptr", out.offset(worker, long(STACKS_OFFSET)).text, FRAMES.text)
    if shared is not None:
        _clear_shared(out, shared)
    out.invoke(routine, {})
    parameters = f"ptr noalias readonly {LAUNCH.text}, {worker}, {FIRST}, {END}"
    head = f"define dso_local void @{name}({parameters}) nounwind noinline {ALIGNED_FRAME}"
    out.helpers[f"{head} {{\n{out.body()}\nret void\n}}"] = None


def _clear_shared(out: Builder, static_bytes: int) -> None:
    """Clear what another kernel left. Lanes that are switched off read it, and may find it subnormal."""
    worker, entry = PARAMETERS["worker"], Value("ptr", f"@{ENTRY}")
    last_user = out.offset(worker, long(LAST_USER_OFFSET)).text
    with out.when(out.op("icmp ne", out.read("ptr", last_user), entry)):
        out.write(last_user, entry)
        size = out.op("add", PARAMETERS["shared.bytes"], static_bytes + SHARED_MARGIN)
        out.call("void", "llvm.memset", out.offset(worker, long(SHARED_OFFSET)), "i8 0", size, "i1 false")


def in_stages(helpers: Helpers, entries: list[str]) -> Builder:
    """Return the code that takes each block through these entries."""
    out = Builder(helpers)
    with out.counting(FIRST, END) as block:
        following = out.op("add", block, 1)
        for entry in entries:
            out.call("void", entry, LAUNCH, PARAMETERS["worker"], block, following)
    return out


def module(helpers: Helpers) -> str:
    """It lacks only the `readers`."""
    return "\n".join([_SUPPORT, *helpers, METADATA])


@contextlib.contextmanager
def each_block(out: Builder) -> Iterator[Bindings]:
    with each_run(out, "xyz", merges=False) as (block, _):
        yield block


@contextlib.contextmanager
def each_run(out: Builder, axes: str, merges: bool) -> Iterator[tuple[Bindings, Value]]:
    """Write the loop over blocks `FIRST` to `END`, which are numbered with the first of the axes fastest.

    Each iteration gets a block's position, and how many blocks it takes: one, or if it `merges` them, all
    that follow along that axis. The position is counted up, since a division for each would show in short
    blocks.
    """
    sizes = [out.cast("zext", PARAMETERS[f"nctaid.{axis}"], "i64") for axis in axes]
    variables, rest = [], FIRST
    for size in sizes:
        variables.append(out.variable_of(out.op("urem", rest, size)))
        rest = out.op("udiv", rest, size)
    number = out.variable_of(FIRST)
    with out.until(number, END) as block:
        position = [out.read("i64", variable) for variable in variables]
        step = long(1)
        if merges:
            step = out.least(out.op("sub", END, block), out.op("sub", sizes[0], position[0]))
        place = {
            PARAMETERS[f"ctaid.{axis}"]: out.cast("trunc nuw nsw", index, "i32")
            for axis, index in zip(axes, position, strict=True)
        }
        yield place | {PARAMETERS["block"]: block}, step

        out.write(number, out.op("add", block, step))
        for variable, index, size in zip(variables, position, sizes, strict=True):
            following = out.op("add", index, step)
            wraps = out.op("icmp eq", following, size)
            out.write(variable, out.select(wraps, long(0), following))
            step = out.cast("zext", wraps, "i64")


@contextlib.contextmanager
def each_thread(out: Builder, axes: str, unroll: bool = False) -> Iterator[Bindings]:
    """Write the loops over these axes of a block, the first of them innermost."""
    with contextlib.ExitStack() as loops:
        yield {
            PARAMETERS[f"tid.{axis}"]: loops.enter_context(
                out.counting(Value("i32", "0"), PARAMETERS[f"ntid.{axis}"], unroll=unroll)
            )
            for axis in reversed(axes)
        }


def global_positions(out: Builder, place: Bindings) -> dict[Value, Value]:
    """Return the position in the whole grid, along those axes on which the thread's is given."""
    positions = {}
    for axis in "xy":
        if thread := place.get(PARAMETERS[f"tid.{axis}"]):
            start = first_thread(out, place, axis)
            positions[PARAMETERS[f"gid.{axis}"]] = out.op(
                "add nuw nsw", start, out.cast("zext", thread, "i64")
            )
    return positions


def first_thread(out: Builder, place: Bindings, axis: str) -> Value:
    """Return the position in the whole grid of the block's first thread."""
    block = PARAMETERS[f"ctaid.{axis}"]
    return out.op("mul nuw nsw", out.cast("zext", place.get(block, block), "i64"), width(out, axis))


def threads_in_block(out: Builder) -> Value:
    return out.op("mul", out.op("mul", PARAMETERS["ntid.x"], PARAMETERS["ntid.y"]), PARAMETERS["ntid.z"])


def width(out: Builder, axis: str) -> Value:
    return out.cast("zext", PARAMETERS[f"ntid.{axis}"], "i64")


def fail_block(out: Builder, status: int, block: Value) -> None:
    """Record a fault of the whole block, which is given by its number."""
    number = out.cast("trunc", block, "i32")
    out.call("void", "kf_fail", PARAMETERS["worker"], f"i32 {status}", *["i32 0"] * 3, number, *["i32 0"] * 2)
