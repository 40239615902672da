"""The hook of `advise`: it notes each launch's values and time, and captures a launch of each kind."""

import atexit
import functools
import os
import pickle
import shutil
import time
from collections.abc import Callable
from types import FunctionType
from typing import cast

from kernelfold.backends.base import Launch, Program, TimedLaunch
from kernelfold.files import replacing
from kernelfold.runtime.folding import Foldables, Values
from kernelfold.runtime.hooks.ledger import Ledger
from kernelfold.runtime.overload import Hook
from kernelfold.runtime.policy import Version
from kernelfold.runtime.replay.accesses import require_repeatable
from kernelfold.runtime.replay.capture import Capture
from kernelfold.runtime.replay.relocation import MOST_BYTES, Unrepeatable
from kernelfold.runtime.session import Session
from kernelfold.runtime.usage import Account, Case, Usage
from kernelfold.user_code import is_users, names_of

#: These launches of a case are captured, each in place of the last: a later one is more typical.
_CAPTURED = (2, 16, 256, 4096)
#: So is the first, for this many cases. A number that changes in each launch makes every launch a first.
_FIRSTS = 2
_MOST_BYTES_IN_ALL = 4 * MOST_BYTES


class _AccountLedger(Ledger):
    def __init__(self, state: Session) -> None:
        assert state.settings.watch
        self._state, self.account = state, Account(state.device.name, state.machine, state.began)
        #: Seconds that the hook itself has taken.
        self.own_seconds = 0.0
        super().__init__(state.settings.watch)
        atexit.register(self._note_end)

    def start_afresh(self) -> None:
        super().start_afresh()
        for usage in self.account.usages:
            usage.cases = {}

    def _note_end(self) -> None:
        self._state.device.synchronize()
        self.account.ended, self.has_news = time.monotonic(), True

    def content(self) -> bytes:
        report = self._state.report
        with self._state.lock:
            self._state.device.synchronize()
            counting = self._state.timeline.seconds["own"] if self._state.timeline else 0.0
            self.account.overhead = (
                self.own_seconds + counting + report.compile_time + report.host_compile_seconds
            )
            return pickle.dumps(self.account)

    def keep(self, capture: Capture, case: Case) -> None:
        """Where room is short, the captures of cheaper cases make way."""
        if capture.size > MOST_BYTES:
            raise Unrepeatable(f"its arrays take over {MOST_BYTES >> 30} GiB, too much to copy")
        cases = (each for usage in self.account.usages for each in usage.cases.values())
        held = {each.capture: each for each in sorted(cases, key=lambda each: each.seconds) if each.capture}
        used = sum(path.stat().st_size for path in held)
        room = min(_MOST_BYTES_IN_ALL, (used + shutil.disk_usage(self.folder).free) // 2) - used
        for path, other in held.items():
            if room < capture.size and other.seconds < case.seconds:
                room += path.stat().st_size
                path.unlink()
                other.capture = None
        if room < capture.size:
            raise Unrepeatable(f"there is no room for a copy of its arrays in {self.folder.parent}")
        path = case.capture or self.folder / f"{os.urandom(8).hex()}.capture"
        with replacing(path) as aside:
            capture.save(aside, self._state.device)
        case.capture = path


_ledger_of = functools.cache(_AccountLedger)


class NotingUsage(Hook):
    def wrap(self, load: Callable[[], Program], version: Version) -> Program:
        overload, program = self.overload, load()
        state, spec, pipeline = overload.state, overload.frontend.spec, overload.pipeline
        generic, ledger = pipeline.generic(version.launch_class), _ledger_of(state)
        foldables = Foldables(spec, overload.binder.parameters, overload.policy.switches)
        function = cast(FunctionType, spec.function)
        names = tuple(names_of(function)) if is_users(function) else (spec.name,)
        usage = Usage(names, list(foldables.slots), foldables.arrays, generic.folding_seconds)
        ledger.account.usages.append(usage)
        settings = state.settings._replace(machine=state.machine, watch=None, profile=None)

        def capture(case: Case, launch: Launch, packed: bytes) -> None:
            try:
                if not is_users(function):
                    raise Unrepeatable("it is one of Numba's own")
                require_repeatable(pipeline.unit)
                pipeline.prepared(version.launch_class)
                memory = overload.operands(packed)
                found = Capture(
                    settings,
                    pipeline,
                    version.launch_class,
                    generic,
                    foldables,
                    launch,
                    packed,
                    memory,
                    spec.most_threads,
                )
                ledger.keep(found, case)
            except OSError as error:
                usage.obstacle = (
                    f"its arrays could not be copied ({error.strerror}); set TMPDIR to a larger folder"
                )
            except (Unrepeatable, MemoryError) as reason:
                usage.obstacle = str(reason) or "there is no memory for a copy of its arrays"

        def run(launch: Launch, packed: bytes) -> None:
            if state.device.is_capturing(launch.stream):
                program(launch, packed)
                return
            with state.lock:
                start = time.perf_counter()
                case = self._case(usage, foldables.values(launch, packed))
                case.launches += 1
                case.flushed += state.take_flush()
                if case.launches in _CAPTURED or (case.launches == 1 and len(usage.cases) <= _FIRSTS):
                    capture(case, launch, packed)
                turn = TimedLaunch.of(launch, case.add_time)
                ledger.own_seconds += time.perf_counter() - start
                try:
                    program(turn, packed)
                finally:
                    ledger.changed()

        return run

    def _case(self, usage: Usage, values: Values) -> Case:
        if (combination := usage.combination(values)) not in usage.cases:
            usage.cases[combination] = Case()
            while name := usage.too_varied():
                # Times that are still to come would go to cases that are no more.
                self.overload.state.device.synchronize()
                usage.give_up([name])
            combination = usage.combination(values)
        return usage.cases[combination]
