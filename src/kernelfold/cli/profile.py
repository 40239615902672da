"""`kernelfold profile`: where a script's time goes, and what a card would do at each line of its kernels."""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kernelfold import environment, extras, stopping, variables
from kernelfold.cli import common, scripts
from kernelfold.layout import exec_command, with_package_path
from kernelfold.processes.tools import Ending, run_in_foreground
from kernelfold.protocol.modes import JIT
from kernelfold.protocol.profiling import USUAL_ARCH


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "kernelfold profile",
        usage="%(prog)s [OPTIONS] SCRIPT [ARGS ...]",
        description="Run a script once. Show where its time goes, what a card would do at each line of its "
        "kernels, and what to change. It needs no GPU.",
        epilog="Exit codes: 0 done, with or without findings; 1 the script failed; 2 bad usage.",
    )
    add = parser.add_argument
    add("--json", type=Path, metavar="FILE", help="write the whole profile there too")
    add("--html", type=Path, metavar="FILE", help="write a page with the source and its counts")
    add("--arch", help=f"for registers and occupancy (default: the card in use, else {USUAL_ARCH})")
    common.add_machine_to_run_on(parser)
    scripts.add_options(parser, specialize=False)
    return parser


def main(argv: Sequence[str]) -> int:
    options = scripts.parse(_parser(), argv, required=True)
    script = options.script
    scripts.require_writable(script, {"--json": options.json, "--html": options.html})
    if options.html:
        extras.require("jinja2", "--html")
    scripts.settle_environment(options, options.machine)

    from kernelfold.diagnosis import cards, model
    from kernelfold.diagnosis.output import show

    arch = options.arch and cards.known_arch(options.arch, "--arch")
    with tempfile.TemporaryDirectory(prefix="kernelfold-", ignore_cleanup_errors=True) as folder:
        asked = {variables.PROFILE: folder, variables.PROFILE_ARCH: arch or "", variables.MODE: JIT.name}
        ending = run_in_foreground(
            exec_command(script.words), with_package_path(environment.current()) | asked
        )
        profile = model.gather(Path(folder), arch)
    show(
        profile, script.name, _remark(script.name, ending, bool(profile.kernels)), options.json, options.html
    )
    return stopping.exit_code(ending.interrupt) if ending.interrupt else int(bool(ending.failure))


def _remark(name: str, ending: Ending, has_launched: bool) -> str:
    if ending.interrupt or ending.failure:
        how = "was interrupted" if ending.interrupt else f"failed ({ending.failure})"
        return (
            f"{name} {how}. This is the profile so far."
            if has_launched
            else f"{name} {how} before any launch."
        )
    return "" if has_launched else f"{name} launched no kernel."
