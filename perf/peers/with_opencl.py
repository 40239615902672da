"""An OpenCL runtime for the CPU, through PyOpenCL, with the kernels of kernels.cl."""

import functools
import os
import re
import warnings
from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array
from worker import Unavailable, Version, folds

warnings.simplefilter("ignore", cl.CompilerWarning)

#: Lets a sum be reordered and a multiply fuse with an add, as on a GPU; infinities keep their meaning.
REORDER = "-cl-unsafe-math-optimizations"
SOURCE = Path(__file__).with_name("kernels.cl").read_text()


@functools.cache
def context():
    """Intel's runtime frees a context to which only a queue refers, so it is kept here."""
    wanted = os.environ["PEER_PLATFORM"]
    try:
        platforms = [platform for platform in cl.get_platforms() if wanted in platform.name]
    except cl.Error:
        platforms = []
    if not platforms:
        raise Unavailable(f"OpenCL has no platform called {wanted}")
    return cl.Context(platforms[0].get_devices(cl.device_type.CPU)[:1])


@functools.cache
def queue():
    return cl.CommandQueue(context())


def describe():
    device = queue().device
    return f"{device.platform.name} {device.driver_version}"


def with_constants(kernel_name, group, arguments):
    """The source, in which this kernel starts by giving each number among its arguments its value."""
    head = re.search(rf"kernel void {kernel_name}\((.*?)\) \{{", SOURCE, re.DOTALL)
    names = [re.findall(r"\w+", parameter)[-1] for parameter in head[1].split(",")]
    assignments = [
        f"{name} = {float(value).hex() if value.dtype.kind == 'f' else value};"
        for name, value in zip(names, arguments, strict=True)
        if isinstance(value, np.generic)
    ]
    size = f"__attribute__((reqd_work_group_size{(*group, 1, 1)[:3]})) " if group else ""
    return SOURCE.replace(head[0], size + head[0] + " ".join(assignments))


def upload(array):
    return cl.array.to_device(queue(), np.ascontiguousarray(array))


def version(name, launches, output):
    """A launch is the build's options, a kernel's name, the global and local sizes, and the arguments."""
    ready = []
    for options, kernel_name, size, group, arguments in launches:
        source = with_constants(kernel_name, group, arguments) if folds() else SOURCE
        kernel = cl.Kernel(cl.Program(context(), source).build(options), kernel_name)
        kernel.set_args(*(value.data if isinstance(value, cl.array.Array) else value for value in arguments))
        ready.append((kernel, size, group, arguments))  # OpenCL does not keep the arguments alive

    def run():
        for kernel, size, group, _ in ready:
            cl.enqueue_nd_range_kernel(queue(), kernel, size, group)
        queue().finish()

    return Version(name, run, output)


def adam(state, hyper, steps):
    rows = [upload(row) for row in state]
    bias = 1 / (1 - np.array(hyper[:2], np.float64) ** np.arange(1, steps + 1)[:, np.newaxis])
    arguments = (*rows, *hyper, np.int32(steps), upload(bias.astype(np.float32)))
    launch = ("-cl-fast-relaxed-math", "adam", state.shape[1:], (256,), arguments)
    yield version("corrections in a table", [launch], lambda: np.array([row.get() for row in rows[:3]]))


def fir(x, c, n):
    for name, options in (("strict", ""), ("reordered", REORDER)):
        out = upload(np.zeros(n))
        launch = (options, "fir", (n,), None, (out, upload(x), upload(c), np.int32(c.size)))
        yield version(name, [launch], out.get)


def feynman_kac(n, paths, seed, walk):
    out = upload(np.zeros((n, 2 * n - 1)))
    arguments = (out, np.int32(n), np.int32(paths), np.int64(seed), *map(np.float64, walk))
    launch = (REORDER, "feynman_kac", (2 * n - 1, n), (2 * n - 1, 1), arguments)
    yield version("a group for each row", [launch], out.get)


def jacobi_2d(a, b, steps):
    n = len(a)
    for name, group in (("the runtime's groups", None), ("a group for each row", (n - 2, 1))):
        first, second = upload(a), upload(b)
        sweeps = [
            ("", "jacobi_2d", (n - 2, n - 2), group, (new, old, np.int64(n)))
            for new, old in ((second, first), (first, second))
        ]
        yield version(name, steps * sweeps, first.get)


def softmax(x):
    for group in (1, 256):
        out = upload(np.zeros_like(x))
        arguments = (out, upload(x), np.int32(x.shape[1]))
        launch = (f"{REORDER} -DGROUP={group}", "softmax", (len(x) * group,), (group,), arguments)
        yield version(f"groups of {group}", [launch], out.get)


def reduction(x, groups=64):
    for group in (1, 256):
        options, sums, total = f"{REORDER} -DGROUP={group}", upload(np.zeros(groups)), upload(np.zeros(1))
        launches = [
            (options, "reduction", (groups * group,), (group,), (sums, upload(x), np.int64(x.size))),
            (options, "reduction", (group,), (group,), (total, sums, np.int64(groups))),
        ]
        yield version(f"groups of {group}", launches, total.get)


def matmul(a, b):
    n = len(a)
    for name, kernel, size, group in (
        ("tiles in local memory", "matmul", (n, n), (16, 16)),
        ("a tile for each work-item", "matmul_private", (n // 16, n // 16), (1, 1)),
    ):
        c = upload(np.zeros_like(a))
        yield version(name, [("", kernel, size, group, (c, upload(a), upload(b), np.int64(n)))], c.get)


def item_for_each_row(kernel_name, out, *inputs, size=None):
    """Python's integers are passed as longs."""
    arguments = [upload(each) if isinstance(each, np.ndarray) else np.array(each)[()] for each in inputs]
    for name, options in (("strict", ""), ("reordered", REORDER)):
        own = upload(out)
        yield version(name, [(options, kernel_name, size or out.shape[:1], None, (own, *arguments))], own.get)


def sparse_product(starts, columns, values, x):
    yield from item_for_each_row("sparse_product", np.zeros_like(x), starts, columns, values, x)


def lennard_jones(places, neighbours, counts, cutoff):
    inputs = places, neighbours, counts, cutoff, neighbours.shape[1]
    yield from item_for_each_row("lennard_jones", np.zeros_like(places), *inputs)


def nearest_centre(points, centres):
    yield from item_for_each_row(
        "nearest_centre", np.zeros(len(points), np.int32), points, centres, *centres.shape
    )


def shallow_water(q, ratio, gravity):
    n = len(q)
    yield from item_for_each_row("shallow_water", np.zeros_like(q), q, ratio, gravity, n, size=(n - 2, n - 2))


def standardise(x):
    yield from item_for_each_row("standardise", np.zeros_like(x), x, x.shape[1])


def push_particles(particles, field, dt):
    yield from item_for_each_row(
        "push_particles", np.zeros_like(particles), particles, field, dt, field.shape[1]
    )


def black_scholes(options, market):
    for name, flags in (("strict", ""), ("reordered", REORDER)):
        calls = upload(np.zeros_like(options[0]))
        launch = (flags, "black_scholes", options.shape[1:], None, (calls, *map(upload, options), *market))
        yield version(name, [launch], calls.get)


def row_scan(x):
    for group in (1, 256):
        out = upload(np.zeros_like(x))
        arguments = (out, upload(x), np.int32(x.shape[1]))
        launch = (f"-DGROUP={group}", "row_scan", (len(x) * group,), (group,), arguments)
        yield version(f"groups of {group}", [launch], out.get)


def face_normals(vertices, triangles):
    yield from item_for_each_row("face_normals", np.zeros(triangles.shape, np.float32), vertices, triangles)


def tridiagonal(diagonal, right, beside):
    inputs = np.zeros_like(right), diagonal, right, beside, right.shape[1]
    yield from item_for_each_row("tridiagonal", np.zeros_like(right), *inputs)


def colour_filter(image, weights):
    n = len(image) - len(weights) + 1
    out, inputs = np.zeros((n, n, 3), np.float32), (image, weights, n, len(weights), 3)
    yield from item_for_each_row("colour_filter", out, *inputs, size=(n, n))
