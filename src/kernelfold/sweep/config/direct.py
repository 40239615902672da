"""The configuration of a script that is named on the command line, with no TOML file."""

import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from kernelfold import variables
from kernelfold.protocol.remap import parse_remaps
from kernelfold.protocol.script import MAIN, Script, package_in
from kernelfold.protocol.specialize import parse_specialize, parsed
from kernelfold.protocol.stand_ins import StandIns
from kernelfold.sweep.config import imports, native
from kernelfold.sweep.config.model import Config
from kernelfold.sweep.config.table import TomlTable
from kernelfold.text import printable, shorten

_LONGEST_INPUT_NAME = 60
#: Unless the user gives its values, a tunable takes its default times each of these.
_FACTORS = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8)


def config_of(
    script: Script,
    specialize: Sequence[str] = (),
    remap: Sequence[str] = (),
    tune: dict[str, Any] | None = None,
    name: str = "",
    stand_ins: StandIns = (),
) -> Config:
    """Without a `name` the benchmark is named after the script, and its one input after the arguments."""
    file = script.file().resolve()
    parsed(parse_specialize, specialize, "--specialize")
    parsed(parse_remaps, remap, "--remap")
    if script.is_module:
        name, kind = name or script.name, "module"
    else:
        name = name or (file.parent.name if file.name == MAIN else file.stem)
        kind = "program" if not (specialize or remap or stand_ins) and _stands_alone(file) else "script"
    arguments = shorten(printable(shlex.join(script.arguments)), _LONGEST_INPUT_NAME)
    table = {
        kind: script.name,
        "inputs": {arguments or "default": list(script.arguments)},
        "tune": tune or {},
    }
    choices = {"specialize": specialize, "remap": remap, "stand_in": stand_ins}
    table |= {key: list(texts) for key, texts in choices.items() if texts}
    if tune is None:
        # A verdict from the stored cache alone would leave out what compiling costs.
        for mode in ("jit", "auto"):
            table[mode] = {"env": {variables.STORED_CACHE: [0, 1]}}
    return native.read(TomlTable({"benchmark": {name: table}}, Path(script.name)), Path.cwd())


def declared_parameters(script: Script) -> dict[str, list[int]]:
    """Return values to try for each call of `kf.parameter` whose default is written out."""
    calls = r"""\bparameter\(\s*["'](\w+)["']\s*,\s*([0-9]{1,9})\s*[,)]"""
    found = {name: int(default) for name, default in re.findall(calls, _text(_files(script.file())))}
    return {
        name: sorted(
            {int(default * factor) for factor in _FACTORS if (default * factor) % 1 == 0} | {default or 1}
        )
        for name, default in found.items()
    }


def _stands_alone(file: Path) -> bool:
    """Whether it is a `kf.jit` program that checks its own output, and so need not wait for Numba."""
    files = _files(file)
    imported = {module for each in files for module in imports.named_in(each)}
    is_in_package = file.name == MAIN and package_in(file.parent)
    checks = re.search(r"\b(kf|kernelfold)\.(check|verify)\(", _text(files))
    uses_stock_jit = imported & {("numba", "cuda"), ("numba_cuda_mlir",)}
    return bool(checks) and not uses_stock_jit and not is_in_package


def _files(file: Path) -> set[Path]:
    return imports.followed({file.resolve()}, [Path.cwd()])


def _text(files: Iterable[Path]) -> str:
    return "\n".join(file.read_text(errors="replace") for file in sorted(files))
