"""`kernelfold inspect`: what folding does to each kernel's code, on a GPU that need not be there."""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from kernelfold import backends, variables
from kernelfold.cli import common, scripts
from kernelfold.compiler.roles import Target
from kernelfold.errors import KernelfoldError, UsageError
from kernelfold.processes.tools import run_tool
from kernelfold.protocol.modes import JIT
from kernelfold.sweep import host
from kernelfold.sweep.plan.experiment import Experiment
from kernelfold.sweep.plan.planner import Plan, Request
from kernelfold.tables import Table, cells, plain_lines
from kernelfold.variables import TUNED

FORMAT = 1

_METRICS = {
    "Registers": "registers",
    "SpillBytes": "spills (bytes)",
    "SharedBytes": "shared memory (bytes)",
    "Instructions": "instructions",
    "CodeBytes": "code (bytes)",
}
#: Each key of the JSON, and its heading. Only NVIDIA has "stock".
_SIDES = {"stock": "stock", "generic": "generic", "specialised": "folded"}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kernelfold inspect",
        usage="%(prog)s [OPTIONS] [SCRIPT [ARGS ...]]",
        description="Run a script or benchmarks on the CPU, compile each launch for other architectures too, "
        "and show stock Numba's code, the generic and the folded side by side. Needs no GPU. The "
        "PROTEUS_SPECIALIZE_* variables apply.",
    )
    add = parser.add_argument
    add("-t", "--toml", type=Path, metavar="FILE", help="default: benchmark.toml here, else the bundled one")
    add("-b", "--bench", metavar="NAME", help="default: all", **common.SEVERAL)
    add("-i", "--input", metavar="INPUT", help="default: the CPU's default input", **common.SEVERAL)
    add("-k", "--kernel", metavar="NAME", help="default: all", **common.SEVERAL)
    add(
        "--arch",
        metavar="ARCH",
        help="such as sm_80, sm_90, gfx90a, gfx942 or cpu; default: sm_90",
        **common.SEVERAL,
    )
    add("--show", choices=("ptx", "sass", "asm"), help="print the code too; asm is SASS on NVIDIA")
    add("--json", action="store_true", help="a line of JSON for each folded version")
    scripts.add_options(parser)
    return parser


def main(argv: Sequence[str]) -> int:
    given = scripts.parse(_parser(), argv)
    targets = list(dict.fromkeys(map(_target, given.arch or ["sm_90"])))
    if given.show in ("ptx", "sass") and any(target.machine != "nvidia" for target in targets):
        raise UsageError(f"--show {given.show} is NVIDIA's; for other architectures use --show asm")
    request = {"targets": targets, "kernels": given.kernel, "show": given.show}
    status, found = 0, set()
    for experiment in _experiments(given):
        entries, failure = _inspect(experiment, request)
        for entry in entries:
            found.add(entry["kernel"])
            status = max(status, entry.get("exit_code", 0))
        if given.json:
            context = {
                "benchmark": experiment.benchmark.name,
                "input": experiment.input,
                "settings": experiment.settings,
            }
            for entry in entries:
                print(json.dumps({"format": FORMAT, **context, **entry}))
        else:
            print(*_text(experiment, targets, entries), sep="\n", flush=True)
        if failure:
            print(f"kernelfold: error: {_title(experiment)}: {failure}", file=sys.stderr)
            status = max(status, 1)
    missing = [name for name in given.kernel if name not in found]
    if missing and not status:
        raise UsageError(f"-k: no kernel named {missing[0]!r} was launched; leave out -k to see which are")
    if not found and not status:
        raise KernelfoldError("no kernel was launched")
    return status


def _target(arch: str) -> Target:
    machine = "nvidia" if arch.startswith("sm") else "amd" if arch.startswith("gfx") else arch
    if machine == arch and arch != "cpu":
        raise UsageError(f"--arch: {arch!r} is not an architecture; write it like sm_90, gfx90a or cpu")
    return backends.compiler_for(Target(machine, arch)).target


def _experiments(given: argparse.Namespace) -> list[Experiment]:
    """Return one for each input and setting. The switches are the user's own, from the environment."""
    config = scripts.configuration(given)
    names = given.bench or [name for name, benchmark in config.benchmarks.items() if benchmark.is_python]
    for benchmark in map(config.benchmarks.get, names or config.benchmarks):
        if benchmark and not benchmark.is_python:
            raise UsageError(
                f"{config.path}: {benchmark.name} is a command; inspect takes a `program` or a `script`"
            )
    request = Request("cpu", (JIT.name,), benchmarks=tuple(names), inputs=tuple(given.input), baseline=False)
    experiments = {
        _title(experiment): experiment
        for comparison in Plan(config, request).comparisons()
        for experiment in comparison.experiments
    }
    if not experiments:
        raise UsageError(
            f"{config.path} excludes these inputs on the CPU, where they would run; choose others with -i"
        )
    return list(experiments.values())


def _title(experiment: Experiment) -> str:
    settings = [f"{name}={value}" for name, value in experiment.settings.items()]
    return ", ".join([experiment.benchmark.name, f"input {experiment.input}", *settings])


def _inspect(experiment: Experiment, request: dict[str, Any]) -> tuple[list[dict[str, Any]], str | None]:
    """Return what was compiled before the program ended, and why it failed if it did."""
    benchmark = experiment.benchmark
    invocation = experiment.invocation("cpu")
    assert invocation
    python, *program = experiment.command(invocation)
    env = host.inherited_environment() | experiment.settings
    if benchmark.tuned:
        env[TUNED] = str(benchmark.tuned)
    env |= {
        variables.MACHINE: "cpu",
        variables.MODE: JIT.name,
        variables.VERIFY: "0",
        variables.STORED_CACHE: "0",
    }
    with tempfile.NamedTemporaryFile("r", prefix="kernelfold-") as output:
        asked = json.dumps({**request, "output": output.name})
        command = [python, "-P", "-m", "kernelfold.runtime.hooks.inspector", asked, *program]
        done = run_tool(command, env, invocation.cwd, timeout=None)
        entries = [json.loads(line) for line in output if line.endswith("\n")]
    last_lines = done.stderr.strip().splitlines()[-12:]
    failure = "\n  ".join([f"the run on the CPU ended with code {done.returncode}", *last_lines])
    return entries, failure if done.returncode else None


def _text(experiment: Experiment, targets: list[Target], entries: list[dict[str, Any]]) -> Iterator[str]:
    for target in targets:
        own = [entry for entry in entries if Target(*entry["target"]) == target]
        unlinked = next(
            (entry["generic"]["unlinked"] for entry in own if "unlinked" in entry.get("generic", {})), ""
        )
        yield f"{_title(experiment)}: compiled for {target.arch}{' (unlinked)' if unlinked else ''}"
        if unlinked:
            yield f"Math functions are calls here, so registers and instructions will differ: {unlinked}."
        yield ""
        errors = set()
        for entry in own:
            if "error" not in entry:
                yield from _table(entry)
            elif entry["error"] not in errors:
                errors.add(entry["error"])
                verdict = "failed" if entry["exit_code"] else "refused"
                yield f"{entry['kernel']}\n  {verdict}: {entry['error']}\n"


def _table(entry: dict[str, Any]) -> Iterator[str]:
    grid, block = ("x".join(map(str, entry[name])) for name in ("grid", "block"))
    folded = " ".join(f"{name}={value}" for name, value in entry["folded"].items())
    yield f"{entry['kernel']}  grid {grid}  block {block}  {folded}".rstrip()
    sides = [side for side in _SIDES if side in entry]
    generic, specialised = entry["generic"], entry["specialised"]
    rows: list[tuple[str, ...]] = []
    for name, label in _METRICS.items():
        *_, before, after = values = [entry[side][name] for side in sides]
        change = f"{after / before - 1:+.0%}" if before and after is not None and after != before else ""
        rows.append((label, *("-" if value is None else str(value) for value in values), change))
    if "path" in generic:
        rows.append(("path", generic["path"], specialised["path"], ""))
    yield from plain_lines(
        Table("", ["", *(_SIDES[side] for side in sides), "change"], list(map(cells, rows)), labels=1)
    )
    if "stock_error" in entry:
        yield f"  stock Numba cannot compile it: {entry['stock_error']}"
    if "why" in specialised:
        yield f"  why: {specialised['why']}"
    reasons = generic["reasons"] | specialised["reasons"]
    for why in dict.fromkeys(reasons.values()):
        yield f"  {', '.join(_METRICS[name] for name in reasons if reasons[name] == why)}: {why}"
    for side in sides:
        if "code" in entry[side]:
            yield f"\n---- {entry['kernel']}, {_SIDES[side]} ----\n{entry[side]['code'].strip()}"
    yield ""
