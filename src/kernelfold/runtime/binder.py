"""From a launch's arguments to the bytes that a kernel is passed.

Each overload gets a function of its own, as straight-line Python. For an array and a folded number it is:

    def bind(launch, arguments):
        [v0, v1] = arguments
        kind0, sizes0, slots0, extent0 = v0._bound
        if not (kind0 == c0): return MISS
        if not (type(v1) is int and -2**63 <= v1 < 2**63 or …): return MISS
        return (launch.grid, launch.block, pack_watched(v1)), pack(slots0, v1)
"""

import functools
import itertools
import struct
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any

import numpy as np

from kernelfold.backends.base import Launch
from kernelfold.compiler.abi import Parameter, shape_slots, slot_ranges, slots_of
from kernelfold.compiler.roles import ArgumentType, HostValue, KernelSpec, Signature
from kernelfold.errors import UsageError
from kernelfold.extents import are_disjoint
from kernelfold.runtime.argument_types import INT64, Arguments, classes_of

#: Gives all that the choice of a version may depend on, and the packed slots. For arguments of other types it
#: gives `MISS`, or raises one of `MISMATCHES`.
Bind = Callable[[Launch, Arguments], tuple[Hashable, bytes]]
MISS, MISMATCHES = (None, b""), (AttributeError, ValueError, HostValue)


class Binder:
    """Packs the arguments of one overload into its slots."""

    def __init__(self, spec: KernelSpec, signature: Signature, parameters: tuple[Parameter, ...]) -> None:
        self._spec, self._signature, self.parameters = spec, signature, parameters
        self.slots = slots_of(parameters)
        #: What `specialize` asks for, whether or not this run folds it: the arguments, and their slots.
        self.specialized = [
            at
            for at, parameter in enumerate(parameters[: len(spec.argument_names)])
            if at in spec.specialized or (spec.folds_shapes and parameter.holds_array)
        ]
        shapes = shape_slots(parameters) if spec.folds_shapes else []
        self.specialized_slots = sorted({*self.slots_to_fold(spec.specialized), *shapes})

    def slots_to_fold(self, positions: Iterable[int]) -> list[int]:
        spec, parameters = self._spec, self.parameters
        ranges, slots = slot_ranges(parameters), []
        for position in positions:
            if parameters[position].kind in ("record", "pointer"):
                raise UsageError(
                    f"{spec.name}: the argument {spec.argument_names[position]!r} is passed by "
                    "address and cannot be folded; take it out of `specialize`, or pass a tuple"
                )
            slots += [slot for slot in ranges[position] if self.slots[slot] != "P"]
        return slots

    @functools.cached_property
    def packed(self) -> Callable[[Arguments], bytes]:
        """This does not check the arguments' types."""
        source = _Source("_bound", None)
        source.unpack("arguments", self._signature, self.parameters)
        return source.function("arguments", source.packing("pack", source.fields))

    def bind(
        self, watched: Collection[int], watches_overlap: bool, attribute: str, type_of: Callable[[Any], Any]
    ) -> Bind:
        """`attribute` is where an array has its `geometry.Bound`."""
        source = _Source(attribute, type_of)
        source.unpack("arguments", self._signature, self.parameters)
        key = ["launch.grid", "launch.block"]
        if watches_overlap and len(source.arrays) > 1:
            extents = ", ".join(f"extent{number}" for number in source.arrays)
            key.append(f"{source.constant(are_disjoint)}([{extents}])")
        key += [
            f"sizes{number}" for number, slots in source.arrays.items() if any(s in watched for s in slots)
        ]
        # Packed values compare by their bits, which tells 0.0 from -0.0 and matches a NaN with itself.
        if numbers := [field for slot, field in source.numbers.items() if slot in watched]:
            key.append(source.packing("pack_watched", numbers))
        return source.function(
            "launch, arguments", f"({', '.join(key)}), {source.packing('pack', source.fields)}"
        )


#: A format of `struct`, and the expression that fills it.
_Field = tuple[str, str]


class _Source:
    """The text of one function, and its globals. With a `type_of`, it checks the arguments' types."""

    def __init__(self, attribute: str, type_of: Callable[[Any], ArgumentType] | None) -> None:
        self._attribute, self._type_of = attribute, type_of
        self._lines: list[str] = []
        self._globals: dict[str, Any] = {"MISS": MISS}
        self._values, self._slot = itertools.count(), 0
        self.fields: list[_Field] = []
        #: By slot.
        self.numbers: dict[int, _Field] = {}
        #: The slots of each array or record, by the number in its variables' names.
        self.arrays: dict[int, range] = {}

    def constant(self, value: object) -> str:
        name = f"c{len(self._globals)}"
        self._globals[name] = value
        return name

    def packing(self, name: str, fields: list[_Field]) -> str:
        self._globals[name] = struct.Struct("".join(letters for letters, _ in fields)).pack
        return f"{name}({', '.join(value for _, value in fields)})"

    def function(self, parameters: str, result: str) -> Any:
        body = "\n    ".join([*self._lines, f"return {result}"])
        exec(compile(f"def bind({parameters}):\n    {body}", "<kernelfold's binder>", "exec"), self._globals)
        return self._globals.pop("bind")

    def unpack(self, value: str, kinds: Iterable[Any], parameters: tuple[Parameter, ...]) -> None:
        numbers = [next(self._values) for _ in parameters]
        self._lines.append(f"[{', '.join(f'v{number}' for number in numbers)}] = {value}")
        for number, kind, parameter in zip(numbers, kinds, parameters, strict=True):
            self._add(number, kind, parameter)

    def _add(self, number: int, kind: ArgumentType, parameter: Parameter) -> None:
        value = f"v{number}"
        if parameter.kind in ("array", "record"):
            self._lines.append(
                f"kind{number}, sizes{number}, slots{number}, extent{number} = {value}.{self._attribute}"
            )
            self._require(f"kind{number} == {self.constant(kind)}")
            self.arrays[number] = range(self._slot, self._slot + len(parameter.slots))
            self._slot += len(parameter.slots)
            self.fields.append((f"0P{struct.calcsize(parameter.slots)}s", f"slots{number}"))
        elif parameter.kind == "tuple":
            self._require(f"type({value}) is {self.constant(kind[1])}")
            self.unpack(value, kind[2:], parameter.members)
        else:
            self._require(self._has_type(value, kind))
            for field in zip(parameter.slots, self._slot_values(value, kind, parameter), strict=True):
                self.numbers[self._slot] = field
                self.fields.append(field)
                self._slot += 1

    def _require(self, condition: str) -> None:
        if self._type_of:
            self._lines.append(f"if not ({condition}): return MISS")

    def _has_type(self, value: str, kind: ArgumentType) -> str:
        """The first tests are shortcuts of the last."""
        tests = [f"type({value}) is int and -2**63 <= {value} < 2**63"] if kind == INT64 else []
        tests.append(f"type({value}) in {self.constant(classes_of(kind))}")
        return " or ".join([*tests, f"{self.constant(self._type_of)}({value}) == {self.constant(kind)}"])

    def _slot_values(self, value: str, kind: ArgumentType | None, parameter: Parameter) -> list[str]:
        match parameter.kind, parameter.dtype:
            case "enum", _:
                return self._slot_values(f"{value}.value", None, parameter.members[0])
            case "tuple", _:
                # It is an enumeration's value, so the enumeration's class has settled its types.
                members = enumerate(parameter.members)
                return [
                    slot for at, each in members for slot in self._slot_values(f"{value}[{at}]", None, each)
                ]
            case "pointer", _:
                return [f"int({value})"]
            case "nothing", _:
                return ["0"]
            case _, "float32" | "float64":
                return [value]
            case _, "complex64" | "complex128":
                return [f"{value}.real", f"{value}.imag"]
            case _, name if "int" in name and kind == ("scalar", np.dtype(name)):
                return [value]
        return [f"{self.constant(_converter(parameter.dtype))}({value})"]


def _converter(name: str) -> Callable[[Any], int]:
    """Return what gives the slot of a number that is passed as this dtype."""
    if name == "bool":
        return bool
    if name == "time":
        return lambda value: int(value.view(np.int64))
    if name == "bfloat16":
        import ml_dtypes

        return lambda value: int(np.array(value, ml_dtypes.bfloat16).view(np.uint16))
    if name == "float16":
        return lambda value: int(np.float16(value).view(np.uint16))
    # A signature may narrow an integer. It wraps, as in Numba.
    span = 1 << 8 * np.dtype(name).itemsize
    least = 0 if name.startswith("u") else -span // 2
    return lambda value: (int(value) - least) % span + least
