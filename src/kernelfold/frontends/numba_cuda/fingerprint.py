"""A digest of all that a kernel's source means: its code, the globals it reads, and those of its callees."""

import enum
import hashlib
import opcode
import os
import pickle
import sys
import types
import weakref
from typing import Any

import numpy as np

from kernelfold.frontends.numba_cuda import numba_objects
from kernelfold.frontends.numba_cuda.libraries import is_library

_LOAD_GLOBAL = opcode.opmap["LOAD_GLOBAL"]
_PLAIN = (type(None), type(...), bool, int, str, bytes, range, slice)

#: For each of Numba's own dispatchers, the digest of its source when it was first part of a key.
_first_seen: "weakref.WeakKeyDictionary[object, bytes]" = weakref.WeakKeyDictionary()


def fingerprint(*values: object) -> str:
    """Return a digest that is equal for equal sources, in any process. What cannot be described never is."""
    walker = _Walker()
    walker.add(values, frozenset())
    if "numba.cuda" in sys.modules:
        # A kernel reaches these through Numba's registries, and need not name them.
        for extension in numba_objects.extensions():
            walker.add(extension, frozenset())
    return walker.digest.hexdigest()


def mentions(kernel: Any, name: str) -> bool:
    """Whether a kernel or any of its callees uses a global or an attribute of this name."""
    walker = _Walker()
    walker.add(kernel, frozenset())
    return name in walker.names


def names(code: types.CodeType) -> tuple[set[str], set[str]]:
    """Return the globals that the code and the functions inside it read, and all the names that they use."""
    read, used, high = set(), set(code.co_names), 0
    for operation, low in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        if operation == _LOAD_GLOBAL:
            read.add(code.co_names[(high | low) >> 1])
        high = (high | low) << 8 if operation == opcode.EXTENDED_ARG else 0
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            inner_read, inner_names = names(inner)
            read |= inner_read
            used |= inner_names
    return read, used


class _Walker:
    def __init__(self, checks_dispatchers: bool = True) -> None:
        self._checks_dispatchers = checks_dispatchers
        self.digest = hashlib.sha256()
        self.names: set[str] = set()
        self._seen: dict[Any, tuple[int, Any]] = {}

    def _say(self, *words: object) -> None:
        self.digest.update(repr(words).encode())

    def _again(self, value: Any, *context: Any) -> bool:
        key = (id(value), *context)
        if key in self._seen:
            self._say("again", self._seen[key][0])
            return True
        self._seen[key] = (len(self._seen), value)
        return False

    def add(self, value: Any, attributes: frozenset[str]) -> None:
        """`attributes` are the names that the code at hand may look up on a module or a class."""
        kind = type(value)
        if kind in _PLAIN:
            self._say(value)
        elif kind in (float, complex) or isinstance(value, np.ndarray | np.generic):
            array = np.asarray(value)
            self._say(kind.__name__, array.dtype, array.shape, array.strides)
            self.digest.update(array.tobytes())
        elif isinstance(value, np.dtype):
            self._say(value)
        elif isinstance(value, tuple | list | frozenset | set | dict):
            self._collection(value, attributes)
        elif isinstance(value, enum.Enum):
            self.add((kind, value.name), attributes)
        elif kind is types.CodeType:
            self._say(value.co_code, value.co_names, value.co_varnames, value.co_freevars, value.co_argcount)
            self._say(value.co_flags, value.co_exceptiontable)
            self.add(value.co_consts, attributes)
        elif isinstance(value, types.ModuleType | type):
            self._namespace(value, attributes)
        elif not self._again(value):
            self._object(value, attributes)

    def _collection(self, value: Any, attributes: frozenset[str]) -> None:
        self._say(type(value).__name__, len(value), getattr(value, "_fields", None))
        if not isinstance(value, tuple | frozenset) and self._again(value):
            return
        members = value.items() if isinstance(value, dict) else value
        for member in sorted(members, key=repr) if isinstance(value, set | frozenset) else members:
            self.add(member, attributes)

    def _namespace(self, value: Any, attributes: frozenset[str]) -> None:
        is_module = isinstance(value, types.ModuleType)
        home = value.__name__ if is_module else value.__module__
        if is_library(home):
            self._say(home, value.__name__)
        elif not self._again(value, attributes):
            self._say(is_module or value.__qualname__, getattr(value, "_fields", None))
            if isinstance(value, enum.EnumMeta):
                self.add([(name, member.value) for name, member in value.__members__.items()], attributes)  # type: ignore[var-annotated]
            self.add(
                [(name, getattr(value, name)) for name in sorted(attributes) if hasattr(value, name)],
                attributes,
            )

    def _object(self, value: Any, attributes: frozenset[str]) -> None:
        if isinstance(value, types.FunctionType):
            self._function(value)
        elif hasattr(type(value), "_source"):
            self.add(value._source(), attributes)
        elif interface := getattr(value, "__cuda_array_interface__", None):
            # Numba puts the address of a global device array into the code.
            self._say([interface.get(name) for name in ("data", "shape", "strides", "typestr")])
        elif isinstance(value, np.ufunc | types.BuiltinFunctionType):
            self._say(getattr(value, "__module__", None), value.__name__)
        elif type(value).__module__.startswith("numba"):
            self.add(numba_objects.describe(value), attributes)
            if hasattr(value, "py_func") and self._checks_dispatchers and _may_be_stale(value):
                self._say(os.urandom(16))
        else:
            try:
                self.digest.update(pickle.dumps(value))
            except Exception:
                self._say(os.urandom(16))

    def _function(self, function: types.FunctionType) -> None:
        self._say(function.__name__)
        if is_library(function.__globals__.get("__name__")) and not function.__closure__:
            self._say(function.__module__, function.__qualname__)
            return
        code = function.__code__
        read, used = names(code)
        self.names |= used
        scope = function.__globals__
        values = [(name, scope[name]) for name in sorted(read) if name in scope]
        self.add((code, function.__defaults__, values, _closure_values(function)), frozenset(used))


def _closure_values(function: types.FunctionType) -> list[Any]:
    """Return what the closure holds. None stands for a variable that has no value yet."""
    values = []
    for cell in function.__closure__ or ():
        try:
            values.append(cell.cell_contents)
        except ValueError:
            values.append(None)
    return values


def _may_be_stale(dispatcher: Any) -> bool:
    """Numba may have compiled a function before its globals changed. Then no stored code can be trusted."""
    walker = _Walker(checks_dispatchers=False)
    walker.add(dispatcher.py_func, frozenset())
    now = walker.digest.digest()
    return _first_seen.setdefault(dispatcher, now) != now
