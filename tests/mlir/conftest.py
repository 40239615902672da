import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def needs_the_extra():
    if not importlib.util.find_spec("numba_cuda_mlir"):
        pytest.skip("needs the extra mlir")


@pytest.fixture
def run(tmp_path):
    """Run `kernelfold WORDS script.py` on this source, or with no words `python script.py`."""

    def run(source, *words, arguments=(), status=0, base=None, **variables):
        (tmp_path / "script.py").write_text(source)
        kept = {
            k: v for k, v in os.environ.items() if not k.startswith(("KERNELFOLD_", "PROTEUS_", "PYTEST_"))
        }
        env = (base or kept | {"KERNELFOLD_MACHINE": "cpu"}) | {"XDG_CACHE_HOME": str(tmp_path)} | variables
        env["PYTHONPATH"] += os.pathsep + str(Path(__file__).parents[1])
        command = [sys.executable, *(["-m", "kernelfold", *words] if words else []), "script.py", *arguments]
        ended = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert ended.returncode == status, ended.stdout + ended.stderr
        return ended

    return run
