"""`kernelfold exec`: run an unmodified Numba CUDA script on the chosen machine."""

import argparse

from kernelfold import environment, variables
from kernelfold.cli import common, scripts
from kernelfold.errors import UsageError
from kernelfold.protocol.modes import SPELLINGS


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "kernelfold exec",
        usage="%(prog)s [OPTIONS] SCRIPT [ARGS ...]",
        description="Run a script for numba-cuda or numba-cuda-mlir, compiled, with or without a GPU.",
    )
    parser.add_argument(
        "-x",
        "--mode",
        choices=SPELLINGS,
        metavar="MODE",
        help="default: auto, or jit with --specialize or --remap",
    )
    common.add_machine_to_run_on(parser)
    scripts.add_options(parser)
    return parser


def main(argv: list[str]) -> int:
    options = scripts.parse(_parser(), argv, required=True)
    options.script.file()
    if options.machine:
        environment.export(variables.MACHINE, options.machine)
    if options.mode:
        environment.export(variables.MODE, options.mode)
        if SPELLINGS[options.mode].is_baseline and not environment.users_variable(variables.BUILD_DIR):
            # With no build to take generic code from, this run is its own.
            environment.export(variables.BUILD, "1")

    from kernelfold import stand_ins
    from kernelfold.compat import takeover
    from kernelfold.compat.choices import Choices
    from kernelfold.compat.main import run_as_main

    choices = Choices.parse(options.specialize, options.remap, "--")
    stand_ins.install(options.stand_in)
    choices = takeover.install(choices)
    status = run_as_main(options.script)
    if not status and (mistake := next(choices.mistakes(options.script.name), None)):
        raise UsageError(mistake)
    return status
