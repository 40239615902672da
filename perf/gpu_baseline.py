"""On an NVIDIA GPU: each benchmark kernel's generic code beside stock Numba's, launched in turn.

The target is a ratio of 1, give or take the noise: `aot` mode must be no weaker than what Numba users have.
"""

import argparse
import os
import runpy
import statistics
import subprocess
import sys
import tempfile

from kernelfold.backends.detect import default_machine, device_name
from kernelfold.runtime import session
from kernelfold.runtime.policy import GenericPolicy
from kernelfold.sweep.config import default_toml, load_config

TOMLS = ("rajaperf.toml", "benchmark.toml")


def compare(frontend, signature, launch, arguments, rounds):
    """The arrays are put back after each launch, so that all do the same work."""
    state = session.current()
    device, ours, theirs = state.device, [], []
    policy = GenericPolicy(frontend, signature, device.compiler, state)
    binary = policy.build(policy.choose(launch, arguments), arguments)
    generic = device.load(binary, lambda _, start, time: ours.append(time))
    stock = device.load_foreign(
        lambda: frontend.compile_stock(signature, {}), lambda _, start, time: theirs.append(time)
    )
    turns = [(generic, policy.binder.pack(*policy.binder.flatten(arguments))), (stock, arguments)]
    arrays = [(each, each.copy_to_host()) for each in arguments if hasattr(each, "copy_to_host")]
    for _ in range(rounds + 1):
        turns.reverse()
        for program, given in turns:
            with device.measuring():
                program(launch, given)
            device.synchronize()
            for array, before in arrays:
                array.copy_to_device(before)
    mine, other = (statistics.median(times[1:]) / 1e3 for times in (ours, theirs))
    print(f"  {frontend.spec.name:<28}{mine:>14.1f}{other:>14.1f}{mine / other:>8.3f}", file=sys.stderr)


def child(rounds, command):
    seen = set()

    def observe(frontend, signature, launch, arguments):
        if (frontend, signature) not in seen:
            seen.add((frontend, signature))
            compare(frontend, signature, launch, arguments, rounds)

    session.current().observers.append(observe)
    sys.argv = command
    sys.path[0] = command[0] if os.path.isdir(command[0]) else os.path.dirname(command[0])
    runpy.run_path(command[0], run_name="__main__")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="FIR's small input only")
    quick = parser.parse_args().quick
    if default_machine() != "nvidia":
        print("There is no NVIDIA GPU, so there is nothing to compare.")
        return
    benchmarks = {
        name: each for toml in TOMLS for name, each in load_config(default_toml(toml)).benchmarks.items()
    }
    print(f"{device_name('nvidia')}; medians; target: a ratio of 1")
    print(f"{'':<30}{'generic (µs)':>14}{'Numba (µs)':>14}{'ratio':>8}")
    for name in ["FIR"] if quick else benchmarks:
        benchmark = benchmarks[name]
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            env = {variable: values[0] for variable, values in benchmark.env["aot"].items()}
            env |= {"KERNELFOLD_BUILD": "1", "KERNELFOLD_BUILD_DIR": folder, "KERNELFOLD_VERIFY": "0"}
            program = [benchmark.command[1], *benchmark.inputs["small" if quick else "default"]]
            subprocess.run(
                [sys.executable, __file__, "--child", "3" if quick else "21", *program],
                env={**os.environ, **env, "KERNELFOLD_MACHINE": "nvidia"},
                stdout=subprocess.DEVNULL,
                stderr=sys.stdout,
                check=True,
            )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        child(int(sys.argv[2]), sys.argv[3:])
    else:
        main()
