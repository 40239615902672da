"""A launch's inline cache, and the slices and uploads that go round Numba's own code."""

import collections
import enum
import gc
import itertools
import weakref

import numpy as np
import pytest
from runtime_sessions import in_a_child

import kernelfold as kf

pytestmark = pytest.mark.usefixtures("cpu")
Pair = collections.namedtuple("Pair", "a b")


class Side(enum.IntEnum):
    LEFT, RIGHT = 1, 2


def doubled(out, value):
    out[0] = value + value


def test_a_launch_of_other_types_does_not_take_the_last_ones_code():
    kernel, out = kf.jit(doubled), kf.device_array(1)
    values = [(3, 6), (2.5, 5), (2**63 + 2**12, 2**13), (-1, -2), (Side.RIGHT, 4), (np.int64(4), 8)]
    for value, expected in values * 2:
        kernel[1, 1](out, value)
        assert out[0] == expected
    narrow = kf.device_array(1, np.float32)
    kernel[1, 1](narrow, 3)
    assert narrow[0] == 6
    with pytest.raises(ValueError, match="too large"):
        kernel[1, 1](narrow, 2**64)
    with pytest.raises(TypeError, match="takes 2 arguments"):
        kernel[1, 1](narrow)


class Body(enum.Enum):
    EARTH, MOON = (6e24, 6371), (7e22, 1737)


def weigh(out, body):
    out[0], out[1] = body.value


def test_an_enumeration_of_tuples_passes_each_member():
    kernel, out = kf.jit(weigh), kf.device_array(2)
    for body in [*Body] * 2:
        kernel[1, 1](out, body)
        assert tuple(out.copy_to_host()) == body.value


def shift(arrays, step):
    for i in range(arrays[0].size):
        arrays[0][i] = arrays[1][i] + step


def test_arrays_that_come_to_overlap_get_other_code():
    kernel, whole = kf.jit(shift), kf.to_device(np.zeros(130))
    for pair in (Pair, lambda *both: both):
        kernel[1, 1](pair(whole[:64], whole[64:128]), 0.0)
        kernel[1, 1](pair(whole[1:65], whole[:64]), 1.0)
        assert whole[64] == 64
        whole[:] = 0


KEYS = [0, -1, np.int32(2), 7, slice(None), slice(1, 3), slice(-2, 99), slice(2, 2), slice(None, None, 2)]


@in_a_child
def test_slices_and_assignments_are_what_numba_would_give():
    kf.install()
    from numba import cuda

    def described(index):
        try:
            part = index()
        except IndexError:
            return IndexError
        if not cuda.is_cuda_array(part):
            return part
        steps = [stride for stride, size in zip(part.strides, part.shape, strict=True) if size > 1]
        place = part.__cuda_array_interface__["data"], part.gpu_data.size, part.alloc_size
        return type(part), part.shape, steps, part.flags, part._numba_type_, part.stream, place

    host, stream = np.arange(60.0).reshape(3, 4, 5), cuda.stream()
    cuda.synchronize()
    for array in (cuda.to_device(host, stream), cuda.to_device(np.asfortranarray(host))):
        for key in [*KEYS, *itertools.product(KEYS, KEYS), (1, 2, 3), (1, slice(2), 3), (0, 0, 0, 0)]:
            assert described(lambda: array[key]) == described(lambda: array.getitem(key)), key  # noqa: B023

    part = cuda.to_device(host)[1][2:]
    memory = weakref.ref(part._kernelfold_view[0]._owner)
    flat = part.ravel()
    del part
    gc.collect()
    assert memory() and (flat.copy_to_host() == host[1, 2:].ravel()).all()
    del flat
    gc.collect()
    assert memory() is None

    for dtype, value in (("f4", 0.1), ("u1", -300)):
        ours, numbas = (cuda.to_device(host.astype(dtype)) for _ in range(2))
        ours[1:, ::2] = value
        numbas.setitem((slice(1, None), slice(None, None, 2)), value)
        assert (ours.copy_to_host() == numbas.copy_to_host()).all()


def test_records_that_differ_in_alignment_alone_keep_their_own_types():
    kinds = [np.dtype([("x", "f2"), ("y", "f2")], align=is_aligned) for is_aligned in (False, True)]
    assert [kf.device_array(1, kind)._argument_type[1].isalignedstruct for kind in kinds] == [False, True]
