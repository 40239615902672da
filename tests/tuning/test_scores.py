import random

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from kernelfold.tuning.ranking.cases import load_cases
from kernelfold.tuning.ranking.scores import rank
from kernelfold.tuning.workloads import Workload, variant_name, variant_values, workload_weights

IO = "Elements{io}"
#: Sorted as text, these would come in the opposite order.
ELEMENTS = (8, 64, 512)


def against_base(speedups, variant="ipt_7.tpb_128", **cells):
    """Rows for base and a variant, from pairs of a workload's axes and the speedup there."""
    return [
        {"Variant": name, **cells, **axes, "Time": [time * 0.9, time, time * 5]}
        for axes, speedup in speedups
        for name, time in (("base", 1e-3), (variant, 1e-3 / speedup))
    ]


def worked_example():
    speedups = zip(ELEMENTS, [(0.9, 1.0), (1.1, 1.2), (1.3, 1.5)], strict=True)
    return against_base(
        ({IO: elements, "Entropy": entropy}, speedup)
        for elements, pair in speedups
        for entropy, speedup in zip(("1.000", "0.201"), pair, strict=True)
    )


def test_the_worked_example(write_csv, kernelfold):
    path = write_csv(worked_example())
    (case,) = load_cases([path], pytest.fail)
    assert [each.score for each in rank(case)] == [pytest.approx(1.200488825, abs=5e-10), 1]
    assert kernelfold("analyze", path).out.splitlines()[:4] == [
        "scan[] on gpu:",
        "  variant           score       min      mean       max",
        "  ipt_7.tpb_128  1.200489  0.900000  1.166667  1.500000",
        "  base           1.000000  1.000000  1.000000  1.000000",
    ]


def test_weights():
    loads = [Workload("a", ((IO, str(n)), ("Entropy", e))) for n in ELEMENTS for e in "xy"]
    assert workload_weights(loads)[::2] == pytest.approx([0.118187310, 0.186285193, 0.195527497], abs=5e-10)
    powers = [Workload("a", ((IO, "2^10"),)), Workload("a", ((IO, "512"),)), Workload("b", ())]
    assert workload_weights(powers) == pytest.approx(np.array([0.98, 0.6, 1]) / 2.58)


@pytest.mark.parametrize("alpha", [1, 0.5])
def test_the_order_of_rows_columns_and_files_never_changes_a_score(write_csv, alpha):
    rng = random.Random(0)
    rows = [row | {"Time": time * rng.uniform(1, 1.1)} for row in worked_example() for time in row["Time"]]
    expected = rank(*load_cases([write_csv(rows)], pytest.fail), alpha)
    for _ in range(5):
        rng.shuffle(rows)
        mixed = [dict(rng.sample(list(row.items()), len(row))) for row in rows]
        halves = [write_csv([r for r in mixed if (r[IO] == 8) == small], f"{small}.csv") for small in (0, 1)]
        for files in ([write_csv(mixed)], rng.sample(halves, 2)):
            assert rank(*load_cases(files, pytest.fail), alpha) == expected


def test_an_insignificant_workload_counts_as_one_and_keeps_its_weight(write_csv, kernelfold):
    times = np.linspace(1, 2, 30)
    rows = [{"Variant": "base", IO: n, "Time": times} for n in (1, 2)]
    rows += [{"Variant": "x_1", IO: 1, "Time": times / 1.01}, {"Variant": "x_1", IO: 2, "Time": times / 2}]
    result = kernelfold("analyze", write_csv(rows), "--alpha", 0.05)
    assert result.table == {"x_1": [1.620253, 1, 1.5, 2], "base": [1, 1, 1, 1]}
    assert kernelfold("analyze", "tuning.csv").scores["x_1"] == 1.624051


def test_testing_variants_in_batches_agrees_with_testing_each_alone(write_csv):
    rng = np.random.default_rng(0)
    base = rng.normal(10, 1, 6)
    samples = {f"x_{k}": rng.normal(8.8, 1, rng.choice([5, 12])).round(k % 2 * 9) for k in range(60)}
    samples["same_1"] = base
    rows = [{"Variant": name, "Time": times} for name, times in ({"base": base} | samples).items()]
    scores = rank(*load_cases([write_csv(rows)], pytest.fail), alpha=0.05)
    different = {name for name, times in samples.items() if mannwhitneyu(base, times).pvalue < 0.05}
    assert {each.variant for each in scores if each.score != 1} == different
    assert 10 < len(different) < 50


def test_the_mean_is_over_workloads_not_over_sub_benchmarks(write_csv, kernelfold):
    rows = against_base([({"N": 1}, 1), ({"N": 2}, 1), ({"N": 3}, 1)], Subbench="a")
    rows += against_base([({}, 3)], Subbench="b")
    assert kernelfold("analyze", write_csv(rows)).table["ipt_7.tpb_128"] == [1.5, 1, 1.5, 3]


def test_devices_and_compile_time_points_are_ranked_apart(write_csv, kernelfold):
    rows = against_base([({"T{ct}": "I8"}, 2), ({"T{ct}": "F64"}, 3)], "x_1")
    rows += against_base([({"T{ct}": "I8"}, 4)], "x_1", Device="other")
    tables = kernelfold("analyze", write_csv(rows)).tables
    assert {title: table["x_1"][0] for title, table in tables.items()} == {
        "scan[T{ct}=F64] on gpu": 3,
        "scan[T{ct}=I8] on gpu": 2,
        "scan[T{ct}=I8] on other": 4,
    }


def test_a_variant_is_compared_with_the_base_of_its_own_file(write_csv, kernelfold):
    quiet = write_csv([{"Variant": "base", "Time": 2}, {"Variant": "x_1", "Time": 1}], "quiet.csv")
    busy = write_csv([{"Variant": "base", "Time": 9}, {"Variant": "x_2", "Time": 3}], "busy.csv")
    result = kernelfold("analyze", quiet, busy, busy)
    assert (result.scores, result.err) == ({"x_2": 3, "x_1": 2, "base": 1}, "")


def test_files_that_repeat_a_variant_are_pooled_not_added(write_csv, kernelfold):
    result = kernelfold("analyze", write_csv(worked_example()), write_csv(worked_example(), "again.csv"))
    assert result.scores["ipt_7.tpb_128"] == 1.200489
    assert "pooled" in result.err


@pytest.fixture
def partly_measured(write_csv):
    """x_2 lacks a sub-benchmark, and x_3 failed on a workload."""
    rows = [
        {"Variant": name, "Subbench": subbench, "N": 1, "Time": time}
        for name, times in {"base": (4, 4), "x_1": (2, 2), "x_2": (1,), "x_3": (1, "inf")}.items()
        for subbench, time in zip("ab", ([each] for each in times), strict=False)
    ]
    return write_csv(rows)


def test_only_variants_measured_everywhere_are_ranked(partly_measured, kernelfold):
    result = kernelfold("analyze", partly_measured)
    assert result.scores == {"x_1": 2, "base": 1}
    assert "2 not ranked" in result.out and "no finite Time, from line 8" in result.err
    assert kernelfold("analyze", partly_measured, "--top", 1).scores == {"x_1": 2}


def test_coverage_leaves_out_base_and_its_count_matches_its_percentage(partly_measured, kernelfold):
    assert (
        "coverage: 1 / 3 (33.3333%) of the grid" in kernelfold("analyze", partly_measured, "--coverage").out
    )
    assert "1 / 8 (12.5000%)\n" in kernelfold("analyze", partly_measured, "--coverage", "--space", 8).out


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("items_per_thread_7.tpb_128", {"items_per_thread": "7", "tpb": "128"}),
        (variant_name([("shift_2", -3), ("k", 0)]), {"shift_2": "-3", "k": "0"}),
        ("load_0.5.kind_fast", {"load": "0.5", "kind": "fast"}),
        ("base", {}),
        ("mine.x_1", {}),
    ],
)
def test_names_of_variants(name, values):
    assert variant_values(name) == values


def test_choosing_benchmarks_and_values(write_csv, kernelfold):
    rows = worked_example() + against_base([({"Op": "a=b"}, 2), ({"Op": "c"}, 4)], "x_1", Benchmark="my_scan")
    path = write_csv(rows)

    def score(*flags):
        return max(kernelfold("analyze", path, *flags).scores.values())

    assert score("-R", "scan", "-a", "Elements{io}=512") == 1.4
    assert score("-R", "sc", "-a", "Elements=2^9", "-a", "Entropy=1") == 1.3
    assert score("-R", "scan", "-a", "Elements=8", "-a", "Elements=512", "-a", "Entropy=1") == 1.148101
    assert score("-R", "my", "-a", "Op=a=b") == 2
    listing = kernelfold("analyze", path, "--list-benches").out
    assert "my_scan: 1 variant" in listing and "axis Elements{io}: 8; 64; 512" in listing


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-R", "sort"], "none of scan"),
        (["-R", "("], "not a regular expression"),
        (["-a", "Size=1"], "the axes are Elements{io}, Entropy"),
        (["-a", "Elements=9"], "are 8, 64, 512"),
        (["--alpha", "5"], "such as 0.05"),
        (["--top", "0"], "at least 1"),
        (["absent.csv"], "absent.csv: No such file"),
    ],
)
def test_bad_usage(write_csv, kernelfold, flags, message):
    result = kernelfold("analyze", write_csv(worked_example()), *flags)
    assert result.code == 2 and message in result.err


def test_what_base_lacks_is_said(write_csv, kernelfold):
    result = kernelfold("analyze", write_csv([{"Variant": "x_1", "Time": 1}]))
    assert result.code == 2 and "no variant is named base" in result.err
    rows = [*against_base([({"N": 1}, 2)], "x_1"), {"Variant": "x_1", "N": 2, "Time": 1}]
    result = kernelfold("analyze", write_csv(rows))
    assert result.scores["x_1"] == 2 and "base lacks, such as main[N=2]" in result.err
