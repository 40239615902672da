"""What only a GPU can show: `pytest -m gpu`. tests/profilers has the profilers' part."""

import functools
import os
import subprocess
import sys
import time

import numpy as np
import pytest
from card_arithmetic import INTEGERS, REALS, convert, operate
from gpu import bundled
from gpu.this_card import MACHINE, needs_gpu

import kernelfold as kf
from kernelfold import cuda
from kernelfold.environment import read_settings
from kernelfold.runtime import session

pytestmark = needs_gpu
only_nvidia = pytest.mark.skipif(MACHINE != "nvidia", reason="NVIDIA has it alone")

MODES = {"aot": {"KERNELFOLD_BUILD": "1"}, "jit": {"KERNELFOLD_MODE": "jit"}}
if MACHINE != "amd":
    MODES["numba"] = {"KERNELFOLD_MODE": "numba"}
if MACHINE == "nvidia":
    MODES["stock"] = {"KERNELFOLD_MODE": "stock"}
CASES = {
    name: (command, settings) for family in bundled.cases().values() for name, command, settings in family
}
every_mode = pytest.mark.parametrize("mode", MODES)


@pytest.fixture
def start(tmp_path, monkeypatch):
    def start(mode="jit", **more):
        env = {"KERNELFOLD_MACHINE": MACHINE, "XDG_CACHE_HOME": str(tmp_path), **MODES[mode], **more}
        return session.start(read_settings(env))

    monkeypatch.setattr(session, "_session", None)
    return start


def make_affine():
    @kf.jit(specialize=("a", "b", "n"))
    def affine(x, a, b, n):
        for i in range(cuda.grid(1), n, cuda.gridsize(1)):
            x[i] = a * x[i] + b

    return affine


@pytest.mark.parametrize("name", CASES)
def test_a_benchmark_agrees_with_its_reference_in_every_mode(name, tmp_path):
    command, settings = CASES[name]
    env = {
        **settings,
        "KERNELFOLD_MACHINE": MACHINE,
        "KERNELFOLD_VERIFY": "1",
        "KERNELFOLD_TRACE": "1",
        "XDG_CACHE_HOME": str(tmp_path),
    }
    for mode, chosen in MODES.items():
        try:
            report = bundled.run(command, env | chosen)
        except SystemExit as ending:
            if ending.code:
                raise
            pytest.skip("the program skipped itself")
        assert report.verified and not report.wrong and report.kernel_nanoseconds() > 0, mode


def test_a_sweep_gives_a_row_in_every_mode(tmp_path):
    options = ["-m", MACHINE, "-b", "FIR", "-i", "small", "-r", "2", "-x", *MODES]
    env = {**os.environ, "XDG_CACHE_HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-m", "kernelfold", "run", *options], cwd=tmp_path, env=env, check=True)
    for mode in MODES:
        assert (tmp_path / f"results/{MACHINE}-FIR-{mode}-results-direct.csv").read_text().count(",ok,") >= 2


@pytest.mark.parametrize("off", ["ARGS", "DIMS", "LAUNCH_BOUNDS", None])
def test_no_switch_changes_the_answer(start, off):
    start(**({f"PROTEUS_SPECIALIZE_{off}": "0"} if off else {}))
    x = kf.to_device(np.arange(1000.0))
    make_affine()[3, 96](x, 2.0, -0.5, 999)
    assert x.copy_to_host().tolist() == [2 * i - 0.5 for i in range(999)] + [999]


@every_mode
def test_streams_keep_their_order(start, mode):
    state, affine, streams = start(mode, KERNELFOLD_TRACE="1"), make_affine(), [kf.stream(), kf.stream()]
    arrays = [kf.to_device(np.zeros(1 << 16), stream) for stream in streams]
    for _ in range(300):
        for x, stream in zip(arrays, streams, strict=True):
            affine[64, 128, stream](x, 1.0, 1.0, x.size)
    assert all(
        (x.copy_to_host(stream=stream) == 300).all() for x, stream in zip(arrays, streams, strict=True)
    )
    kf.synchronize()
    assert sum(stats.launches for stats in state.report.binaries) == 600


@every_mode
def test_dynamic_shared_memory_above_48_kb(start, mode):
    @kf.jit
    def reverse(x, size):
        tile = cuda.shared.array(0, np.int32)
        for i in range(cuda.threadIdx.x, x.size, cuda.blockDim.x):
            tile[i] = x[i]
        size[0], size[1] = tile.size, cuda.syncthreads_count(cuda.threadIdx.x & 1)
        for i in range(cuda.threadIdx.x, x.size, cuda.blockDim.x):
            x[i] = tile[x.size - 1 - i]

    start(mode)
    x, size = np.arange(15_000, dtype=np.int32), np.zeros(2, np.int64)
    reverse[1, 256, 0, x.nbytes](x, size)
    assert (x == np.arange(15_000)[::-1]).all() and size.tolist() == [15_000, 128]


@pytest.mark.parametrize("library", ["torch", "cupy", "numba.cuda"])
def test_another_librarys_array_is_changed_in_place(start, library):
    module = pytest.importorskip(library)
    if library != "cupy" and not getattr(module, "cuda", module).is_available():
        pytest.skip(f"this {library} cannot use the GPU")
    start()
    make, read = {
        "torch": (lambda host: module.tensor(host, device="cuda"), lambda x: x.cpu().numpy()),
        "cupy": (lambda host: module.asarray(host), lambda x: x.get()),
        "numba.cuda": (lambda host: module.to_device(host), lambda x: x.copy_to_host()),
    }[library]
    x = make(np.ones(100))
    make_affine()[1, 64](x[::2], 3.0, 1.0, 50)
    kf.synchronize()
    assert read(x).tolist() == [4, 1] * 50


def test_a_replay_leaves_no_trace(start):
    state = start(KERNELFOLD_PAIRING='{"replayed": ["affine"], "rounds": 3}')
    x, stream = kf.to_device(np.ones(1 << 20)), kf.stream()
    make_affine()[256, 256, stream](x, 2.0, 1.0, x.size)
    assert (x.copy_to_host() == 3).all()
    state.report.add_up(is_build_step=False)
    assert len(state.report.pairs[0]["pairs"]) == 3


def test_a_sample_may_wait_for_the_gpu(start):
    def call():
        affine[1, 64](x, 1.0, 1.0, 64)
        x.copy_to_host()

    state, affine, x = start(), make_affine(), kf.to_device(np.zeros(64))
    samples = kf.sample("affine", call, flush=True)
    assert min(samples.times) > 0 and x[0] == samples.calls
    assert not [note for note in state.report.notes if "host's delay" in note]


def test_the_gate_holds_the_gpu_until_it_is_opened_or_loses_patience(start):
    def queue_and_look(seconds):
        driver.record(event, 0)
        time.sleep(seconds)
        seen.append(driver.has_happened(event))

    device, seen = start().device, []
    driver = device.driver
    with driver:
        event = driver.new_event(is_timed=True)
        for seconds in (0, 0, 0, 0, 0.5):
            device.time_queued(functools.partial(queue_and_look, seconds), 0)
    # A busy host may lose one of the short races against the gate's patience, but not all.
    assert not all(seen[:-1]) and seen[-1]


@only_nvidia
def test_cupys_stream_comes_before_the_launch(start):
    cupy = pytest.importorskip("cupy")
    start()
    affine = make_affine()
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.zeros(1 << 24)
        affine[1, 64](x, 2.0, 0.0, 64)  # Compiling must not give CuPy the time to finish.
        kf.synchronize()
        for _ in range(200):
            x += 1
        affine[1, 64](x, 2.0, 0.0, 64)
    kf.synchronize()
    assert x[:64].get().tolist() == [400] * 64


def test_a_debug_kernel_raises(start):
    @kf.jit(debug=True, opt=False)
    def guarded(x):
        if x[cuda.grid(1)] < 0:
            raise ValueError("negative")

    start()
    with pytest.raises(ValueError, match=r"tid=\[0, 0, 3\] ctaid=\[0, 0, 1\]: negative"):
        guarded[2, 4](np.array([1, 1, 1, 1, 1, 1, 1, -1]))
    guarded[2, 4](np.ones(8, int))


@only_nvidia
@every_mode
def test_a_grid_synchronises(start, mode):
    @kf.jit
    def mirror(x, out):
        i = cuda.grid(1)
        x[i] = i
        cuda.cg.this_grid().sync()
        out[i] = x[x.size - 1 - i]

    start(mode)
    out = np.zeros(128, int)
    mirror[4, 32](kf.device_array(128, int), out)
    assert out.tolist() == list(range(127, -1, -1))


def test_the_device_survives_running_out_of_memory(start):
    start()
    with pytest.raises(MemoryError):
        kf.device_array(1 << 50, np.uint8)
    assert kf.to_device(np.ones(3)).copy_to_host().sum() == 3


@pytest.mark.parametrize("mode", ["aot", "jit"])
def test_arithmetic_at_the_edges(start, mode):
    @kf.jit
    def edges(out, rests, integers, reals):
        i, j = cuda.blockIdx.x, cuda.threadIdx.x
        out[0, i, j], out[1, i, j] = integers[i] << integers[j], integers[i] >> integers[j]
        out[2, i, j], out[3, i, j] = np.int64(reals[i]), np.int32(np.float32(reals[i]))
        rests[j] = (1e17 + 16 * j) % reals[2]

    start(mode)
    count, reals = len(INTEGERS), [*REALS[:3], *REALS[3 - len(INTEGERS) :]]
    out, rests = np.zeros((4, count, count), np.int64), np.zeros(count)
    edges[count, count](out, rests, np.array(INTEGERS), np.array(reals))
    for at, name in enumerate(("LShift", "RShift")):
        assert out[at].tolist() == [[operate(name, a, b) for b in INTEGERS] for a in INTEGERS]
    for at, (kind, real) in enumerate((("int64", np.float64), ("int32", np.float32)), 2):
        assert out[at, :, 0].tolist() == [convert(kind, real, value) for value in reals]
    assert rests.tolist() == [(1e17 + 16 * j) % reals[2] for j in range(count)]


@only_nvidia
@pytest.mark.parametrize("more", [{}, {"KERNELFOLD_TRACE": "1"}, {"KERNELFOLD_MODE": "auto"}], ids=str)
def test_a_graph_captures_launches(start, more):
    from cuda.bindings import driver as cu

    from kernelfold.backends.nvidia.driver import call

    start(**more)
    affine, x, stream = make_affine(), kf.to_device(np.zeros(64)), kf.stream()
    affine[1, 64, stream](x, 1.0, 1.0, 64)
    call(cu.cuStreamBeginCapture, stream.handle, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
    for _ in range(300):
        affine[1, 64, stream](x, 1.0, 1.0, 64)
    graph = call(cu.cuGraphInstantiate, call(cu.cuStreamEndCapture, stream.handle), 0)
    for _ in range(2):
        call(cu.cuGraphLaunch, graph, stream.handle)
    assert (x.copy_to_host() == 601).all()
