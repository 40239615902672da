"""From pairs to speedups, by way of the CSV files, and what is said when a speedup cannot be trusted."""

import shutil
from pathlib import Path

import pytest
from analysis.made_up_results import launches, noisy, summary

from kernelfold.analysis.folder import Results
from kernelfold.cli import main
from kernelfold.measure.pairs import program_times, typical


def series(kernel, launches, *pairs):
    pairs = [list(pair) for pair in pairs]
    return {"kernel": kernel, "launches": launches, "seconds": 1.0, "is_replayed": False, "pairs": pairs}


def add_paired(folder, benchmark, speedups, **fields):
    for repeat, speedup in enumerate(speedups):
        pairs = [series("big", 9, (speedup, 1)), series("small", 1, (speedup, 1))]
        own = {"timed": False, "paired_against": "aot", "first_repeat": repeat}
        own["pairs"] = [] if isinstance(speedup, str) else pairs
        folder.add(benchmark, "jit", [speedup if isinstance(speedup, str) else 1], **own, **fields)


def test_interruptions_do_not_move_a_ratio():
    pairs = [(2, 1)] * 12 + [(50, 1), (2, 70), (90, 1)]
    assert typical(pairs) == pytest.approx((2, 1))


def test_long_launches_outweigh_many_short_ones():
    assert typical([(1, 1)] * 20 + [(300, 200)] * 2).speedup == pytest.approx(1.5)


def test_each_kernel_weighs_by_its_share_of_the_time():
    kernels = [series("a", 90, (0.1, 0.1)), series("b", 1, (1, 0.25)), series("unpaired", 1)]
    assert program_times(kernels) == pytest.approx((9 + 1 + 1, 9 + 0.25 + 1))


def test_paired_runs_decide_the_kernel_speedup_from_csv_files_alone(folder, plotted, capsys):
    folder.pair("adam", noisy(1, spread=0.2), noisy(1, spread=0.2)[::-1], jit_time=1.0)
    folder.add("adam", "jit", noisy(1), stored=True, jit_time=0.1)
    add_paired(folder, "adam", noisy(1.25, spread=0.001))
    folder.pair("cpp", noisy(2), noisy(1))
    shutil.rmtree(folder.done() / "records")
    text = summary(folder)
    cold, warm, unpaired = (line.split() for line in text.splitlines() if line.startswith(("adam", "cpp")))
    assert (cold[2], cold[-1], warm[2:4], warm[-1]) == ("1.25×", "501", ["as", "JIT"], "51")
    assert unpaired[2] == "2.00×" and unpaired[5].endswith("§")
    assert text.count("from 5 paired runs") == 1
    plotted("bar-kernel-speedup")
    assert "2.00×§" in plotted.texts and "1.25×" in plotted.texts
    plotted("bar-kernel-speedup", "--source", "processes")
    assert "1.25×" not in plotted.texts
    assert main(["plot", "table-kernels", "--outdir", "-"]) == 0
    assert "| big | 90.0% | 1.25×" in capsys.readouterr().out


def test_a_paired_run_that_fails_leaves_whole_processes_and_says_so(folder):
    folder.pair("adam", noisy(2), noisy(1))
    add_paired(folder, "adam", [1.1, 1.1, "failed"])
    text = summary(folder)
    assert "kernels are 2.00× faster" in text and "whole processes are compared: it is failed" in text


@pytest.mark.parametrize("sweep", ["s1", "s2"])
def test_one_slow_run_makes_no_verdict(folder, sweep):
    folder.add("jacobi", "aot", [18150, 142, 142, 143, 141])
    folder.add("jacobi", "jit", [2590 if sweep == "s1" else 144, 146, 142, 141, 143], sweep=sweep)
    text = summary(folder, sweep)
    assert "inconclusive" in text and "faster" not in text and "the medians give 0.99×" in text


def test_unequal_launches_are_not_compared(folder):
    folder.add("b", "aot", noisy(1), launches=100).add("b", "jit", noisy(0.5), launches=50)
    text = summary(folder)
    assert (
        "50 launches against AOT's 100" in text
        and "there is no speedup to report" in text
        and "×" not in text
    )


def test_notes_and_a_busy_machine_reach_the_report(folder):
    folder.add("b", "aot", noisy(1), other_load=0.5)
    folder.add("b", "jit", noisy(1), other_load=0.5, notes=["k ran generic code"])
    folder.pair("calm", noisy(1), noisy(1), other_load=0.05)
    assert main(["report", str(folder.done())]) == 0
    page = Path("results/report.html").read_text()
    assert "b, under JIT: k ran generic code" in page and "50% of its cores during b." in page


def test_a_benchmark_may_have_the_name_of_a_column(folder):
    folder.pair("Benchmark", noisy(2), noisy(1), input="Input")
    assert "on Benchmark: kernels are 2.00× faster" in summary(folder)


def test_a_figure_says_that_it_mixes_sweeps_and_can_keep_to_one(folder, plotted, capsys):
    folder.pair("a", noisy(2), noisy(1), sweep="s10").pair("b", noisy(3), noisy(1), sweep="s10")
    folder.pair("a", noisy(4), noisy(1), sweep="s11")
    plotted("bar-kernel-speedup")
    assert all(words in " ".join(plotted.texts) for words in ("This mixes 2 sweeps", "s10 and s11"))
    plotted("bar-kernel-speedup", "--sweep", "10")
    assert {"2.00×", "3.00×"} < set(plotted.texts) and "mixes" not in " ".join(plotted.texts)
    plotted("bar-kernel-speedup", "--sweep", "latest")
    assert "4.00×" in plotted.texts and "3.00×" not in plotted.texts
    for name, words in (("s1", "fits both s10 and s11"), ("s9", "its latest are s10, s11")):
        assert main(["plot", "table-speedups", "--sweep", name]) == 2
        assert words in capsys.readouterr().err


def drawn(name):
    return [line.split(",")[2:4] for line in Path(f"plots/cpu-{name}.csv").read_text().splitlines()[1:]]


def test_a_line_follows_a_numeric_setting(folder, plotted):
    for block, time in ((1024, 4.0), (64, 2.0), (256, "failed")):
        folder.pair("a", [4.0] * 3, [time] * 3, settings={"BLOCK": str(block), "TYPE": "f32"})
    plotted("line-speedup", file="cpu-line-kernel-speedup-a-BLOCK")
    rows = [["JIT [BLOCK=64]", "2.0"], ["JIT [BLOCK=256]", ""], ["JIT [BLOCK=1024]", "1.0"]]
    assert drawn("line-kernel-speedup-a-BLOCK") == rows
    assert "No speedup at 256 (failed)." in plotted.texts
    assert main(["plot", "line-speedup", "-x", "TYPE"]) == 2


@pytest.mark.parametrize(
    ("names", "label"),
    [(("n=2k", "n=500"), "Input size, from its name"), (("large", "small"), "The input's --size")],
)
def test_a_line_follows_the_size_in_an_inputs_name_or_arguments(folder, plotted, names, label):
    for name, size in zip(names, (2000, 500), strict=True):
        folder.pair("a", [size] * 3, [500] * 3, input=name, arguments=f"--reps 5 --size {size}")
    plotted("line-speedup", file="cpu-line-kernel-speedup-a-input")
    assert drawn("line-kernel-speedup-a-input") == [["JIT [input=500]", "1.0"], ["JIT [input=2000]", "4.0"]]
    assert label in plotted.texts


def test_compile_times_are_drawn_cold_and_from_the_stored_cache(folder, plotted):
    folder.pair("a", [1] * 3, [1] * 3, jit_time=0.25).add("a", "jit", [1] * 3, stored=True, jit_time=0.125)
    folder.add("a", "numba", [1] * 3, jit_time=2.0)
    plotted("bar-compile-time")
    assert drawn("bar-compile-time") == [
        ["AOT", "1.0"],
        ["Source JIT", "2.0"],
        ["JIT", "0.25"],
        ["JIT+cache", "0.125"],
    ]


def test_a_later_sweep_of_another_kind_takes_nothing_away(folder):
    for benchmark in "ab":
        folder.pair(benchmark, noisy(2), noisy(1)).add(benchmark, "jit", noisy(1), stored=True)
        add_paired(folder, benchmark, noisy(1.5))
    folder.pair("a", noisy(3), noisy(1), sweep="s2", profmode="profiler", profile=launches("k"))
    folder.pair("b", noisy(2), noisy(1), sweep="s3")
    add_paired(folder, "b", noisy(1.5), sweep="s3")
    results = Results(folder.done())
    assert [each.kernel_speedup.value for each in results.contrasts()] == pytest.approx([1.5] * 4, rel=0.01)
    assert main(["plot", "bar-kernel-speedup", "--dir", str(folder.path), "-f", "svg"]) == 0
    assert "not run" not in Path("plots/cpu-bar-kernel-speedup.svg").read_text()
