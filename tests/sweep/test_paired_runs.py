"""The driver's paired runs: how many it makes, which kernels they replay, and when it gives up."""

import json

import pytest

from kernelfold.cli.run import options
from kernelfold.sweep.plan.experiment import Effort

#: It answers as the runtime would. Its kernel `k` is 1.5 times as fast folded, or by turns 4% off `CENTRE`.
PAIRED = """
import random
launches = int(env.get("LAUNCHES", 40))
report["kernels"] = dict(k=dict(launches=launches, time=0.5))
report["specializations"] = [dict(kernel="k", origin="built", hash="0", execs=launches, hits=0)]
if request := json.loads(env.get("KERNELFOLD_PAIRING", "null")):
    is_replayed = "k" in request["replayed"] and "PRINTS" not in env
    speedup = 1.5 * random.Random(request["seed"]).lognormvariate(0, 0.001)
    if "TURNS" in env:
        with open(env["TURNS"], "a") as turns:
            speedup = float(env["CENTRE"]) * 1.04 ** (-1) ** turns.tell()
            turns.write(".")
    pairs = [[speedup, 1]] * (request["rounds"] if is_replayed else launches // 2)
    if "UNLIKE" in env and not is_replayed:
        pairs[3] = [100, 1]
    seconds = sum(map(sum, pairs)) + 100 * (launches % 2)
    series = dict(kernel="k", launches=launches, seconds=seconds, is_replayed=is_replayed, pairs=pairs)
    report["pairs"] = [series]
    report["checks"]["total"]["value"] += "CORRUPTS" in env
"""

SCRIPT = """
import numpy as np
from numba import cuda

@cuda.jit
def once(x):
    x[cuda.grid(1)] += 1

@cuda.jit
def often(x, by):
    x[cuda.grid(1)] *= by

x = np.arange(64.0)
once[2, 32](x)
for _ in range(12):
    often[2, 32](x, 1.5)
assert x[0] == 1.5**12
"""


def paired_runs(project):
    return [record for record in project.records(untimed=True) if record.paired_against]


def replayed(project):
    return [json.loads(record.env["KERNELFOLD_PAIRING"])["replayed"] for record in paired_runs(project)]


def test_a_calm_program_gets_the_fewest_and_they_are_no_timed_runs(project):
    project.reporter(PAIRED, "reps = 2\njit.env.PROTEUS_USE_STORED_CACHE = [0, 1]")
    assert project.drive() == 0
    assert "kernels are 1.50× faster" in project.out and "from 5 paired runs" in project.out
    assert replayed(project) == [[]] * 5 and len(project.records()) == 6 and "6 ok" in project.out
    assert {row["KernelTime"] for row in project.rows("cpu-b-jit-results-direct.csv")} == {"0.5"}
    rows = project.rows("cpu-b-jit-pairs-direct.csv")
    assert len(rows) == 5 * 20 and float(rows[0]["Kernel speedup"]) == pytest.approx(1.5, rel=0.01)


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("args", "least", "most"),
    [
        (["--budget", "1e3"], 8, 120),
        (["--budget", "0.001"], 5, 5),
        (["--precision", "900"], 5, 12),
        ([], 2, 2),
    ],
)
def test_a_noisy_one_gets_more_as_far_as_the_options_allow(project, tmp_path, args, least, most):
    project.reporter(PAIRED, f"env.CENTRE = 1.5\nenv.TURNS = '{tmp_path / 'turns'}'")
    assert project.drive("-r", "2", *args) == 0
    assert least <= len(paired_runs(project)) <= most and len(project.records()) == 4


@pytest.mark.matrix
@pytest.mark.parametrize(("centre", "verdict", "goes_on"), [(1.5, "faster", False), (1, "the same", True)])
def test_only_one_with_no_verdict_gets_overtime(project, monkeypatch, tmp_path, centre, verdict, goes_on):
    monkeypatch.setattr(options, "_effort", lambda args: Effort(budget=0.001, overtime=1e3))
    project.reporter(PAIRED, f"env.CENTRE = {centre}\nenv.TURNS = '{tmp_path / 'turns'}'")
    assert project.drive("-r", "2") == 0 and verdict in project.out.split("kernels ")[1]
    assert (len(paired_runs(project)) > 5) == goes_on


def test_a_budget_that_the_user_sets_has_no_overtime():
    usual, own = (options._effort(options.parse(args)) for args in ([], ["--budget", "7"]))
    assert (usual.budget, usual.overtime, own.budget, own.overtime) == (20, 40, 7, 0)


def test_resuming_makes_no_paired_run_twice(project):
    project.reporter(PAIRED)
    project.drive("-r", "3")
    before = paired_runs(project)
    next(iter(project.record_bytes())).unlink()
    assert project.drive("-r", "3", "--resume") == 0 and paired_runs(project) == before


@pytest.mark.matrix
@pytest.mark.parametrize("setting", ["LAUNCHES = 2", "UNLIKE = 1", "LAUNCHES = 41"])
def test_few_or_unlike_launches_are_replayed(project, setting):
    project.reporter(PAIRED, f"env.{setting}")
    assert project.drive("-r", "4") == 0 and replayed(project) == [["k"]] * 4


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("toml", "words"),
    [
        ("env = { LAUNCHES = 1, PRINTS = 1 }", "has too few like launches"),
        ("env = { UNLIKE = 1, PRINTS = 1 }", "has too few like launches"),
        ("env.CORRUPTS = 1", "total is 2.0, but 1.0 in the untimed run"),
        ("jit.env.TILE = 2", "Kernel speedups compare whole processes"),
    ],
)
def test_what_cannot_be_paired_keeps_whole_processes(project, toml, words):
    project.reporter(PAIRED, toml)
    assert project.drive("-r", "3") == 0
    assert "paired run;" not in project.out and "paired runs;" not in project.out
    assert "the same within 5%" in project.out and words in project.out


@pytest.mark.matrix("sweeps of real kernels")
def test_an_unmodified_script_is_paired_in_each_mode(project):
    project.write("s.py", SCRIPT)
    project.write("benchmark.toml", '[benchmark.s]\nscript = "s.py"\nspecialize = "often:by"')
    assert project.drive("-r", "1", "-x", "jit", "numba") == 0
    runs = paired_runs(project)
    assert [(run.mode, run.status, run.launches) for run in runs] == [("jit", "ok", 13), ("numba", "ok", 13)]
    for run in runs:
        assert [each["kernel"] for each in run.pairs if each["pairs"]] == ["once", "often"]
        assert run.pairs[0]["is_replayed"]


def test_names_that_a_csv_file_would_merge_are_refused(project):
    project.shell("true", 'inputs = { "x" = "1", "x " = "2" }')
    assert project.drive() == 2 and "'x' and 'x ' differ only by spaces" in project.err
