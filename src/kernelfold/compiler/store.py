"""The two folders of compiled code: the build folder and the stored cache."""

import hashlib
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from kernelfold.files import replacing

_MAGIC = b"kernelfold cache 1\n"
_DIGEST_BYTES = 32


class Artifact(NamedTuple):
    """The output of a stage of compilation, and what later stages must know of it (as JSON)."""

    data: bytes
    metadata: dict[str, Any]


class Store:
    """Entries are written aside and renamed into place, and carry a checksum of their name and content.

    So processes need no lock, and an entry that is damaged, or of another format, is a miss.
    Without a folder, nothing is kept.
    """

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._warned = False

    def get(self, name: str) -> Artifact | None:
        if self.folder is None:
            return None
        try:
            content = (self.folder / name).read_bytes()
        except OSError:
            return None
        body = content[len(_MAGIC) + _DIGEST_BYTES :]
        if not content.startswith(_header(name, body)):
            return None
        metadata, _, data = body.partition(b"\n")
        return Artifact(data, json.loads(metadata))

    def get_or_make(self, name: str, make: Callable[[], Artifact]) -> Artifact:
        artifact = self.get(name)
        if not artifact:
            artifact = make()
            self.put(name, artifact)
        return artifact

    def put(self, name: str, artifact: Artifact) -> None:
        if self.folder is None:
            return
        body = json.dumps(artifact.metadata).encode() + b"\n" + artifact.data
        try:
            with replacing(self.folder / name) as aside:
                aside.write_bytes(_header(name, body) + body)
        except OSError as error:
            if not self._warned:
                self._warned = True
                print(
                    f"kernelfold: cannot keep compiled code in {self.folder}: {error.strerror}",
                    file=sys.stderr,
                )


def _header(name: str, body: bytes) -> bytes:
    return _MAGIC + hashlib.sha256(name.encode() + body).digest()
