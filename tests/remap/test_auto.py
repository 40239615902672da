"""What `auto` mode does with remaps, on a stand-in whose times are scripted, and on the CPU."""

import subprocess
import sys

import numpy as np
import pytest
from runtime_sessions import running

import kernelfold as kf
from kernelfold import cuda
from kernelfold.runtime.hooks.auto import chooser

#: Prints the block of the last launch, once nothing is left to try.
PROGRAM = """
import sys, time
import numpy as np
import kernelfold as kf
from kernelfold import cuda
from kernelfold.runtime.hooks.auto import chooser
from gpu.stand_in import card as stand_in, cuda_driver

chooser._PATIENCE = chooser._REVIEW_SECONDS = 0
card, how = cuda_driver.card, sys.argv[1]

def duration(launched):
    if how == "refused" and launched.block != (16, 16, 1) and not is_checking():
        raise stand_in.Refused(stand_in.OUT_OF_RESOURCES, "as the test asked")
    milliseconds = {(16, 16, 1): 1, (128, 1, 1): 0.5 if how in ("faster", "wrong") else 2}
    return milliseconds.get(launched.block, 0.8 if how in ("faster", "wrong") else 1.5)

def is_checking():
    return any(each.status == "open" and not each.is_checked for each in versions.offered)

def effect(launched):
    if how == "wrong":
        card.memory(int.from_bytes(launched.arguments[4], "little"), 1)[0] = launched.block[0]

@kf.jit
def double(a):
    i, j = cuda.grid(2)
    a[i, j] *= 2

a = kf.to_device(np.zeros((256, 256), np.float32))
double[(16, 16), (16, 16)](a)
versions = [*double._latest[1].values()][-1].program.__self__._versions
card.duration, card.effect = duration, effect
deadline = time.monotonic() + 200
while sum(each.status != "open" for each in versions.candidates) < 4 and time.monotonic() < deadline:
    double[(16, 16), (16, 16)](a)
    a.copy_to_host()
double[(16, 16), (16, 16)](a)
print(card.launches[-1].grid, card.launches[-1].block)
"""


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("how", "launch", "words"),
    [
        ("faster", "(2, 256, 1) (128, 1, 1)", "thread order=yx:128x1: it ran 1.60× as fast"),
        ("slower", "(16, 16, 1) (16, 16, 1)", "thread order=yx:32x8: it ran 0.67× as fast"),
        ("refused", "(16, 16, 1) (16, 16, 1)", "thread order=yx:32x8: double[(8, 32, 1), (32, 8, 1)]"),
        ("wrong", "(16, 16, 1) (16, 16, 1)", "thread order=yx:32x8: its output differs"),
    ],
)
def test_a_remap_is_kept_only_if_it_is_faster_and_right(how, launch, words, stand_in_environment, tmp_path):
    (tmp_path / "auto.py").write_text(PROGRAM)
    env = stand_in_environment("nvidia") | {"KERNELFOLD_MODE": "auto", "KERNELFOLD_EXPLAIN": "1"}
    env["XDG_CACHE_HOME"] = str(tmp_path)

    def run():
        command = [sys.executable, "auto.py", how]
        return subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)

    done = run()
    assert done.stdout.strip() == launch and words in done.stderr, done.stderr
    if how == "faster":
        again = run()
        assert again.stdout.strip() == launch and "trying" not in again.stderr, again.stderr


def test_on_the_cpu_a_remap_that_changes_a_racy_kernels_answer_is_dropped(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(chooser, "_PATIENCE", 0)
    monkeypatch.setattr(chooser, "_REVIEW_SECONDS", 0)

    def relax(u):
        i, j = cuda.grid(2)
        u[i, j] = (3 * u[(i + 1) % 64, (j + 63) % 64] + 1) % 1009

    with running(tmp_path, KERNELFOLD_MODE="auto", KERNELFOLD_EXPLAIN=1, KERNELFOLD_THREADS=1):
        kernel, u = kf.jit(remap="x:64")(relax), cuda.to_device(np.arange(4096).reshape(64, 64))
        kernel[(4, 4), (16, 16)](u)
        versions = [*kernel._latest[1].values()][-1].program.__self__._versions
        while not any(each.tiling and each.status != "open" for each in versions.candidates):
            kernel[(4, 4), (16, 16)](u)
    assert "thread order=x:64: its output differs" in capsys.readouterr().err
