"""Holding a stream back while the host queues work, so that its events enclose no wait for the host.

The gate is a kernel of one thread. It takes the address of two words of mapped host memory and a ticket, and
spins until the first word reaches the ticket. If that takes too long, it writes the ticket to the second word
and ends, so a host that waits for the GPU inside a hold cannot hang.
"""

import ctypes
from collections.abc import Callable

from kernelfold.backends.base import Launch
from kernelfold.backends.gpu.driver import DeviceFunction, Driver
from kernelfold.errors import KernelfoldError
from kernelfold.text import Notify

SYMBOL = "kernelfold_gate"
PATIENCE_NS = 20_000_000
#: After this many gates in a row have ended before their launch returned, launches must be synchronous.
_MOST_TIMEOUTS = 3
_ONE_THREAD = Launch((1, 1, 1), (1, 1, 1), 0, 0)


class _Words(ctypes.Structure):
    _fields_ = [("opened", ctypes.c_uint64), ("expired", ctypes.c_uint64)]


class StreamGate:
    def __init__(self, driver: Driver, image: Callable[[], bytes], notify: Notify, usable: bool) -> None:
        self._driver, self._image, self._notify, self._usable = driver, image, notify, usable
        self._function: DeviceFunction | None = None
        self._words = _Words()
        self._address, self._ticket = ctypes.c_uint64(), ctypes.c_uint64()
        self._pointers = (ctypes.c_void_p * 2)(*map(ctypes.addressof, (self._address, self._ticket)))
        self._timeouts = 0

    def close(self, stream: int) -> bool:
        """Whether this call closed it, and so has to open it. Called inside `with driver:`."""
        if not self._usable or self._words.opened < self._ticket.value:
            return False
        try:
            self._function = self._function or self._load()
        except KernelfoldError as error:
            self._give_up(str(error))
            return False
        self._ticket.value += 1
        try:
            self._driver.launch(self._function, _ONE_THREAD, stream, ctypes.addressof(self._pointers), False)
        except BaseException:
            self.open()
            raise
        self._timeouts = self._timeouts + 1 if self._words.expired == self._ticket.value else 0
        if self._timeouts == _MOST_TIMEOUTS:
            self._give_up("launches are synchronous")
        return True

    def open(self) -> None:
        """The host also calls this before it waits for the device, which would else wait for the gate."""
        ticket = self._ticket.value
        if self._words.opened < ticket:
            self._words.opened = ticket
            if self._words.expired == ticket and not self._timeouts:
                self._notify(
                    f"the host took over {PATIENCE_NS / 1e6:g} ms to queue some work, or waited for it "
                    "meanwhile, so that a time includes the host's delay"
                )

    def _load(self) -> DeviceFunction:
        function = self._driver.load(self._image(), SYMBOL, {})
        host, self._address.value = self._driver.allocate_mapped(ctypes.sizeof(_Words))
        self._words = _Words.from_address(host)
        self._words.opened = self._words.expired = 0
        return function

    def _give_up(self, why: str) -> None:
        self._usable = False
        self._notify(f"kernel times include the host's delay in launching each kernel: {why}")
