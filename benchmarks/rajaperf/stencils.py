"""The reference of the stencils that weigh all neighbours alike, in time that does not grow with the steps.

A sweep is linear in the inner points, and the sine transform makes it diagonal. So many sweeps are a power
and a geometric series for each mode.
"""

import numpy as np


def after_steps(
    a: np.ndarray, b: np.ndarray, steps: int, centre: float, neighbour: float
) -> list[np.ndarray]:
    """A and B after steps that each sweep from A to B and back. Each keeps its own border."""
    from scipy import fft

    inner = (slice(1, -1),) * a.ndim

    def from_border(grid: np.ndarray) -> np.ndarray:
        """The modes of what a sweep of this grid adds for its border."""
        border = grid.copy()
        border[inner] = 0
        around = sum(np.roll(border, way, axis) for axis in range(grid.ndim) for way in (1, -1))
        return fft.dstn(neighbour * around[inner], type=1)

    angles = np.ix_(*(np.pi * np.arange(1, side - 1) / (side - 1) for side in a.shape))
    gain = centre + 2 * neighbour * sum(map(np.cos, angles))
    from_a, from_b = from_border(a), from_border(b)
    # A before the last step, which then gives both grids.
    decay = (gain**2) ** (steps - 1)
    modes = decay * fft.dstn(a[inner], type=1) + (1 - decay) / (1 - gain**2) * (gain * from_a + from_b)
    modes_b = gain * modes + from_a
    a, b = a.copy(), b.copy()
    a[inner], b[inner] = fft.idstn(gain * modes_b + from_b, type=1), fft.idstn(modes_b, type=1)
    return [a, b]
