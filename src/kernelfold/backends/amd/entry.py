"""The kernel that calls the front end's function, and the special registers, folded or not."""

from kernelfold.backends.amd.support import SPECIAL_REGISTERS
from kernelfold.backends.gpu import ir
from kernelfold.compiler import abi
from kernelfold.compiler.abi import Dim3
from kernelfold.compiler.roles import Folding
from kernelfold.compiler.unit import Unit

#: The first ROCm that HIP's bindings work with reads this version, and all later ones do.
CODE_OBJECT_VERSION = 500
MODULE_FLAGS = f"""!llvm.module.flags = !{{!0}}
!0 = !{{i32 1, !"amdhsa_code_object_version", i32 {CODE_OBJECT_VERSION}}}"""


def kernel_module(unit: Unit, folding: Folding, symbol: str) -> str:
    constants = dict(folding.constants)
    parameters, lines, arguments = [], [], ["ptr %result"]
    for slot, letter in enumerate(unit.slots):
        kind = abi.SLOT_TYPES[letter]
        parameters.append(f"{'ptr addrspace(1)' if kind == 'ptr' else kind} %given{slot}")
        if kind == "ptr":
            lines.append(f"%slot{slot} = addrspacecast {parameters[-1]} to ptr")
        elif slot in constants:
            lines.append(f"%slot{slot} = {abi.constant(kind, constants[slot])}")
        else:
            lines.append(f"%slot{slot} = bitcast {parameters[-1]} to {kind}")
        arguments.append(f"{kind} %slot{slot}")
    # As for hipcc, and on NVIDIA: without launch bounds, a kernel has to serve the largest block.
    declared = unit.options["launch_bounds"] or abi.MOST_THREADS
    most = folding.bounds or (declared if isinstance(declared, int) else declared[0])
    debug = bool(unit.options["debug"])
    return "\n".join(
        [
            f'declare i32 @"{unit.entry}"({", ".join(argument.split()[0] for argument in arguments)})',
            f'define protected amdgpu_kernel void @"{symbol}"({", ".join(parameters)}) #0 {{',
            "%own = alloca ptr, addrspace(5)",
            "%result = addrspacecast ptr addrspace(5) %own to ptr",
            *lines,
            f'%status = call i32 @"{unit.entry}"({", ".join(arguments)})',
            "call void @kernelfold_record(i32 %status)" if debug else "",
            "ret void\n}",
            f'attributes #0 = {{ "amdgpu-flat-work-group-size"="1,{most}"',
            '  "uniform-work-group-size"="true" }',
            ir.fault_recorder("nvvm.read.ptx.sreg.", 'syncscope("agent")') if debug else "",
            *_special_registers(folding),
            MODULE_FLAGS,
        ]
    )


def _special_registers(folding: Folding) -> list[str]:
    """The hidden arguments start with the grid's sizes in 32 bits, and then the block's in 16."""
    tid, ntid, ctaid, nctaid = SPECIAL_REGISTERS
    threads, blocks = (folding.block, folding.grid) if folding.index_ranges else (None, None)
    bodies = {}
    for at, axis in enumerate("xyz"):
        bodies[tid + axis] = _index(f"workitem.id.{axis}", threads, at)
        bodies[ctaid + axis] = _index(f"workgroup.id.{axis}", blocks, at)
        bodies[ntid + axis] = _size(12 + 2 * at, "i16", folding.block, at)
        bodies[nctaid + axis] = _size(4 * at, "i32", folding.grid, at)
    return [f"define i32 @{name}() {{\n{body}\n}}" for name, body in bodies.items()]


def _index(intrinsic: str, sizes: Dim3 | None, at: int) -> str:
    if sizes and sizes[at] == 1:
        return "ret i32 0"
    known = f"range(i32 0, {sizes[at]}) " if sizes else ""
    return f"%index = call {known}i32 @llvm.amdgcn.{intrinsic}()\nret i32 %index"


def _size(offset: int, kind: str, sizes: Dim3 | None, at: int) -> str:
    if sizes:
        return f"ret i32 {sizes[at]}"
    return (
        "%hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()\n"
        f"%field = getelementptr inbounds i8, ptr addrspace(4) %hidden, i64 {offset}\n"
        f"%stored = load {kind}, ptr addrspace(4) %field\n"
        f"%size = {'bitcast' if kind == 'i32' else 'zext'} {kind} %stored to i32\nret i32 %size"
    )
