"""Other libraries' arrays as the arguments of kernels on the CPU."""

import gc
import weakref

import numpy as np
import pytest
from runtime_sessions import running

import kernelfold as kf
from kernelfold import cuda


class ByDlpack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


class ByOldDlpack:
    def __init__(self, array):
        self.__dlpack__ = lambda stream=None: array.__dlpack__()


class ByInterface:
    def __init__(self, array):
        self.array, self.__array_interface__ = array, array.__array_interface__


def bump(x, seen):
    i, j = cuda.grid(2)
    x[i, j] += 1
    if i == j == 0:
        seen[0] = x.strides[1]


@pytest.fixture(autouse=True)
def state(tmp_path_factory):
    with running(tmp_path_factory.getbasetemp() / "loans") as state:
        yield state


@pytest.mark.parametrize("offered", [ByDlpack, ByOldDlpack, ByInterface])
def test_an_array_is_used_where_it_lies(offered):
    whole, seen = np.zeros((5, 8), np.float32), np.zeros(1, np.int64)
    part = whole[1:4, 6:0:-2]
    kf.jit(bump)[1, part.shape](offered(part), seen)
    assert (part == 1).all() and whole.sum() == part.size and seen[0] == -8
    copy = kf.to_device(offered(part))
    part += 1
    assert (copy.copy_to_host() == 1).all()


@pytest.mark.parametrize("offered", [ByDlpack, ByInterface])
def test_an_array_that_is_read_only_is_not_written(offered):
    fixed = np.zeros((1, 1))
    fixed.flags.writeable = False
    with pytest.raises(Exception, match="readonly"):
        kf.jit(bump)[1, 1](offered(fixed), np.zeros(1, np.int64))


def test_a_launch_keeps_no_array_alive():
    array = np.zeros((1, 1), np.float32)
    kernel, alive = kf.jit(bump), weakref.ref(array)
    kernel[1, 1](ByDlpack(array), np.zeros(1, np.int64))
    del array
    gc.collect()
    assert alive() is None


def test_pytorchs_tensors():
    torch = pytest.importorskip("torch")
    kernel, seen = kf.jit(bump), torch.zeros(1, dtype=torch.int64)
    for dtype in (torch.float32, torch.bfloat16, torch.complex64):
        x = torch.zeros(3, 4, dtype=dtype)
        kernel[1, (4, 3)](x.T, seen)
        assert (x == 1).all() and seen.item() == 4 * x.element_size()
    with pytest.raises(kf.KernelfoldError, match="detach"):
        kernel[1, 1](torch.zeros(1, 1, requires_grad=True), seen)
