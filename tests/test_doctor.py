"""`kernelfold doctor`, where all is well and where it is not."""

import os
import subprocess
import sys
import venv

import pytest

from kernelfold.backends.detect import gpus_present
from kernelfold.doctor import software

pytestmark = pytest.mark.skipif(bool(gpus_present()), reason="there is a real GPU")


@pytest.fixture
def doctor(tmp_path):
    def run(*options, python=sys.executable, env=os.environ, **more):
        env = {name: value for name, value in env.items() if not name.startswith(("KERNELFOLD_", "PROTEUS_"))}
        env |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": "", "PATH": os.defpath, **more}
        command = [python, "-m", "kernelfold", "doctor", *options]
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
        done.said = " ".join(done.stdout.split())
        return done

    return run


@pytest.mark.matrix("doctor's trials", default=True)
def test_a_machine_that_works(doctor, tmp_path):
    (tmp_path / "a file").touch()
    done = doctor(NUMBA_OPT="3", SECRET_TOKEN="hidden", PROTEUS_CACHE_DIR=str(tmp_path / "a file/cache"))
    assert done.returncode == 0 and not done.stderr
    for text in (
        "numba-cuda 0.30",
        "chosen cpu: no GPU was found",
        "NUMBA_OPT 3",
        "~/.cache/kernelfold/build",
    ):
        assert text in done.said
    assert "cannot be written to mend: export PROTEUS_CACHE_DIR=" in done.said
    assert "hidden" not in done.said and str(tmp_path) not in done.said and "\x1b" not in done.said
    assert done.said.endswith("gave the right answer on the cpu machine.")


def test_each_missing_package_gets_its_command(doctor, tmp_path):
    venv.create(tmp_path / "empty", symlinks=True)
    done = doctor(python=tmp_path / "empty/bin/python")
    assert done.returncode == 1 and not done.stderr
    assert "numba missing to mend: ~/empty/bin/python -m pip install 'numba>=" in done.said
    assert "figures optional, for figures, HTML pages and DataFrames jinja2 missing" in done.said
    assert "pandas missing to mend: ~/empty/bin/python -m pip install 'jinja2>=" in done.said
    assert "A kernel did not run on the cpu machine" in done.said


def test_a_version_outside_the_range_gets_its_command():
    item = software._package("numba-cuda[cu13]>=99,<100")
    assert item.found.endswith("outside >=99,<100") and item.remedy.endswith("'numba-cuda[cu13]>=99,<100'")


@pytest.mark.matrix("doctor's trials")
def test_a_gpu_that_is_passed_over_or_named(doctor, stand_in_environment):
    env = stand_in_environment("nvidia") | {"STAND_IN": '{"version": 11080}'}
    done = doctor(env=env)
    assert (
        done.returncode == 0
        and "chosen cpu: the GPU cannot be used" in done.said
        and "CUDA 11.8" in done.said
    )
    assert doctor("-m", "nvidia", env=env).returncode == 1


@pytest.mark.matrix("doctor's trials")
def test_a_gpu_that_computes_nothing_fails_the_trial(doctor, stand_in_environment):
    done = doctor(env=stand_in_environment("nvidia"))
    assert (
        "chosen nvidia: the GPU opens, and its compiler works" in done.said and "NVIDIA driver" in done.said
    )
    assert done.returncode == 1 and "wrong answer" in done.said
