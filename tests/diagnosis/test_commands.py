"""`kernelfold profile`, and the other ways to its counts."""

import csv
import json
import re
import subprocess

import pytest

SCRIPT = """\
import sys
import numpy as np
from numba import cuda

@cuda.jit
def blur(out, image):
    j, i = cuda.grid(2)
    if 0 < j < image.shape[1]:  # </td><script>alert(1)</script>
        out[i, j] = image[i, j - 1] + image[i, j]

size = int(sys.argv[1])
image = cuda.to_device(np.arange(size * size, dtype=np.float32).reshape(size, size))
out = cuda.to_device(np.zeros((size, size), np.float32))
for _ in range(3):
    blur[(size // 32, size // 32), (32, 32)](out, image)
print(out.copy_to_host().sum())
"""
SWAPPED = "# A line more.\n" + SCRIPT.replace("j, i = cuda", "i, j = cuda")
ON_THE_HOST = re.sub(r"cuda\.to_device|\.copy_to_host\(\)", "", SCRIPT)


@pytest.fixture(autouse=True)
def scripts(tmp_path):
    wrong = SCRIPT.replace("] + image", "] - image")
    for name, text in {"good": SCRIPT, "swapped": SWAPPED, "host": ON_THE_HOST, "wrong": wrong}.items():
        (tmp_path / f"{name}.py").write_text(text)


@pytest.mark.matrix("the profile's command")
def test_the_text_the_json_and_the_page(command, tmp_path):
    done = command(
        "kernelfold",
        "profile",
        "--json",
        "out.json",
        "--html",
        "out.html",
        "--arch",
        "sm_86",
        "swapped.py",
        "64",
    )
    assert (done.returncode, done.stderr) == (0, "") and float(done.stdout.split()[0]) == 16511040
    assert "write `j, i = cuda.grid(2)` on line 8" in done.stdout and "that machine's times" in done.stdout
    profile, file = done.json, str(tmp_path / "swapped.py")
    assert list(profile) == ["format", "arch", "seconds", "copies", "kernels", "findings"]
    program, *parts = profile["seconds"].values()
    assert program == pytest.approx(sum(parts)) and min(parts) > 0
    copies = {
        (each["line"], each["direction"], each["bytes"], each["implicit"]) for each in profile["copies"]
    }
    assert copies == {
        (13, "to_device", 16384, False),
        (14, "to_device", 16384, False),
        (17, "to_host", 16384, False),
    }
    (kernel,) = profile["kernels"]
    # One block of 1,024 threads fits into the 1,536 of that card.
    assert (kernel["launches"], kernel["sampled"], kernel["occupancy"]) == (3, False, pytest.approx(2 / 3))
    assert 8 <= kernel["registers"] <= 32 and kernel["spill_bytes"] == 0
    zeros = dict.fromkeys(
        ("shared_requests", "shared_wavefronts", "float64_operations", "divergent_branches"), 0
    )
    counts = {"threads": 3 * 64 * 63, "global_requests": 9 * 126, "global_sectors": 9 * 64 * 63}
    assert kernel["lines"][-1] == {"file": file, "line": 10} | counts | zeros
    assert [(each["kind"], each["file"], each["line"]) for each in profile["findings"]] == [
        ("uncoalesced", file, 10)
    ]
    page = (tmp_path / "out.html").read_text()
    assert "&lt;script&gt;alert(1)" in page and not re.search(r"<script|<link|src=|url\(", page)


@pytest.mark.matrix("the profile's command")
@pytest.mark.parametrize(
    ("text", "status", "sentence", "launches"),
    [
        ("print('mine')", 0, "launched no kernel.", []),
        (SCRIPT + "print('mine'); 1 / 0", 1, "failed (exit code 1). This is the profile so far.", [3]),
        (SCRIPT + "print('mine', flush=True); import os; os._exit(4)", 1, "failed (exit code 4).", [3]),
        (
            SCRIPT + "print('mine'); import os, time; os.kill(os.getppid(), 2); time.sleep(60)",
            130,
            "was interrupted.",
            [3],
        ),
        (
            SCRIPT
            + "import os\nif pid := os.fork(): os.wait()\nelse: print('mine'); blur[1, 32](out, image)",
            0,
            "4 launches",
            [4],
        ),
    ],
)
def test_however_a_script_ends(command, tmp_path, text, status, sentence, launches):
    (tmp_path / "s.py").write_text(text)
    done = command("kernelfold", "profile", "--json", "out.json", "s.py", "64")
    assert done.returncode == status and sentence in done.stdout and "mine" in done.stdout
    assert [kernel["launches"] for kernel in done.json["kernels"]] == launches


@pytest.mark.matrix("the profile's command")
@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["profile", "--arch", "gfx90a", "good.py"], "choose from sm_70"),
        (["profile", "--html", "good.py", "good.py"], "--html good.py: that is a folder, the script"),
        (["compare", "good.py", "."], "only one of good.py and . is a script"),
        (["compare", "--counts", "out.txt", "out.txt"], "out.txt is no profile"),
    ],
)
def test_bad_usage(command, tmp_path, words, complaint):
    (tmp_path / "out.txt").write_text('{"format": 1}')
    done = command("kernelfold", *words)
    assert done.returncode == 2 and complaint in done.stderr and (tmp_path / "good.py").read_text() == SCRIPT


@pytest.mark.matrix("gates and columns of counts")
def test_the_gate_reads_two_profiles(command, tmp_path):
    line = {"file": "a.py", "line": 4, "global_sectors": 100, "shared_wavefronts": 0, "float64_operations": 0}
    kernel = {
        "name": "k",
        "launches": 2,
        "sampled": False,
        "registers": 32,
        "spill_bytes": 0,
        "lines": [line],
    }

    def ruling(copied=8, options=(), in_line=None, **changes):
        for name, each, size in (
            ("old", kernel, 8),
            ("new", kernel | {"lines": [line | (in_line or {})]} | changes, copied),
        ):
            copies = [{"file": "a.py", "line": 9, "bytes": size}]
            (tmp_path / name).write_text(
                json.dumps({"format": 1, "arch": "sm_90", "copies": copies, "kernels": [each]})
            )
        done = command("kernelfold", "compare", "--counts", "--json", "out.json", *options, "old", "new")
        grown = [each["measure"] for each in done.json["counts"] if each["outcome"] == "regression"]
        return done.returncode, done.json["decision"], grown

    assert ruling(in_line={"global_sectors": 105}) == (0, "PASS", [])
    more = {"global_sectors": 106, "shared_wavefronts": 1, "float64_operations": 1}
    everything = ["launches", *more, "registers", "spill_bytes", "bytes_copied"]
    assert ruling(9, in_line=more, launches=3, registers=40, spill_bytes=4) == (3, "FAIL", everything)
    assert ruling(name="renamed", in_line={"global_sectors": 200}) == (3, "FAIL", ["global_sectors"])
    assert ruling(lines=[], options=["--strict"]) == (3, "FAIL", [])


@pytest.mark.matrix("gates and columns of counts")
@pytest.mark.parametrize(
    ("old", "new", "status", "words"),
    [
        ("good", "swapped", 3, r"swapped\.py:10 +global sectors +4,\d+ +36,288 +out\[i, j\]"),
        ("swapped", "good", 0, "PASS"),
        ("host", "good", 0, "bytes copied +196,608 +49,152"),
        ("good", "wrong", 1, "the output of 1 case changed"),
        ("host", "wrong", 1, "the output of 1 case changed"),
    ],
)
def test_the_gate_counts_two_scripts_and_checks_their_output(command, old, new, status, words):
    done = command("kernelfold", "compare", "--counts", f"{old}.py", f"{new}.py", "--", "64")
    assert done.returncode == status and re.search(words, done.stdout), done.stdout + done.stderr


@pytest.mark.matrix("gates and columns of counts")
def test_the_gate_times_two_scripts(command, tmp_path):
    (tmp_path / "slow.py").write_text(SCRIPT + "import time; time.sleep(3)")
    done = command(
        "kernelfold", "compare", "--metric", "process", "-r", "3", "good.py", "slow.py", "--", "64"
    )
    assert done.returncode == 3 and "1 regression" in done.stdout


@pytest.mark.matrix("gates and columns of counts")
def test_the_gate_counts_two_revisions(command, tmp_path):
    (tmp_path / "benchmark.toml").write_text('[benchmark.b]\nscript = "b.py"\ninputs.default = "64"')
    git = ["git", "-C", tmp_path, "-c", "user.name=a", "-c", "user.email=a@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    for text in (SCRIPT, SWAPPED):
        (tmp_path / "b.py").write_text(text)
        subprocess.run([*git, "add", "b.py", "benchmark.toml"], check=True)
        subprocess.run([*git, "commit", "-qm", "edit"], check=True)
    done = command("kernelfold", "compare", "--counts", "--git", "HEAD~", "HEAD")
    assert done.returncode == 3 and "b.py:10" in done.stdout


@pytest.mark.matrix("gates and columns of counts")
def test_metrics_have_modelled_columns_which_are_plotted_and_gated(command, tmp_path):
    for folder, text in (("old", SCRIPT), ("new", SWAPPED)):
        (tmp_path / "b.py").write_text(text)
        assert not command(
            "kernelfold",
            "run",
            "-p",
            "metrics",
            "-r",
            "1",
            "-x",
            "aot",
            "--results-dir",
            folder,
            "b.py",
            "64",
        ).returncode
    (file,) = (tmp_path / "new").glob("*results*metrics.csv")
    assert {float(row["ModelledGlobalSectors"]) for row in csv.DictReader(file.open())} == {3 * 64 * 63}
    done = command("kernelfold", "plot", "barh-metric", "-c", "ModelledGlobalSectors", "--dir", "new")
    assert not done.returncode and "not measured on one" in done.stderr
    assert command("kernelfold", "compare", "--counts", "old", "new").returncode == 3


@pytest.mark.matrix("advice on a script")
def test_advice_ends_with_what_matters_more(command):
    done = command("kernelfold", "advise", "--budget", "40", "swapped.py", "64")
    assert "write `j, i = cuda.grid(2)`" in done.stdout.partition("matter more than folding")[2]


CELLS = """
import numpy as np
import kernelfold as kf
kf.install()
from numba import cuda
from numba.cuda.random import create_xoroshiro128p_states, xoroshiro128p_uniform_float32

STEP = 1

@cuda.jit
def draw(out, states):
    out[8 * cuda.grid(1)] += STEP + 0 * xoroshiro128p_uniform_float32(states, cuda.grid(1))

out, states = cuda.to_device(np.zeros(512)), create_xoroshiro128p_states(64, 1)
draw[1, 32](out, states)
STEP = 100
with kf.profile(json="out.json"):
    draw[1, 32](out, states)
draw[1, 32](out, states)
print("sum", out.copy_to_host().sum())
with kf.sanitize():
    draw[1, 32](out, states)
try:
    with kf.sanitize():
        draw[1, 32](out, states[:31])
except kf.KernelfoldError as error:
    print(error)

@cuda.jit
def later(out, states):
    out[0] = xoroshiro128p_uniform_float32(states, 0)

later[1, 1](out, states)
"""


@pytest.mark.matrix("the sanitiser's reports")
def test_a_part_of_a_program_is_profiled_and_sanitised_with_what_came_before(command, tmp_path):
    (tmp_path / "cells.py").write_text(CELLS)
    done = command("cells")
    assert not done.returncode, done.stderr
    assert [kernel["launches"] for kernel in done.json["kernels"]] == [1] and "sum 96.0" in done.stdout
    assert "No finding in 1 launch" in done.stdout and "index out of bounds" in done.stdout
    assert "the sanitiser found" in done.stdout


@pytest.mark.matrix("the profile's command")
def test_a_pickled_launch_is_counted(command, tmp_path):
    launch = "blur[(size // 32, size // 32), (32, 32)]"
    text = "import pickle\n" + SCRIPT.replace(launch, f"pickle.loads(pickle.dumps({launch}))")
    (tmp_path / "pickled.py").write_text(text)
    done = command("kernelfold", "profile", "--json", "out.json", "pickled.py", "32")
    assert [kernel["launches"] for kernel in done.json["kernels"]] == [3], done.stderr


LIBRARY = """\
from numba import cuda

@cuda.jit(device=True)
def sign(x):
    if x > 0:
        return 1
    elif x < 0:
        return -1  # missed
    return 0

@cuda.jit("int64(int64)", device=True)
def factorial(n):
    if n < 2:
        return 1
    return n * factorial(n - 1)

@cuda.jit
def kernel(out):
    '''A docstring.'''
    i = cuda.grid(1)
    if i >= out.size:
        return
    total = 0
    for k in range(4):
        if k == 1:
            continue
        if k == 3:
            break
        same = k
        total += (
            same
            + sign(i)
        )
    while True:
        if total > 100:
            total = 100  # missed
        else:
            pass
        break
    if i == 999:
        out[i] = factorial(3)

@cuda.jit
def unused(out):
    out[0] = 1  # missed
"""


@pytest.mark.matrix
@pytest.mark.parametrize("options", [[], ["--cov-branch"], ["-n", "1"], ["--kernelfold-sanitize"]])
def test_coverage_has_the_lines_that_any_thread_ran(command, tmp_path, options):
    pytest.importorskip("pytest_cov")
    (tmp_path / "library.py").write_text(LIBRARY)
    (tmp_path / "test_it.py").write_text(
        "import numpy, library\ndef test(): library.kernel[8, 128](numpy.zeros(1000))"
    )
    done = command(
        "pytest", "--kernelfold", "--cov=library", "--cov-report=json:out.json", "test_it.py", *options
    )
    assert not done.returncode, done.stdout
    found = done.json["files"]["library.py"]
    assert found["missing_lines"] == [
        at for at, text in enumerate(LIBRARY.splitlines(), 1) if "missed" in text
    ]
    if "--cov-branch" in options:
        assert found["missing_branches"] == [[7, 8], [24, 34], [35, 36]]
