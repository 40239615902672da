"""The vendors' tools on a real card, through the driver."""

import csv
import subprocess
import sys

import pytest
from gpu.this_card import MACHINE, needs_gpu

from kernelfold.profilers import choose

pytestmark = needs_gpu

#: Sampling with a flush brings in the runtime's own kernels, and the held stream that ncu could hang on.
PROGRAM = """
import numpy as np
import kernelfold as kf
from kernelfold import cuda

@kf.jit(specialize=("n",))
def double(y, x, n):
    i = cuda.grid(1)
    if i < n:
        y[i] = x[i] * np.float32(2)

n = 1 << 24
x, y = kf.to_device(np.ones(n, np.float32)), kf.device_array(n, np.float32)
launch = double[n // 256, 256]
kf.sample("double", lambda: launch(y, x, n), flush=True, warmup=1, min_samples=2, max_samples=2)
kf.work(double, flops=3 * n, bytes=3 * 8 * n)
kf.verify("y", y.copy_to_host(), np.full(n, 2, np.float32), rtol=0, atol=0)
"""


@pytest.fixture
def machine():
    return MACHINE


def sweep(folder, machine, profmode, modes):
    (folder / "demo.py").write_text(PROGRAM)
    (folder / "b.toml").write_text('[benchmark.demo]\nprogram = "demo.py"\n')
    options = ["-t", "b.toml", "-m", machine, "-r", "1", "--timeout", "90", "-p", profmode, "-x", *modes]
    command = [sys.executable, "-m", "kernelfold", "run", *options, "--results-dir", "out"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    paths = [next(folder.glob(f"out/{machine}-demo-{mode}-results-profiler*.csv")) for mode in modes]
    return [list(csv.DictReader(path.read_text().splitlines())) for path in paths]


def test_profiler(tmp_path, machine):
    modes = ["aot", "jit", "numba"] if machine == "nvidia" else ["aot", "jit"]
    for mode, rows in zip(modes, sweep(tmp_path, machine, "profiler", modes), strict=True):
        assert [row["Name"] for row in rows] == ["double"] * 3
        assert {row["Profiler"] for row in rows} == {choose("profiler", machine).name}
        assert all(int(row["Duration"]) > 1000 and row["Block"].startswith("256") for row in rows)
        assert bool(rows[0]["Hash"]) == (mode != "aot")


def test_metrics(tmp_path, machine):
    [rows] = sweep(tmp_path, machine, "metrics", ["jit"])
    row = rows[-1]
    assert int(row["Registers"]) > 0
    assert float(row["PeakFlopsPerSecond"]) > 0.9 * float(row["PeakFlopsPerSecond64"]) > 1e10
    assert 0.02 < float(row["BytesShare"]) < 4
    counter = "smsp__inst_executed.sum" if machine == "nvidia" else "SQ_INSTS_VALU"
    if not row[counter]:
        assert counter in row["Missing"]
        pytest.skip(row["Missing"])
    assert float(row[counter]) >= (1 << 24) / 64
