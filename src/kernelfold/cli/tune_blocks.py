"""`kernelfold tune SCRIPT`, where the script has no parameters: search each kernel's block."""

import argparse
import math
import shlex
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from kernelfold import stopping
from kernelfold.advice.advisor import why_untried
from kernelfold.advice.blocks import BlockSearch, write_samples
from kernelfold.advice.observe import Observation, ObservedKernel, observe
from kernelfold.advice.search import Names
from kernelfold.advice.wording import ending
from kernelfold.advice.workbench import Compilers, Workbench
from kernelfold.cli import scripts
from kernelfold.cli.progress import Progress
from kernelfold.errors import KernelfoldError, UsageError
from kernelfold.files import safe_name
from kernelfold.protocol.remap import Remaps, parse_remaps, spell_remaps
from kernelfold.protocol.specialize import (
    SHAPES,
    SIZE_WORDS,
    WITHOUT_SIZES,
    Specialize,
    parse_specialize,
    parsed,
)
from kernelfold.protocol.stand_ins import as_options, caveat_sentence
from kernelfold.results.store import new_sweep_id
from kernelfold.runtime.folding import LAUNCH_SIZES
from kernelfold.text import suggest

#: These belong to a search of parameters.
_OTHER_OPTIONS = {"args": "-a", "exemode": "-x", "reps": "-r", "list": "--list", "resume": "--resume"}
_NO_LIMIT = 1e6


def main(args: argparse.Namespace) -> int:
    script, start = args.script, time.monotonic()
    for name in filter(vars(args).get, _OTHER_OPTIONS):
        raise UsageError(
            f"{script.name} has no parameters, so only its kernels' blocks are searched, and "
            f"{_OTHER_OPTIONS[name]} does not apply; leave it out, or give --parameter"
        )
    specialize = parsed(parse_specialize, args.specialize, "--specialize")
    orders = parsed(parse_remaps, args.remap, "--remap")
    scripts.require_writable(script, {"--results-dir": args.results_dir / "samples.csv"})
    scripts.settle_environment(args, args.machine)
    budget, progress = min(args.budget or _NO_LIMIT, _NO_LIMIT), Progress()
    with tempfile.TemporaryDirectory(prefix="kernelfold-", ignore_cleanup_errors=True) as folder:
        progress.keep(f"running {script.name}")
        observation = observe(script, Path(folder), min(args.timeout or math.inf, budget / 2))
        if how := ending(observation):
            progress.print("", f"{script.name} {how}.")
        elif not observation.kernels:
            raise UsageError(
                f"{script.name} has nothing to tune: it launched no kernel, and calls no kf.parameter"
            )
        interrupt = observation.ending.interrupt
        if not observation.ending.failure and not interrupt:
            _require_kernels(observation, [*specialize, *orders])
        searches: list[BlockSearch] = []
        try:
            for search in (
                () if interrupt else _searches(observation, specialize, orders, start + budget, progress)
            ):
                searches.append(search)
                progress.print("", *search.lines())
        except KeyboardInterrupt as later:
            interrupt = later
    progress.print(*_closing(args, observation, searches))
    return stopping.exit_code(interrupt) if interrupt else int(bool(observation.ending.failure))


def _require_kernels(observation: Observation, named: list[str]) -> None:
    known = [name for kernel in observation.kernels for name in kernel.usages[0].names]
    for name in (each for each in named if each not in known):
        shortest = [kernel.name for kernel in observation.kernels]
        raise UsageError(f"the script launched no kernel {name!r}; {suggest(name, shortest)}")


def _searches(
    observation: Observation, specialize: Specialize, orders: Remaps, deadline: float, progress: Progress
) -> Iterator[BlockSearch]:
    searches = [BlockSearch(kernel, _folded(kernel, specialize)) for kernel in observation.kernels]
    with Compilers() as compilers:
        for search in searches:
            kernel = search.kernel
            order = [orders[name].axes for name in kernel.usages[0].names if name in orders]
            search.untried = kernel.obstacle if order else observation.reason_to_skip(kernel)
            try:
                if not search.untried:
                    with Workbench(kernel, compilers, deadline) as bench:
                        search.run(bench, order[-1] if order else None, progress.tell)
            except KernelfoldError as error:
                search.untried = why_untried(error)
            yield search


def _folded(kernel: ObservedKernel, specialize: Specialize) -> Names:
    """Return what `exec` would fold, given the same `--specialize`."""
    words = {word for name in kernel.usages[0].names for word in specialize.get(name, [])}
    arguments = [name for usage in kernel.usages for name in usage.arguments]
    for name in sorted(words.difference(arguments, SIZE_WORDS, [SHAPES])):
        raise UsageError(f"{kernel.name} has no argument {name!r} to specialize; {suggest(name, arguments)}")
    names = words.intersection(arguments) | (kernel.arrays if SHAPES in words else set())
    return frozenset(names.union(LAUNCH_SIZES if words and WITHOUT_SIZES not in words else ()))


def _closing(
    args: argparse.Namespace, observation: Observation, searches: list[BlockSearch]
) -> Iterator[str]:
    if observation.stand_ins:
        yield from ["", caveat_sentence(observation.stand_ins)]
    winners = {search.kernel.name: search.winner for search in searches if search.winner}
    if winners:
        options = [word for text in args.specialize for word in ("--specialize", text)]
        options += [word for text in spell_remaps(winners) for word in ("--remap", text)]
        options += as_options(observation.stand_ins)
        yield from [
            "",
            "To use them:",
            f"  {shlex.join(['kernelfold', 'exec', *options, *args.script.words])}",
        ]
    if timed := [search for search in searches if search.samples]:
        name = Path(args.script.name).stem
        path = args.results_dir / f"{observation.machine}-{safe_name(name)}-tuning-{new_sweep_id()}.csv"
        write_samples(path, name, observation.device, timed)
        yield from ["", f"samples: {path}"]
