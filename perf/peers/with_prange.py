"""Numba's parallel loops on the CPU. Sums may be reordered, as they are on a GPU."""

import ast
import functools
import inspect
import math

import numba
import numpy as np
from numba import njit, prange
from worker import Version, aligned, folds

ONE = np.float32(1)
MULTIPLIER, MODULUS, EDGE = 16807, 2**31 - 1, 1 - 1e-12

serial = njit(fastmath={"contract", "reassoc"}, error_model="numpy")
parallel = njit(parallel=True, fastmath={"contract", "reassoc"}, error_model="numpy")
parallel_fast = njit(parallel=True, fastmath=True, error_model="numpy")  # for adam, which asks for fast math


def describe():
    threads = numba.get_num_threads()  # starts the pool, which then has a name
    return f"Numba {numba.__version__}, {threads} threads of {numba.threading_layer()}"


def bind(function, *arguments):
    """A call of the function. If this peer folds, the numbers among the arguments become global constants."""
    if not folds():
        return functools.partial(function, *arguments)
    tree = ast.parse(inspect.getsource(function.py_func))
    signature = tree.body[0].args
    given = {parameter.arg: value for parameter, value in zip(signature.args, arguments, strict=True)}
    arrays = {name: value for name, value in given.items() if isinstance(value, np.ndarray)}
    signature.args = [parameter for parameter in signature.args if parameter.arg in arrays]
    scope = globals() | given
    exec(compile(tree, __file__, "exec"), scope)
    return functools.partial(scope[function.__name__], *arrays.values())


@parallel_fast
def adam_by_parameter(p, m, v, g, b1, b2, eps, grad_scale, step_size, decay, steps, n):
    for i in prange(n):
        gradient = g[i] / grad_scale
        parameter, mean, square = p[i], m[i], v[i]
        for t in range(1, steps + 1):
            mean = b1 * mean + (ONE - b1) * gradient
            square = b2 * square + (ONE - b2) * gradient * gradient
            mean_hat = mean / (ONE - b1 ** np.float32(t))
            square_hat = square / (ONE - b2 ** np.float32(t))
            parameter -= step_size * (mean_hat / math.sqrt(square_hat + eps) + decay * parameter)
        p[i], m[i], v[i] = parameter, mean, square


@parallel_fast
def adam_by_step(p, m, v, g, b1, b2, eps, grad_scale, step_size, decay, steps, n):
    for t in range(1, steps + 1):
        first, second = ONE - b1 ** np.float32(t), ONE - b2 ** np.float32(t)
        for i in prange(n):
            gradient = g[i] / grad_scale
            m[i] = b1 * m[i] + (ONE - b1) * gradient
            v[i] = b2 * v[i] + (ONE - b2) * gradient * gradient
            p[i] -= step_size * (m[i] / first / math.sqrt(v[i] / second + eps) + decay * p[i])


def adam(state, hyper, steps):
    def version(name, function):
        own = aligned(state)
        return Version(name, bind(function, *own, *hyper, steps, own.shape[1]), lambda: own[:3])

    yield version("steps innermost", adam_by_parameter)
    yield version("steps outermost", adam_by_step)


@parallel
def fir_loop(out, x, c, taps, n):
    for i in prange(n):
        total, window = 0.0, x[i:]  # in x[i + j], Numba would allow for a negative index
        for j in range(taps):
            total += c[j] * window[j]
        out[i] = total


@parallel
def fir_blocks(out, x, c, taps, n):
    for block in prange((n + 1023) // 1024):
        part = out[block * 1024 : (block + 1) * 1024]
        part[:] = 0
        for j in range(taps):
            tap, shifted = c[j], x[block * 1024 + j :]
            for i in range(part.size):
                part[i] += tap * shifted[i]


def fir(x, c, n):
    def version(name, function):
        source, out = aligned(x), aligned(np.zeros(n))
        return Version(name, bind(function, out, source, c, c.size, n), lambda: out)

    yield version("taps innermost", fir_loop)
    yield version("taps outermost in each block", fir_blocks)


@serial
def potential(x, y, a, b):
    return 2 * ((x / (a * a)) ** 2 + (y / (b * b)) ** 2) + 1 / (a * a) + 1 / (b * b)


@serial
def move(state, stride):
    state = state * MULTIPLIER % MODULUS
    if state / MODULUS >= 0.5:
        return 0.0, state
    state = state * MULTIPLIER % MODULUS
    return (-stride if state / MODULUS < 0.5 else stride), state


@parallel
def walk_all(estimates, n, paths, seed, a, b, h, stride):
    span = n - 1
    for row in prange(n):
        for column in range(2 * n - 1):
            p, q = 2 * np.int64(row) - span, column - span
            if p * p + q * q > span * span:
                continue
            state, total = seed, 0.0
            for _ in range(paths):
                x, y, weight, rho = a * p / span, b * q / span, 1.0, 0.0
                v_old = potential(x, y, a, b)
                while rho < EDGE:
                    dx, state = move(state, stride)
                    dy, state = move(state, stride)
                    x, y = x + dx, y + dy
                    v_new = potential(x, y, a, b)
                    weight = weight - 0.5 * h * weight * (v_new * (1 - h * v_old) + v_old)
                    v_old, rho = v_new, (x / a) ** 2 + (y / b) ** 2
                total += weight
            estimates[row, column] = total / paths


def feynman_kac(n, paths, seed, walk):
    estimates = np.zeros((n, 2 * n - 1))
    call = bind(walk_all, estimates, n, paths, seed, *walk)

    def run():
        with numba.parallel_chunksize(1):  # rows differ greatly in cost
            call()

    yield Version("rows dealt on demand", run, lambda: estimates)


@parallel
def sweep(new, old, n):
    for i in prange(1, n - 1):
        for j in range(1, n - 1):
            new[i, j] = 0.2 * (old[i, j] + old[i, j - 1] + old[i, j + 1] + old[i + 1, j] + old[i - 1, j])


@parallel
def sweep_from_zero(new, old, n):
    """Indices that are plainly not negative spare Numba its wrap-around."""
    for row in prange(n - 2):
        above, here, below, out = old[row], old[row + 1], old[row + 2], new[row + 1]
        for j in range(n - 2):
            out[j + 1] = 0.2 * (here[j + 1] + here[j] + here[j + 2] + below[j + 1] + above[j + 1])


def jacobi_2d(a, b, steps):
    def version(name, function):
        first, second = aligned(a), aligned(b)
        sweeps = steps * [bind(function, second, first, len(a)), bind(function, first, second, len(a))]
        return Version(name, lambda: [call() for call in sweeps], lambda: first)

    yield version("2-D indices", sweep)
    yield version("row views", sweep_from_zero)


@parallel
def softmax_rows(out, x, n):
    for row in prange(x.shape[0]):
        peak = x[row, 0]
        for j in range(n):
            peak = max(peak, x[row, j])
        total = np.float32(0)
        for j in range(n):
            out[row, j] = math.exp(x[row, j] - peak)
            total += out[row, j]
        scale = ONE / total
        for j in range(n):
            out[row, j] *= scale


def softmax(x):
    x, out = aligned(x), aligned(np.zeros_like(x))
    yield Version("three passes", bind(softmax_rows, out, x, x.shape[1]), lambda: out)


@parallel
def add_up(out, x, n):
    total = 0.0
    for i in prange(n):
        total += x[i]
    out[0] = total


def reduction(x):
    x, out = aligned(x), np.zeros(1)
    yield Version("prange's own reduction", bind(add_up, out, x, x.size), lambda: out)


@parallel
def multiply(c, a, b, tile, n):
    for band in prange(n // tile):
        c[band * tile : (band + 1) * tile] = 0
        for start in range(0, n, tile):
            for i in range(band * tile, (band + 1) * tile):
                out = c[i]
                for k in range(start, start + tile):
                    factor, row = a[i, k], b[k]
                    for j in range(n):
                        out[j] += factor * row[j]


def matmul(a, b):
    a, b = aligned(a), aligned(b)
    for tile in (8, 16):
        c = aligned(np.zeros_like(a))
        yield Version(f"tiles of {tile}", bind(multiply, c, a, b, tile, len(a)), lambda c=c: c)


def one_loop(function, out, *inputs):
    out, inputs = aligned(out), [aligned(each) if isinstance(each, np.ndarray) else each for each in inputs]
    return Version("one loop", bind(function, out, *inputs), lambda: out)


@parallel
def multiply_sparse(y, starts, columns, values, x):
    for row in prange(y.size):
        total = 0.0
        for at in range(starts[row], starts[row + 1]):
            total += values[at] * x[columns[at]]
        y[row] = total


def sparse_product(starts, columns, values, x):
    yield one_loop(multiply_sparse, np.zeros_like(x), starts, columns, values, x)


@parallel
def add_forces(forces, places, neighbours, counts, cutoff):
    for i in prange(len(places)):
        fx = fy = fz = 0.0
        for k in range(counts[i]):
            j = neighbours[i, k]
            dx, dy, dz = places[i, 0] - places[j, 0], places[i, 1] - places[j, 1], places[i, 2] - places[j, 2]
            squared = dx * dx + dy * dy + dz * dz
            if squared < cutoff * cutoff:
                inverse = 1.0 / squared
                sixth = inverse * inverse * inverse
                strength = 24.0 * inverse * sixth * (2.0 * sixth - 1.0)
                fx, fy, fz = fx + strength * dx, fy + strength * dy, fz + strength * dz
        forces[i, 0], forces[i, 1], forces[i, 2] = fx, fy, fz


def lennard_jones(places, neighbours, counts, cutoff):
    yield one_loop(add_forces, np.zeros_like(places), places, neighbours, counts, cutoff)


@parallel
def label(labels, points, centres, count, width):
    for i in prange(len(points)):
        best, least = 0, np.float32(np.inf)
        for c in range(count):
            distance = np.float32(0)
            for d in range(width):
                gap = points[i, d] - centres[c, d]
                distance += gap * gap
            if distance < least:
                best, least = c, distance
        labels[i] = best


def nearest_centre(points, centres):
    yield one_loop(label, np.zeros(len(points), np.int32), points, centres, *centres.shape)


@njit(fastmath={"contract", "reassoc"}, error_model="numpy", inline="always")
def flux(q, i, j, axis, gravity):
    depth, along, across = q[i, j, 0], q[i, j, 1 + axis], q[i, j, 2 - axis]
    speed = along / depth
    return along, along * speed + 0.5 * gravity * depth * depth, across * speed


@parallel
def advance(new, q, ratio, gravity, n):
    for i in prange(1, n - 1):
        for j in range(1, n - 1):
            west, east = flux(q, i - 1, j, 0, gravity), flux(q, i + 1, j, 0, gravity)
            south, north = flux(q, i, j - 1, 1, gravity), flux(q, i, j + 1, 1, gravity)
            change = (
                east[0] - west[0] + north[0] - south[0],
                east[1] - west[1] + north[2] - south[2],
                east[2] - west[2] + north[1] - south[1],
            )
            for c in range(3):
                mean = 0.25 * (q[i - 1, j, c] + q[i + 1, j, c] + q[i, j - 1, c] + q[i, j + 1, c])
                new[i, j, c] = mean - 0.5 * ratio * change[c]


def shallow_water(q, ratio, gravity):
    yield one_loop(advance, np.zeros_like(q), q, ratio, gravity, len(q))


@parallel
def standardise_rows(out, x, n):
    for row in prange(len(x)):
        mean = variance = 0.0
        for k in range(n):
            mean += x[row, k]
        centre = mean / n
        for k in range(n):
            variance += (x[row, k] - centre) ** 2
        scale = 1.0 / math.sqrt(variance / n + 1e-5)
        for k in range(n):
            out[row, k] = (x[row, k] - centre) * scale


def standardise(x):
    yield one_loop(standardise_rows, np.zeros_like(x), x, x.shape[1])


@parallel
def push(new, particles, field, dt):
    for p in prange(len(particles)):
        x, y = particles[p, 0], particles[p, 1]
        i, j = int(x), int(y)
        u, v = x - i, y - j
        for c in range(2):
            force = (1 - u) * ((1 - v) * field[i, j, c] + v * field[i, j + 1, c])
            force += u * ((1 - v) * field[i + 1, j, c] + v * field[i + 1, j + 1, c])
            velocity = particles[p, 2 + c] + dt * force
            new[p, 2 + c] = velocity
            new[p, c] = particles[p, c] + dt * velocity


def push_particles(particles, field, dt):
    yield one_loop(push, np.zeros_like(particles), particles, field, dt)


@serial
def normal(x):
    return np.float32(0.5) * math.erfc(-x * np.float32(math.sqrt(0.5)))


@parallel
def price(calls, spots, strikes, years, rate, volatility, n):
    for i in prange(n):
        spread = volatility * math.sqrt(years[i])
        d = (math.log(spots[i] / strikes[i]) + rate * years[i]) / spread + np.float32(0.5) * spread
        calls[i] = spots[i] * normal(d) - strikes[i] * math.exp(-rate * years[i]) * normal(d - spread)


def black_scholes(options, market):
    calls = aligned(np.zeros_like(options[0]))
    yield Version("one loop", bind(price, calls, *aligned(options), *market, calls.size), lambda: calls)


@parallel
def running_sums(out, x, n):
    for row in prange(len(x)):
        carried = np.float32(0)
        for j in range(n):
            carried += x[row, j]
            out[row, j] = carried


def row_scan(x):
    out = aligned(np.zeros_like(x))
    yield Version("one loop", bind(running_sums, out, aligned(x), x.shape[1]), lambda: out)


@parallel
def find_normals(normals, vertices, triangles):
    for t in prange(len(triangles)):
        a, b, c = vertices[triangles[t, 0]], vertices[triangles[t, 1]], vertices[triangles[t, 2]]
        u, v = (b[0] - a[0], b[1] - a[1], b[2] - a[2]), (c[0] - a[0], c[1] - a[1], c[2] - a[2])
        x, y, z = u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]
        length = math.sqrt(x * x + y * y + z * z)
        normals[t, 0], normals[t, 1], normals[t, 2] = x / length, y / length, z / length


def face_normals(vertices, triangles):
    yield one_loop(find_normals, np.zeros(triangles.shape, np.float32), vertices, triangles)


@parallel
def solve_systems(x, factors, diagonal, right, beside, n):
    for s in prange(len(x)):
        factor = value = 0.0
        for k in range(n):
            pivot = 1.0 / (diagonal[s, k] - beside * factor)
            factor, value = beside * pivot, (right[s, k] - beside * value) * pivot
            factors[s, k], x[s, k] = factor, value
        for k in range(n - 2, -1, -1):
            x[s, k] -= factors[s, k] * x[s, k + 1]


def tridiagonal(diagonal, right, beside):
    yield one_loop(
        solve_systems, np.zeros_like(right), np.zeros_like(right), diagonal, right, beside, right.shape[1]
    )


@parallel
def filter_pixels(out, image, weights, n, side, colours):
    for i in prange(n):
        for j in range(n):
            for c in range(colours):
                total = np.float32(0)
                for di in range(side):
                    for dj in range(side):
                        total += weights[di, dj] * image[i + di, j + dj, c]
                out[i, j, c] = total


def colour_filter(image, weights):
    n = len(image) - len(weights) + 1
    yield one_loop(filter_pixels, np.zeros((n, n, 3), np.float32), image, weights, n, len(weights), 3)
