"""LULESH: Lagrangian shock hydrodynamics of a Sedov blast (Hornung, Keasler, Gokhale, LLNL-TR-490254).

A cycle is twelve launches. There is one material region: the original's eleven repeat the equation of state
to add cost, and do not change the result.

Every field must agree with the reference to 1e-9 after the first 250 cycles, and after the last, repeated
from the state before it. The final energy must be symmetric in x and y. The tests hold it against LULESH
2.0's, whose origin energy for -s 30 is 2.025074785072e5, after 932 cycles.
"""

import argparse
import math
from dataclasses import replace

import numpy as np
import reference
from problem import FIELDS, State, initial_state
from simulation import Simulation

import kernelfold as kf

#: The reference follows a run from its start for this many cycles. Of a longer run it repeats the last too.
REFERENCE_CYCLES = 250

#: Corners are numbered in 32 bits.
MAX_EDGE = 640


def compare(actual: State, expected: State) -> None:
    when = f"after cycle {actual.clock.cycle}"
    kf.verify(f"cycles {when}", actual.clock.cycle, expected.clock.cycle, rtol=0, atol=0)
    kf.verify(f"time {when}", actual.clock.time, expected.clock.time, rtol=1e-9, atol=0)
    for field in FIELDS:
        power = 2 if field == "sound_speed" else 1  # a root, which near 0 would magnify rounding errors
        found, wanted = (getattr(state, field) ** power for state in (actual, expected))
        kf.verify(f"{field} {when}", found, wanted, rtol=1e-9, atol=1e-9 * float(np.abs(wanted).max()))


def run(edge: int, cycles: float) -> State:
    simulation = Simulation(initial_state(edge))
    clock = simulation.clock
    while not clock.finished(min(cycles, REFERENCE_CYCLES)):
        simulation.cycle()
    if kf.verifying():
        compare(simulation.state(), reference.advance(initial_state(edge), min(cycles, REFERENCE_CYCLES)))

    while not clock.finished(cycles):
        (ahead := replace(clock)).tick()
        before = simulation.state() if ahead.finished(cycles) and kf.verifying() else None
        simulation.cycle()
        if before:
            kf.note(f"the reference covers the first {REFERENCE_CYCLES} cycles and the last")
            compare(simulation.state(), reference.advance(before, cycles))
    simulation.declare_work()
    return simulation.state()


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="lulesh", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("-s", dest="edge", type=int, required=True, help="elements along an edge of the cube")
    parser.add_argument("-i", dest="cycles", type=int, default=math.inf, help="stop here, if t < 0.01 still")
    args = parser.parse_args()
    if not 1 <= args.edge <= MAX_EDGE or args.cycles < 1:
        parser.error(f"-s must be between 1 and {MAX_EDGE}, and -i at least 1")

    end = run(args.edge, args.cycles)
    kf.check("cycles", end.clock.cycle, rtol=0)
    kf.check("time", end.clock.time)
    kf.check("origin energy", float(end.energy[0, 0, 0]))
    kf.check("total energy", float(end.energy.sum()))
    if kf.verifying():
        plane = end.energy[0]
        kf.verify("symmetry of energy in x and y", plane, plane.T, rtol=1e-9, atol=1e-12 * plane.max())


if __name__ == "__main__":
    main()
