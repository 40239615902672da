"""Asking for a stand-in, and what each command then says of its times."""

import importlib.util
import json

import pytest

import kernelfold as kf
from kernelfold.cli import main
from kernelfold.errors import UsageError

slow = pytest.mark.matrix("commands with a stand-in")
CAVEAT = "no time here is CuPy's on a GPU"
KERNEL = """
    import sys
    import numpy as np
    from numba import cuda

    @cuda.jit
    def scale(values, factor):
        i = cuda.grid(1)
        if i < values.size:
            values[i] *= factor
"""
SCRIPT = f"""{KERNEL}
    import cupy
    ours = cupy.arange(64, dtype=cupy.float32)
    scale[1, 64](ours, np.float32(2))
    scale[1, 64](cuda.as_cuda_array(ours)[32:], np.float32(2))
    numbas = cuda.device_array(64, np.float32)
    cupy.asarray(numbas)[:] = ours
    scale[1, 64](numbas, np.float32(0.5))
    print(numbas.copy_to_host()[[1, 63]], "torch" in sys.modules)
"""


@pytest.fixture
def kernelfold(python):
    def run(command, *words, script=SCRIPT):
        ended = python("-m", "kernelfold", command, "--stand-in", "cupy", *words, script=script)
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return ended.stdout + ended.stderr

    return run


@slow
def test_kernels_use_the_arrays_in_place(kernelfold):
    said = kernelfold("exec", "--stand-in", "torch", "script.py")
    assert "[  1. 126.] False" in said and said.count("no time here is CuPy's or PyTorch's") == 1


@slow
def test_children_inherit_it(kernelfold):
    script = """
        import subprocess, sys
        subprocess.run([sys.executable, "-c", "import cupy; cupy.ones(1).get(); import child"], check=True)
    """
    child = "import textwrap; open('child.py', 'w').write(textwrap.dedent(" + repr(SCRIPT) + "))"
    assert "[  1. 126.]" in kernelfold("exec", "script.py", script=f"\n        {child}{script}")


@slow
def test_the_profile_says_so_once_and_finds_no_copy(kernelfold, tmp_path):
    assert kernelfold("profile", "--json", "p.json", "--html", "p.html", "script.py").count(CAVEAT) == 1
    profile = json.loads((tmp_path / "p.json").read_text())
    assert profile["stand_ins"] == ["cupy"] and CAVEAT in profile["caveat"]
    assert not any(copy["implicit"] for copy in profile["copies"])
    assert (tmp_path / "p.html").read_text().count("no time here is CuPy") == 1


@slow
def test_the_advice_says_so_once(kernelfold, tmp_path):
    assert kernelfold("advise", "--budget", "30", "--json", "a.json", "script.py").count(CAVEAT) == 1
    assert json.loads((tmp_path / "a.json").read_text())["stand_ins"] == ["cupy"]


@slow
def test_the_sanitiser_finds_only_real_faults(kernelfold, python):
    kernelfold("sanitize", "script.py")
    faulty = SCRIPT.replace("i < values.size", "i <= values.size")
    ended = python("-m", "kernelfold", "sanitize", "--stand-in", "cupy", "script.py", script=faulty)
    assert ended.returncode == 1 and "script.py:10" in ended.stdout


@slow
def test_inspect(kernelfold):
    assert "registers" in kernelfold("inspect", "script.py")


@slow
def test_two_scripts_are_compared_with_it(kernelfold):
    said = kernelfold("compare", "-r", "2", "--threshold", "900%", "script.py", "script.py")
    assert said.count(CAVEAT) == 1
    kernelfold("compare", "--counts", "script.py", "script.py")


@slow
def test_a_sweep_says_so_and_stays_apart_from_one_without(kernelfold, python, tmp_path):
    script = f"""{KERNEL}
    try:
        import cupy as xp
    except ImportError:
        xp = np
    scale[1, 64](xp.ones(64), 2.0)
    """
    words = "-r", "1", "-x", "aot", "script.py"
    assert kernelfold("run", *words, script=script).count(CAVEAT) == 1
    resumed = python("-m", "kernelfold", "run", "--resume", *words)
    assert resumed.returncode == 2 and "cannot resume" in resumed.stderr
    assert CAVEAT in python("-m", "kernelfold", "plot", "table-run-time").stdout

    plain = python("-m", "kernelfold", "run", *words, env={"KERNELFOLD_STAND_INS": "cupy"})
    assert plain.returncode == 0 and CAVEAT not in plain.stdout + plain.stderr
    runs = kf.load(tmp_path / "results")
    assert sorted(runs["KERNELFOLD_STAND_INS"].fillna("")) == ["", "cupy"]


@slow
@pytest.mark.skipif(importlib.util.find_spec("cupy") is not None, reason="CuPy is installed")
def test_without_it_the_error_names_the_option(python):
    ended = python("-m", "kernelfold", "exec", "script.py", script=SCRIPT)
    assert ended.returncode == 1 and "add --stand-in cupy" in ended.stderr
    ended = python("-m", "pytest", "--kernelfold", test_it="def test_it():\n    import cupy")
    assert "add --kernelfold-stand-in cupy" in ended.stdout
    ended = python("-m", "pytest", "--kernelfold", test_it="import cupy")
    assert "add --kernelfold-stand-in cupy" in ended.stdout
    ended = python(
        "-m", "pytest", "--kernelfold-stand-in", "cupy", test_it="import cupy\ndef test_it(): pass"
    )
    assert ended.returncode == 0 and CAVEAT in ended.stdout


@slow
def test_it_comes_before_a_cupy_that_is_installed(kernelfold, tmp_path):
    (tmp_path / "cupy.py").write_text("raise RuntimeError('no GPU')")
    assert "[1.]" in kernelfold("exec", "script.py", script="import cupy; print(cupy.ones(1))")


@pytest.mark.parametrize("command", ["run", "profile", "advise", "compare"])
def test_a_gpu_and_a_bad_name_are_refused(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KERNELFOLD_MACHINE", "nvidia")
    (tmp_path / "script.py").touch()
    scripts = ["script.py"] * (1 + (command == "compare"))
    for name, said in (("cupy", "only on the cpu back end"), ("pytorch", "did you mean 'torch'")):
        assert main([command, "--stand-in", name, *scripts]) == 2
        assert said in capsys.readouterr().err


@slow
def test_exec_refuses_a_gpu(python):
    ended = python("-m", "kernelfold", "exec", "-m", "nvidia", "--stand-in", "cupy", "script.py", script="")
    assert ended.returncode == 2 and "only on the cpu back end" in ended.stderr


def test_install_refuses_a_bad_name():
    for wanted, said in (("jax", "choose from cupy, torch"), (3, "stand_in cannot be 3")):
        with pytest.raises(UsageError, match=said):
            kf.install(stand_in=wanted)
