"""The code around a kernel's body: the loops over blocks, and over the threads or warps of each."""

from typing import NamedTuple

from kernelfold.backends.cpu.library import range_attributes
from kernelfold.backends.cpu.passes import PARAMETERS
from kernelfold.backends.cpu.worker import ENTRY, HEADER_FIELDS
from kernelfold.compiler.abi import SLOT_TYPES
from kernelfold.compiler.nvvm_library.primitives import PURE


class Schedule(NamedTuple):
    #: One call of the body runs this many threads, which are neighbours along this axis.
    lanes: int
    axis: str
    #: This is the size of each fiber's stack, or 0 if the threads never wait for each other.
    stack: int
    #: Whether fibers exchange values within a warp.
    exchanges: bool
    #: These are the slots that point to memory which nothing else reaches while the kernel runs.
    unaliased: list[int]


#: Without a frame pointer LLVM cannot align the stack, and each spilled vector straddles two cache lines.
_ALIGNED_FRAME = 'nounwind "frame-pointer"="all"'

_SUPPORT = """
declare void @kf_fail(ptr, i32, i32, i32, i32, i32, i32, i32) nounwind cold
declare void @kf_abandon(ptr, i32) nounwind cold noreturn
declare i32 @kf_barrier(ptr, i32, i32) nounwind
declare i32 @kf_exchange(ptr, i32, i64, i64, i8) nounwind
declare void @kf_end_block(ptr) nounwind
declare void @kf_about_fiber(ptr, ptr) nounwind
declare void @kf_run_fibers(ptr, ptr, i32, i64, i32, ptr, i64, i64) nounwind
"""


def around(body: str, slots: str, schedule: Schedule) -> str:
    """Return the functions of a module that runs `body`, which sees the slots and `PARAMETERS`."""
    inputs = {f"slot.{at}": SLOT_TYPES[letter] for at, letter in enumerate(slots)}
    listed = [f"{kind} %{name}" for name, kind in inputs.items()]
    inputs |= dict.fromkeys(HEADER_FIELDS, "i32")
    readers = "\n".join(
        f"declare {range_attributes(name)}{kind} @kf.read.{name}(ptr) {PURE}" for name, kind in inputs.items()
    )
    reads = "\n".join(f"%{name} = call {kind} @kf.read.{name}(ptr %launch)" for name, kind in inputs.items())
    parameters = ", ".join([*map(str, PARAMETERS.values()), *listed])
    call = f"{_LANE}\ncall void @kf.body({parameters})"
    text = f"""{_SUPPORT}{readers}
        define internal void @kf.body({parameters}) alwaysinline nounwind {{
            {body}
        }}"""
    if schedule.stack:
        return text + _with_fibers(call, reads, schedule)
    passed = ["ptr %worker", "i64 %first", "i64 %end", *(f"{kind} %{name}" for name, kind in inputs.items())]
    unaliased = {f"ptr %slot.{at}" for at in schedule.unaliased}
    taken = [argument.replace(" ", " noalias ") if argument in unaliased else argument for argument in passed]
    return f"""{text}
        define internal void @kf.blocks({", ".join(taken)}) alwaysinline nounwind {{
        start:
            %fiber = bitcast ptr null to ptr
            {_each_block(_each_thread(call, schedule), "icmp ult i64 %block.next, %end")}
        }}
        define void @{ENTRY}(ptr noalias readonly %launch, ptr %worker, i64 %first, i64 %end)
                {_ALIGNED_FRAME} {{
            {reads}
            call void @kf.blocks({", ".join(passed)})
            ret void
        }}"""


_LANE = """
    %plane = mul i32 %tid.z, %ntid.y
    %row = add i32 %plane, %tid.y
    %row.start = mul i32 %row, %ntid.x
    %thread = add i32 %row.start, %tid.x
    %lane = and i32 %thread, 31"""


def _each_block(inner: str, goes_on: str) -> str:
    """Write the loop over the blocks, from block %first.

    The position is counted up: a division for each would show in short blocks.
    """
    return f"""
        %width = zext i32 %nctaid.x to i64
        %height = zext i32 %nctaid.y to i64
        %first.x = urem i64 %first, %width
        %rows = udiv i64 %first, %width
        %first.y = urem i64 %rows, %height
        %first.z = udiv i64 %rows, %height
        br label %block.start
    block.start:
        %block = phi i64 [ %first, %start ], [ %block.next, %block.end ]
        %x = phi i64 [ %first.x, %start ], [ %x.next, %block.end ]
        %y = phi i64 [ %first.y, %start ], [ %y.next, %block.end ]
        %z = phi i64 [ %first.z, %start ], [ %z.next, %block.end ]
        %x.low = trunc i64 %x to i32
        %y.low = trunc i64 %y to i32
        %z.low = trunc i64 %z to i32
        %ctaid.x = and i32 %x.low, 2147483647
        %ctaid.y = and i32 %y.low, 65535
        %ctaid.z = and i32 %z.low, 65535
        {inner}
        br label %block.end
    block.end:
        %x.more = add i64 %x, 1
        %x.wraps = icmp eq i64 %x.more, %width
        %x.next = select i1 %x.wraps, i64 0, i64 %x.more
        %x.carry = zext i1 %x.wraps to i64
        %y.more = add i64 %y, %x.carry
        %y.wraps = icmp eq i64 %y.more, %height
        %y.next = select i1 %y.wraps, i64 0, i64 %y.more
        %y.carry = zext i1 %y.wraps to i64
        %z.next = add i64 %z, %y.carry
        %block.next = add i64 %block, 1
        %goes.on = {goes_on}
        br i1 %goes.on, label %block.start, label %finish
    finish:
        ret void"""


def _axes(schedule: Schedule) -> list[str]:
    """Return the axes, innermost first."""
    return sorted("xyz", key=lambda axis: axis != schedule.axis)


def _each_thread(inner: str, schedule: Schedule) -> str:
    for axis in _axes(schedule):
        is_warps = axis == schedule.axis and schedule.lanes > 1
        # Copies of a body that fills whole vectors would gain nothing, and take long to compile.
        hint = ", !llvm.loop !900000" if schedule.lanes > 1 else ""
        inner = f"""
            br label %{axis}.before
        {axis}.before:
            br label %{axis}.start
        {axis}.start:
            %tid.{axis} = phi i32 [ 0, %{axis}.before ], [ %tid.{axis}.next, %{axis}.end ]
            {inner}
            br label %{axis}.end
        {axis}.end:
            %tid.{axis}.next = add nuw nsw i32 %tid.{axis}, {schedule.lanes if is_warps else 1}
            %{axis}.goes.on = icmp ult i32 %tid.{axis}.next, %ntid.{axis}
            br i1 %{axis}.goes.on, label %{axis}.start, label %{axis}.after{hint}
        {axis}.after:"""
    return inner


NO_UNROLLING = '!900000 = distinct !{!900000, !900001}\n!900001 = !{!"llvm.loop.unroll.disable"}'


def _with_fibers(call: str, reads: str, schedule: Schedule) -> str:
    first, second, third = _axes(schedule)
    groups = f"""
        %padded = add i32 %ntid.{first}, {schedule.lanes - 1}
        %groups = udiv i32 %padded, {schedule.lanes}"""
    return f"""
        define internal void @kf.fiber(ptr %previous, ptr %fiber) {_ALIGNED_FRAME} {{
        start:
            %about.at = alloca {{ ptr, ptr, i64, i32 }}
            call void @kf_about_fiber(ptr %fiber, ptr %about.at)
            %about = load {{ ptr, ptr, i64, i32 }}, ptr %about.at
            %worker = extractvalue {{ ptr, ptr, i64, i32 }} %about, 0
            %launch = extractvalue {{ ptr, ptr, i64, i32 }} %about, 1
            %first = extractvalue {{ ptr, ptr, i64, i32 }} %about, 2
            %index.any = extractvalue {{ ptr, ptr, i64, i32 }} %about, 3
            %index = and i32 %index.any, 1023
            {reads}
            {groups}
            %group = urem i32 %index, %groups
            %tid.{first} = mul nuw nsw i32 %group, {schedule.lanes}
            %line = udiv i32 %index, %groups
            %tid.{second} = urem i32 %line, %ntid.{second}
            %tid.{third} = udiv i32 %line, %ntid.{second}
            {_each_block(call + chr(10) + "call void @kf_end_block(ptr %fiber)", "or i1 true, true")}
        }}
        define void @{ENTRY}(ptr %launch, ptr %worker, i64 %first, i64 %end) nounwind {{
            {reads}
            {groups}
            %lines = mul i32 %ntid.{second}, %ntid.{third}
            %count = mul i32 %groups, %lines
            call void @kf_run_fibers(ptr %worker, ptr @kf.fiber, i32 %count, i64 {schedule.stack},
                i32 {int(schedule.exchanges)}, ptr %launch, i64 %first, i64 %end)
            ret void
        }}"""
