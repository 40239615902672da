"""numba-cuda or numba-cuda-mlir, once it has been imported.

The second holds a copy of the first's host code and types, so that their modules have the same members.
"""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from kernelfold.compiler.markers import Purpose
from kernelfold.compiler.roles import ForeignKernel, KernelSpec, Target
from kernelfold.compiler.unit import KernelOptions, LinkedCode

#: A Python function.
Source = Callable[..., Any]
#: Numba's types, one for each argument.
Types = tuple[Any, ...]


class Declaration(NamedTuple):
    """What `cuda.jit` has been told of a function."""

    options: dict[str, Any]
    signatures: list[Any]
    #: Whether it takes only one list of types.
    is_specialized: bool


class Lowered(NamedTuple):
    """The parts of a `Unit` that only the package's compiler knows."""

    modules: list[str]
    entry: str
    links: list[LinkedCode]
    options: KernelOptions
    exceptions: dict[str, list[Any]]
    is_cooperative: bool
    #: The global device arrays whose addresses are in the code.
    captured: dict[object, object]
    #: Whether the code depends on nothing but the source and the types.
    is_pure: bool


class Package(ABC):
    #: The class of its stock dispatchers.
    Dispatcher: type
    #: Its `memory_management.nrt`, if kernels' allocations are counted there.
    nrt: Any = None
    #: Whether it has another type for an array whose elements are not aligned.
    types_alignment = False

    def __init__(self, public: str, root: str) -> None:
        """Programs import the module `public`, and the host code is in `root`."""

        def module(name: str) -> Any:
            return importlib.import_module(f"{root}.{name}")  # noqa: TID251

        self.cuda: Any = importlib.import_module(public)  # noqa: TID251
        self.api, self.config, self.errors = module("api"), module("core.config"), module("errors")
        self.driver, self.devices = module("cudadrv.driver"), module("cudadrv.devices")
        self.devicearray, self.dummyarray = module("cudadrv.devicearray"), module("cudadrv.dummyarray")
        self.nvvm = module("cudadrv.nvvm")
        self.nvrtc, self.LinkableCode = module("cudadrv.nvrtc"), module("cudadrv.linkable_code").LinkableCode
        self.types, self.typeof = module("types"), module("typing.typeof").typeof
        self.numpy_support, self.sigutils = module("np.numpy_support"), module("core.sigutils")
        self.typeinfer, self.serialize = module("core.typeinfer"), module("serialize")
        self.PerformanceWarning = module("core.errors").NumbaPerformanceWarning
        self.compiler_lock = module("core.compiler_lock").global_compiler_lock
        #: As they are before kernelfold takes the package over.
        self.stock_jit, self.stock_as_cuda_array = self.cuda.jit, self.api.as_cuda_array

    def replace_jit(self, jit: Callable[..., Any]) -> None:
        self.cuda.jit = jit

    @abstractmethod
    def declare(self, signature: Any, /, *positional: Any, **options: Any) -> Callable[[Source], Declaration]:
        """Take the arguments of `cuda.jit`, less any function, and raise what that would for bad ones."""

    @abstractmethod
    def new_dispatcher(self, function: Source, options: Mapping[str, Any]) -> Any:
        """Return what the stock `cuda.jit` makes of a function, with nothing compiled."""

    @abstractmethod
    def compile_callee(self, dispatcher: Any, arguments: Types, result: Any) -> None:
        """Compile a declared signature of a device function."""

    @abstractmethod
    def resolve(self, spec: KernelSpec, given: Types) -> Types:
        """Return the types to compile for, given those of a launch's arguments."""

    @abstractmethod
    def targeting(self, target: Target, marked_for: Purpose | None) -> AbstractContextManager[object]:
        """Have its compiler work for this target, which need not be a GPU that is here."""

    @abstractmethod
    def lower(self, function: Source, spec: KernelSpec, kinds: Types, target: Target) -> Lowered:
        """`function` is the kernel's, or one that calls it."""

    @abstractmethod
    def forget(self, holder: Any) -> None:
        """Drop what it has compiled of one of its own dispatchers, overloads or intrinsics."""

    @abstractmethod
    def stock_cubin(self, dispatcher: Any, kinds: Types, target: Target) -> tuple[str, bytes]:
        """Return the symbol and the code that it would make by itself."""

    @abstractmethod
    def stock_kernel(self, dispatcher: Any, kinds: Types) -> ForeignKernel: ...
