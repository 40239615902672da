import math

import pytest
from suite_programs import edited, run

PROGRAM = "lattice_boltzmann.py"


def test_the_vortex_decays_as_the_viscosity_says(tmp_path):
    n, steps, omega = 50, 150, 1.5
    status, report = run(PROGRAM, f"{n} {steps} --omega {omega}", tmp_path)
    assert (status, report.verified) == (0, True)
    rate = 4 * (1 / omega - 0.5) / 3 * (2 * math.pi / n) ** 2
    assert report.checks["energy left"]["value"] == pytest.approx(math.exp(-rate * steps), rel=0.01)


def test_streaming_the_wrong_way_fails(tmp_path):
    status, report = run(
        edited(PROGRAM, PROGRAM, "(x - CX[k]) % n", "(x + CX[k]) % n", tmp_path), "24 3", tmp_path
    )
    assert status == 1 and report.wrong


@pytest.mark.parametrize("arguments", ["3 1", "24 0", "24 1 --omega 2"])
def test_bad_arguments_are_usage_errors(arguments, tmp_path):
    assert run(PROGRAM, arguments, tmp_path)[0] == 2
