"""The one place where a process remembers the code that it has loaded."""

from collections.abc import Callable, Hashable
from typing import Any

from kernelfold.backends.base import Launch
from kernelfold.runtime.policy import Version

_MOST_SHORTCUTS = 4096


class Entry:
    """Holds one loaded program. Whatever remembers a launch keeps the entry, and never the program.

    So assigning to `program` takes effect at the next launch, and None sends that launch back to the policy.
    """

    __slots__ = ("program",)

    def __init__(self) -> None:
        self.program: Callable[[Launch, Any], None] | None = None


class CodeCache:
    """The loaded programs of one overload. It is changed only under the session's lock, and read without."""

    def __init__(self) -> None:
        self._entries: dict[Version, Entry] = {}
        #: These lead from all that the policy's choice could depend on straight to the entry that it chose.
        self.shortcuts: dict[Hashable, Entry] = {}

    def entry(self, version: Version) -> Entry:
        return self._entries.setdefault(version, Entry())

    def add_shortcut(self, key: Hashable, entry: Entry) -> None:
        if len(self.shortcuts) >= _MOST_SHORTCUTS:
            self.shortcuts.clear()
        self.shortcuts[key] = entry

    def drop_all(self) -> None:
        for entry in self._entries.values():
            entry.program = None
