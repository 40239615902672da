"""The sanitiser on the bundled benchmarks.

    python perf/sanitizer.py suite    # its findings, and its kernel time over the scalar path's
    python perf/sanitizer.py memory   # its memory beside the arrays', at one size and at ten times that
    python perf/sanitizer.py mutants  # whether it finds the faults of kernels spoilt one line at a time

Times are of `default` inputs on one thread. The mutants run on `small` inputs. If no thread meets a loosened
bound, as when the grid fits the arrays exactly, the mutant runs again with a spare block along each axis.
"""

import argparse
import ast
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from runtime_costs import BENCHMARKS, Program, bundled_programs

from kernelfold.backends.detect import device_name
from kernelfold.sanitizer.findings import Findings
from kernelfold.sweep.config import default_toml, load_config

TOMLS = ["benchmark.toml", "rajaperf.toml"]
MEMORY = """
import resource, sys
import numpy as np
import kernelfold as kf
from kernelfold import cuda

@kf.jit
def step(out, x):
    i = cuda.grid(1)
    if 0 < i < x.size - 1:
        out[i] += x[i - 1] + x[i + 1]

def peak_after(size):
    x, out = kf.device_array(size, np.float32), kf.device_array(size, np.float32)
    x[:] = out[:] = 1
    for _ in range(3):
        step.forall(size)(out, x)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

kf.check("bytes", -peak_after(1000) + peak_after(int(sys.argv[1])))
"""
#: This runs a mutant. It says whether a loosened test ever came out otherwise, and which lines were compiled.
MUTANT = """
import atexit, builtins, json, os, sys
import kernelfold as kf
from kernelfold.runtime.kernel import Kernel
from kernelfold.runtime.run_script import run_script
from kernelfold.protocol.script import Script
from kernelfold.compiler.markers import sites

@kf.jit(device=True)
def loosened(strict, loose):
    if strict != loose:
        print("AT THE EDGE")
    return loose

def with_spare_block(kernel, configuration, usual=Kernel._configure):
    launch = usual(kernel, configuration)
    grid = tuple(blocks + (blocks * threads > 1) for blocks, threads in zip(launch.grid, launch.block))
    return usual(kernel, (grid, *configuration[1:]))

if "SPARE_BLOCK" in os.environ:
    Kernel._configure = with_spare_block
builtins.loosened = loosened
atexit.register(lambda: print("SITES", json.dumps([site[:2] for site in sites])))
run_script(Script.after_python(sys.argv[1:]))
"""
#: Of a survivor's fates in several programs, the first of these counts.
FATES = ["only the output is wrong", "nothing changes", "no thread is at the edge"]
LOOSER = {ast.Lt: "<=", ast.Gt: ">=", ast.LtE: "<= 1 +", ast.GtE: ">= -1 +"}
#: A test that guards a `return` is loosened the other way.
STRICTER = {ast.Lt: "< -1 +", ast.Gt: "> 1 +", ast.LtE: "<", ast.GtE: ">"}


def sanitized(program):
    folder = Path(tempfile.mkdtemp(dir=program.folder))
    return program("aot", KERNELFOLD_SANITIZE=str(folder)), Findings.gather(folder)


def suite(folder, names):
    ratios = []
    for name, (command, env) in bundled_programs(TOMLS, names).items():
        program = Program(folder, *command, **env, KERNELFOLD_CPU_PATH="scalar")
        before, (checked, findings), after = program("aot"), sanitized(program), program("aot")
        ratios.append(2 * checked["kernel_time"] / (before["kernel_time"] + after["kernel_time"]))
        print(f"{name:<20}{ratios[-1]:6.1f}×  {findings.summary()}", flush=True)
        for line in list(findings.text())[:-1]:
            print(f"    {line}")
    print(f"geometric mean {statistics.geometric_mean(ratios):.1f}×, worst {max(ratios):.1f}×")


def memory(folder, names):
    for size in (10**6, 10**7):
        report, _ = sanitized(Program(folder, "-c", MEMORY, str(size)))
        used, arrays = report["checks"]["bytes"]["value"], 8 * size
        print(f"two arrays of {arrays / 1e6:.0f} MB in all, one written: {used / arrays:.1f} times that")


class Mutant(NamedTuple):
    file: Path
    #: These are the first and the last line of its function.
    span: range
    node: ast.AST
    kind: str
    text: str

    def apply(self, path):
        lines, node = path.read_bytes().splitlines(keepends=True), self.node
        before, after = (
            lines[node.lineno - 1][: node.col_offset],
            lines[node.end_lineno - 1][node.end_col_offset :],
        )
        lines[node.lineno - 1 : node.end_lineno] = [before + self.text.encode() + after]
        path.write_bytes(b"".join(lines))


def mutants_of(file):
    for function in (
        node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.FunctionDef)
    ):
        if any(isinstance(node, ast.FunctionDef) for node in ast.walk(function) if node is not function):
            continue
        span = range(function.lineno, function.end_lineno + 1)
        for node in ast.walk(function):
            call = (
                ast.unparse(node.value.func)
                if isinstance(node, ast.Expr) and hasattr(node.value, "func")
                else ""
            )
            if call in ("cuda.syncthreads", "cuda.syncwarp"):
                yield Mutant(file, span, node, "barrier", "pass")
            elif call == "cuda.atomic.add":
                array, index, value = map(ast.unparse, node.value.args)
                yield Mutant(file, span, node, "atomic", f"{array}[{index}] += {value}")
            elif isinstance(node, ast.If | ast.IfExp | ast.While):
                leaves = isinstance(node, ast.If) and isinstance(
                    node.body[0], ast.Return | ast.Break | ast.Continue
                )
                for test, text in loosenings(node.test, STRICTER if leaves else LOOSER):
                    yield Mutant(file, span, test, "bound", f"loosened({ast.unparse(test)}, {text})")


def loosenings(test, changes):
    """Yield each comparison in a condition, with its text once one of its bounds has moved by one."""
    for compare in (node for node in ast.walk(test) if isinstance(node, ast.Compare)):
        terms = [f"({ast.unparse(term)})" for term in (compare.left, *compare.comparators)]
        for at, operator in enumerate(compare.ops):
            if type(operator) in changes:
                pairs = [
                    f"{terms[k]} {changes[type(each)] if k == at else spelling(each)} {terms[k + 1]}"
                    for k, each in enumerate(compare.ops)
                ]
                yield compare, " and ".join(pairs)


def spelling(operator):
    return ast.unparse(ast.Compare(ast.Name(""), [operator], [ast.Name("")])).strip()


def small_runs(names):
    for name, benchmark in (
        load_config(default_toml(TOMLS[1])).benchmarks | load_config(default_toml()).benchmarks
    ).items():
        if name in (names or [name]):
            command = [os.path.relpath(benchmark.command[1], BENCHMARKS), *benchmark.inputs["small"]]
            settings = (
                [{"STRATEGY": str(n), "BUFFERS": str(1 + n % 2)} for n in range(1, 12)]
                if "STRATEGY" in benchmark.env["aot"]
                else [{}]
            )
            yield from ((tuple(command), env) for env in settings)


class Run(NamedTuple):
    done: subprocess.CompletedProcess
    findings: Findings
    #: These are the lines that were compiled, each with its file.
    lines: set
    seconds: float

    @property
    def faults(self):
        return {(error.kernel, error.title, error.array) for error in self.findings.errors}


def run_mutant(folder, command, env, mutant=None, timeout=None):
    # Each thread keeps to one path, so that the kernels which a mutant leaves alone come from the cache.
    own = Path(folder, str(threading.get_ident()))
    shutil.rmtree(own, ignore_errors=True)
    copy, found = shutil.copytree(BENCHMARKS, own / "benchmarks"), own / "findings"
    found.mkdir()
    if mutant:
        mutant.apply(copy / mutant.file.relative_to(BENCHMARKS))
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", MUTANT, str(copy / command[0]), *command[1:]],
        env=os.environ | env | {"KERNELFOLD_SANITIZE": str(found), "XDG_CACHE_HOME": str(folder)},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    sites = json.loads(done.stdout.rpartition("SITES")[2].splitlines()[0])
    lines = {(BENCHMARKS / os.path.relpath(file, copy), line) for file, line in sites if file}
    return Run(done, Findings.gather(found), lines, time.perf_counter() - start)


def fate(folder, mutant, originals):
    """Return None if no program compiles the mutant's function."""
    fates = []
    for (command, env), original in originals:
        if not any((mutant.file, line) in original.lines for line in mutant.span):
            continue
        try:
            run = run_mutant(folder, command, env, mutant, timeout=30 + 2 * original.seconds)
        except subprocess.TimeoutExpired:
            return "never ends"
        if run.faults - original.faults:
            return "found"
        if mutant.kind == "bound" and "AT THE EDGE" not in run.done.stdout:
            spare = env | {"SPARE_BLOCK": "1"}
            run = run_mutant(folder, command, spare, mutant)
            if run.faults and run.faults - run_mutant(folder, command, spare).faults:
                return "found with a spare block"
            fates.append("no thread is at the edge")
        else:
            fates.append("only the output is wrong" if run.done.returncode else "nothing changes")
    return min(fates, key=FATES.index, default=None)


def mutants(folder, names):
    runs, counts = list(small_runs(names)), Counter()
    every = [mutant for file in sorted(BENCHMARKS.rglob("*.py")) for mutant in mutants_of(file)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        originals = list(zip(runs, pool.map(lambda run: run_mutant(folder, *run), runs), strict=True))
        for (command, _), original in originals:
            assert original.done.returncode == 0, original.done.stderr
            for error in original.findings.errors:
                print(f"unspoilt {command[0]}: {error.headline}")
        fates = pool.map(lambda mutant: fate(folder, mutant, originals), every)
        for mutant, result in zip(every, fates, strict=True):
            if result:
                counts[mutant.kind, result] += 1
                place = f"{mutant.file.relative_to(BENCHMARKS)}:{mutant.node.lineno}"
                print(f"{place}: {mutant.kind}: {result}: {mutant.text}", flush=True)
    for (kind, result), count in sorted(counts.items()):
        print(f"{count:4} {kind}: {result}")


def main():
    checks = {check.__name__: check for check in (suite, memory, mutants)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", choices=checks)
    parser.add_argument("-b", "--bench", nargs="+", metavar="NAME", help="only these benchmarks")
    args = parser.parse_args()
    print(device_name("cpu"))
    with tempfile.TemporaryDirectory() as folder:
        checks[args.check](folder, args.bench)


if __name__ == "__main__":
    main()
