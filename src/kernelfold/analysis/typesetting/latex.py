"""Text and captions as LaTeX that needs no package. Whatever a name holds, it compiles and stays text."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from kernelfold.analysis.typesetting.notes import Hint, sentence
from kernelfold.files import write_text
from kernelfold.text import printable

_GREEK = "αβγδεζηθικμνξπρστφχψω"
#: The symbols come from the fonts for mathematics, since those for text may be bitmaps.
_SPECIAL = (
    {character: f"\\{character}" for character in "&%#_"}
    | {letter: f"$\\{unicodedata.name(letter).split()[-1].lower()}$" for letter in _GREEK}
    | {
        "$": r"$\mathdollar$", "{": r"$\{$", "}": r"$\}$", "\\": r"$\backslash$",
        "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", '"': r'\texttt{"}', "`": r"\`{}",
        "<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}", "*": "{*}",
        "×": r"$\times$", "±": r"$\pm$", "µ": r"$\mu$", "†": r"$\dagger$", "‡": r"$\ddagger$",
        "§": r"$\mathsection$", "“": "``", "”": "''", "’": "'{}", "–": "--", "—": "---", "…": r"\dots{}",
        "λ": r"$\lambda$",
        "ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}", "ł": r"\l{}", "\ufffd": "?",
    }
)  # fmt: skip
_COMBINING = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENTS = dict(zip(_COMBINING, "`'^~=u.\"rHvc", strict=True))
#: TeX would join these pairs into one character.
_LIGATURE = re.compile(r"(?<=-)(?=-)|(?<=')(?=')|(?<=,)(?=,)")


def text(plain: str) -> str:
    return "{}".join("".join(map(_character, part)) for part in _LIGATURE.split(typeable(plain)))


def typeable(plain: str) -> str:
    """Write a character that LaTeX's own fonts lack as its code point."""
    return "".join(
        character if _character(character) else f"[U+{ord(character):04X}]"
        for character in unicodedata.normalize("NFC", printable(plain))
    )


def _character(character: str) -> str:
    if character in _SPECIAL or character.isascii():
        return _SPECIAL.get(character, character)
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"
    return ""


def caption(notes: Iterable[str]) -> str:
    """A hint is for the author, and so becomes a comment."""
    lines = (
        f"% {printable(note)}" if isinstance(note, Hint) else text(sentence(note)) for note in notes if note
    )
    return "".join(f"{line}\n" for line in lines)


def write_caption(beside: Path, words: str) -> Path:
    path = beside.with_name(f"{beside.stem}-caption.tex")
    write_text(path, words)
    return path
