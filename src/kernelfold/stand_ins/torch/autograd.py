"""Gradients, which are on the side of the tensor that they belong to.

PyTorch's own derivatives run in C++, where no mode sees them. So a gradient gets its mark when it reaches
Python: in a function's `backward` or `jvp`, in a hook, as `.grad`, or from `torch.autograd.grad`.
"""

import contextvars
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction, Function

from kernelfold.stand_ins.torch.marks import is_on_gpu, mark_new, tensors_in
from kernelfold.stand_ins.torch.mode import handles, placing

#: Of the autograd function that is being applied. Its `jvp` runs within that call.
_input_sides: contextvars.ContextVar[list[bool]] = contextvars.ContextVar("input_sides")


def install() -> None:
    # `backward` is a call like any other, for the length of which the mode would be off.
    torch.autograd._engine_run_backward = placing(torch.autograd._engine_run_backward)
    Function.apply = classmethod(_noting_sides(Function.apply.__func__))
    BackwardCFunction.apply = _marking(
        BackwardCFunction.apply, lambda context: vars(context).get("_kernelfold_sides", ())
    )
    BackwardCFunction.apply_jvp = _marking(BackwardCFunction.apply_jvp, lambda context: _input_sides.get([]))


def _side_of(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and is_on_gpu(value)


def _mark(gradients: Any, sides: Any) -> None:
    mark_new([gradient for gradient, side in zip(gradients, sides, strict=False) if side])


def _noting_sides(apply: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(apply)
    def noting(function: type, /, *arguments: Any, **keywords: Any) -> Any:
        token = _input_sides.set(list(map(_side_of, arguments)))
        try:
            result = apply(function, *arguments, **keywords)
        finally:
            _input_sides.reset(token)
        outputs = result if isinstance(result, tuple) else (result,)
        for output in tensors_in(outputs):
            if isinstance(output.grad_fn, BackwardCFunction):
                vars(output.grad_fn).setdefault("_kernelfold_sides", list(map(_side_of, outputs)))
        return result

    return noting


def _marking(derivative: Callable[..., Any], sides_of: Callable[[Any], Any]) -> Callable[..., Any]:
    @functools.wraps(derivative)
    def marking(context: Any, *gradients: Any) -> Any:
        _mark(gradients, sides_of(context))
        return derivative(context, *gradients)

    return marking


@handles(torch.Tensor.grad.__get__)
def _grad(usual: Any, tensor: Any, /) -> Any:
    return mark_new(usual(tensor)) if is_on_gpu(tensor) else usual(tensor)


@handles(torch.autograd.grad)
def _gradients(usual: Any, outputs: Any, inputs: Any, /, *arguments: Any, **keywords: Any) -> Any:
    gradients = usual(outputs, inputs, *arguments, **keywords)
    _mark(_listed(gradients), map(_side_of, _listed(inputs)))
    return gradients


def _listed(given: Any) -> Any:
    return (
        given.values() if isinstance(given, dict) else [given] if isinstance(given, torch.Tensor) else given
    )


@handles(torch.Tensor.register_hook)
def _register_hook(usual: Any, tensor: Any, /, hook: Callable[[Any], Any]) -> Any:
    return usual(tensor, (lambda gradient: hook(mark_new(gradient))) if is_on_gpu(tensor) else hook)
