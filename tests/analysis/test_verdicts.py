"""The verdicts, the driver's summary and the tables."""

import io
import re

import numpy as np
import pytest
from analysis.made_up_results import noisy, summary
from rich.console import Console

from kernelfold.analysis.folder import Results
from kernelfold.analysis.summary import print_summary
from kernelfold.analysis.verdicts import verdicts

AOT, JIT = [0.57, 0.63, 0.6, 0.58, 0.62], [1 / 3] * 5


def verdict(folder):
    """The cells of each row, the notes and the headline."""
    [(table, headline)] = verdicts(Results(folder.done()))
    rows = (" | ".join(cell.text for cell in row) for row in table.rows)
    return "\n".join([*rows, *table.notes, headline])


def ablate(folder, times, **fields):
    for folds, time in times.items():
        folder.add("adam", "jit", [time] * 5, folds=folds, **fields)
    return folder


def test_a_sweep_ends_on_one_table_and_a_headline(folder):
    folder.pair("adam", AOT, JIT, jit_time=0.031).add("adam", "jit", JIT, stored=True, jit_time=0.001)
    assert [" ".join(line.split()) for line in summary(folder).splitlines() if line.strip(" ─")] == [
        "Speedup over AOT (95% interval) on Made-up CPU (cpu)",
        "Benchmark Variant Kernels Verdict End to end Compiling Launches to repay it",
        "adam JIT 1.8× (1.7 to 1.9) faster 1.8× (1.7 to 1.9) 31 ms 12",
        "adam JIT+cache 1.8× (1.7 to 1.9) faster 1.8× (1.7 to 1.9) 1.0 ms 1",
        "Input: default",
        "Kernel speedups compare whole processes",
        "JIT against AOT on adam: kernels are 1.8× faster (1.7 to 1.9), and the whole process is "
        "1.8× faster, or 1.8× faster with a stored cache; output verified.",
    ]


def test_the_headline_hides_no_slowdown_failure_or_unchecked_output(folder):
    folder.pair("a", noisy(8), noisy(1), exe_time=1).pair("b", noisy(1), noisy(2), verified="", exe_time=1)
    folder.pair("c", AOT, ["wrong"]).pair("d", AOT, ["timeout"])
    *_, notes, headline = verdict(folder).splitlines()
    assert headline == (
        "JIT against AOT on 4 cases (2 with no speedup to report, 1 faster, 1 slower): by geometric mean, "
        "kernels are 2.00× faster (2.00 to 2.00), and whole processes are the same within 5%; "
        "WRONG OUTPUT from c; runs failed or timed out for d; "
        "output verified for 1 case, output not checked for 1 case."
    )
    assert notes == "[2] output not checked"


def test_what_a_program_says_of_itself_is_no_warning(folder):
    own = "a; b"
    folder.add("adam", "aot", AOT, notes=[own], remarks=[own])
    text = summary(folder.add("adam", "jit", JIT, notes=[own, "k ran generic code"], remarks=[own]))
    assert text.splitlines()[:2] == ["note: adam: a; b", "warning: adam, under JIT: k ran generic code"]


@pytest.mark.parametrize(
    ("times", "sweep", "cause"),
    [
        ({}, "s1", ""),
        ({"": 0.6, "RCF": 0.35}, "s1", ""),
        ({"RCF": 0.35, "LB": 0.6, "DIM": 0.6}, "s0", ""),
        ({"RCF": 0.6, "LB": 0.35, "DIM": 0.6}, "s1", "mostly from launch bounds"),
        (
            {"RCF": 0.35, "LB": 0.6, "DIM": 0.35},
            "s1",
            "mostly from folded arguments or folded launch dimensions",
        ),
        (
            {"RCF": 0.55, "LB": 0.55, "DIM": 0.55},
            "s1",
            "not shown to come mostly from any one kind of folding",
        ),
        ({"": 0.35, "RCF": 0.34, "LB": 0.35, "DIM": 0.35}, "s1", "mostly not from folding"),
    ],
)
def test_a_gain_is_attributed_only_after_a_whole_ablation(folder, times, sweep, cause):
    ablate(folder.pair("adam", AOT, JIT, jit_time=0.031), times, sweep=sweep)
    assert re.findall("he gain is (.*)", verdict(folder)) == [cause] * bool(cause)


@pytest.mark.parametrize(
    ("aot", "jit", "words"),
    [
        (JIT, AOT, ["| slower |", "| 31 ms | never", "kernels are 1.8× slower (1.7 to 1.9)"]),
        (noisy(1), [1] * 5, ["| same |", "| 160 to never", "kernels are the same within 5%"]),
        (
            noisy(1, spread=0.05),
            [1] * 5,
            ["as fast (0.91 to 1.10, inconclusive)", "For a verdict, try -r 15"],
        ),
        (noisy(1, spread=0.4), [1] * 5, ["try a quieter machine"]),
        (noisy(1.2, spread=0.05), [1] * 5, ["| 31 ms | 11 to 33"]),
        ([2], [1], ["2.00× as fast (inconclusive)", "try -r 5"]),
        (
            AOT,
            [0.1, 0.1, "wrong"],
            ["| wrong output", "there is no speedup to report; WRONG OUTPUT from adam."],
        ),
        (["failed"], JIT, ["| AOT: failed", "no speedup to report; runs failed or timed out for adam"]),
        (AOT, [*JIT[:4], "timeout"], ["faster, 1 of 5 timed out", "timed out for adam; output verified"]),
    ],
)
def test_other_outcomes(folder, aot, jit, words):
    text = verdict(folder.pair("adam", aot, jit, jit_time=0.031))
    assert [each for each in words if each not in text] == [], text


def test_only_what_was_checked_is_called_verified(folder):
    folder.pair("adam", AOT, JIT, verified="", kernel_time=None)
    assert verdict(folder).endswith(
        "adam: the whole process is 1.8× faster (1.7 to 1.9); output not checked."
    )
    folder.pair("adam", AOT, JIT, sweep="s2").add("adam", "jit", ["wrong"], stored=True, sweep="s2")
    assert verdict(folder).endswith("WRONG OUTPUT from adam; other output verified.")


def test_another_variants_check_does_not_vouch_for_a_wrong_lead(folder):
    folder.pair("adam", AOT, ["wrong"]).add("adam", "jit", JIT, stored=True)
    assert verdict(folder).endswith("there is no speedup to report; WRONG OUTPUT from adam.")


def test_no_payback_is_claimed_when_the_launches_differ(folder):
    folder.add("adam", "aot", AOT).add("adam", "jit", JIT, jit_time=0.031, launches=50)
    [(table, _)] = verdicts(Results(folder.done()))
    assert "Compiling" in table.header and "Launches to repay it" not in table.header


def test_the_summary_is_of_one_sweep_and_has_a_row_on_one_line(folder):
    folder.pair("old", AOT, JIT).pair("[red]a-benchmark-with-quite-a-long-name\x1b", AOT, JIT, sweep="s2")
    text = summary(folder, "s2")
    [row] = [line for line in text.splitlines() if line.startswith("[red]")]
    assert row.startswith("[red]a-benchmark-with") and row.count("1.8× (1.7 to 1.9)") == 2
    assert "Made-up CPU" in text and "kernels are 1.8× faster" in text
    assert "old" not in text and "\x1b" not in text


def test_the_summary_of_a_sweep_with_no_baseline(folder):
    assert "600 ms (569 ms to 633 ms)" in summary(folder.add("adam", "aot", AOT))
    text = summary(folder.add("adam", "jit", JIT, sweep="s2"), "s2")
    assert "1.8× (1.7 to 1.9)†" in text and "† not interleaved" in text


def test_a_long_summary_is_cut_short_and_pairs_each_setting_with_its_own_baseline(folder):
    for index in range(1, 204):
        folder.add("adam", "aot", [index], settings={"N": str(index)})
        folder.add("adam", "jit", [index / 2], settings={"N": str(index), "ONLY_JIT": "1"})
    text = summary(folder)
    assert text.count("\nadam ") == 200
    assert "3 more rows" in text and "on 203 cases" in text and "Geometric mean" in text


def test_the_summary_warns_of_multimodal_times(folder):
    rng = np.random.default_rng(0)
    one, two = rng.normal(1, 0.01, 60), rng.normal([1, 1.5] * 30, 0.01)
    assert "multimodal" not in summary(
        folder.pair("adam", AOT, JIT, samples={"call": {"times": one.tolist()}})
    )
    folder.add("adam", "numba", [1], samples={"call": {"times": two.tolist()}}).add(
        "fir", "aot", two.tolist()
    )
    text = summary(folder)
    assert "adam, Source JIT: the samples of call are multimodal" in text
    assert "fir, AOT: the kernel times are multimodal" in text


def test_auto_mode_says_what_it_folded(folder):
    folder.pair("adam", noisy(2), noisy(1), jit_time=0.5)
    folder.add("adam", "auto", noisy(2), background_time=0.0, folded_time=0.0)
    folder.add("adam", "auto", noisy(1), stored=True, jit_time=0.001, background_time=0.4, folded_time=0.9)
    jit, cold, warm, *_, note, headline = verdict(folder).splitlines()
    assert "| faster |" in jit and "| not folded |" in cold and warm.endswith("| 1.0 ms |  | [1]")
    assert note == "[1] folded code had 90% of the kernel time, after 400 ms of compiling in the background"
    assert headline.startswith("JIT against AOT")


def test_a_narrow_terminal_breaks_no_name_or_interval(folder):
    folder.pair("lattice-boltzmann", AOT, JIT, jit_time=0.03, input="large").pair(
        "fir", JIT, AOT, jit_time=0.1
    )
    text = io.StringIO()
    print_summary(folder.done(), "s1", Console(file=text, force_terminal=True, color_system=None, width=80))
    assert "lattice-boltzmann 1.8× faster 1.8× 30 ms 12 large (1.7–1.9) (1.7–1.9)" in " ".join(
        text.getvalue().split()
    )
