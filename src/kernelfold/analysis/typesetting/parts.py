"""Saving a figure or table, which may go on over several parts."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path

from kernelfold.analysis.typesetting.latex import write_caption
from kernelfold.files import write_bytes


def save(stem: Path, parts: Sequence[tuple[dict[str, bytes], str]]) -> list[Path]:
    """Write `<stem>.<format>`, `<stem>-part2.<format>` and so on. A part is its files and its caption."""
    paths = []
    for number, (contents, caption) in enumerate(parts, 1):
        name = stem.name if number == 1 else f"{stem.name}-part{number}"
        for ending, content in contents.items():
            paths.append(stem.with_name(f"{name}.{ending}"))
            write_bytes(paths[-1], content)
        if caption:
            paths.append(write_caption(paths[-1], caption))
    # An earlier, longer one may have left further parts.
    stale = re.compile(rf"-part\d+(\.({'|'.join(parts[0][0])})|-caption\.tex)")
    for path in stem.parent.glob(f"{glob.escape(stem.name)}-part*"):
        if stale.fullmatch(path.name.removeprefix(stem.name)) and path not in paths:
            path.unlink()
    return paths
