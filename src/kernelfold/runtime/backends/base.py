"""The roles that a back end fills: a compiler, which needs no hardware, and a device."""

import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from kernelfold.runtime.store import Artifact

if TYPE_CHECKING:
    from kernelfold.runtime.unit import Unit

Dim3 = tuple[int, int, int]


class Target(NamedTuple):
    machine: str
    arch: str


class Folding(NamedTuple):
    """What one binary takes for granted. With nothing set, it is the generic one."""

    #: (index into `Unit.slots`, the value's bits as an unsigned integer). Folded slots are still passed.
    constants: tuple[tuple[int, int], ...] = ()
    grid: Dim3 | None = None
    block: Dim3 | None = None
    #: Launch bounds: the most threads that a block has.
    bounds: int | None = None
    #: Whether a GPU's compiler is told that each index is below its folded size.
    index_ranges: bool = True


class Launch(NamedTuple):
    grid: Dim3
    block: Dim3
    #: As the user gave it: 0, or an object that the device understands.
    stream: Any
    shared_bytes: int


#: Takes a launch, its start and its duration (ns), and perhaps a dict of counts. A device may call it late,
#: but by the end of `synchronize`.
Recorder = Callable[..., None]
#: Takes a launch and its slots, packed with their natural alignment.
Program = Callable[[Launch, bytes], None]


class Compiler(ABC):
    """Two stages. Making one imports no compiler library, which a run may never need."""

    target: Target
    #: All that decides the output but the input: versions of the tools and our code, the target's features.
    identity: str
    #: Whether `Folding.bounds` changes anything here.
    has_launch_bounds = True

    @abstractmethod
    def tool_versions(self) -> dict[str, str]:
        """Load the compiler's libraries and name them. Raises KernelfoldError if they cannot compile."""

    def flavour(self, block: Dim3, disjoint: bool) -> str:
        """Which of several generic versions serves a launch, given whether its arrays are disjoint."""
        return ""

    def prepare(self, unit: "Unit", flavour: str) -> Artifact:
        """The work that does not depend on folding, done at build time."""
        return Artifact(b"", {})

    @abstractmethod
    def compile(self, unit: "Unit", prepared: Artifact, folding: Folding, symbol: str) -> Artifact:
        """Machine code whose kernel is named `symbol`."""

    @abstractmethod
    def metrics(self, binary: Artifact, symbol: str) -> dict[str, Any]:
        """Registers, SpillBytes, SharedBytes, Instructions and CodeBytes, with `reasons` for any None."""


class Memory(Protocol):
    """An allocation, freed when the last reference goes."""

    address: int


class Device(ABC):
    name: str
    compiler: Compiler
    #: Whether the host can read and write the device's addresses.
    host_memory = False
    #: If it counts events itself, its `Counters`.
    counters: Any = None
    #: Hears of whatever makes a time doubtful.
    notify: Callable[[str], None] = staticmethod(print)

    def driver_versions(self) -> dict[str, str]:
        return {}

    @abstractmethod
    def allocate(self, size: int) -> Memory: ...

    @abstractmethod
    def copy(self, destination: int, source: int, size: int, direction: str, stream: Any) -> None:
        """Direction is "to_device", "to_host" or "on_device". Host memory may be reused on return."""

    @abstractmethod
    def adopt(self, interface: dict[str, Any], stream: Any) -> None:
        """Make ready to use the memory of a `__cuda_array_interface__`, or refuse it.

        What is queued on `stream` from now on comes after its owner's work. None stands for every stream.
        """

    @abstractmethod
    def load(self, unit: "Unit", binary: Artifact, symbol: str, record: Recorder) -> Program: ...

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def stream(self) -> Any:
        """A new stream, with a `synchronize` method."""

    @abstractmethod
    def flush_cache(self) -> None:
        """Push earlier data out of the last-level cache."""

    def measuring(self) -> contextlib.AbstractContextManager[None]:
        """Keep the host's delay out of the times of the launches made inside, at some cost to the host."""
        return contextlib.nullcontext()

    def time_queued(self, call: Callable[[], object], stream: Any) -> float:
        """The seconds of the work that `call` queues on a stream, by the clock that times launches."""
        return self.time_on_host(call)

    def time_on_host(self, call: Callable[[], object]) -> float:
        start = time.perf_counter()
        call()
        self.synchronize()
        return time.perf_counter() - start

    def load_stock(self, dispatcher: Callable[[], Any], record: Recorder) -> Callable[..., None] | None:
        """For `numba` mode, where stock Numba can launch: a function of a `Launch` and the arguments.

        `dispatcher()` gives the `cuda.jit` kernel and its argument types. This compiles and loads it.
        """
        return None
