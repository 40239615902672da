"""`kernelfold sanitize`: run a script on the CPU, and find the faults that a GPU would show."""

import argparse
import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kernelfold import environment, variables
from kernelfold.cli import scripts
from kernelfold.layout import exec_command, with_package_path
from kernelfold.sanitizer.findings import Findings
from kernelfold.sweep.launcher import Outcome


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "kernelfold sanitize",
        usage="%(prog)s SCRIPT [ARGS ...]",
        description="Run a script on the CPU, and find its kernels' races, indices out of bounds, reads of "
        "memory that nothing wrote, and barriers that not all threads reach.",
        epilog="Exit codes: 0 no finding; 1 a finding, or the script failed; 2 bad usage.",
    )
    scripts.add_options(parser, specialize=False)
    script = scripts.parse(parser, argv, required=True).script
    script.file()
    environment.read_settings()

    with tempfile.TemporaryDirectory(prefix="kernelfold-", ignore_cleanup_errors=True) as folder:
        env = with_package_path(environment.current()) | {variables.SANITIZE: folder}
        with subprocess.Popen(exec_command(script.words), env=env) as process:
            try:
                fault = Outcome(process.wait()).fault()
                status, ending = (1, f"failed ({fault.reason})") if fault else (0, "")
            except KeyboardInterrupt:
                status, ending = 130, "was interrupted"
                # A kernel that never ends does not heed Ctrl-C.
                with contextlib.suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
                    process.wait(1)
                process.kill()
        findings = Findings.gather(Path(folder))
    sys.stdout.flush()
    print("", *findings.text(), sep="\n")
    if ending:
        print(f"{script.name} {ending}, so what it would have done after that was not checked.")
    return status or int(bool(findings.errors))
