"""The state of one process: its settings, its device and its report."""

import atexit
import contextlib
import functools
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from kernelfold import backends, environment, variables
from kernelfold.backends import detect
from kernelfold.backends.base import Device, Direction, Stream
from kernelfold.compiler.pipeline import Pipeline, Stores
from kernelfold.compiler.roles import Frontend, Signature, Target
from kernelfold.environment import Settings, read_settings
from kernelfold.errors import KernelfoldError, hide_our_tracebacks
from kernelfold.protocol.modes import Mode
from kernelfold.protocol.report import ProgramReport
from kernelfold.runtime import workers
from kernelfold.runtime.copies import CopyObserver
from kernelfold.runtime.report import LiveReport
from kernelfold.runtime.timeline import Timeline

#: The values that `kf.parameter` has given, which it may do before there is a session.
tunables_used: dict[str, int] = {}
T = TypeVar("T")


class Session:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        #: The program's own work began then, after whatever kernelfold had to do first.
        self.began = time.monotonic()
        self.report = LiveReport(settings.trace, self._say_unfinished)
        self.stores = Stores(settings)
        #: Held while an overload is made, and while a binary is chosen, compiled and loaded.
        self.lock = threading.RLock()
        #: `Hook` classes that higher layers add to every overload, outside the runtime's own.
        self.hooks: list[Callable[[Any], Any]] = []
        self.copy_observers: list[CopyObserver] = []
        #: Units that an earlier session compiled, with the globals as they were then.
        self.pipelines: dict[tuple[Frontend, Signature], Pipeline] = {}
        #: Only under a profile.
        self.timeline = Timeline() if settings.profile else None
        #: Called last, to add to the report.
        self.before_report: list[Callable[[], None]] = []
        #: These hear of each `kf.sample` of kernels: its name, its call and whether it flushes.
        self.before_sample: list[Callable[[str, Callable[[], object], bool], None]] = []
        #: Whether `kf.sample` has emptied the caches since the last launch, as a replay must then do too.
        self.has_flushed = False
        #: Whether `kf.sample` has its first sample, from where the number of launches varies.
        self.is_sampling = False
        #: Whether the program has used `kf.check`, `kf.verifying` or `kf.verify`.
        self.checks_itself = False
        #: Whether the program may call `cuda.select_device`, so that only its first launch tells its GPU.
        self.may_switch_gpu = False
        self._has_said_unfinished = False
        #: No GPU's driver can be used on both sides of a fork.
        self._has_parents_device = False

    @functools.cached_property
    def machine(self) -> str:
        if self.settings.machine:
            return self.settings.machine
        machine, notices = detect.choose(functools.partial(detect.examine, may_switch=self.may_switch_gpu))
        for notice in notices:
            self.report.note(notice)
            # Child processes need not find that out, and say it, again.
            environment.export(variables.MACHINE, machine)
        return machine

    @functools.cached_property
    def device(self) -> Device:
        if self.settings.sanitize:
            from kernelfold.sanitizer.device import open_device

            return open_device(self.settings)
        try:
            device = backends.open_device(self.machine, self.settings)
        except KernelfoldError as error:
            if self.machine != "cpu":
                error.args = (f"{error}; {detect.OR_THE_CPU}",)
            raise
        device.notify = self.report.note
        return device

    def change_mode(self, mode: Mode) -> bool:
        """Return whether that is a change. Overloads that exist keep theirs, and a build step keeps `aot`."""
        if self.settings.building or mode is self.settings.mode:
            return False
        self.settings = self.settings._replace(mode=mode)
        self.stores = Stores(self.settings)
        return True

    def take_flush(self) -> bool:
        """Return whether the launch that is about to be made finds the caches flushed. The next will not."""
        has_flushed, self.has_flushed = self.has_flushed, False
        return has_flushed

    def timed_copy(
        self, copy: Callable[..., T], direction: Direction, size: int, stream: Any
    ) -> Callable[..., T]:
        """Under a profile, each copy between arrays is made through this."""
        if self.timeline is None or self.device.is_capturing(stream):
            return copy
        return self.timeline.copying(direction, size, functools.partial(self.device.order, stream, None))(
            copy
        )

    def finish(self) -> None:
        """Wait for the device, and report all that has happened since the last report."""
        device: Device | None = vars(self).get("device")
        try:
            if device and not self._has_parents_device:
                device.synchronize()
                self.report.wrong += device.overruns()
        except KernelfoldError as error:
            print(f"kernelfold: error: {error}", file=sys.stderr)
            self.report.wrong.append(str(error))
        if self.settings.report:
            for add_to_report in self.before_report:
                add_to_report()
            self._write_report(self.settings.report, device)

    def _write_report(self, path: str, device: Device | None) -> None:
        report = self.report
        report.worker = _worker()
        if report.worker and not report.has_news():
            return
        report.mode, report.parameters = self.settings.mode.name, tunables_used
        if device:
            report.machine, report.device, report.arch = (
                self.machine,
                device.name,
                device.compiler.target.arch,
            )
            report.threads, report.counter_reasons = device.threads, device.counter_reasons()
        report.add_up(self.settings.building, self.settings.mode.adapts)
        report.append_to(path)
        if report.worker:
            report.clear()
        self._has_said_unfinished = False

    def _say_unfinished(self) -> None:
        """If a worker is killed before its next report, the driver can then say that launches are missing."""
        if self.settings.report and not self._has_said_unfinished and (worker := _worker()):
            self._has_said_unfinished = True
            self.expect_jobs()
            ProgramReport(worker=worker, is_unfinished=True).append_to(self.settings.report)

    def expect_jobs(self) -> None:
        if self.settings.report and _worker():
            workers.call_before_sending(_finish_job)

    def idle(self) -> contextlib.ExitStack:
        """Wait for other threads' compiling and launches, and hold them back until the result is closed."""
        held = contextlib.ExitStack()
        held.enter_context(self.lock)
        if device := vars(self).get("device"):
            held.enter_context(device.idle())
        return held

    def inherit(self) -> None:
        """A forked child has a copy of its parent's accounts, which must not count twice."""
        self.report.clear()
        self._has_said_unfinished, self._has_parents_device = False, "device" in vars(self)


_session: Session | None = None
_is_forked = False
_held_for_fork: dict[int, contextlib.ExitStack] = {}


def current() -> Session:
    return _session or start(read_settings())


def start(settings: Settings) -> Session:
    """Begin a session, for a process that has none or a test that wants its own. Kernels keep their first."""
    global _session
    _session = Session(settings)
    if settings.report:
        workers.call_before_exit(_finish)
        _session.expect_jobs()
    return _session


@contextlib.contextmanager
def replaced(settings: Settings) -> Iterator[Session]:
    """Have a session of its own for a part of the program. Unless it sanitises, it has the same device."""
    global _session
    before, state = current(), Session(settings._replace(machine=current().machine))
    if not settings.sanitize:
        state.device = before.device
    _session = state
    try:
        yield state
    finally:
        _session = before


def synchronize() -> None:
    """Wait for all launches and copies."""
    current().device.synchronize()


def stream() -> Stream:
    """Return a new stream, for `kernel[blocks, threads, stream]` and copies."""
    return current().device.stream()


def target() -> Target:
    """Return the machine and the architecture that kernels run on, such as ("nvidia", "sm_90")."""
    return current().device.compiler.target


def host_threads() -> int:
    """Return how many threads the cpu back end uses. Give a library that is compared with it as many."""
    return current().settings.threads


def has_async_copy() -> bool:
    """Whether `kf.async_copy` is asynchronous on the machine in use, rather than an ordinary loop."""
    return target().has_async_copy


def note(text: str) -> None:
    """Warn the user once, and attach the warning to the results."""
    current().report.note(text)


def _worker() -> str | None:
    """Return a name for this process if it is a worker of the program's."""
    return str(os.getpid()) if _is_forked or workers.is_started_by_multiprocessing() else None


def _finish() -> None:
    if _session:
        _session.finish()


def _finish_job() -> None:
    if _session and _session.settings.report and _worker():
        with _session.idle():
            _finish()


def _before_fork() -> None:
    """A lock that another thread held would stay taken in the child for good."""
    _held_for_fork[threading.get_ident()] = _session.idle() if _session else contextlib.ExitStack()


def _after_fork() -> None:
    _held_for_fork.pop(threading.get_ident()).close()


def _after_fork_in_child() -> None:
    global _is_forked
    _after_fork()
    _is_forked = True
    if _session:
        _session.inherit()
        _session.expect_jobs()


# The first finaliser registers a handler, which frees Numba's arrays. It must run after ours has read them.
weakref.finalize(_finish, int).detach()
atexit.register(_finish)
# This is set on import, since `kf.jit` can fail before there is a session.
hide_our_tracebacks()
os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)
