"""Lowering `//`, `%`, `range` and compare-and-swap to forms that later passes can follow.

The package spells the first three as arithmetic without branches, which MLIR then folds beyond recognition.
Here they are calls of the functions of `compiler.idioms`. No result changes.
"""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

from numba_cuda_mlir._mlir import ir
from numba_cuda_mlir._mlir.dialects import arith, func, llvm, memref, scf
from numba_cuda_mlir.lowering import cuda as cuda_lowering
from numba_cuda_mlir.lowering import math as math_lowering
from numba_cuda_mlir.lowering_utilities import (
    IterResult,
    RangeObject,
    convert,
    get_conversion_signedness,
    get_or_insert_function,
    index_of,
    memref_to_llvm_ptr,
    try_extract_constant,
)

from kernelfold.compiler.idioms import CALLED_QUOTIENT, CALLED_REMAINDER, CALLED_TRIP_COUNT
from kernelfold.compiler.ir import reader
from kernelfold.frontends.common.compilation import under_way

#: These serve where no pass takes the calls over. A divisor of 0 has no defined result, and must not trap.
_DEFINITIONS = f"""
define internal i64 @"{CALLED_REMAINDER}"(i64 %"x", i64 %"d") alwaysinline
{{
start:
  %"above" = add i64 %"d", 1
  %"is.trivial" = icmp ult i64 %"above", 2
  %"divisor" = select i1 %"is.trivial", i64 1, i64 %"d"
  %"rest" = srem i64 %"x", %"divisor"
  %"signs" = xor i64 %"rest", %"divisor"
  %"differ" = icmp slt i64 %"signs", 0
  %"is.uneven" = icmp ne i64 %"rest", 0
  %"is.short" = and i1 %"differ", %"is.uneven"
  %"more" = select i1 %"is.short", i64 %"divisor", i64 0
  %"result" = add i64 %"rest", %"more"
  ret i64 %"result"
}}

define internal i64 @"{CALLED_QUOTIENT}"(i64 %"x", i64 %"d") alwaysinline
{{
start:
  %"is.zero" = icmp eq i64 %"d", 0
  %"divisor" = select i1 %"is.zero", i64 1, i64 %"d"
  %"truncated" = sdiv i64 %"x", %"divisor"
  %"whole" = mul i64 %"truncated", %"divisor"
  %"is.uneven" = icmp ne i64 %"whole", %"x"
  %"signs" = xor i64 %"x", %"divisor"
  %"differ" = icmp slt i64 %"signs", 0
  %"is.high" = and i1 %"differ", %"is.uneven"
  %"less" = sext i1 %"is.high" to i64
  %"floored" = add i64 %"truncated", %"less"
  %"result" = select i1 %"is.zero", i64 0, i64 %"floored"
  ret i64 %"result"
}}

define internal i64 @"{CALLED_TRIP_COUNT}"(i64 %"start", i64 %"stop", i64 %"step") alwaysinline
{{
entry:
  %"rises" = icmp sgt i64 %"step", 0
  %"up" = sub i64 %"stop", %"start"
  %"down" = sub i64 %"start", %"stop"
  %"span" = select i1 %"rises", i64 %"up", i64 %"down"
  %"negated" = sub i64 0, %"step"
  %"stride" = select i1 %"rises", i64 %"step", i64 %"negated"
  %"inner" = sub i64 %"span", 1
  %"further" = udiv i64 %"inner", %"stride"
  %"is.endless" = icmp uge i64 %"further", {2**63 - 1}
  %"all" = add i64 %"further", 1
  %"some" = select i1 %"is.endless", i64 {2**63 - 1}, i64 %"all"
  %"is.empty" = icmp eq i64 %"span", 0
  %"count" = select i1 %"is.empty", i64 0, i64 %"some"
  ret i64 %"count"
}}
"""

_Predicate = arith.CmpIPredicate
#: A stack of the lowerings that are under way. None stands for one that is not ours.
_lowering: list[Any] = [None]


@contextlib.contextmanager
def in_force(lower: Any) -> Iterator[None]:
    _lowering.append(lower)
    try:
        yield
    finally:
        _lowering.pop()


def with_definitions(module: str) -> str:
    for definition in reader.FUNCTION.findall(_DEFINITIONS):
        name = re.findall('@"[^"]*"', definition)[0]
        module = re.sub(rf"(?m)^declare i64 {name}.*", definition, module)
    return module


def install() -> None:
    for owner, name, ours in (
        (math_lowering, "_int_floordiv", functools.partial(_divide, CALLED_QUOTIENT)),
        (math_lowering, "_int_mod", functools.partial(_divide, CALLED_REMAINDER)),
        (RangeObject, "get_iterator", _iterate),
        (cuda_lowering, "cuda_atomic_cas_cg", _compare_and_swap),
    ):
        setattr(owner, name, _where_ours(ours, getattr(owner, name)))


def _where_ours(ours: Callable[..., Any], usual: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments: ours(usual, *arguments) if _lowering[-1] else usual(*arguments)


def call(lower: Any, name: str, *arguments: Any, result: Any = None) -> Any:
    results = [result] if result else []
    kind = ir.FunctionType.get([argument.type for argument in arguments], results)
    get_or_insert_function(name, kind, lower.mlir_gpu_module)
    return func.call(results, name, list(arguments))


def long(value: Any, is_signed: bool = True) -> Any:
    """Return a Python integer, or one of MLIR's, as an i64."""
    kind = ir.IntegerType.get_signless(64)
    return (
        convert(value, kind, signed=is_signed)
        if isinstance(value, ir.Value)
        else arith.constant(kind, int(value))
    )


def _divide(name: str, usual: Callable[..., Any], is_signed: bool, x: Any, y: Any) -> Any:
    if is_signed and str(x.type) == "i64":
        return call(_lowering[-1], name, x, y, result=x.type)
    return usual(is_signed, x, y)


def _iterate(usual: Callable[..., Any], span: Any, lower: Any) -> Any:
    iterator = usual(span, lower)
    if not span._signed:
        return iterator
    start, stop, step, unit_step = span.start, span.stop, span.step, _unit_step(span)
    if not unit_step:
        start, stop, step = map(long, (start, stop, step))
        memref.store(_trip_count(lower, start, stop, step), iterator._count_memref, [index_of(0)])
    with lower.alloca_insertion_point():
        variable = memref.alloca(ir.MemRefType.get([1], start.type), [], [])
    memref.store(start, variable, [index_of(0)])

    def advance() -> IterResult:
        """As Numba's own iterator does, it advances in a branch of its own."""
        value, left = memref.load(variable, [index_of(0)]), iterator.count
        if unit_step:
            is_valid = arith.cmpi(_Predicate.slt if unit_step > 0 else _Predicate.sgt, value, stop)
        else:
            is_valid = arith.cmpi(_Predicate.sgt, left, long(0))
        with ir.InsertionPoint(scf.IfOp(is_valid).then_block):
            memref.store(arith.addi(value, step), variable, [index_of(0)])
            memref.store(arith.subi(left, long(1)), iterator._count_memref, [index_of(0)])
            scf.yield_([])
        return IterResult(convert(value, span.start.type), is_valid)

    iterator.next = advance
    return iterator


def _unit_step(span: Any) -> int:
    """Return the step if it is known to be 1 or -1, with which the variable cannot wrap. Else return 0."""
    # The range is a structure, into which the step was the last but one to be inserted.
    owner = span._value.owner
    if getattr(owner, "name", "") != "llvm.insertvalue":
        return 0
    step = try_extract_constant(owner.operands[0].owner.operands[1])
    return step if step in (1, -1) else 0


def _trip_count(lower: Any, start: Any, stop: Any, step: Any) -> Any:
    """The optimiser takes a range whose span overflows for an empty one, and so a GPU traps on those."""
    rises = arith.cmpi(_Predicate.sgt, step, long(0))
    falls = arith.cmpi(_Predicate.slt, step, long(0))
    has_any = arith.select(
        rises,
        arith.cmpi(_Predicate.slt, start, stop),
        arith.andi(falls, arith.cmpi(_Predicate.sgt, start, stop)),
    )
    end = arith.select(has_any, stop, start)
    compilation = under_way()
    if compilation and compilation.target.machine != "cpu":
        low, high = arith.select(rises, start, end), arith.select(rises, end, start)
        overflows = arith.andi(
            arith.cmpi(_Predicate.slt, low, long(0)),
            arith.cmpi(_Predicate.slt, arith.subi(high, low), long(0)),
        )
        with ir.InsertionPoint(scf.IfOp(overflows).then_block):
            llvm.inline_asm(None, [], "trap;", "", has_side_effects=True)
            scf.yield_([])
    return call(
        lower,
        CALLED_TRIP_COUNT,
        start,
        end,
        arith.select(arith.ori(rises, falls), step, long(1)),
        result=start.type,
    )


def _compare_and_swap(
    usual: Callable[..., None], lower: Any, target: Any, array: Any, indices: Any, *values: Any
) -> None:
    """The package writes a loop round it, which would read as a spin, and its first load as a race."""
    kind = array.type.element_type
    if not isinstance(kind, ir.IntegerType):
        return usual(lower, target, array, indices, *values)
    old, new = (
        convert(
            lower.load_var(each),
            kind,
            signed=get_conversion_signedness(lower.typeof(each.name), lower.typeof(target.name)),
        )
        for each in values
    )
    relaxed = llvm.AtomicOrdering.monotonic
    outcome = llvm.cmpxchg(
        memref_to_llvm_ptr(array, list(map(index_of, indices))), old, new, relaxed, relaxed
    )
    return lower.store_var(target, llvm.extractvalue(kind, outcome, [0]))
