"""Which tensors count as being on the GPU.

The mark is on the storage, so that views, `.data`, parameters and saved tensors have it with no further work.
"""

from collections.abc import Iterator
from typing import Any

import torch

from kernelfold.stand_ins import device

GPU = torch.device("cuda", 0)
in_use = device.MemoryInUse()


def holder_of(tensor: Any) -> Any:
    """Return what bears its mark. A sparse tensor has no storage, and bears its own."""
    with torch._C.DisableTorchFunction():
        while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            tensor = torch._C._functorch.get_unwrapped(tensor)
        return tensor.untyped_storage() if torch._C._has_storage(tensor) else tensor


def is_marked(holder: Any) -> bool:
    return "_kernelfold_on_gpu" in vars(holder)


def mark(holder: Any) -> None:
    if not is_marked(holder):
        holder._kernelfold_on_gpu = True
        if isinstance(holder, torch.UntypedStorage):
            in_use.add(holder, holder.nbytes())


def is_on_gpu(tensor: Any) -> bool:
    return is_marked(holder_of(tensor))


def tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, tuple | list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            if not isinstance(each, int | float):
                yield from tensors_in(each)


def mark_new(result: Any, inputs: Any = ()) -> Any:
    """Mark its tensors, but for those that share an input's storage, and so stay where that is."""
    old = [id(holder_of(each)) for each in tensors_in(inputs)]
    for holder in map(holder_of, tensors_in(result)):
        if id(holder) not in old:
            mark(holder)
    return result


def names_the_gpu(place: Any) -> bool:
    """`place` is whatever PyTorch takes for a device."""
    with torch._C.DisableTorchFunction():
        found = torch.device("cuda", place) if isinstance(place, int) else torch.device(place)
    if found.type == "cuda":
        device.require_the_device(found.index)
    return found.type == "cuda"


def moved(tensor: Any, to_gpu: bool) -> Any:
    """Return the tensor if it is on that side, and otherwise a copy there."""
    return tensor if is_on_gpu(tensor) == to_gpu else _copied(tensor, to_gpu)


def _copied(tensor: Any, to_gpu: bool) -> Any:
    with torch._C.DisableTorchFunction():
        copy = tensor.clone()
        if copy.grad_fn:
            # The gradient is copied too, or one storage would be on both sides.
            copy.grad_fn.register_hook(
                lambda gradients, _: tuple(g if g is None else _copied(g, not to_gpu) for g in gradients)
            )
    if type(copy) is not type(tensor) and type(tensor).__torch_function__ is not _NO_OVERRIDE:
        copy = copy.as_subclass(type(tensor))
    return mark_new(copy) if to_gpu else copy


_NO_OVERRIDE = torch._C._disabled_torch_function_impl
