"""The tables, in Markdown and LaTeX."""

from pathlib import Path

from analysis.made_up_results import HOSTILE

from kernelfold.cli import main

AOT, JIT = [0.57, 0.63, 0.6, 0.58, 0.62], [1 / 3] * 5


def table(folder, capsys, name, *flags):
    folder.done()
    assert main(["plot", name, *flags]) == 0
    return capsys.readouterr().out


def test_the_speedup_table_has_slowdowns_and_remarks(folder, capsys):
    folder.pair("adam", AOT, JIT, exe_time=2).pair("fir", JIT, AOT)
    Path("why.toml").write_text('fir = "More | registers."')
    text = table(folder, capsys, "table-speedups", "--outdir", "-", "--remarks", "why.toml")
    assert "| adam | default | JIT | 1.8× (1.7 to 1.9) | faster | 1.00× (1.00 to 1.00) |  |" in text
    assert r"| 0.56× (0.53 to 0.59) | slower | 0.56× (0.53 to 0.59) | More \| registers. |" in text
    assert "| Geometric mean |  | JIT | 1.00× " in text and not Path("-").exists()


def test_the_run_time_table(folder, capsys):
    folder.pair("adam", [1, 3], [1, 1]).add("adam", "numba", ["timeout"]).add("fir", "aot", [0.5])
    text = table(folder, capsys, "table-run-time", "--outdir", "out")
    assert "| adam | default | 2.00 ± 50% | timed out | **1.00 ± 0%** |" in text
    assert (
        "| fir | default | **0.500** | not run | not run |" in Path("out/cpu-table-run-time.md").read_text()
    )
    assert r"2.00 $\pm$ 50\% & timed out & \textbf{1.00" in Path("out/cpu-table-run-time.tex").read_text()


def test_the_cache_size_table(folder, capsys):
    cached = {"stored": True, "cache_size_obj": 3072, "specializations": [{"hash": "1"}, {"hash": "2"}]}
    folder.add("adam", "jit", [1, 1], **cached).add("fir", "jit", [1], **cached)
    text = table(folder.add("fir", "jit", ["failed"], stored=True, sweep="s2"), capsys, "table-cache-size")
    assert "| adam | default | 3.00 |" in text and "| fir | default | failed |" in text


def test_the_throughput_table(folder, capsys):
    def sampled(name, times, library=False):
        return {name: {"times": times, "flops": 4e9, "bytes": 1e7, "library": library}}

    folder.add("softmax", "jit", [1, 1], samples=sampled("softmax", [0.002, 0.002, 9]))
    folder.add(
        "softmax", "jit", [1], timed=False, samples=sampled("softmax", [5]) | sampled("SciPy", [0.008], True)
    )
    text = table(folder.add("softmax", "jit", ["skipped"], input="odd"), capsys, "table-throughput")
    assert "| softmax | JIT | 2.00 ms (2.00 ms to 2.00 ms) | 2.00 | 5.00 | 4.00× |" in text
    assert "| SciPy | library | 8.00 ms | 0.500 | 1.25 | – |" in text
    assert "| odd |  | JIT | skipped |" in text


def test_names_stay_text_in_markdown_and_latex(folder, capsys):
    from markdown_it import MarkdownIt

    for name in HOSTILE:
        folder.add(name, "aot", [1])
    table(folder, capsys, "table-run-time")
    tokens = MarkdownIt().enable("table").parse(Path("plots/cpu-table-run-time.md").read_text())
    firsts = [tokens[index + 2].children for index, token in enumerate(tokens) if token.type == "tr_open"][1:]
    assert {child.type for children in firsts for child in children} == {"text"}
    assert {"".join(child.content for child in children) for children in firsts} == {
        name.replace("\x1b", "\ufffd") for name in HOSTILE
    }
    escaped = r"a\_b \& $\mathdollar$$\backslash$frac$\{$1$\}$$\mathdollar$ 50\% \#1 $|$ {[}x{]}(y)"
    assert escaped in Path("plots/cpu-table-run-time.tex").read_text()
