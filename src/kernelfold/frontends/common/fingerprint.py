"""A digest of all that a kernel's source means: its code, the globals it reads, and those of its callees.

docs/runtime.md lists the ways in which Python's state reaches compiled code.
"""

import contextlib
import enum
import hashlib
import pickle
import types
from typing import Any

import numpy as np

from kernelfold.frontends.common import extensions, numba_objects
from kernelfold.frontends.common.bytecode import closure_values, references
from kernelfold.frontends.common.purity import is_pure, names_the_impure
from kernelfold.user_code import is_library, is_users

_PLAIN = (type(None), type(...), bool, int, str, bytes, range, slice)
_NUMBERS = (bool, int, float, complex, np.number, np.bool_)
_INHERITED = (types.MethodDescriptorType, types.WrapperDescriptorType, types.GetSetDescriptorType)
_MISSING = object()


class Fingerprint:
    """Walks all that some values refer to. `digest` is equal for equal sources, in any process."""

    def __init__(self, *values: object, has_locations: bool = False) -> None:
        #: Whether equal digests are sure to mean equal code. If not, the code is kept only by a build step.
        self.is_complete = not numba_objects.has_settings_file()
        #: The names of all globals and attributes that the code uses.
        self.names: set[str] = set()
        #: The objects in which Numba keeps compiled callees.
        self.holders: list[Any] = []
        #: The attributes of modules, classes and functions that the digest covers, each with its name.
        self.attributes: list[tuple[str, object]] = []

        self._has_locations = has_locations
        self._hash = hashlib.sha256()
        self._seen: dict[tuple[int, bool], tuple[int, Any]] = {}
        #: Whether the compiler runs the code at hand as Python, where it may do anything.
        self._is_run = False
        #: Each module, class or function, whether code that the compiler runs met it, and the names looked
        #: up.
        self._namespaces: list[tuple[Any, bool, set[str]]] = []
        self._unreached = extensions.registered()

        self._say(numba_objects.settings())
        self._add(values)
        while self._add_attributes() | self._add_extensions():
            pass
        self.digest = self._hash.hexdigest()

    def _say(self, *words: object) -> None:
        self._hash.update(repr(words).encode())

    def _again(self, value: Any) -> bool:
        key = (id(value), self._is_run)
        if key in self._seen:
            self._say("again", self._seen[key][0])
            return True
        self._seen[key] = (len(self._seen), value)
        return False

    def _add_in(self, is_run: bool, value: Any) -> None:
        outer, self._is_run = self._is_run, is_run
        self._add(value)
        self._is_run = outer

    def _add_attributes(self) -> bool:
        """Add the attributes that any of the code names, since a module may be passed to a callee."""
        is_new = False
        for index, (namespace, is_run, known) in enumerate(self._namespaces):
            for name in sorted(self.names - known):
                known.add(name)
                if (value := _attribute(namespace, name)) is not _MISSING:
                    is_new = True
                    self.attributes.append((name, value))
                    self._add_in(is_run, (index, name, value))
        return is_new

    def _add_extensions(self) -> bool:
        waiting, self._unreached = self._unreached, []
        for extension in waiting:
            trigger = extension.trigger
            is_met = (id(trigger), False) in self._seen or (id(trigger), True) in self._seen
            if not (is_met or trigger in self.names or extensions.applies_everywhere(extension)):
                self._unreached.append(extension)
                continue
            self._add_in(False, extension.details)
            self._add_in(extension.is_run, extension.function)
            if extension.template:
                self.holders.append(extension.template)
        return len(self._unreached) < len(waiting)

    def _add(self, value: Any) -> None:
        kind = type(value)
        if kind in _PLAIN or isinstance(value, np.dtype):
            self._say(value)
        elif kind in (float, complex) or isinstance(value, np.ndarray | np.generic):
            array = np.asarray(value)
            self._say(kind.__name__, array.dtype, array.shape, array.strides)
            self._hash.update(array.tobytes())
            self.is_complete &= not array.dtype.hasobject
        elif isinstance(value, tuple | list | frozenset | set | dict):
            self._collection(value)
        elif isinstance(value, enum.Enum):
            self._add((kind, value.name, value.value))
        elif kind is types.CodeType:
            self._code(value)
        elif self._again(value):
            return
        elif isinstance(value, types.ModuleType | type):
            self._namespace(value)
        else:
            self._object(value)

    def _collection(self, value: Any) -> None:
        self._say(type(value).__name__, len(value), getattr(value, "_fields", None))
        if not isinstance(value, tuple | frozenset) and self._again(value):
            return
        members = value.items() if isinstance(value, dict) else value
        for member in sorted(members, key=repr) if isinstance(value, set | frozenset) else members:
            self._add(member)

    def _code(self, code: types.CodeType) -> None:
        self._say(code.co_code, code.co_names, code.co_varnames, code.co_freevars, code.co_argcount)
        self._say(code.co_kwonlyargcount, code.co_flags, code.co_exceptiontable)
        if self._has_locations:
            self._say(code.co_filename, code.co_firstlineno, code.co_linetable)
        self._add(code.co_consts)

    def _namespace(self, value: Any) -> None:
        is_module = isinstance(value, types.ModuleType)
        home = value.__name__ if is_module else value.__module__
        if is_library(home):
            self._say(home, value.__name__)
            self._require_pure(home, value.__name__)
            if not is_module:
                return
        elif is_module:
            self._say("module")
        elif isinstance(value, enum.EnumMeta):
            members: Any = value.__members__
            self._add((value.__qualname__, [(name, member.value) for name, member in members.items()]))
        elif hasattr(value, "_fields"):
            self._add((value.__qualname__, value._fields, getattr(value, "_field_defaults", None)))
        else:
            # Code that is run may make an instance, and Numba's types have their models in other registries.
            self._say(value.__qualname__)
            self.is_complete &= not self._is_run and not any(map(_is_numbas, value.__mro__))
        self._namespaces.append((value, self._is_run, set()))

    def _object(self, value: Any) -> None:
        if isinstance(value, types.FunctionType):
            self._function(value)
        elif hasattr(type(value), "_source"):
            if hasattr(value, "dispatchers"):
                self.holders.append(value)
            self._add_in(False, value._source())
        elif interface := getattr(value, "__cuda_array_interface__", None):
            # Numba puts the address of a global device array into the code.
            self._say([interface.get(name) for name in ("data", "shape", "strides", "typestr")])
        elif isinstance(value, np.ufunc):
            self._say(value.__name__)
        elif isinstance(value, types.BuiltinFunctionType) and isinstance(value.__self__, types.ModuleType):
            self._say(value.__module__, value.__name__)
            self._require_pure(value.__module__, value.__name__)
        elif _is_numbas(type(value)) and hasattr(value, "_defn"):
            self._intrinsic(value)
        elif _is_numbas(type(value)) and (parts := numba_objects.describe(value)) is not None:
            self._dispatcher_or_type(value, parts)
        elif is_library(home := getattr(value, "__module__", None)) and hasattr(value, "__qualname__"):
            # NumPy's functions are objects of a class of its own.
            self._say(home, value.__qualname__)
            self._require_pure(home, value.__qualname__)
            self.is_complete &= not isinstance(value, types.MethodType)
        else:
            self._unknown(value)

    def _intrinsic(self, value: Any) -> None:
        if is_users(value._defn):
            self.holders.append(value)
        self._say(value._prefer_literal, value._ctor_kwargs)
        self._add_in(is_users(value._defn), value._defn)

    def _dispatcher_or_type(self, value: Any, parts: object) -> None:
        if hasattr(value, "py_func") and is_users(value.py_func):
            self.holders.append(value)
        self.is_complete &= not numba_objects.hides_its_code(value)
        self._add_in(False, parts)

    def _unknown(self, value: Any) -> None:
        """A pickle tells most changes apart, which lets a built program notice that it is out of date."""
        self.is_complete = False
        self._say(type(value).__qualname__)
        if any(map(_is_numbas, type(value).__mro__)):
            # The pickles of these differ from one process to the next.
            self._add(getattr(value, "__wrapped__", None))
        else:
            with contextlib.suppress(Exception):
                self._hash.update(pickle.dumps(value))

    def _function(self, function: types.FunctionType) -> None:
        self._say(function.__name__)
        if not is_users(function):
            self._say(function.__module__, function.__qualname__, function.__code__.co_firstlineno)
            self._require_pure(function.__module__, function.__name__)
            self._add(closure_values(function))
            return
        code, used = function.__code__, references(function.__code__)
        self.names |= used.names
        if self._is_run:
            self.is_complete &= all(map(is_pure, used.imports)) and not names_the_impure(used.names)
        scope, builtins = function.__globals__, function.__builtins__  # type: ignore[attr-defined]
        read = [(name, scope.get(name, builtins.get(name))) for name in sorted(used.globals)]
        self._add((code, function.__defaults__, function.__kwdefaults__, read, closure_values(function)))
        self._namespaces.append((function, self._is_run, set()))

    def _require_pure(self, module: str | None, name: str) -> None:
        self.is_complete &= not self._is_run or is_pure(module, name)


def _is_numbas(kind: type) -> bool:
    return kind.__module__.startswith("numba") and is_library(kind.__module__)


def _attribute(namespace: Any, name: str) -> object:
    if isinstance(namespace, types.FunctionType):
        return vars(namespace).get(name, _MISSING)
    if not (isinstance(namespace, types.ModuleType) and is_library(namespace.__name__)):
        value = getattr(namespace, name, _MISSING)
        # These are a named tuple's fields, and what a class inherits from a built-in one.
        is_field = isinstance(namespace, type) and name in getattr(namespace, "_fields", ())
        return _MISSING if is_field or isinstance(value, _INHERITED) else value
    # A library's version stands for its members, but a program may have put its own among them.
    value = vars(namespace).get(name, _MISSING)
    if isinstance(value, types.ModuleType):
        # Asking `kernelfold.cuda` for any attribute would import Numba.
        return _MISSING
    function = getattr(value, "py_func", value)
    is_own = isinstance(function, types.FunctionType) and is_users(function)
    return value if is_own or isinstance(value, _NUMBERS) else _MISSING
