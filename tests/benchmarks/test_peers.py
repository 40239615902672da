import subprocess
import sys
from pathlib import Path

import pytest
from suite_programs import ROOT, edited, importing_from

FOLDER = ROOT / "perf" / "peers"


def lines(times, ours="folded"):
    with importing_from(FOLDER):
        import verdicts

        return list(verdicts.targets(times, ["adam", "softmax"], ours))


def row(**changes):
    rivals = {"pocl": 9, "intel": 6, "warp": 4, "prange": 5}
    rivals |= {f"{name}-folded": rivals[name] for name in ("pocl", "intel", "prange")}
    return {"folded": 1, "generic": 1, "c": 0.8, "torch": 1.5} | rivals | changes


def test_targets_take_the_fastest_rival_of_each_kernel():
    found = lines({"adam": row(), "softmax": row(pocl=1)})
    assert all(line.startswith("met") for line in found)
    assert len(found) == 5
    assert found[0].endswith("2.00× as fast")


def test_one_slow_kernel_is_a_miss_and_is_named():
    found = lines({"adam": row(), "softmax": row(prange=0.5, generic=0.9)})
    assert [line.split()[0] for line in found] == ["met", "MISSED", "met", "met", "MISSED"]
    assert found[1].endswith("2.00× as slow on softmax")


def test_only_folded_code_meets_the_rivals_folded_code():
    times = {"adam": row(**{"intel-folded": 0.5}), "softmax": row()}
    assert lines(times, "generic")[1].endswith("4.00× as fast on adam")
    assert lines(times, "folded")[1].endswith("2.00× as slow on adam")


def test_nothing_is_met_against_an_absent_peer_or_on_some_kernels():
    assert lines({"adam": {"folded": 1, "prange": 9}, "softmax": row()})[0].startswith("partial")
    assert lines({"adam": row()})[0].startswith("partial")


def quick(folder, *arguments):
    command = [sys.executable, str(folder), "--quick", "--peers", "c", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if "left out" in done.stdout:
        pytest.skip("needs a C compiler with OpenMP, and AVX2")
    return done


def test_the_hand_vectorised_c_is_right_for_avx2(monkeypatch):
    if "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("needs AVX2")
    monkeypatch.setenv("CFLAGS", "-march=haswell")
    done = quick(FOLDER)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("right on c") == 7


def test_a_wrong_answer_gets_no_time(tmp_path):
    (tmp_path / "perf").mkdir()
    (tmp_path / "benchmarks").symlink_to(ROOT / "benchmarks")
    done = quick(edited(FOLDER, "kernels.c", "0.2 *", "0.21 *", tmp_path / "perf"), "--kernels", "JACOBI_2D")
    assert done.returncode == 1
    assert ["JACOBI_2D", "wrong"] in [line.split() for line in done.stdout.splitlines()]
