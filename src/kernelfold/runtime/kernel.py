"""A kernel, and the path of a launch from `kernel[blocks, threads](...)` to the overload for its types."""

import functools
import inspect
import math
import operator
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from types import FunctionType
from typing import Any

from kernelfold.backends.base import Launch
from kernelfold.compiler.abi import LARGEST_BLOCK, LARGEST_GRID, Dim3
from kernelfold.compiler.roles import Frontend, KernelSpec, Signature
from kernelfold.errors import CannotRemap, KernelCrash, LaunchError, UsageError
from kernelfold.protocol.remap import Remap
from kernelfold.protocol.specialize import SHAPES, SIZE_WORDS, WITHOUT_SIZES
from kernelfold.runtime import hooks, session
from kernelfold.runtime.argument_types import Arguments, type_of
from kernelfold.runtime.binder import MISMATCHES, MISS, Bind
from kernelfold.runtime.code_cache import Entry
from kernelfold.runtime.overload import Overload
from kernelfold.runtime.passing import Passing
from kernelfold.user_code import users_frame

_MOST_LAUNCHERS = 256
_NO_OVERLOAD: tuple[Bind, dict[Hashable, Entry]] = (lambda launch, arguments: MISS, {})

defined: "weakref.WeakSet[Kernel]" = weakref.WeakSet()
#: These hear of each new kernel or device function.
on_definition: "list[Callable[[Kernel], None]]" = []


def describe(
    function: FunctionType,
    declared: Sequence[object],
    specialize: str | Iterable[str],
    options: dict[str, Any],
) -> KernelSpec:
    bounds = options.get("launch_bounds")
    if isinstance(bounds, tuple) and len(bounds) > 3:
        raise LaunchError(
            f"{function.__name__}: Got {len(bounds)} launch bounds: {bounds}; give at most three"
        )
    names = tuple(inspect.signature(function).parameters)
    positions, wanted = set(), [specialize] if isinstance(specialize, str) else list(specialize)
    for name in (each for each in wanted if each not in SIZE_WORDS):
        if name not in names:
            raise UsageError(
                f"{function.__code__.co_filename}: {function.__name__} has no argument {name!r} to "
                f"specialize; choose from {', '.join(names)}"
            )
        positions.add(names.index(name))
    return KernelSpec(
        function,
        function.__name__,
        names,
        tuple(sorted(positions)),
        tuple(declared),
        options,
        WITHOUT_SIZES not in wanted,
    )


class Kernel:
    """A kernel or a device function, of any front end."""

    #: The arrays that it takes with no conversion have their `geometry.Bound` in this attribute.
    _BOUND = "_bound"

    def __init__(self, frontend: Frontend) -> None:
        self._frontend, function = frontend, frontend.spec.function
        functools.update_wrapper(self, function, updated=())
        # The function's attributes are copied, but hide none of ours.
        self.__dict__ = vars(function) | vars(self)
        self._argument_type = ("function", self)
        self._overloads: dict[Signature, Overload] = {}
        self._launchers: dict[Any, Callable[..., None]] = {}
        #: An inline cache: the binder and the shortcuts of the overload that was launched last.
        self._latest = _NO_OVERLOAD
        defined.add(self)
        for observer in on_definition:
            observer(self)

    @property
    def _spec(self) -> KernelSpec:
        return self._frontend.spec

    @property
    def __name__(self) -> str:
        return self._spec.name

    @__name__.setter
    def __name__(self, name: str) -> None:
        self._frontend.spec = self._spec._replace(name=name)

    def __repr__(self) -> str:
        return f"<kernelfold kernel {self.__name__}>"

    def __call__(self, *arguments: Any) -> None:
        raise LaunchError(
            f"{self.__name__} needs a launch configuration: {self.__name__}[blocks, threads](…)"
        )

    def __getitem__(self, configuration: Any) -> Callable[..., None]:
        try:
            return self._launchers[configuration]
        except KeyError:
            if len(self._launchers) > _MOST_LAUNCHERS:
                self._launchers.clear()
            launcher = self._launchers[configuration] = self._launcher(configuration)
            return launcher
        except TypeError:
            return self._launcher(configuration)

    def _launcher(self, configuration: Any) -> Callable[..., None]:
        return self._partial(self._launch, self._configure(configuration))

    def _partial(self, call: Callable[..., None], *first: Any) -> Callable[..., None]:
        """Under a profile, its time counts as launching."""
        if timeline := session.current().timeline:
            return functools.partial(timeline.launch, self.__name__, call, *first)
        return functools.partial(call, *first)

    def forall(self, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Callable[..., None]:
        """Return a launch with at least one thread for each task."""
        threads = tpb or session.current().device.block_for(self._spec.name, ntasks, self._spec.most_threads)
        return self[-(-ntasks // threads), threads, stream, sharedmem] if ntasks else lambda *arguments: None

    def _configure(self, configuration: Any) -> Launch:
        if self._spec.options.get("device"):
            raise LaunchError(f"{self.__name__} is a device function, which only a kernel can call")
        if not isinstance(configuration, tuple) or not 2 <= len(configuration) <= 4:
            raise LaunchError(f"{self.__name__}: must specify at least the griddim and blockdim")
        grid, block, stream, shared_bytes = (*configuration, 0, 0)[:4]
        grid = self._dimensions("griddim", grid, LARGEST_GRID)
        block = self._dimensions("blockdim", block, LARGEST_BLOCK)
        if math.prod(block) > self._spec.most_threads:
            raise LaunchError(
                f"{self.__name__}: a block of {math.prod(block)} threads is over the limit of "
                f"{self._spec.most_threads}"
            )
        if shared_bytes < 0:
            raise LaunchError(f"{self.__name__}: dynamic shared memory cannot be {shared_bytes} bytes")
        return Launch(grid, block, stream or 0, operator.index(shared_bytes))

    def _dimensions(self, name: str, given: Any, largest: Dim3) -> Dim3:
        sizes = list(given) if isinstance(given, tuple | list) else [given]
        if not 1 <= len(sizes) <= 3:
            raise LaunchError(
                f"{self.__name__}: {name} must be a sequence of 1, 2 or 3 integers, got {sizes}"
            )
        if not all(hasattr(size, "__index__") for size in sizes):
            raise LaunchError(f"{self.__name__}: {name} must be a sequence of integers, got {sizes}")
        x, y, z = map(operator.index, [*sizes, 1, 1][:3])
        if not all(1 <= size <= most for size, most in zip((x, y, z), largest, strict=True)):
            raise LaunchError(f"{self.__name__}: {name} {(x, y, z)} must be from (1, 1, 1) to {largest}")
        return x, y, z

    def _launch(self, launch: Launch, *arguments: Any) -> None:
        """Every launch comes here. One with the last one's types, and device arrays, goes no further."""
        bind, shortcuts = self._latest
        try:
            shortcut, packed = bind(launch, arguments)
            entry = shortcuts.get(shortcut)
            program = entry and entry.program
        except MISMATCHES:
            program = None
        try:
            if program:
                program(launch, packed)
            else:
                self._convert_and_launch(launch, arguments)
        except KernelCrash as signal:
            raise KernelCrash(self._describe_crash(str(signal))) from None

    def _convert_and_launch(self, launch: Launch, given: Arguments) -> None:
        passing = self._passing(launch)
        arguments = passing.arguments(given, self)
        overload = self._overloads.get(tuple(map(type_of, arguments))) or self._overload(arguments)
        program, passed = overload.program_for(launch, arguments)
        if not overload.passes_objects:
            self._latest = overload.bind, overload.code.shortcuts
        program(launch, passed)
        for call in passing.afterwards:
            call()

    def _passing(self, launch: Launch) -> Passing:
        return Passing(self._frontend, launch.stream)

    def _describe_crash(self, signal: str) -> str:
        frame, _ = users_frame()
        return (
            f"the kernel {self.__name__} crashed ({signal}) in the launch at {frame.f_code.co_filename}:"
            f"{frame.f_lineno}. The usual cause is an index out of bounds: `kernelfold sanitize` finds "
            "it. Any device array may have been overwritten"
        )

    def _overload(self, arguments: Arguments) -> Overload:
        signature = tuple(type_of(value, self._frontend.type_of) for value in arguments)
        expected = len(self._spec.argument_names)
        if len(signature) != expected and not self._spec.function.__code__.co_flags & inspect.CO_VARARGS:
            raise TypeError(f"{self.__name__} takes {expected} arguments, but got {len(signature)}")
        state = session.current()
        with state.lock:
            if signature not in self._overloads:
                if state.timeline:
                    state.timeline.note_compiling()
                self._overloads[signature] = Overload(
                    self._frontend, signature, state, hooks.in_force(state), self._BOUND
                )
            return self._overloads[signature]

    def _fold_too(self, names: Sequence[str], folds_sizes: bool = True) -> None:
        """Add those of these that are its arguments to what it folds."""
        spec = self._spec
        positions = {at for at, name in enumerate(spec.argument_names) if name in names}
        specialized = tuple(sorted(positions.union(spec.specialized)))
        folds_shapes = spec.folds_shapes or SHAPES in names
        wanted = spec._replace(specialized=specialized, folds_sizes=folds_sizes, folds_shapes=folds_shapes)
        if wanted != spec:
            self._frontend.spec = wanted
            self._forget_code()

    def _remap(self, remap: Remap) -> None:
        if (threads := math.prod(remap.block or ())) > self._spec.most_threads:
            raise CannotRemap(
                self.__name__,
                f"{remap} has {threads} threads, and its launch_bounds allow {self._spec.most_threads}",
                "give a smaller block",
            )
        if remap != self._spec.remap:
            self._frontend.spec = self._spec._replace(remap=remap)
            self._forget_code()

    def _forget_code(self) -> None:
        """Make the next launch start again from the source."""
        with session.current().lock:
            for overload in self._overloads.values():
                overload.code.drop_all()
            self._overloads.clear()

    def _exchange_overloads(self, overloads: dict[Signature, Overload]) -> dict[Signature, Overload]:
        """Launch by these from now on, and return those that it had."""
        before, self._overloads, self._latest = self._overloads, overloads, _NO_OVERLOAD
        self._launchers.clear()
        return before
