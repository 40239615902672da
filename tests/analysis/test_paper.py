"""What an author needs: choosing rows, their order and colours, and files that go into a paper unedited."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from analysis.made_up_results import HOSTILE, launches, noisy

import kernelfold as kf
from kernelfold.cli import main

SIZES = ("small", "medium", "large")
NAMES = [*HOSTILE, 'ß--"q"`~^αé þ«»😀,,', "W" * 150, "[1]", "*"]


def table(capsys, name, *flags):
    assert main(["plot", name, "--outdir", "-", *flags]) == 0
    return capsys.readouterr().out


def test_a_figure_for_a_paper_has_its_words_in_the_caption(folder, plotted):
    folder.pair("adam", noisy(2), [*noisy(1)[:4], "timeout"], sweep="s10").pair(
        "a_b", noisy(1), ["wrong"], sweep="s11"
    )
    numbers = plotted("bar-end2end-speedup", "--style", "paper")
    assert not re.search("EPYC|Made-up|sweep|s1[01]|interval|timed", " ".join(plotted.texts))
    assert numbers == plotted("bar-end2end-speedup", "--plot-dir", "plots")
    lines = Path("plots/cpu-bar-end2end-speedup-caption.tex").read_text().splitlines()
    assert [line for line in lines if line.startswith("%")] == ["% --sweep chooses one of s10 and s11."]
    for words in ("End-to-end speedup on Made-up CPU (cpu).", r"95\% intervals", "This mixes 2 sweeps"):
        assert words in " ".join(lines)
    assert {"Marked ! (1 of 5 timed out): JIT for adam.", r"A cross (wrong output): JIT for a\_b."} < set(
        lines
    )


def test_an_empty_title_is_no_title_and_loses_nothing(folder, plotted):
    folder.pair("adam", noisy(2), noisy(1))
    plotted("bar-kernel-speedup", "--plot-title", "")
    assert "Kernel speedup" not in plotted.texts and "Measured on Made-up CPU (cpu)." in plotted.texts


def test_kf_plot_takes_the_same_choices_and_saves_its_caption(folder):
    folder.pair("adam", noisy(2), noisy(1)).pair("fir", noisy(3), noisy(1)).done()
    figure = kf.plot("bar-kernel-speedup", style="paper", size=(3.3, 1.8), benchmarks="fir", modes=["jit"])
    assert figure.get_size_inches() == pytest.approx((3.3, 1.8))
    assert [bar.get_height() for bar in figure.axes[0].patches if bar.get_fill()] == pytest.approx([3])
    figure.savefig("mine.pdf")
    assert Path("mine-caption.tex").read_text() == figure.caption != ""


def test_filters_choose_the_rows_of_figures_and_tables(folder, plotted, capsys):
    for benchmark, speedup in (("adam", 2), ("fir", 8), ("gemm", 50)):
        for size in SIZES:
            folder.pair(benchmark, noisy(speedup), noisy(1), input=size).add(
                benchmark, "numba", [1], input=size
            )
    flags = "-b", "adam", "fir", "-i", "large", "-x", "proteus"
    numbers = {key: round(row[0], 6) for key, row in plotted("bar-kernel-speedup", *flags).items()}
    assert numbers == {
        ("adam", "large", "JIT"): 2,
        ("fir", "large", "JIT"): 8,
        ("Geometric mean", "", "JIT"): 4,
    }
    capsys.readouterr()
    text = table(capsys, "table-run-time", *flags)
    assert "| AOT | JIT |" in text and re.findall(r"\| (\w+) \| large", text) == ["adam", "fir"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-b", "adma"], "-b: results has no benchmark 'adma'; did you mean 'adam'?"),
        (["-i", "huge"], "choose from default"),
        (["-x", "auto"], "-x: results has no mode 'auto'"),
        (["--size", "3,5x2"], "as in 3.3x2"),
        (["--size", "nanx2"], "as in 3.3x2"),
        (["--size", "300x200"], "from 1 to 30 inches"),
        (["--size", "1x1"], "give a larger --size"),
    ],
)
def test_a_bad_choice_is_explained(folder, capsys, flags, words):
    folder.pair("adam", noisy(2), noisy(1)).done()
    assert main(["plot", "bar-kernel-speedup", *flags]) == 2
    assert words in capsys.readouterr().err and not Path("plots").exists()


def test_rows_keep_the_order_of_the_latest_file(folder, plotted, capsys):
    cases = [(benchmark, size) for benchmark in ("zeta", "alpha") for size in ("tiny", "huge", "big")]
    for at, (benchmark, size) in reversed(list(enumerate(cases))):
        folder.pair(benchmark, [2], [1], input=size, sweep="s0", listing=f"b.toml #{9 - at}.1")
        folder.pair(benchmark, [2], [1], input=size, listing=f"b.toml #{9 + at // 3}.{1 + at % 3}")
    folder.pair("before listings", [2], [1], input="x")
    assert [key[:2] for key in plotted("bar-kernel-speedup")][:-1] == [*cases, ("before listings", "x")]
    for name in ("table-speedups", "table-run-time"):
        assert re.findall(r"(zeta|alpha) \| (\w+)", table(capsys, name)) == cases


def test_a_series_has_one_colour_everywhere_and_its_own(folder):
    folder.pair("adam", noisy(2), noisy(1), jit_time=0.1).add("adam", "numba", noisy(1), jit_time=1)
    for stored in (False, True):
        folder.add("adam", "auto", noisy(1), stored=stored, jit_time=0.1)
        for folds in ("", "RCF", "LB", "DIM", "RCF LB DIM")[: 4 + stored]:
            folder.add("adam", "jit", noisy(1), folds=folds, stored=stored, jit_time=0.1)
    folder.done()
    seen = set()
    for name in (
        "kernel-speedup",
        "end2end-speedup",
        "end2end-speedup-noopt",
        "kernel-speedup-ablation",
        "compile-time",
    ):
        [legend] = kf.plot(f"bar-{name}").legends
        for text, handle in zip(legend.texts, legend.legend_handles, strict=True):
            seen.add((text.get_text().partition(",")[0], handle.get_facecolor()))
    assert len({name for name, _ in seen}) == len({colour for _, colour in seen}) == len(seen) == 11


@pytest.mark.parametrize("style", ["screen", "paper"])
def test_one_wide_interval_does_not_flatten_the_rest(folder, style):
    folder.pair("a", noisy(1.2), noisy(1), input="1").pair("a", noisy(1.4), noisy(1), input="2")
    folder.pair("a", [0.2, 2.4], [1, 1], input="3").done()
    bars, lines = (kf.plot(name, style=style).axes[0] for name in ("bar-end2end-speedup", "line-speedup"))
    assert max(bars.get_ylim() if style == "paper" else bars.get_xlim()) < 2.2 and max(lines.get_ylim()) < 1.7


def test_all_draws_no_empty_figure(folder, capsys):
    counted = {"profmode": "metrics", "profile": launches("k", SpillBytes=0, Registers=8)}
    folder.pair("adam", noisy(2), ["failed"]).pair("adam", [1], [1], **counted).done()
    assert main(["plot", "all", "-f", "svg"]) == 0
    assert [path.name for path in Path("plots").glob("*.svg")] == ["cpu-barh-metric-Registers.svg"]
    assert "cpu-barh-metric-SpillBytes is not drawn, as every value is 0" in capsys.readouterr().err


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX: setup/install-latex.sh")
@pytest.mark.matrix
@pytest.mark.parametrize("style", ["paper", "screen"])
@pytest.mark.parametrize("names", [NAMES, ["adam", "lattice-boltzmann"]], ids=["hostile", "plain"])
def test_a_two_column_paper_with_everything_in_it_has_no_overfull_box(folder, names, style):
    sampled = {"call": {"times": [0.002], "flops": 4e9, "bytes": 1e7, "library": False}}
    cached = {"stored": True, "cache_size_obj": 3072, "specializations": [{"hash": "1"}], "jit_time": 0.001}
    for name in names:
        for size in SIZES[: 1 if names is NAMES else 3]:
            folder.pair(
                name, noisy(2), noisy(1), input=size, jit_time=0.1, samples=sampled, device=HOSTILE[3]
            )
            for folds in ("", "RCF", "LB", "DIM", "RCF LB DIM"):
                folder.add(name, "jit", noisy(1), input=size, folds=folds, device=HOSTILE[3], **cached)
    folder.done()
    assert main(["plot", "all", "--style", style, "-f", "pdf"]) == 0

    floats = []
    for path in sorted(Path("plots").glob("*.[pt][de][fx]")):
        caption = path.with_name(f"{path.stem}-caption.tex")
        if style == "screen" and path.suffix == ".tex":
            floats.append(rf"\input{{{path}}}")
        elif caption.exists():
            kind, body = ("figure", r"\includegraphics") if path.suffix == ".pdf" else ("table", r"\input")
            kind += "*" * ("two columns" in caption.read_text())
            floats.append(rf"\begin{{{kind}}}{body}{{{path}}}\caption[]{{\input{{{caption}}}}}\end{{{kind}}}")
            assert path.suffix == ".pdf" or not re.search(r"caption|\{table", path.read_text())
    opening = r"\documentclass[twocolumn]{article}\usepackage{graphicx}\extrafloats{99}\begin{document}"
    Path("paper.tex").write_text("\n".join([opening, "Text.", *floats, r"\end{document}"]))
    done = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "paper.tex"], capture_output=True, timeout=120
    )
    log = Path("paper.log").read_text(errors="replace")
    assert len(floats) >= (4 if style == "screen" else 9) and done.returncode == 0, log
    assert not re.findall("(?:Overfull|Float too large|Missing character).*\n.*", log)
