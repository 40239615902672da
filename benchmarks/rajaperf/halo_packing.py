"""HALO_PACKING: gather three fields' borders for 26 neighbours, and scatter them into the halo.

The grid is its own neighbour on every side, so the halo becomes periodic. A repetition is 156 small launches.
"""

import itertools

import numpy as np
from harness import WORD, check, edge, grid, options, uniform

import kernelfold as kf
from kernelfold import cuda

FIELDS = 3
#: For a neighbour on each side along an axis: the layer that is sent there, and the halo in which it arrives.
SENT = {-1: slice(1, 2), 0: slice(1, -1), 1: slice(-2, -1)}
RECEIVED = {-1: slice(-1, None), 0: slice(1, -1), 1: slice(0, 1)}


@kf.jit(specialize=("count",))
def pack(buffer, field, places, count):
    i = cuda.grid(1)
    if i < count:
        buffer[i] = field[places[i]]


@kf.jit(specialize=("count",))
def unpack(field, buffer, places, count):
    i = cuda.grid(1)
    if i < count:
        field[places[i]] = buffer[i]


def main(size: int, reps: int) -> None:
    side = edge(size, 3) + 2
    (fields,) = uniform((FIELDS, side, side, side))
    on_device = [kf.to_device(field.ravel()) for field in fields]
    numbers = np.arange(side**3).reshape(side, side, side)
    messages = []
    for way in filter(any, itertools.product((-1, 0, 1), repeat=3)):
        sent, received = (
            kf.to_device(numbers[tuple(map(layers.get, way))].ravel()) for layers in (SENT, RECEIVED)
        )
        messages += [(field, kf.device_array(sent.size, np.float64), sent, received) for field in on_device]

    for _ in range(reps):
        for field, buffer, sent, _ in messages:
            pack[grid(sent.size)](buffer, field, sent, sent.size)
        for field, buffer, _, received in messages:
            unpack[grid(received.size)](field, buffer, received, received.size)
    for kernel in (pack, unpack):
        kf.work(kernel, flops=0, bytes=reps * WORD * 3 * FIELDS * (side**3 - (side - 2) ** 3))
    result = np.array([field.copy_to_host() for field in on_device]).reshape(fields.shape)
    halos = [(0, 0), (1, 1), (1, 1), (1, 1)]
    check({"fields": result}, lambda: [np.pad(fields[:, 1:-1, 1:-1, 1:-1], halos, mode="wrap")])


if __name__ == "__main__":
    main(*options(__doc__, reps=200))
