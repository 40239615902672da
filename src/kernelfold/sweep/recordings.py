"""Comparing two recordings (protocol/recording.py) element by element, a block at a time."""

import itertools
import math
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from kernelfold.protocol.closeness import close
from kernelfold.protocol.recording import Copy, Freedom, Header, copies, tolerance

_BLOCK = 1 << 18

IN_ANY_ORDER = "in any order where atomics decide it"
WITH_ATOMICS_TOLERANCE = "more loosely where atomics add"
ACROSS_WORKERS = "in any order among workers"
BY_SUMS = "in part by sums"


@dataclass
class Findings:
    #: For each place that differs, this describes the first difference. The earliest place comes first.
    differences: dict[str, str] = field(default_factory=dict)
    #: These are all the places that were compared.
    labels: list[str] = field(default_factory=list)
    #: These are the ways in which something agreed less than strictly.
    allowances: set[str] = field(default_factory=set)


def compare(actual: Path, expected: Path, source: str) -> Findings:
    """`source` names the expected recording in messages."""
    comparer = _Comparer(source)
    ours, theirs = _files_by_label(actual), _files_by_label(expected)
    for label in theirs | ours:
        comparer.findings.labels.append(label)
        if difference := comparer.place(ours.get(label, []), theirs.get(label, [])):
            comparer.findings.differences[label] = label + difference
    return comparer.findings


def _files_by_label(folder: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for path in sorted(folder.iterdir()):
        for first in itertools.islice(copies(path), 1):
            found.setdefault(first.header.label, []).append(path)
    return found


def _all_copies(paths: list[Path]) -> Iterator[Copy]:
    return itertools.chain.from_iterable(map(copies, paths))


def _identity(copy: Copy) -> tuple[object, ...]:
    header = copy.header
    return header.field, header.dtype, tuple(header.shape), header.sha256


class _Comparer:
    """Each method returns the words that follow a place's label in a message, or "" if all agrees."""

    def __init__(self, source: str) -> None:
        self._source = source
        self.findings = Findings()

    def place(self, ours: list[Path], theirs: list[Path]) -> str:
        count, expected_count = (sum(1 for _ in _all_copies(paths)) for paths in (ours, theirs))
        if count != expected_count:
            return f" gives {count:,} arrays, but {expected_count:,} in {self._source}"
        if len(ours) > 1 or len(theirs) > 1:
            return self._in_any_order(ours, theirs)
        for number, pair in enumerate(zip(_all_copies(ours), _all_copies(theirs), strict=True), 1):
            if difference := self._copy(*pair):
                return f", array {number:,} of {count:,}{difference}" if count > 1 else difference
        return ""

    def _in_any_order(self, ours: list[Path], theirs: list[Path]) -> str:
        """Threads and worker processes share out their jobs differently in each run."""
        self.findings.allowances.add(ACROSS_WORKERS)
        surplus = Counter(map(_identity, _all_copies(ours)))
        surplus.subtract(map(_identity, _all_copies(theirs)))
        unmatched = list(_taking(_all_copies(theirs), -surplus))
        for copy in _taking(_all_copies(ours), +surplus):
            match = next((other for other in unmatched if not self._copy(copy, other)), None)
            if match is None:
                return self._copy(copy, unmatched[0])
            unmatched.remove(match)
        return ""

    def _copy(self, actual: Copy, expected: Copy) -> str:
        if _identity(actual) == _identity(expected):
            return ""
        ours, theirs = actual.header, expected.header
        if _identity(actual)[:-1] != _identity(expected)[:-1]:
            return f": it is {ours.dtype}{ours.shape}, but {theirs.dtype}{theirs.shape} in {self._source}"
        freedom = ours.freedom | theirs.freedom
        allowed = tolerance(theirs.dtype, freedom)
        if ours.sums or theirs.sums:
            return self._by_sums(ours, theirs, allowed, freedom)
        difference = self._elements(theirs, _blocks(actual), _blocks(expected), allowed, "element")
        if difference and freedom & Freedom.ORDER:
            self.findings.allowances.add(IN_ANY_ORDER)
            in_a_row = theirs._replace(shape=[math.prod(theirs.shape)])
            difference = self._elements(
                in_a_row, _sorted(actual), _sorted(expected), allowed, "once sorted, element"
            )
        if allowed > tolerance(theirs.dtype, Freedom.NONE):
            self.findings.allowances.add(WITH_ATOMICS_TOLERANCE)
        return difference

    def _by_sums(self, ours: Header, theirs: Header, allowed: float, freedom: int) -> str:
        """The recording had no room for these. Two that have the same bits never come here."""
        self.findings.allowances.add(BY_SUMS)
        if freedom & Freedom.ORDER or not (ours.sums and theirs.sums):
            return (
                "" if allowed or freedom & Freedom.ORDER else f": its checksum is not that in {self._source}"
            )
        (checksum, weighted, _), (expected_checksum, expected_weighted, norm) = ours.sums, theirs.sums
        if allowed and checksum == expected_checksum and abs(weighted - expected_weighted) <= allowed * norm:
            return ""
        return f": its sums are not those in {self._source}, and it came too late to be recorded whole"

    def _elements(
        self,
        header: Header,
        ours: Iterator[np.ndarray],
        theirs: Iterator[np.ndarray],
        allowed: float,
        what: str,
    ) -> str:
        for start, actual, expected in zip(itertools.count(0, _BLOCK), ours, theirs):
            good = close(actual, expected, allowed)
            if not good.all():
                first = int(np.argmin(good))
                index = [int(at) for at in np.unravel_index(start + first, header.shape)]
                which = f"{what} {index}{header.field}" if index else f"the value{header.field}"
                return f": {which} is {actual[first]!s}, but {expected[first]!s} in {self._source}"
        return ""


def _taking(candidates: Iterator[Copy], wanted: Counter[tuple[object, ...]]) -> Iterator[Copy]:
    for copy in candidates:
        if wanted[_identity(copy)]:
            wanted[_identity(copy)] -= 1
            yield copy


def _dtype(name: str) -> np.dtype:
    if name.startswith(("bfloat", "float8")):
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, name))
    return np.dtype(name)


def _blocks(copy: Copy) -> Iterator[np.ndarray]:
    dtype, count = _dtype(copy.header.dtype), math.prod(copy.header.shape)
    with open(copy.path, "rb") as file:
        file.seek(copy.offset)
        for start in range(0, count, _BLOCK):
            yield np.frombuffer(file.read(min(_BLOCK, count - start) * dtype.itemsize), dtype)


def _sorted(copy: Copy) -> Iterator[np.ndarray]:
    """The sort is in a mapped file, whose pages the system can give up."""
    with tempfile.TemporaryFile(dir=copy.path.parent) as file:
        file.writelines(block.tobytes() for block in _blocks(copy))
        file.flush()
        values = np.memmap(file, _dtype(copy.header.dtype), "r+")
        values.sort()
        for start in range(0, values.size, _BLOCK):
            yield np.array(values[start : start + _BLOCK])
