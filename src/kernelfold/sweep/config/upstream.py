"""The two schemas of LLNL's proteus-benchmarks, whose programs are built by shell commands."""

import os
import shlex
from collections.abc import Callable
from pathlib import Path

from kernelfold.protocol.modes import MODES
from kernelfold.sweep.config import values
from kernelfold.sweep.config.model import Benchmark, Config, Invocation, Recipe
from kernelfold.sweep.config.native import read_slurm
from kernelfold.sweep.config.table import TomlTable
from kernelfold.variables import MACHINES

_PATTERNS = ("must_match", "must_not_match")

Invocations = dict[tuple[str, str], Invocation]


def schema_of(root: TomlTable) -> Callable[[TomlTable], Config] | None:
    """Return the reader for this file, if it is one of upstream's."""
    if "defaults" in root:
        return None
    tops = [table for key, table in root.data.items() if key != "slurm" and isinstance(table, dict)]
    if any(
        isinstance(top.get(machine), dict) for top in tops for machine in MACHINES if "benchmark" not in root
    ):
        return _read_flat
    parts = [part for top in tops for part in top.values() if isinstance(part, dict)]
    if any(key in part for part in parts for key in ("program", "script", "command")):
        return None
    if any(key in part for part in parts for key in ("build", *MACHINES)):
        return _read_grouped
    return None


def _read_flat(root: TomlTable) -> Config:
    """Read the schema of January 2025, where [BENCH.MACHINE] maps each mode to a folder with a Makefile."""
    benchmarks = {}
    for name in root:
        if name == "slurm":
            continue
        table = root.table(name).only(*MACHINES, "inputs", *_PATTERNS)
        invocations: Invocations = {}
        for machine in MACHINES:
            folders = table.table(machine).modes(values.MODE_NAMES, str)
            for mode, key in values.mode_keys(folders).items():
                folder = _folder(folders, key)
                env = {"ENABLE_PROTEUS": "no" if MODES[mode].is_baseline else "yes"}
                recipe = Recipe(folder, ("make clean",), ("make",), env, owner=name)
                program = folder / f"{name}-{MODES[mode].upstream_name}.x"
                invocations[machine, mode] = Invocation((str(program),), folder, recipe=recipe)
        benchmarks[name] = _benchmark(name, invocations, table)
    return _config(root, benchmarks)


def _read_grouped(root: TomlTable) -> Config:
    """Read the schema of September 2025, which has one group, with [GROUP.config] and [GROUP.BENCH]."""
    names = [name for name in root if name != "slurm"]
    if len(names) != 1:
        root.fail(names[1], f"this schema has one top-level table, and {names[0]!r} is already it")
    group = root.table(names[0])
    config = group.table("config").only("path", "exe", "build_once", "build", *MACHINES, *_PATTERNS)
    config.table("build").only(*MACHINES)
    benchmarks = {}
    for name in group:
        if name == "config":
            continue
        table = group.table(name).only("args", "path", "exe", "inputs", *MACHINES, *_PATTERNS)
        invocations = {
            (machine, mode): invocation
            for machine in MACHINES
            for mode in MODES
            if MODES[mode].is_upstream and (invocation := _invocation(name, table, config, machine, mode))
        }
        if not invocations:
            table.fail("", f"it needs a `path`, an `exe`, and a `command` in [{config.name}.build.MACHINE]")
        benchmarks[name] = _benchmark(name, invocations, table, config)
    return _config(root, benchmarks)


def _invocation(name: str, table: TomlTable, config: TomlTable, machine: str, mode: str) -> Invocation | None:
    def for_mode(parent: TomlTable, *other_keys: str) -> TomlTable:
        modes = parent.table(machine).modes(values.MODE_NAMES, dict, *other_keys)
        return modes.table(values.mode_keys(modes).get(mode, mode))

    def first(key: str, *tables: TomlTable) -> TomlTable | None:
        return next((table for table in tables if key in table), None)

    own = for_mode(table).only("path", "exe")
    shared = for_mode(config).only("args")
    build = for_mode(config.table("build"), "command", "clean").only("command", "path")
    builds = config.table("build").table(machine)
    commands = first("command", build, builds)
    exe = first("exe", own, table, config)
    run_in = first("path", own, table, config)
    build_in = first("path", build, own, config, table)
    if not (commands and exe and run_in and build_in):
        return None
    folder = _folder(build_in, "path")
    recipe = Recipe(
        folder,
        clean=builds.table("clean").only("command").texts("command"),
        commands=commands.texts("command"),
        env={"ENABLE_PROTEUS": "yes" if MODES[mode].has_switches else "no"},
        owner="" if config.flag("build_once") else name,
    )
    args = " ".join(filter(None, (_shell_text(table, "args"), _shell_text(shared, "args"))))
    return Invocation((os.path.abspath(folder / exe.text("exe")),), _folder(run_in, "path"), args, recipe)


def _folder(table: TomlTable, key: str) -> Path:
    """It is relative to the working folder, as upstream has it; or to the file, if it is only found there."""
    text = table.text(key)
    if not text.strip():
        table.fail(key, 'name a folder; "." is the working folder')
    here, beside = Path(text), Path(str(table.file)).parent / text
    top = here.parts[0] if here.parts else "."
    found_here = os.path.exists(top) or not os.path.exists(Path(str(table.file)).parent / top)
    return Path(os.path.abspath(here if found_here else beside))


def _shell_text(table: TomlTable, key: str) -> str:
    words = values.read_argv(table, key) if key in table else ()
    return shlex.join(words) if isinstance(table.data.get(key), list) else table.text(key).strip()


def _benchmark(name: str, invocations: Invocations, table: TomlTable, *fallbacks: TomlTable) -> Benchmark:
    inputs = table.table("inputs")
    return Benchmark(
        name,
        "built",
        command=(),
        cwd=Path.cwd(),
        inputs={key: (_shell_text(inputs, key),) for key in inputs} or {"default": ("",)},
        invocations=invocations,
        must_match=values.read_patterns("must_match", (table, *fallbacks)),
        must_not_match=values.read_patterns("must_not_match", (table, *fallbacks)),
    )


def _config(root: TomlTable, benchmarks: dict[str, Benchmark]) -> Config:
    machines = {machine for benchmark in benchmarks.values() for machine, _ in benchmark.invocations}
    if not machines:
        root.fail("", "there are no benchmarks with a folder for some machine and mode")
    return Config(
        Path(os.path.abspath(str(root.file))),
        benchmarks,
        slurm=read_slurm(root.table("slurm")),
        machines=tuple(machine for machine in MACHINES if machine in machines),
    )
