"""Check, then time side by side, the cpu back end and its peers on the same problems.

A time is the median over rounds, which visit the peers in shuffled order, of a call's median wall time.
The exit status is 1 if an answer is wrong or a peer fails; a missed target is only printed.
setup/install-peers.sh installs the peers.

Each peer has its own process, and the same inputs and precision. Only adam uses fast math, but a peer may
reorder sums everywhere. Where its users might write a kernel in several ways, the fastest version counts, and
--verbose lists them. Some leave the GPU's form: prange may put adam's steps outermost, and OpenCL may do
without local memory. Only the C uses vector types, and it is written for these sizes only.

Generic code meets the peers that get sizes and coefficients at run time. Folded code also meets their builds
with every number, and the work-group's size, as a constant. Held-out kernels count in no mean.
"""

import argparse
import multiprocessing
import os
import random
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

# The references' BLAS would otherwise keep threads spinning beside the peers'.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import verdicts
import worker
from problems import BUNDLED, HELD_OUT, ORDINARY, PROBLEMS, Problem

from kernelfold import variables
from kernelfold.backends.detect import device_name
from kernelfold.environment import toolkits

#: Each peer's module, and the variables that make it that peer.
PEERS = {
    "generic": ("with_kernelfold", {variables.MODE: "aot", variables.BUILD: "1"}),  # builds as it goes
    "folded": ("with_kernelfold", {variables.MODE: "jit", **dict.fromkeys(variables.SWITCH_COLUMNS, "1")}),
    "pocl": ("with_opencl", {"PEER_PLATFORM": "Portable"}),
    "intel": ("with_opencl", {"PEER_PLATFORM": "Intel"}),
    "prange": ("with_prange", {}),
    "warp": ("with_warp", {}),
}
for rival, folding_rival in verdicts.FOLDING_RIVALS.items():
    PEERS[folding_rival] = (PEERS[rival][0], PEERS[rival][1] | {"PEER_FOLDS": "1"})
PEERS |= {"c": ("with_c", {}), "torch": ("with_torch", {})}

THREAD_VARIABLES = (
    variables.THREADS,
    "OMP_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "POCL_CPU_MAX_CU_COUNT",
    "DPCPP_CPU_NUM_CUS",
)

#: Seconds of calls in a turn, and of rest after it, while the peer's idle threads stop spinning.
TURN, REST = 0.05, 0.025


def options() -> argparse.Namespace:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(
        prog="perf/peers", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("-k", "--kernels", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("-p", "--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("-t", "--threads", nargs="+", type=int, help="a table for each (default: 1 and all)")
    parser.add_argument("-r", "--rounds", type=int, default=5, help="(default 5)")
    parser.add_argument("-v", "--verbose", action="store_true", help="print every version's first time")
    parser.add_argument("--quick", action="store_true", help="tiny sizes: checks answers, measures nothing")
    given = parser.parse_args()
    given.threads = given.threads or ([cores] if given.quick else sorted({1, cores}))
    if min(*given.threads, given.rounds) < 1:
        parser.error("--threads and --rounds must be 1 or more")
    return given


def busy_cores() -> float:
    """How many of our cores other processes keep busy while we rest."""
    ours = {f"cpu{core}" for core in os.sched_getaffinity(0)}

    def ticks() -> np.ndarray:
        rows = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
        return (
            np.array([row[1:9] for row in rows if row and row[0] in ours], float).reshape(-1, 8).sum(axis=0)
        )

    before = ticks()
    time.sleep(0.3)
    spent = ticks() - before
    return len(ours) * (spent.sum() - spent[3:5].sum()) / max(spent.sum(), 1)  # all but idle and I/O wait


def runtime_variables(peer: str) -> dict[str, str]:
    """What leads to the OpenCL runtime that setup/install-peers.sh installed. Else the system's is used."""
    prefix = Path(toolkits().own, "opencl", peer.removesuffix("-folded"))
    found = {"OCL_ICD_VENDORS": f"{prefix}/etc/OpenCL/vendors", "LD_LIBRARY_PATH": f"{prefix}/lib"}
    return found if prefix.is_dir() else {}


def start_peers(names: list[str], threads: int, stack: ExitStack) -> dict[str, ProcessPoolExecutor]:
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(threads)) | {variables.MACHINE: "cpu"})
    context = multiprocessing.get_context("spawn")
    pools = {name: stack.enter_context(ProcessPoolExecutor(1, context)) for name in names}
    # A pool's process starts with its first job, and the dynamic linker reads its variables only then.
    starts = {}
    for name, pool in pools.items():
        with mock.patch.dict(os.environ, runtime_variables(name)):
            starts[name] = pool.submit(worker.start, *PEERS[name])
    for name, started in starts.items():
        try:
            print(f"{name:15}{started.result()}")
        except worker.Unavailable as reason:
            print(f"{name:15}left out: {reason}; see setup/install-peers.sh")
            del pools[name]
    return pools


def right_versions(kernel: str, problem: Problem, pools: dict, gaps: dict) -> dict[str, list[str]]:
    """The versions of each peer that gave only right answers. The others get an entry in `gaps`."""
    function = PROBLEMS[kernel].__name__
    jobs = {peer: pool.submit(worker.prepare, function, problem.inputs) for peer, pool in pools.items()}
    right = {}
    for peer, job in jobs.items():
        try:
            outputs = job.result()
            for name, output in outputs.items():
                np.testing.assert_allclose(output, problem.expected, problem.rtol, problem.atol, err_msg=name)
        except Exception as error:
            gaps[kernel, peer] = "wrong" if job.exception() is None else "failed"
            print(f"{kernel} on {peer}: {gaps[kernel, peer]}: {error}", file=sys.stderr)
            continue
        if outputs:
            right[peer] = list(outputs)
    return right


def time_kernel(versions: dict[str, list[str]], pools: dict, given: argparse.Namespace) -> dict[str, float]:
    def turn(peer: str, name: str) -> float:
        seconds = pools[peer].submit(worker.measure, name, 1e-9 if given.quick else TURN).result()
        time.sleep(0 if given.quick else REST)
        return seconds

    # The trial that chooses a version is not counted, or its luck would be.
    chosen = {}
    for peer, names in versions.items():
        trial = {name: turn(peer, name) for name in names}
        chosen[peer] = min(trial, key=trial.__getitem__)
        if given.verbose:
            print(f"    {peer}: " + "; ".join(f"{name}: {t * 1e3:.3f} ms" for name, t in trial.items()))
    rounds: dict[str, list[float]] = {peer: [] for peer in chosen}
    for number in range(1 if given.quick else given.rounds):
        for peer in random.Random(number).sample(list(chosen), len(chosen)):
            rounds[peer].append(turn(peer, chosen[peer]))
    return {peer: statistics.median(times) for peer, times in rounds.items()}


def compare(problems: dict[str, Problem], threads: int, given: argparse.Namespace) -> bool:
    """Print the table and the targets for one number of threads; return whether all answers were right."""
    print(f"\n== {threads} thread{'s' * (threads > 1)} on {device_name('cpu')}")
    times: verdicts.Times = {}
    gaps: dict[tuple[str, str], str] = {}
    busy = busy_cores()
    with ExitStack() as stack:
        pools = start_peers(list(dict.fromkeys(given.peers)), threads, stack)
        print()
        for kernel, problem in problems.items():
            versions = right_versions(kernel, problem, pools, gaps)
            print(f"{kernel} ({problem.size}): right on {', '.join(versions) or 'no peer'}", flush=True)
            times[kernel] = time_kernel(versions, pools, given)
    bundled, ordinary, held_out = (
        {kernel: times[kernel] for kernel in group if kernel in times}
        for group in (BUNDLED, ORDINARY, HELD_OUT)
    )
    for part in filter(None, (bundled, ordinary, held_out)):
        print("", *verdicts.table(part, list(pools), gaps), sep="\n")
    print()
    if given.quick:
        print("With --quick these times are mostly overhead, and no target is judged.")
        return not gaps
    for ours in ("generic", "folded"):
        for line in (
            *verdicts.targets(bundled, list(BUNDLED), ours),
            *verdicts.ordinary_targets(ordinary, list(ORDINARY), ours),
            *verdicts.apart(held_out, ours),
        ):
            print(line)
    if (busy := max(busy, busy_cores())) > 0.5:
        print(
            f"Do not quote these: other processes kept {busy:.1f} cores busy. Run again on a quiet machine."
        )
    return not gaps


def main() -> int:
    given = options()
    problems = {kernel: PROBLEMS[kernel](given.quick) for kernel in given.kernels}
    right = [compare(problems, threads, given) for threads in given.threads]
    return 0 if all(right) else 1


if __name__ == "__main__":
    sys.exit(main())
