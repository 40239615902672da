"""A digest of a program's launches and their input, which shows whether two runs did the same."""

import os
import zlib

from kernelfold.backends.base import Launch
from kernelfold.files import digest
from kernelfold.runtime.arrays import arrays_in
from kernelfold.runtime.binder import Arguments
from kernelfold.runtime.policy import GenericPolicy, Policy
from kernelfold.runtime.session import Session

#: Once a kernel's arrays have cost so many bytes, a large one is read only at launch 1, 2, 4 and so on.
_MOST_BYTES, _LARGE = 2 << 30, 64 << 10


class LaunchDigest:
    def __init__(self, name: str, policy: Policy, state: Session) -> None:
        self._name, self._policy, self._state = name, policy, state
        self._launches = self._bytes = 0
        # What it reads by a bare address is unknown, and so is never the same.
        is_opaque = isinstance(policy, GenericPolicy) and policy.unit().may_alias
        self._salt = os.urandom(8).hex() if is_opaque else ""

    def add(self, launch: Launch, arguments: Arguments) -> None:
        policy, state = self._policy, self._state
        if state.is_sampling or state.device.is_capturing(launch.stream):
            return
        with state.lock:
            self._launches += 1
            is_thorough = self._bytes < _MOST_BYTES or self._launches.bit_count() == 1
            contents = []
            for low, high in filter(None, (array._extent for array in arrays_in(arguments))):
                if is_thorough or high - low < _LARGE:
                    self._bytes += high - low
                    contents += [
                        zlib.crc32(chunk.data) for chunk in state.device.chunks(low, high, launch.stream)
                    ]
            values = repr(policy.binder.without_addresses(arguments))
            shape = launch.grid, launch.block, launch.shared_bytes, bool(launch.stream)
            own = digest(
                self._name,
                policy.binder.parameters,
                policy.watched_slots,
                shape,
                values,
                contents,
                self._salt,
            )
            # A sum does not depend on the order of threads and workers.
            state.report.launch_digest = (state.report.launch_digest or 0) + int(own, 16)
