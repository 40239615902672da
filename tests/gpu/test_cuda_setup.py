"""setup/cuda.sh, with a pretended nvidia-smi and pip."""

import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


@pytest.fixture
def source(tmp_path):
    def run(then, driver=None, capabilities="8.0", **env):
        answers = f'case "$1" in *driver_version) echo {driver};; *) printf "%s\\n" {capabilities};; esac'
        (tmp_path / "nvidia-smi").write_text(
            f"#!/bin/sh\n{answers if driver else 'echo has failed; exit 9'}\n"
        )
        (tmp_path / "nvidia-smi").chmod(0o755)
        script = f'set -euo pipefail; source "{ROOT}/setup/cuda.sh"; {then}'
        env = {"PATH": f"{tmp_path}:{os.defpath}", "ROCM_PATH": str(tmp_path / "absent"), **env}
        return subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True)

    return run


@pytest.fixture
def toolkit(tmp_path):
    for folder in ("include", "bin"):
        (tmp_path / "cuda 12" / folder).mkdir(parents=True)
    (tmp_path / "cuda 12/include/cuda.h").write_text("#define CUDA_VERSION 12040\n")
    return str(tmp_path / "cuda 12")


@pytest.mark.parametrize(
    ("driver", "capabilities", "wheels"),
    [
        (None, "", "13"),
        ("580.65.06", "9.0", "13"),
        ("610.10", "12.0 8.6", "13"),
        ("575.57.08", "9.0", "12"),
        ("580.65.06", "12.0 7.0", "12"),
        ("470.82", "'Field is not valid'", "12"),
    ],
)
def test_the_driver_and_the_oldest_card_choose_the_wheels(source, driver, capabilities, wheels):
    done = source("echo $KERNELFOLD_CUDA", driver, capabilities)
    assert done.stdout == f"{wheels}\n" and ("too old" in done.stderr) == (driver == "470.82")


@pytest.mark.parametrize("name", ["CUDA_HOME", "CUDA_PATH"])
def test_a_toolkit_is_put_on_the_path_once_and_stands_for_an_absent_driver(source, toolkit, name):
    show = f'source "{ROOT}/setup/cuda.sh"; printf "%s\\n" $KERNELFOLD_CUDA "$CUDA_HOME" "$CUDA_PATH" "$PATH"'
    wheels, home, path, search = source(show, **{name: toolkit}).stdout.splitlines()
    assert (wheels, home, path, search.count(f"{toolkit}/bin")) == ("12", toolkit, toolkit, 1)
    assert source("echo $KERNELFOLD_CUDA", "580.65.06", **{name: toolkit}).stdout == "13\n"


def test_the_users_choice_wins_and_is_checked(source):
    assert source("echo $KERNELFOLD_CUDA", "580.65.06", KERNELFOLD_CUDA="12").stdout == "12\n"
    done = source("true", KERNELFOLD_CUDA="11")
    assert done.returncode == 2 and "set it to 12 or 13" in done.stderr


#: In place of pip: it prints what it is asked to do, and the lists that it is given.
PIP = """
import pathlib, sys
if "-r" in sys.argv:
    listed = pathlib.Path(sys.argv[sys.argv.index("-r") + 1])
    for line in listed.read_text().splitlines():
        option, _, name = line.partition("--constraint ")
        for each in listed.with_name(name).read_text().splitlines() if name else [line]:
            print("pin" if name else sys.argv[1], each)
"""
TORCH_12 = {"torch": "nvidia-nvjitlink-cu12==12.8.93", "nvidia_nvjitlink_cu12": ""}
TORCH_13 = {"torch": "cuda-toolkit[nvjitlink]==13.0.2", "nvidia_nvjitlink": ""}


@pytest.fixture
def install(source, tmp_path):
    """Install into an environment that holds these distributions, each with its one requirement."""
    folder = tmp_path / "env"
    venv.create(folder, symlinks=True)
    [site] = folder.glob("lib/python*/site-packages")
    (site / "pip.py").write_text(PIP)

    def run(packages, wheels, extras="dev", **env):
        for name, requirement in packages.items():
            (site / f"{name}-1.dist-info").mkdir()
            needs = f"Requires-Dist: {requirement}" if requirement else ""
            (site / f"{name}-1.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 1\n{needs}")
        command = f'kernelfold_pip_install "{folder}/bin/python" "{ROOT}" {extras}'
        return source(command, KERNELFOLD_CUDA=wheels, **env)

    return run


@pytest.mark.parametrize(("wheels", "rocm"), [("12", True), ("13", False)])
def test_pip_gets_one_set_of_wheels_and_the_amd_extra(install, tmp_path, wheels, rocm):
    asked = install({}, wheels, **({"ROCM_PATH": str(tmp_path)} if rocm else {})).stdout
    assert asked.count("[cu") == 1 and f"install numba-cuda[cu{wheels}]" in asked and "install ruff" in asked
    assert all(f"install {name}" in asked for name in ("matplotlib", "pandas", "nvidia-cuda-nvdisasm"))
    assert "install nvidia-cuda-runtime" not in asked
    assert ("install rocm-bindings-hip" in asked) == rocm
    assert f"pin cuda-bindings=={wheels}." in asked


@pytest.mark.parametrize("wheels", ["12", "13"])
def test_a_new_environment_gets_a_recorded_version_within_every_range(install, wheels):
    lines = [line.split(" ", 1) for line in install({}, wheels, "dev,amd,cccl,slurm").stdout.splitlines()]
    pins = [Requirement(text) for verb, text in lines if verb == "pin" and not text.startswith("#")]
    for wanted in (Requirement(text) for verb, text in lines if verb == "install"):
        recorded = [pin for pin in pins if pin.name == canonicalize_name(wanted.name)]
        assert recorded and all(str(pin.specifier).removeprefix("==") in wanted.specifier for pin in recorded)


def test_a_users_environment_keeps_its_versions(install):
    asked = install({"numpy": ""}, "13").stdout
    assert "install numpy>=" in asked and "pin " not in asked


@pytest.mark.parametrize("packages", [TORCH_12, TORCH_12 | {"kernelfold": ""}, {"nvidia_nvjitlink_cu12": ""}])
def test_cuda_12_wheels_that_are_not_ours_stay_and_are_used(install, packages):
    done = install(packages, "13")
    assert (
        "uninstall" not in done.stdout and "numba-cuda[cu12]" in done.stdout and "CUDA 12 too" in done.stderr
    )


def test_pytorchs_cuda_13_wheels_stay_where_cuda_12_is_wanted(install):
    done = install(TORCH_13 | {"kernelfold": ""}, "12")
    assert done.returncode and not done.stdout and "CUDA 13 wheels for torch" in done.stderr


def test_our_own_wheels_make_way_and_pytorchs_are_not_pinned(install):
    install({}, "13")
    assert "uninstall nvidia-nvvm\n" in install({"kernelfold": "", "nvidia_nvvm": ""}, "12").stdout
    asked = install(TORCH_13, "13").stdout
    assert "pin numpy==" in asked and "pin nvidia-" not in asked and "pin cuda-" not in asked


@pytest.mark.parametrize(("minor", "refused"), [(10, True), (11, False), (14, False), (15, True)])
def test_a_python_that_is_not_supported_is_refused_in_a_sentence(tmp_path, minor, refused):
    pretend = (
        f"import runpy, sys; sys.version_info = (3, {minor}, 0); del sys.argv[0]; runpy.run_path(sys.argv[0])"
    )
    (tmp_path / "python3").write_text(
        f'#!/bin/sh\n[ "$1" = -m ] && echo making && exit 1\nexec "{sys.executable}" -c "{pretend}" "$@"\n'
    )
    (tmp_path / "python3").chmod(0o755)
    command = ["bash", "-c", f'source "{ROOT}/setup/env.sh" "{tmp_path}/env"']
    done = subprocess.run(command, env={"PATH": f"{tmp_path}:{os.defpath}"}, capture_output=True, text=True)
    if refused:
        [sentence] = done.stderr.splitlines()
        assert (
            done.returncode
            and not done.stdout
            and "3.11 to 3.14, and" in sentence
            and f"3.{minor};" in sentence
        )
    else:
        assert done.stdout == "making\n"
