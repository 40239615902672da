"""`kernelfold doctor`: what was found and chosen, what to do about what is missing, and a trial kernel."""

import argparse
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path

from kernelfold import environment
from kernelfold.cli import common
from kernelfold.doctor import machines, software, tools
from kernelfold.doctor.item import ReportLine

_NAME_WIDTH = 22


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "kernelfold doctor",
        description="Show versions, machines, toolkits, profilers and caches, then compile and run a kernel.",
        epilog="Exit codes: 0 the kernel ran and was right; 1 it was not; 2 bad usage.",
    )
    common.add_machine_to_run_on(parser)
    named = parser.parse_args(argv).machine or environment.named_machine()

    _section("Software", software.items())
    _section("Extras", software.optional())
    _section("Variables", list(tools.variables()) or [ReportLine("none", "")])
    survey = machines.survey(named)
    _section("Machine", survey.items)
    _section("Toolkits", tools.toolkits())
    _section("Profilers", tools.profilers())
    _section("Caches", tools.caches())
    failure = machines.try_a_kernel(survey.chosen)
    if failure:
        _say(f"A kernel did not run on the {survey.chosen} machine: {failure}")
        return 1
    _say(f"A kernel compiled, ran and gave the right answer on the {survey.chosen} machine.")
    return 0


def _section(title: str, items: Iterable[ReportLine]) -> None:
    _say(title)
    indent = " " * (_NAME_WIDTH + 3)
    for item in items:
        _say(f"  {item.name:<{_NAME_WIDTH}} {textwrap.indent(item.found, indent).lstrip()}".rstrip())
        if item.remedy:
            _say(f"{indent}to mend: {item.remedy}")
    _say("")


def _say(text: str) -> None:
    """Print without the name of the home folder, which a bug report has no need of.

    A quoted ~ would not expand.
    """
    home = str(Path.home())
    print(re.sub(rf"(?<![\w/']){re.escape(home)}(?=/)", "~", text), flush=True)
