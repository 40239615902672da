"""From the text that LLVM 7 prints to that of a unit, which has names, and NVVM's intrinsics of one age.

%1 = call i32 asm "mov.u32 $0, %tid.x;", "=r"()        %"v1" = call i32 @"llvm.nvvm.read.ptx.sreg.tid.x"()
%2 = alloca float, i64 4                         =>    %"v2 all" = alloca [4 x float]
                                                       %"v2" = bitcast [4 x float]* %"v2 all" to float*
"""

import itertools
import re

from kernelfold.compiler.ir import reader
from kernelfold.compiler.ir.reader import Line, derived

_STRING = r'"[^"]*"'
_HEAD = re.compile(r'(?m)^(define|declare) (.*?) (@"[^"]*")\((.*)\)(.*)$')
_ASSEMBLY = re.compile(r'\S+ asm (?:sideeffect )?"([^"]*)"')
_REGISTER = re.compile(r"mov\.u32 \$0, (?:%(n?(?:tid|ctaid)\.[xyz]|laneid)|WARP_SZ);")
_SHUFFLE = re.compile(r'"llvm\.nvvm\.shfl\.sync\.(idx|up|down|bfly)\.[if]32"')
_VOTE = re.compile(r'"llvm\.nvvm\.vote\.(all|any|uni|ballot)\.sync"')
#: Later releases of LLVM lack most of these constant expressions.
_CONSTANT = re.compile(
    r"(?<=[ (])((?:add|sub|xor|mul|[su]div|[su]rem|shl|[la]shr"
    r"|and|or|trunc|[sz]ext|select|icmp)(?: [a-z]+)*?) \("
)
_PAIR = "{ i32, i1 }"
_INTRINSICS = {
    "barrier0": ("void", []),
    "shfl.sync.i32": (_PAIR, ["i32"] * 5),
    "vote.sync": (_PAIR, ["i32", "i32", "i1"]),
}


def as_a_unit(module: str) -> str:
    module = _with_names(module)
    module = reader.FUNCTION.sub(lambda function: _with_constants_computed(function[0]), module)
    module = reader.rewrite(module, _call, "call")
    module = reader.rewrite(module, _alloca, "alloca")
    module = reader.rewrite(module, _division, "[su]div", "[su]rem")
    module = reader.rewrite(module, _from_half, "fpto[su]i half")
    module = reader.FUNCTION.sub(lambda function: _with_retries_marked(function[0]), module)
    # LLVM 7 has no word for the kind of debug information that `lineinfo` asks for.
    module = module.replace("emissionKind: ,", "emissionKind: DebugDirectivesOnly,")
    # libNVVM's verifier, which the package does not run, wants this in the data layout.
    module = module.replace("-i64:64:64-f32", "-i64:64:64-i128:128:128-f32", 1)
    # No card clears shared memory.
    module = re.sub(
        r"(?m)^(@\S+ =) private (addrspace\(3\) global .*) zeroinitializer", r"\1 internal \2 undef", module
    )
    return _with_declarations(module)


def _with_names(module: str) -> str:
    """Name all values, blocks and parameters. Drop comments, and the attributes that stand apart."""
    module = re.sub(r"(?m)^; <label>:(\d+):", r"v\1:", module)
    module = re.sub(r"(?m)^(attributes|source_filename) .*", "", module)
    module = re.sub(rf"({_STRING})|\s*;.*| #\d+", lambda found: found[1] or "", module)
    module = reader.canonical(
        re.sub(rf"({_STRING})|%(\d+)\b", lambda found: found[1] or f"%v{found[2]}", module)
    )

    def head(found: re.Match[str]) -> str:
        keyword, result, name, listed, rest = found.groups()
        kinds = [reader.type_first(each)[0] for each in reader.split(listed)]
        parameters = ", ".join(kind if kind == "..." else f'{kind} %"v{at}"' for at, kind in enumerate(kinds))
        return f"{keyword} {result} {name}({parameters}){rest}"

    def labelled(function: re.Match[str]) -> str:
        """The entry block's number follows the parameters'."""
        first, _, body = function[0].partition("\n{\n")
        number = first.count('%"v')
        return function[0] if re.match(r"\S+:", body) else f"{first}\n{{\nv{number}:\n{body}"

    module = reader.FUNCTION.sub(labelled, _HEAD.sub(head, module))
    # The package's names have addresses and counters of this process in them.
    own = re.findall(
        r'(?m)^(?:define (?!ptx_kernel).*? )?(@"[^"]*(?:_\d{9,}|shared_memory_\d|constant)[^"]*")', module
    )
    for number, name in enumerate(dict.fromkeys(own)):
        module = module.replace(name, f'@"private_{number}"')
    return module


def _with_constants_computed(function: str) -> str:
    """Make instructions of the constant expressions, at the function's start."""
    head, label, body = re.split(r"(?<=\n\{\n)(.*\n)", function, maxsplit=1)
    lines: list[str] = []
    # The last one to start has no other inside it.
    while found := [*_CONSTANT.finditer(body)]:
        opcode, start = found[-1][1], found[-1].end()
        depths = itertools.accumulate((letter == "(") - (letter == ")") for letter in body[start:])
        end = start + next(at for at, depth in enumerate(depths) if depth < 0)
        operands = reader.split(body[start:end])
        if len(operands) == 2:
            operands[1] = reader.type_first(operands[1])[1]
        name = f'%"constant.{len(lines)}"'
        lines.append(f"  {name} = {opcode} {', '.join(operands)}\n")
        body = body[: found[-1].start()] + name + body[end + 1 :]
    return "".join([head, label, *lines, body])


def _call(line: Line) -> list[str]:
    result = line.result
    if assembly := _ASSEMBLY.match(line.rest):
        if register := _REGISTER.fullmatch(assembly[1]):
            return [f'{result} = call i32 @"llvm.nvvm.read.ptx.sreg.{register[1] or "warpsize"}"()']
        return ['call void @"llvm.nvvm.barrier0"()'] if assembly[1] == "bar.sync 0;" else []
    call, pair = line.call, derived(result, " pair")
    if call and (vote := _VOTE.fullmatch(call.callee)):
        mode, (mask, predicate) = ("all", "any", "uni", "ballot").index(vote[1]), call.arguments
        return [
            f'{pair} = call {_PAIR} @"llvm.nvvm.vote.sync"({mask}, i32 {mode}, {predicate})',
            f"{result} = extractvalue {_PAIR} {pair}, {int(vote[1] != 'ballot')}",
        ]
    if call and (shuffle := _SHUFFLE.fullmatch(call.callee)):
        mode, (mask, value, *rest) = ("idx", "up", "down", "bfly").index(shuffle[1]), call.arguments
        given, taken = derived(result, " given"), derived(result, " taken")
        operands = ", ".join([mask, f"i32 {mode}", f"i32 {given}", *rest])
        return [
            f"{given} = bitcast {value} to i32",
            f'{pair} = call {_PAIR} @"llvm.nvvm.shfl.sync.i32"({operands})',
            f"{taken} = extractvalue {_PAIR} {pair}, 0",
            f"{result} = bitcast i32 {taken} to {call.result_type}",
        ]
    return []


def _alloca(line: Line) -> list[str]:
    """LLVM keeps in registers only what has no count."""
    kind, *rest = line.operands
    if not (rest and re.fullmatch(r"i\d+ \d+", rest[0])):
        return []
    count, alignment = int(rest[0].split()[1]), "".join(f", {each}" for each in rest[1:])
    if count == 1:
        return [f"{line.result} = alloca {kind}{alignment}"]
    whole, array = derived(line.result, " all"), f"[{count} x {kind}]"
    return [f"{whole} = alloca {array}{alignment}", f"{line.result} = bitcast {array}* {whole} to {kind}*"]


def _division(line: Line) -> list[str]:
    """A card divides by zero and goes on. LLVM would take it never to happen, and a CPU would trap."""
    kind, (dividend, divisor) = reader.type_first(line.rest)[0], line.values
    if not kind.startswith("i") or divisor.removeprefix("-").isdecimal() and int(divisor):
        return []
    is_zero, safe = derived(line.result, " by zero"), derived(line.result, " divisor")
    return [
        f"{is_zero} = icmp eq {kind} {divisor}, 0",
        f"{safe} = select i1 {is_zero}, {kind} 1, {kind} {divisor}",
        f"{line.result} = {line.opcode} {kind} {dividend}, {safe}",
    ]


def _from_half(line: Line) -> list[str]:
    value, _, target = line.rest.rpartition(" to ")
    wide = derived(line.result, " wide")
    return [f"{wide} = fpext {value} to float", f"{line.result} = {line.opcode} float {wide} to {target}"]


def _with_retries_marked(function: str) -> str:
    """Some atomic operations are a load, and a loop that tries to swap. Numba makes both volatile."""
    if " cmpxchg " not in function:
        return function
    cast_from = {line.result: line.names[0] for line in reader.select(function, "bitcast") if line.names}
    phis = {line.result: line.names for line in reader.select(function, "phi")}
    loads = {line.result: line for line in reader.select(function, "load")}
    for swap in reader.select(function, "cmpxchg"):
        pointer, expected = ({name, cast_from.get(name)} for name in swap.values[:2])
        incoming = (loads.get(name) for phi in phis.keys() & expected for name in phis[phi])
        for load in (each for each in incoming if each and each.values[1] in pointer):
            for line in (load, swap):
                function = function.replace(
                    line.text, line.text.replace(f"= {line.opcode} ", f"= {line.opcode} volatile ", 1)
                )
    return function


def _with_declarations(module: str) -> str:
    """Declare the intrinsics that it calls now, and no function that it does not call."""
    module = _HEAD.sub(
        lambda head: head[0] if head[1] == "define" or module.count(head[3]) > 1 else "", module
    )
    lines = []
    for name in dict.fromkeys(re.findall(r'call [^@\n]*@"llvm\.nvvm\.([^"]*)"', module)):
        result, kinds = _INTRINSICS.get(name, ("i32", []))
        if not re.search(rf'(?m)^declare .*@"llvm\.nvvm\.{re.escape(name)}"', module):
            parameters = ", ".join(f'{kind} %"v{at}"' for at, kind in enumerate(kinds))
            lines.append(f'declare {result} @"llvm.nvvm.{name}"({parameters})')
    return "\n".join([module, *lines, ""])
