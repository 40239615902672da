"""The options that several commands share, and the choice of a machine."""

import argparse
import math
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kernelfold.analysis.typesetting.layout import STYLES
from kernelfold.variables import MACHINES

if TYPE_CHECKING:
    from kernelfold.sweep.config import Config

#: Keywords for an option that takes several values, and may be repeated.
SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
#: Keywords for an option that names a sweep, or by itself means the latest.
A_SWEEP: dict[str, Any] = {"nargs": "?", "const": True, "default": False, "metavar": "SWEEP"}


def add_machine_to_run_on(group: "argparse._ActionsContainer") -> None:
    group.add_argument("-m", "--machine", choices=MACHINES, help="default: a GPU if one works, else cpu")


def add_machine_to_show(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", "--machine", choices=MACHINES, help="default: every machine found")


def add_results_to_read(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dir", "--results-dir", type=Path, default=Path("results"), help="results (default: results)"
    )
    parser.add_argument(
        "--sweep", help="only this sweep: a part of its name, or `latest` (default: each variant's latest)"
    )


def add_selection(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-b", "--bench", dest="benchmarks", metavar="NAME", help="only these benchmarks", **SEVERAL)
    add("-i", "--input", dest="inputs", metavar="NAME", help="only these inputs", **SEVERAL)
    add("-x", "--exemode", dest="modes", metavar="MODE", help="only these modes, and aot", **SEVERAL)


def add_layout(parser: argparse.ArgumentParser) -> None:
    about = "paper: no title and no notes, which go into a caption file (default: screen)"
    parser.add_argument("--style", choices=STYLES, default=STYLES[0], help=about)
    parser.add_argument("--size", metavar="WxH", help="in inches, as in 3.3x2")


def count(text: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,17}", text):
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, not {text!r}")
    return int(text)


def seconds(text: str) -> float:
    try:
        if float(text) > 0:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number of seconds above 0, not {text!r}")


def percentage(text: str, *, may_be_share: bool = True) -> float:
    """Read a percentage, and return it as a share. Where people may well mean a share, 0.05 is refused."""
    try:
        value = float(text.strip().removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage such as 5 or 5%")
    if may_be_share and 0 < value < 1 and "%" not in text:
        raise argparse.ArgumentTypeError(f"{text} is ambiguous; write {100 * value:g}% or {value:g}%")
    return value / 100


def machine_for(config: "Config", quiet: bool, devices: Sequence[int] = ()) -> str:
    """Choose a machine where the user named none. Even if `quiet`, it says why it passed over a GPU."""
    from kernelfold.backends import detect

    if config.machines:
        # These programs bring their own runtime, so that ours need not work on the GPU.
        return next((machine for machine in detect.gpus_present() if machine in config.machines), "cpu")

    def examine(machine: str) -> detect.Probe:
        """Try the first of --devices: GPU 0 may be somebody else's."""
        from kernelfold.sweep import host
        from kernelfold.sweep.schedulers.devices import slots

        visible = slots(machine, devices)[0].env if devices else {}
        return host.examine(machine, host.inherited_environment() | visible)

    machine, notices = detect.choose(examine)
    if machine == "cpu" and not notices and not quiet:
        notices = ["no GPU found, so the machine is cpu"]
    for notice in notices:
        print(f"kernelfold: {notice}", file=sys.stderr)
    return machine
