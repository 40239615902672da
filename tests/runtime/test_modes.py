"""The three modes, each in a process of its own, as the driver runs them."""

import json
import os
import subprocess
import sys

import pytest

PROGRAM = """
import sys
import numpy as np
import kernelfold as kf
from kernelfold import cuda
import helper

@kf.jit(specialize=("n",))
def scale(out, x, n):
    i = cuda.grid(1)
    if i < n:
        out[i] = helper.times(x[i]) + n

x = np.arange(100, dtype=sys.argv[1])
out = kf.device_array_like(x)
for _ in range(3):
    scale[4, 32](out, kf.to_device(x), 100)
kf.check("sum", out.copy_to_host().sum())
kf.check("imported", " ".join(name for name in ("numba", "llvmlite") if name in sys.modules))
"""
HELPER = """
import kernelfold as kf
FACTOR = {}

@kf.jit(device=True)
def times(x):
    kf.async_commit()  # code that names both `kf` and `cuda` must not import Numba either
    return FACTOR * x
"""
SUM = 2 * 4950 + 100 * 100


class Project:
    def __init__(self, folder):
        self.folder = folder
        (folder / "program.py").write_text(PROGRAM)
        (folder / "helper.py").write_text(HELPER.format(2))

    def start(self, dtype="float64", report="report", **variables):
        env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("KERNELFOLD", "PROTEUS"))
        }
        env |= {"KERNELFOLD_MACHINE": "cpu", "KERNELFOLD_REPORT": report, "PYTHONDONTWRITEBYTECODE": "1"}
        env |= {"XDG_CACHE_HOME": str(self.folder / "home")} | {name: str(v) for name, v in variables.items()}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "program.py", dtype], cwd=self.folder, env=env, **pipes)

    def run(self, **variables):
        process = self.start(**variables)
        _, errors = process.communicate()
        assert process.returncode == 0, errors
        return json.loads((self.folder / "report").read_text().splitlines()[-1])

    def refusal(self, **variables):
        process = self.start(**variables)
        _, errors = process.communicate()
        assert "Traceback" not in errors
        return process.returncode, errors


def value(report, name):
    return report["checks"][name]["value"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("built"))
    report = project.run(KERNELFOLD_BUILD=1, KERNELFOLD_BUILD_DIR="build")
    assert report["build_time"] > 0 == report["jit_time"]
    return project


def test_aot_loads_no_compiler(built):
    report = built.run(KERNELFOLD_MODE="aot", KERNELFOLD_BUILD_DIR="build")
    assert (value(report, "sum"), value(report, "imported")) == (SUM, "")
    assert (report["jit_time"], report["launches"]) == (0, 3)


def test_jit_compiles_once_without_numba_and_then_needs_no_compiler(built, tmp_path):
    variables = {"KERNELFOLD_MODE": "proteus", "KERNELFOLD_BUILD_DIR": "build", "PROTEUS_CACHE_DIR": tmp_path}
    for imported, origin, hits in (("llvmlite", "compiled", 2), ("", "stored", 3)):
        report = built.run(**variables)
        (only,) = report["specializations"]
        assert (value(report, "sum"), value(report, "imported")) == (SUM, imported)
        assert (only["origin"], only["execs"], only["hits"], only["folded"]) == (
            origin,
            3,
            hits,
            {"n": "100"},
        )
        assert report["jit_time"] >= only["jit_time"] > 0


def test_with_the_stored_cache_off_nothing_is_written(built, tmp_path):
    built.run(KERNELFOLD_BUILD_DIR="build", PROTEUS_CACHE_DIR=tmp_path, PROTEUS_USE_STORED_CACHE=0)
    assert not list(tmp_path.iterdir())


def test_numba_mode_compiles_from_source_and_keeps_nothing(built, tmp_path):
    report = built.run(KERNELFOLD_MODE="jitify", PROTEUS_CACHE_DIR=tmp_path)
    assert (value(report, "sum"), value(report, "imported")) == (SUM, "numba llvmlite")
    assert report["specializations"][0]["folded"] == {"n": "100"}
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("mode", ["aot", "jit"])
def test_what_was_not_built_is_an_error(built, mode):
    code, errors = built.refusal(dtype="float32", KERNELFOLD_MODE=mode, KERNELFOLD_BUILD_DIR="build")
    assert code == 1
    assert "scale is not built" in errors and "KERNELFOLD_BUILD=1" in errors


@pytest.mark.parametrize("name", ["KERNELFOLD_MODE", "KERNELFOLD_THREADS", "PROTEUS_SPECIALIZE_ARGS"])
def test_a_bad_variable_is_named(built, name):
    code, errors = built.refusal(**{name: "many"})
    assert code == 2
    assert f"{name}='many'" in errors


def test_processes_can_share_an_empty_cache(built, tmp_path):
    variables = {"KERNELFOLD_BUILD_DIR": "build", "PROTEUS_CACHE_DIR": tmp_path / "cache"}
    for process in [built.start(report=str(tmp_path / "all"), **variables) for _ in range(4)]:
        process.communicate()
    reports = map(json.loads, (tmp_path / "all").read_text().splitlines())
    assert [value(report, "sum") for report in reports] == [SUM] * 4
    assert len(list((tmp_path / "cache").iterdir())) == 1


def test_a_program_runs_alone_and_notices_a_global_of_a_callee_in_another_file(tmp_path):
    project = Project(tmp_path)
    assert value(project.run(), "sum") == SUM
    assert value(project.run(), "imported") == ""
    (tmp_path / "helper.py").write_text(HELPER.format(3))
    assert value(project.run(), "sum") == SUM + 4950
