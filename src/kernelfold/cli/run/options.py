"""The command line, and what it asks of a configuration."""

import argparse
import os
import re
from collections.abc import Callable
from pathlib import Path

from kernelfold import environment
from kernelfold.cli import common, scripts
from kernelfold.errors import UsageError
from kernelfold.layout import bundled
from kernelfold.protocol.modes import PROFMODES, SPELLINGS
from kernelfold.sweep.config import Config
from kernelfold.sweep.config.presets import read_proteus_config, read_runconfig
from kernelfold.sweep.config.values import MODE_NAMES
from kernelfold.sweep.plan.experiment import Effort
from kernelfold.sweep.plan.planner import Request

#: Unless the user sets a budget, a variant with no verdict gets this many seconds past the default one.
_OVERTIME = 40.0


def parse(argv: list[str], complain: Callable[[str], None] | None = None) -> argparse.Namespace:
    """Bad usage ends the process, unless there is a function to `complain` to."""
    parser = argparse.ArgumentParser(
        prog="kernelfold run",
        usage="%(prog)s [OPTIONS] [SCRIPT [ARGS ...]]",
        description="Build, run and check a script, or a TOML file's benchmarks, and say what folding gains.",
        add_help=not complain,
        epilog="Exit codes: 0 fine; 1 a run failed; 2 bad usage, configuration or input file.",
    )
    if complain:
        parser.error = complain  # type: ignore[assignment]
    scripts.add_options(parser)

    what = parser.add_argument_group("what to run")
    add = what.add_argument
    add("-t", "--toml", type=Path, help="the benchmarks (default: ./benchmark.toml, else the bundled suite)")
    add("-b", "--bench", **common.SEVERAL, metavar="NAME", help="only these benchmarks")
    add(
        "-i",
        "--input",
        **common.SEVERAL,
        metavar="NAME",
        help="these inputs (default: the machine's default_input)",
    )
    add(
        "-x",
        "--exemode",
        **common.SEVERAL,
        choices=MODE_NAMES,
        metavar="MODE",
        help="aot, jit (the default), auto, numba, or on NVIDIA stock",
    )
    add(
        "-p",
        "--profmode",
        **common.SEVERAL,
        choices=PROFMODES,
        metavar="HOW",
        help="direct, profiler or metrics",
    )
    common.add_machine_to_run_on(what)
    add(
        "-r",
        "--reps",
        type=common.count,
        metavar="N",
        help="timed runs of each variant (default: the TOML's, or 5); by itself, paired runs too",
    )
    add(
        "--precision",
        type=_precision,
        metavar="PERCENT",
        help="make paired runs until each kernel speedup is known this well (default: 3)",
    )
    add(
        "--budget",
        type=common.seconds,
        metavar="S",
        help="but for at most this many seconds for each variant "
        f"(default: {Effort().budget:g}, and {_OVERTIME:g} more if that gives no verdict)",
    )
    add(
        "--proteus-config",
        metavar="JSON",
        help='variables to cross, as in {"PROTEUS_SPECIALIZE_ARGS": [0, 1]}',
    )
    add("--runconfig", type=Path, metavar="FILE", help="a preset that lists profiling modes and settings")
    add("--no-baseline", action="store_true", help="don't add aot runs to compare with")
    add(
        "--sanitize",
        action="store_true",
        help="check each input under the sanitiser too, untimed, on the CPU",
    )

    add = parser.add_argument_group("how").add_argument
    add("-l", "--list", action="store_true", help="show the benchmarks, inputs, settings and number of runs")
    add("--dry-run", action="store_true", help="show the number of runs and their commands")
    add("--results-dir", type=Path, default=Path("results"), metavar="DIR", help="default: ./results")
    add("--suffix", default="", help="a label that goes into the names of the CSV files")
    add(
        "--timeout",
        type=common.seconds,
        metavar="S",
        help="seconds for each process (default: the TOML's, or 3600)",
    )
    add(
        "--resume",
        **common.A_SWEEP,
        help="make only the missing runs of an earlier sweep (default: the latest)",
    )
    add("--seed", type=int, default=0, help="of the order in which variants are interleaved")
    add("-c", "--compiler", help="CC, for programs built by make; with -cc, CXX")
    add("-cc", "--c-compiler", metavar="COMPILER", help="CC, where -c is to be CXX")
    add("-j", "--proteus-path", metavar="DIR", help="PROTEUS_PATH, for programs built by make")

    add = parser.add_argument_group("where").add_argument
    add("--scheduler", choices=("local", "slurm"), default="local", help="default: local")
    add("--detach", action="store_true", help="submit the Slurm jobs, and don't wait for them")
    add(
        "--collect", **common.A_SWEEP, help="wait for a sweep's jobs, write its CSV files and print its table"
    )
    add("--shard", type=_shard, default=(1, 1), metavar="I/N", help="only part I of N, counted from 1")
    add("--devices", type=_devices, metavar="0,1", help="one case at a time on each of these GPUs")

    args = scripts.parse(parser, argv)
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
        modes=tuple(dict.fromkeys(SPELLINGS[mode].name for mode in args.exemode)),
        profmodes=tuple(dict.fromkeys(args.profmode)),
        benchmarks=tuple(args.bench),
        inputs=tuple(args.input),
        reps=args.reps,
        timeout=args.timeout,
        overrides=read_proteus_config(args.proteus_config) if args.proteus_config is not None else {},
        runconfig=read_runconfig(bundled(args.runconfig)) if args.runconfig else None,
        baseline=not args.no_baseline,
        beside_stock=not (args.no_baseline or args.runconfig),
        build_env=build_env,
        shard=args.shard,
        effort=_effort(args),
        sanitize=args.sanitize,
    )


def _effort(args: argparse.Namespace) -> Effort:
    precision = args.precision or Effort().precision
    if args.budget:
        return Effort(precision, args.budget)
    return Effort(precision, overtime=_OVERTIME, processes=None if args.precision else args.reps)


def _from_any_folder(program: str) -> str:
    """Builds run in their own folders."""
    return os.path.abspath(program) if "/" in program and os.path.exists(program) else program


def _default_machine(args: argparse.Namespace, config: Config) -> str:
    machine = environment.named_machine()
    if not machine:
        if args.scheduler == "slurm" and config.slurm.gpus:
            raise UsageError("the jobs ask for GPUs; say which kind with -m nvidia or -m amd")
        machine = common.machine_for(config, quiet=args.list or args.dry_run, devices=args.devices or ())
    listing_another = args.list and config.machines and machine not in config.machines
    return config.machines[0] if listing_another else machine


def _precision(text: str) -> float:
    if share := common.percentage(text, may_be_share=False):
        return share
    raise argparse.ArgumentTypeError("expected a percentage above 0, such as 3")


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
