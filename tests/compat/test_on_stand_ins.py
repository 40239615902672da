"""`kernelfold exec` over the GPU back ends. The stand-in drivers move memory, and run no kernel."""

import json
import subprocess
import sys

import pytest
from gpu.conftest import stand_in_environment  # noqa: F401

SCRIPT = """
import numpy as np
from numba import cuda

@cuda.jit
def scale(values, factor):
    values[cuda.grid(1)] *= factor

assert cuda.is_available()
stream, host = cuda.stream(), np.arange(64.0)
values = cuda.to_device(host, stream)
scale[1, 64, stream](values, 1.0)
scale[1, 32](values[32:], 1.0)
scale[1, 64](host, 1.0)
stream.synchronize()
assert (values.copy_to_host() == np.arange(64)).all() and (host == np.arange(64)).all()
"""


@pytest.mark.parametrize(("machine", "mode"), [("nvidia", "jit"), ("nvidia", "numba"), ("amd", "jit")])
def test_a_script_launches(machine, mode, stand_in_environment, tmp_path):  # noqa: F811
    (tmp_path / "script.py").write_text(SCRIPT)
    env = stand_in_environment(machine) | {"KERNELFOLD_MODE": mode, "KERNELFOLD_REPORT": "report"}
    env["XDG_CACHE_HOME"] = str(tmp_path)
    command = [sys.executable, "-m", "kernelfold", "exec", "--specialize", "scale:factor", "script.py"]
    ended = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    report = json.loads((tmp_path / "report").read_text())
    assert (report["machine"], report["launches"]) == (machine, 3)
    assert "the copy at script.py:16" in {check["copy"] for check in report["checks"].values()}
