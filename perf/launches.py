"""What an unmodified script pays on the host for a launch, a slice and a small copy.

On the CPU the unit is a call of an `njit` function with the launch's arguments. For NVIDIA the peer is stock
Numba, and the driver is the tests' mock, which runs no kernel: those are the host's costs, and no card's.
Each figure is the median of rounds that take the sides in turn.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from runtime_costs import judge

from kernelfold.backends.detect import device_name

TIMING = """
import json, statistics, time
import numpy as np

def seconds(*loops, count=500):
    times = [[] for _ in loops]
    for _ in range(41):
        for loop, own in zip(loops, times):
            start = time.perf_counter()
            loop(count)
            own.append((time.perf_counter() - start) / count)
    return [statistics.median(own) for own in times]
"""

ON_THE_CPU = """
import sys
import kernelfold as kf
from numba import cuda, njit

def empty(a, b, c, d, step):
    pass

def launching(call, arrays):
    def loop(count):
        a, b, c, d = arrays
        for step in range(count):
            call[1, 32](a, b, c, d, step)
            a, b, c, d = b, c, d, a
    return loop

def calling(count, call=njit(empty), arrays=[np.zeros(32) for _ in range(4)]):
    a, b, c, d = arrays
    for step in range(count):
        call(a, b, c, d, step)
        a, b, c, d = b, c, d, a

def slicing(count, array=cuda.device_array(4096)):
    for start in range(count):
        array[start : start + 32]

def slicing_and_launching(count, kernel=cuda.jit(empty), table=cuda.device_array((4096, 32))):
    for step in range(count):
        kernel[1, 32](table[step], table[step + 1], table[step + 2], table[step + 3], step)

def uploading(count, host=np.zeros(32)):
    for _ in range(count):
        cuda.to_device(host)

def downloading(count, array=cuda.device_array(32)):
    for _ in range(count):
        array.copy_to_host()

loops = {
    "launch": launching(cuda.jit(empty), [cuda.device_array(32) for _ in range(4)]),
    "kf.jit launch": launching(kf.jit(empty), [kf.device_array(32) for _ in range(4)]),
    "launch with NumPy's arrays": launching(cuda.jit(empty), [np.zeros(32) for _ in range(4)]),
    "launch with four new slices": slicing_and_launching,
    "slice": slicing,
    "to_device": uploading,
    "copy_to_host": downloading,
}
print(json.dumps({name: seconds(loop, calling) for name, loop in loops.items()}))
"""
MOST_CALLS = {"launch": 10, "kf.jit launch": 10, "slice": 15, "to_device": 40}

ON_THE_MOCK = """
import ctypes
from numba import cuda

class ByInterface:
    "CuPy's arrays and PyTorch's tensors need a real card. These offer their memory in the same ways."

    def __init__(self):
        self.own = cuda.device_array(32)
        self.address = self.own.device_ctypes_pointer.value

    @property
    def __cuda_array_interface__(self):
        return dict(data=(self.address, False), shape=(32,), strides=None, typestr="<f8", version=3)

class ByBoth(ByInterface):
    def __init__(self):
        super().__init__()
        self.view = np.frombuffer((ctypes.c_double * 32).from_address(self.address))

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **options):
        capsule = self.view.__dlpack__()
        ctypes.c_int.from_address(content_of(capsule, b"dltensor") + 8).value = 2
        return capsule

content_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
makers = {
    "Numba's arrays": lambda: cuda.device_array(32),
    "arrays with the CUDA array interface": ByInterface,
    "arrays with DLPack too": ByBoth,
}
is_quick, found = ctypes.c_int.in_dll(ctypes.CDLL("libcuda.so.1"), "is_quick"), {}
for kind, make in makers.items():
    for count in (1, 4, 12):
        names = [f"a{at}" for at in range(count)]
        scope = {"cuda": cuda, "arrays": [make() for _ in range(count + 1)]}
        exec(f'''
@cuda.jit
def empty({", ".join(names)}, step):
    pass

def loop(count):
    {", ".join(names)}, spare = arrays
    for step in range(count):
        empty[256, 32]({", ".join(names)}, step)
        {", ".join(names)}, spare = spare, {", ".join(names)}
''', scope)
        scope["loop"](2)
        is_quick.value = 1
        found[f"{count} × {kind}"] = seconds(scope["loop"], count=100)[0]
        is_quick.value = 0
print(json.dumps(found))
"""


def output(command: list[str], source: str, folder: Path, env: dict[str, str]) -> dict:
    script = folder / "script.py"
    script.write_text(TIMING + source)
    env = env | {"XDG_CACHE_HOME": str(folder / "cache")}
    return json.loads(subprocess.check_output([sys.executable, *command, script], env=env, cwd=folder))


def on_the_cpu(folder: Path, rounds: int) -> None:
    command = ["-m", "kernelfold", "exec", "-m", "cpu"]
    runs = [output(command, ON_THE_CPU, folder, dict(os.environ)) for _ in range(rounds)]
    for name in runs[0]:
        seconds = statistics.median(run[name][0] for run in runs)
        calls = statistics.median(ours / unit for ours, unit in (run[name] for run in runs))
        text = f"{name}: {seconds * 1e6:.1f} µs, {calls:.1f} calls"
        if name in MOST_CALLS:
            judge(f"{text} (target {MOST_CALLS[name]})", calls <= MOST_CALLS[name])
        else:
            print(f"{'':7}{text}")


def on_the_mock(folder: Path, rounds: int) -> None:
    sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
    from gpu import stand_in

    env = stand_in.build("nvidia", folder)
    sides = [[], ["-m", "kernelfold", "exec"]]
    runs = [[output(side, ON_THE_MOCK, folder, env) for side in sides] for _ in range(rounds)]
    for name in runs[0][0]:
        stock, ours = (statistics.median(run[side][name] for run in runs) for side in (0, 1))
        least = 3 if "Numba" in name else 1.5
        text = f"{name}: {ours * 1e6:.1f} µs, stock {stock * 1e6:.1f} µs: {stock / ours:.1f}× as fast"
        judge(f"{text} (target {least}×)", stock >= least * ours)


def main() -> None:
    checks = {"cpu": on_the_cpu, "mock": on_the_mock}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("-r", "--rounds", type=int, default=5, help="(default 5)")
    given = parser.parse_args()
    print(device_name("cpu"))
    with tempfile.TemporaryDirectory() as folder:
        checks[given.check](Path(folder), given.rounds)


if __name__ == "__main__":
    main()
