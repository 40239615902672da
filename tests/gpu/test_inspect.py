import json
import re

import pytest

from kernelfold import cli

PROGRAM = """
import os, sys
import numpy as np
import kernelfold as kf
from kernelfold import cuda

@kf.jit(specialize="taps")
def window(out, x, taps):
    for j in range(taps):
        out[cuda.grid(1)] += x[j]

@kf.jit
def exchange(out):
    out[0] = cuda.shfl_sync(-1, out[1], 0)

out, x = kf.to_device(np.zeros(64)), kf.to_device(np.ones(64))
for taps in (int(sys.argv[1]), 3, 3):
    window[2, int(os.environ["BLOCK"])](out, x, taps)
exchange[1, 32](out)
print("the program's own output")
sys.exit(sys.argv[2] if sys.argv[2:] else 0)
"""
TOML = """
[benchmark.mine]
program = "mine.py"
inputs = { default = "2", broken = "2 'it went wrong'" }
env.BLOCK = 32

[benchmark.shell]
command = ["true"]
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspect")
    (folder / "mine.py").write_text(PROGRAM)
    (folder / "benchmark.toml").write_text(TOML)
    return folder


@pytest.fixture
def inspect(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    return lambda *options: (cli.main(["inspect", *options]), *capsys.readouterr())


def test_each_specialisation_stands_beside_the_generic_code(inspect):
    status, out, _ = inspect("--arch", "sm_90", "gfx90a", "cpu", "--json")
    entries = [json.loads(line) for line in out.splitlines()]
    assert status == 0
    for machine in ("nvidia", "amd", "cpu"):
        own = [each for each in entries if each["target"][0] == machine]
        assert [(each["kernel"], each["folded"]) for each in own] == [
            ("window", {"taps": "2"}),
            ("window", {"taps": "3"}),
            ("exchange", {}),
        ]
        two, three, exchange = own
        assert two["block"] == [32, 1, 1] and two["generic"] == three["generic"]
        assert two["specialised"]["CodeBytes"] < min(
            three["specialised"]["CodeBytes"] + 1, two["generic"]["CodeBytes"]
        )
        assert ("cuda.shfl_sync" in exchange.get("error", "")) == (machine == "amd")
        assert ("path" in two["generic"]) == (machine == "cpu")


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("arch", "show", "text"), [("sm_90", "ptx", ".maxntid 32"), ("sm_90", "sass", "EXIT")]
)
def test_it_prints_the_code(inspect, arch, show, text):
    status, out, _ = inspect("-b", "mine", "-k", "exchange", "--arch", arch, "--show", show)
    assert status == 0 and "window" not in out and "own output" not in out
    assert out.startswith(f"mine, input default, BLOCK=32: compiled for {arch}\n")
    table, _, specialised = out.split("\n---- exchange, ")
    assert re.search(r"stock +generic +folded", table)
    assert all(word in table for word in ("registers", "spills", "instructions"))
    assert text in specialised


def test_the_switches_come_from_the_environment(inspect, monkeypatch):
    for name in ("ARGS", "DIMS", "LAUNCH_BOUNDS"):
        monkeypatch.setenv(f"PROTEUS_SPECIALIZE_{name}", "0")
    (entry,) = map(json.loads, inspect("-k", "window", "--json")[1].splitlines())
    assert entry["generic"] == entry["specialised"] and not entry["folded"]


def test_amd_without_rocm_is_labelled_unlinked(inspect, folder, monkeypatch):
    for name in ("KERNELFOLD_TOOLS", "ROCM_PATH", "ROCM_HOME", "CONDA_PREFIX", "HIP_DEVICE_LIB_PATH"):
        monkeypatch.setenv(name, str(folder))
    from kernelfold.backends.amd import rocm

    if not rocm.find().missing:
        pytest.skip("the system has ROCm")
    status, out, _ = inspect("--arch", "gfx90a", "--show", "asm")
    assert status == 0 and "compiled for gfx90a (unlinked)" in out and "s_endpgm" in out
    assert "refused: exchange uses cuda.shfl_sync" in out


def test_a_program_that_fails_still_shows_what_it_launched(inspect):
    status, out, err = inspect("-i", "broken", "-k", "exchange")
    assert status == 1 and "registers" in out and "it went wrong" in err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--arch hopper", "--arch: 'hopper' is not an architecture"),
        ("--arch sm90", "write it like sm_80"),
        ("--arch gfx9", "it knows gfx906"),
        ("--arch gfx90a --show ptx", "use --show asm"),
        ("-b mien", "mine"),
        ("-b shell", "shell is a command"),
        ("-i large", "no chosen benchmark has an input 'large'"),
        ("-k absent", "no kernel named 'absent'"),
    ],
)
def test_bad_usage(inspect, options, message):
    status, _, err = inspect(*options.split())
    assert status == 2 and message in err
