import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def pytest_in(folder, environment, *options):
    command = [sys.executable, "-m", "pytest", *options]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=900)


@pytest.mark.matrix("test suites", default=True)
def test_kernels_from_a_conftest_run_and_fold(tmp_path, environment):
    (tmp_path / "conftest.py").write_text(
        "from numba.cuda import is_available, jit\nassert is_available()\n"
        "@jit\ndef fill(out, value): out[0] = value\n"
    )
    (tmp_path / "test_fill.py").write_text(
        "import numpy as np\nfrom conftest import fill\nfrom kernelfold.runtime import session\n"
        "def test_fill():\n out = np.zeros(1); fill[1, 1](out, 4); assert out[0] == 4\n"
        " assert session.current().report.binaries[0].folded == {'value': '4'}\n"
    )
    ended = pytest_in(tmp_path, environment, "--kernelfold-specialize", "fill:value")
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert "kernels run on the cpu machine" in ended.stdout


def test_without_the_option_nothing_is_imported(tmp_path, environment):
    (tmp_path / "test_light.py").write_text(
        "import sys\ndef test_light():\n assert 'kernelfold.pytest_plugin' in sys.modules\n"
        " assert not {'numba', 'numpy', 'kernelfold.runtime'} & set(sys.modules)\n"
    )
    ended = pytest_in(tmp_path, environment, "-p", "no:hypothesispytest")
    assert ended.returncode == 0, ended.stdout


@pytest.mark.matrix("test suites")
def test_the_quick_part_of_numba_cudas_tests(environment):
    command = [sys.executable, ROOT / "perf/numba_cuda_tests.py", "--quick"]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
