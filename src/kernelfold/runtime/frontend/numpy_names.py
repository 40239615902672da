"""The names that NumPy has removed and numba-cuda still needs. Imported before anything compiles.

numba-cuda registers an overload of `numpy.row_stack` at its first compilation, and NumPy 2.5 has none.
Its maintainers no longer follow new releases of NumPy.
"""

from typing import Any

import numpy as np


def row_stack(tup: Any) -> np.ndarray:
    """Not `vstack` itself, which would then get a second overload."""
    return np.vstack(tup)


vars(np).setdefault("row_stack", row_stack)
