"""Whether an earlier access comes before the running thread's on every GPU, and how fences bring that about.

A fence and then an atomic operation release what came before the fence. An atomic operation at that address
whose result is used acquires it. In place of a clock for each thread of the grid, the acquirer takes the time
of that release, and comes after all that is older and has been released anywhere.
"""

from typing import Any

from kernelfold.sanitizer.checker.basics import inlined, native
from kernelfold.sanitizer.checker.state import RELEASERS, RELEASES, STAMP_TIME_SHIFT

_GOLDEN = 0x9E3779B1


@inlined
def is_ordered(state: Any, access: Any, since: int) -> bool:
    """Accesses before `since` are ordered in any case, as is the empty one."""
    time = access.stamp >> STAMP_TIME_SHIFT
    if time < since or access.who == state.who:
        return True
    me, other = state.threads[state.thread], access.who - (state.who - state.thread)
    is_neighbour = 0 <= other < state.block_threads
    if is_neighbour:
        if time < state.barrier_time:
            return True
        if other >> 5 == state.thread >> 5 and time < me.lanes[other & 31]:
            return True
    if time >= max(me.horizon, state.block_horizon):
        return False
    if is_neighbour:
        return time < state.threads[other].released
    block = access.who // state.block_threads
    return time < max(
        state.released_threads[access.who % RELEASERS], state.released_blocks[block % RELEASERS]
    )


@inlined
def distance(state: Any, who: int, other_who: int) -> int:
    """Return 0 within a warp, 1 within the running block, and 2 if either is outside it."""
    first = state.who - state.thread
    one, other = who - first, other_who - first
    if not (0 <= one < state.block_threads and 0 <= other < state.block_threads):
        return 2
    return 0 if one >> 5 == other >> 5 else 1


@native
def fence(state: Any, is_for_device: bool) -> None:
    me = state.threads[state.thread]
    me.fence = state.now
    if is_for_device:
        me.device_fence, me.barrier_before_fence = state.now, state.barrier_time


@inlined
def atomic(state: Any, address: int, is_shared: bool, is_result_used: bool) -> None:
    me = state.threads[state.thread]
    if not (is_result_used or me.fence or state.block_fence):
        return
    # Blocks have their shared memory at one address.
    place = ((address >> 2) + (state.block * _GOLDEN if is_shared else 0)) % RELEASES
    if is_result_used:
        me.horizon = max(me.horizon, state.releases[place])
    if me.fence or state.block_fence:
        state.releases[place] = state.now
        _release(state, me)


@native
def _release(state: Any, me: Any) -> None:
    """A fence also covers the accesses of other threads that were ordered before it."""
    first_lane = state.thread & ~31
    for lane in range(min(32, state.block_threads - first_lane)):
        is_me, other = first_lane + lane == state.thread, state.threads[first_lane + lane]
        known = state.now if is_me else me.lanes[lane]
        if known > state.block_time:
            other.released = max(other.released, min(known, me.fence))
            at = (state.who - state.thread + first_lane + lane) % RELEASERS
            state.released_threads[at] = max(state.released_threads[at], min(known, me.device_fence))
    at = state.block % RELEASERS
    state.released_blocks[at] = max(state.released_blocks[at], me.barrier_before_fence, state.block_fence)
