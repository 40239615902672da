"""The kinds of value that several schemas share: modes, variables, arguments and patterns."""

import re
import shlex
from collections.abc import Iterable

from kernelfold import variables
from kernelfold.protocol.columns import RESERVED_COLUMNS
from kernelfold.protocol.modes import SPELLINGS
from kernelfold.sweep.config.model import Argv, EnvAxes
from kernelfold.sweep.config.table import TomlTable
from kernelfold.text import nearest, regular_expression, suggest
from kernelfold.variables import OLD_SWITCH_NAMES, SWITCH_COLUMNS

MODE_NAMES = tuple(SPELLINGS)


def mode_named(table: TomlTable, key: str, name: str) -> str:
    if name not in MODE_NAMES:
        table.fail(key, f"there is no mode {name!r}; {suggest(name, MODE_NAMES)}")
    return SPELLINGS[name].name


def mode_keys(table: TomlTable) -> dict[str, str]:
    """Return each mode that the table has, and its spelling there."""
    keys: dict[str, str] = {}
    for key in table:
        if key in MODE_NAMES and keys.setdefault(mode := SPELLINGS[key].name, key) != key:
            table.fail(key, f"this is another name for {keys[mode]!r}; keep one of them")
    return keys


def read_env(table: TomlTable) -> EnvAxes:
    """Switches come back under their present names, with the values "0" and "1"."""
    env: EnvAxes = {}
    for key in table:
        name = OLD_SWITCH_NAMES.get(key, key)
        if name in env:
            table.fail(key, f"{name} is set twice, under its old and its new name; keep one of them")
        _check_name(table, key, name)
        env[name] = read_values(table, key)
    return env


def read_values(table: TomlTable, key: str) -> tuple[str, ...]:
    if not table.values(key):
        table.fail(key, "an empty list would leave nothing to run; give a value, or remove the key")
    if OLD_SWITCH_NAMES.get(key, key) in SWITCH_COLUMNS:
        return tuple("1" if table.as_flag(key, value) else "0" for value in table.values(key))
    return table.texts(key)


def _check_name(table: TomlTable, key: str, name: str) -> None:
    if name in SWITCH_COLUMNS:
        return
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        table.fail(key, "a variable's name is letters, digits and underscores")
    if name in variables.SET_BY_THE_DRIVER:
        table.fail(key, "the driver sets this variable for each run; choose modes with -x, machines with -m")
    by_column = {column: switch for switch, column in SWITCH_COLUMNS.items()}
    if meant := by_column.get(name) or nearest(name, [*SWITCH_COLUMNS, *OLD_SWITCH_NAMES], likeness=0.9):
        table.fail(key, f"this is not a switch; did you mean {meant!r}?")
    if name in RESERVED_COLUMNS or name in ("input", "mode", "machine"):
        table.fail(key, "each variable becomes a column, and the results already use this name; rename it")


def read_argv(table: TomlTable, key: str) -> Argv:
    """A list is taken word for word. Text is split as a shell would split it, and nothing is expanded."""
    if isinstance(table.data[key], list):
        return table.texts(key)
    try:
        return tuple(shlex.split(table.text(key)))
    except ValueError as error:
        table.fail(key, f"{str(error).lower()}; or give the arguments as a list")


def read_patterns(key: str, tables: Iterable[TomlTable]) -> tuple[str, ...]:
    """Read them from the first of the tables that has the key."""
    for table in tables:
        if key in table:
            for pattern in table.texts(key):
                try:
                    regular_expression(pattern)
                except ValueError as error:
                    table.fail(key, str(error))
            return table.texts(key)
    return ()
