"""Settings from outside the benchmarks' file: --runconfig and --proteus-config."""

import json
from pathlib import Path
from typing import Any

from kernelfold.errors import UsageError
from kernelfold.protocol.modes import PROFMODES
from kernelfold.sweep.config import values
from kernelfold.sweep.config.model import EnvAxes
from kernelfold.sweep.config.table import TOO_DEEP, SpeltFloat, TomlTable, read_toml
from kernelfold.text import suggest
from kernelfold.variables import SWITCH_COLUMNS

#: For each mode and profiling mode, the settings to run. They are listed, not crossed.
Runconfig = dict[str, dict[str, list[dict[str, str]]]]


def read_runconfig(path: Path) -> Runconfig:
    root = read_toml(path).modes(values.MODE_NAMES, list)
    runconfig: Runconfig = {}
    for mode, key in values.mode_keys(root).items():
        for block in root.tables(key):
            profmode = block.only("profmode", "env").text("profmode", "direct")
            if profmode not in PROFMODES:
                block.fail("profmode", f"there is no {profmode!r}; {suggest(profmode, PROFMODES)}")
            rows = runconfig.setdefault(mode, {}).setdefault(profmode, [])
            rows += [_setting(table) for table in block.tables("env") or [block.table("env")]]
    if not runconfig:
        root.fail("", 'there is nothing to run; add a block such as [[jit]] with profmode = "direct"')
    return runconfig


def _setting(table: TomlTable) -> dict[str, str]:
    """A switch that a runconfig leaves out is off, as upstream records it."""
    setting = dict.fromkeys(SWITCH_COLUMNS, "0")
    for name, choices in values.read_env(table).items():
        if len(choices) > 1:
            table.fail(name, "each env table of a runconfig is one setting; give each value its own table")
        setting[name] = choices[0]
    return setting


def read_proteus_config(text: str) -> EnvAxes:
    example = """'{"PROTEUS_USE_STORED_CACHE": ["0", "1"]}'"""
    try:
        data = json.loads(text.lstrip("\ufeff"), parse_float=SpeltFloat.parse, object_pairs_hook=_unique)
    except RecursionError:
        raise UsageError(f"--proteus-config: {TOO_DEEP}") from None
    except ValueError as error:
        raise UsageError(f"--proteus-config: {error}; expected JSON such as {example}") from None
    if not isinstance(data, dict):
        raise UsageError(f"--proteus-config: expected a JSON object, such as {example}")
    return values.read_env(TomlTable(data, "--proteus-config").require_limits())


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"{name} is given twice")
    return dict(pairs)
