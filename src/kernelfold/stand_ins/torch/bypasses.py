"""The ways of making a tensor that no function mode sees: TorchScript, files and DLPack."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.utils.dlpack

from kernelfold.stand_ins.torch import marks, mode

#: PyTorch's own handler for the CPU has 10, and the lowest comes first.
_PRIORITY = 9


def install() -> None:
    for kind in (torch._C.ScriptFunction, torch._C.ScriptMethod):
        kind.__call__ = _marking_results(kind.__call__)
    torch.serialization.register_package(_PRIORITY, _tag, _restore)
    torch.from_dlpack = torch.utils.dlpack.from_dlpack = _sharing(torch.from_dlpack)


def _marking_results(call: Callable[..., Any]) -> Callable[..., Any]:
    def marking(*arguments: Any, **keywords: Any) -> Any:
        result, inputs = call(*arguments, **keywords), (arguments, keywords)
        return (
            marks.mark_new(result, inputs) if any(map(marks.is_on_gpu, marks.tensors_in(inputs))) else result
        )

    return marking


def _tag(storage: Any) -> str | None:
    return str(marks.GPU) if marks.is_marked(storage) else None


def _restore(storage: Any, location: str) -> Any:
    if not (location.startswith("cuda") and marks.names_the_gpu(location)):
        return None
    marks.mark(storage)
    return storage


def _sharing(usual: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(usual)
    def from_dlpack(array: Any, **keywords: Any) -> Any:
        if not hasattr(array, "__cuda_array_interface__"):
            return usual(array, **keywords)
        return torch.asarray(
            array if isinstance(array, torch.Tensor) else mode.shared_tensor(array), **keywords
        )

    return from_dlpack
