"""The Adam optimiser (Kingma and Ba, ICLR 2015): `repeat` launches of `steps` updates of `n` parameters.

The reference evaluates the recurrences' closed forms in float64, and past 4·10⁸ updates takes evenly spaced
parameters. The tolerance grows with the updates from 1e-5 to 5e-4, as float32 rounding does, and p may be off
by a further 2e-4 of its change, for a GPU's fast power. The mode is not folded.
"""

import argparse
import math

import numpy as np

import kernelfold as kf
from kernelfold import cuda

BLOCK = 256
ONE = np.float32(1)

#: β₁, β₂, ε, the gradient's scale, the step size α and the weight decay λ, in the kernel's order.
#: The β stay float64 until 1 − β is taken: from a float32 0.999, that would have only five right digits.
HYPERPARAMETERS = (0.9, 0.999, *np.float32([1e-8, 256, 1e-3, 0.5]))

#: Where ε goes: √(v + ε) or √v + ε.
EPS_UNDER_ROOT, EPS_AFTER_ROOT = 0, 1

#: Operations in the body of the kernel's inner loop, with a power or a root counted as one.
FLOPS_PER_UPDATE = 20

#: The reference follows about this many updates; past that it takes evenly spaced parameters, not all.
REFERENCE_UPDATES = 400_000_000


@kf.jit(specialize=("b1", "b2", "eps", "grad_scale", "step_size", "decay", "steps", "n"), fastmath=True)
def adam(p, m, v, g, b1, b2, eps, grad_scale, step_size, decay, steps, n, mode):
    rate1, rate2 = np.float32(1 - b1), np.float32(1 - b2)
    for i in range(cuda.grid(1), n, cuda.gridsize(1)):
        gradient = g[i] / grad_scale
        parameter, mean, square = p[i], m[i], v[i]
        for t in range(1, steps + 1):
            mean += rate1 * (gradient - mean)
            square += rate2 * (gradient * gradient - square)
            mean_hat = mean / (ONE - math.pow(np.float32(b1), np.float32(t)))
            square_hat = square / (ONE - math.pow(np.float32(b2), np.float32(t)))
            scale = math.sqrt(square_hat + eps) if mode == EPS_UNDER_ROOT else math.sqrt(square_hat) + eps
            parameter -= step_size * (mean_hat / scale + decay * parameter)
        p[i], m[i], v[i] = parameter, mean, square


def optimise(state: np.ndarray, steps: int, repeat: int, mode: int) -> np.ndarray:
    """Run the kernel on the float32 rows p, m, v, g of `state`; return the new p, m, v."""
    n = state.shape[1]
    p, m, v, g = (kf.to_device(row) for row in state)
    launch = adam[math.ceil(n / BLOCK), BLOCK]
    for _ in range(repeat):
        launch(p, m, v, g, *HYPERPARAMETERS, steps, n, mode)
    kf.work(adam, flops=repeat * n * steps * FLOPS_PER_UPDATE, bytes=repeat * n * 7 * state.itemsize)
    return np.array([row.copy_to_host() for row in (p, m, v)])


def reference(state: np.ndarray, steps: int, repeat: int, mode: int) -> np.ndarray:
    """The same in float64, from the recurrences' closed forms: the gradient never changes."""
    b1, b2, eps, grad_scale, step_size, decay = map(float, HYPERPARAMETERS)
    t = np.arange(1, steps + 1)[:, np.newaxis]
    b1_t, b2_t = b1**t, b2**t
    shrink = 1 - step_size * decay
    weights = step_size * shrink ** (steps - t[:, 0])
    pieces = []
    width = max(1, 2**16 // steps)  # so that the tables of steps by parameters stay in cache
    for start in range(0, state.shape[1], width):
        p, m, v, g = state[:, start : start + width].astype(np.float64)
        g /= grad_scale
        for _ in range(repeat):
            m_t = g + (m - g) * b1_t
            v_t = g**2 + (v - g**2) * b2_t
            v_hat = v_t / (1 - b2_t)
            scale = np.sqrt(v_hat + eps) if mode == EPS_UNDER_ROOT else np.sqrt(v_hat) + eps
            p = shrink**steps * p - np.einsum("t,ti->i", weights, m_t / (1 - b1_t) / scale)
            m, v = m_t[-1], v_t[-1]
        pieces.append([p, m, v])
    return np.hstack(pieces)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("n", type=int, help="parameters")
    parser.add_argument("steps", type=int, help="updates in each launch")
    parser.add_argument("repeat", type=int, help="launches")
    parser.add_argument("--mode", type=int, choices=(0, 1), default=0, help="0: √(v + ε); 1: √v + ε")
    args = parser.parse_args()
    if min(args.n, args.steps, args.repeat) < 1:
        parser.error("n, steps and repeat must each be at least 1")

    state = np.random.default_rng(123).random((4, args.n), np.float32)
    result = optimise(state, args.steps, args.repeat, args.mode)

    # Every update rounds to float32, and the recurrences remember about 1/(αλ) = 2000 updates.
    updates = args.steps * args.repeat
    tolerance = 1e-5 + 2 * float(np.finfo(np.float32).eps) * min(updates, 2000)
    for name, row in zip("pmv", result, strict=True):
        kf.check(f"sum of |{name}|", float(np.abs(row).sum(dtype=np.float64)), rtol=tolerance)
    if kf.verifying():
        chosen = np.linspace(0, args.n - 1, min(args.n, max(2, REFERENCE_UPDATES // updates)), dtype=int)
        if chosen.size < args.n:
            kf.note(f"the reference covers {chosen.size} of {args.n} parameters")
        expected = reference(state[:, chosen], args.steps, args.repeat, args.mode)
        # Only p passes through zero; and a GPU's fast power leaves 1 − β₂ᵗ, and so p's move, four digits.
        floors = (tolerance + 2e-4 * np.abs(expected[0] - state[0, chosen]), 0, 0)
        for name, row, wanted, floor in zip("pmv", result[:, chosen], expected, floors, strict=True):
            kf.verify(name, row, wanted, rtol=tolerance, atol=floor)


if __name__ == "__main__":
    main()
