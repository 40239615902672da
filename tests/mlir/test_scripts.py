"""Programs that say `from numba_cuda_mlir import cuda`, under each way of running them."""

import json

import pytest

from kernelfold.backends.amd import rocm
from kernelfold.results import load_records

pytestmark = pytest.mark.matrix("mlir scripts")

HEAD = """
import sys
import numpy as np
from numba_cuda_mlir import cuda, types
"""
SCALE = (
    HEAD
    + """
OFFSET = 1

@cuda.jit(device=True)
def shifted(x):
    return x + OFFSET

@cuda.jit
def scale(values, factor: types.float64):
    i, j = cuda.grid(2)
    if i < values.shape[0] and j < values.shape[1]:
        for _ in range(0, values.shape[1] // 3, 2):
            values[i, j] = shifted(values[i, j] * factor)

values = cuda.to_device(np.ones((40, 6)))
for _ in range(3):
    scale[(5, 1), (8, 8)](values, 2.5)
print(values.copy_to_host().sum(), "numba" in sys.modules)
"""
)
SCALED = f"{240 * ((2.5 + 1) * 2.5 + 1) * 2.5 + 240} False\n"


@pytest.mark.parametrize(
    "options",
    [
        ["--specialize", "scale:factor,values"],
        [],
        ["--mode", "numba", "--specialize", "scale:factor"],
        ["--remap", "scale:yx:32x2"],
    ],
)
def test_a_script_runs_in_each_mode_without_numba(run, options):
    assert run(SCALE, "exec", *options).stdout == SCALED


def test_a_second_run_compiles_nothing_and_a_change_is_noticed(run):
    refusing = "from numba_cuda_mlir import mlir_compiler\nmlir_compiler.compile_mlir = None\nOFFSET = 1"
    assert run(SCALE, "exec").stdout == run(SCALE.replace("OFFSET = 1", refusing), "exec").stdout == SCALED
    assert run(SCALE.replace("OFFSET = 1", "OFFSET = 0"), "exec").stdout == f"{240 * 2.5**3} False\n"
    inexact = SCALE.replace("2.5", "0.1")
    assert (
        run(inexact.replace("types.float64", "types.float32"), "exec").stdout != run(inexact, "exec").stdout
    )


def test_install_reaches_this_process_and_its_children(run, tmp_path):
    (tmp_path / "child.py").write_text(SCALE)
    parent = "import subprocess, sys, kernelfold\nkernelfold.install()\n"
    parent += "subprocess.run([sys.executable, 'child.py'])"
    assert run(parent + SCALE).stdout == 2 * SCALED


def test_the_driver_measures_and_checks_it(run, tmp_path):
    run(SCALE, "run", "-x", "jit", "-r", "1", "--specialize", "scale:factor")
    records = load_records(tmp_path / "results")
    assert {(record.mode, record.status) for record in records} == {("aot", "ok"), ("jit", "ok")}


def test_arrays_of_any_alignment_temporaries_and_errors(run):
    run(
        HEAD
        + """
import pytest
from kernelfold.runtime import session

@cuda.jit
def double(values):
    values[cuda.grid(1)] *= 2

packed = np.zeros(8, [("flag", "u4"), ("x", "f8")])
packed["x"] = np.arange(8)
class Field:
    __cuda_array_interface__ = packed["x"].__array_interface__
double[1, 8](Field())
assert packed.tolist() == [(0, 2 * x) for x in range(8)]

@cuda.jit
def mean(out, values):
    out[cuda.grid(1)] = np.mean(values)

out = np.zeros(64)
mean[1, 64](out, np.arange(27).reshape(3, 3, 3))
allocated, freed = session.current().device.allocations_in_kernels()
assert set(out) == {13} and allocated == freed > 0

@cuda.jit(debug=True, opt=False)
def checks(values):
    assert values[cuda.grid(1)] < 5

with pytest.raises(AssertionError, match=r"tid=\\[0, 0, 5\\].*assertion failed"):
    checks[1, 8](np.arange(8))

@cuda.jit("void(int64[:])")
def waits(counts):
    counts[cuda.grid(1)] = 1
    cuda.cg.this_grid().sync()
    counts[cuda.grid(1)] += cuda.atomic.cas(counts, len(counts) - 1, -1, 0)

(compiled,) = waits.overloads.values()
assert compiled.max_cooperative_grid_blocks(32) >= 4 and ".target sm_90" in compiled.inspect_asm()
counts = np.full(129, 7)
waits[4, 32](counts)
assert set(counts[:-1]) == {8}
""",
        "exec",
    )


def test_another_version_or_none_gets_one_sentence(run, tmp_path):
    (tmp_path / "numba_cuda_mlir.py").write_text("__version__ = '0.7.0'")
    other = run(HEAD, "exec", status=2).stderr
    (tmp_path / "numba_cuda_mlir.py").write_text("raise ModuleNotFoundError(name=__name__)")
    missing = run(HEAD, "exec", status=2).stderr
    for said in (other, missing):
        assert said.count("\n") == 1 and "pip install numba-cuda-mlir==0.6.1" in said
    assert "this is 0.7.0" in other
    under_pytest = "import pytest; raise SystemExit(pytest.main(['--kernelfold', 'test_it.py']))"
    (tmp_path / "test_it.py").write_text(HEAD)
    assert "pip install numba-cuda-mlir==0.6.1" in run(under_pytest, status=2).stdout


def test_install_after_the_import_mends_names_and_reports_earlier_kernels(run):
    late = "from numba_cuda_mlir.cuda import jit\n@jit\ndef early(x): pass\n"
    late += "import kernelfold as kf\nkf.install()\n"
    ended = run(SCALE.replace("OFFSET = 1", late + "OFFSET = 1").replace("@cuda.jit\n", "@jit\n"))
    assert ended.stdout == SCALED and "too late for these kernels" in ended.stderr and "early" in ended.stderr


def test_it_takes_the_arrays_of_cupys_stand_in(run):
    source = SCALE.replace("cuda.to_device(np.ones", "__import__('cupy').asarray(np.ones")
    assert run(source.replace("copy_to_host", "get"), "exec", "--stand-in", "cupy").stdout == SCALED


def test_a_program_that_does_not_use_it_never_imports_it(run):
    source = SCALE.replace("from numba_cuda_mlir", "from numba").replace('"numba" in', '"numba_cuda_mlir" in')
    assert run(source, "exec").stdout == SCALED


def test_it_compiles_for_every_gpu(run):
    archs = ["sm_80", "sm_90", "sm_100", *([] if rocm.find().missing else ["gfx90a", "gfx1100"])]
    ended = run(SCALE, "inspect", "--json", "--specialize", "scale:factor", "--arch", *archs, "--")
    entries = list(map(json.loads, ended.stdout.splitlines()))
    assert [entry["target"][1] for entry in entries] == archs
    for entry in entries:
        assert entry["specialised"]["CodeBytes"] < entry["generic"]["CodeBytes"]
        assert "stock" not in entry or entry["generic"]["Instructions"] < entry["stock"]["Instructions"]


@pytest.mark.parametrize("mode", ["jit", "stock", "numba"])
def test_it_launches_on_nvidias_driver(run, stand_in_environment, tmp_path, mode):
    base = stand_in_environment("nvidia")
    run(
        SCALE,
        "exec",
        "--specialize",
        "scale:factor",
        base=base,
        KERNELFOLD_MODE=mode,
        KERNELFOLD_REPORT="report",
    )
    report = json.loads((tmp_path / "report").read_text())
    assert (report["machine"], report["launches"]) == ("nvidia", 3)


def test_on_nvidia_a_kernel_that_cannot_be_generic_runs_as_its_own_code(run, stand_in_environment):
    source = (
        HEAD
        + """
from numba_cuda_mlir.numba_cuda.misc.special import literally

@cuda.jit
def fill(values, number):
    values[0] = literally(number)

for number in (1, 2):
    fill[1, 1](cuda.device_array(1), number)
"""
    )
    assert run(source, "exec", base=stand_in_environment("nvidia")).stderr.count("own code") == 1
    assert "needs an argument's value" in run(source, "exec", status=1).stderr
