"""Reading text in any encoding that people save, and writing files whole or not at all."""

import contextlib
import json
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from kernelfold.errors import KernelfoldError, UsageError

_UNSAFE = re.compile(r"[^A-Za-z0-9_.+-]|^[.-]")
_LONGEST_NAME = 64
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


class Decoded(NamedTuple):
    text: str
    encoding: str


def read_bytes(path: Path) -> bytes:
    return b"".join(_blocks(path))


def encoding_of(path: Path) -> str:
    """Blocks of ASCII say nothing of it, so a large file is not held in memory for their sake."""
    return decode(b"".join(block for block in _blocks(path) if not block.isascii())).encoding


def _blocks(path: Path) -> Iterator[bytes]:
    try:
        with open(path, "rb") as file:
            yield from iter(lambda: file.read(1 << 16), b"")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def decode(data: bytes) -> Decoded:
    """Decode a tool's or a spreadsheet's file: by its byte-order mark, else as UTF-8 or Windows-1252."""
    from charset_normalizer import from_bytes

    # With one byte to judge by, it takes the first valid encoding, and not the one that looks most like
    # prose.
    match = from_bytes(
        data, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )[0]
    return Decoded(str(match), match.encoding)


def parse_json(text: str | bytes) -> Any:
    """Read JSON that a user may have edited. Whatever is wrong with it is a ValueError."""
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _sha256(text: str) -> str:
    import hashlib  # It loads OpenSSL, which `--list` need not wait for.

    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def digest(*parts: object) -> str:
    """Return a key for values that JSON, or else `str`, describes in full."""
    return _sha256(json.dumps(parts, sort_keys=True, default=str))[:16]


def safe_name(text: str) -> str:
    """Return a part of a file name. Text that had to change gets a digest, so that names stay different."""
    name = _UNSAFE.sub("_", text)[:_LONGEST_NAME]
    if name == text:
        return name
    return f"{name}_{_sha256(text)[:8]}"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name beside `path` to write to, and then rename it into place.

    Readers never see a part of the file or folder, and writers need no lock, on a shared file system either.
    A folder replaces none: if another process was first, its folder stays.
    """
    aside = path.with_name(f".{os.urandom(8).hex()}.tmp")
    if not path.parent.is_dir():
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield aside
        try:
            os.replace(aside, path)
        except OSError:
            if not (aside.is_dir() and path.is_dir()):
                raise
    finally:
        if os.path.isdir(aside):
            import shutil

            shutil.rmtree(aside, ignore_errors=True)
        else:
            with contextlib.suppress(OSError):
                aside.unlink()


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[Path]:
    try:
        with replacing(path) as aside:
            yield aside
    except OSError as error:
        raise KernelfoldError(f"cannot write {path}: {error.strerror or error}") from error


@contextlib.contextmanager
def write_atomically(path: Path) -> Iterator[TextIO]:
    """Yield a UTF-8 file that takes the place of `path` once it is whole."""
    with _writing(path) as aside, open(aside, "x", encoding="utf-8", errors="replace", newline="") as file:
        yield file


def write_bytes(path: Path, data: bytes) -> None:
    with _writing(path) as aside:
        aside.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as file:
        file.write(text)
