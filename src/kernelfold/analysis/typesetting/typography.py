"""Measuring text and breaking it into lines. All lengths are in points."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path

import matplotlib
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from kernelfold.text import printable

#: The size of all text in figures.
FONT = 7.0
LEADING = 1.2 * FONT
_ROMAN = Path(matplotlib.get_data_path(), "fonts", "ttf", "cmr10.ttf")
#: In ems, for a character that TeX takes from another font.
_SYMBOL = 0.85


def text_width(text: str) -> float:
    """Return its width in a figure."""
    return text_to_path.get_text_width_height_descent(text, FontProperties(size=FONT), ismath=False)[0]


def roman_width(text: str, size: float) -> float:
    """Return its width in Computer Modern, which is the widest of the usual faces."""
    return size * sum(map(_ems, text))


@functools.cache
def _ems(character: str) -> float:
    if not character.isascii() or not (character.isalnum() or character in " .,:;!?'()[]/-+=*%@#&"):
        return _SYMBOL
    face = FontProperties(fname=_ROMAN, size=1)
    # Alone, a character would be measured by its ink.
    between, alone = (
        text_to_path.get_text_width_height_descent(text, face, ismath=False)[0]
        for text in (f"({character})", "()")
    )
    return between - alone


def wrap(text: str, width: float) -> list[str]:
    """Break a figure's text at spaces, and after hyphens."""
    return wrapped(printable(text).split(), width, text_width)


def wrapped(words: Iterable[str], width: float, measure: Callable[[str], float]) -> list[str]:
    """Fill lines with the words. One that is wider than a line is broken, after a hyphen if it can be."""
    lines = [""]
    for word in words:
        joined = f"{lines[-1]} {word}".lstrip()
        if measure(joined) <= width:
            lines[-1] = joined
            continue
        while word:
            keep = len(word)
            while keep > 1 and (needed := measure(word[:keep])) > width:
                keep = max(1, min(keep - 1, int(keep * width / needed)))
            if keep < len(word):
                keep = max(word.rfind(joint, keep // 3, keep) for joint in "-_") + 1 or keep
            lines.append(word[:keep])
            word = word[keep:]
    return [line for line in lines if line] or [""]
