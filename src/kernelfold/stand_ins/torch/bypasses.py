"""The ways of making a tensor that no function mode sees: TorchScript, custom operators, files and DLPack."""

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
    torch.to_dlpack = torch.utils.dlpack.to_dlpack = _exporting(torch.to_dlpack)
    operator = torch.library.CustomOpDef
    operator.register_kernel = _choosing_by_side(operator.register_kernel)


def _marking_results(call: Callable[..., Any]) -> Callable[..., Any]:
    def marking(*arguments: Any, **keywords: Any) -> Any:
        result, inputs = call(*arguments, **keywords), (arguments, keywords)
        return (
            marks.mark_new(result, inputs) if any(map(marks.is_on_gpu, marks.tensors_in(inputs))) else result
        )

    return marking


def _choosing_by_side(register: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch's dispatcher would always choose the CPU's function, and run it with the mode off."""

    def register_kernel(operator: Any, device_types: Any, fn: Any = None, /) -> Any:
        if fn is None:
            return functools.partial(register_kernel, operator, device_types)
        functions = vars(operator).setdefault("_kernelfold_functions", {})
        functions.update(
            dict.fromkeys(device_types if isinstance(device_types, list | tuple) else [device_types], fn)
        )

        @mode.placing
        @functools.wraps(fn)
        def choose(*arguments: Any, **keywords: Any) -> Any:
            side = "cuda" if any(map(marks.is_on_gpu, marks.tensors_in((arguments, keywords)))) else "cpu"
            if not (function := functions.get(side) or functions.get(None)):
                raise NotImplementedError(f"{operator} has no kernel for tensors on {side}")
            return function(*arguments, **keywords)

        register(operator, None, choose)
        return fn

    return register_kernel


def _tag(storage: Any) -> str | None:
    return str(marks.GPU) if marks.is_marked(storage) else None


def _restore(storage: Any, location: str) -> Any:
    if not (location.startswith("cuda") and marks.names_the_gpu(location)):
        return None
    marks.mark(storage)
    return storage


def _exporting(usual: Callable[..., Any]) -> Callable[..., Any]:
    """A capsule could bear no mark. Both stand-ins take the tensor in its place."""
    return lambda tensor: tensor.detach() if marks.is_on_gpu(tensor) else usual(tensor)


def _sharing(usual: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(usual)
    def from_dlpack(array: Any, **keywords: Any) -> Any:
        if not hasattr(array, "__cuda_array_interface__"):
            return usual(array, **keywords)
        return torch.asarray(
            array if isinstance(array, torch.Tensor) else mode.shared_tensor(array), **keywords
        )

    return from_dlpack
