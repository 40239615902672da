import importlib.util
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")


@pytest.mark.matrix("commands with a stand-in")
def test_its_cases(python):
    both = "--kernelfold-stand-in", "torch", "--kernelfold-stand-in", "cupy"
    ended = python(
        "-m", "pytest", "-p", "no:cacheprovider", *both, Path(__file__).with_name("torch_cases.py")
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert "no time here is CuPy's or PyTorch's" in ended.stdout and "skipped" not in ended.stdout


@pytest.mark.matrix("commands with a stand-in")
def test_it_may_come_after_the_import_and_reaches_children(python):
    script = """
        import subprocess, sys, torch
        import kernelfold as kf
        kf.install(stand_in="torch")
        print(torch.ones(1).cuda().device, flush=True)
        subprocess.run([sys.executable, "-c", "import torch; print(torch.ones(1, device='cuda').device)"])
    """
    assert python("script.py", script=script).stdout.split() == ["cuda:0", "cuda:0"]


@pytest.mark.matrix("commands with a stand-in")
def test_without_it_the_error_names_the_option(python):
    script = "import torch; torch.ones(1).cuda()"
    ended = python("-m", "kernelfold", "exec", "script.py", script=script, env={"CUDA_VISIBLE_DEVICES": ""})
    assert ended.returncode == 1 and "--stand-in torch" in ended.stderr
