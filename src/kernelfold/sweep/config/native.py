"""kernelfold's own schema: [defaults], [benchmark.NAME] and [slurm]."""

import math
import os
import re
import sys
from pathlib import Path

from kernelfold.errors import UsageError
from kernelfold.protocol.modes import AOT, JIT, MODES, STOCK
from kernelfold.protocol.remap import parse_remaps, spell_remaps
from kernelfold.protocol.script import find_module
from kernelfold.protocol.specialize import parse_specialize, spell_specialize
from kernelfold.protocol.stand_ins import parse_stand_ins, spell_stand_ins
from kernelfold.sweep.config import values
from kernelfold.sweep.config.model import REPS, TIMEOUT, Argv, Benchmark, Config, EnvAxes, Invocation, Slurm
from kernelfold.sweep.config.table import TomlTable
from kernelfold.text import nearest, suggest
from kernelfold.variables import MACHINES, OLD_SWITCH_NAMES, STAND_INS, SWITCH_COLUMNS

_KINDS = ("program", "script", "module", "command")
_EXEC = ("-m", "kernelfold", "exec")
_SHARED_KEYS = (
    "reps", "timeout", "default_input", "metrics_input", "counters", "env", "together", "exclude",
    "must_match", "must_not_match", *values.MODE_NAMES,
)  # fmt: skip
_CHOICES = ("specialize", "remap")
_BENCHMARK_KEYS = (*_KINDS, *_CHOICES, "stand_in", "description", "inputs", "sources", "tuned", "tune")


def read(root: TomlTable, folder: Path | None = None) -> Config:
    """Paths are relative to the `folder`, and programs run there. It is by default the file's."""
    root.only("defaults", "benchmark", "slurm")
    defaults = root.table("defaults").only("modes", *_SHARED_KEYS)
    tables = root.table("benchmark")
    if not tables.data:
        root.fail("", 'there are no benchmarks; add a table such as [benchmark.NAME] with program = "x.py"')
    path = Path(os.path.abspath(str(root.file)))
    benchmarks = {name: _benchmark(name, tables, defaults, folder or path.parent) for name in tables}
    _check_names(defaults, list(benchmarks.values()))
    modes = tuple(values.mode_named(defaults, "modes", name) for name in defaults.texts("modes"))
    return Config(path, benchmarks, modes or (JIT.name,), read_slurm(root.table("slurm")))


def _benchmark(name: str, tables: TomlTable, defaults: TomlTable, folder: Path) -> Benchmark:
    if name in _BENCHMARK_KEYS and not isinstance(tables.data[name], dict):
        tables.fail(name, "a benchmark needs a name; write its header as [benchmark.NAME]")
    table = tables.table(name).only(*_BENCHMARK_KEYS, *_SHARED_KEYS)
    if not name.strip():
        tables.fail("", "a benchmark needs a name; write its header as [benchmark.NAME]")
    kinds = [kind for kind in _KINDS if kind in table]
    if len(kinds) != 1:
        table.fail("", "give exactly one of `program`, `script`, `module` and `command`")
    kind = kinds[0]
    for key in _CHOICES:
        if key in table and kind not in ("script", "module"):
            table.fail(key, f"this goes with `script` or `module`; a program says @kf.jit({key}=...) itself")
    if "stand_in" in table and kind not in ("script", "module"):
        table.fail("stand_in", "this goes with `script` or `module`; a program calls kf.install itself")

    sources = [_existing(table, "sources", folder, text) for text in table.texts("sources")]
    if kind == "command":
        command = _command(table)
    elif kind == "module":
        module = table.text(kind).strip()
        try:
            sources += find_module(module, folder)[1]
        except ValueError as error:
            table.fail(kind, str(error))
        kind, command = "script", (sys.executable, *_EXEC, *_choices(table), "--module", module)
    else:
        sources.append(_existing(table, kind, folder, table.text(kind)))
        options = [*_EXEC, *_choices(table)] if kind == "script" else []
        command = (sys.executable, *options, str(sources[-1]))

    invocations: dict[tuple[str, str], Invocation] = {}
    keys_of_a_mode = ("env", "command") if kind == "command" else ("env",)
    for mode, key in values.mode_keys(table).items():
        if "command" in table.table(key).only(*keys_of_a_mode):
            invocations |= {
                (machine, mode): Invocation(_command(table.table(key)), folder) for machine in MACHINES
            }

    inputs = table.table("inputs")
    benchmark = Benchmark(
        name,
        kind,
        command,
        folder,
        inputs={key: values.read_argv(inputs, key) for key in inputs} or {"default": ()},
        invocations=invocations,
        description=table.text("description"),
        reps=table.integer("reps", defaults.integer("reps", REPS)),
        timeout=table.seconds("timeout", defaults.seconds("timeout", TIMEOUT)),
        default_inputs=_by_machine(defaults, "default_input") | _by_machine(table, "default_input"),
        metrics_inputs=_by_machine(defaults, "metrics_input") | _by_machine(table, "metrics_input"),
        counters=_by_machine(defaults, "counters") | _by_machine(table, "counters"),
        env={mode: env | _stand_ins(table) for mode, env in _env_by_mode(defaults, table).items()},
        together=_together(defaults) + _together(table),
        exclude=tuple(_rule(rule) for owner in (defaults, table) for rule in owner.tables("exclude")),
        must_match=values.read_patterns("must_match", (table, defaults)),
        must_not_match=values.read_patterns("must_not_match", (table, defaults)),
        sources=tuple(sources),
        tuned=_existing(table, "tuned", folder, table.text("tuned")) if "tuned" in table else None,
        tune=table.table("tune").data,
    )
    _check_names(table, [benchmark])
    _check_groups(table, benchmark)
    return benchmark


def _existing(table: TomlTable, key: str, folder: Path, text: str) -> Path:
    path = Path(os.path.abspath(folder / os.path.expanduser(text.strip())))
    if not text.strip() or not os.path.exists(path):
        beside = os.listdir(path.parent) if os.path.isdir(path.parent) else []
        remedy = "paths are relative to this file, and use forward slashes"
        if nearest(path.name, beside):
            remedy = suggest(path.name, beside)
        table.fail(key, f"there is no file {str(path) if text.strip() else text!r}; {remedy}")
    return path


def _command(table: TomlTable) -> Argv:
    command = values.read_argv(table, "command")
    if not command or not command[0]:
        table.fail("command", 'name a program, as in ["sh", "run.sh"]')
    if isinstance(table.data["command"], str) and {"|", "&&", "||", ";", ">", ">>", "<"} & set(command):
        table.fail("command", 'no shell reads this; for pipes and redirection write ["sh", "-c", "..."]')
    return command


def _choices(table: TomlTable) -> list[str]:
    """Return the options of `exec`. A key holds "kernel:a,b", a list of those, or { kernel = ["a", "b"] }."""
    options = []
    for key, respell in (
        ("specialize", lambda texts: spell_specialize(parse_specialize(texts))),
        ("remap", lambda texts: spell_remaps(parse_remaps(texts))),
    ):
        if isinstance(table.data.get(key), dict):
            kernels = table.table(key)
            texts = [f"{kernel}:{','.join(kernels.texts(kernel))}" for kernel in kernels]
        else:
            texts = list(table.texts(key))
        try:
            options += [word for text in respell(texts) for word in (f"--{key}", text)]
        except ValueError as error:
            table.fail(key, str(error))
    return options


def _stand_ins(table: TomlTable) -> EnvAxes:
    """As a setting, the choice is part of each run's case, and so keeps it apart from runs without."""
    try:
        names = parse_stand_ins(table.texts("stand_in"), "")
    except UsageError as error:
        table.fail("stand_in", str(error).removeprefix(": "))
    return {STAND_INS: (spell_stand_ins(names),)} if names else {}


def _by_machine(table: TomlTable, key: str) -> dict[str, tuple[str, ...]]:
    if key not in table:
        return {}
    if not isinstance(table.data[key], dict):
        return dict.fromkeys(MACHINES, table.texts(key))
    machines = table.table(key).only(*MACHINES)
    return {machine: machines.texts(machine) for machine in machines}


def _env_by_mode(defaults: TomlTable, table: TomlTable) -> dict[str, EnvAxes]:
    """`stock` mode joins a sweep unasked, and so gets the baseline's settings unless it has its own."""
    env = {mode: _env(defaults, mode) | _env(table, mode) for mode in MODES}
    has_own = any(STOCK.name in values.mode_keys(each) for each in (defaults, table))
    return env if has_own else env | {STOCK.name: env[AOT.name]}


def _env(table: TomlTable, mode: str) -> EnvAxes:
    own = table.table(values.mode_keys(table).get(mode, mode))
    if table.name == "defaults":
        own.only("env")
    own_env = values.read_env(own.table("env"))
    if not MODES[mode].has_switches:
        for name in own_env.keys() & SWITCH_COLUMNS.keys():
            if "1" in own_env[name]:
                own.table("env").fail(name, f"switches are always off in {mode} mode; move this to jit.env")
    return values.read_env(table.table("env")) | own_env


def _together(table: TomlTable) -> tuple[tuple[str, ...], ...]:
    groups = table.values("together")
    if groups and not any(isinstance(group, list) for group in groups):
        groups = [groups]
    if not all(isinstance(group, list) and len(group) > 1 for group in groups):
        table.fail("together", 'expected lists of two or more variables, as in [["ROWS", "COLS"]]')
    names = [[table.as_text("together", name) for name in group] for group in groups]
    return tuple(tuple(OLD_SWITCH_NAMES.get(name, name) for name in group) for group in names)


def _rule(table: TomlTable) -> EnvAxes:
    if not table.data:
        table.fail(
            "", "an empty rule would exclude everything; name a variable, `input`, `mode` or `machine`"
        )
    rule = {OLD_SWITCH_NAMES.get(key, key): values.read_values(table, key) for key in table}
    if "mode" in rule:
        rule["mode"] = tuple(values.mode_named(table, "mode", name) for name in rule["mode"])
    return rule


def _check_names(table: TomlTable, benchmarks: list[Benchmark]) -> None:
    """A misspelt name in these keys would pass in silence, so each must mean something to a benchmark."""
    inputs = dict.fromkeys(name for benchmark in benchmarks for name in benchmark.inputs)
    known: dict[str, dict[str, None]] = {name: dict.fromkeys("01") for name in SWITCH_COLUMNS}
    for benchmark in benchmarks:
        for env in benchmark.env.values():
            for name, choices in env.items():
                known.setdefault(name, {}).update(dict.fromkeys(choices))
    for name in (name for group in _together(table) for name in group):
        if name not in known:
            table.fail("together", f"no `env` sets {name!r}; {suggest(name, known)}")

    # [defaults] may name the usual inputs for benchmarks that have only the one.
    if table.name != "defaults" or len(inputs) > 1:
        usual = ("small", "default", "large") if table.name == "defaults" else ()
        for key in ("default_input", "metrics_input"):
            for name in (name for names in _by_machine(table, key).values() for name in names):
                if name not in inputs and name not in usual:
                    table.fail(key, f"there is no input {name!r}; {suggest(name, inputs)}")

    known |= {"input": inputs, "mode": dict.fromkeys(MODES), "machine": dict.fromkeys(MACHINES)}
    for rule in table.tables("exclude"):
        for name, choices in _rule(rule).items():
            if name not in known:
                rule.fail(name, f"no `env` sets this; {suggest(name, known)}")
            for value in choices:
                if value not in known[name]:
                    rule.fail(name, f"it is never {value!r}; {suggest(value, known[name])}")


def _check_groups(table: TomlTable, benchmark: Benchmark) -> None:
    names = [name for group in dict.fromkeys(benchmark.together) for name in group]
    for name in names:
        if names.count(name) > 1:
            table.fail("together", f"{name} is named twice; join its groups into one")
    for env in benchmark.env.values():
        for group in benchmark.together:
            lengths = {name: len(env[name]) for name in group if name in env}
            if len(set(lengths.values())) > 1:
                counts = ", ".join(f"{name} has {length}" for name, length in lengths.items())
                table.fail("together", f"variables that vary together need equally many values: {counts}")


def read_slurm(table: TomlTable) -> Slurm:
    table.only("partition", "account", "gpus", "cpus", "time", "jobs", "setup", "options")
    options = table.table("options")
    for owner, keys in ((table, ("partition", "account")), (options, options)):
        for key in keys:
            if "\n" in f"{key}{owner.data.get(key)}":
                owner.fail(key, "an sbatch option has to fit on one line")
    return Slurm(
        partition=table.text("partition"),
        account=table.text("account"),
        gpus=table.integer("gpus", 0, least=0) if "gpus" in table else None,
        cpus=table.integer("cpus", 1) if "cpus" in table else None,
        minutes=_minutes(table) if "time" in table else None,
        jobs=table.integer("jobs", Slurm.jobs),
        setup=table.texts("setup"),
        options={
            key: True if value is True else options.text(key)
            for key, value in options.data.items()
            if value is not False
        },
    )


def _minutes(table: TomlTable) -> int:
    """Return minutes, or a time as sbatch reads it. TOML takes an unquoted 01:30:00 for a time of day."""
    text = str(table.data["time"]).strip()
    if re.fullmatch(r"\d+:\d+", text):
        table.fail("time", f'{text!r} could be hours or minutes; write "HH:MM:SS", or a number of minutes')
    found = re.fullmatch(r"(?:(\d{1,9})-)?(\d{1,9})(?::(\d{1,9}))?(?::(\d{1,9}))?", text)
    total = 0
    if found:
        days, hours, minutes, seconds = (int(part or 0) for part in found.groups())
        total = int(text) if text.isdigit() else (days * 24 + hours) * 60 + minutes + math.ceil(seconds / 60)
    if total == 0:
        table.fail(
            "time",
            f'expected minutes, "HH:MM:SS" or "DAYS-HH:MM:SS", with at most 9 digits each, not {text!r:.80}',
        )
    return total
