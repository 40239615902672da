"""Writing a recording (protocol/recording.py)."""

import hashlib
import json
import os
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from kernelfold.compat.output.digests import Digest
from kernelfold.errors import KernelfoldError
from kernelfold.protocol.recording import MOST_BYTES, Freedom, Header

_BLOCK_BYTES = 1 << 22
#: One process fills at most one part in so many of the disk's free space.
_SHARE_OF_DISK = 16


class Recorder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._room = min(MOST_BYTES, shutil.disk_usage(folder).free // _SHARE_OF_DISK)
        #: Files are numbered in the order in which their places first copied.
        self._numbers: dict[str, int] = {}

    def add(self, label: str, field: str, values: np.ndarray, freedom: Freedom) -> None:
        digest = hashlib.sha256()
        for block in _blocks(values):
            digest.update(block)
        size, sums = values.nbytes, None
        if size > self._room:
            summary = Digest()
            summary.add(values)
            size, sums = 0, [summary.checksum, summary.weighted, summary.norm]
        self._room -= size
        header = Header(
            label, field, str(values.dtype), list(values.shape), freedom, digest.hexdigest(), size, sums
        )
        number = self._numbers.setdefault(label, len(self._numbers))
        path = self._folder / f"{number:06}-{os.getpid()}-{threading.get_ident()}"
        try:
            # The file is closed each time, since a worker may be killed as soon as it has sent its result.
            with open(path, "ab") as file:
                file.write(json.dumps(header).encode() + b"\n")
                file.writelines(_blocks(values) if size else ())
        except OSError as error:
            raise KernelfoldError(f"cannot record {label} in {self._folder}: {error.strerror}") from None


def _blocks(values: np.ndarray) -> Iterator[bytes]:
    flat = values.reshape(-1) if values.flags.c_contiguous else values.flat
    step = _BLOCK_BYTES // max(values.itemsize, 1) + 1
    return (flat[start : start + step].tobytes() for start in range(0, values.size, step))
