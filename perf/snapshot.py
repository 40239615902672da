"""Write what a change of structure must leave as it is: the help texts, and the code of some kernels.

    python perf/snapshot.py before --checkout ../old
    python perf/snapshot.py after
    diff -r before after

They depend on the versions of Python and the compilers, and on the processor, so take both in one place.
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

#: Between them: fast math, barriers and shuffles, a stencil, atomics, local arrays and many kernels.
BENCHMARKS = ("adam", "softmax", "JACOBI_2D", "feynman-kac", "lulesh")
LISTINGS = {"cpu": "asm", "sm_90": "ptx", "gfx1100": "asm"}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("--checkout", type=Path, default=Path(__file__).parents[1], help="default: this one")
    args = parser.parse_args()
    checkout = args.checkout.resolve()
    env = os.environ | {"PYTHONPATH": str(checkout / "src"), "COLUMNS": "100"}
    args.out.mkdir(parents=True, exist_ok=True)

    def keep(name: str, *arguments: str) -> str:
        command = [sys.executable, "-m", "kernelfold", *arguments]
        text = subprocess.run(
            command, cwd=checkout, env=env, stdout=subprocess.PIPE, text=True, check=True
        ).stdout
        (args.out / f"{name}.txt").write_text(text)
        return text

    for command in re.findall(r"^  (\w+) ", keep("help", "--help"), re.MULTILINE):
        keep(f"help-{command}", command, "--help")
    for name in BENCHMARKS:
        for arch, listing in LISTINGS.items():
            keep(
                f"code-{name}-{arch}", "inspect", "-b", name, "-i", "small", "--arch", arch, "--show", listing
            )


if __name__ == "__main__":
    main()
