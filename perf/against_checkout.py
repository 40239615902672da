"""The suite's cold `JitTime` and kernel times, beside those of another checkout of kernelfold.

Both sides run this checkout's benchmarks, with this Python. They are built side by side, and then timed in
turn with nothing else running. A figure is the least of its rounds, since noise only adds.
A single benchmark's kernel times still differ by 20% and more between processes; the means do not.
"""

import argparse
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from runtime_costs import BENCHMARKS, Program, bundled_programs, judge

from kernelfold.backends.detect import device_name

COLUMNS = ("JitTime", "generic", "folded")


def measure(sides: list[Program], rounds: int) -> tuple[float, ...]:
    """Return our cold JitTime, and then the `COLUMNS`."""
    runs = [[[side(mode) for mode in ("aot", "jit")] for side in sides] for _ in range(rounds)]

    def least(side: int, mode: int, key: str) -> float:
        return min(run[side][mode][key] for run in runs)

    figures = (1, "jit_time"), (0, "kernel_time"), (1, "kernel_time")
    ratios = (least(0, *figure) / least(1, *figure) for figure in figures)
    return least(0, 1, "jit_time"), *ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="such as a git worktree of a release")
    parser.add_argument("-b", "--bench", nargs="+", metavar="NAME", help="only these benchmarks")
    parser.add_argument("-r", "--rounds", type=int, default=3, help="(default 3)")
    given = parser.parse_args()
    sources = [str(root.resolve() / "src") for root in (BENCHMARKS.parent, given.checkout)]
    print(f"{device_name('cpu')}, one thread. Our JitTime, then ratios to the other checkout")
    print(f"{'':22}{'seconds':>9}" + "".join(f"{column:>9}" for column in COLUMNS))
    rows = {}
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        for name, (command, env) in bundled_programs(
            ["benchmark.toml", "rajaperf.toml"], given.bench
        ).items():
            builds = [pool.submit(Program, folder, *command, **env, PYTHONPATH=source) for source in sources]
            rows[name] = measure([build.result() for build in builds], given.rounds)
            print(f"{name:22}" + "".join(f"{figure:9.3f}" for figure in rows[name]), flush=True)
    means = [statistics.geometric_mean(column) for column in zip(*rows.values(), strict=True)]
    print(f"{'geometric mean':22}" + "".join(f"{mean:9.3f}" for mean in means))
    judge(f"cold JitTime: {means[1]:.2f} of the other's (target 0.5)", means[1] <= 0.5)
    judge(f"folded kernels: {means[3]:.2f} of the other's time (target 1)", means[3] <= 1)


if __name__ == "__main__":
    main()
