"""The command line, and what it asks of a configuration."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from kernelfold import variables
from kernelfold.errors import UsageError
from kernelfold.results import PROFMODES
from kernelfold.sweep.config import Config, default_toml
from kernelfold.sweep.config.presets import read_proteus_config, read_runconfig
from kernelfold.sweep.config.values import MODE_NAMES
from kernelfold.sweep.plan import Request


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="kernelfold run",
        description="Build, run and check the benchmarks of a TOML file, and say what folding gains.",
        epilog="Exit codes: 0 fine; 1 a run failed; 2 bad usage, configuration or input file.",
    )
    several: dict = {"nargs": "+", "action": "extend", "default": []}
    latest: dict = {"nargs": "?", "const": True, "default": False, "metavar": "SWEEP"}

    add = parser.add_argument_group("what to run").add_argument
    add("-t", "--toml", type=Path, help="the benchmarks (default: ./benchmark.toml, else the bundled suite)")
    add("-b", "--bench", **several, metavar="NAME", help="only these benchmarks")
    add(
        "-i", "--input", **several, metavar="NAME", help="these inputs (default: the machine's default_input)"
    )
    add(
        "-x",
        "--exemode",
        **several,
        choices=MODE_NAMES,
        metavar="MODE",
        help="aot, jit (the default) or numba",
    )
    add("-p", "--profmode", **several, choices=PROFMODES, metavar="HOW", help="direct, profiler or metrics")
    add("-m", "--machine", choices=variables.MACHINES, help="default: a GPU if one works, else cpu")
    add(
        "-r",
        "--reps",
        type=_count,
        metavar="N",
        help="timed runs of each variant (default: the TOML's, or 5)",
    )
    add(
        "--proteus-config",
        metavar="JSON",
        help='variables to cross, as in {"PROTEUS_SPECIALIZE_ARGS": [0, 1]}',
    )
    add("--runconfig", type=Path, metavar="FILE", help="a preset that lists profiling modes and settings")
    add("--no-baseline", action="store_true", help="don't add aot runs to compare with")

    add = parser.add_argument_group("how").add_argument
    add("-l", "--list", action="store_true", help="show the benchmarks, inputs, settings and number of runs")
    add("--dry-run", action="store_true", help="show the number of runs and their commands")
    add("--results-dir", type=Path, default=Path("results"), metavar="DIR", help="default: ./results")
    add("--suffix", default="", help="a label that goes into the names of the CSV files")
    add(
        "--timeout",
        type=_seconds,
        metavar="S",
        help="seconds for each process (default: the TOML's, or 3600)",
    )
    add("--resume", **latest, help="make only the missing runs of an earlier sweep (default: the latest)")
    add("--seed", type=int, default=0, help="of the order in which variants are interleaved")
    add("-c", "--compiler", help="CC, for programs built by make; with -cc, CXX")
    add("-cc", "--c-compiler", metavar="COMPILER", help="CC, where -c is to be CXX")
    add("-j", "--proteus-path", metavar="DIR", help="PROTEUS_PATH, for programs built by make")

    add = parser.add_argument_group("where").add_argument
    add("--scheduler", choices=("local", "slurm"), default="local", help="default: local")
    add("--detach", action="store_true", help="submit the Slurm jobs, and don't wait for them")
    add("--collect", **latest, help="wait for a sweep's jobs, write its CSV files and print its table")
    add("--shard", type=_shard, default=(1, 1), metavar="I/N", help="only part I of N, counted from 1")
    add("--devices", type=_devices, metavar="0,1", help="one comparison at a time on each of these GPUs")

    args = parser.parse_args(argv)
    if args.detach and args.scheduler != "slurm":
        parser.error("--detach goes with --scheduler slurm")
    if args.devices and args.scheduler == "slurm":
        parser.error("--devices is for one host; under Slurm each job has its own GPU")
    if args.collect and (args.resume or args.detach or args.list or args.dry_run):
        parser.error("--collect only gathers results; leave out --resume, --detach, --list and --dry-run")
    return args


def request(args: argparse.Namespace, config: Config) -> Request:
    compilers = {"CC": args.c_compiler, "CXX": args.compiler} if args.c_compiler else {"CC": args.compiler}
    build_env = {name: _from_any_folder(program) for name, program in compilers.items() if program}
    if args.proteus_path:
        build_env["PROTEUS_PATH"] = os.path.abspath(args.proteus_path)
    return Request(
        machine=args.machine or _default_machine(args, config),
        modes=tuple(dict.fromkeys(variables.MODE_ALIASES.get(mode, mode) for mode in args.exemode)),
        profmodes=tuple(dict.fromkeys(args.profmode)),
        benchmarks=tuple(args.bench),
        inputs=tuple(args.input),
        reps=args.reps,
        timeout=args.timeout,
        overrides=read_proteus_config(args.proteus_config) if args.proteus_config is not None else {},
        runconfig=read_runconfig(_preset(args.runconfig)) if args.runconfig else None,
        baseline=not args.no_baseline,
        build_env=build_env,
        shard=args.shard,
    )


def _from_any_folder(program: str) -> str:
    """Builds run in their own folders."""
    return os.path.abspath(program) if "/" in program and os.path.exists(program) else program


def _preset(path: Path) -> Path:
    try:
        return default_toml(path)
    except UsageError:
        return path


def _default_machine(args: argparse.Namespace, config: Config) -> str:
    machine = os.environ.get(variables.MACHINE)
    if machine and machine not in variables.MACHINES:
        raise UsageError(f"{variables.MACHINE}={machine}: choose from {', '.join(variables.MACHINES)}")
    if not machine:
        if args.scheduler == "slurm" and config.slurm.gpus:
            raise UsageError("the jobs ask for GPUs; say which kind with -m nvidia or -m amd")
        machine = machine_for(config, quiet=args.list or args.dry_run, devices=args.devices or ())
    listing_another = args.list and config.machines and machine not in config.machines
    return config.machines[0] if listing_another else machine


def machine_for(config: Config, quiet: bool, devices: Sequence[int] = ()) -> str:
    """Where the user named none. Even if `quiet`, it says why it passed over a GPU."""
    from kernelfold.runtime import detect
    from kernelfold.sweep import host

    if config.machines:
        # These programs bring their own runtime, so that ours need not work on the GPU.
        return next((machine for machine in detect.gpus_present() if machine in config.machines), "cpu")

    def examine(machine: str) -> detect.Finding:
        """On the first of --devices: GPU 0 may be somebody else's."""
        from kernelfold.sweep.schedulers.devices import seats

        visible = seats(machine, devices)[0].env if devices else {}
        return host.examine(machine, host.inherited_environment() | visible)

    machine, notices = detect.choose(examine)
    if machine == "cpu" and not notices and not quiet:
        notices = ["no GPU found, so the machine is cpu"]
    for notice in notices:
        print(f"kernelfold: {notice}", file=sys.stderr)
    return machine


def _count(text: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,17}", text):
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, not {text!r}")
    return int(text)


def _seconds(text: str) -> float:
    try:
        if float(text) > 0:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number of seconds above 0, not {text!r}")


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"expected I/N with I from 1 to N, such as 1/4, not {text!r}")
    return int(found[1]), int(found[2])


def _devices(text: str) -> list[int]:
    parts = [part.strip() for part in text.split(",")]
    if not all(part.isdecimal() for part in parts) or len(set(map(int, parts))) < len(parts):
        raise argparse.ArgumentTypeError(f"expected different device numbers, such as 0,1, not {text!r}")
    return [int(part) for part in parts]
