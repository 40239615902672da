"""The host's side: the mesh's tables, the arrays on the device, and the launches of one cycle."""

import math
from dataclasses import replace

import kernels
import numpy as np
from problem import FIELDS, HOURGLASS, State, element_mass, node_masses

import kernelfold as kf

FAULTS = {
    kernels.BAD_VOLUME: "an element has turned inside out",
    kernels.BAD_VISCOSITY: f"an element's viscosity is above {kernels.MAX_VISCOSITY:g}",
}


def connect(edge: int, padded: int) -> tuple[np.ndarray, ...]:
    """Tables of each element's nodes, each node's corners, each element's neighbours, and the nodes
    on the symmetry planes. An entry is -1 where the mesh ends; across a symmetry plane an element is its
    own neighbour."""
    node_ids = np.arange((edge + 1) ** 3, dtype=np.int32).reshape((edge + 1,) * 3)
    element_ids = np.arange(edge**3, dtype=np.int32).reshape((edge,) * 3)
    nodes, corners = np.zeros((8, padded), np.int32), np.full((8, *node_ids.shape), -1, np.int32)
    for corner, (k, j, i) in enumerate(np.ndindex(2, 2, 2)):
        nodes[corner, : edge**3] = node_ids[k : k + edge, j : j + edge, i : i + edge].ravel()
        corners[corner, k : k + edge, j : j + edge, i : i + edge] = corner * padded + element_ids

    framed = np.pad(np.pad(element_ids, (1, 0), mode="edge"), (0, 1), constant_values=-1)
    xyz = (2, 1, 0)
    neighbours = [[np.roll(framed, by, axis)[1:-1, 1:-1, 1:-1].ravel() for by in (1, -1)] for axis in xyz]
    planes = [node_ids.take(0, axis).ravel() for axis in xyz]
    return nodes.ravel(), corners.reshape(8, -1), np.array(neighbours), np.array(planes)


def blocks(items: int, block: int) -> tuple[int, int]:
    return math.ceil(items / block), block


class Simulation:
    def __init__(self, start: State) -> None:
        self.clock = replace(start.clock)
        self.edge = edge = len(start.energy)
        self.elements, self.node_count = elements, nodes = edge**3, (edge + 1) ** 3
        self.padded = 32 * math.ceil(elements / 32)  # so that each corner's row starts on a warp's boundary
        self.limit_blocks = min(math.ceil(elements / kernels.LIMIT_BLOCK), kernels.FINAL_BLOCK)

        self.nodes, self.corners, self.neighbours, self.planes = map(kf.to_device, connect(edge, self.padded))
        self.mass = kf.to_device(np.full(elements, element_mass(edge)))
        self.node_mass = kf.to_device(node_masses(edge).ravel())
        self.position, self.velocity = (kf.to_device(getattr(start, f).reshape(3, -1)) for f in FIELDS[:2])
        self.energy, self.pressure, self.viscosity, self.sound_speed, self.volume = (
            kf.to_device(getattr(start, field).ravel()) for field in FIELDS[2:]
        )

        def scratch(count: int, *shape: int) -> list:
            return [kf.device_array(shape, np.float64) for _ in range(count)]

        self.corner_forces = kf.device_array((3, 8 * self.padded), np.float64)
        self.force, self.acceleration = scratch(2, 3, nodes)
        self.gradients, self.widths = scratch(2, 3, elements)
        self.new_volume, self.length, self.dilation, self.linear, self.quadratic = scratch(5, elements)
        self.limits = kf.device_array((2, self.limit_blocks), np.float64)
        self.least = kf.device_array(2, np.float64)
        self.fault = kf.to_device(np.zeros(1, np.int32))

    def cycle(self) -> None:
        dt = self.clock.tick()
        if not dt > 0:
            kf.verify("the time step is positive", False, True)
        grid = blocks(self.elements, 64)
        counts = self.elements, self.padded, math.prod(grid)
        per_node, per_element = blocks(self.node_count, 128), blocks(self.elements, 128)
        mesh = self.position, self.velocity, self.nodes, self.mass
        gas = self.pressure, self.viscosity, self.sound_speed
        terms, along_axes = (self.linear, self.quadratic), (self.gradients, self.widths)

        kernels.element_forces[grid](self.corner_forces, *mesh, *gas, HOURGLASS, *counts)
        kernels.node_forces[blocks(self.node_count, 64)](self.force, self.corner_forces, self.corners)
        kernels.accelerate[per_node](self.acceleration, self.force, self.node_mass)
        for axis in range(3):
            kernels.hold_symmetry[blocks((self.edge + 1) ** 2, 128)](self.acceleration, self.planes, axis)
        kernels.move_nodes[per_node](self.position, self.velocity, self.acceleration, dt)
        kernels.kinematics[grid](
            self.new_volume, self.length, self.dilation, *along_axes, self.fault, *mesh, dt, *counts
        )
        kernels.viscosity_terms[per_element](
            *terms, self.fault, *along_axes, self.neighbours, self.new_volume, self.dilation, self.viscosity
        )
        kernels.equation_of_state[per_element](self.energy, *gas, self.volume, self.new_volume, *terms)
        kernels.block_limits[self.limit_blocks, kernels.LIMIT_BLOCK](
            self.limits, self.length, self.dilation, self.sound_speed
        )
        kernels.final_limits[2, kernels.FINAL_BLOCK](self.least, self.limits)

        self.clock.courant_limit, self.clock.volume_limit = self.least.copy_to_host().tolist()
        if fault := int(self.fault.copy_to_host()[0]):
            raise SystemExit(f"lulesh: in cycle {self.clock.cycle}, {FAULTS[fault]}")

    def state(self) -> State:
        shapes = 2 * [(3, *(self.edge + 1,) * 3)] + 5 * [(self.edge,) * 3]
        arrays = (getattr(self, field).copy_to_host() for field in FIELDS)
        return State(replace(self.clock), *map(np.reshape, arrays, shapes))

    def declare_work(self) -> None:
        """Distinct operations, with every branch taken; bytes with each value moved once."""
        elements, nodes, cycles = self.elements, self.node_count, self.clock.cycle
        mesh = 48 * nodes + 40 * elements
        for kernel, flops, traffic in (
            (kernels.element_forces, 1220 * elements, mesh + 216 * elements),
            (kernels.node_forces, 24 * elements, 56 * nodes + 192 * elements),
            (kernels.accelerate, 3 * nodes, 56 * nodes),
            (kernels.hold_symmetry, 0, 36 * (self.edge + 1) ** 2),
            (kernels.move_nodes, 12 * nodes, 120 * nodes),
            (kernels.kinematics, 450 * elements, mesh + 72 * elements),
            (kernels.viscosity_terms, 56 * elements, 112 * elements),
            (kernels.equation_of_state, 45 * elements, 104 * elements),
            (kernels.block_limits, 9 * elements, 24 * elements + 16 * self.limit_blocks),
            (kernels.final_limits, 0, 16 * self.limit_blocks + 16),
        ):
            kf.work(kernel, flops=cycles * flops, bytes=cycles * traffic)
