"""Reading TOML files, in kernelfold's schema or either of proteus-benchmarks', into one model."""

from collections.abc import Iterable
from pathlib import Path

from kernelfold.errors import UsageError
from kernelfold.layout import among_benchmarks, bundled
from kernelfold.sweep.config import native, upstream
from kernelfold.sweep.config.model import Benchmark, Config, Recipe
from kernelfold.sweep.config.table import TomlTable, read_toml

__all__ = ["Benchmark", "Config", "Recipe", "default_toml", "load_config"]


def load_config(path: str | Path) -> Config:
    root = read_toml(among_benchmarks(Path(path)))
    schema = upstream.schema_of(root) or native.read
    config = schema(root)
    _require_distinct(root, "benchmarks", config.benchmarks)
    for benchmark in config.benchmarks.values():
        _require_distinct(root, f"inputs of {benchmark.name!r}", benchmark.inputs)
    return config


def _require_distinct(root: TomlTable, what: str, names: Iterable[str]) -> None:
    """A CSV cell loses the spaces around it, so that such names would be averaged as one."""
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(name.strip(), name)) != name:
            root.fail("", f"the {what} {other!r} and {name!r} differ only by spaces around them; rename one")


def default_toml(name: str = "benchmark.toml") -> Path:
    """Return the file of this name in the working folder, else in the suite that comes with kernelfold."""
    if not (path := among_benchmarks(bundled(name))).exists():
        raise UsageError(f"{name}: there is no such file; name a TOML file of benchmarks with -t")
    return path
