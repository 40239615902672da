"""Taking a script and its own arguments from the end of a command line."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kernelfold import environment, variables
from kernelfold.errors import UsageError
from kernelfold.protocol.script import INIT, MAIN, Script
from kernelfold.protocol.stand_ins import in_order, parse_stand_ins, require_cpu, spell_stand_ins

if TYPE_CHECKING:
    from kernelfold.sweep.config import Config

#: These options choose from a TOML file.
_OF_A_TOML = ("toml", "bench", "input")


def add_options(parser: argparse.ArgumentParser, specialize: bool = True) -> None:
    group = parser.add_argument_group("a script", "Its own arguments follow it; all options go before.")
    add = group.add_argument
    add(
        "script", nargs=argparse.REMAINDER, metavar="SCRIPT ARGS", help="a Python file, or a package's folder"
    )
    add("--module", metavar="NAME", help="in place of SCRIPT, a module to run as `python -m` would")
    add_stand_in(group)
    if specialize:
        add(
            "--specialize",
            action="append",
            default=[],
            metavar="KERNEL[:ARG,ARG]",
            help="fold these arguments into the kernel, or else its arrays' shapes; may be repeated",
        )
        add(
            "--remap",
            action="append",
            default=[],
            metavar="KERNEL:ORDER[:BLOCK]",
            help="run the kernel's threads in another order and block, as in fluxes:yx:64x2; may be repeated",
        )


def add_stand_in(group: Any) -> None:
    group.add_argument(
        "--stand-in",
        action="append",
        default=[],
        metavar="NAME",
        help="cupy or torch: give it that library's GPU arrays, on the cpu back end; may be repeated",
    )


def settle_environment(options: argparse.Namespace, machine: str | None) -> None:
    """Check and export what a child that runs the script will inherit, so that bad values fail here."""
    if machine:
        environment.export(variables.MACHINE, machine)
    environment.read_settings()
    if names := in_order([*options.stand_in, *environment.stand_ins()]):
        from kernelfold.backends import detect

        require_cpu(names, environment.named_machine() or detect.choose().machine)
        environment.export(variables.STAND_INS, spell_stand_ins(names))


def parse(parser: argparse.ArgumentParser, argv: Sequence[str], required: bool = False) -> argparse.Namespace:
    """The result's `script` is a `Script` or None."""
    end = next((at for at in range(len(argv)) if _starts_script(parser, argv, at)), len(argv))
    options = parser.parse_args(argv[:end])
    words = [*options.script, *argv[end:]]
    is_module = bool(words) and words[0].partition("=")[0] == "--module"
    if is_module:
        words[:1] = words[0].split("=", 1)[1:]
        if not words:
            parser.error("--module takes the name of a module")
    elif options.module:
        is_module, words = True, [options.module, *words]
    elif words[:1] == ["--"]:
        del words[0]
    options.script = Script(words[0], is_module, tuple(words[1:])) if words else None

    if options.script and _chooses_from_toml(options):
        parser.error(
            f"{words[0]} would be a script, and -t, -b and -i are for a TOML file; give one or the other"
        )
    if not options.script and required:
        parser.error("name the script to run")
    options.stand_in = parse_stand_ins(options.stand_in, "--stand-in")
    for name in ("specialize", "remap", "stand_in"):
        if vars(options).get(name) and not options.script:
            parser.error(f"name the script to run; a TOML file has its own `{name}`")
    if options.script and options.script.name.endswith(".toml") and not required:
        parser.error(f"{words[0]} is no script; write -t {words[0]}")
    return options


def _starts_script(parser: argparse.ArgumentParser, argv: Sequence[str], at: int) -> bool:
    """An option that takes several values would otherwise take the script for one more."""
    word = argv[at]
    if word == "--" or word.partition("=")[0] == "--module":
        return True
    is_runnable = word.endswith(".py") or any(
        os.path.isfile(os.path.join(word, name)) for name in (MAIN, INIT)
    )
    if word.startswith("-") or not is_runnable:
        return False
    parser.exit_on_error = False
    try:
        return not _chooses_from_toml(parser.parse_known_args(argv[:at])[0])
    except argparse.ArgumentError:
        # It is the value of the option before it.
        return False
    finally:
        parser.exit_on_error = True


def _chooses_from_toml(options: argparse.Namespace) -> bool:
    return any(vars(options).get(name) for name in _OF_A_TOML)


def configuration(
    options: argparse.Namespace, usual_toml: str = "benchmark.toml", tune: dict[str, Any] | None = None
) -> "Config":
    from kernelfold.sweep.config import default_toml, direct, load_config

    if options.script:
        return direct.config_of(
            options.script, options.specialize, options.remap, tune, stand_ins=options.stand_in
        )
    return load_config(options.toml or default_toml(usual_toml))


def require_writable(script: Script, outputs: dict[str, Path | None]) -> None:
    """Refuse now what would lose the script, or the result of a long run.

    `outputs` has each option's file.
    """
    taken = {script.file().resolve()}
    for option, path in outputs.items():
        if path and (path.is_dir() or path.resolve() in taken):
            raise UsageError(
                f"{option} {path}: that is a folder, the script or another output; name a file to write"
            )
        if path and not os.access(next(each for each in path.absolute().parents if each.exists()), os.W_OK):
            raise UsageError(f"{option} {path}: its folder cannot be written; name a file elsewhere")
        taken |= {path.resolve()} if path else set()
