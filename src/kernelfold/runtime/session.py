"""The state of one process: its settings, its device and its report."""

import atexit
import contextlib
import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from kernelfold import variables
from kernelfold.errors import KernelfoldError
from kernelfold.runtime import backends, detect
from kernelfold.runtime.backends.base import Device, Target
from kernelfold.runtime.report import Report
from kernelfold.runtime.settings import Settings, read_settings
from kernelfold.runtime.store import Store


class Session:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.report = Report(trace=[] if settings.trace else None)
        self.builds = Store(settings.build_dir)
        self.cache = Store(settings.cache_dir)
        #: Held while code is looked up or compiled.
        self.lock = threading.RLock()
        #: Called with the overload, the launch and its arguments whenever a launch may need another binary.
        self.observers: list[Callable[..., None]] = []
        self._compiling = False

    @functools.cached_property
    def machine(self) -> str:
        if self.settings.machine:
            return self.settings.machine
        machine, notices = detect.choose()
        for notice in notices:
            self.report.note(notice)
            # Child processes need not find that out, and say it, again.
            os.environ[variables.MACHINE] = machine
        return machine

    @functools.cached_property
    def device(self) -> Device:
        try:
            device = backends.open_device(self.machine, self.settings)
        except KernelfoldError as error:
            if self.machine != "cpu":
                error.args = (f"{error}; {detect.OR_THE_CPU}",)
            raise
        device.notify = self.report.note
        return device

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """Count the time inside as JitTime, or as Ctime in the build step."""
        outermost, self._compiling = not self._compiling, True
        start = time.perf_counter()
        try:
            yield
        finally:
            if outermost:
                self._compiling = False
                self.report.compile_time += time.perf_counter() - start

    def finish(self) -> None:
        device = vars(self).get("device")
        try:
            if device:
                device.synchronize()
        except KernelfoldError as error:
            print(f"kernelfold: error: {error}", file=sys.stderr)
            self.report.wrong.append(str(error))
        parameters = sys.modules.get("kernelfold.runtime.parameters")
        if self.settings.report:
            self.report.write(
                self.settings.report,
                self.settings.building,
                mode=self.settings.mode,
                machine=device and self.machine,
                device=device and device.name,
                arch=device and device.compiler.target.arch,
                threads=self.settings.threads if device and self.machine == "cpu" else None,
                counter_reasons=device.counters.reasons if device and device.counters else {},
                parameters=parameters.used if parameters else {},
            )


_session: Session | None = None


def current() -> Session:
    return _session or start(read_settings(os.environ))


def start(settings: Settings) -> Session:
    """Begin a session, for a process that has none or a test that wants its own. Kernels keep their first."""
    global _session
    _session = Session(settings)
    return _session


def synchronize() -> None:
    """Wait for all launches and copies."""
    current().device.synchronize()


def stream() -> Any:
    """A new stream, for `kernel[blocks, threads, stream]` and copies."""
    return current().device.stream()


def target() -> Target:
    """The machine and the architecture that kernels run on, such as ("nvidia", "sm_90")."""
    return current().device.compiler.target


def host_threads() -> int:
    """How many threads the cpu back end uses. Give a library that is compared with it as many."""
    return current().settings.threads


def _finish(process: int) -> None:
    # A forked child has a copy of the parent's report, which must not count twice.
    if _session and os.getpid() == process:
        _session.finish()


def _explain(usual: Callable[..., object], kind: type, error: BaseException, traceback: Any) -> None:
    if not isinstance(error, KernelfoldError):
        usual(kind, error, traceback)
        return
    print(f"kernelfold: error: {error}", file=sys.stderr)
    if not hasattr(sys, "ps1"):
        sys.exit(error.exit_code)


atexit.register(_finish, os.getpid())
sys.excepthook = functools.partial(_explain, sys.excepthook)
