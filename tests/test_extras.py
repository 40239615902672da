"""What a plain install says when it is asked for something that needs an extra."""

import json
import os
import subprocess
import sys

import pytest

from kernelfold import extras
from kernelfold.backends.detect import gpus_present

#: Python takes a module that is None here for one that is not installed.
WITHOUT_FIGURES = "import sys; sys.modules.update(jinja2=None, matplotlib=None, pandas=None)\n"
#: Hides the compilers' wheels, and any toolkit that this machine has.
WITHOUT_COMPILERS = """
from cuda import pathfinder
from cuda.bindings import nvrtc, nvvm
from cuda.bindings._internal import nvvm as loader
from kernelfold.backends.nvidia import installation

def absent(*name):
    raise pathfinder.DynamicLibNotFoundError('Failure finding "libnvrtc.so.13"')

pathfinder.find_bitcode_lib = nvvm.ir_version = loader._inspect_function_pointer = absent
nvrtc.nvrtcVersion = nvrtc.nvrtcGetSupportedArchs = absent
installation.has_wheels = lambda: False
"""
SCRIPT = """
import numpy as np
from numba import cuda

@cuda.jit
def fill(x):
    x[cuda.grid(1)] = 7

assert cuda.is_available()
x = np.zeros(4)
fill[1, 4](x)
print(x.sum())
"""
no_gpu = pytest.mark.skipif(bool(gpus_present()), reason="there is a real GPU")


def command(*words):
    return f"from kernelfold.cli import main; raise SystemExit(main({list(words)}))"


@pytest.fixture
def python(tmp_path):
    (tmp_path / "fill.py").write_text(SCRIPT)

    def run(text, env=os.environ, **more):
        env = {name: value for name, value in (env | more).items() if value}
        env["XDG_CACHE_HOME"] = str(tmp_path)
        return subprocess.run(
            [sys.executable, "-c", text], env=env, cwd=tmp_path, capture_output=True, text=True
        )

    return run


def assert_one_sentence(done, remedy):
    [line] = done.stderr.splitlines()
    assert done.returncode == 2 and not done.stdout and remedy in line


@pytest.mark.matrix
@pytest.mark.parametrize(
    "text",
    [
        command("profile", "--html", "page.html", "fill.py"),
        command("report"),
        command("plot", "all"),
        "from kernelfold import *; load()",
        "import kernelfold as kf; kf.plot('bar-kernel-speedup')",
        "import kernelfold as kf; kf.run('fill.py')",
        "import kernelfold as kf; kf.compare({'a': print, 'b': print})",
        "import kernelfold as kf\nwith kf.profile(html='page.html'): print('ran')",
    ],
)
def test_without_figures_nothing_runs_and_one_sentence_says_why(python, text):
    assert_one_sentence(python(WITHOUT_FIGURES + text), extras.command("figures"))


def test_a_module_of_no_extra_keeps_its_error():
    error = ModuleNotFoundError(name="numpy")
    assert extras.explained(error, "kf.load") is error


def test_a_wheels_metadata_gives_the_same_requirements(monkeypatch, tmp_path):
    (tmp_path / "kernelfold-1.dist-info").mkdir()
    (tmp_path / "kernelfold-1.dist-info/METADATA").write_text(
        "Name: kernelfold\nVersion: 1\nRequires-Python: >=3.11\n"
        "Requires-Dist: iced-x86; platform_machine == 'x86_64'\n"
        "Requires-Dist: numba-cuda[cu13]; extra == 'cuda'\nRequires-Dist: other>=2; extra == 'cuda'\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(extras, "CHECKOUT", None)
    assert extras.project()["dependencies"] == ["iced-x86; platform_machine == 'x86_64'"]
    assert extras.command("cuda").endswith(" -m pip install 'numba-cuda[cu13]' 'other>=2'")


@no_gpu
@pytest.mark.matrix("without compilers")
@pytest.mark.parametrize(
    ("card", "remedy"), [({}, "'numba-cuda[cu13]'"), ({"version": 12_080}, "KERNELFOLD_CUDA=12")]
)
def test_a_gpu_without_compilers_is_not_replaced_by_the_cpu(python, stand_in_environment, card, remedy):
    env = stand_in_environment("nvidia") | {"KERNELFOLD_MACHINE": "", "STAND_IN": json.dumps(card)}
    done = python(WITHOUT_COMPILERS + command("exec", "fill.py"), env)
    assert_one_sentence(done, remedy)
    assert "-m cpu" in done.stderr
    done = python(WITHOUT_COMPILERS + "import pytest; raise SystemExit(pytest.main(['--kernelfold']))", env)
    assert done.returncode == pytest.ExitCode.USAGE_ERROR and remedy in done.stderr
    assert python(WITHOUT_COMPILERS + command("exec", "-m", "cpu", "fill.py"), env).stdout == "28.0\n"


@no_gpu
@pytest.mark.matrix("without compilers")
def test_a_toolkit_that_cannot_compile_for_the_card_is_no_reason_for_the_cpu(python, stand_in_environment):
    toolkit_only = "from kernelfold.backends.nvidia import installation; installation.has_wheels = bool\n"
    env = stand_in_environment("nvidia") | {"KERNELFOLD_MACHINE": "", "STAND_IN": '{"arch": "sm_990"}'}
    assert_one_sentence(python(toolkit_only + command("exec", "fill.py"), env), extras.command("cuda"))


@pytest.mark.matrix("without compilers")
@pytest.mark.parametrize("call", ["fill.inspect_asm()", "cuda.compile_ptx(lambda x: None, 'void(f4)')"])
def test_numbas_own_use_of_the_compilers_is_explained(python, tmp_path, call):
    (tmp_path / "fill.py").write_text(SCRIPT.replace("print(x.sum())", call))
    done = python(WITHOUT_COMPILERS + command("exec", "-m", "cpu", "fill.py"))
    assert_one_sentence(done, extras.command("cuda"))
