"""The HTML report, as a real browser shows it."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from analysis.made_up_results import HOSTILE, noisy

from kernelfold.cli import main

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
LOG = "Traceback: </pre><script>document.title=1</script>"

#: Opens the report in a frame, uses it, and writes down what it saw.
VISITOR = """<!DOCTYPE html><meta charset="utf-8"><pre id="seen"></pre>
<iframe src="alone/report.html" width="1000" onload="visit(this.contentDocument)"></iframe>
<script>
function visit(page) {
  const texts = (selector) => [...page.querySelectorAll(selector)].map((each) => each.textContent);
  const table = page.querySelector("#verdicts table");
  const kernels = [...table.tHead.rows[0].cells].find((cell) => cell.textContent === "Kernels");
  const click = () => {
    kernels.querySelector("button").click();
    return [...table.rows].slice(1).map((row) => row.cells[0].textContent);
  };
  document.getElementById("seen").textContent = JSON.stringify({
    title: page.title,
    scripts: page.scripts.length,
    opening: [...page.querySelector("main section").children].map((each) => each.textContent.trim()),
    mainWidth: page.querySelector("#headline img").width,
    logs: texts("#failures pre"),
    machine: texts("#machine td"),
    images: [...page.images].map((each) => [each.src.slice(0, 5), each.naturalWidth > 0]),
    styled: page.defaultView.getComputedStyle(table).borderCollapse,
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    ascending: click(),
    descending: click(),
  });
}
</script>"""


def visit():
    Path("visitor.html").write_text(VISITOR)
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--allow-file-access-from-files",
    ]
    flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={Path('profile').resolve()}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    command = [CHROMIUM, *flags, "--dump-dom", Path("visitor.html").resolve().as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True)
    return json.loads(html.unescape(re.search(r'<pre id="seen">(.*?)</pre>', done.stdout)[1]))


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium: setup/install-chromium.sh")
def test_the_report_in_chromium_with_hostile_names(folder):
    provenance = {"cpu": HOSTILE[0], "commit": "abc123", "versions": {"numba": "0.68"}}
    speedups = dict(zip(HOSTILE, (10, 0.5, 2, 9, 100, 1.5), strict=True))
    for name, speedup in speedups.items():
        folder.pair(name, noisy(speedup), noisy(1), jit_time=0.03, device=HOSTILE[1], provenance=provenance)
    folder.add("crash", "jit", ["failed"], stderr=LOG, command=["prog", "a b"]).done()
    assert main(["report", "-o", "alone/report.html"]) == 0

    seen = visit()
    shown = {name: name.replace("\x1b[2J", "") for name in HOSTILE}
    assert (seen["title"], seen["scripts"], seen["styled"]) == ("kernelfold report", 1, "collapse")
    assert not seen["overflows"]
    assert (
        seen["opening"][0].startswith("JIT against AOT on 7 cases (5 faster, ") and seen["mainWidth"] >= 420
    )
    assert seen["logs"] == ["prog 'a b'", LOG]
    assert {HOSTILE[0], "abc123", "numba 0.68"} <= set(seen["machine"])
    assert seen["images"] == [["data:", True]] * 4
    order = [shown[name] for name in sorted(speedups, key=speedups.get)]
    assert seen["ascending"] == [*order, "crash", "Geometric mean"]
    assert seen["descending"] == [*order[::-1], "crash", "Geometric mean"]


def test_a_report_from_csv_files_alone(folder, capsys):
    shutil.rmtree(folder.add("adam", "aot", ["timeout"]).done() / "records")
    assert main(["report"]) == 0
    page = Path(capsys.readouterr().out.strip()).read_text()
    assert "adam, AOT, direct: timed out" in page and "it is timeout" in page and "no log" in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)


def test_an_empty_folder_gets_the_command_that_fills_it(folder, capsys):
    assert main(["report"]) == 2
    assert "kernelfold run -x jit" in capsys.readouterr().err and not folder.path.exists()
