"""The hook of `profile`: it times each launch, and counts some on copies of their arrays."""

import atexit
import functools
import linecache
import math
import operator
import os
import pickle
import struct
import time
from collections.abc import Callable
from types import FunctionType
from typing import cast

from kernelfold import backends, environment
from kernelfold.backends.base import Device, Launch, Program, TimedLaunch
from kernelfold.compiler.pipeline import Pipeline, Stores, open_pipeline
from kernelfold.compiler.roles import Target
from kernelfold.compiler.tiling import Tiling
from kernelfold.compiler.unit import Unit
from kernelfold.errors import Deadlock, KernelfoldError
from kernelfold.protocol.modes import JIT
from kernelfold.protocol.profiling import NO_CARD, USUAL_ARCH
from kernelfold.runtime.hooks.ledger import Ledger
from kernelfold.runtime.overload import Hook, Overload
from kernelfold.runtime.policy import Version
from kernelfold.runtime.replay.tracing import Tracing, own_settings
from kernelfold.runtime.session import Session
from kernelfold.user_code import is_users, names_of, users_frame
from kernelfold.warps import sampling
from kernelfold.warps.account import Account, KernelAccount, Shape
from kernelfold.warps.counts import Survey
from kernelfold.warps.layout import Place

_MOST_SHAPES = 256
#: The driver's counts may decide a gate, and so get larger samples.
_EFFORT_FOR_A_GATE = 8
#: Copying this many bytes takes as long as an event of the log.
_BYTES_AN_EVENT = 32
#: `advise` counts only the kernels that fold in fewer seconds than this, since counting compiles them again.
_QUICK_TO_COMPILE = 0.5


class ProfileLedger(Ledger):
    def __init__(self, state: Session) -> None:
        assert state.settings.profile and state.timeline
        self._state, self._timeline = state, state.timeline
        self.hooks: list[Profiling] = []
        self._ended, self._first_process = 0.0, os.getpid()
        super().__init__(state.settings.profile)
        atexit.register(self.end)

    def start_afresh(self) -> None:
        super().start_afresh()
        for hook in self.hooks:
            hook.start_afresh()
        if os.getpid() != self._first_process:
            self._timeline.seconds.clear()
            self._timeline.copies.clear()

    @property
    def _device(self) -> Device | None:
        """A program that has not used one is not made to."""
        return vars(self._state).get("device")

    @property
    def arch(self) -> str:
        target = self._device and self._device.compiler.target
        own = target.arch if target and target.machine == "nvidia" else USUAL_ARCH
        return self._state.settings.profile_arch or own

    def end(self) -> None:
        self._ended, self.has_news = time.monotonic(), True

    def content(self) -> bytes:
        state, timeline = self._state, self._timeline
        with state.lock:
            kernels = [hook.account() for hook in self.hooks]
            files = {place.file for place in timeline.copies}
            for kernel in kernels:
                lines = kernel.layout.lines if kernel.layout else []
                files.update(place.file for place in (kernel.definition, kernel.launched_at, *lines))
            sources = {file: linecache.getlines(file) for file in files}
            times = state.began, self._ended, dict(timeline.seconds), dict(timeline.copies)
            device = self._device.name if self._device else "this host"
            return pickle.dumps(Account(device, self.arch, *times, kernels, sources, environment.stand_ins()))


ledger_of = functools.cache(ProfileLedger)


class Profiling(Hook):
    def __init__(self, overload: Overload) -> None:
        super().__init__(overload)
        state = overload.state
        assert state.timeline
        self._timeline, self._ledger = state.timeline, ledger_of(state)
        function, frame = cast(FunctionType, overload.frontend.spec.function), users_frame()[0]
        self._account = KernelAccount(
            tuple(names_of(function)) if is_users(function) else (overload.frontend.spec.name,),
            overload.frontend.spec.argument_names,
            Place(function.__code__.co_filename, function.__code__.co_firstlineno),
            Place(frame.f_code.co_filename, frame.f_lineno),
            is_users(function),
            overload.frontend.spec.remap if state.settings.mode is JIT else None,
            Unit(overload.pipeline.unit.artifact),
            overload.frontend.spec.most_threads,
        )
        slots = overload.binder.slots
        self._unpack = struct.Struct(slots).unpack
        #: Launches that agree in these, and in their shape, are likely to count alike.
        self._integers = operator.itemgetter(
            slice(0), *(at for at, slot in enumerate(slots) if slot not in "Pfd")
        )
        self._tracing: Tracing | None = None
        self._is_prepared = self._runs_in_order = False
        self._ledger.hooks.append(self)

    def start_afresh(self) -> None:
        account = self._account
        account.launches = account.threads = account.nanoseconds = 0
        account.shapes.clear()
        self._surveyed_work = 0.0
        if account.layout:
            self._tally = sampling.Tally(
                account.layout, _EFFORT_FOR_A_GATE if self.overload.state.settings.report else 1
            )

    def account(self) -> KernelAccount:
        self._account.counts = self._tally.total if self._tracing else None
        return self._account

    def wrap(self, load: Callable[[], Program], version: Version) -> Program:
        program = load()
        self._timeline.note_compiling()
        if not self._is_prepared:
            self._timeline.spend("own", self._prepare, version)
        return functools.partial(self._launch, program)

    def _prepare(self, version: Version) -> None:
        self._is_prepared, overload, account = True, self.overload, self._account
        if (
            overload.state.settings.watch
            and overload.pipeline.generic(version.launch_class).folding_seconds > _QUICK_TO_COMPILE
        ):
            account.obstacle = "it takes long to compile"
            return
        try:
            self._tracing = Tracing(overload, account.remap)
            account.layout = self._tracing.kernel.layout
        except KernelfoldError as error:
            account.obstacle = str(error)
        except Exception as error:  # Whatever goes wrong in here, the program must go on.
            account.obstacle = (
                f"compiling it with counters failed, which is a bug in kernelfold ({error!r:.200})"
            )
        self.start_afresh()
        if self._ledger.arch != NO_CARD:
            account.for_card = self._for_card()

    def _for_card(self) -> Pipeline | str:
        overload = self.overload
        try:
            compiler = backends.compiler_for(Target("nvidia", self._ledger.arch))
            stores = Stores(own_settings(overload.state.settings))
            return open_pipeline(overload.frontend, overload.signature, compiler, stores)[0]
        except Exception as error:  # The front end's errors share no class.
            return str(error).strip().partition("\n")[0]

    def _launch(self, program: Program, launch: Launch, packed: bytes) -> None:
        state = self.overload.state
        if state.device.is_capturing(launch.stream):
            program(launch, packed)
            return
        program(self._timeline.spend("own", self._note, launch, packed), packed)
        # On a GPU too, the parts of the time add up only if the host waits for each kernel.
        if not state.settings.watch:
            state.device.synchronize()

    def _note(self, launch: Launch, packed: bytes) -> TimedLaunch:
        account, made = self._account, self._as_made(launch)
        shape = Shape(made.grid, made.block, made.shared_bytes)
        with self.overload.state.lock:
            account.launches += 1
            account.threads += math.prod(launch.grid) * math.prod(launch.block)
            if shape in account.shapes or len(account.shapes) < _MOST_SHAPES:
                account.shapes[shape] += 1
            if self._tracing:
                self._count(self._tracing, launch, packed, (shape, self._integers(self._unpack(packed))))
            self._ledger.changed()
        return TimedLaunch.of(launch, self._add_time)

    def _as_made(self, launch: Launch) -> Launch:
        remap = self._account.remap
        return launch.tiled(Tiling.of(remap, launch.grid, launch.block)) if remap else launch

    def _add_time(self, nanoseconds: int) -> None:
        self._account.nanoseconds += nanoseconds
        self._timeline.add("kernels", nanoseconds / 1e9)
        self._ledger.has_news = True

    def _count(self, tracing: Tracing, launch: Launch, packed: bytes, case: object) -> None:
        if not (budget := self._tally.budget(case)):
            self._tally.estimate(case, launch)
            return
        try:
            with tracing.begun(launch, packed):
                if self._runs_in_order:
                    counts, work, whole_work = sampling.count_in_order(tracing.kernel, budget)
                else:
                    counts, work, whole_work = sampling.count_launch(
                        tracing.kernel, budget, self._tally.counted
                    )
        except (KernelfoldError, MemoryError) as error:
            # A block may have waited for an earlier one that was left out.
            if isinstance(error, Deadlock) and not self._runs_in_order:
                self._runs_in_order = True
                self._count(tracing, launch, packed, case)
            else:
                self._tracing, self._account.obstacle = None, f"running it again on the CPU failed: {error}"
            return
        self._tally.add(case, launch, counts, work + tracing.copied / _BYTES_AN_EVENT, whole_work)
        if whole_work > 1.5 * self._surveyed_work:
            self._surveyed_work = whole_work
            made = tracing.kernel.launch
            self._account.survey = Survey(made.grid, made.block, tracing.arrays, tracing.kernel.probes.copy())
