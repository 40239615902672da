"""The seeds of PyTorch's and CuPy's generators, which on a GPU start from random ones."""

import os
import subprocess
import sys

SCRIPT = """
import importlib.util, multiprocessing, os
from numba import cuda

def seeds(_=None):
    assert importlib.util.find_spec("torch")
    import torch
    return torch.seeds, os.environ["CUPY_SEED"]

if __name__ == "__main__":
    for method in ("spawn", "fork"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply(seeds))
    print(seeds())
"""


def run(folder, **more):
    (folder / "torch.py").write_text("seeds = []\nmanual_seed = seeds.append")
    (folder / "script.py").write_text(SCRIPT)
    env = os.environ | {"KERNELFOLD_MACHINE": "cpu", "KERNELFOLD_REPORT": "report", "CUPY_SEED": ""} | more
    command = [sys.executable, "-m", "kernelfold", "exec", "script.py"]
    return list(map(eval, subprocess.check_output(command, env=env, cwd=folder, text=True).splitlines()))


def test_each_process_has_its_own_seeds_and_the_same_in_every_run(tmp_path):
    spawned, forked, main = found = run(tmp_path)
    assert main == ([0], "0") and spawned[0] == [int(spawned[1])]
    assert len({spawned[1], forked[1], main[1]}) == 3 and run(tmp_path) == found


def test_the_users_seed_for_cupy_stays(tmp_path):
    assert {cupy for _, cupy in run(tmp_path, CUPY_SEED="7")} == {"7"}
