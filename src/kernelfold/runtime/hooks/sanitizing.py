"""The hook that checks each launch with the sanitiser."""

import bisect
import copy
import functools
import json
import threading
from collections.abc import Callable
from typing import Any

from kernelfold.backends.base import Launch, Program
from kernelfold.compiler import array_flow, markers
from kernelfold.compiler.unit import Unit
from kernelfold.errors import Deadlock, KernelCrash
from kernelfold.extents import Extent, extent_of, merged
from kernelfold.runtime.hooks.ledger import Ledger
from kernelfold.runtime.overload import Hook, Overload
from kernelfold.runtime.policy import Version
from kernelfold.runtime.session import Session
from kernelfold.sanitizer.checker.state import MOST_FINDINGS, Fault
from kernelfold.sanitizer.device import SanitizingDevice
from kernelfold.sanitizer.events import MOST_SAFE_ARRAYS
from kernelfold.sanitizer.findings import Finding, Findings
from kernelfold.sanitizer.shadow import Memory
from kernelfold.sanitizer.wording import Scene

_checking = threading.Lock()


class FindingsLedger(Ledger):
    def start_afresh(self) -> None:
        super().start_afresh()
        self._findings, self._recent = Findings(), Findings()
        self._stream: Any = None

    def content(self) -> bytes:
        return json.dumps(self._findings.as_json()).encode()

    def add_launch(self, kernel: str, stream: Any, found: list[Finding]) -> None:
        self._findings.launches[kernel] = self._findings.launches.get(kernel, 0) + 1
        if stream and self._stream not in (None, stream):
            self.could_not_check("races between launches on different streams, which ran one after another")
        self._stream = stream or self._stream
        for finding in found:
            self.add_finding(finding)
        self.changed()

    def add_finding(self, finding: Finding) -> None:
        self.has_news = True
        self._recent.add(copy.copy(finding))
        if self._findings.add(finding):
            self.save()

    def could_not_check(self, what: str) -> None:
        if what not in self._findings.unchecked:
            self._findings.unchecked.append(what)
            self.has_news = True

    def take_recent(self) -> list[Finding]:
        """Return the errors since the last call."""
        recent, self._recent = self._recent, Findings()
        return recent.errors


@functools.cache
def ledger_of(state: Session) -> FindingsLedger:
    assert state.settings.sanitize
    return FindingsLedger(state.settings.sanitize)


class Sanitizing(Hook):
    def __init__(self, overload: Overload) -> None:
        super().__init__(overload)
        assert isinstance(overload.state.device, SanitizingDevice)
        self._device, self._unit = overload.state.device, overload.policy.unit()
        self._is_written = [flow.is_written for flow in array_flow.flows(self._unit)]
        self._ledger = ledger_of(overload.state)
        for what in _beyond_checking(self._unit):
            self._ledger.could_not_check(f"{self._unit.name}: {what}")

    def wrap(self, load: Callable[[], Program], version: Version) -> Program:
        return functools.partial(self._launch, load())

    def _launch(self, program: Program, launch: Launch, packed: bytes) -> None:
        found = self.overload.views(packed)
        is_forall = self._device.foralls.get(self._unit.name) == launch.block[0]
        scene = Scene(self.overload.frontend.spec, self._unit, launch, found, self._device.shadow, is_forall)
        with _checking:
            extents = list(map(extent_of, found))
            self._device.reachable = reachable = self._reachable(extents)
            safe = [range(each.low, each.high) for each in reachable if not (each.can_race or each.unwritten)]
            self._device.shadow.state["safe_arrays"] = sum(
                1 << number
                for number, extent in enumerate(extents[:MOST_SAFE_ARRAYS])
                if extent and any(extent[0] in each for each in safe)
            )
            try:
                try:
                    program(launch, packed)
                finally:
                    faults = self._device.shadow.end()
                    if self._unit.options["debug"]:
                        # The launch raises these itself.
                        faults = faults[faults["fault"] != Fault.RAISED]
                    self._ledger.add_launch(self._unit.name, launch.stream, list(map(scene.describe, faults)))
            except Deadlock as error:
                self._ledger.add_finding(scene.deadlock(error))
                self._ledger.could_not_check(f"{self._unit.name}: what a launch would do after its deadlock")
            except MemoryError as error:
                self._ledger.could_not_check(f"{self._unit.name}: {error}")
                raise
            except KernelCrash:
                self._ledger.add_finding(scene.crash())
                raise
            if self._device.shadow.was_cut_short:
                self._ledger.could_not_check(
                    f"{self._unit.name}: races in the later part of its largest arrays, for which the host "
                    "has too little memory; give a smaller input"
                )
            if len(faults) == MOST_FINDINGS:
                self._ledger.could_not_check(
                    f"{self._unit.name}: faults beyond a launch's first {len(faults)}"
                )

    def _reachable(self, extents: list[Extent | None]) -> list[Memory]:
        written = [extent for extent, is_written in zip(extents, self._is_written, strict=True) if is_written]
        if self._unit.may_alias:
            written = extents = [*extents, *self._device.marks.extents()]
        starts = sorted(extent[0] for extent in written if extent)
        return [
            Memory(
                low,
                high,
                self._device.marks.address_for(low),
                can_race=bisect.bisect_left(starts, low) < bisect.bisect_left(starts, high),
            )
            for low, high in merged(extents)
        ]


def _beyond_checking(unit: Unit) -> list[str]:
    text = "".join(unit.modules)
    limits = {
        "the bounds of a bare pointer": markers.MAKES_ADDRESSES in text
        or any(parameter.holds_pointer for parameter in unit.parameters),
        "whether an array that it allocates is written before it is read": any(
            allocator in text for allocator in ("NRT_MemInfo_alloc", '@"malloc"')
        ),
        "whether it waits for its asynchronous copies": markers.COPIES_ASYNCHRONOUSLY in text,
    }
    return [what for what, applies in limits.items() if applies]
