"""The workflow of docs/ci.md, run on a sample project.

.ci/run also runs this against a plain install, without conftest.py, so it uses none of the suite's helpers.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.matrix("the page on CI")

PAGE = (Path(__file__).parents[1] / "docs/ci.md").read_text()
#: The command of each step, by its name.
STEPS = dict(re.findall(r"- name: (.+)\n(?: +if: .+\n)? +run: (.+)", PAGE))

LIBRARY = """\
import numpy as np
from numba import cuda

@cuda.jit
def _difference(out, x):
    tile = cuda.shared.array(64, np.float32)
    i, t = cuda.grid(1), cuda.threadIdx.x
    tile[t] = x[i]
    cuda.syncthreads()
    out[i] = tile[t] - tile[t - 1] if t > 0 else tile[t]
    if x[i] < 0:
        out[i] = 0

def difference(x):
    out = cuda.device_array_like(x)
    _difference[x.size // 64, 64](out, cuda.to_device(x))
    return out.copy_to_host()
"""
RACY = LIBRARY.replace("    cuda.syncthreads()\n", "")
#: Each thread loads the whole tile.
WASTEFUL = LIBRARY.replace("tile[t] = x[i]", "for k in range(64): tile[k] = x[i - t + k]")
FILES = {
    "benchmark.toml": re.search(r"```toml\n(.+?)```", PAGE, re.DOTALL)[1],
    "mylibrary/__init__.py": LIBRARY,
    "benchmarks/difference.py": """\
import numpy as np
from mylibrary import difference

print(difference(np.arange(1 << 16, dtype=np.float32)).sum())
""",
    "tests/test_difference.py": """\
import numpy as np
import pytest
from numba import cuda
from mylibrary import difference

@pytest.mark.skipif(not cuda.is_available(), reason="needs a GPU")
def test_a_ramp():
    assert difference(np.arange(64, dtype=np.float32)).tolist() == [0] + [1] * 63
""",
}


@pytest.fixture
def job(tmp_path, tmp_path_factory):
    """Runs a step on a pull request that gives the library this source."""
    origin, runner, summary = tmp_path / "origin", tmp_path / "runner", tmp_path / "summary.md"
    env = {name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "PYTEST_"))}
    env |= {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), env["PATH"]]),
        "XDG_CACHE_HOME": str(tmp_path_factory.getbasetemp() / "ci-cache"),
        "KERNELFOLD_MACHINE": "cpu",
        "GITHUB_STEP_SUMMARY": str(summary),
    }

    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        subprocess.run(["git", *identity, *words], cwd=origin, env=env, check=True, capture_output=True)

    def run(step, library):
        for name, text in FILES.items():
            (origin / name).parent.mkdir(parents=True, exist_ok=True)
            (origin / name).write_text(text)
        git("init", "--initial-branch=main")
        git("add", ".")
        git("commit", "-m", "base")
        git("switch", "-c", "request")
        (origin / "mylibrary/__init__.py").write_text(library)
        # The change is not the request's last commit, and must be seen all the same.
        for message in ("change", "afterthought"):
            git("commit", "--all", "--allow-empty", "-m", message)
        git("switch", "main")
        git("merge", "--no-ff", "--no-edit", "request")
        git("clone", "--depth", re.search(r"fetch-depth: (\d+)", PAGE)[1], origin.as_uri(), runner)
        summary.touch()
        done = subprocess.run(
            ["bash", "-ec", STEPS[step]], cwd=runner, env=env, capture_output=True, text=True
        )
        done.said, done.summary = done.stdout + done.stderr, summary.read_text()
        return done

    return run


def test_the_sanitiser_fails_on_a_race_that_gives_the_right_answer(job):
    assert list(STEPS) == ["Install", "Tests and coverage", "Sanitiser", "Gate on counts", "Gate on times"]
    assert len(STEPS) == PAGE.count(" run: "), "a step of the page is not tested"
    done = job("Sanitiser", RACY)
    assert done.returncode == 1 and "race in shared memory" in done.said, done.said
    assert "AssertionError" not in done.said


def test_the_sanitiser_passes_good_code(job):
    done = job("Sanitiser", LIBRARY)
    assert done.returncode == 0 and "No finding in 1 launch" in done.said, done.said


def test_the_tests_pass_and_coverage_misses_only_the_kernels_line_that_no_thread_ran(job):
    pytest.importorskip("pytest_cov")
    done = job("Tests and coverage", LIBRARY)
    assert done.returncode == 0 and "1 passed" in done.said, done.said
    unreached = LIBRARY.splitlines().index("        out[i] = 0") + 1
    assert re.search(rf"mylibrary/__init__.py .*% +{unreached}\n", done.said), done.said


@pytest.mark.parametrize("step", ["Gate on counts", "Gate on times"])
def test_a_gate_passes_a_harmless_change(job, step):
    done = job(step, f'"""Differences."""\n{LIBRARY}')
    assert done.returncode == 0 and re.search(r"no regression past 5% in [1-9]", done.summary), done.said


@pytest.mark.parametrize(("step", "grown"), [("Gate on counts", "sectors"), ("Gate on times", "kernels")])
def test_a_gate_fails_on_wasted_work(job, step, grown):
    done = job(step, WASTEFUL)
    assert done.returncode == 3 and grown in done.summary and "FAIL" in done.summary, done.said
