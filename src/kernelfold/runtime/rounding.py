"""How far rounding may move a program's check values on a GPU.

Generic code may fuse a product into a sum, where folded code adds the rounded product as a constant.
The narrowest real type that the kernels write then gives `kf.check` its default tolerance.
"""

import numpy as np

from kernelfold.compiler.roles import Signature
from kernelfold.protocol.recording import Freedom, tolerance
from kernelfold.runtime.policy import Policy
from kernelfold.runtime.session import Session


def note_kernel(policy: Policy, signature: Signature, state: Session) -> None:
    """Only an untimed run needs this, since other runs are held to its tolerances."""
    if not state.settings.is_untimed_run or state.device.compiler.keeps_bits:
        return
    from kernelfold.runtime.operands import array_types

    allowed = [_tolerance(kind[1]) for kind in array_types(signature)]
    if max(allowed, default=0) <= max(state.report.rounding, tolerance("float64", Freedom.NONE)):
        return
    from kernelfold.compiler.array_flow import flows

    # A signature may take an array's address alone, and then nothing is known of what it writes.
    found = flows(policy.unit())
    if len(found) == len(allowed):
        allowed = [each for each, flow in zip(allowed, found, strict=True) if flow.is_written]
    state.report.rounding = max([state.report.rounding, *allowed])


def _tolerance(dtype: np.dtype) -> float:
    if dtype.base.names:
        return max(_tolerance(dtype.base[name]) for name in dtype.base.names)
    return tolerance(dtype.base.name, Freedom.NONE)
