"""Launches, seen from the driver's side. test_stand_ins.py runs these in a process that has a stand-in."""

import gc
import importlib
import os
import struct
import sys
import threading
import time
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from gpu import stand_in
from gpu.compiling import needs_device_runtime
from gpu.stand_in.card import ILLEGAL_ADDRESS, KERNEL_MS, OUT_OF_MEMORY, require

import kernelfold as kf
from kernelfold import cuda
from kernelfold.backends.base import Launch
from kernelfold.compiler.pipeline import Binary
from kernelfold.compiler.roles import ANY_LAUNCH, Folding
from kernelfold.environment import read_settings
from kernelfold.errors import KernelfoldError, LaunchError
from kernelfold.runtime import dlpack, session

MACHINE = os.environ["KERNELFOLD_MACHINE"]
NVIDIA = MACHINE == "nvidia"
vendor = importlib.import_module(f"gpu.stand_in.{stand_in.LIBRARIES[MACHINE][1]}")
card = vendor.card
only_nvidia = pytest.mark.skipif(not NVIDIA, reason="NVIDIA has it alone")
MODES = ["jit", "build", *["numba"] * NVIDIA]


def named(cuda_name, hip_name):
    return cuda_name if NVIDIA else hip_name


def start(mode="jit", **changes):
    settings = read_settings(
        {**os.environ, **({"KERNELFOLD_BUILD": "1"} if mode == "build" else {"KERNELFOLD_MODE": mode})}
    )
    return session.start(settings._replace(**changes))


@pytest.fixture(autouse=True)
def fresh_card():
    gc.collect()
    card.calls.clear()
    card.refusals.clear()
    card.stack.clear()
    start()
    yield
    card.failing.clear()
    card.effect = card.gate_effect = lambda launched: None
    card.capacity, card.host_ms = 16 << 30, 0
    assert not card.refusals


def expect_refusal(text):
    assert any(text in refusal for refusal in card.refusals), card.refusals
    card.refusals.clear()


def make_scale():
    @kf.jit(specialize=("factor", "n"))
    def scale(x, factor, n):
        i = cuda.grid(1)
        if i < n:
            x[i] *= factor

    return scale


def words(*values):
    return [struct.pack("q", value) for value in values]


def foreign(array, **changes):
    return SimpleNamespace(__cuda_array_interface__={**array.__cuda_array_interface__, **changes})


@pytest.mark.parametrize("mode", MODES)
def test_the_kernel_gets_every_kind_of_argument(mode):
    @kf.jit(specialize=("small", "pair"))
    def mixed(flag, grid, small, single, half, double, wave, pair, brain, record):
        if flag:
            grid[0, 0] = small + single + np.float32(half) + double + wave.imag + pair[0] + pair[1] + record.a
            brain[0] = single

    start(mode)
    whole, brain = kf.device_array((6, 8), np.float32), kf.device_array(3, ml_dtypes.bfloat16)
    record = kf.to_device(np.zeros(1, np.dtype([("a", "f8")]))[0])
    scalars = (np.int8(-3), np.float32(1.5), np.float16(2), -0.0, np.complex64(1 + 2j), (np.uint16(7), 9))
    mixed[(3, 2), (8, 4, 2)](True, whole[1:, ::2], *scalars, brain, record)

    launched = card.launches[-1]
    assert (launched.grid, launched.block, launched.shared, launched.stream) == ((3, 2, 1), (8, 4, 2), 0, 0)
    assert launched.arguments == [
        b"\1",
        *words(0, 0, 20, 4, whole._address + 32, 5, 4, 32, 8),
        *(struct.pack(*each) for each in zip("bfedffHq", (-3, 1.5, 2, -0.0, 1, 2, 7, 9), strict=True)),
        *words(0, 0, 3, 2, brain._address, 3, 2, record._address),
    ]
    name = launched.kernel.name
    assert {"jit": name.startswith("mixed__jit__"), "build": name == "mixed", "numba": name[:3] == "_ZN"}[
        mode
    ]


@pytest.mark.parametrize("mode", MODES)
def test_no_arguments_and_empty_arrays(mode):
    @kf.jit
    def nothing():
        pass

    start(mode)
    nothing[1, 1]()
    assert card.launches[-1].arguments == []
    make_scale()[1, 32](kf.device_array(0), 2.0, 0)
    assert card.launches[-1].arguments[2] == struct.pack("q", 0)


def test_launch_bounds_follow_the_block():
    scale, x = make_scale(), kf.device_array(512)
    for block in (64, (16, 16), 64):
        scale[8, block](x, 2.0, 512)
    assert [launched.kernel.most_threads for launched in card.launches[-3:]] == [64, 256, 64]
    assert card.calls.count(named("cuModuleLoadData", "hipModuleLoadData")) == 2


@pytest.mark.parametrize("fault", ["symbol", "bounds", "layout", "pointer"])
def test_the_stand_in_notices_a_bad_launch(fault):
    scale, x, device = make_scale(), kf.device_array(64), session.current().device
    scale[1, 64](x, 2.0, 64)
    (overload,) = scale._overloads.values()
    unit = overload.policy.pipeline.unit
    binary = device.compiler.compile(
        unit, overload.policy.pipeline.prepared(ANY_LAUNCH), Folding(bounds=64), "scale"
    )
    values = [*struct.unpack("7q", x._bound[2]), 2.0, 64]
    if fault == "layout":
        unit.slots = "PPiiPqqdq"
    if fault == "pointer":
        del x
    with pytest.raises(KernelfoldError):
        program = device.load(
            Binary(unit, binary, "other" if fault == "symbol" else "scale", "", "compiled", 0), print
        )
        program(
            Launch((1, 1, 1), (65 if fault == "bounds" else 64, 1, 1), 0, 0), struct.pack(unit.slots, *values)
        )
    expect_refusal(
        {"symbol": "no kernel", "bounds": "bounds", "layout": "parameters at", "pointer": "not live"}[fault]
    )


def test_copies_keep_values_and_layouts():
    host = np.arange(24.0).reshape(4, 6)
    array = kf.to_device(host)
    array[1:3, ::2] = -1
    host[1:3, ::2] = -1
    other = kf.device_array_like(array)
    other.copy_to_device(array)
    np.testing.assert_array_equal(other.copy_to_host(), host)
    np.testing.assert_array_equal(other.T[::-2].copy_to_host(), host.T[::-2])
    assert card.calls[-1].endswith("StreamSynchronize")


@pytest.mark.parametrize("mode", MODES)
def test_a_host_array_goes_there_and_back(mode):
    def effect(launched):
        np.frombuffer(card.memory(struct.unpack("q", launched.arguments[4])[0], 32))[:] *= 10

    start(mode)
    host, card.effect = np.arange(4.0), effect
    make_scale()[1, 4](host, 10.0, 4)
    assert host.tolist() == [0, 10, 20, 30]


def test_memory_lives_as_long_as_its_views():
    view = kf.device_array(100)[10:]
    address = view._address
    assert card.owner(address)
    del view
    assert not card.owner(address)


@pytest.mark.parametrize("mode", MODES)
def test_launches_are_timed_by_events_and_never_wait(mode):
    state = start(mode, trace=True)
    scale, x = make_scale(), kf.device_array(64)
    scale[1, 64](x, 2.0, 64)
    card.calls.clear()
    for _ in range(999):
        scale[1, 64](x, 2.0, 64)
    assert not [name for name in card.calls if "Synchronize" in name or "Memcpy" in name]
    assert sum("EventCreate" in name for name in card.calls) < 800
    _gate, at, *_ = (at for at, name in enumerate(card.calls) if "Launch" in name)
    assert card.calls[at - 1] == card.calls[at + 1] == named("cuEventRecord", "hipEventRecord")

    kf.synchronize()
    (stats,) = state.report.binaries
    assert (stats.launches, stats.nanoseconds) == (1000, 1000 * KERNEL_MS * 1e6)
    assert [entry[1] for entry in state.report.trace] == [at * KERNEL_MS * 1e6 for at in range(1000)]
    assert stats.metrics["Registers"] == card.launches[-1].kernel.registers


def test_a_sample_flushes_and_counts_only_the_kernel():
    scale, x = make_scale(), kf.device_array(64)
    samples = kf.sample("scale", lambda: scale[1, 64](x, 2.0, 64), flush=True, min_samples=4, max_samples=4)
    assert samples.times == [KERNEL_MS / 1e3] * 4
    assert card.calls.count(named("cuMemsetD8Async", "hipMemsetAsync")) == 4
    assert any(len(memory) == 2 * vendor.CACHE for memory, _ in card.allocations.values())


def seconds_of(state):
    kf.synchronize()
    return state.report.kernel_nanoseconds() / 1e9


@pytest.mark.parametrize("mode", MODES)
def test_a_measured_launch_is_timed_without_the_hosts_delay(mode):
    state, card.host_ms = start(mode, report=os.devnull), 1
    scale, x, stream = make_scale(), kf.device_array(64), kf.stream()
    for each in (0, stream, 0):
        scale[1, 64, each](x, 2.0, 64)
    assert not card.is_held() and not [name for name in card.calls if "Synchronize" in name]
    assert seconds_of(state) == 3 * KERNEL_MS / 1e3 and not state.report.notes


def test_a_program_that_nobody_times_has_no_gate_and_no_events_but_for_its_samples():
    state, card.host_ms, gates = start(), 1, len(card.gates)
    scale, x = make_scale(), kf.device_array(64)
    scale[1, 64](x, 2.0, 64)
    assert (
        len(card.gates) == gates
        and not seconds_of(state)
        and not [name for name in card.calls if "Event" in name]
    )
    assert set(kf.sample("scale", lambda: scale[1, 64](x, 2.0, 64)).times) == {KERNEL_MS / 1e3}


def test_a_library_on_a_stream_is_timed_by_the_clock_of_our_kernels():
    def call():
        for _ in range(3):
            scale[1, 64, stream](x, 2.0, 64)

    state, card.host_ms = start(report=os.devnull), 1
    scale, x, stream = make_scale(), kf.device_array(64), kf.stream()
    ours, theirs = kf.sample("ours", call), kf.sample("theirs", call, library=True, stream=stream)
    assert set(ours.times) == {3 * KERNEL_MS / 1e3} and set(theirs.times) == set(ours.times)
    assert not state.report.notes
    assert kf.sample("host", lambda: time.sleep(0.002), library=True).median >= 0.002
    assert "host is timed by the host's clock" in state.report.notes[0]


def test_a_hold_lasts_until_its_end_or_until_the_host_waits():
    def call():
        assert card.is_held()
        if inside:
            inside()
            assert not card.is_held()

    device, x = session.current().device, kf.device_array(1)
    for inside in (None, None, kf.synchronize, x.copy_to_host, lambda: kf.device_array(1)):  # noqa: B007
        device.time_queued(call, 0)
        assert not card.is_held()


def test_a_launch_that_fails_opens_the_gate():
    start(report=os.devnull)
    card.effect = lambda launched: require(False, ILLEGAL_ADDRESS, "as the test asked")
    with pytest.raises(KernelfoldError):
        make_scale()[1, 64](kf.device_array(64), 2.0, 64)
    assert card.held[-1] and not card.is_held()
    expect_refusal("as the test asked")


def test_a_hold_that_ran_out_is_reported():
    session.current().device.time_queued(card.expire_gate, 0)
    assert "includes the host's delay" in session.current().report.notes[0]


@pytest.mark.parametrize(
    "setting",
    ["KERNELFOLD_SERIALIZED=1", "CUDA_LAUNCH_BLOCKING=1", "HIP_LAUNCH_BLOCKING=1", "KERNELFOLD_HOLD=0"],
)
def test_nothing_is_held_where_launches_are_synchronous(setting, monkeypatch):
    monkeypatch.setenv(*setting.split("="))
    start(report=os.devnull)
    make_scale()[1, 64](kf.device_array(64), 2.0, 64)
    assert sum("Launch" in name for name in card.calls) == 1


def test_holding_stops_where_launches_turn_out_to_be_synchronous():
    state, gates, card.gate_effect = start(report=os.devnull), len(card.gates), lambda _: card.expire_gate()
    scale, x = make_scale(), kf.device_array(64)
    for _ in range(10):
        scale[1, 64](x, 2.0, 64)
    [note] = state.report.notes
    assert len(card.gates) == gates + 3 and "launches are synchronous" in note


def test_a_driver_that_cannot_hold_says_so():
    card.failing[named("cuMemHostAlloc", "hipHostMalloc")] = OUT_OF_MEMORY
    session.current().device.time_queued(lambda: None, 0)
    assert "host's delay" in session.current().report.notes[0]
    expect_refusal("as the test asked")


@only_nvidia
@pytest.mark.parametrize("mode", MODES)
def test_the_stack_grows_before_the_first_launch_is_timed(mode):
    @kf.jit
    def deep(x):
        kept = cuda.local.array(400, np.float64)
        for at in range(x.size):
            kept[at] = x[at]
        x[0] = kept[int(x[1])]

    state, card.stack_limit = start(mode, report=os.devnull), 1024
    deep[1, 1](kf.device_array(400))
    assert card.stack_limit >= 3200 and card.held[-1] and not state.report.notes


@pytest.mark.skipif(NVIDIA, reason="AMD has it alone")
def test_rocm_6_0_refuses_only_dynamic_shared_memory(monkeypatch):
    @kf.jit
    def stage(x):
        tile = cuda.shared.array(0, np.float64)
        tile[cuda.grid(1)] = x[0]
        cuda.syncthreads()
        x[1] = tile[2]

    monkeypatch.setattr(card, "hip_version", 60_032_831)
    start("build")
    x = kf.device_array(64)
    make_scale()[1, 64](x, 2.0, 64)
    with pytest.raises(KernelfoldError, match="needs ROCm 6.1 or later, and this is HIP 6.0"):
        stage[1, 64, 0, 512](x)


@pytest.mark.parametrize("mode", MODES)
def test_streams_of_any_library(mode):
    start(mode)
    scale, x, stream = make_scale(), kf.device_array(64), kf.stream()
    handle = stream.handle
    theirs = [type("Stream", (), {name: handle})() for name in ("cuda_stream", "ptr")]
    for given in (stream, handle, *theirs):
        scale[1, 64, given](x, 2.0, 64)
        assert card.launches[-1].stream == handle
    x.copy_to_host(stream=stream)
    assert card.waited_for == handle
    with pytest.raises(LaunchError, match="is not a stream"):
        scale[1, 64, "first"](x, 2.0, 64)


def test_a_stream_is_destroyed_with_its_last_reference():
    handle = kf.stream().handle
    assert handle not in card.objects and handle not in card.non_blocking


@pytest.mark.parametrize("mode", MODES)
def test_dynamic_shared_memory_above_48_kb(mode):
    @kf.jit
    def stage(x):
        fixed, rest = cuda.shared.array(256, np.float32), cuda.shared.array(0, np.float32)
        fixed[cuda.threadIdx.x] = rest[cuda.threadIdx.x] = x[0]
        cuda.syncthreads()
        x[1] = fixed[1] + rest[2] + rest.size

    start(mode)
    x, most = kf.device_array(2, np.float32), vendor.MOST_SHARED - 1024
    for size in (1024, 48 << 10, most, 2048):
        stage[1, 256, 0, size](x)
        assert card.launches[-1].shared == size
    with pytest.raises(LaunchError, match=f"stage: {most + 1} bytes of dynamic and 1024 of static"):
        stage[1, 256, 0, most + 1](x)


def test_another_librarys_array_is_not_copied_and_the_launch_keeps_its_streams_order():
    scale, x, stream = make_scale(), kf.device_array(64), kf.stream()
    other = stream.handle
    cases = [
        (None, 0, []),
        (1, 0, []),
        (other, other, []),
        (other, 0, [(0, other), (other, 0)]),
        (1, other, [(other, 0), (0, other)]),
    ]
    for producer, consumer, waits in cases:
        theirs, card.stream_waits = foreign(x, stream=producer), []
        card.calls.clear()
        scale[1, 64, consumer](theirs, 2.0, 64)
        assert card.launches[-1].arguments[4] == struct.pack("q", x._address)
        assert card.stream_waits == waits
        assert not [name for name in card.calls if "Memcpy" in name or "Synchronize" in name]
    scale[1, 64](foreign(x, data=(0, False), shape=(0,)), 2.0, 0)
    # A view may be used on any stream later, so here the host has to wait.
    kf.to_device(foreign(x, stream=other))
    assert card.waited_for == other


def test_a_tensor_keeps_the_order_of_pytorchs_current_stream(monkeypatch):
    class Tensor:
        device = None

    x, side, tensor = kf.device_array(64), kf.stream(), Tensor()
    tensor.__cuda_array_interface__ = foreign(x).__cuda_array_interface__
    current = SimpleNamespace(current_stream=lambda device: SimpleNamespace(cuda_stream=side.handle))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, cuda=current))
    card.stream_waits = []
    make_scale()[1, 64](tensor, 2.0, 64)
    assert card.stream_waits == [(0, side.handle), (side.handle, 0)]


def test_an_array_that_comes_by_dlpack_is_waited_for_and_one_on_the_host_is_copied():
    def exported(**_):
        capsule = x._view.__dlpack__()
        dlpack._Tensor.from_address(dlpack._content_of(capsule, b"dltensor")).device_kind = named(2, 10)
        return capsule

    scale, x, stream, host = make_scale(), kf.device_array(64), kf.stream(), np.arange(64.0)
    card.stream_waits = []
    scale[1, 64, stream](SimpleNamespace(__dlpack__=exported), 2.0, 64)
    assert card.launches[-1].arguments[4] == struct.pack("q", x._address)
    assert (card.stream_waits, card.waited_for) == ([(stream.handle, 0)], stream.handle)
    card.calls.clear()
    scale[1, 64](SimpleNamespace(__dlpack__=host.__dlpack__), 2.0, 64)
    assert len([name for name in card.calls if "Memcpy" in name]) == 2


@only_nvidia
def test_numbas_arrays_and_streams_go_both_ways():
    import numba.cuda

    theirs, stream, ours = numba.cuda.device_array(64), numba.cuda.stream(), kf.device_array(64)
    make_scale()[1, 64, stream](theirs, 2.0, 64)
    assert card.launches[-1].arguments[4] == struct.pack("q", theirs.device_ctypes_pointer.value)
    assert card.launches[-1].stream == int(stream.handle)
    assert numba.cuda.as_cuda_array(ours).device_ctypes_pointer.value == ours._address


def test_an_address_that_is_not_the_devices_is_refused():
    host = np.zeros(4)
    with pytest.raises(LaunchError, match="does not know this address"):
        make_scale()[1, 4](SimpleNamespace(__cuda_array_interface__=host.__array_interface__), 2.0, 4)
    card.refusals.clear()


def test_the_current_device_is_used_and_left_current():
    on_first = kf.device_array(4)
    theirs = foreign(on_first)
    card.stack[:] = [1]
    assert start().device.name.endswith(" 1")
    card.stack[:] = [0]
    scale, x = make_scale(), kf.device_array(4)
    scale[1, 4](x, 2.0, 4)
    assert (card.owner(x._address)[1], card.stack) == (1, [0])
    with pytest.raises(LaunchError, match="it is on GPU 0, and this is GPU 1"):
        scale[1, 4](theirs, 2.0, 4)


def test_threads_keep_their_own_arguments():
    def work(n):
        for _ in range(40):
            scale[1, 64](x[:n], 2.0, 64)

    start(trace=True)
    scale, x, before = make_scale(), kf.device_array(64), len(card.launches)
    threads = [threading.Thread(target=work, args=(n,)) for n in (10, 20, 30)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    kf.synchronize()
    sizes = [launched.arguments[2] for launched in card.launches[before:]]
    assert [sizes.count(word) for word in words(10, 20, 30)] == [40] * 3
    assert session.current().report.kernel_nanoseconds() == 120 * KERNEL_MS * 1e6


def test_out_of_memory_collects_garbage_first_and_then_explains():
    card.capacity = sum(len(memory) for memory, _ in card.allocations.values()) + 12_000
    cycle = [kf.device_array(1000)]
    cycle.append(cycle)
    del cycle
    kept = kf.device_array(1000)
    with pytest.raises(MemoryError, match="has no room for 8,000 more bytes") as caught:
        kf.device_array(1000)
    assert isinstance(caught.value, KernelfoldError) and kept.size
    expect_refusal("no room")


def test_every_return_code_is_checked():
    def program():
        start(trace=True, may_hold=False)
        stream, x = kf.stream(), kf.to_device(np.ones(4))
        y = kf.device_array_like(x)
        y.copy_to_device(x)
        make_scale()[1, 4, stream.handle, 60_000](foreign(y), 2.0, 4)
        session.current().device.flush_cache()
        y.copy_to_host()
        del x, y, stream
        kf.synchronize()

    program()
    used = set(card.calls)
    assert len(used) >= 20
    for name in sorted(used):
        card.failing = {name: OUT_OF_MEMORY if "alloc" in name.lower() else ILLEGAL_ADDRESS}
        with pytest.raises(KernelfoldError, match=name.removesuffix("R0600")):
            program()
        card.failing = {}
        card.stack.clear()
    gc.collect()
    card.refusals.clear()


@pytest.mark.filterwarnings("ignore:Could not find source")
def test_a_debug_kernel_raises_what_a_thread_raised():
    @kf.jit(debug=True, opt=False)
    def guarded(x):
        if x[0] < 0:
            raise ValueError("negative")

    x = kf.device_array(1)
    guarded[1, 1](x)
    (overload,) = guarded._overloads.values()
    (status,) = (
        int(key)
        for key, value in overload.policy.pipeline.unit.exceptions.items()
        if value[1] == "ValueError"
    )
    card.memory(card.last_variable, 28)[:] = struct.pack("7i", status, 1, 2, 3, 4, 5, 6)
    with pytest.raises(ValueError, match=r"tid=\[3, 2, 1\] ctaid=\[6, 5, 4\]: negative"):
        guarded[1, 1](x)
    guarded[1, 1](x)


@only_nvidia
@needs_device_runtime
@pytest.mark.parametrize("mode", MODES)
def test_a_grid_that_synchronises_is_launched_cooperatively(mode):
    @kf.jit
    def cooperative(x):
        x[cuda.grid(1)] = 1
        cuda.cg.this_grid().sync()

    start(mode)
    cooperative[2, 32](kf.device_array(64))
    assert card.launches[-1].cooperative
    if mode != "numba":
        with pytest.raises(KernelfoldError, match="cooperative.*must fit at once"):
            cooperative[10_000, 32](kf.device_array(64))
        expect_refusal("does not fit")


@only_nvidia
def test_the_carveout_is_set():
    @kf.jit(shared_memory_carveout="MaxShared")
    def roomy():
        pass

    roomy[1, 1]()
    assert card.launches[-1].kernel.attributes == {vendor.CARVEOUT: 100}
