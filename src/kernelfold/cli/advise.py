"""`kernelfold advise`: find what to fold in a script, and what that gains."""

import argparse
import json
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from kernelfold import stopping
from kernelfold.cli import common, scripts
from kernelfold.cli.progress import Progress
from kernelfold.files import write_text

#: Without a budget the script runs to its end, and measuring gets the rest of this, but at least half.
_USUAL_SECONDS = 110.0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "kernelfold advise",
        usage="%(prog)s [OPTIONS] SCRIPT [ARGS ...]",
        description="Run a script once, and find what to fold or remap in each kernel, and what that gains.",
    )
    parser.add_argument(
        "--budget",
        type=common.seconds,
        metavar="SECONDS",
        help="in all, for a thorough search; the script is stopped at half (default: a quick search)",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the findings there too")
    common.add_machine_to_run_on(parser)
    scripts.add_options(parser, specialize=False)
    return parser


def main(argv: Sequence[str]) -> int:
    start, options = time.monotonic(), scripts.parse(_parser(), argv, required=True)
    script = options.script
    scripts.require_writable(script, {"--json": options.json})
    scripts.settle_environment(options, options.machine)

    from kernelfold.advice import wording
    from kernelfold.advice.advisor import Advice, advise
    from kernelfold.advice.observe import observe

    budget, progress = options.budget and min(options.budget, 1e6), Progress()
    with tempfile.TemporaryDirectory(prefix="kernelfold-", ignore_cleanup_errors=True) as folder:
        progress.keep(f"running {script.name}")
        observation = observe(script, Path(folder), budget and budget / 2)
        findings = [Advice(kernel, "the work was interrupted") for kernel in observation.kernels]
        unshown, interrupt = list(findings), observation.ending.interrupt
        usual = max(start + _USUAL_SECONDS, time.monotonic() + _USUAL_SECONDS / 2)
        settled = advise(
            observation, findings, start + budget if budget else usual, bool(budget), progress.tell
        )
        try:
            progress.print("", *wording.opening(script, observation))
            for _ in () if interrupt else settled:
                progress.print(wording.row(observation, unshown.pop(0)))
        except KeyboardInterrupt as later:
            interrupt = later
        finally:
            settled.close()
    rows = [wording.row(observation, finding) for finding in unshown]
    progress.print(*rows, *wording.closing(script, observation, findings))
    if options.json:
        write_text(options.json, json.dumps(wording.as_json(observation, findings), indent=1) + "\n")
    return stopping.exit_code(interrupt) if interrupt else int(bool(observation.ending.failure))
