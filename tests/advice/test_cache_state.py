"""Advice weighs warm and cold replays as the program's own launches found the caches."""

import math

import pytest

from kernelfold.advice import replays
from kernelfold.advice.observe import observe
from kernelfold.advice.workbench import Workbench
from kernelfold.protocol.script import Script

SCRIPT = """
import sys
import numpy as np
import kernelfold as kf

@kf.jit
def add(x, a):
    x[0] += a

x = kf.to_device(np.zeros(1))
kf.sample("add", lambda: add[1, 1](x, 2), flush=sys.argv[1] == "True", warmup=2, min_samples=5, max_samples=5)
"""


@pytest.mark.parametrize(
    ("flush", "real", "speedup"), [(False, 1, 2), (False, 3, 1.2), (False, 5, 1), (True, 1, 1), (True, 3, 1)]
)
def test_only_cold_replays_count_for_launches_that_follow_a_flush(
    tmp_path, monkeypatch, flush, real, speedup
):
    monkeypatch.setenv("KERNELFOLD_MACHINE", "cpu")
    (script := tmp_path / "script.py").write_text(SCRIPT)
    (kernel,) = observe(Script(str(script), arguments=(str(flush),)), tmp_path, None).kernels
    (case,) = kernel.cases
    assert (case.launches, case.flushed) == (7, 5 * flush)

    # In milliseconds: warm, generic code takes 2 and folded code 1. Cold, both take 4.
    def samples(path, binaries, seconds, is_cold):
        return [[0.004], [0.004]] if is_cold else [[0.002], [0.001]]

    monkeypatch.setattr(replays, "samples", samples)
    case.latest = [real * 10**6]
    bench = Workbench(kernel, None, math.inf)
    generic, folded = bench._times(lambda call, *given: call(*given), [[None], [None]], 0, is_final=True)
    assert generic / folded == pytest.approx(speedup)
