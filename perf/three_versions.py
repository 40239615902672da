"""Kernel times of stock Numba's code, generic code and folded code, side by side.

    python perf/three_versions.py [--small] [--csv FILE] [NAME ...]

The programs are HeCBench's six, at upstream's sizes and folded as they are annotated, and the scripts of
perf/kernels with every argument folded. At each kernel's first launch, the three versions take turns on a
copy of its input, each time from a flushed cache. A time is their median. The outputs must agree.
On any machine but NVIDIA's, stock Numba is left out.
"""

import argparse
import contextlib
import csv
import fcntl
import functools
import json
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kernelfold import environment, variables
from kernelfold.backends import detect
from kernelfold.compat import takeover
from kernelfold.compat.choices import Choices
from kernelfold.compat.main import run_as_main
from kernelfold.errors import KernelfoldError
from kernelfold.measure.turns import take_turns
from kernelfold.outputs.arrays import Agreement
from kernelfold.processes.tools import last_words, run_tool
from kernelfold.protocol.script import Script
from kernelfold.runtime import session
from kernelfold.runtime.argument_types import type_of
from kernelfold.runtime.kernel import Kernel, on_definition
from kernelfold.runtime.policy import FoldingPolicy, GenericPolicy, StockPolicy
from kernelfold.runtime.replay.accesses import Accesses
from kernelfold.runtime.replay.replayer import Replayer, tell_listeners
from kernelfold.runtime.run_script import run_script
from kernelfold.sweep import host
from kernelfold.sweep.config import load_config

ROOT = Path(__file__).resolve().parents[1]
VERSIONS = ("stock", "generic", "folded")
#: The `large` inputs, with one repetition. Those that take longest to compile come first.
HECBENCH = {
    "sw4ck": "sw4ck.in 1", "lulesh": "-s 128 -i 1", "wsm5": "1", "rsbench": "-s large -m event",
    "feynman-kac": "1", "adam": "160000 1600 1",
}  # fmt: skip
#: Sizes that fill a large card.
SCRIPTS = {
    "distances": 400_000, "fir": 1 << 25, "gemm": 2048, "matmul": 2048, "nbody": 32768, "reduction": 1 << 26,
    "saxpy": 1 << 25, "spmv": 1 << 20, "stencil2d": 6000, "stencil3d": 300,
}  # fmt: skip
SECONDS_PER_KERNEL = 0.1
MOST_PROCESSES = 8


@contextlib.contextmanager
def alone_on_the_device(lock: str):
    """Programs compile side by side, but launch one at a time."""
    with open(lock, "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
        session.synchronize()


def measure(overload, launch, arguments, lock):
    frontend, signature, state = overload.frontend, overload.signature, overload.state
    device = state.device
    generic = GenericPolicy(frontend, signature, device.compiler, state)
    folded = FoldingPolicy(frontend, signature, device.compiler, state, generic.pipeline)
    programs = {
        name: device.load(policy.build(policy.choose(launch, arguments), arguments), tell_listeners)
        for name, policy in (("generic", generic), ("folded", folded))
    }
    if device.runs_foreign_kernels:
        stock = StockPolicy(frontend, signature, device.compiler, state)
        programs = {
            "stock": stock.load(stock.choose(launch, arguments), arguments, tell_listeners)
        } | programs

    with alone_on_the_device(lock):
        replayer = Replayer.of(overload, Accesses([generic.pipeline]), launch, arguments)
        if of_stock := programs.get("stock"):
            programs["stock"] = lambda launch, _: of_stock(launch, replayer.memory.argument(arguments))
        first, *others = programs.values()
        agreement = max(replayer.compare(first, program) for program in others)
        timers = [functools.partial(replayer.seconds, program, is_cold=True) for program in programs.values()]
        times = take_turns(timers, SECONDS_PER_KERNEL)
    medians = {name: 1e6 * statistics.median(each) for name, each in zip(programs, times, strict=True)}
    return {"kernel": frontend.spec.name, **medians, "output": agreement.name.lower().replace("_", " ")}


def child(lock: str, report: str, command: list[str]) -> None:
    usual, rows = Kernel._launch, {}
    is_script = Path(command[0]).parent.name == "kernels"

    def launching(kernel, launch, *given):
        passing = kernel._passing(launch)
        arguments = passing.arguments(given, kernel)
        key = kernel, tuple(map(type_of, arguments))
        if key not in rows:
            rows[key] = measure(kernel._overload(arguments), launch, arguments, lock)
            Path(report).write_text(json.dumps(list(rows.values())))
        if is_script:
            # Its own check, in NumPy, is too slow at these sizes.
            sys.exit()
        with alone_on_the_device(lock):
            usual(kernel, launch, *arguments)
            for copy_back in passing.afterwards:
                copy_back()

    Kernel._launch = launching
    if not is_script:
        run_script(Script.after_python(command))
        return
    takeover.install(Choices(named_mode="jit"))
    on_definition.append(lambda kernel: kernel._fold_too(kernel._spec.argument_names))
    sys.exit(run_as_main(Script(command[0], arguments=tuple(command[1:]))))


def commands(is_small: bool) -> dict[str, list[str]]:
    suite = load_config(ROOT / "benchmark.toml").benchmarks
    found = {
        name: [suite[name].command[1], *(suite[name].inputs["small"] if is_small else large.split())]
        for name, large in HECBENCH.items()
    }
    if is_small:
        found["lulesh"] += ["-i", "1"]
    for name, size in SCRIPTS.items():
        found[name] = [str(ROOT / f"perf/kernels/{name}.py"), *([] if is_small else [str(size)])]
    return found


def rows_of(name: str, command: list[str], env: dict[str, str], scratch: Path) -> list[dict] | str:
    """Return a row for each kernel, or what went wrong."""
    report = scratch / f"{name}.json"
    env = env | {"XDG_CACHE_HOME": str(scratch / name), variables.VERIFY: "0"}
    try:
        done = run_tool([sys.executable, __file__, "--child", scratch / "lock", report, *command], env)
    except KernelfoldError as error:
        return str(error)
    if done.returncode:
        return last_words(done)
    return [{"program": name, **row} for row in json.loads(report.read_text())]


def line(label: str, times: dict, note: str = "", with_times: bool = True) -> None:
    cells = [f"{times[each]:.1f}" if with_times and each in times else "" for each in VERSIONS]
    ratios = [f"{times[each] / times['folded']:.2f}" if each in times else "" for each in VERSIONS[:2]]
    print(f"{label:<44}{''.join(f'{cell:>15}' for cell in [*cells, *ratios])}  {note}".rstrip(), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these programs")
    parser.add_argument("--small", action="store_true", help="small inputs, for a rehearsal")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also write a row for each kernel here")
    args = parser.parse_args()
    every = commands(args.small)
    for name in set(args.names) - every.keys():
        parser.error(f"there is no program {name!r}; choose from {', '.join(every)}")
    env = host.inherited_environment()
    machine = environment.named_machine() or [*detect.gpus_present(), "cpu"][0]
    device = host.find_device(machine, env, required=True)
    # On the CPU, compiling would take cores from the kernels.
    workers = min(environment.usable_cores(), MOST_PROCESSES) if machine != "cpu" and device.is_shared else 1

    print(f"Kernel times on {device.device}")
    heads = [*(f"{each} (µs)" for each in VERSIONS), "stock/folded", "generic/folded"]
    print(f"{'':<44}{''.join(f'{head:>15}' for head in heads)}  output")
    names, rows, totals, has_failed = args.names or list(every), [], [], False
    with tempfile.TemporaryDirectory(prefix="kernelfold-") as scratch, ThreadPoolExecutor(workers) as pool:
        run = functools.partial(rows_of, env=env | {variables.MACHINE: machine}, scratch=Path(scratch))
        for name, found in zip(names, pool.map(run, names, map(every.get, names)), strict=True):
            if isinstance(found, str):
                print(f"{name}: FAILED: {found}", flush=True)
                has_failed = True
                continue
            for row in found:
                line(f"{name}: {row['kernel']}", row, row["output"])
            rows += found
            if any(row["output"] == Agreement.DIFFERENT.name.lower() for row in found):
                has_failed = True
            else:
                totals.append(
                    {each: sum(row[each] for row in found) for each in VERSIONS if each in found[0]}
                )
    if totals and not has_failed:
        means = {each: statistics.geometric_mean(total[each] for total in totals) for each in totals[0]}
        line("geometric mean of the programs' sums", means, with_times=False)
    if args.csv:
        with open(args.csv, "w", newline="") as file:
            writer = csv.DictWriter(file, ["device", "program", "kernel", *VERSIONS, "output"])
            writer.writeheader()
            writer.writerows({"device": device.device, **row} for row in rows)
    return int(has_failed)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        child(sys.argv[2], sys.argv[3], sys.argv[4:])
    else:
        sys.exit(main())
