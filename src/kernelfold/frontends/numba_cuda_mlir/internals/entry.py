"""Giving the kernel a unit's arguments and status.

    define ptx_kernel void @k(i8* %base, i8* %data, i64 %offset, i64 %n, i64 %stride)
      cmpxchg i32* @error_code, i32 0, i32 2

becomes

    define i32 @k(i8** %result, i8* %slot.0, …, i64 %slot.6)
      %data = %slot.4,  %offset = 0,  %n = %slot.5,  %stride = %slot.6 / itemsize
      store i32 2, i32* %status

The package passes every stride at run time. Those of a contiguous array follow here from its shape.
"""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from numba_cuda_mlir.array_storage import ArrayStorageLayout

from kernelfold.compiler import abi
from kernelfold.compiler.ir import Value, reader
from kernelfold.compiler.ir.reader import Line
from kernelfold.errors import UnsupportedError
from kernelfold.frontends.common import signatures
from kernelfold.frontends.common.package import Package, Types

#: By the package's code for each, with the messages that programs may expect of it.
EXCEPTIONS: dict[str, list[Any]] = {
    str(code): ["builtins", name, [message], None]
    for code, (name, message) in enumerate(
        [
            ("AssertionError", "Kernel assertion failed"),
            ("IndexError", "Index out of bounds in kernel"),
            ("ValueError", "Invalid value in kernel"),
            ("RuntimeError", "Runtime error in kernel"),
            ("ZeroDivisionError", "Division by zero in kernel"),
        ],
        start=1,
    )
}

_KERNEL = re.compile(r'(?ms)^define ptx_kernel void @"([^"]*)"\(([^\n]*)\)([^\n]*)\n\{\n([^\n]*)\n(.*?)^\}')
_ERROR_CODE = '@"__numba_cuda_mlir_error_code"'
#: The start of an instruction that reports an error.
FAILURE = rf"cmpxchg i32\* {_ERROR_CODE}, i32"
_AS_A_KERNEL = re.compile(rf'(?m)^(@"llvm\.used"|{_ERROR_CODE}|!nvvm\.annotations|!\d+ = !\{{void \().*\n')


def as_entry(module: str, package: Package, kinds: Types, is_debugging: bool) -> tuple[str, str]:
    """Return the module, and the name of its entry."""
    module = _AS_A_KERNEL.sub("", module)
    kernel = _KERNEL.search(module)
    assert kernel, "the front end defined no kernel"
    name, listed, attributes, label, body = kernel.groups()
    arguments = _Arguments(package, [Value(*reader.type_first(each)) for each in reader.split(listed)])
    for kind in kinds:
        arguments.add(kind)
    lines = arguments.lines
    if is_debugging:
        lines += ['%"status" = alloca i32', 'store i32 0, i32* %"status"']
        body = reader.rewrite(body, _keep_error, FAILURE)
    numbers = itertools.count()

    def leave(line: Line) -> list[str]:
        status = f'%"status.{next(numbers)}"'
        return (
            [f'{status} = load i32, i32* %"status"', f"ret i32 {status}"] if is_debugging else ["ret i32 0"]
        )

    head = f'define i32 @"{name}"({", ".join(map(str, arguments.slots))}){attributes}'
    entry = "\n".join(
        [head, "{", label, *(f"  {line}" for line in lines), reader.rewrite(body, leave, "ret") + "}"]
    )
    # What is left is in a recursive function, which has no way to pass an error on.
    rest = 'call void asm sideeffect "trap;", ""()' if is_debugging else ""
    return re.sub(rf"\S+ = {FAILURE}.*", rest, module.replace(kernel[0], entry)), name


def _keep_error(line: Line) -> list[str]:
    """A thread goes on after a callee's error, and its first one counts."""
    before, is_first, kept = (
        reader.derived(line.result, suffix) for suffix in (" before", " first", " kept")
    )
    return [
        f'{before} = load i32, i32* %"status"',
        f"{is_first} = icmp eq i32 {before}, 0",
        f"{kept} = select i1 {is_first}, {line.operands[2]}, i32 {before}",
        f'store i32 {kept}, i32* %"status"',
    ]


class _Arguments:
    """Computes the kernel's own parameters from a unit's slots."""

    def __init__(self, package: Package, wanted: list[Value]) -> None:
        self._package = package
        self._wanted: Iterator[Value] = iter(wanted)
        self.slots = [Value("i8**", '%"result"')]
        self.lines: list[str] = []

    def add(self, kind: Any) -> None:
        parameter = signatures.parameter(self._package, kind)
        if parameter.kind == "tuple":
            for member in kind:
                self.add(member)
            return
        types = [abi.SLOT_TYPES[letter].replace("ptr", "i8*") for letter in parameter.slots]
        slots = [Value(type, f'%"slot.{at}"') for at, type in enumerate(types, len(self.slots) - 1)]
        self.slots += slots
        if parameter.kind == "array":
            self._array(kind, slots[4], slots[5 : 5 + kind.ndim], slots[5 + kind.ndim :])
        elif len(slots) == 2:
            wanted = next(self._wanted)
            half = self._emit(wanted.type, f"insertvalue {wanted.type} undef, {slots[0]}, 0")
            self.lines.append(f"{wanted.text} = insertvalue {half}, {slots[1]}, 1")
        elif parameter.kind != "nothing":
            self._give(slots[0])
        elif kind != self._package.types.none:
            raise UnsupportedError(f"a kernel of numba-cuda-mlir cannot take an argument of the type {kind}")

    def _array(self, kind: Any, data: Value, shape: list[Value], strides: list[Value]) -> None:
        layout = ArrayStorageLayout(kind)
        if kind.layout in "CF":
            stride = Value("i64", str(layout.itemsize // layout.unit_bytes))
            for axis in range(kind.ndim)[:: -1 if kind.layout == "C" else 1]:
                strides[axis], stride = stride, self._emit("i64", f"mul {stride}, {shape[axis].text}")
        else:
            strides = [self._emit("i64", f"sdiv exact {stride}, {layout.unit_bytes}") for stride in strides]
        for value in (data, data, Value("i64", "0"), *shape, *strides):
            self._give(value)

    def _give(self, value: Value) -> None:
        wanted = next(self._wanted)
        self.lines.append(
            f"{wanted.text} = {'trunc' if wanted.type == 'i1' else 'bitcast'} {value} to {wanted.type}"
        )

    def _emit(self, type: str, text: str) -> Value:
        value = Value(type, f'%"argument.{len(self.lines)}"')
        self.lines.append(f"{value.text} = {text}")
        return value
