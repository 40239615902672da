"""`jit` mode beside `numba` mode, which closes the same values over the kernel's source.

    python perf/folding.py kernels     # kernel times on the CPU, on one thread and on two
    python perf/folding.py compiling   # JitTime, cold and from the stored cache
    python perf/folding.py gpus        # instructions and registers for sm_90 and gfx90a; needs no GPU

`kernels` launches both versions in turn within one process, from the same input, and weights each kernel by
its launches. `--program` adds a program with its arguments to the bundled ones.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict

from runtime_costs import Program, bundled_programs, medians

from kernelfold import backends
from kernelfold.backends.detect import device_name
from kernelfold.compiler.abi import shape_slots
from kernelfold.compiler.pipeline import NO_STORES, Pipeline
from kernelfold.compiler.roles import ANY_LAUNCH, Target
from kernelfold.errors import UnsupportedError
from kernelfold.protocol.script import Script
from kernelfold.runtime import session
from kernelfold.runtime.hooks.observing import observing
from kernelfold.runtime.policy import FoldingPolicy, SourcePolicy
from kernelfold.runtime.run_script import run_script

TOMLS = ["benchmark.toml", "rajaperf.toml"]
THREADS = (1, 2)
TARGETS = (Target("nvidia", "sm_90"), Target("amd", "gfx90a"))
#: Each version of each kernel is timed for about this many seconds, in at least and at most so many rounds.
SECONDS, FEWEST_ROUNDS, MOST_ROUNDS = 0.3, 7, 400


def time_both(policies, launch, arguments):
    """Return, for each number of threads, `jit` mode's time and `numba` mode's for this launch."""
    state = session.current()
    binaries = [policy.build(policy.choose(launch, arguments), arguments) for policy in policies]
    packed = policies[0].binder.packed(arguments)
    arrays = [(array, array.copy_to_host()) for array in arguments if hasattr(array, "copy_to_host")]
    found = {}
    for threads in THREADS:
        device = backends.cpu.open_device(state.settings._replace(threads=threads, threads_named=True))
        times = [], []
        programs = [
            device.load(binary, lambda _, start, duration, counters, own=own: own.append(duration))
            for binary, own in zip(binaries, times, strict=True)
        ]
        while len(times[0]) < FEWEST_ROUNDS or (
            sum(times[0]) < SECONDS * 1e9 and len(times[0]) < MOST_ROUNDS
        ):
            for program in programs[:: 1 if len(times[0]) % 2 else -1]:
                program(launch, packed)
                for array, before in arrays:
                    array.copy_to_device(before)
        ratio = statistics.median(ours / theirs for ours, theirs in zip(*times, strict=True))
        found[threads] = ratio * statistics.median(times[1]), statistics.median(times[1])
    return found


def observe_kernels(results):
    seen, policies = set(), {}

    def observe(frontend, signature, launch, arguments):
        state = session.current()
        if (frontend, signature) not in policies:
            given = frontend, signature, state.device.compiler, state
            policies[frontend, signature] = FoldingPolicy(*given), SourcePolicy(*given)
        both = policies[frontend, signature]
        version = both[0].choose(launch, arguments)
        if (both, version) not in seen:
            seen.add((both, version))
            results.append((both[0].build(version, arguments).key, time_both(both, launch, arguments)))

    return observe


def observe_gpus(results):
    """Both sides get the shapes, sizes and bounds, so that only the way of folding numbers differs."""
    seen = set()

    def observe(frontend, signature, launch, arguments):
        for target in () if (frontend, signature) in seen else TARGETS:
            compiler = backends.compiler_for(target)
            try:
                policy = FoldingPolicy(frontend, signature, compiler, session.current())
                folding = policy.folding(launch, arguments)
                parameters = policy.binder.parameters
                closed = {
                    at: arguments[at] for at in frontend.spec.specialized if not parameters[at].holds_array
                }
                shapes = tuple(each for each in folding.constants if each[0] in shape_slots(parameters))
                at_source = Pipeline(frontend.compile(signature, target, closed), "", compiler, NO_STORES)
                binaries = (
                    policy.pipeline.specialized(ANY_LAUNCH, folding),
                    at_source.specialized(ANY_LAUNCH, folding._replace(constants=shapes)),
                )
            except UnsupportedError:
                continue
            metrics = [compiler.metrics(binary.code, binary.symbol) for binary in binaries]
            counts = [[side[name] for side in metrics] for name in ("Instructions", "Registers")]
            results.append((frontend.spec.name, target.arch, *counts))
        seen.add((frontend, signature))

    return observe


def child(check, command):
    results = []
    session.current().hooks.append(
        observing({"kernels": observe_kernels, "gpus": observe_gpus}[check](results))
    )
    run_script(Script.after_python(command))
    launches = {stats.hash: stats.launches for stats in session.current().report.binaries}
    print(json.dumps([results, launches]))


def in_child(check, command, env, folder):
    env = os.environ | env | {"KERNELFOLD_MACHINE": "cpu", "KERNELFOLD_VERIFY": "0", "XDG_CACHE_HOME": folder}
    done = subprocess.run(
        [sys.executable, __file__, "--child", check, *command], env=env, stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def kernels(programs, folder, rounds):
    print(f"jit mode's kernel time over numba mode's\n{'threads':<22}" + "".join(f"{n:>8}" for n in THREADS))
    columns = defaultdict(list)
    for name, (command, env) in programs.items():
        ratios = defaultdict(list)
        for _ in range(rounds):
            results, launches = in_child("kernels", command, env, folder)
            for threads in map(str, THREADS):
                ours, theirs = (
                    sum(launches[key] * times[threads][side] for key, times in results) for side in (0, 1)
                )
                ratios[threads].append(ours / theirs)
        for threads, found in ratios.items():
            columns[threads].append(statistics.median(found))
        print(f"{name:<22}" + "".join(f"{column[-1]:8.3f}" for column in columns.values()), flush=True)
    for label, summary in (("geometric mean", statistics.geometric_mean), ("worst", max)):
        print(f"{label:<22}" + "".join(f"{summary(column):8.3f}" for column in columns.values()))


def compiling(programs, folder, rounds):
    print(f"{'JitTime (ms)':<22}{'numba':>8}{'cold':>8}{'ratio':>8}{'stored':>8}")
    rows = []
    for name, (command, env) in programs.items():
        program = Program(folder, *command, **env)
        program("jit", stored=True)
        source, cold, stored = medians(
            rounds,
            numba=lambda program=program: program("numba")["jit_time"],
            cold=lambda program=program: program("jit")["jit_time"],
            stored=lambda program=program: program("jit", stored=True)["jit_time"],
        )
        rows.append((source * 1e3, cold * 1e3, cold / source, stored * 1e3))
        print("{:<22}{:8.0f}{:8.0f}{:8.3f}{:8.2f}".format(name, *rows[-1]), flush=True)
    means = map(statistics.geometric_mean, zip(*rows, strict=True))
    print("{:<22}{:8.0f}{:8.0f}{:8.3f}{:8.2f}".format("geometric mean", *means))


def gpus(programs, folder, rounds):
    print("Kernels whose code differs: jit mode's count, and that of code folded at source")
    outcomes = defaultdict(lambda: [0, 0, 0])
    for name, (command, env) in programs.items():
        for kernel, arch, instructions, registers in in_child("gpus", command, env, folder)[0]:
            more = instructions[0] > instructions[1] or registers[0] > registers[1]
            is_same = instructions[0] == instructions[1] and registers[0] == registers[1]
            outcomes[arch][0 if is_same else 2 if more else 1] += 1
            if not is_same:
                print(
                    f"{name}, {kernel}, {arch}: instructions {instructions}, registers {registers}",
                    flush=True,
                )
    for arch, (same, fewer, more) in outcomes.items():
        print(f"{arch}: {same} kernels are level, {fewer} have fewer in jit mode, and {more} have more")


def main():
    checks = {check.__name__: check for check in (kernels, compiling, gpus)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", choices=checks)
    parser.add_argument(
        "-b", "--bench", nargs="*", metavar="NAME", help="only these of the bundled benchmarks"
    )
    parser.add_argument("--program", action="append", default=[], metavar="'SCRIPT ARGS'")
    parser.add_argument("-r", "--rounds", type=int, default=1, help="processes for each figure (default 1)")
    args = parser.parse_args()
    programs = bundled_programs(TOMLS, args.bench)
    programs |= {os.path.basename(text): (shlex.split(text), {}) for text in args.program}
    print(device_name("cpu"))
    with tempfile.TemporaryDirectory() as folder:
        checks[args.check](programs, folder, args.rounds)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        child(sys.argv[2], sys.argv[3:])
    else:
        main()
