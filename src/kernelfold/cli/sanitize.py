"""`kernelfold sanitize`: run a script on the CPU, and find the faults that a GPU would show."""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kernelfold import environment, stopping, variables
from kernelfold.cli import scripts
from kernelfold.layout import exec_command, with_package_path
from kernelfold.processes.tools import run_in_foreground
from kernelfold.sanitizer.findings import Findings


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "kernelfold sanitize",
        usage="%(prog)s [OPTIONS] SCRIPT [ARGS ...]",
        description="Run a script on the CPU, and find its kernels' races, indices out of bounds, reads of "
        "memory that nothing wrote, and barriers that not all threads reach.",
        epilog="Exit codes: 0 no finding; 1 a finding, or the script failed; 2 bad usage.",
    )
    scripts.add_options(parser, specialize=False)
    options = scripts.parse(parser, argv, required=True)
    script = options.script
    script.file()
    scripts.settle_environment(options, "cpu")

    with tempfile.TemporaryDirectory(prefix="kernelfold-", ignore_cleanup_errors=True) as folder:
        env = with_package_path(environment.current()) | {variables.SANITIZE: folder}
        ending = run_in_foreground(exec_command(script.words), env)
        findings = Findings.gather(Path(folder))
    sys.stdout.flush()
    print("", *findings.text(), sep="\n")
    if ending.interrupt or ending.failure:
        how = "was interrupted" if ending.interrupt else f"failed ({ending.failure})"
        print(f"{script.name} {how}, so what it would have done after that was not checked.")
    if ending.interrupt:
        return stopping.exit_code(ending.interrupt)
    return int(bool(ending.failure or findings.errors or findings.is_incomplete))
