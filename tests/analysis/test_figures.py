"""The numbers that are plotted, above all where upstream's scripts get them wrong."""

import math
from pathlib import Path

import pytest
from analysis.made_up_results import launches, noisy, read_numbers
from pytest import approx

from kernelfold.cli import main

SPEEDUPS = ["bar-kernel-speedup", "bar-end2end-speedup"]
JIT = ("adam", "default", "JIT")


def values(numbers):
    return {key: row[0] for key, row in numbers.items() if key[0] != "Geometric mean"}


@pytest.mark.parametrize("name", SPEEDUPS)
def test_a_ratio_of_means_not_a_mean_of_ratios(folder, plotted, name):
    folder.pair("adam", [1, 2], [2, 1])
    value, low, high = plotted(name)[JIT]
    assert value == 1.0 and low < 1 < high


def test_each_figure_uses_its_own_time(folder, plotted):
    folder.add("adam", "aot", [4, 4], exe_time=9, ctime=2).add("adam", "jit", [1, 1], exe_time=6, ctime=5)
    assert plotted("bar-kernel-speedup")[JIT][0] == 4
    assert plotted("bar-end2end-speedup")[JIT][0] == 1.5
    assert plotted("bar-compilation-slowdown", file="cpu-bar-compilation-time-slowdown")[JIT] == [
        2.5,
        None,
        None,
    ]


def test_every_input_is_shown_and_the_geometric_mean(folder, plotted):
    for name, time in (("large", 2), ("tiny", 4), ("007", 8)):
        folder.pair("adam", noisy(time), noisy(1), input=name)
    numbers = plotted("bar-end2end-speedup")
    assert values(numbers) == approx(
        {("adam", name, "JIT"): x for name, x in (("large", 2), ("tiny", 4), ("007", 8))}
    )
    assert numbers["Geometric mean", "", "JIT"][0] == approx(4)


@pytest.mark.parametrize("name", SPEEDUPS)
def test_missing_and_failed_runs_are_marked(folder, plotted, name):
    folder.pair("adam", noisy(2), [1, "failed", 1]).add("adam", "numba", noisy(4))
    folder.pair("hang", noisy(2), ["timeout"] * 2).pair("liar", noisy(2), [1, 1, "wrong"])
    folder.pair("base", ["failed"], noisy(1)).add("lonely", "jit", noisy(1))
    numbers = plotted(name)
    assert {key[::2]: value for key, value in values(numbers).items() if value is not None} == approx(
        {("adam", "JIT"): 2, ("adam", "Source JIT"): 0.5}
    )
    assert numbers["hang", "default", "JIT"] == [None, None, None]
    marks = {"2.00× (1 of 3 failed)", "timed out", "wrong output", "AOT: failed", "no AOT run", "not run"}
    assert marks | {"2.00× (1 of 5)"} <= set("\n".join(plotted.texts).splitlines())


def test_modes_and_switches_are_kept_apart(folder, plotted):
    folder.pair("adam", noisy(12), noisy(6)).add("adam", "jit", noisy(4), stored=True).add(
        "adam", "numba", noisy(24)
    )
    folder.add("adam", "jit", noisy(12), folds="").add("adam", "jit", noisy(10), folds="", stored=True)
    by_series = lambda name: {key[2]: value for key, value in values(plotted(name)).items()}  # noqa: E731
    assert by_series("bar-end2end-speedup") == approx({"Source JIT": 0.5, "JIT": 2, "JIT+cache": 3})
    assert by_series("bar-end2end-speedup-noopt") == approx(
        {"JIT (no folding)": 1, "JIT+cache (no folding)": 1.2}
    )


def test_settings_are_kept_apart_each_with_its_own_baseline(folder, plotted):
    folder.pair("adam", noisy(2), noisy(1), settings={"BLOCK": "128", "SAME": "1"})
    folder.pair("adam", noisy(9), noisy(3), settings={"BLOCK": "256", "SAME": "1"})
    assert list(values(plotted("bar-kernel-speedup")).items()) == [
        (("adam", "default", "JIT [BLOCK=128]"), approx(2)),
        (("adam", "default", "JIT [BLOCK=256]"), approx(3)),
    ]


@pytest.mark.parametrize(
    ("mode", "other", "expected"), [("jit", "aot", [6, 3]), ("aot", "jit", [1 / 6, 1 / 3])]
)
def test_a_variable_of_one_mode_only(folder, plotted, mode, other, expected):
    folder.add("adam", other, noisy(6))
    folder.add("adam", mode, noisy(1), settings={"O": "1"}).add("adam", mode, noisy(2), settings={"O": "2"})
    assert list(values(plotted("bar-kernel-speedup")).values()) == approx(expected)


def test_suffixes_are_kept_apart(folder, plotted):
    folder.pair("adam", noisy(2), noisy(1), suffix="a").pair(
        "adam", noisy(3), noisy(1), suffix="b", sweep="s2"
    )
    assert list(values(plotted("bar-kernel-speedup")).values()) == approx([2, 3])


def test_devices_and_machines_get_figures_of_their_own(folder, plotted):
    folder.pair("adam", noisy(2), noisy(1), machine="nvidia", device="A100")
    folder.pair("adam", noisy(3), noisy(1), machine="nvidia", device="H100", sweep="s2")
    folder.pair("adam", noisy(4), noisy(1), sweep="s3")
    assert plotted("bar-kernel-speedup", "-m", "nvidia", file="nvidia-bar-kernel-speedup")[JIT][0] == approx(
        3
    )
    assert {"A100 (nvidia)", "H100 (nvidia)"} <= set("\n".join(plotted.texts).splitlines())
    assert read_numbers("plots/nvidia-bar-kernel-speedup-A100.csv")[JIT][0] == approx(2)
    assert not list(Path("plots").glob("cpu*"))
    assert plotted("bar-kernel-speedup")[JIT][0] == approx(4)


def test_the_latest_sweep_counts_against_its_own_baseline(folder, plotted):
    folder.pair("adam", noisy(50), noisy(1), sweep="s9").pair("adam", noisy(2), noisy(1), sweep="s10")
    folder.add("adam", "aot", noisy(7), sweep="s11")
    assert plotted("bar-kernel-speedup")[JIT][0] == approx(2)
    assert "2.00×" in plotted.texts
    folder.pair("adam", noisy(2), ["failed"], sweep="s12")
    assert plotted("bar-kernel-speedup")[JIT][0] is None


def test_sweeps_of_one_second_are_ordered_by_their_milliseconds(folder, plotted):
    folder.pair("adam", noisy(50), noisy(1), sweep="s20260101-120000-2239999")
    folder.pair("adam", noisy(2), noisy(1), sweep="s20260101-120000-429abcd")
    assert plotted("bar-kernel-speedup")[JIT][0] == approx(2)


def test_a_borrowed_baseline_is_the_latest_like_one_and_is_labelled(folder, plotted):
    folder.add("adam", "aot", noisy(9), sweep="s1").add("adam", "aot", noisy(3), sweep="s2")
    folder.add("adam", "aot", noisy(5), sweep="s3", device="Other").add(
        "adam", "aot", noisy(7), sweep="s4", threads=1
    )
    folder.add("adam", "jit", noisy(1), sweep="s5")
    assert plotted("bar-kernel-speedup")[JIT][0] == approx(3)
    assert "3.00×†" in plotted.texts and any("not interleaved" in text for text in plotted.texts)


def test_unequal_repeats(folder, plotted):
    folder.pair("adam", [2, 3, 4, 5, 6], [1, 3])
    value, low, high = plotted("bar-end2end-speedup")[JIT]
    assert low < value == 2 < high


def test_interleaving_cancels_drift(folder, plotted):
    folder.pair("adam", [2, 3, 4, 5, 6], [1, 1.5, 2, 2.5, 3])
    assert plotted("bar-kernel-speedup")[JIT] == approx([2, 2, 2])


def test_kernel_times_come_from_the_profiler_if_any_and_never_from_counters(folder, plotted, capsys):
    folder.pair("adam", noisy(2), noisy(1))
    folder.pair("adam", noisy(9), noisy(1), profmode="metrics", profile=launches("k"))
    assert plotted("bar-kernel-speedup")[JIT][0] == approx(2)
    assert "from kernelfold's own timers" in capsys.readouterr().err
    folder.pair("adam", noisy(3), noisy(1), profmode="profiler", profile=launches("a", "b", Profiler="nsys"))
    assert plotted("bar-kernel-speedup")[JIT][0] == approx(3)
    assert "from profiler results (nsys)" in capsys.readouterr().err
    assert plotted("bar-kernel-speedup", "--source", "direct")[JIT][0] == approx(2)
    assert plotted("bar-end2end-speedup")[JIT][0] == approx(2)


def test_a_profile_does_not_hide_a_wrong_answer(folder, plotted):
    folder.pair("adam", noisy(3), noisy(1), profmode="profiler", profile=launches("k"))
    folder.pair("adam", noisy(3), ["wrong"], sweep="s2")
    assert plotted("bar-kernel-speedup")[JIT][0] is None


def test_ablation(folder, plotted):
    folder.pair("adam", noisy(12), noisy(2)).add("adam", "jit", noisy(99), stored=True)
    for folds, time in (("", 12), ("RCF", 3), ("LB", 6)):
        folder.add("adam", "jit", noisy(time), folds=folds)
    assert {key[2]: value for key, value in values(plotted("bar-kernel-speedup-ablation")).items()} == approx(
        {"JIT (no folding)": 1, "JIT (RCF)": 4, "JIT (LB)": 2, "JIT (DIM)": None, "JIT": 6}
    )


def test_one_second_is_drawn_as_one_second(folder, plotted):
    names = ("a_long_kernel_name_1", "a_long_kernel_name_2")
    folder.pair("adam", [8, 8], [4, 4], profmode="profiler", profile=launches(*names, count=4))
    assert values(plotted("barh-kernel-duration")) == {
        ("adam", "default", f"{series} [{name}]"): seconds
        for name in names
        for series, seconds in (("AOT", 1), ("JIT", 0.5))
    }
    assert {"1.00 s", "500 ms"} <= set("\n".join(plotted.texts).splitlines())


def test_counters_zero_is_drawn_and_unavailable_is_marked(folder, plotted, capsys):
    folder.add(
        "adam",
        "aot",
        [1, 1],
        profmode="metrics",
        profile=launches("k", SpillBytes=0, cycles=None, Registers=52),
    )
    folder.add(
        "adam", "jit", [1, 1], profmode="metrics", profile=launches("k", SpillBytes=None, Registers=44)
    )
    assert list(values(plotted("barh-metric", file="cpu-barh-metric-Registers")).values()) == [52, 44]
    numbers = plotted("barh-metric", "-c", "SpillBytes", "-p", "x", file="x-cpu-barh-metric-SpillBytes")
    assert list(values(numbers).values()) == [0, None]
    assert "unavailable" in plotted.texts
    for name, words in (("Regsters", "Did you mean Registers?"), ("cycles", "no run could measure")):
        assert main(["plot", "barh-metric", "-c", name]) == 2
        assert words in capsys.readouterr().err


def test_roofline(folder, plotted):
    work = {
        "Flops": 8e6,
        "Bytes": 2e6,
        "FlopsPerSecond": 3e9,
        "PeakFlopsPerSecond": 1e11,
        "PeakBytesPerSecond": 1e10,
    }
    folder.add("adam", "jit", [1, 1], profmode="metrics", profile=launches("k", **work))
    folder.add("bare", "jit", [1, 1], profmode="metrics", profile=launches("k", Registers=8))
    assert {key[::2]: value for key, value in values(plotted("roofline")).items()} == {
        ("adam", "JIT: FLOP/s [k]"): 3e9,
        ("adam", "JIT: FLOP/byte [k]"): 4,
        ("bare", "JIT: FLOP/s [k]"): None,
        ("bare", "JIT: FLOP/byte [k]"): None,
        ("Roof", "PeakFlopsPerSecond"): 1e11,
        ("Roof", "PeakBytesPerSecond"): 1e10,
    }


def test_break_even(folder, plotted):
    folder.pair("adam", [0.6] * 3, [0.3] * 3, jit_time=0.031).add("adam", "numba", [0.7] * 3, jit_time=0.8)
    numbers = {key[2]: value for key, value in values(plotted("break-even")).items()}
    assert numbers["AOT: seconds per launch"] == approx(0.006)
    assert numbers["JIT: seconds compiling"] == approx(0.031)
    assert numbers["JIT: launches to break even"] == 11  # 31 ms at 3 ms a launch
    assert numbers["Source JIT: launches to break even"] == math.inf
    assert {"JIT: 11", "Source JIT: never"} <= set("\n".join(plotted.texts).splitlines())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("bar-end2end-speedup-noopt", "noopt.toml"),
        ("bar-kernel-speedup-ablation", "ablation.toml"),
        ("barh-kernel-duration", "-p profiler"),
        ("barh-metric", "-p metrics"),
        ("roofline", "-p metrics"),
        ("table-cache-size", "PROTEUS_USE_STORED_CACHE"),
    ],
)
def test_missing_runs_print_the_command_that_makes_them(folder, capsys, name, options):
    folder.pair("adam", noisy(2), noisy(1)).done()
    assert main(["plot", name]) == 2
    command = capsys.readouterr().err.splitlines()[-1]
    assert command.startswith("  kernelfold run ") and options in command
    assert not Path("plots").exists()
