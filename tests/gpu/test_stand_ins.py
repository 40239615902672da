"""Whole programs and sweeps on the stand-in drivers, and on none."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from gpu.stand_in.card import KERNEL_MS

from kernelfold import results
from kernelfold.backends.detect import gpus_present

both = pytest.mark.parametrize("machine", ["nvidia", "amd"])
PROGRAM = """
import sys
import numpy as np
import kernelfold as kf
from kernelfold import cuda

@kf.jit(specialize="n")
def fill(x, n):
    if cuda.grid(1) < n:
        x[cuda.grid(1)] = n

x = kf.to_device(np.zeros(100))
for _ in range(4):
    fill[1, 128](x, 100)
kf.verify("size", x.copy_to_host().size, 100)
with open("/proc/self/maps") as file:
    loaded = file.read() + " ".join(sys.modules)
compilers = ("numba.cuda", "libllvmlite", "libnvvm", "libnvJitLink", "libnvrtc")
print(*(name for name in compilers if name in loaded))
"""


@pytest.fixture
def python(tmp_path):
    (tmp_path / "fill.py").write_text(PROGRAM)

    def run(env, *arguments, **more):
        command = [sys.executable, *(arguments or ["fill.py"])]
        return subprocess.run(command, env={**env, **more}, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("machine", "name"), [("nvidia", "launches"), ("amd", "launches"), ("nvidia", "installed")]
)
def test_launches(machine, name, stand_in_environment, python):
    checks = Path(__file__).with_name(f"{name}.py")
    done = python(stand_in_environment(machine), "-m", "pytest", "-q", "-p", "no:cacheprovider", checks)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.matrix
@both
def test_a_built_program_loads_only_the_compilers_that_it_needs(
    machine, stand_in_environment, python, tmp_path
):
    folders = {"KERNELFOLD_BUILD_DIR": "build", "PROTEUS_CACHE_DIR": "cache", "KERNELFOLD_REPORT": "report"}
    env = stand_in_environment(machine) | folders | {"KERNELFOLD_TRACE": "1"}
    steps = [{"KERNELFOLD_BUILD": "1"}, {"KERNELFOLD_MODE": "aot"}, {}, {}]
    runs = [python(env, **step) for step in steps]
    assert [done.stderr for done in runs] == [""] * 4
    build, aot, cold, warm = (done.stdout.splitlines()[-1].split() for done in runs)
    assert "numba.cuda" in build and aot == warm == []
    assert cold == (["libnvvm", "libnvJitLink"] if machine == "nvidia" else ["libllvmlite"])
    reports = [json.loads(line) for line in (tmp_path / "report").read_text().splitlines()]
    assert [each["specializations"][0]["origin"] for each in reports] == [
        "built",
        "built",
        "compiled",
        "stored",
    ]
    assert {(each["machine"], each["launches"], each["kernel_time"]) for each in reports} == {
        (machine, 4, 0.001)
    }


@pytest.mark.matrix("commands on a stand-in")
@both
def test_a_sweep_runs_every_mode(machine, stand_in_environment, python, tmp_path):
    (tmp_path / "fill.toml").write_text('[benchmark.fill]\nprogram = "fill.py"\n')
    options = ["-t", "fill.toml", "-m", machine, "-x", "jit", "numba", "-r", "1"]
    done = python(
        stand_in_environment(machine), "-m", "kernelfold", "run", *options, STAND_IN='{"host_ms": 1}'
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for mode in ("aot", "jit", "numba"):
        (path,) = (tmp_path / "results").glob(f"{machine}-fill-{mode}-results-direct.csv")
        skipped = (machine, mode) == ("amd", "numba")
        assert (",skipped," if skipped else ",ok,") in path.read_text()
    for record in results.load_records(tmp_path / "results"):
        # The stand-in charges the host's delay to any launch that is not held.
        assert record.status == "skipped" or record.kernel_time == 4 * KERNEL_MS / 1e3
        software = {"nvidia": {"NVIDIA driver", "libNVVM", "nvJitLink"}, "amd": {"HIP", "LLVM"}}[machine]
        assert software <= record.provenance["versions"].keys()


def test_a_gpu_is_the_default_where_there_is_one(stand_in_environment, python):
    code = "import kernelfold as kf; print(*kf.target())"
    done = python(
        stand_in_environment("nvidia"), "-c", code, KERNELFOLD_MACHINE="", STAND_IN='{"arch": "sm_86"}'
    )
    assert done.stdout == "nvidia sm_86\n" and not done.stderr


def assert_explained(done, *texts):
    assert done.returncode == 1 and "Traceback" not in done.stderr and not done.stdout
    assert all(text in done.stderr for text in texts), done.stderr


@both
def test_a_gpu_that_is_not_there_is_an_error(machine, stand_in_environment, python):
    done = python(stand_in_environment(machine), STAND_IN='{"devices": 0}')
    assert_explained(done, f"there is no {machine.upper()} GPU", "_VISIBLE_DEVICES", "-m cpu")


@both
@pytest.mark.skipif(bool(gpus_present()), reason="there is a driver")
def test_a_driver_that_is_not_there_is_an_error(machine, python):
    assert_explained(python(os.environ, KERNELFOLD_MACHINE=machine), f"{machine.upper()} GPU")


@pytest.mark.parametrize(
    ("card", "text"), [({"version": 12040}, "CUDA 12.4 at most"), ({"arch": "sm_70"}, "cannot compile for")]
)
def test_wheels_that_are_too_new_are_explained(card, text, stand_in_environment, python):
    from cuda.bindings import __version__

    if __version__.startswith("12."):
        pytest.skip("these are the CUDA 12 wheels")
    assert_explained(
        python(stand_in_environment("nvidia"), STAND_IN=json.dumps(card)), text, "KERNELFOLD_CUDA=12"
    )


def test_a_kernel_that_fails_after_the_last_wait_makes_the_run_wrong(stand_in_environment, python, tmp_path):
    failing = json.dumps({"failing": {"cuCtxSynchronize": 700}})
    done = python(stand_in_environment("nvidia"), STAND_IN=failing, KERNELFOLD_REPORT="report")
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in done.stderr
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in json.loads((tmp_path / "report").read_text())["wrong"][0]


@pytest.mark.matrix
@both
def test_auto_mode_checks_and_tries_folded_code(machine, stand_in_environment, python, tmp_path):
    """All launches take one time here, so it loses. Only copies wait for the device."""
    (tmp_path / "auto.py").write_text(
        PROGRAM
        + """
from kernelfold.runtime.hooks.auto import chooser
chooser._PATIENCE = chooser._REVIEW_SECONDS = 0
fill._forget_code()
fill[1, 128](x, 100)
versions = [*fill._latest[1].values()][-1].program.__self__._versions
while versions.offered or not versions.candidates:
    fill[1, 128](x, 100)
    x.copy_to_host()
"""
    )
    done = python(stand_in_environment(machine), "auto.py", KERNELFOLD_MODE="auto", KERNELFOLD_EXPLAIN="1")
    assert "it ran 1.00× as fast in 6 pairs" in done.stderr and done.returncode == 0, done.stderr
