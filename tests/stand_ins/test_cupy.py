"""The stand-in for CuPy by itself, with no kernel."""

import copy
import gc
import importlib
import importlib.util
import pickle
import sys
import warnings

import numpy as np
import pytest

from kernelfold.errors import UnsupportedError, UsageError
from kernelfold.stand_ins import importing


@pytest.fixture(scope="module")
def cp():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "meta_path", list(sys.meta_path))
        patch.setattr(importing, "_watched", set())
        patch.delenv("KERNELFOLD_MACHINE", raising=False)
        patch.delitem(sys.modules, "cupy", raising=False)
        before = set(sys.modules)
        importing.watch_for(("cupy",))
        assert importlib.util.find_spec("cupy") and "cupy" not in sys.modules
        yield pytest.importorskip("cupy")
        for name in [name for name in set(sys.modules) - before if name.startswith("cupy")]:
            del sys.modules[name]


HOST = np.random.default_rng(0).random((4, 4), np.float32)


@pytest.mark.parametrize(
    "text",
    [
        "2 * a - a / np.float32(3) + a**2 // 1",
        "(a > 0.5) & ~(a == a.T)",
        "a @ a.T + xp.dot(a, a)",
        "xp.where(a < 0.5, a, 0).sum(axis=0)",
        "np.sqrt(a).mean()",
        "np.concatenate([a, a], axis=1).reshape(2, -1)",
        "a[a > 0.5]",
        "a[[0, 2], 1:]",
        "a[: a.argmax() % 3 + 1, None]",
        "xp.fft.irfft2(xp.fft.rfft2(a))",
        "xp.linalg.solve(a, a[0]) * xp.linalg.norm(a)",
        "xp.linalg.svd(a)[1]",
        "xp.pad(a, ((1, 0), (0, 2)), constant_values=7)",
        "xp.meshgrid(xp.arange(3), xp.linspace(0, 1, 2))[1]",
        "xp.unique((a * 3).astype(xp.int32), return_counts=True)[1]",
        "xp.asarray([a.min(), a.max()])",
        "xp.hstack([a, HOST])",
        "xp.full_like(a, a.max()).clip(0, 0.5)",
        "xp.percentile(a, [10, 90])",
        "xp.einsum('ij,jk', a, a)",
        "xp.apply_along_axis(lambda line: xp.cumsum(line), 0, a)",
        "xp.select([a < 0.2, a > 0.8], [a, -a], np.float32(0))",
        "xp.r_[a[0], a[1]]",
        "xp.histogram(a, bins=3)[0]",
    ],
)
def test_results_are_numpys(cp, text):
    ours, theirs = (eval(text, {"xp": xp, "np": np, "a": xp.array(HOST), "HOST": HOST}) for xp in (cp, np))
    assert type(ours) is cp.ndarray and ours.data.mem.ptr % 256 == 0
    np.testing.assert_allclose(ours.get(), theirs, rtol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        *(
            (text, TypeError)
            for text in (
                "np.asarray(a)",
                "HOST.copy()[a > 0]",
                "HOST.copy().__setitem__(..., a)",
                "a + HOST",
                "HOST * a",
                "a == HOST",
                "a + [1, 2, 3, 4]",
                "a + np.array(1.0)",
                "HOST.copy().__iadd__(a)",
                "cp.sqrt(HOST)",
                "cp.add(a, a, out=HOST.copy())",
                "cp.sum(HOST)",
                "cp.sum([a, a])",
                "cp.dot(a, HOST)",
                "cp.concatenate([a, HOST])",
                "cp.where(a > 0, a, HOST)",
                "cp.fft.fft(HOST)",
                "cp.array([a.max(), 1.0])",
                "cp.random.shuffle(HOST.copy())",
                "range(a.argmax())",
                "np.nanpercentile(a, 50)",
                "a.set(HOST.astype(float))",
                "memoryview(a)",
            )
        ),
        ("a.__setitem__(0, HOST[0])", ValueError),
        ("a.__setitem__(0, [1, 2, 3, 4])", ValueError),
        ("cp.array(['text'])", ValueError),
        ("a.astype(object)", ValueError),
        ("a[4]", IndexError),
        ("cp.maximum.reduce(a)", NotImplementedError),
        ("cp.random.default_rng().normal", AttributeError),
        ("cp.cuda.Device(1).use()", RuntimeError),
    ],
)
def test_what_cupy_refuses_is_refused(cp, text, kind):
    with pytest.raises(kind):
        eval(text, {"cp": cp, "np": np, "a": cp.array(HOST), "HOST": HOST})


def test_numbers_are_arrays_with_no_axes(cp):
    a = cp.arange(4)
    for number in (a.sum(), a[1], next(iter(a)), cp.allclose(a, a), cp.count_nonzero(a), cp.random.rand()):
        assert type(number) is cp.ndarray and number.shape == ()
    element = a[1]
    element += 5
    assert a.tolist() == [0, 6, 2, 3] and f"{a.mean():.2f}" == "2.75" and int(a.max()) == 6


def test_copies_between_the_sides_share_nothing(cp):
    host = np.zeros(3)
    for upload in (cp.asarray, cp.atleast_1d, cp.real):
        upload(host)[:] = 1
    a = cp.asarray(host)
    for other in (a.get(), cp.asnumpy(a), copy.copy(a), pickle.loads(pickle.dumps(a))):
        other[:] = 2
    assert not host.any() and not a.any()
    assert cp.asarray(a) is a and cp.array(a) is not a and a[1:].base is a
    assert cp.add(a, 1, out=a) is a and a[1:].data.ptr == a.data.ptr + 8


def test_where_cupy_differs_from_numpy(cp):
    a = cp.array([0, 1, 2])
    a[[1, 3]] = np.array([10, 20])
    assert a.tolist() == [20, 10, 2] and a[cp.array([5])].tolist() == a.take([5]).tolist() == [2]
    assert cp.arange(6).reshape(2, 3)[..., [4]].tolist() == [[1], [4]]

    columns = cp.asfortranarray(cp.array(HOST))
    assert all(each.flags.c_contiguous for each in (columns + columns, columns.copy(), columns.get()))
    assert all(each.flags.f_contiguous for each in (columns.astype(int), cp.zeros_like(columns)))

    columns.diagonal()[:] = 0
    assert columns.trace() == 0
    assert cp.argsort(cp.zeros(100)).tolist() == list(range(100))
    with warnings.catch_warnings(action="error"):
        assert cp.isnan(cp.zeros(1) / 0).all()


def test_random_numbers_take_a_dtype_and_repeat(cp):
    drawn = []
    for _ in range(2):
        cp.random.seed(3)
        drawn.append(cp.random.randn(5, dtype=cp.float32))
    assert drawn[0].dtype == np.float32 and cp.array_equal(*drawn) and drawn[0].std() > 0
    assert (
        cp.random.RandomState(3).rand()
        == np.random.RandomState(3).rand()
        != cp.random.RandomState(3 + 2**40).rand()
    )
    assert cp.random.default_rng(1).integers(0, 5, 3, dtype=cp.int32).dtype == np.int32


def test_streams_events_and_pools(cp):
    start, end, pool = cp.cuda.Event(), cp.cuda.Event(), cp.get_default_memory_pool()
    with pytest.raises(RuntimeError, match="recorded"):
        cp.cuda.get_elapsed_time(start, end)
    gc.collect()
    before = pool.used_bytes()
    with cp.cuda.Device(0), cp.cuda.Stream(non_blocking=True) as stream:
        assert cp.cuda.get_current_stream() is stream
        start.record()
        a = cp.zeros(1000)
        views = a[1:], a.T, a.reshape(10, 100), a[:0]
        end.record()
    assert cp.cuda.get_current_stream() is cp.cuda.Stream.null
    assert cp.cuda.get_elapsed_time(start, end) > 0 and pool.used_bytes() == before + 8000
    del a, views
    assert pool.used_bytes() == before


def test_an_array_over_a_pointer(cp):
    a = cp.arange(6.0)
    pointer = cp.cuda.MemoryPointer(cp.cuda.UnownedMemory(a.data.ptr, a.nbytes, a), 16)
    cp.ndarray((2, 2), a.dtype, pointer)[1] = -1
    assert a.tolist() == [0, 1, 2, 3, -1, -1]


def test_files_give_device_arrays(cp, tmp_path):
    cp.save(tmp_path / "one.npy", cp.ones(2))
    cp.savez(tmp_path / "many.npz", first=cp.ones(2))
    with cp.load(tmp_path / "many.npz") as archive:
        assert (archive["first"] + cp.load(tmp_path / "one.npy")).get().tolist() == [2, 2]


def test_cupyx(cp):
    import cupyx
    from cupyx.scipy import ndimage, special
    from cupyx.scipy.signal.windows import hann

    a = cp.zeros(3)
    cupyx.scatter_add(a, cp.array([0, 0, 2]), 1)
    assert a.tolist() == [2, 0, 1] and type(cupyx.empty_pinned(3)) is np.ndarray
    assert ndimage.maximum_filter(a, 3).tolist() == [2, 2, 1] and special.erf(a)[1] == 0
    assert hann(3).get().tolist() == [0, 1, 0]
    matrices, vectors = cp.array([[[2.0, 1], [1, 2]]] * 3), cp.full((3, 2), 3.0)
    assert cp.allclose(cupyx.lapack.posv(matrices, vectors), 1)
    assert cp.get_array_module(1, a) is cp and cp.get_array_module(HOST) is np


def test_what_is_left_out_is_named(cp):
    from cupy import cublas
    from cupyx.scipy.sparse import csr_matrix

    for use, name in (
        (lambda: cp.RawKernel("", "k"), "cupy.RawKernel"),
        (lambda: cp.ElementwiseKernel("T x", "T y", "y = x"), "cupy.ElementwiseKernel"),
        (lambda: cublas.gemm("N", "N"), "cupy.cublas.gemm"),
        (lambda: csr_matrix((2, 2)), "cupyx.scipy.sparse.csr_matrix"),
        (lambda: cp.cuda.Stream().begin_capture(), "begin_capture"),
    ):
        with pytest.raises(UnsupportedError, match=name):
            use()
    with pytest.raises(AttributeError, match="stand-in for CuPy has no cupy.zeroes"):
        cp.zeroes(3)
    assert not isinstance(cp.zeros(1), csr_matrix)


def test_a_library_that_defines_a_raw_kernel_can_be_imported(cp, tmp_path, monkeypatch):
    (tmp_path / "with_a_raw_kernel.py").write_text("import cupy\nkernel = cupy.RawKernel('', 'k')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UnsupportedError, match="RawKernel"):
        importlib.import_module("with_a_raw_kernel").kernel((1,), (1,), ())


def test_it_cannot_replace_a_cupy_that_is_imported(cp, monkeypatch):
    monkeypatch.setattr(importing, "_watched", set())
    with pytest.raises(UsageError, match="imported already"):
        importing.watch_for(("cupy",))
