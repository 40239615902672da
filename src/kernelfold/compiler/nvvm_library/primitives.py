"""The operations that the scalar and the vector path each implement in their own way.

i32 kf.tid.x() and the other registers below
i32 kf.barrier(i32 count)              waits for the block; gives the sum of the counts
void kf.grid.wait()                    one thread of each block calls it, and waits for the other blocks'
i32 kf.warp.shuffle(i32 mask, i32 value, i32 lane)
i32 kf.warp.ballot(i32 mask, i1 vote)
i32 kf.warp.match(i32 mask, i64 value) the lanes that hold the same value
void kf.warp.sync(i32 mask)
i32 kf.warp.active()
void kf.fail(i32 status)               records this thread's failure
void kf.escape(ptr)                    tells LLVM that other threads have this address
"""

#: Each register has its least value, and one more than the greatest.
REGISTERS = {
    **{f"tid.{axis}": (0, 1024) for axis in "xyz"},
    **{f"ntid.{axis}": (1, 1025) for axis in "xyz"},
    **{f"ctaid.{axis}": (0, 2**31 - 1 if axis == "x" else 65535) for axis in "xyz"},
    **{f"nctaid.{axis}": (1, 2**31 if axis == "x" else 65536) for axis in "xyz"},
    "shared.bytes": (0, 1 << 20),
    "lane": (0, 32),
}
PURE = "nounwind willreturn nosync nofree speculatable memory(none)"

#: LLVM has intrinsics for these, but no library gives their exact result, and no two give the same.
INEXACT = (
    "exp", "exp2", "exp10", "log", "log2", "log10", "pow", "sin", "cos", "tan",
    "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh",
)  # fmt: skip
#: The functions of the C library. With an "f" at the end they take floats.
C_MATH = {
    *INEXACT,
    "acosh", "asinh", "atanh", "cbrt", "erf", "erfc", "expm1", "log1p", "hypot", "lgamma", "tgamma", "fmod",
    "remainder", "nextafter", "logb", "ilogb", "fdim", "scalbn", "j0", "j1", "jn", "y0", "y1", "yn",
}  # fmt: skip


def register_range(name: str) -> tuple[int, int]:
    """Return a register's least value and one more than its greatest. LLVM spells 2³¹ as a negative i32."""
    least, beyond = REGISTERS[name]
    return least, beyond - (beyond >> 31 << 32)
