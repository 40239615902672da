"""--list and --dry-run: what a plan would do, in plain text."""

import shlex
from collections.abc import Iterator

from kernelfold.sweep import grid
from kernelfold.sweep.config import Recipe
from kernelfold.sweep.plan import Part, Plan
from kernelfold.variables import OLD_RANGE_NAME, OLD_SWITCH_NAMES

_MOST_SHOWN = 12
_ONLY_FOR_PROTEUS = (*OLD_SWITCH_NAMES, OLD_RANGE_NAME)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def headline(plan: Plan) -> str:
    index, shards = plan.request.shard
    shard = f", in shard {index}/{shards}" if shards > 1 else ""
    benchmarks = count(sum(map(bool, plan.runs.values())), "benchmark")
    return f"{count(sum(plan.runs.values()), 'run')} of {benchmarks} on {plan.machine}{shard}"


def print_benchmarks(plan: Plan) -> None:
    print(f"{plan.config.path}  (* marks the inputs that would run)")
    for part in plan.parts:
        benchmark = part.benchmark
        runs = f"{count(plan.runs[benchmark.name], 'run')}, {count(benchmark.reps, 'repeat')}"
        print(f"\n{benchmark.name}  ({runs})  {benchmark.description}".rstrip())
        width = max(map(len, benchmark.inputs))
        for name, args in benchmark.inputs.items():
            text = args[0] if benchmark.kind == "built" else shlex.join(args)
            print(f"  {'*' if name in part.inputs else ' '} {name:<{width}}  {text}".rstrip())
        for line in _settings(part):
            print(f"    {line}")
    print(f"\n{headline(plan)}, and one untimed run of each variant")


def _settings(part: Part) -> Iterator[str]:
    if part.shared:
        yield f"every mode: {_crossed(part.shared)}"
    for (mode, profmode), axes in part.own.items():
        name = mode if profmode == "direct" else f"{mode} ({profmode})"
        yield f"{name}: {_crossed(axes) or ('all switches on' if mode == 'jit' else 'no switches')}"
    for rule in part.benchmark.exclude:
        yield "except " + " ".join(f"{name}={','.join(values)}" for name, values in rule.items())


def _crossed(axes: list[grid.Axis]) -> str:
    texts = []
    for axis in axes:
        names = list(dict.fromkeys(name for setting in axis for name in setting))
        values = ["/".join(setting.get(name, "") for name in names) for setting in axis[:_MOST_SHOWN]]
        more = [f"... ({len(axis)} in all)"] if len(axis) > _MOST_SHOWN else []
        texts.append(f"{'/'.join(names)}={','.join(values + more)}")
    return "  ".join(texts)


def print_commands(plan: Plan) -> None:
    """The output is a shell script, which makes each variant's run once."""
    print(f"# {headline(plan)}, and one untimed run of each variant")
    built: dict[str, Recipe] = {}
    for variants, reps in plan.comparisons():
        for variant in variants:
            name = " ".join(f"{variant.benchmark.name} {variant.input} {variant.describe()}".splitlines())
            launch = variant.benchmark.launch(plan.machine, variant.mode)
            if launch is None or variant.why_skipped(plan.machine):
                print(f"# {name}: skipped, as {variant.why_skipped(plan.machine)}")
                continue
            print(f"# {name}: {count(reps, 'run')}")
            if (recipe := launch.recipe) and built.get(str(recipe.folder)) != recipe:
                built[str(recipe.folder)] = recipe
                for command in (*recipe.clean, *recipe.commands):
                    print(_line(recipe.folder, recipe.env, ["bash", "-c", command]))
            env = variant.environment(plan.machine)
            if launch.recipe is None:
                env = {name: value for name, value in env.items() if name not in _ONLY_FOR_PROTEUS}
            print(_line(launch.cwd, env, variant.command(launch)))


def _line(folder: object, env: dict[str, str], command: list[str]) -> str:
    assignments = " ".join(f"{name}={shlex.quote(value)}" for name, value in env.items())
    return f"(cd {shlex.quote(str(folder))} && {assignments} {shlex.join(command)})"
