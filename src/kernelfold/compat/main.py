"""Running the user's script in this process, as Python would. Its globals live on, for its exit handlers."""

import importlib.util
import os
import sys
import traceback
import types
from pathlib import Path
from typing import Any

from kernelfold.errors import KernelCrash, KernelfoldError
from kernelfold.frontends.numba_cuda.libraries import is_library
from kernelfold.protocol.script import Script, package_in


def run_as_main(script: Script) -> int:
    """Return 1 if it raised an error, which is then shown."""
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    sys.argv = [script.name, *script.arguments]
    try:
        exec(_load(script, main), vars(main))
    except SystemExit as ending:
        if ending.code:
            raise
    except KernelfoldError as error:
        places = [place for place in traceback.walk_tb(error.__traceback__) if _is_users(place[0])]
        if places and not isinstance(error, KernelCrash):
            frame, line = places[-1]
            error.args = (f"{os.path.basename(frame.f_code.co_filename)}:{line}: {error}",)
        raise
    except BrokenPipeError:
        raise
    except Exception as error:
        error.__traceback__ = _without_our_frames(error)
        sys.excepthook(type(error), error, error.__traceback__)
        return 1
    return 0


def _load(script: Script, main: types.ModuleType) -> types.CodeType:
    """Set the path, and the attributes of the main module."""
    first = slice(0 if sys.flags.safe_path else 1)
    if script.is_module:
        sys.path[first] = [os.getcwd()]
        return _load_module(script.name, main)
    if package := package_in(Path(script.name)):
        root, name = package
        sys.path[first] = [str(root)]
        # It may be written for `python FOLDER`, and import its neighbours by their bare names.
        sys.path.append(os.path.abspath(script.name))
        return _load_module(name, main)
    path = script.file().absolute()
    sys.path[first] = [str(path.resolve().parent)]
    main.__file__ = str(path)
    return compile(path.read_bytes(), path, "exec", dont_inherit=True)


def _load_module(name: str, main: types.ModuleType) -> types.CodeType:
    spec: Any = importlib.util.find_spec(name)
    if spec.submodule_search_locations is not None:
        spec = importlib.util.find_spec(f"{name}.__main__")
    vars(main).update(__file__=spec.origin, __spec__=spec, __package__=spec.parent, __loader__=spec.loader)
    sys.argv[0] = spec.origin
    return spec.loader.get_code(spec.name)


def _is_users(frame: types.FrameType) -> bool:
    return not is_library(frame.f_globals.get("__name__"))


def _without_our_frames(error: Exception) -> types.TracebackType | None:
    """Return the traceback from the script on.

    A kernel that does not compile is explained by Numba, from its launch.
    """
    first = error.__traceback__
    while first and not _is_users(first.tb_frame):
        first = first.tb_next
    if first and any(kind.__name__ == "NumbaError" for kind in type(error).__mro__):
        last = first
        while last.tb_next and not last.tb_next.tb_frame.f_globals.get("__name__", "").startswith(
            "kernelfold."
        ):
            last = last.tb_next
        last.tb_next = None
    return first
