"""PyTorch's and CuPy's part in an unmodified program."""

from typing import Any

from numba import cuda
from numba.cuda import api

from kernelfold.errors import LaunchError
from kernelfold.runtime import borrowing, session
from kernelfold.stand_ins import missing

stock_as_cuda_array = api.as_cuda_array


def install() -> None:
    cuda.as_cuda_array = api.as_cuda_array = as_cuda_array
    missing.explain_uncaught_errors()


def as_cuda_array(obj: Any, sync: bool = True) -> Any:
    """Return a device array over the memory of any library's array, which kernels must be able to reach."""
    if not borrowing.is_offered(obj) or cuda.devicearray.is_cuda_ndarray(obj):
        return stock_as_cuda_array(obj, sync)
    borrowed, state = borrowing.borrow(obj), session.current()
    if borrowed.is_on_host and state.machine != "cpu":
        raise LaunchError(
            f"this {type(obj).__name__} is in the host's memory, and kernels run on {state.device.name}; "
            "move it there, or copy it with cuda.to_device"
        )
    view = borrowed.view
    # As in Numba, the view's own stream is the one that the interface names: copies on any other wait.
    stream = getattr(obj, "__cuda_array_interface__", {}).get("stream")
    described = view.__array_interface__ | {"typestr": f"|V{view.itemsize}", "stream": stream}
    # Its slices have this owner too, which tells each launch whose stream to keep in order with.
    owner = borrowed if sync else borrowed._replace(stream=None)
    array = api.from_cuda_array_interface(described, owner=owner, sync=sync)
    return cuda.devicearray.DeviceNDArray(view.shape, view.strides, view.dtype, array.stream, array.gpu_data)
