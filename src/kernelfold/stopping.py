"""SIGTERM and SIGHUP end a command as Ctrl-C does: by an exception, so that every `with` cleans up."""

import contextlib
import signal
import threading
from collections.abc import Iterator


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number


def signal_of(interrupt: KeyboardInterrupt) -> int:
    return interrupt.number if isinstance(interrupt, Stopped) else signal.SIGINT


def exit_code(interrupt: KeyboardInterrupt) -> int:
    return 128 + signal_of(interrupt)


@contextlib.contextmanager
def signals_interrupt() -> Iterator[None]:
    """Leaves alone a signal that is ignored, as under nohup, or that has a handler already."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [
        n for n in (signal.SIGTERM, signal.SIGHUP) if is_main and signal.getsignal(n) == signal.SIG_DFL
    ]

    def stop(number: int, _: object) -> None:
        # A closing terminal sends several, and the later ones must not cut the cleaning short.
        for each in numbers:
            signal.signal(each, lambda *_: None)
        raise Stopped(number)

    for number in numbers:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
