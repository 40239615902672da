"""The function mode through which every call of PyTorch's goes.

PyTorch takes a mode off its stack while the mode handles a call. So within a handler, and within whatever
that calls, all tensors are plain CPU tensors.
"""

import contextlib
import functools
import re
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _device as default_device

from kernelfold.stand_ins import device
from kernelfold.stand_ins.torch import marks
from kernelfold.stand_ins.torch.marks import is_on_gpu, mark_new, moved, names_the_gpu, tensors_in

Tensor = torch.Tensor
#: Each takes PyTorch's function, and then the call's arguments.
handlers: dict[Any, Callable[..., Any]] = {}
#: Besides the pointwise operators, these refuse operands on both sides. Many others take some from the CPU.
_ON_ONE_SIDE = """addmm allclose baddbmm batch_norm bmm cat concat conv1d conv2d conv3d cross_entropy dot
einsum embedding equal gather hstack index_select l1_loss layer_norm linear matmul mm mse_loss mv outer
scatter scatter_add stack vstack"""


class Placing(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        return handlers.get(function, _compute)(function, *arguments, **keywords or {})


def install() -> None:
    Placing().__enter__()
    # Each thread has a stack of modes of its own.
    threading.Thread._bootstrap_inner = placing(threading.Thread._bootstrap_inner)  # type: ignore[attr-defined]


def placing(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return the function, to be run with the mode on."""

    @functools.wraps(function)
    def run(*arguments: Any, **keywords: Any) -> Any:
        with contextlib.nullcontext() if is_placing() else Placing():
            return function(*arguments, **keywords)

    return run


def is_placing() -> bool:
    return any(isinstance(each, Placing) for each in torch.overrides._get_current_function_mode_stack())


def handles(*functions: Any) -> Callable[[Any], Any]:
    def register(handler: Any) -> Any:
        handlers.update(dict.fromkeys(functions, handler))
        return handler

    return register


def _compute(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """The result is on the device that the call names, or else on the GPU if any operand is."""
    inputs = list(tensors_in((arguments, keywords)))
    sides = list(map(is_on_gpu, inputs))
    if keywords.get("pin_memory"):
        keywords["pin_memory"] = False
    place = keywords.get("device")
    if place is None and function in default_device._device_constructors():
        place = default_device.CURRENT_DEVICE
    if place is not None:
        if to_gpu := names_the_gpu(place):
            keywords["device"] = "cpu"
    elif (to_gpu := any(sides)) and _needs_one_side(getattr(function, "__name__", "")):
        _require_one_side(inputs, sides)
    result = function(*arguments, **keywords)
    return mark_new(result, inputs) if to_gpu else result


@functools.cache
def _needs_one_side(name: str) -> bool:
    name = name.strip("_")
    name = {"and": "bitwise_and", "or": "bitwise_or", "rdiv": "div", "rpow": "pow"}.get(name, name)
    packet = getattr(torch.ops.aten, name, None)
    overloads = [getattr(packet, each) for each in getattr(packet, "overloads", list)()]
    return name in _ON_ONE_SIDE.split() or any(torch.Tag.pointwise in each.tags for each in overloads)


def _require_one_side(inputs: list[Any], sides: list[bool]) -> None:
    """A 0-d tensor on the CPU counts as a number."""
    if any(tensor.dim() and not side for tensor, side in zip(inputs, sides, strict=True)):
        raise RuntimeError(
            "Expected all tensors to be on the same device, but some are on cuda:0 and some on cpu"
        )


@handles(torch.device)
def _device(usual: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return usual(*_spelled(arguments), **keywords)


def _spelled(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """PyTorch would take a bare number for a device of the accelerator that it was built for."""
    return (f"cuda:{arguments[0]}", *arguments[1:]) if arguments and type(arguments[0]) is int else arguments


def _answer(function: Any, on_gpu: Any) -> None:
    handlers[function] = lambda usual, tensor: on_gpu if is_on_gpu(tensor) else usual(tensor)


_answer(Tensor.is_cuda.__get__, True)
_answer(Tensor.is_cpu.__get__, False)
_answer(Tensor.device.__get__, marks.GPU)
_answer(Tensor.get_device, 0)
_answer(torch.get_device, 0)


@handles(torch._C._nn._parse_to)
def _parse_to(usual: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if "device" in keywords:
        (keywords["device"],) = _spelled((keywords["device"],))
    place, *rest = usual(*_spelled(arguments), **keywords)
    return marks.GPU if any(map(is_on_gpu, tensors_in((arguments, keywords)))) else place, *rest


@handles(Tensor.to)
def _to(usual: Any, tensor: Any, /, *arguments: Any, copy: bool = False, **keywords: Any) -> Any:
    place, dtype, _, layout = _parse_to(torch._C._nn._parse_to, *arguments, **keywords)
    to_gpu = is_on_gpu(tensor) if place is None else names_the_gpu(place)
    if place is not None and place.type not in ("cpu", "cuda"):
        return usual(tensor, *arguments, copy=copy, **keywords)
    there = moved(tensor, to_gpu)
    result = usual(there, "cpu", dtype, copy=copy and there is tensor, memory_format=layout)
    return mark_new(result) if to_gpu else result


@handles(Tensor.cuda)
def _cuda(usual: Any, tensor: Any, /, device: Any = None, non_blocking: bool = False, **keywords: Any) -> Any:
    if device is not None and not names_the_gpu(device):
        raise RuntimeError(f"cuda() takes a CUDA device, and not {device}")
    return _to(Tensor.to, tensor, marks.GPU, **keywords)


@handles(Tensor.cpu)
def _cpu(usual: Any, tensor: Any, /, **keywords: Any) -> Any:
    return usual(moved(tensor, False), **keywords)


@handles(Tensor.type_as)
def _type_as(usual: Any, tensor: Any, /, other: Any) -> Any:
    return _to(Tensor.to, tensor, other)


@handles(Tensor.type)
def _type(usual: Any, tensor: Any, /, dtype: Any = None, *arguments: Any, **keywords: Any) -> Any:
    if dtype is None:
        return usual(tensor).replace("torch.", "torch.cuda.") if is_on_gpu(tensor) else usual(tensor)
    if isinstance(dtype, torch.dtype):
        return _compute(usual, tensor, dtype)
    name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__name__}"
    return _compute(usual, moved(tensor, ".cuda." in name), name.replace(".cuda.", "."))


@handles(torch.as_tensor, torch.asarray, torch.tensor)
def _from_data(usual: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """The result may share the data's memory, but only if it is on the same side."""
    data, *rest = arguments or [keywords.pop("data" if "data" in keywords else "obj")]
    keywords |= dict(zip(("dtype", "device"), rest, strict=False))
    if not isinstance(data, Tensor) and hasattr(data, "__cuda_array_interface__"):
        data = shared_tensor(data)
    place = keywords.get("device")
    place = default_device.CURRENT_DEVICE if place is None else place
    if not isinstance(data, Tensor) and place is None:
        return usual(data, **keywords)
    if isinstance(data, Tensor) and place is not None:
        data = moved(data, names_the_gpu(place))
    elif usual is not torch.tensor and place is not None and names_the_gpu(place):
        data = moved(usual(data, dtype=keywords.get("dtype"), device="cpu"), True)
    return _compute(usual, data, **keywords)


def shared_tensor(array: Any) -> Any:
    """Return a tensor over another library's device array."""
    return mark_new(torch.from_numpy(device.shared_memory_of(array)))


@handles(Tensor.__getitem__)
def _getitem(usual: Any, tensor: Any, key: Any, /) -> Any:
    if is_on_gpu(tensor):
        return mark_new(usual(tensor, key))
    if any(each.dim() and is_on_gpu(each) for each in tensors_in(key)):
        raise RuntimeError("a tensor on the cpu cannot take indices that are on cuda:0")
    return usual(tensor, key)


@handles(Tensor.new, Tensor.new_tensor, Tensor.view_as, Tensor.reshape_as, Tensor.expand_as)
def _beside_the_first(usual: Any, tensor: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if is_on_gpu(tensor) or "device" in keywords:
        return _compute(usual, tensor, *arguments, **keywords)
    return usual(tensor, *arguments, **keywords)


@handles(Tensor.__deepcopy__)
def _deepcopy(usual: Any, tensor: Any, /, memo: Any) -> Any:
    """The tensors in `memo` are no operands."""
    return mark_new(usual(tensor, memo)) if is_on_gpu(tensor) else usual(tensor, memo)


@handles(torch._pack_padded_sequence, torch._pad_packed_sequence)
def _with_lengths(usual: Any, tensor: Any, /, *arguments: Any) -> Any:
    """The lengths of sequences stay on the CPU."""
    data, lengths = usual(tensor, *arguments)
    return mark_new(data) if is_on_gpu(tensor) else data, lengths


@handles(Tensor.numpy, Tensor.__array__)
def _numpy(usual: Any, tensor: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if is_on_gpu(tensor) and not keywords.get("force"):
        raise TypeError("can't convert cuda:0 device type tensor to numpy; call its .cpu() first")
    return usual(moved(tensor, False), *arguments, **keywords)


@handles(Tensor.__cuda_array_interface__.__get__)
def _cuda_array_interface(usual: Any, tensor: Any, /) -> dict[str, Any]:
    if not is_on_gpu(tensor) or tensor.layout != torch.strided:
        return usual(tensor)
    if tensor.requires_grad:
        raise RuntimeError("a tensor that requires grad has no __cuda_array_interface__; pass its detach()")
    is_numpys = tensor.dtype != torch.bfloat16
    return {
        "typestr": torch.empty(0, dtype=tensor.dtype, device="cpu").numpy().dtype.str if is_numpys else "<V2",
        "shape": tuple(tensor.shape),
        "strides": None if tensor.is_contiguous() else tuple(n * tensor.itemsize for n in tensor.stride()),
        "data": (tensor.data_ptr() if tensor.numel() else 0, False),
        "version": 2,
    }


@handles(Tensor.__repr__)
def _repr(usual: Any, tensor: Any, /, **keywords: Any) -> str:
    text = usual(tensor, **keywords)
    before = r"(?=,\s+(size|dtype|grad_fn|requires_grad)=|\)$)"
    return re.sub(before, ", device='cuda:0'", text, count=1) if is_on_gpu(tensor) else text


@handles(Tensor.pin_memory)
def _pin_memory(usual: Any, tensor: Any, /, device: Any = None) -> Any:
    if is_on_gpu(tensor):
        raise RuntimeError("only a tensor on the cpu can be pinned")
    return tensor.clone()


handlers[Tensor.record_stream] = device.nothing
