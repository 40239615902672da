"""What each of the cpu back end's passes that serve only one or two benchmarks is worth to them.

It gives a benchmark's generic kernel time without the pass, over that with it: the least of some rounds, on
one thread, with the sides taken in turn.
"""

import argparse
import tempfile

from runtime_costs import Program, bundled_programs

from kernelfold.backends.detect import device_name

#: The benchmarks that each serves, and the module of `backends.cpu.vector` and the code that turn it off.
PASSES = {
    "lane compaction": (["feynman-kac"], "analysis.cost_model", "part.compactable_loop = lambda *_: None"),
    "loop interchange": (
        ["adam"],
        "analysis.region_heuristics",
        "part.loops_to_interchange = lambda _: set()",
    ),
    "lists of consecutive indices": (
        ["MATVEC_3D_STENCIL", "DEL_DOT_VEC_2D"],
        "emit.blocks",
        "part._Emitter._is_index_list = lambda *_: False",
    ),
}
RUNNING = """
import sys
import kernelfold.backends.cpu.vector.{} as part
from kernelfold.protocol.script import Script
from kernelfold.runtime.run_script import run_script
{}
run_script(Script.after_python(sys.argv[1:]))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-r", "--rounds", type=int, default=7, help="(default 7)")
    rounds = parser.parse_args().rounds
    print(device_name("cpu"))
    with tempfile.TemporaryDirectory() as folder:
        for title, (names, module, off) in PASSES.items():
            for name, (command, env) in bundled_programs(["benchmark.toml", "rajaperf.toml"], names).items():
                sides = [
                    Program(folder, "-c", RUNNING.format(module, code), *command, **env) for code in (off, "")
                ]
                times = [[side("aot")["kernel_time"] for side in sides] for _ in range(rounds)]
                without, with_it = map(min, zip(*times, strict=True))
                print(f"{title}, on {name}: {without / with_it:.2f}×", flush=True)


if __name__ == "__main__":
    main()
