"""An overload that notes each launch's values and time, and captures a launch of each kind."""

import atexit
import contextlib
import functools
import os
import pickle
import shutil
import time
from types import FunctionType
from typing import cast

from kernelfold.backends.base import Launch, Program, Recorder
from kernelfold.errors import KernelfoldError
from kernelfold.files import replacing, write_bytes
from kernelfold.frontends.numba_cuda import host_compiling
from kernelfold.frontends.numba_cuda.libraries import is_users, names_of
from kernelfold.runtime import workers
from kernelfold.runtime.binder import Arguments
from kernelfold.runtime.foldables import Foldables, Values
from kernelfold.runtime.operands import operands
from kernelfold.runtime.overload import Overload
from kernelfold.runtime.pairing.replay import MOST_BYTES, Unrepeatable, require_repeatable
from kernelfold.runtime.pairing.turns import Turn, recorder
from kernelfold.runtime.policy import GenericPolicy, Version
from kernelfold.runtime.report import BinaryStats
from kernelfold.runtime.session import Session
from kernelfold.runtime.watching.capture import Capture
from kernelfold.runtime.watching.usage import UNSAVED, Account, Case, Usage

#: These launches of a case are captured, each in place of the last: a later one is more typical.
_CAPTURED = (2, 16, 256, 4096)
#: So is the first, for this many cases. A number that changes in each launch makes every launch a first.
_FIRSTS = 2
_MOST_BYTES_IN_ALL = 4 * MOST_BYTES
#: The account is saved this often, in case the program crashes.
_SAVE_SECONDS = 0.5


class _Ledger:
    """A process's account, and its files."""

    def __init__(self, state: Session) -> None:
        assert state.settings.watch
        self._state, self._folder = state, state.settings.watch
        self.account = Account(state.device.name, state.began)
        self._watching = self._host_compiling = self._next_save = 0.0
        self._has_news = False
        workers.call_before_any_end(self.save)
        atexit.register(self._note_end)
        os.register_at_fork(after_in_child=self._inherit)

    def _note_end(self) -> None:
        self._state.device.synchronize()
        self.account.ended, self._has_news = time.monotonic(), True

    def _inherit(self) -> None:
        self._next_save, self._has_news = 0.0, False
        for usage in self.account.usages:
            usage.cases = {}

    def note_launch(self, seconds_of_watching: float) -> None:
        self._watching += seconds_of_watching
        self._has_news = True
        if time.monotonic() >= self._next_save:
            self.save()

    def save(self) -> None:
        if self._has_news or host_compiling.seconds() > self._host_compiling:
            with self._state.lock:
                self._state.device.synchronize()
                self._host_compiling = host_compiling.seconds()
                self.account.overhead = (
                    self._watching + self._state.report.compile_time + self._host_compiling
                )
                self._write_account()
                self._has_news, self._next_save = False, time.monotonic() + _SAVE_SECONDS

    def _write_account(self) -> None:
        """A full disk must not fail the script."""
        try:
            write_bytes(self._folder / f"{os.getpid()}.account", pickle.dumps(self.account))
        except KernelfoldError:
            with contextlib.suppress(OSError):
                (self._folder / UNSAVED).touch()

    def keep(self, capture: Capture, case: Case) -> None:
        """Where room is short, the captures of cheaper cases make way."""
        if capture.size > MOST_BYTES:
            raise Unrepeatable(f"its arrays take over {MOST_BYTES >> 30} GiB, too much to copy")
        cases = (each for usage in self.account.usages for each in usage.cases.values())
        held = {each.capture: each for each in sorted(cases, key=lambda each: each.seconds) if each.capture}
        used = sum(path.stat().st_size for path in held)
        room = min(_MOST_BYTES_IN_ALL, (used + shutil.disk_usage(self._folder).free) // 2) - used
        for path, other in held.items():
            if room < capture.size and other.seconds < case.seconds:
                room += path.stat().st_size
                path.unlink()
                other.capture = None
        if room < capture.size:
            raise Unrepeatable(f"there is no room for a copy of its arrays in {self._folder.parent}")
        path = case.capture or self._folder / f"{os.urandom(8).hex()}.capture"
        with replacing(path) as aside:
            capture.save(aside, self._state.device)
        case.capture = path


_ledger_of = functools.cache(_Ledger)


class WatchedOverload(Overload):
    def _recorder(self, stats: BinaryStats) -> Recorder:
        return recorder(stats.record)

    def _load(self, version: Version, arguments: Arguments) -> Program:
        assert isinstance(self.policy, GenericPolicy)
        state, spec, pipeline = self._state, self.frontend.spec, self.policy.pipeline
        generic = pipeline.generic(version.launch_class)
        program, ledger = self.load(generic, {}), _ledger_of(state)
        foldables = Foldables(spec, pipeline, state.settings)
        function = cast(FunctionType, spec.function)
        names = tuple(names_of(function)) if is_users(function) else (spec.name,)
        usage = Usage(names, foldables.arguments, foldables.arrays, generic.folding_seconds)
        ledger.account.usages.append(usage)
        settings = state.settings._replace(machine=state.machine, watch=None)

        def capture(case: Case, launch: Launch, packed: bytes) -> None:
            try:
                if not is_users(function):
                    raise Unrepeatable("it is one of Numba's own")
                require_repeatable(pipeline.unit)
                pipeline.prepared(version.launch_class)
                memory = operands(self.signature, pipeline.unit, packed)
                found = Capture(
                    settings, pipeline, version.launch_class, generic, foldables, launch, packed, memory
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
                case.tally.launches += 1
                if case.tally.launches in _CAPTURED or (
                    case.tally.launches == 1 and len(usage.cases) <= _FIRSTS
                ):
                    capture(case, launch, packed)
                turn = Turn.of(launch, case.tally, 0, None)
                watching = time.perf_counter() - start
                try:
                    program(turn, packed)
                finally:
                    ledger.note_launch(watching)

        return run

    def _case(self, usage: Usage, values: Values) -> Case:
        if (combination := usage.combination(values)) not in usage.cases:
            usage.cases[combination] = Case()
            while name := usage.too_varied():
                # Times that are still to come would go to cases that are no more.
                self._state.device.synchronize()
                usage.give_up([name])
            combination = usage.combination(values)
        return usage.cases[combination]
