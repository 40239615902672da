"""An overload whose launches are checked."""

import bisect
import functools
import threading

from kernelfold.backends.base import Launch, Program
from kernelfold.compiler import array_flow
from kernelfold.compiler.pipeline import NO_STORES, Pipeline
from kernelfold.compiler.roles import Signature
from kernelfold.compiler.unit import Unit
from kernelfold.errors import Deadlock, KernelCrash
from kernelfold.frontends.numba_cuda.adapter import NumbaFrontend
from kernelfold.runtime.binder import Arguments
from kernelfold.runtime.loans import Extent, extent_of
from kernelfold.runtime.operands import merged, views
from kernelfold.runtime.overload import Overload
from kernelfold.runtime.policy import GenericPolicy, Version
from kernelfold.runtime.session import Session
from kernelfold.sanitizer import ledger, marking
from kernelfold.sanitizer.checker.state import MOST_FINDINGS, Fault
from kernelfold.sanitizer.device import SanitizingDevice
from kernelfold.sanitizer.events import MOST_SAFE_ARRAYS
from kernelfold.sanitizer.shadow import Memory
from kernelfold.sanitizer.wording import Scene

_checking = threading.Lock()


class SanitizingOverload(Overload):
    """Its code is never kept, since no key covers the lines of the source."""

    def __init__(self, frontend: NumbaFrontend, signature: Signature, state: Session) -> None:
        assert isinstance(state.device, SanitizingDevice)
        self._device, compiler = state.device, state.device.compiler
        marking.install()
        self._unit = unit = frontend.compile(signature, compiler.target, {})
        policy = GenericPolicy(frontend, signature, compiler, state, Pipeline(unit, "", compiler, NO_STORES))
        super().__init__(frontend, signature, state, policy)
        self._is_written = [flow.is_written for flow in array_flow.flows(unit)]
        self._ledger = ledger.of(state)
        for what in _beyond_checking(unit):
            self._ledger.could_not_check(f"{unit.name}: {what}")

    def _load(self, version: Version, arguments: Arguments) -> Program:
        return functools.partial(self._launch, super()._load(version, arguments))

    def _launch(self, program: Program, launch: Launch, packed: bytes) -> None:
        found = views(self.signature, self._unit, packed)
        is_forall = self._device.foralls.get(self._unit.name) == launch.block[0]
        scene = Scene(self.frontend.spec, self._unit, launch, found, self._device.shadow, is_forall)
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
                    self._ledger.add(self._unit.name, launch.stream, list(map(scene.describe, faults)))
            except Deadlock as error:
                self._ledger.add_finding(scene.deadlock(str(error)))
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
        "the bounds of a bare pointer": marking.MAKES_ADDRESSES in text
        or any(parameter.holds_pointer for parameter in unit.parameters),
        "whether an array that it allocates is written before it is read": "NRT_MemInfo_alloc" in text,
        "whether it waits for its asynchronous copies": marking.COPIES_ASYNCHRONOUSLY in text,
    }
    return [what for what, applies in limits.items() if applies]
