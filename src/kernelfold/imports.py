"""Acting on a module of another library only if the program imports it."""

import functools
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any

_waiting: defaultdict[str, list[Callable[[Any], object]]] = defaultdict(list)


def after_import(name: str, act: Callable[[Any], object]) -> None:
    """Call `act` with the module: now if it has been imported, and otherwise as soon as it is."""
    if name in sys.modules:
        act(sys.modules[name])
        return
    _waiting[name].append(act)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)  # type: ignore[arg-type]


class _Finder:
    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> Any:
        """A search alone, as for an optional dependency, imports nothing, and so leaves the acts waiting."""
        others = (finder for finder in sys.meta_path if finder is not cls and name in _waiting)
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            spec.loader.exec_module = functools.partial(_execute, spec.loader.exec_module, name)
        return spec


def _execute(usual: Callable[[Any], None], name: str, module: Any) -> None:
    usual(module)
    # Python binds a module in its parent only afterwards, and an act may import it from there.
    parent, _, last = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], last, module)
    for act in _waiting.pop(name, ()):
        act(module)
