"""`kernelfold compare`. Its error rates are in test_statistics.py."""

import json
from pathlib import Path

import pytest
from analysis.made_up_results import Folder, launches, noisy

from kernelfold.cli import main


@pytest.fixture
def old(folder):
    return Folder("old")


@pytest.fixture
def new(folder):
    return Folder("new")


@pytest.fixture
def compare(old, new, capsys):
    def run(*flags):
        code = main(["compare", str(old.done()), str(new.done()), *flags])
        run.text = "".join(capsys.readouterr())
        return code

    return run


@pytest.mark.parametrize(
    ("times", "flags", "code", "words"),
    [
        (noisy(1.2), [], 3, "FAIL: 2 regressions past 5% in 2 tested"),
        (noisy(1.2), ["--threshold", "25%"], 0, "PASS: no regression past 25%"),
        (noisy(1.03, spread=0.0001), [], 0, "within threshold"),
        (noisy(1.04, spread=0.0001), ["--threshold", "1"], 3, "regression"),
        (noisy(0.5), [], 0, "faster"),
        (noisy(1.2, spread=0.3), [], 0, "2 inconclusive"),
        (noisy(1.2, spread=0.3), [], 0, "UNDECIDED: no regression"),
        ([9], [], 0, "not enough data to test 2"),
        ([9], [], 0, "UNDECIDED: a new run is far slower"),
        ([1], ["--strict"], 3, "2 undecided"),
        (noisy(1.2, spread=0.3), ["--strict"], 3, "FAIL: no regression past 5% in 2 tested; 2 undecided"),
        (noisy(1), ["--strict"], 0, "PASS"),
        ([3, 30], [], 3, "2 regressions"),
        ([1.5, 1.51, 1.49, 1.5, 15], [], 3, "2 regressions"),
        ([1, 1.01, 0.99, 1, 15], [], 0, "2 inconclusive"),
        (noisy(1), ["-r", "3"], 2, "--reps goes with --git"),
        ([1, 1, "failed"], [], 1, "1 of 3 failed"),
        ([9, 9, "timeout"], [], 1, "1 newly failing; 2 regressions"),
        (["wrong"], [], 1, "it is wrong"),
    ],
)
def test_outcomes(old, new, compare, times, flags, code, words):
    old.add("adam", "jit", noisy(1))
    new.add("adam", "jit", times)
    assert compare(*flags) == code and words in compare.text


def test_the_test_is_corrected_for_the_number_of_comparisons(old, new, compare):
    old.add("adam", "jit", noisy(1, spread=0.02))
    new.add("adam", "jit", noisy(1.11, spread=0.02))
    assert compare() == 3
    for side in (old, new):
        for index in range(11):
            side.add(f"b{index}", "jit", noisy(1))
    assert compare() == 0


@pytest.mark.parametrize(
    ("slowdown", "machine", "is_explained"), [(1.8, "cpu", True), (3, "cpu", False), (1.8, "nvidia", False)]
)
def test_a_busy_machine_excuses_nothing(old, new, compare, slowdown, machine, is_explained):
    old.add("adam", "jit", noisy(1), other_load=0.02, machine=machine)
    new.add("adam", "jit", noisy(slowdown), other_load=0.5, machine=machine)
    assert compare("--metric", "kernel") == 3
    assert ("other work on the machine could explain" in compare.text) == is_explained


def test_each_kind_of_time_is_gated_but_not_times_under_counters(old, new, compare):
    for side, time in ((old, 1), (new, 2)):
        side.add("adam", "jit", noisy(1), exe_time=time)
        side.add("adam", "jit", noisy(time), profmode="metrics", profile=launches("k"))
    assert [compare(), compare("--metric", "process"), compare("--metric", "kernel")] == [3, 3, 0]
    for side, time in ((old, 1), (new, 2)):
        side.add("adam", "jit", noisy(time), profmode="profiler", profile=launches("k"))
    assert compare("--metric", "kernel") == 3


def test_only_the_latest_sweeps_and_like_variants_meet(old, new, compare):
    old.add("adam", "jit", noisy(0.1)).add("adam", "jit", noisy(1), sweep="s2", suffix="")
    new.add("adam", "jit", ["failed"]).add("adam", "jit", noisy(1), sweep="s2")
    new.add("adam", "jit", noisy(5), folds="").add("adam", "jit", noisy(5), settings={"BLOCK": "1"})
    old.add("gone", "jit", noisy(1))
    assert compare() == 0
    assert compare.text.count("only in the new") == 2 and compare.text.count("only in the old") == 1


def test_what_counts_as_newly_failing(old, new, compare):
    for side in (old, new):
        side.add("adam", "jit", noisy(1)).add("broken", "jit", ["failed"]).add(
            "flaky", "jit", [1, 1, "failed"]
        )
    old.add("dropped", "jit", noisy(1))
    new.add("dropped", "jit", ["skipped"])
    assert compare() == 0 and "old: ok; new: skipped" in compare.text
    new.add("flaky", "jit", ["failed"], sweep="s2").add("added", "jit", ["failed"], sweep="s2")
    assert compare() == 1 and "2 newly failing" in compare.text


@pytest.mark.parametrize(
    ("difference", "words"),
    [
        ({"device": "Other"}, "Made-up CPU (cpu) against Other (cpu)"),
        ({"machine": "nvidia"}, "against Made-up CPU (nvidia)"),
        ({"threads": 8}, "threads 2 against 8"),
        ({"provenance": {"cpu": "Xeon"}}, "host CPU EPYC against Xeon"),
    ],
)
def test_unlike_machines_are_refused_unless_allowed(old, new, compare, difference, words):
    old.add("adam", "jit", noisy(1), provenance={"cpu": "EPYC"})
    new.add("adam", "jit", noisy(2), **difference)
    assert compare() == 2 and words in compare.text and "--allow-different-machines" in compare.text
    assert compare("--allow-different-machines") == 3 and words in compare.text


def test_a_gate_with_nothing_to_compare_does_not_pass(old, new, compare):
    old.add("adam", "jit", noisy(1))
    assert compare() == 2 and "new has no results" in compare.text
    new.add("fir", "jit", noisy(1))
    assert compare() == 2 and "no measured time in common" in compare.text


@pytest.mark.parametrize("threshold", ["0.05", "-1", "nan", "five"])
def test_a_doubtful_threshold_is_refused(compare, threshold):
    with pytest.raises(SystemExit, match="2"):
        compare("--threshold", threshold)


def test_markdown_and_json(old, new, compare):
    old.add("a|b", "jit", noisy(1), kernel_time=None)
    new.add("a|b", "jit", noisy(1.5), kernel_time=None)
    assert compare("--markdown", "out/gate.md", "--json") == 3
    result = json.loads(compare.text)
    [row] = result["comparisons"]
    assert (result["format"], result["exit_code"], row["benchmark"], row["outcome"]) == (
        1,
        3,
        "a|b",
        "regression",
    )
    assert row["low"] < row["ratio"] == pytest.approx(1.5) and row["p_adjusted"] < 0.001
    text = Path("out/gate.md").read_text()
    assert text.startswith("## FAIL: 1 regression") and r"| a\|b | JIT | process | 1.00 s | 1.50 s |" in text
