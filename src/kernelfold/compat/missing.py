"""Explaining the error of a program that lacks an extra, or whose CuPy or PyTorch has no GPU."""

import functools
import re
import sys
import traceback
from collections.abc import Callable
from typing import Any

from kernelfold import environment, extras
from kernelfold.frontends.numba_cuda_mlir import adapter as mlir
from kernelfold.protocol.stand_ins import LIBRARIES
from kernelfold.runtime import session

#: These modules raise when their library finds no GPU.
_WANTING_A_GPU = {"torch.cuda": "torch", "cupy": "cupy", "cupyx": "cupy", "cupy_backends": "cupy"}
_COMPILER = re.compile("libnvrtc|libnvvm|libnvJitLink")


def explain_uncaught_errors() -> None:
    sys.excepthook = functools.partial(_explain_first, sys.excepthook)


def _explain_first(usual: Callable[..., object], kind: type, error: BaseException, frames: Any) -> None:
    explain(error, "--stand-in {0} (in kf.install, stand_in={0!r})")
    usual(kind, error, frames)


def explain(error: BaseException, option: str) -> None:
    if note := explanation(error, option):
        error.add_note(note)


def explanation(error: BaseException, option: str) -> str:
    """Return none for any other error. `option` asks for a stand-in, and is formatted with its name."""
    if missing := missing_extra(error):
        return f"kernelfold: {missing}"
    name = _wanting_a_gpu(error) or (error.__context__ and _wanting_a_gpu(error.__context__))
    if not name or session.current().machine != "cpu":
        return ""
    if name in environment.stand_ins():
        return f"kernelfold: this part of {LIBRARIES[name]} needs a GPU, and its stand-in does not have it."
    return (
        f"kernelfold: this program needs {LIBRARIES[name]} to have a GPU. To run it with a stand-in on the "
        f"CPU, add {option.format(name)}."
    )


def missing_extra(error: BaseException) -> Exception | None:
    """Numba itself loads NVIDIA's compilers for `compile_ptx` and its kin."""
    for each in error, error.__context__:
        if isinstance(each, ModuleNotFoundError) and each.name == mlir.NAME:
            return extras.explained(each, "this program")
        if type(each).__name__ == "DynamicLibNotFoundError" and (part := _COMPILER.search(str(each))):
            return extras.missing_from_cuda(part[0])
    return None


def _wanting_a_gpu(error: BaseException) -> str | None:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    raiser = frames[-1].f_globals.get("__name__", "") if frames else ""
    module = error.name or "" if isinstance(error, ImportError) else raiser
    return next((name for top, name in _WANTING_A_GPU.items() if f"{module}.".startswith(f"{top}.")), None)
