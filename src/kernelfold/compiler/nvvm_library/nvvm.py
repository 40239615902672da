"""NVVM's intrinsics: registers, barriers, fences and warp operations; and the barrier of a whole grid."""

from kernelfold.compiler.nvvm_library.primitives import REGISTERS
from kernelfold.compiler.nvvm_library.terms import Term


def _counting(vote: str, answer: str) -> str:
    return f"""
        %vote = icmp {vote} i32 %a, 0
        %one = zext i1 %vote to i32
        %count = call i32 @kf.barrier(i32 %one)
        %answer = icmp {answer} i32 %count, 0
        %result = zext i1 %answer to i32
        ret i32 %result"""


# Takes mask, mode (index, up, down, butterfly), value, operand, and a clamp with a segment mask above it.
_SHUFFLE = """
    %lane = call i32 @kf.lane()
    %operand = and i32 %d, 31
    %clamp = and i32 %e, 31
    %high = lshr i32 %e, 8
    %segment = and i32 %high, 31
    %within = xor i32 %segment, 31
    %least = and i32 %lane, %segment
    %reach = and i32 %clamp, %within
    %limit = or i32 %least, %reach
    %offset = and i32 %operand, %within
    %index = or i32 %least, %offset
    %up = sub i32 %lane, %operand
    %down = add i32 %lane, %operand
    %butterfly = xor i32 %lane, %operand
    %is.index = icmp eq i32 %b, 0
    %is.up = icmp eq i32 %b, 1
    %is.down = icmp eq i32 %b, 2
    %choice1 = select i1 %is.down, i32 %down, i32 %butterfly
    %choice2 = select i1 %is.up, i32 %up, i32 %choice1
    %wanted = select i1 %is.index, i32 %index, i32 %choice2
    %above = icmp sge i32 %wanted, %limit
    %below = icmp sle i32 %wanted, %limit
    %valid = select i1 %is.up, i1 %above, i1 %below
    %source = select i1 %valid, i32 %wanted, i32 %lane
    %value = call i32 @kf.warp.shuffle(i32 %a, i32 %c, i32 %source)
    %half = insertvalue { i32, i1 } poison, i32 %value, 0
    %both = insertvalue { i32, i1 } %half, i1 %valid, 1
    ret { i32, i1 } %both"""

# Takes mask, mode (all, any, equal, ballot) and vote. "All" is no vote against; "equal" is all like mine.
_VOTE = """
    %is.any = icmp eq i32 %b, 1
    %is.equal = icmp eq i32 %b, 2
    %is.ballot = icmp eq i32 %b, 3
    %against = xor i1 %c, true
    br i1 %is.equal, label %equal, label %plain
equal:
    %ayes = call i32 @kf.warp.ballot(i32 %a, i1 %c)
    %noes = call i32 @kf.warp.ballot(i32 %a, i1 %against)
    %fewer = call i32 @llvm.umin.i32(i32 %ayes, i32 %noes)
    br label %done
plain:
    %as.is = or i1 %is.any, %is.ballot
    %vote = select i1 %as.is, i1 %c, i1 %against
    %ballot = call i32 @kf.warp.ballot(i32 %a, i1 %vote)
    br label %done
done:
    %lanes = phi i32 [ %fewer, %equal ], [ %ballot, %plain ]
    %none = icmp eq i32 %lanes, 0
    %answer = xor i1 %none, %is.any
    %half = insertvalue { i32, i1 } poison, i32 %lanes, 0
    %both = insertvalue { i32, i1 } %half, i1 %answer, 1
    ret { i32, i1 } %both"""

_MATCH_ALL = """
    %everyone = call i32 @kf.warp.ballot(i32 %a, i1 true)
    %agreed = icmp eq i32 %same, %everyone
    %lanes = select i1 %agreed, i32 %same, i32 0
    %half = insertvalue { i32, i1 } poison, i32 %lanes, 0
    %both = insertvalue { i32, i1 } %half, i1 %agreed, 1
    ret { i32, i1 } %both"""

# As on a card, a block's first thread waits for the other blocks, and the rest wait for that thread.
_GRID_SYNC = """
    call i32 @kf.barrier(i32 0)
    %x = call i32 @kf.tid.x()
    %y = call i32 @kf.tid.y()
    %z = call i32 @kf.tid.z()
    %xy = or i32 %x, %y
    %xyz = or i32 %xy, %z
    %is.first = icmp eq i32 %xyz, 0
    br i1 %is.first, label %wait, label %done
wait:
    fence seq_cst
    call void @kf.grid.wait()
    br label %done
done:
    call i32 @kf.barrier(i32 0)
    ret i32 0"""
_DEVICE_RUNTIME = {"cudaCGGetIntrinsicHandle": "ret i64 1", "cudaCGSynchronize": _GRID_SYNC}

_BODIES = {
    **{f"read.ptx.sreg.{name}": f"%r = call i32 @kf.{name}()\nret i32 %r" for name in REGISTERS},
    "read.ptx.sreg.laneid": "%r = call i32 @kf.lane()\nret i32 %r",
    "read.ptx.sreg.warpsize": "ret i32 32",
    "barrier0": "call i32 @kf.barrier(i32 0)\nret void",
    "barrier0.popc": "%vote = icmp ne i32 %a, 0\n%one = zext i1 %vote to i32\n"
    "%count = call i32 @kf.barrier(i32 %one)\nret i32 %count",
    "barrier0.and": _counting("eq", "eq"),
    "barrier0.or": _counting("ne", "ne"),
    "bar.warp.sync": "call void @kf.warp.sync(i32 %a)\nret void",
    # A block runs on one host thread, so that its own fence has only the compiler to hold back.
    "membar.cta": 'fence syncscope("singlethread") seq_cst\nret void',
    **dict.fromkeys(("membar.gl", "membar.sys"), "fence seq_cst\nret void"),
    "shfl.sync.i32": _SHUFFLE,
    "vote.sync": _VOTE,
}


def shuffle(direction: str, mask: Term, value: Term, operand: Term, lanes: Term) -> Term:
    """Shuffle as CUDA C++ does, within groups of `lanes`."""
    mode = mask.like(("idx", "up", "down", "xor").index(direction))
    clamp = ((32 - lanes) << 8) | (0 if direction == "up" else 31)
    both = mask.body.call("{ i32, i1 }", "nvvm.shfl.sync.i32", mask, mode, value, operand, clamp)
    return mask.body.emit("i32", f"extractvalue {both}, 0")


def body(name: str, result: str, parameters: list[str]) -> str | None:
    if name.startswith("nvvm.match."):
        widen = "zext" if parameters[1] == "i32" else "bitcast"
        match = (
            f"%wide = {widen} {parameters[1]} %b to i64\n%same = call i32 @kf.warp.match(i32 %a, i64 %wide)"
        )
        return match + (_MATCH_ALL if ".all." in name else "\nret i32 %same")
    return _BODIES.get(name[5:]) if name.startswith("nvvm.") else _DEVICE_RUNTIME.get(name)
