"""The time that Numba spends compiling functions for the host, as `create_xoroshiro128p_states` has it do."""

_seconds = 0.0


def start_timing() -> None:
    from kernelfold.frontends.numba_cuda.internals import compile_events

    compile_events.listen(_add)


def _add(seconds: float) -> None:
    global _seconds
    _seconds += seconds


def seconds() -> float:
    return _seconds
