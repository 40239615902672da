"""What instructions do to memory, and whether other threads can see it."""

from kernelfold.backends.cpu import host
from kernelfold.backends.cpu.passes.placement import PARAMETERS
from kernelfold.backends.cpu.passes.rounding import ESTIMATES
from kernelfold.compiler import ir
from kernelfold.compiler.ir import Function, Instruction, Value
from kernelfold.compiler.nvvm_library.primitives import C_MATH


def is_c_math(name: str) -> bool:
    return (name in C_MATH or name[:-1] in C_MATH) and bool(host.address_of(name))


def is_pure(instruction: Instruction) -> bool:
    if instruction.op == "call":
        is_function = instruction.calls("llvm.", *ESTIMATES) or is_c_math(instruction.detail)
        return is_function and instruction.type != "void"
    return instruction.op in ir.ELEMENTWISE or instruction.op in ("extractvalue", "insertvalue")


def is_recomputable(instruction: Instruction) -> bool:
    """Whether it may run anywhere, and gives the same each time."""
    return instruction.op in ir.ELEMENTWISE - ir.DIVISIONS - {"freeze"}


def root(pointer: Value) -> Value:
    while isinstance(pointer, Instruction) and pointer.op == "gep":
        pointer = pointer.operands[0]
    return pointer


def is_private(pointer: Value) -> bool:
    """Whether it is known to point into shared or local memory, which no other host thread touches."""
    base = root(pointer)
    is_local = base is PARAMETERS["frame"] or (isinstance(base, Instruction) and base.op == "alloca")
    return is_local or base is PARAMETERS["worker"]


def communicates(function: Function) -> bool:
    """Whether a thread may rightly see what one of another block wrote during the launch."""
    users = function.users()
    return any(
        inst.op == "other"
        or (inst.op in ("atomicrmw", "cmpxchg") and users[inst] and not is_private(inst.operands[0]))
        for inst in function
    )


def shows_order(function: Function) -> bool:
    """Whether it has an atomic operation that rounds, that overwrites, or whose result it uses."""
    users = function.users()
    atomics = (inst for inst in function if inst.op in ("atomicrmw", "cmpxchg"))
    return any(users[inst] or inst.detail in ("fadd", "fsub", "xchg", None) for inst in atomics)
