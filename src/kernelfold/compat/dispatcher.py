"""`cuda.jit`, making our kernels with the manners of Numba's."""

import functools
import math
import pickle
import types
from collections.abc import Callable
from typing import Any

import numpy as np
from cuda.core._utils.cuda_utils import CUDAError

from kernelfold.backends.base import Launch
from kernelfold.compat import advisories, driver, numba_arrays, passing
from kernelfold.compat.kernels import NumbaKernel
from kernelfold.errors import LaunchError
from kernelfold.frontends.common import signatures
from kernelfold.frontends.common.bytecode import references
from kernelfold.frontends.common.compilation import compiling_for
from kernelfold.frontends.common.package import Declaration, Package
from kernelfold.protocol.specialize import WITHOUT_SIZES
from kernelfold.runtime import session
from kernelfold.user_code import is_users

_SMALLEST_FULL_GRID = 128


def jit_of(package: Package, kind: type["Dispatcher"], is_eager: bool) -> Callable[..., Any]:
    """If it `is_eager`, a signature is compiled where it is declared."""

    @functools.wraps(package.stock_jit)
    def jit(func_or_sig: Any = None, *positional: Any, **options: Any) -> Any:
        is_bare = func_or_sig is not None and not (
            isinstance(func_or_sig, list) or package.sigutils.is_signature(func_or_sig)
        )
        declare = package.declare(None if is_bare else func_or_sig, *positional, **options)

        def define(function: Any) -> Dispatcher:
            kernel = _define(package, kind, declare, function)
            if is_eager:
                kernel.compile_declared()
            return kernel

        return define(func_or_sig) if is_bare else define

    return jit


def _define(
    package: Package, kind: type["Dispatcher"], declare: Callable[[Any], Declaration], function: Any
) -> "Dispatcher":
    # Numba's own helpers jit the user's jitted functions again.
    function = getattr(function, "py_func", function)
    if not isinstance(function, types.FunctionType):
        raise TypeError(f"The decorated object is not a function (got type {type(function)}).")
    options, declared, specialized = declare(function)
    results = (package.sigutils.normalize_signature(each)[1] for each in declared)
    if not options.get("device") and any(result not in (None, package.types.void) for result in results):
        raise TypeError("CUDA kernel must have void return type.")
    options = options | {"extensions": list(options.get("extensions") or ())}
    kernel = kind(_frozen(function) if declared else function, declared, (), options)
    kernel.specialized, kernel._as_written = specialized, function
    if function.__name__ == "kernel" and not is_users(function):
        # Keep the time of a transpose, or of an assignment to an array, apart from the user's `kernel`.
        kernel.__name__ = function.__qualname__.partition(".")[0].strip("_")
    return kernel


def _frozen(function: types.FunctionType) -> types.FunctionType:
    """Return the function with its globals as they are now. Numba would compile it here and now."""
    scope, read = function.__globals__, references(function.__code__).globals
    cells = function.__closure__ or ()
    try:
        closure = tuple(types.CellType(_copied(cell.cell_contents)) for cell in cells)
    except ValueError:
        return function
    if function.__name__ in read or not read <= scope.keys() | function.__builtins__.keys():  # type: ignore[attr-defined]
        # It is recursive, and its own name has yet to be bound.
        return function
    now = scope | {name: _copied(scope[name]) for name in read & scope.keys()}
    copy = types.FunctionType(function.__code__, now, function.__name__, function.__defaults__, closure)
    functools.update_wrapper(copy, function)
    return copy


def _copied(value: Any) -> Any:
    is_dense = type(value) is np.ndarray and value.flags.forc
    return value.copy("K") if is_dense else value


class _RefusedLaunch(LaunchError, CUDAError):
    """Programs catch what the driver would raise."""


class Dispatcher(NumbaKernel):
    _is_numbas, _BOUND = True, numba_arrays.BOUND
    #: Whether it takes only one list of types.
    specialized = False
    #: The function with its live globals, where `py_func` has those of the time of its definition.
    _as_written: Any = None

    def recompile(self) -> None:
        """The next launch sees the globals as they are now."""
        if self._as_written and self._spec.declared:
            self.py_func = _frozen(self._as_written)
            self._frontend.spec = self._spec._replace(function=self.py_func)
        self._forget_answers()
        self.specializations.clear()
        self._forget_code()

    def _forget_answers(self) -> None:
        self._introspection.forget()

    @property
    def extensions(self) -> Any:
        """The caller may add one, which only a new launcher would heed."""
        self._launchers.clear()
        return self._spec.options.get("extensions", [])

    def compile(self, signature: Any) -> Any:
        """The code is compiled at its first launch."""
        kinds = tuple(self._frontend.package.sigutils.normalize_signature(signature)[0])
        if self._spec.declared and kinds not in self.overloads:
            raise RuntimeError("Compilation disabled")
        return self._introspection.of(kinds)

    def compile_device(self, args: tuple[Any, ...], return_type: Any = None) -> Any:
        return self._frontend.dispatcher().compile_device(args, return_type)

    def compile_declared(self) -> None:
        """Raise now what the front end has against the declared signatures."""
        target, package = session.target(), self._frontend.package
        for declared in self._spec.declared:
            kinds = tuple(package.sigutils.normalize_signature(declared)[0])
            if self._spec.options.get("device"):
                with compiling_for(package, target):
                    self._frontend.dispatcher()
            else:
                self._frontend.compile(signatures.exactly(kinds), target, {})

    def disable_compile(self, val: bool = True) -> None:
        declared = tuple(self.nopython_signatures) if val else ()
        self._frontend.spec = self._spec._replace(declared=declared)

    def enable_caching(self) -> None:
        """Builds are always kept."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        raise ValueError(self._frontend.package.errors.missing_launch_config_msg)

    def __reduce__(self) -> tuple[Any, ...]:
        spec, serialize = self._spec, self._frontend.package.serialize
        parts = spec.function, spec.declared, self._folded_names(), spec.options
        return _unpickle, (type(self), serialize.dumps(parts))

    def _folded_names(self) -> list[str]:
        names = [self._spec.argument_names[position] for position in self._spec.specialized]
        return names if self._spec.folds_sizes else [*names, WITHOUT_SIZES]

    def _launcher(self, configuration: Any) -> Callable[..., None]:
        if not isinstance(configuration, tuple) or len(configuration) not in (2, 3, 4):
            raise ValueError("must specify at least the griddim and blockdim")
        return self.configure(*configuration)

    def configure(
        self, griddim: Any, blockdim: Any, stream: Any = 0, sharedmem: int = 0
    ) -> Callable[..., None]:
        package = self._frontend.package
        griddim, blockdim = package.errors.normalize_kernel_dimensions(griddim, blockdim)
        if self._spec.options.get("device"):
            raise RuntimeError(f"Cannot compile a device function as a kernel: {self.__name__}")
        try:
            launch = self._configure((griddim, blockdim, driver.stream_for(stream), sharedmem))
        except LaunchError as error:
            raise _RefusedLaunch(f"{error} (CUDA_ERROR_INVALID_VALUE)") from None
        if self._spec.options.get("extensions"):
            configured = self._partial(self._launch_extended, stream, launch)
        else:
            configured = self._partial(self._launch, launch)
        # These are the attributes of Numba's `kernel[blocks, threads]`.
        vars(configured).update(
            dispatcher=self, griddim=griddim, blockdim=blockdim, stream=stream, sharedmem=sharedmem
        )
        # A copy is configured afresh, so that it does not carry a copy of a profile's timeline.
        vars(configured)["__reduce_ex__"] = lambda protocol: (
            self.configure,
            (griddim, blockdim, stream, sharedmem),
        )
        blocks = math.prod(griddim)
        if blocks < _SMALLEST_FULL_GRID:
            message = f"Grid size {blocks} will likely result in GPU under-utilization due to low occupancy."
            advisories.advise(package, "CUDA_LOW_OCCUPANCY_WARNINGS", message)
        return configured

    def _passing(self, launch: Launch) -> passing.NumbaPassing:
        return passing.NumbaPassing(self._frontend, launch.stream)

    def _launch_extended(self, stream: Any, launch: Launch, *arguments: Any) -> None:
        afterwards: list[Callable[[], object]] = []
        self._launch(launch, *[passing.extended(self, each, stream, afterwards) for each in arguments])
        for call in afterwards:
            call()

    def forall(self, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Callable[..., None]:
        if ntasks < 0:
            raise ValueError(f"Can't create ForAll with negative task count: {ntasks}")
        return super().forall(ntasks, tpb, stream, sharedmem)

    def specialize(self, *arguments: Any) -> "Dispatcher":
        """This is Numba's sense of the word: it returns a kernel for only the types of these arguments."""
        if self.specialized:
            raise RuntimeError("Dispatcher already specialized")
        kinds = tuple(map(self._frontend.package.typeof, arguments))
        if kinds not in self.specializations:
            self.specializations[kinds] = type(self)(
                self.py_func, [kinds], self._folded_names(), dict(self._spec.options)
            )
            self.specializations[kinds].specialized = True
        return self.specializations[kinds]

    @functools.cached_property
    def specializations(self) -> dict[tuple[Any, ...], "Dispatcher"]:
        return {}


def _unpickle(kind: type[Dispatcher], data: bytes) -> Dispatcher:
    return kind(*pickle.loads(data))
