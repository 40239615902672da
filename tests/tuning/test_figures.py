import matplotlib
import numpy as np
import pytest

from kernelfold.tuning.ranking import sample_plots, space_plots
from kernelfold.tuning.ranking.cases import load_cases
from kernelfold.tuning.ranking.scores import Score

matplotlib.use("agg")
TWO_MODES = np.random.default_rng(0).normal(np.repeat([1e-3, 2e-3], 40), 2e-5)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    matplotlib.pyplot.close("all")


def half_as_fast(workloads, times=TWO_MODES, variant="items_per_thread_1.tpb_32", **cells):
    pairs = (("base", times), (variant, 2 * times))
    return [{"Variant": name, **cells, **axes, "Time": each} for axes in workloads for name, each in pairs]


def test_the_ratio_is_base_quantile_over_variant_quantile(write_csv):
    (case,) = load_cases([write_csv(half_as_fast([{}], variant="x_1"))], pytest.fail)
    (axes,) = sample_plots.ratio_plot(case, "main", ["x_1"]).axes
    assert axes.lines[-1].get_ydata() == pytest.approx([0.5] * 99)


def test_densities_show_modes_and_quartiles(write_csv):
    (case,) = load_cases([write_csv(half_as_fast([{}], variant="x_1"))], pytest.fail)
    (axes,) = sample_plots.density_plot(case, "main", ["x_1"]).axes
    assert axes.get_xlabel() == "time (ms)"
    assert np.array([dots.get_xdata() for dots in axes.lines]) == pytest.approx(
        np.array([[1, 2], [2, 4]]), 0.02
    )
    quartiles = [segment[0][0] for segment in axes.collections[0].get_segments()]
    assert quartiles == pytest.approx([1, 1.5, 2], rel=0.02)


@pytest.mark.parametrize(
    ("workloads", "grid"),
    [
        ([{}], (1, 1)),
        ([{"N": 1}], (1, 1)),
        ([{"N": n} for n in range(3)], (2, 2)),
        ([{"N{io}": n, "E": e} for n in range(3) for e in "ab"], (3, 2)),
        ([{"N{io}": 1, "E": e} for e in "ab"], (1, 2)),
    ],
)
def test_every_workload_gets_a_panel(write_csv, workloads, grid):
    (case,) = load_cases([write_csv(half_as_fast(workloads, variant="x_1"))], pytest.fail)
    panels = sample_plots.ratio_plot(case, "main", ["x_1"]).axes
    assert len({axes.get_position().bounds for axes in panels}) == len(workloads)
    assert panels[0].get_gridspec().get_geometry() == grid


def test_parallel_coordinates_lead_from_parameters_to_score():
    scores = [Score("a_b_10.c_1", 3, 0, 0, 0), Score("a_b_9.c_2", 2, 0, 0, 0), Score("base", 1, 0, 0, 0)]
    axes = space_plots.coverage_plot("title", space_plots.plottable(scores)).axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["a_b", "c", "score"]
    assert [list(line[:, 1]) for line in axes.collections[0].get_segments()] == [[0, 1, 0], [1, 0, 1]]


def test_every_figure_is_saved_for_tied_samples_and_awkward_names(write_csv, kernelfold, tmp_path):
    path = write_csv(half_as_fast([{"Op": r"a=$\b$"}], np.full(30, 1e-6), Benchmark=r"../$\x$"))
    flags = ["--coverage-plot", "--pair-plot", "--variants-pdf", ".", "--variants-ratio", "tpb"]
    result = kernelfold("analyze", path, *flags, "--plot-dir", "out", "-f", "svg")
    assert (result.code, result.err) == (0, "")
    saved = sorted(file.name.partition("-")[0] for file in (tmp_path / "out").glob("*.svg"))
    assert saved == ["coverage", "pairs", "pdf", "ratio"]


def test_figures_are_shown_only_on_request(write_csv, kernelfold, monkeypatch, tmp_path):
    shown = []
    monkeypatch.setattr("matplotlib.pyplot.get_backend", lambda: "qtagg")
    monkeypatch.setattr("matplotlib.pyplot.show", lambda: shown.append(len(matplotlib.pyplot.get_fignums())))
    path = write_csv(half_as_fast([{}]))
    kernelfold("analyze", path, "--variants-ratio", ".")
    assert shown == [] and sorted(file.suffix for file in tmp_path.glob("ratio-*")) == [".pdf", ".png"]
    kernelfold("analyze", path, "--variants-ratio", ".", "--show", "-f", "svg")
    assert shown == [1]


def test_a_pattern_that_matches_nothing_is_an_error(write_csv, kernelfold):
    result = kernelfold("analyze", write_csv(half_as_fast([{}])), "--variants-pdf", "ipt")
    assert result.code == 2 and "no variant matches 'ipt'" in result.err
