"""The suite's kernel times under this checkout's runtime, over those under another's.

    python perf/against_checkout.py ../old [-r ROUNDS] [-b NAME ...]

Both run the other checkout's programs on their default inputs, in turn and on one thread. Other work on the
machine only ever adds time, so each side counts with its quickest process.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import tempfile
from pathlib import Path

from kernelfold.sweep.config import load_config

HERE = Path(__file__).resolve().parents[1]
MODES = ("aot", "jit")


def kernel_time(checkout, command, env, folder):
    report = Path(folder, "report.json")
    report.unlink(missing_ok=True)
    ours = {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(checkout / "src"), os.environ.get("PYTHONPATH")])),
        "KERNELFOLD_MACHINE": "cpu",
        "KERNELFOLD_THREADS": "1",
        "KERNELFOLD_VERIFY": "0",
        "KERNELFOLD_REPORT": str(report),
        "KERNELFOLD_BUILD_DIR": f"{folder}/build",
        "PROTEUS_CACHE_DIR": f"{folder}/cache",
    }
    subprocess.run(command, env=os.environ | ours | env, capture_output=True, check=True)
    said = json.loads(report.read_text())
    return said["kernel_time"] / said["launches"]


def compare(benchmark, other, rounds):
    """This checkout's time for a launch over the other's, in each mode."""
    command = [*benchmark.command, *benchmark.inputs[benchmark.choose_inputs("cpu")[0]]]
    settings = {name: values[0] for name, values in benchmark.env["aot"].items() if "PROTEUS" not in name}
    times = {(checkout, mode): [] for checkout in (HERE, other) for mode in MODES}
    with tempfile.TemporaryDirectory() as folder:
        for checkout in (HERE, other):
            kernel_time(checkout, command, settings | {"KERNELFOLD_BUILD": "1"}, folder)
        for _ in range(rounds):
            for checkout, mode in random.sample(list(times), len(times)):
                seconds = kernel_time(checkout, command, settings | {"KERNELFOLD_MODE": mode}, folder)
                times[checkout, mode].append(seconds)
    return [min(times[HERE, mode]) / min(times[other, mode]) for mode in MODES]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("other", type=Path)
    parser.add_argument("-r", "--rounds", type=int, default=9)
    parser.add_argument("-b", "--bench", nargs="+", metavar="NAME")
    parser.add_argument("-t", "--toml", default="benchmark.toml")
    args = parser.parse_args()
    other = args.other.resolve()
    benchmarks = load_config(other / args.toml).benchmarks
    print(f"{'':<20}{'generic':>8}{'folded':>8}")
    ratios = []
    for name in args.bench or benchmarks:
        ratios.append(compare(benchmarks[name], other, args.rounds))
        print(f"{name:<20}{ratios[-1][0]:8.3f}{ratios[-1][1]:8.3f}", flush=True)
    generic, folded = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"{'geometric mean':<20}{generic:8.3f}{folded:8.3f}")


if __name__ == "__main__":
    main()
