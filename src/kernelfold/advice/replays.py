"""What a helper process does with captured launches. A kernel that crashes or hangs takes only it along."""

import functools
import gc
from collections.abc import Callable, Collection
from pathlib import Path

from kernelfold import backends
from kernelfold.backends.base import Device, Launch
from kernelfold.compiler.pipeline import Binary
from kernelfold.compiler.store import Store
from kernelfold.protocol.pairing import Times, typical
from kernelfold.runtime.pairing.outputs import Agreement, compare_outputs
from kernelfold.runtime.pairing.replay import Accesses, Snapshot
from kernelfold.runtime.pairing.turns import take_turns
from kernelfold.runtime.watching import capture

#: What the caches hold at its start matters little to a launch that is longer than this.
_LONG_SECONDS = 0.1

_devices: list[Device] = []


class _Replay:
    def __init__(self, path: Path) -> None:
        if not _devices:
            settings = capture.describe(path).settings
            _devices.append(backends.open_device(settings.machine or "", settings))
        self.device = _devices[0]
        self.capture, self.memory = capture.load(path, self.device)
        self.accesses = Accesses([self.capture.pipeline])
        self._runs: dict[str, Callable[[], None]] = {}
        self._nanoseconds = 0

    @functools.cached_property
    def _snapshot(self) -> Snapshot:
        extents = [operand.extent for operand in self.capture.operands]
        return Snapshot(self.device, self.accesses.to_restore(extents), 0)

    def run_of(self, binary: Binary | None) -> Callable[[], None]:
        """None stands for the generic code."""
        binary = binary or self.capture.generic
        if binary.key not in self._runs:
            program = self.device.load(binary, self._record)
            self._runs[binary.key] = functools.partial(program, self.capture.launch, self.capture.packed)
        return self._runs[binary.key]

    def _record(self, launch: Launch, start: int, duration: int, counters: object = None) -> None:
        self._nanoseconds = duration

    def seconds(self, binary: Binary | None, is_cold: bool) -> float:
        run = self.run_of(binary)
        self._snapshot.restore()
        if is_cold:
            self.device.flush_cache()
        self.device.synchronize()
        with self.device.measuring():
            run()
        self.device.synchronize()
        return max(self._nanoseconds, 1) / 1e9


_replay = functools.cache(_Replay)


def forget() -> None:
    _replay.cache_clear()
    # A replay and its programs refer to each other.
    gc.collect()


def compile_folded(path: Path, names: Collection[str]) -> Binary:
    """The stored cache is left out, so that the binary's seconds are what compiling costs."""
    found = capture.describe(path)
    found.pipeline.cache = Store(None, 0)
    values = found.foldables.values(found.launch, found.packed)
    folding = found.foldables.folding({name: bits for name, bits in values.items() if name in names})
    return found.pipeline.specialized(found.launch_class, folding)


def speedup(path: Path, baseline: Binary | None, variant: Binary, seconds: float, real: float) -> float:
    """Have the two take turns, always from the same input, for about so many `seconds`.

    A warm replay leaves out the wait for memory, which folding does not shorten. So if the program's own
    launches took longer, `real` seconds each, replays from flushed caches are mixed in to match that.
    """

    def times(is_cold: bool) -> Times:
        timers = [functools.partial(_replay(path).seconds, each, is_cold) for each in (baseline, variant)]
        return typical(list(zip(*take_turns(timers, seconds), strict=True)))

    warm = times(is_cold=False)
    if real <= warm.baseline or warm.baseline > _LONG_SECONDS:
        return warm.speedup
    cold = times(is_cold=True)
    share = 1.0 if real >= cold.baseline else (real - warm.baseline) / (cold.baseline - warm.baseline)
    return Times(*(hot + share * (chilled - hot) for hot, chilled in zip(warm, cold, strict=True))).speedup


def agreement(path: Path, variant: Binary) -> Agreement:
    """This loads the input afresh: timing has left its output in the arrays that are only written."""
    forget()
    replay = _replay(path)
    runs = replay.run_of(None), replay.run_of(variant)
    restore = functools.partial(capture.read_input, path, replay.device, replay.memory)
    return compare_outputs(replay.device, replay.accesses, replay.capture.operands, 0, *runs, restore)
