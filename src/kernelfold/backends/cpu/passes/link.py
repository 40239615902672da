"""From the front end's modules to one scalar function that needs only our primitives and the C library.

define i32 @entry(i8** %result, ...)                     define void @kf.kernel(ptr %slot.0, ...)
  %t = call @llvm.nvvm.read.ptx.sreg.tid.x()     =>        %t = call @kf.tid.x()
  %s = call @__nv_sinf(%x)                                 %s = call @sinf(%x)
"""

import re

from kernelfold.backends.cpu import codegen, host
from kernelfold.backends.cpu.passes import library, simplify
from kernelfold.backends.cpu.passes.simplify import KERNEL, SHARED
from kernelfold.compiler import idioms, llvm
from kernelfold.compiler.abi import SLOT_TYPES, data_slots
from kernelfold.compiler.arithmetic import define_edges
from kernelfold.compiler.ir import ALLOCA_ALIGNMENT, edits, reader
from kernelfold.compiler.ir.reader import Line
from kernelfold.compiler.unit import Unit
from kernelfold.errors import UnsupportedError

_SHARED_ARRAY = re.compile(
    r'^@"([^"]*)" = [a-z_ ]*addrspace\(3\) [a-z_ ]*global (\[.*\]).*?align (\d+).*', re.M
)


def link(unit: Unit, isa: host.Isa, disjoint: bool) -> str:
    """Return an optimised module whose `KERNEL` takes the slots, with all but recursive callees inlined."""
    return optimised(combine(unit, isa, disjoint), unit, isa)


def combine(unit: Unit, isa: host.Isa, disjoint: bool) -> llvm.Module:
    context = llvm.new_context()
    module = without_library(unit, isa, disjoint, context)
    complete(module, unit, isa, context)
    return module


def without_library(unit: Unit, isa: host.Isa, disjoint: bool, context: llvm.Context) -> llvm.Module:
    machine = codegen.machine(isa)
    module = llvm.parse(_kernel(unit, disjoint), machine, context)
    for text in unit.modules:
        module.link_in(llvm.parse(_for_the_host(text), machine, context))
    return module


def complete(module: llvm.Module, unit: Unit, isa: host.Isa, context: llvm.Context) -> None:
    """Define what the library has of the missing functions, and mark all but the kernel for inlining."""
    while definitions := list(filter(None, (_definition(function, unit) for function in module.functions))):
        module.link_in(llvm.parse(library.module(definitions), codegen.machine(isa), context))
    callees = llvm.internalise(module, [KERNEL])
    for callee in callees:
        # Any may hold a barrier, which must not be copied into the two arms of a branch.
        callee.add_function_attribute("convergent")
    llvm.mark_for_inlining(callees)


def optimised(module: llvm.Module, unit: Unit, isa: host.Isa) -> str:
    llvm.optimise(module, codegen.machine(isa, tuned=False), level=2, unroll=True, vectorise=False)
    module = simplify.optimise(module, isa)
    for symbol in module.functions:
        if symbol.is_declaration and not library.is_provided(symbol.name):
            raise UnsupportedError(
                f"{unit.name}: the cpu back end cannot run {library.describe(symbol.name, unit)}"
            )
    return str(module)


def _definition(function: llvm.ValueRef, unit: Unit) -> str | None:
    if not function.is_declaration:
        return None
    result = str(function.global_value_type).split(" (")[0]
    return library.define(
        function.name, result, [str(argument.type) for argument in function.arguments], unit
    )


def _kernel(unit: Unit, disjoint: bool) -> str:
    arrays = data_slots(unit.parameters) if disjoint else []
    slots = [f"{SLOT_TYPES[letter]} %slot.{at}" for at, letter in enumerate(unit.slots)]
    parameters = [slot.replace(" ", " noalias ") if at in arrays else slot for at, slot in enumerate(slots)]
    # Other threads reach the arrays too. Once their addresses are out, LLVM moves no access over a barrier.
    escapes = "".join(f"call void @kf.escape(ptr %slot.{at})\n" for at in arrays)
    return library.module([f"""
        declare i32 @"{unit.entry}"({", ".join(["ptr", *slots])})
        define void @{KERNEL}({", ".join(parameters)}) convergent "no-builtins" "no-jump-tables"="true" {{
            %result = alloca ptr
            {escapes}
            %status = call i32 @"{unit.entry}"({", ".join(["ptr %result", *slots])})
            %raised = icmp sgt i32 %status, {0 if unit.options["debug"] else 2**31 - 1}
            br i1 %raised, label %fail, label %done
        fail:
            call void @kf.fail(i32 %status)
            br label %done
        done:
            ret void
        }}"""])  # fmt: skip


def _for_the_host(text: str) -> str:
    """Give a module one address space, with its shared arrays only declared."""
    text = edits.normalise(define_edges(idioms.recognise_floor_divisions(text), has_ptx=False))
    arrays = [found[1] for found in _SHARED_ARRAY.finditer(text)]
    text = _SHARED_ARRAY.sub(
        lambda found: f'@"{found[1]}" = external global {found[2]}, align {max(int(found[3]), 16)}', text
    )
    for name in arrays:
        plain = re.sub(r"\W", lambda letter: f"_{ord(letter[0]):x}_", name, flags=re.ASCII)
        text = text.replace(f'@"{name}"', f'@"{SHARED}{plain}"')
    text = re.sub(r" addrspace\(\d\)", "", text).replace("addrspacecast", "bitcast")
    text = text.replace('@"vprintf"', '@"kf_print"')
    text = re.sub(r"^(define .*?) (?:noinline|optnone)\b", r"\1", text, flags=re.M)
    text = reader.rewrite(text, _aligned, "alloca .*, align")
    return edits.allocas_first(text)


def _aligned(line: Line) -> list[str]:
    """Later stages align local arrays to a cache line. One that asks for more starts within a larger one."""
    kind, alignment = line.operands[0], int(line.values[-1])
    if alignment <= ALLOCA_ALIGNMENT:
        return []
    room, address, negated, padding = (
        reader.derived(line.result, suffix) for suffix in (".room", ".address", ".negated", ".padding")
    )
    return [
        f"{room} = alloca {{ {kind}, [{alignment} x i8] }}, align 1",
        f"{address} = ptrtoint ptr {room} to i64",
        f"{negated} = sub i64 0, {address}",
        f"{padding} = and i64 {negated}, {alignment - 1}",
        f"{line.result} = getelementptr i8, ptr {room}, i64 {padding}",
    ]
