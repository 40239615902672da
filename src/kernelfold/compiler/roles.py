"""The roles that the pipeline calls on, a front end and a compiler, and what it tells them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from types import FunctionType
from typing import Any, Literal, NamedTuple, Protocol

from kernelfold.compiler.abi import MOST_THREADS, Dim3, Parameter
from kernelfold.compiler.markers import Purpose
from kernelfold.compiler.store import Artifact
from kernelfold.compiler.tiling import Tiling
from kernelfold.compiler.unit import Unit
from kernelfold.errors import UsageError
from kernelfold.protocol.remap import Remap
from kernelfold.protocol.report import CodeMetrics

#: Describes a value's type without a compiler, as in ("array", dtype, dimensions, layout).
ArgumentType = tuple[Hashable, ...]
Signature = tuple[ArgumentType, ...]
#: Some of a launch's arguments, by their position.
ArgumentValues = Mapping[int, object]


class Target(NamedTuple):
    machine: str
    arch: str

    @property
    def has_async_copy(self) -> bool:
        return self.machine == "nvidia" and int(self.arch.removeprefix("sm_").rstrip("af")) >= 80


class Folding(NamedTuple):
    """What one binary takes for granted."""

    #: Each is an index into `Unit.slots`, and the value's bits. Folded slots are still passed.
    constants: tuple[tuple[int, int], ...] = ()
    grid: Dim3 | None = None
    block: Dim3 | None = None
    #: Launch bounds: the most threads that a block has.
    bounds: int | None = None
    #: Whether a GPU's compiler is told that each index is below its folded size.
    index_ranges: bool = True
    #: `Pipeline` turns this into another unit, so that no compiler sees it. The sizes above are the launch's.
    tiling: Tiling | None = None


NOTHING_FOLDED = Folding()


class LaunchClass(NamedTuple):
    """The launches that one version of a kernel's code serves, generic or folded. A GPU has one class."""

    #: A block of several rows fills this many lanes along x and y. It is None for a single row.
    lanes: tuple[int, int] | None = None
    #: Whether no two of the arrays overlap.
    disjoint: bool = False


ANY_LAUNCH = LaunchClass()


class KernelSpec(NamedTuple):
    """What the user said of a kernel or a device function."""

    function: FunctionType
    name: str
    argument_names: tuple[str, ...]
    #: The positions of the arguments that `specialize` names.
    specialized: tuple[int, ...]
    #: The user declared these signatures, in the front end's notation.
    declared: tuple[object, ...]
    options: Mapping[str, Any]
    #: Whether `jit` mode folds the sizes of its launches, with the bounds that follow from them.
    folds_sizes: bool = True
    #: Whether it folds the shapes of all arrays, besides those that are `specialized`.
    folds_shapes: bool = False
    remap: Remap | None = None

    @property
    def folds_anything(self) -> bool:
        return bool(self.specialized or self.remap) or self.folds_sizes or self.folds_shapes

    @property
    def most_threads(self) -> int:
        bounds = self.options.get("launch_bounds") or MOST_THREADS
        return min(bounds if isinstance(bounds, int) else bounds[0], MOST_THREADS)


#: Which ways a launch copies a host array.
Transfer = Literal["In", "Out", "InOut"]


class HostValue(Exception):
    """An argument is, or holds, an array that is not on the device yet."""


class Frontend(Hashable, Protocol):
    """Turns one kernel's source into units. `key` imports no compiler, which a built program never needs."""

    spec: KernelSpec

    def key(self, signature: Signature, has_lines: bool = False) -> str:
        """Return a digest of all that decides the unit but the target, as far as `Unit.is_covered`.

        If it `has_lines`, it also changes when the source moves.
        """

    def is_current(self, unit: Unit, is_built: bool) -> bool:
        """Whether the `packages` of a unit that was kept are still as they were."""

    def parameters(self, signature: Signature) -> tuple[Parameter, ...]:
        """Return how the unit will take its arguments, without compiling it."""

    def compile(self, signature: Signature, target: Target, closed: ArgumentValues) -> Unit:
        """The arguments in `closed`, which hold no array, become constants of the source."""

    def compile_marked(self, signature: Signature, target: Target, purpose: Purpose) -> Unit:
        """Compile with `markers`. No later unit may inherit them."""

    def compile_stock(self, signature: Signature, closed: ArgumentValues, may_cache: bool) -> "ForeignKernel":
        """Compile and load the kernel as it would be without kernelfold, on the current NVIDIA device."""

    def stock_cubin(self, signature: Signature, target: Target) -> tuple[str, bytes]:
        """Return the symbol and the code of that kernel, for a card that need not be here."""

    def type_of(self, value: object) -> ArgumentType:
        """Type an argument of a kind that the runtime does not know. May raise `HostValue`."""

    def unwrap(self, value: object) -> tuple[object, Transfer]:
        """Return an argument without its transfer hint, and that hint."""


class ForeignKernel(Protocol):
    """A kernel that another runtime has compiled and loaded on an NVIDIA device, and will launch."""

    name: str
    symbol: str
    cubin: bytes
    #: Its CUkernel.
    handle: int

    def launch(
        self,
        configuration: tuple[Dim3, Dim3, int, int],
        arguments: tuple[object, ...],
        queue: Callable[[Callable[[], None]], None],
    ) -> None:
        """`queue` gets only the driver's call, so that the Python is not kernel time."""


class Compiler(ABC):
    """Turns a unit into machine code in two stages. It needs no hardware, and making one loads no library."""

    target: Target
    #: All that decides the output but the input: the tools, our own code and the target's features.
    identity: str
    #: Names the tools that the front end uses too, and so a unit depends on.
    toolkit = ""
    #: Whether `Folding.bounds` changes anything here.
    has_launch_bounds = True
    #: Whether folded code is sure to compute the bits that generic code does.
    keeps_bits = False

    @abstractmethod
    def tool_versions(self) -> dict[str, str]:
        """Load the compiler's libraries and name them, or raise KernelfoldError if they cannot compile."""

    def classify(self, block: Dim3, disjoint: bool) -> LaunchClass:
        return ANY_LAUNCH

    @abstractmethod
    def prepare(self, unit: Unit, launch_class: LaunchClass) -> Artifact:
        """Do the work that does not depend on folding. The build step keeps the result."""

    def prepare_rewritten(self, unit: Unit, block: Dim3, original: Artifact) -> Artifact:
        """Prepare a rewrite of the kernel that was prepared as `original`, for another block."""
        return self.prepare(unit, ANY_LAUNCH)

    @abstractmethod
    def compile(self, unit: Unit, prepared: Artifact, folding: Folding, symbol: str) -> Artifact:
        """Return machine code whose kernel is named `symbol`."""

    @abstractmethod
    def listing(self, unit: Unit, prepared: Artifact, folding: Folding, symbol: str) -> str:
        """Return the assembly of the code that `compile` makes."""

    def ptx(self, unit: Unit, prepared: Artifact, folding: Folding, symbol: str) -> str:
        raise UsageError(f"{self.target.arch} has no PTX")

    @abstractmethod
    def metrics(self, code: Artifact, symbol: str) -> CodeMetrics: ...
