"""One folded version that `auto` mode has considered, and what is stored of it for the next run."""

from typing import Any, Literal

from kernelfold.backends.base import Launch, Program
from kernelfold.compiler.pipeline import Binary
from kernelfold.runtime.auto.trial import Trial
from kernelfold.runtime.foldables import Foldables, Values

#: A failure is not stored, since its cause may pass.
Verdict = Literal["open", "kept", "rejected", "failed"]


class Candidate:
    def __init__(self, values: Values, foldables: Foldables) -> None:
        self.values, self.spelt = values, foldables.spell(values)
        self.folding = foldables.folding(values)
        self._mask, self._bits = foldables.mask(values)
        self.verdict: Verdict = "open"
        self.trial = Trial([])
        self.speedup = 1.0
        #: Whether its output has been held against the generic code's.
        self.is_checked = False
        self._is_inherited = False
        #: The process with this id has asked the background for it, which answers with a binary or an error.
        self.asked_by: int | None = None
        self.answer: Binary | Exception | None = None
        self.program: Program | None = None
        #: In this process, compiling it took so many seconds, and it has run for so many nanoseconds.
        self.cost, self.nanoseconds = 0.0, 0

    def __str__(self) -> str:
        return ", ".join(f"{name}={text}" for name, text in self.spelt.items())

    def fits(self, launch: Launch, bits: int) -> bool:
        """`bits` is the packed slots as one integer."""
        _, grid, block, _, _ = self.folding
        return (
            bits & self._mask == self._bits
            and (grid is None or grid == launch.grid)
            and (block is None or block == launch.block)
        )

    @property
    def unpaid(self) -> float:
        """Return the seconds of its compiling that it has not saved yet."""
        saved = self.nanoseconds / 1e9 * (self.speedup - 1) if self.verdict == "kept" else 0.0
        return max(self.cost - saved, 0.0)

    @property
    def is_worth_storing(self) -> bool:
        """If a run ends while compiling, the next begins with that. But only one does: it may be as short."""
        is_second_attempt = self._is_inherited and self.asked_by and not self.program
        return self.verdict != "failed" and not (self.verdict == "open" and is_second_attempt)

    def lesson(self) -> dict[str, Any]:
        pairs = self.trial.pairs if self.verdict == "open" else []
        return {"values": self.values, "verdict": self.verdict, "speedup": self.speedup, "pairs": pairs}

    @classmethod
    def from_lesson(cls, lesson: dict[str, Any], foldables: Foldables) -> "Candidate":
        candidate = cls({name: tuple(bits) for name, bits in lesson["values"].items()}, foldables)
        candidate.verdict, candidate.speedup = lesson["verdict"], lesson["speedup"]
        candidate.trial = Trial(lesson["pairs"])
        candidate.is_checked, candidate._is_inherited = candidate.verdict == "kept", True
        return candidate
