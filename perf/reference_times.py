"""The host's time in a verifying run of each `large` input. The target is 20 s for the reference.

This is the whole process but for its kernels and its compiling, so it also counts making the inputs. The cpu
back end stands in for the GPU, and takes about twenty minutes over the kernels.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kernelfold.sweep.config import default_toml, load_config

TARGET_SECONDS = 20
#: The same reference, without the hundred copies that reset the output between repeats.
ARGUMENTS = {"sw4ck": ["sw4ck.in", "1"]}


def host_seconds(benchmark, scratch):
    report = Path(scratch, f"{benchmark.name}.json")
    env = {name: values[0] for name, values in benchmark.env["aot"].items()}
    env |= {"KERNELFOLD_MACHINE": "cpu", "KERNELFOLD_VERIFY": "1", "KERNELFOLD_REPORT": str(report)}
    command = [*benchmark.command, *ARGUMENTS.get(benchmark.name, benchmark.inputs["large"])]
    if "softmax" in command[1]:
        # A library baseline is no reference, and on a GPU it runs there.
        command.append("--no-library")
    start = time.perf_counter()
    subprocess.run(command, env=os.environ | env, stdout=subprocess.DEVNULL, check=True)
    wall = time.perf_counter() - start
    said = json.loads(report.read_text())
    assert said["verified"]
    return wall - said["kernel_time"] - said["jit_time"], said["kernel_time"]


def main():
    benchmarks = {}
    for toml in ("benchmark.toml", "rajaperf.toml"):
        benchmarks |= load_config(default_toml(toml)).benchmarks
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "-b", "--bench", nargs="+", choices=benchmarks, default=list(benchmarks), metavar="NAME"
    )
    slowest = 0
    with tempfile.TemporaryDirectory() as scratch:
        for name in parser.parse_args().bench:
            host, kernels = host_seconds(benchmarks[name], scratch)
            slowest = max(slowest, host)
            print(f"{name:<16}{host:>7.1f} s on the host{kernels:>9.1f} s in kernels", flush=True)
    print(f"The slowest took {slowest:.1f} s; the target is {TARGET_SECONDS} s.")
    return int(slowest > TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
