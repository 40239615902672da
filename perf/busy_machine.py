"""Short launches on the default threads beside one thread, on an idle machine and on a busy one.

The busy machine has three other processes spinning for each core. The target there is at most 1.5 times one
thread's time. `--against` adds another checkout's default threads, to compare the idle machine's times.
"""

import argparse
import contextlib
import json
import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import kernelfold as kf
from kernelfold import cuda

SOURCE = Path(__file__).resolve().parents[1] / "src"
HOGS_FOR_EACH_CORE = 3
TARGET = 1.5
#: The grid's side, the launches, and how many numbers the host adds up after each, while helpers fall asleep.
CASES = {
    "64²": (64, 30_000, 0),
    "256²": (256, 8000, 0),
    "256², with gaps": (256, 2000, 20_000),
    "512²": (512, 2000, 0),
    "512², with gaps": (512, 1000, 20_000),
    "1024²": (1024, 300, 0),
    "2048²": (2048, 40, 0),
}
#: It ends by itself, should this process be killed.
HOG = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(100_000))"


@kf.jit
def smooth(new, old):
    j, i = cuda.grid(2)
    if 0 < i < old.shape[0] - 1 and 0 < j < old.shape[1] - 1:
        new[i, j] = 0.25 * (old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1])


def child():
    """Print the mean wall time of a launch, in microseconds, for each case."""
    times = {}
    for case, (side, launches, gap) in CASES.items():
        a, b = (kf.to_device(np.ones((side, side))) for _ in range(2))
        launch = smooth[(side // 32, side // 8), (32, 8)]
        launch(a, b)
        seconds = 0
        for _ in range(launches):
            start = time.perf_counter()
            launch(a, b)
            seconds += time.perf_counter() - start
            sum(range(gap))
        times[case] = seconds / launches * 1e6
    print(json.dumps(times))


@contextlib.contextmanager
def hogs(count):
    """Each has a session of its own, as other users' jobs do. Linux shares the cores out by session."""
    command = [sys.executable, "-S", "-c", HOG]
    processes = [subprocess.Popen(command, start_new_session=True) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def measure(sides, rounds):
    """The median time of each side and case. Every round runs the sides in a new order."""
    runs = {name: [] for name in sides}
    shuffler = random.Random(0)
    for _ in range(rounds):
        for name in shuffler.sample(list(sides), len(sides)):
            env = os.environ | {"KERNELFOLD_MACHINE": "cpu"} | sides[name]
            done = subprocess.run(
                [sys.executable, __file__, "--child"], env=env, capture_output=True, check=True
            )
            runs[name].append(json.loads(done.stdout))
    return {
        name: {case: statistics.median(run[case] for run in each) for case in CASES}
        for name, each in runs.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    args = parser.parse_args()
    sides = {
        "one thread": {"KERNELFOLD_THREADS": "1", "PYTHONPATH": str(SOURCE)},
        "default": {"KERNELFOLD_THREADS": "", "PYTHONPATH": str(SOURCE)},
    }
    if args.against:
        sides["other checkout"] = {
            "KERNELFOLD_THREADS": "",
            "PYTHONPATH": str(args.against.resolve() / "src"),
        }
    cores = len(os.sched_getaffinity(0))
    # An idle round is cheap, and what is sought there is small.
    for state, count, rounds in (
        ("Idle", 0, 3 * args.rounds),
        ("Busy", HOGS_FOR_EACH_CORE * cores, args.rounds),
    ):
        with hogs(count):
            times = measure(sides, rounds)
        print(f"{state}, {cores} cores: µs a launch, and that over one thread's")
        print(f"{'grid':<16}" + "".join(f"{name:>20}" for name in sides))
        alone = times["one thread"]
        for case in CASES:
            cells = (f"{each[case]:>13.1f}{each[case] / alone[case]:>7.2f}" for each in times.values())
            print(f"{case:<16}" + "".join(cells), flush=True)
    worst = max(times["default"][case] / alone[case] for case in CASES)
    print(f"When busy, the default threads take at most {worst:.2f} times as long; the target is {TARGET}.")
    return int(worst > TARGET)


if __name__ == "__main__":
    sys.exit(child() if sys.argv[1:] == ["--child"] else main())
