"""The files that are written, and whether they can be read."""

import itertools
import re
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest
from analysis.made_up_results import HOSTILE, launches, noisy, read_numbers
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.path import Path as Shape
from matplotlib.text import Text
from matplotlib.transforms import Affine2D
from PIL import Image

from kernelfold.analysis.catalogue import FIGURES, TABLES
from kernelfold.analysis.figures.style import style
from kernelfold.analysis.folder import Results
from kernelfold.analysis.typesetting.layout import Layout
from kernelfold.cli import main, plot

VIS = Path(__file__).parents[2] / "vis"
SCRIPTS = sorted([*VIS.glob("plot-*.py"), *VIS.glob("table-*.py")])


def test_a_script_works_with_no_arguments_and_prints_its_paths(folder):
    folder.pair("adam", noisy(2), noisy(1)).done()
    done = subprocess.run(
        [sys.executable, VIS / "plot-bar-kernel-speedup.py"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    png, pdf, _ = paths = done.stdout.split()
    assert paths == [f"plots/cpu-bar-kernel-speedup.{ending}" for ending in ("png", "pdf", "csv")]
    assert Image.open(png).width == 1050  # 3.5 inches
    assert Path(pdf).read_bytes().startswith(b"%PDF") and b"/Type3" not in Path(pdf).read_bytes()


def test_every_figure_has_a_script_and_a_command():
    named = {re.search(r'"plot", "([\w-]+)"', script.read_text())[1] for script in SCRIPTS}
    assert named == {*FIGURES, "table-run-time", "table-cache-size"}
    assert all(plot._parser().parse_args([name]).name == name for name in (*FIGURES, *TABLES, "all"))


def test_upstreams_flags_and_a_matplotlibrc_that_asks_for_tex(folder, capsys):
    folder.pair("adam", noisy(2), noisy(1)).done().rename("a b")
    flags = ["--dir", "a b", "--plot-dir", "c/d", "-m", "cpu", "-f", "svg", "--plot-title", r"$\oops$"]
    with matplotlib.rc_context({"text.usetex": True}):
        assert main(["plot", "bar-end2end-speedup", *flags]) == 0
    assert r"$\oops$" in Path("c/d/cpu-bar-end2end-speedup.svg").read_text()


def test_a_plot_folder_that_cannot_be_made(folder, capsys):
    folder.pair("adam", noisy(2), noisy(1)).done()
    Path("plots").touch()
    assert main(["plot", "bar-kernel-speedup"]) == 1
    assert "cannot write plots" in capsys.readouterr().err


def test_a_figure_too_tall_for_a_page_is_split_and_old_parts_go(folder, plotted):
    for index in range(60):
        folder.pair(f"b{index}", [2], [1])
    assert len(plotted("bar-kernel-speedup")) == 61
    assert Path("plots/cpu-bar-kernel-speedup-part2.png").exists()
    folder.path = folder.path.with_name("fewer")
    folder.pair("adam", [2], [1])
    plotted("bar-kernel-speedup", "--dir", "fewer")
    assert sorted(path.suffix for path in Path("plots").iterdir()) == [".csv", ".png"]


def test_names_stay_text_in_the_numbers(folder, plotted):
    for name in HOSTILE:
        folder.pair(name, noisy(2), noisy(1))
    plotted("bar-kernel-speedup")
    names = {key[0] for key in read_numbers("plots/cpu-bar-kernel-speedup.csv")}
    assert names == {"'" * name.startswith("=") + name for name in HOSTILE} | {"Geometric mean"}


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("style_name", "size"), [("paper", None), ("screen", None), ("paper", "6.5x3"), ("screen", "5x4")]
)
@pytest.mark.parametrize(
    ("name", "count", "inputs"),
    [
        ("bar-kernel-speedup", 6, 1),
        ("bar-kernel-speedup", 3, 3),
        ("bar-kernel-speedup", 30, 1),
        ("bar-compile-time", 1, 1),
        ("barh-kernel-duration", 7, 2),
        ("break-even", 3, 1),
        ("break-even", 7, 1),
        ("line-speedup", 1, 3),
    ],
)
def test_no_text_is_tiny_off_the_page_or_on_other_text(folder, name, count, inputs, style_name, size):
    awkward = [*HOSTILE[:2], "x" * 200] if inputs == 1 else ["lattice-boltzmann"]
    benchmarks = [*awkward, *map(str, range(30))][:count]
    for index, (benchmark, input_name) in enumerate(
        itertools.product(benchmarks, ["8", "64", "4096"][:inputs])
    ):
        jit = noisy(3 ** (index % 7 - 3), spread=0.1)
        folder.pair(benchmark, noisy(1), jit, jit_time=0.03, input=input_name)
        folder.add(benchmark, "jit", [*jit[:4], "timeout"], stored=True, input=input_name)
        if name == "barh-kernel-duration":
            profiled = {"profmode": "profiler", "profile": launches("kernel"), "input": input_name}
            folder.pair(benchmark, noisy(1), jit, **profiled)
    [(_, chart)] = FIGURES[name].make(Results(folder.done()), Layout.of(style_name, size))
    with style():
        for page in chart.pages():
            page.set_dpi(144)
            FigureCanvasAgg(page).draw()
            outlines = {text: outline(text) for text in visible_texts(page)}
            width, height = page.get_size_inches()
            assert f"{width:g}x{height:g}" == size or (
                not size and width in (3.15, 3.5, 6.45) and height < 10
            )
            assert min(text.get_fontsize() for text in outlines) >= 7
            assert [
                text for text, shape in outlines.items() if page.bbox.count_contains(shape.vertices[:4]) < 4
            ] == []
            pairs = itertools.combinations(outlines, 2)
            assert [(a, b) for a, b in pairs if outlines[a].intersects_path(outlines[b])] == []


def visible_texts(page):
    hidden = {
        label
        for axes in page.axes
        for axis in (axes.xaxis, axes.yaxis)
        for tick in axis.majorTicks[len(axis.get_majorticklocs()) :]
        for label in (tick.label1, tick.label2)
    }
    return [
        text for text in page.findobj(Text) if text.get_text() and text.get_visible() and text not in hidden
    ]


def outline(text):
    """A slanted text's rectangle is slanted too."""
    angle, centre = text.get_rotation(), text.get_window_extent().corners().mean(0)
    text.set_rotation(0)
    width, height = text.get_window_extent().padded(-1).size
    text.set_rotation(angle)
    placing = Affine2D().translate(-0.5, -0.5).scale(width, height).rotate_deg(angle).translate(*centre)
    return Shape.unit_rectangle().transformed(placing)
