"""The build-time half of the compiler: from a unit to IR that runs whole blocks, lacking only inputs."""

import re

from kernelfold.backends.cpu import codegen, grid, host, library, link, passes, scalar, vector
from kernelfold.backends.cpu.ir import Function, Value
from kernelfold.backends.cpu.parse import parse_function
from kernelfold.compiler import abi, llvm
from kernelfold.compiler.abi import data_slots
from kernelfold.compiler.store import Artifact
from kernelfold.compiler.unit import Unit
from kernelfold.errors import LaunchError, UnsupportedError

#: What a fiber's stack holds besides local arrays. The odd lines put their tops in different cache sets.
_SCALAR_STACK = (256 << 10) + 5 * 64
_VECTOR_STACK = (1024 << 10) + 17 * 64


def prepare(
    unit: Unit, isa: host.Isa, lanes: dict[str, int] | None, disjoint: bool, vectorise: bool
) -> Artifact:
    """`lanes` says how many a block fills along each axis, unless it is a single row."""
    disjoint = disjoint and not unit.may_alias
    function, rest = _take_kernel(unit, link.link(unit, isa, disjoint))
    passes.drop_hints(function)
    passes.pass_registers(function)
    declared, shared = passes.place_shared_arrays(function, rest)
    if declared > abi.MOST_STATIC_SHARED:
        raise LaunchError(
            f"{unit.name} has {declared} bytes of static shared memory, and a GPU allows "
            f"{abi.MOST_STATIC_SHARED}; use dynamic shared memory for more"
        )
    if isa.fma:
        passes.fuse_multiplications(function)
    unaliased = data_slots(unit.parameters) if disjoint and not _communicates(function) else []
    local = sum(inst.detail + 64 for inst in function if inst.op == "alloca")
    local += -local % 128

    result: vector.Vectorised | vector.Refusal = vector.Refusal("it was asked for")
    if vectorise and any(map(library.is_c_math, re.findall(r"(?m)^  .*call .*@(\w+)\(", rest))):
        result = vector.Refusal(
            "a recursive function would get other bits from a math function than the rest"
        )
    elif vectorise:
        result = vector.vectorise(function, isa, lanes, bool(unit.options["fastmath"]))
    if isinstance(result, vector.Refusal):
        waits = function.calls("kf_barrier", "kf.warp.")
        stack = _SCALAR_STACK + local if waits else 0
        schedule = grid.Schedule(1, "x", stack, bool(function.calls("kf.warp.")), unaliased)
        scalar.lower_warp_operations(function)
        path, body, helpers, cold = "scalar", function.text(), "", ""
    else:
        stack = _VECTOR_STACK + local * result.lanes if function.calls("kf_barrier") else 0
        schedule = grid.Schedule(result.lanes, result.axis, stack, False, unaliased)
        path, body, helpers, cold = "vector", result.body, result.declarations, result.cold

    machine = codegen.machine(isa)
    text = "\n".join([rest, grid.around(body, unit.slots, schedule), helpers, grid.NO_UNROLLING])
    module = llvm.parse(scalar.lower_powers(text) if path == "scalar" else text, machine)
    module.verify()
    llvm.optimise(module, machine, level=2, unroll=False, vectorise=False)
    bitcode = module.as_bitcode()
    metadata = {
        "path": path,
        "why": result.why,
        "shared": shared,
        "declared_shared": declared,
        "split": len(bitcode),
        "lanes": schedule.lanes,
        "axis": schedule.axis,
        "stack": stack,
        "prints": "@kf_print" in rest,
    }
    return Artifact(bitcode + _compile_cold(cold, machine), metadata)


def _take_kernel(unit: Unit, module: str) -> tuple[Function, str]:
    """Return the kernel, and the rest of the module without the primitives."""
    found = re.search(rf"(?ms)^define [^\n]*@{link.KERNEL}\(.*?\{{\n(.*?)^}}", module)
    assert found
    slots = {
        f"%slot.{at}": Value(abi.SLOT_TYPES[letter], f"%slot.{at}") for at, letter in enumerate(unit.slots)
    }
    rest = module[: found.start()] + module[found.end() :]
    rest = re.sub(r"(?m)^(declare .*@kf\.|target |source_filename).*", "", rest)
    if re.search(r"(?m)^  .*@kf\.", rest):
        raise UnsupportedError(
            f"{unit.name}: the cpu back end cannot run a recursive function that uses the thread's position, "
            "shared memory or a barrier; pass it what it needs as arguments"
        )
    return parse_function(found[1], slots), rest


def _communicates(function: Function) -> bool:
    """Whether a thread may rightly see what another wrote during the launch."""
    users = function.users()
    return any(
        inst.calls("kf_barrier", "kf.warp.sync")
        or inst.op == "other"
        or (inst.op in ("atomicrmw", "cmpxchg") and users[inst])
        for inst in function
    )


def _compile_cold(text: str, machine: llvm.TargetMachine) -> bytes:
    """Functions that folding cannot improve are compiled once, here."""
    if not text:
        return b""
    module = llvm.parse(text, machine)
    module.verify()
    llvm.run_passes(module, machine, "sroa", "instruction_combine")
    return machine.emit_object(module)
