"""What could be folded in an overload's launches, by name, as read from their packed slots."""

import math
import struct
from collections.abc import Mapping

from kernelfold.backends.base import Launch
from kernelfold.compiler.abi import slot_offsets, slot_ranges
from kernelfold.compiler.pipeline import Pipeline
from kernelfold.compiler.roles import Folding, KernelSpec
from kernelfold.environment import Settings

#: No argument can have these names.
GRID, BLOCK = LAUNCH_SIZES = "grid size", "block size"
_UNSIGNED = str.maketrans("bhiqfd", "BHIQIQ")

#: For each name, this has a launch size or the bits of an argument's slots.
Values = Mapping[str, tuple[int, ...]]
#: These are the items of such a mapping.
Combination = tuple[tuple[str, tuple[int, ...]], ...]


class Foldables:
    """Numbers, tuples, arrays' shapes and strides, and the launch's sizes, as far as the switches allow."""

    def __init__(self, spec: KernelSpec, pipeline: Pipeline, settings: Settings) -> None:
        unit = pipeline.unit
        self._letters = unit.slots
        #: This format of `struct` reads each slot's bits.
        self.unsigned = unit.slots.translate(_UNSIGNED)
        self._with_sizes, self._with_ranges = settings.fold_dimensions, settings.index_ranges
        self._with_bounds = settings.launch_bounds and pipeline.compiler.has_launch_bounds
        self.switches = settings.fold_arguments, self._with_sizes, self._with_ranges, self._with_bounds
        self._slots: dict[str, list[int]] = {}
        #: These arguments are arrays, or hold one.
        self.arrays: set[str] = set()
        # The parameters of `*arguments` have no names of their own.
        for name, parameter, slots in zip(
            spec.argument_names, unit.parameters, slot_ranges(unit.parameters), strict=False
        ):
            numbers = [slot for slot in slots if unit.slots[slot] != "P"]
            if numbers and settings.fold_arguments:
                self._slots[name] = numbers
            if parameter.holds_array:
                self.arrays.add(name)
        self.arguments = list(self._slots)

    def values(self, launch: Launch, packed: bytes) -> dict[str, tuple[int, ...]]:
        bits = struct.unpack(self.unsigned, packed)
        found = {name: tuple([bits[slot] for slot in slots]) for name, slots in self._slots.items()}
        if self._with_sizes:
            found |= {GRID: launch.grid, BLOCK: launch.block}
        return found

    def folding(self, values: Values) -> Folding:
        """Return what `jit` mode would fold for these values, so that both share the stored cache."""
        constants = [
            constant
            for name, slots in self._slots.items()
            if name in values
            for constant in zip(slots, values[name], strict=True)
        ]
        grid, block = (_dim3(values[name]) if name in values else None for name in LAUNCH_SIZES)
        bounds = math.prod(block) if block and self._with_bounds else None
        return Folding(tuple(constants), grid, block, bounds, self._with_ranges)

    def mask(self, values: Values) -> tuple[int, int]:
        """Return which bits of the packed slots these values fix, and those bits, each as one integer."""
        offsets, mask, bits = slot_offsets(self._letters), 0, 0
        for slot, value in self.folding(values).constants:
            mask |= (1 << 8 * struct.calcsize(self._letters[slot])) - 1 << 8 * offsets[slot]
            bits |= value << 8 * offsets[slot]
        return mask, bits

    def spell(self, values: Values) -> dict[str, str]:
        """Return the values as a user would write them."""
        spelt = {}
        for name, bits in values.items():
            numbers = list(bits)
            for at, slot in enumerate(self._slots.get(name, ())):
                (numbers[at],) = struct.unpack(
                    self._letters[slot], struct.pack(self.unsigned[slot], bits[at])
                )
            text = str(numbers[0] if len(numbers) == 1 else tuple(numbers))
            spelt[name] = "(its shape)" if name in self.arrays else text
        return spelt


def _dim3(sizes: tuple[int, ...]) -> tuple[int, int, int]:
    x, y, z = sizes
    return x, y, z
