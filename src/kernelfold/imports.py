"""Acting on a module of another library only if the program imports it."""

import contextlib
import functools
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

Context = Callable[[], contextlib.AbstractContextManager[object]]

_waiting: defaultdict[str, list[Context]] = defaultdict(list)


def around_import(name: str, context: Context) -> None:
    """Run the module's code within the context. If that has run already, enter and leave the context now."""
    if name in sys.modules:
        with context():
            return
    _waiting[name].append(context)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def after_import(name: str, act: Callable[[Any], object]) -> None:
    """Call `act` with the module: now if it has been imported, and otherwise as soon as it is."""

    @contextlib.contextmanager
    def then_act() -> Iterator[None]:
        yield
        act(sys.modules[name])

    around_import(name, then_act)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """A search alone, as for an optional dependency, imports nothing, and so the contexts wait on."""
        others = (finder for finder in sys.meta_path if finder is not self and name in _waiting)
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            spec.loader.exec_module = functools.partial(_execute, spec.loader.exec_module, name)
        return spec


_FINDER = _Finder()


def _execute(usual: Callable[[Any], None], name: str, module: Any) -> None:
    waiting = _waiting.pop(name, [])
    with contextlib.ExitStack() as contexts:
        # They end in the order in which they were asked for.
        for context in reversed(waiting):
            contexts.enter_context(context())
        try:
            usual(module)
        except BaseException:
            # The program may try again.
            _waiting[name] += waiting
            raise
        # Python binds a module in its parent only afterwards, and a context may import it from there.
        parent, _, last = name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], last, sys.modules[name])
