"""Telling what a build wrote, and copying that: the next mode's build may remove or replace it."""

import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from kernelfold.sweep.builders.base import Build

_INTERMEDIATE = (".o", ".obj", ".a", ".d")
_LIBRARY = re.compile(r"\.so(\.\d+)*$")


class FileState(NamedTuple):
    #: One of these two changes whenever the file is written.
    inode: int
    changed: int
    is_executable: bool


def survey(top: Path) -> dict[str, FileState]:
    found = {}
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if name not in (".git", ".work", "CMakeFiles")]
        if "sweep.json" in files:
            folders.clear()
        for path in (os.path.join(folder, name) for name in files if not name.endswith(_INTERMEDIATE)):
            if os.path.isfile(path):
                status = os.stat(path)
                found[os.path.relpath(path, top)] = FileState(
                    status.st_ino,
                    status.st_ctime_ns,
                    os.access(path, os.X_OK),
                )
    return found


def copy_products(top: Path, before: dict[str, FileState], build: Build, copy: Path) -> None:
    """Copy new and executable files, and link the rest, so that a program finds its neighbours."""
    after = survey(top)
    build.written = [name for name, state in after.items() if before.get(name) != state]
    copied = {*build.written, *(name for name, state in after.items() if state.is_executable)}
    folders = {Path(), *(parent for name in copied for parent in Path(name).parents)}
    for folder in sorted(folders):
        (copy / folder).mkdir()
        for entry in (folder / name for name in os.listdir(top / folder)):
            source = top / entry
            if source.is_symlink() and source.resolve().is_relative_to(top.resolve()):
                (copy / entry).symlink_to(os.path.relpath(source.resolve(), source.parent.resolve()))
            elif str(entry) in copied:
                shutil.copy2(source, copy / entry)
            elif entry not in folders:
                (copy / entry).symlink_to(source)
    build.libraries = sorted({os.path.dirname(name) for name in build.written if _LIBRARY.search(name)})
