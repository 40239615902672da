"""PyTorch's and CuPy's part in an unmodified program."""

import functools
from typing import Any

from kernelfold.errors import LaunchError
from kernelfold.frontends.common.package import Package
from kernelfold.runtime import borrowing, session


def install(package: Package) -> None:
    ours = functools.wraps(package.stock_as_cuda_array)(functools.partial(_as_cuda_array, package))
    package.cuda.as_cuda_array = package.api.as_cuda_array = ours


def _as_cuda_array(package: Package, obj: Any, sync: bool = True) -> Any:
    """Return a device array over the memory of any library's array, which kernels must be able to reach."""
    if not borrowing.is_offered(obj) or package.devicearray.is_cuda_ndarray(obj):
        return package.stock_as_cuda_array(obj, sync)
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
    array = package.api.from_cuda_array_interface(described, owner=owner, sync=sync)
    return package.devicearray.DeviceNDArray(
        view.shape, view.strides, view.dtype, array.stream, array.gpu_data
    )
