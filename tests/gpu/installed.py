"""Numba programs under `kf.install`, seen from NVIDIA's driver. test_stand_ins.py runs these."""

import contextlib
import os
import struct
import sys
import threading
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from cuda.bindings import driver as cu
from gpu.compiling import needs_device_runtime
from gpu.stand_in import card as stand_in
from gpu.stand_in import cuda_driver
from gpu.stand_in.cuda_driver import card

import kernelfold as kf
from kernelfold.backends.nvidia.compiler import NvidiaCompiler
from kernelfold.backends.nvidia.driver import call
from kernelfold.environment import read_settings
from kernelfold.errors import KernelfoldError, LaunchError
from kernelfold.protocol.pairing import PairingRequest
from kernelfold.runtime import session
from kernelfold.runtime.hooks.auto import background, chooser

kf.install()
from numba import cuda  # noqa: E402
from numba.cuda.decorators import jit as stock_jit  # noqa: E402

GLOBAL = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL


@pytest.fixture(autouse=True)
def fresh_card(monkeypatch, tmp_path):
    monkeypatch.setenv("PROTEUS_CACHE_DIR", str(tmp_path))
    cuda.synchronize()
    card.refusals.clear()
    yield
    card.effect = lambda launched: None
    assert not card.refusals


@pytest.fixture
def eager(monkeypatch):
    """`auto` mode compiles soon, and at once."""
    monkeypatch.setattr(stand_in, "KERNEL_MS", 100)
    monkeypatch.setattr(chooser, "_REVIEW_SECONDS", 0)
    monkeypatch.setattr(background.Background, "submit", lambda _, job: job(lambda f, *given: f(*given)))


def start(mode, **changes):
    return session.start(read_settings({**os.environ, "KERNELFOLD_MODE": mode})._replace(**changes))


def add(x, n):
    if cuda.grid(1) < n:
        x[cuda.grid(1)] += 1


def versions_of(kernel):
    return [*kernel._latest[1].values()][-1].program.__self__._versions


def is_folded(launched):
    return "__jit__" in launched.kernel.name


def values_of(launched):
    size, _, address = struct.unpack("3q", b"".join(launched.arguments[2:5]))
    return np.frombuffer(card.memory(address, 8 * size))


def launch_until(condition, launch):
    for count in range(1, 3000):
        launch()
        cuda.synchronize()
        if condition():
            return count
    pytest.fail("it never came to that")


class Foreign:
    def __init__(self, array, **changes):
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes


@contextlib.contextmanager
def capturing(stream):
    """Yield a list that gets the graph's launches."""
    launches = []
    call(cu.cuStreamBeginCapture, int(stream), GLOBAL)
    yield launches
    launches += card.objects[int(call(cu.cuStreamEndCapture, int(stream)))][2]


@pytest.mark.parametrize("mode", ["jit", "auto"])
@pytest.mark.parametrize("kind", ["Numba's", "a new slice", "foreign", "on another stream", "the host's"])
def test_a_launch_that_nobody_measures_makes_no_more_calls_than_stock_numbas(mode, kind):
    def calls(kernel):
        found = []
        for _ in range(1000):
            argument = given()
            card.calls.clear()
            kernel[1, 64, 0 if kind == "the host's" else stream](argument, 64)
            found.append(card.calls[:])
        return found[500:]

    start(mode)
    x, stream, other = cuda.device_array(64), cuda.stream(), cuda.stream()
    given = {
        "Numba's": lambda: x,
        "a new slice": lambda: x[1:],
        "foreign": lambda: Foreign(x),
        "on another stream": lambda: Foreign(x, stream=int(other)),
        "the host's": lambda: np.zeros(64),
    }[kind]
    with warnings.catch_warnings(action="ignore"):
        most = min(map(len, calls(stock_jit(add))))
    gates, ours = len(card.gates), calls(cuda.jit(add))
    plain = min(ours, key=len)
    assert len(plain) <= most and ("cuEventRecord" in plain) == (kind == "on another stream")
    assert len(ours) - ours.count(plain) <= (0 if mode == "jit" else 15) and len(card.gates) == gates


def test_autos_sample_estimates_the_kernel_time():
    start("auto")
    kernel, x = cuda.jit(add), cuda.device_array(64)
    for _ in range(1000):
        kernel[1, 64](x, 64)
    kf.synchronize()
    assert 0.7 < versions_of(kernel).nanoseconds / (1000 * stand_in.KERNEL_MS * 1e6) <= 1


def test_auto_sees_a_few_long_launches(eager, monkeypatch):
    monkeypatch.setattr(stand_in, "KERNEL_MS", 1000)
    start("auto")
    kernel, x = cuda.jit(add), cuda.device_array(64)
    assert launch_until(lambda: versions_of(kernel).candidates, lambda: kernel[1, 64](x, 64)) < 10


def test_autos_check_writes_none_of_the_programs_memory(eager):
    def effect(launched):
        values_of(launched)[:64] += 1
        if is_folded(launched) and not meanwhile:
            # Another thread's work lands in the midst of the check.
            meanwhile.append(np.frombuffer(card.memory(address, 8 * 128)).__setitem__(slice(64, None), 7))

    start("auto")
    kernel, x, meanwhile, card.effect = cuda.jit(add), cuda.to_device(np.zeros(128)), [], effect
    address = x.device_ctypes_pointer.value
    card.device_writes.clear()
    launches = launch_until(lambda: meanwhile, lambda: kernel[1, 64](x, 64))
    assert versions_of(kernel).candidates[0].is_checked
    assert x.copy_to_host().tolist() == [launches] * 64 + [7] * 64
    assert card.device_writes and all(
        card.owner(at) is not card.owner(address) for at, _ in card.device_writes
    )


def test_autos_check_drops_folded_code_that_differs_and_leaves_no_trace_of_it(eager):
    def effect(launched):
        values_of(launched)[:] += 2 if is_folded(launched) else 1

    start("auto")
    kernel, x, card.effect = cuda.jit(add), cuda.to_device(np.zeros(64)), effect
    is_judged = lambda: versions_of(kernel).candidates and not versions_of(kernel).offered  # noqa: E731
    launches = launch_until(is_judged, lambda: kernel[1, 64](x, 64))
    assert versions_of(kernel).candidates[0].status == "rejected" and x[0] == launches


@pytest.mark.parametrize("stage", ["compile", "load", "check", "trial", "kept"])
def test_whatever_goes_wrong_with_a_candidate_the_program_goes_on(eager, monkeypatch, stage):
    def refuse(card, function, *rest):
        if "__jit__" in card.find("function", function)[2].name:
            [candidate] = versions_of(kernel).candidates
            if stage == "kept" and candidate.is_checked and candidate.status == "open":
                candidate.status = "kept"
            else:
                is_due = stage == "check" or candidate.is_checked
                stand_in.require(not is_due, stand_in.OUT_OF_RESOURCES, "as the test asked")
        usual(card, function, *rest)

    start("auto")
    kernel, x, usual = cuda.jit(add), cuda.to_device(np.zeros(64)), cuda_driver.Cuda._launch
    card.effect = lambda launched: values_of(launched).__iadd__(1)
    kernel[1, 64](x, 64)
    if stage == "compile":
        monkeypatch.setattr(NvidiaCompiler, "compile", lambda *_: 1 / 0)
    elif stage == "load":
        monkeypatch.setitem(card.failing, "cuModuleLoadData", stand_in.OUT_OF_MEMORY)
    else:
        monkeypatch.setattr(cuda_driver.Cuda, "_launch", refuse)
    has_failed = lambda: [each.status for each in versions_of(kernel).candidates] == ["failed"]  # noqa: E731
    assert launch_until(has_failed, lambda: kernel[1, 64](x, 64)) + 1 == x[0]
    card.refusals.clear()


def test_jit_mode_runs_generic_code_if_folding_fails_but_a_measured_run_fails(monkeypatch):
    def compile(compiler, unit, prepared, folding, symbol):
        if folding.block:
            raise KernelfoldError("as the test asked")
        return usual(compiler, unit, prepared, folding, symbol)

    usual, x = NvidiaCompiler.compile, cuda.device_array(64)
    monkeypatch.setattr(NvidiaCompiler, "compile", compile)
    state = start("jit")
    cuda.jit(add)[1, 64](x, 64)
    assert not is_folded(card.launches[-1]) and "add runs generic code" in state.report.notes[0]
    start("jit", trace=True)
    with pytest.raises(KernelfoldError, match="as the test asked"):
        cuda.jit(add)[1, 64](x, 64)


def relax(x, y, w, taps, steps):
    grid, i = cuda.cg.this_grid(), cuda.grid(1)
    for _ in range(steps):
        total = 0.0
        for k in range(taps):
            total += w[k] * x[i + k]
        y[i] = total
        grid.sync()


@needs_device_runtime
@pytest.mark.parametrize("mode", ["jit", "auto"])
def test_a_full_cooperative_grid_runs_though_folded_code_needs_more_registers(eager, monkeypatch, mode):
    def greedy(kernel, *launch):
        return usual(
            SimpleNamespace(registers=128, shared=0) if "__jit__" in kernel.name else kernel, *launch
        )

    usual, state = cuda_driver.resident_blocks, start(mode)
    monkeypatch.setattr(cuda_driver, "resident_blocks", greedy)
    kernel, x = cuda.jit("void(f8[::1], f8[::1], f8[::1], i8, i8)")(relax), cuda.device_array(1 << 15)
    [overload] = kernel.overloads.values()
    blocks, before = overload.max_cooperative_grid_blocks(256), len(card.launches)
    count = launch_until(lambda: card.refusals, lambda: kernel[blocks, 256](x, x, x, 16, 10))
    kernel[blocks, 256](x, x, x, 16, 10)
    assert len(card.launches) - before > count and not any(map(is_folded, card.launches[before:]))
    assert mode == "auto" or "where folded code is refused" in state.report.notes[0]
    assert all("does not fit" in refusal for refusal in card.refusals)
    card.refusals.clear()


@needs_device_runtime
def test_the_largest_cooperative_grid_fits_generic_code_too(monkeypatch):
    def greedy(kernel, *launch):
        return usual(SimpleNamespace(registers=128, shared=0) if kernel.name == "relax" else kernel, *launch)

    usual = cuda_driver.resident_blocks
    monkeypatch.setattr(cuda_driver, "resident_blocks", greedy)
    start("auto")
    [overload] = cuda.jit("void(f8[::1], f8[::1], f8[::1], i8, i8)")(relax).overloads.values()
    assert overload.max_cooperative_grid_blocks((16, 16)) == 2 * cuda_driver.MULTIPROCESSORS


@pytest.mark.parametrize(
    ("mode", "changes"),
    [("jit", {}), ("auto", {}), ("stock", {}), ("jit", {"trace": True}), ("auto", {"trace": True})]
    + [
        ("jit", {"trace": True, "pairing": PairingRequest(seed=0, replayed=["add"], rounds=2)}),
        ("auto", "watch"),
    ],
)
def test_launches_can_be_captured_into_a_graph(eager, tmp_path, mode, changes):
    state = start(mode, **{"watch": tmp_path} if changes == "watch" else changes)
    kernel, x, stream, lender = cuda.jit(add), cuda.device_array(64), cuda.stream(), cuda.stream()
    for _ in range(8):
        kernel[1, 64, stream](x, 64)
    with capturing(stream) as graph:
        for _ in range(300):
            kernel[1, 64, stream](x, 64)
        kernel[1, 64, stream](Foreign(x, stream=int(lender)), 64)
        kernel[2, 32, stream](x, 64)
    kf.synchronize()
    assert len(graph) == 302 and not [each for each in graph if "gate" in each.kernel.name]
    assert any("neither timed nor counted" in note for note in state.report.notes) == bool(changes)


def test_auto_does_its_work_beside_another_threads_capture(eager):
    def work():
        cuda.select_device(0)
        for _ in range(400):
            kernel[1, 64, own](x, 64)

    start("auto")
    kernel, x, own, captured = cuda.jit(add), cuda.device_array(64), cuda.stream(), cuda.stream()
    kernel[1, 64, own](x, 64)
    with capturing(captured):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    assert versions_of(kernel).candidates[0].is_checked


@pytest.mark.parametrize("forbidden", ["allocating", "waiting", "the legacy stream", "a captured event"])
def test_the_stand_in_forbids_what_a_capture_does(forbidden):
    stream, event = cuda.stream(), call(cu.cuEventCreate, 0)
    with pytest.raises(KernelfoldError, match="CAPTURE_INVALIDATED"), capturing(stream):
        call(cu.cuEventRecord, event, int(stream))
        (status, *_) = {
            "allocating": lambda: cu.cuMemAlloc(8),
            "waiting": cu.cuCtxSynchronize,
            "the legacy stream": lambda: cu.cuEventRecord(event, 0),
            "a captured event": lambda: cu.cuEventQuery(event),
        }[forbidden]()
        assert 900 <= status <= 907
    card.refusals.clear()


def test_an_array_of_another_gpu_is_refused():
    start("jit")
    kernel = cuda.jit(add)
    kernel[1, 64](cuda.device_array(64), 64)
    with cuda.gpus[1]:
        theirs = cuda.device_array(64)
        with pytest.raises(LaunchError, match="it is on GPU 1, and this is GPU 0"):
            kernel[1, 64](theirs[1:], 64)


@pytest.fixture
def tensor(monkeypatch):
    class Tensor(Foreign):
        device = None

    side, x = cuda.stream(), cuda.device_array(64)
    current = SimpleNamespace(current_stream=lambda device: SimpleNamespace(cuda_stream=int(side)))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, cuda=current))
    made = Tensor(x)
    made.kept, made.side = x, side
    return made


def test_a_tensors_view_has_no_stream_but_its_launches_keep_pytorchs_order(tensor):
    start("jit")
    view = cuda.as_cuda_array(tensor)
    card.calls.clear()
    view.copy_to_host(np.zeros(64))
    assert not view.stream and "cuMemcpyDtoH" in card.calls
    card.stream_waits = []
    cuda.jit(add)[1, 32](view[32:], 32)
    assert card.stream_waits == [(0, int(tensor.side)), (int(tensor.side), 0)]


@pytest.mark.parametrize("bit", ["is_conj", "is_neg"])
def test_a_tensor_with_a_lazy_sign_is_refused(tensor, bit):
    start("jit")
    setattr(tensor, bit, lambda: True)
    with pytest.raises(LaunchError, match=f"pass its resolve_{bit[3:]}"):
        cuda.jit(add)[1, 64](tensor, 64)


def test_a_watched_launch_is_timed_without_the_hosts_delay(tmp_path, monkeypatch):
    monkeypatch.setattr(card, "host_ms", 1)
    state = start("auto", watch=tmp_path)
    cuda.jit(add)[1, 64](cuda.device_array(64), 64)
    kf.synchronize()
    assert state.report.kernel_nanoseconds() == stand_in.KERNEL_MS * 1e6


def test_stock_mode_launches_numbas_own_binary_with_nothing_folded():
    start("stock")
    x, kernel = cuda.device_array(64), kf.jit(add, specialize="n")
    with warnings.catch_warnings(action="ignore"):
        stock_jit(add)[1, 64](x, 64)
    theirs = card.launches[-1].kernel
    for n in (64, 3):
        kernel[1, 64](x, n)
    ours = card.launches[-1].kernel
    assert ours is card.launches[-2].kernel and ours.name.startswith("_ZN")
    assert (ours.registers, ours.most_threads) == (theirs.registers, theirs.most_threads)
