"""The kernels of by_the_manual.py three ways: as written, remapped, and with their axes swapped by hand.

    python perf/remap.py counts                        sectors and instructions on sm_90; needs no GPU
    python perf/remap.py times [--small] [--csv FILE]  kernel times on this machine

The remap is the first that kernelfold proposes for a card, and the twin is launched in the same block.
Each is generic, or has its shapes and its launch's sizes folded. `counts` follows the threads of some warps
through the machine code, and a count is not a time. `times` has the three take turns from a flushed cache,
and their outputs must have the same bits.
"""

import argparse
import csv
import functools
import inspect
import itertools
import re
import statistics
import struct
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from yardstick import sass

import kernelfold as kf
from kernelfold import backends, environment, variables
from kernelfold.backends.base import Launch
from kernelfold.compiler.abi import H100, MOST_THREADS, shape_slots
from kernelfold.compiler.remap import strides
from kernelfold.compiler.remap.proposals import proposed
from kernelfold.compiler.remap.rewrite import remappable
from kernelfold.compiler.roles import Folding, Target
from kernelfold.compiler.tiling import Tiling, with_sizes
from kernelfold.measure.turns import take_turns
from kernelfold.outputs.arrays import Agreement
from kernelfold.runtime import session
from kernelfold.runtime.argument_types import type_of
from kernelfold.runtime.folding import slot_bits
from kernelfold.runtime.policy import GenericPolicy
from kernelfold.runtime.replay.accesses import Accesses
from kernelfold.runtime.replay.replayer import Replayer, tell_listeners

WAYS = ("as written", "remapped", "by hand")
SMALL, LARGE = 300, 4000
BLOCKS_FOLLOWED = 3
SECONDS_PER_KERNEL = 0.3


def swapped_by_hand(kernel):
    """Make the edit that `profile` advises."""
    source = inspect.getsource(kernel.py_func)
    source = re.sub(r"\w(, \w)+(?= = cuda.grid)", lambda names: ", ".join(names[0].split(", ")[::-1]), source)
    source = re.sub(r"(?<=Idx\.|Dim\.)[xy]", lambda axis: "yx"[axis[0] == "y"], source)
    scope = dict(kernel.py_func.__globals__)
    exec(source, scope)
    return scope[kernel.__name__]


def padded(sizes):
    return (*sizes, 1, 1)[:3]


def cases(compiler, size):
    """Yield a label, the kernel as written, its arguments, and each way's binary and launch."""
    import by_the_manual

    for kernel, shape, block, arguments in by_the_manual.launches(size, kf.cuda.to_device):
        signature = tuple(map(type_of, arguments))
        own, twin = (
            GenericPolicy(each._frontend, signature, compiler, session.current())
            for each in (kernel, swapped_by_hand(kernel))
        )
        launch = Launch(padded(by_the_manual.grid_for(shape, block)), padded(block), 0, 0)
        packed = own.binder.packed(arguments)
        patterns = strides.patterns(
            remappable(own.unit()), struct.unpack(own.binder.slots, packed), *launch[:2]
        )
        remap = proposed(patterns, launch.grid, launch.block, H100, 1, MOST_THREADS)[0]
        by_hand = Launch(by_the_manual.grid_for(padded(shape[::-1]), remap.block), remap.block, 0, 0)
        bits = slot_bits(own.binder.slots, packed)
        shapes = tuple((slot, bits[slot]) for slot in shape_slots(own.binder.parameters))
        tiling = Tiling.of(remap, launch.grid, launch.block)
        for is_folded in (False, True):
            ways = []
            for policy, made, how in ((own, launch, None), (own, launch, tiling), (twin, by_hand, None)):
                folding = policy.switches.folding(shapes, made.grid, made.block) if is_folded else Folding()
                launch_class = compiler.classify(made.block, disjoint=True)
                ways.append((policy.pipeline.specialized(launch_class, folding._replace(tiling=how)), made))
            yield (
                f"{kernel.__name__}:{remap}, {'folded' if is_folded else 'generic'}",
                kernel,
                arguments,
                ways,
            )


class Lane(sass.Thread):
    """Notes the sector of each request. Lanes in lockstep make their n-th pass of an instruction together."""

    def __init__(self, requests, *arguments):
        super().__init__(*arguments, read=self.note)
        self.requests, self.passes = requests, Counter()

    def access(self, opcode, modifiers, operands):
        self.instruction = id(operands)
        super().access(opcode, modifiers, operands)

    def note(self, address, size):
        self.passes[self.instruction] += 1
        self.requests[self.instruction, self.passes[self.instruction]].add(address // 32)
        return bytes(size)


def follow(binary, launch, packed):
    """Return the sectors of a request and the instructions of a thread, in blocks away from the edges."""
    from kernelfold.backends.nvidia import toolkit

    if binary.tiling:
        launch, packed = launch.tiled(binary.tiling), with_sizes(packed, launch.grid, launch.block)
    listing, sectors, executed = toolkit.disassemble(binary.code.data), [], []
    warps = int(np.prod(launch.block)) // 32
    for step, warp in itertools.product(range(BLOCKS_FOLLOWED), range(warps)):
        place, requests = [min(size // 3 + step, max(size - 2, 0)) for size in launch.grid], defaultdict(set)
        for lane in range(32):
            thread = list(map(int, np.unravel_index(32 * warp + lane, launch.block, order="F")))
            walk = Lane(requests, listing, packed, launch.grid, launch.block, place, thread)
            if walk.run().stored:
                executed.append(walk.counts["executed"])
        sectors += map(len, requests.values())
    return statistics.mean(sectors), statistics.mean(executed)


def line(label, cells):
    print(f"{label:<32}{''.join(f'{cell:>12}' for cell in cells)}", flush=True)


def counts():
    line("", [f"{'sectors a request':>48}", f"{'executed instructions':>48}"])
    line("", [*WAYS, "over hand"] * 2)
    for label, kernel, arguments, ways in cases(backends.compiler_for(Target("nvidia", "sm_90")), SMALL):
        packed = kernel._overload(arguments).binder.packed(arguments)
        sectors, executed = zip(*(follow(binary, launch, packed) for binary, launch in ways), strict=True)
        cells = [f"{each:.2f}" for each in (*sectors, sectors[1] / sectors[2])]
        line(label, [*cells, *(f"{each:.0f}" for each in executed), f"{executed[1] / executed[2]:.2f}"])
    return 0


def times(size, path):
    device, rows = session.current().device, []
    print(f"Kernel times on {device.name}, in µs")
    line("", [*WAYS, "gain", "over hand", "output"])
    for label, kernel, arguments, ways in cases(device.compiler, size):
        overload = kernel._overload(arguments)
        replayer = Replayer.of(overload, Accesses([overload.pipeline]), ways[0][1], arguments)

        def run(program, made, replay, packed):
            program(replay.resized(made.grid, made.block), packed)

        first, *others = programs = [
            functools.partial(run, device.load(binary, tell_listeners), made) for binary, made in ways
        ]
        agreement = max(replayer.compare(first, program) for program in others)
        timers = [functools.partial(replayer.seconds, program, is_cold=True) for program in programs]
        medians = [1e6 * statistics.median(each) for each in take_turns(timers, SECONDS_PER_KERNEL)]
        ratios = medians[0] / medians[1], medians[1] / medians[2]
        output = "same" if agreement is Agreement.SAME_BITS else agreement.name
        line(label, [*(f"{each:.1f}" for each in medians), *(f"{each:.2f}" for each in ratios), output])
        rows.append([device.name, label, *medians, output])
    if path:
        with open(path, "w", newline="") as file:
            csv.writer(file).writerows([["device", "kernel", *WAYS, "output"], *rows])
    return int(any(row[-1] != "same" for row in rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=("counts", "times"))
    parser.add_argument("--small", action="store_true", help="small inputs, for a rehearsal")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also write the times here")
    args = parser.parse_args()
    if args.kind == "counts":
        environment.export(variables.MACHINE, "cpu")
    kf.install(mode="jit")
    return counts() if args.kind == "counts" else times(SMALL if args.small else LARGE, args.csv)


if __name__ == "__main__":
    sys.exit(main())
