"""Count the sm_90 instructions that one thread executes in stock Numba's, kernelfold's and nvcc's code.

    python perf/yardstick twins [FOLDER]    scripts with twins in CUDA C++; default: perf/kernels; needs nvcc
    python perf/yardstick suite [NAME ...]  the bundled benchmarks, on their small inputs
    python perf/yardstick mlir [FOLDER]     those scripts, with numba-cuda-mlir's `cuda` for Numba's

It needs no GPU, and a count is not a time. Each program runs on the CPU. At each kernel's first launch,
sass.py follows thread (1, 1, 1) of the middle block through the machine code of each version:

  stock    the package's own code, as `cuda.jit` makes it
  generic  ours, with nothing folded
  folded   ours, with the launch's sizes and, for a twin, every argument; in the suite, those annotated
  nvcc     the twin, with its sizes as arguments and float64 wherever Numba has it

All versions must touch the same addresses. A kernel that cannot be followed is named, and left out.
The twin of NAME.py is NAME.cu. Its kernel has the same name, and takes its parameters from the launch by
name, less a trailing underscore. A line such as `// with: n = x.size` defines more.
"""

import argparse
import ctypes
import json
import os
import re
import statistics
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import sass

from kernelfold import backends, variables
from kernelfold.backends.nvidia import cubin, toolkit
from kernelfold.compat import takeover
from kernelfold.compat.choices import Choices
from kernelfold.compat.main import run_as_main
from kernelfold.compiler.roles import ANY_LAUNCH, NOTHING_FOLDED, Target
from kernelfold.extents import extent_of
from kernelfold.protocol.script import Script
from kernelfold.runtime import session
from kernelfold.runtime.folding import slot_bits
from kernelfold.runtime.hooks.observing import observing
from kernelfold.runtime.operands import views
from kernelfold.runtime.policy import FoldingPolicy
from kernelfold.runtime.run_script import run_script
from kernelfold.sweep.config import load_config

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tests"))
from other_front_end import for_mlir  # noqa: E402

TARGET = Target("nvidia", "sm_90")
VERSIONS = ("stock", "generic", "folded", "nvcc")
RATIOS = ("generic/stock", "folded/stock", "folded/generic", "stock/nvcc", "generic/nvcc", "folded/nvcc")
#: The letters of `struct` for a twin's parameters. The others are pointers.
LETTERS = {"int": "i", "float": "f", "double": "d", "lit": "d"}


def twin(path, name, arguments):
    """Return its cubin and its packed parameters."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        subprocess.run(
            ["nvcc", f"-arch={TARGET.arch}", "-cubin", "-DWIDE", path, "-o", file.name], check=True
        )
        image = Path(file.name).read_bytes()
    source, values = path.read_text(), dict(arguments)
    for line in re.findall(r"// with: (.*)", source):
        exec(line, values)
    letters, slots = "", []
    for parameter in re.search(rf"void {name}\((.*?)\) \{{", source, re.DOTALL)[1].split(","):
        *kind, word = parameter.split()
        value = values[word.lstrip("*").removesuffix("_")]
        letters += "P" if "*" in parameter else LETTERS[kind[-1]]
        slots.append(value._address if "*" in parameter else value)
    return image, struct.pack(letters, *slots)


def as_memrefs(arguments):
    """Pack the parameters as numba-cuda-mlir's own code takes them."""
    letters, slots = "", []
    for value in arguments:
        if hasattr(value, "_address"):
            strides = [stride // value.dtype.itemsize for stride in value.strides]
            letters += "PPq" + "qq" * value.ndim
            slots += value._address, value._address, 0, *value.shape, *strides
        else:
            letters += np.asarray(value).dtype.char
            slots.append(value)
    return struct.pack(letters, *slots)


def walk(launch, extents, versions):
    """Return the counts of each version, which is a symbol, its cubin and its packed parameters."""

    def read(address, size):
        if not any(low <= address <= high - size for low, high in extents):
            raise sass.Lost(f"{address:#x} is in no array")
        return ctypes.string_at(address, size)

    place = [size // 2 for size in launch.grid], [min(1, size - 1) for size in launch.block]
    rows, expected = {}, None
    for version, (symbol, image, packed) in versions.items():
        thread = sass.Thread(
            toolkit.disassemble(image), packed, launch.grid, launch.block, *place, read
        ).run()
        touched = thread.stored, thread.loaded - thread.stored
        if not any(touched):
            raise sass.Lost("the thread touches no memory")
        if touched != (expected := expected or touched):
            raise sass.Lost(f"{version} code touches other addresses than stock code")
        rows[version] = {**thread.counts, "registers": cubin.metrics(image, symbol, 9, None)["Registers"]}
    return rows


def count(frontend, signature, launch, arguments, kind, twins_path):
    spec, compiler = frontend.spec, backends.compiler_for(TARGET)
    policy = FoldingPolicy(frontend, signature, compiler, session.current())
    binder, unit = policy.binder, policy.unit()
    packed, folding = binder.packed(arguments), policy.folding(launch, arguments)
    if kind != "suite":
        everything = binder.slots_to_fold(range(len(arguments)))
        bits = slot_bits(binder.slots, packed)
        folding = folding._replace(constants=tuple((slot, bits[slot]) for slot in everything))
    versions = {
        "stock": (
            *frontend.stock_cubin(signature, TARGET),
            as_memrefs(arguments) if kind == "mlir" else packed,
        )
    }
    for version, folded in (("generic", NOTHING_FOLDED), ("folded", folding)):
        code = compiler.compile(unit, policy.pipeline.prepared(ANY_LAUNCH), folded, "kernel")
        versions[version] = "kernel", code.data, packed
    if twins_path:
        named = zip(spec.argument_names, arguments, strict=True)
        versions["nvcc"] = spec.name, *twin(twins_path, spec.name, named)
    extents = list(filter(None, map(extent_of, views(signature, unit.parameters, packed))))
    try:
        return walk(launch, extents, versions)
    except sass.Lost as error:
        return str(error)


def child(output, kind, command):
    found, seen = {}, set()
    twins_path = Path(command[0]).with_suffix(".cu") if kind == "twins" else None

    def observe(frontend, signature, launch, arguments):
        if frontend not in seen:
            seen.add(frontend)
            name = frontend.spec.name
            name += f" {len(seen)}" if name in found else ""
            found[name] = count(frontend, signature, launch, arguments, kind, twins_path)

    session.current().hooks.append(observing(observe))
    if kind == "suite":
        run_script(Script.after_python(command))
    else:
        takeover.install(Choices(named_mode="jit"))
        with tempfile.TemporaryDirectory() as folder:
            run_as_main(Script(str(for_mlir(command[0], folder)) if kind == "mlir" else command[0], ()))
    Path(output).write_text(json.dumps(found))


def programs(kind, names):
    """Return the command and the variables of each."""
    if kind != "suite":
        folder = Path(names[0]) if names else ROOT / "perf/kernels"
        return {path.stem: ([path.with_suffix(".py")], {}) for path in sorted(folder.glob("*.cu"))}
    suite = load_config(ROOT / "rajaperf.toml").benchmarks | load_config(ROOT / "benchmark.toml").benchmarks
    return {
        name: (
            [suite[name].command[1], *suite[name].inputs["small"]],
            {key: values[0] for key, values in suite[name].env["aot"].items() if "PROTEUS" not in key},
        )
        for name in names or suite
    }


def line(label, cells, width=9):
    print(f"{label:<44}" + "".join(f"{cell:>{width}}" for cell in cells), flush=True)


def summarise(kernels, versions):
    ratios = [ratio for ratio in RATIOS if set(ratio.split("/")) <= set(versions)]
    line(f"\n{len(kernels)} kernels".ljust(45), ratios, 16)
    for measure in ("executed", "registers"):
        columns = [
            [rows[above][measure] / rows[below][measure] for rows in kernels.values()]
            for above, below in (ratio.split("/") for ratio in ratios)
        ]
        for label, summary in (("geometric mean", statistics.geometric_mean), ("worst", max)):
            line(f"{measure}, {label}", [f"{summary(column):.3f}" for column in columns], 16)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=("twins", "suite", "mlir"))
    parser.add_argument("names", nargs="*", metavar="FOLDER or NAME")
    parser.add_argument(
        "--json", type=Path, metavar="FILE", help="also write the counts, by kind of instruction"
    )
    given = parser.parse_args()
    versions, kernels = VERSIONS if given.kind == "twins" else VERSIONS[:3], {}
    line("", ["executed instructions", "registers"], 9 * len(versions))
    line("kernel", versions * 2)
    settings = {variables.MACHINE: "cpu", variables.MODE: "jit", variables.VERIFY: "0"}
    for program, (command, own) in programs(given.kind, given.names).items():
        with tempfile.NamedTemporaryFile("r") as output:
            child_command = [sys.executable, __file__, "--child", output.name, given.kind, *command]
            subprocess.run(
                child_command, env=os.environ | own | settings, stdout=subprocess.DEVNULL, check=True
            )
            found = json.load(output)
        for name, rows in found.items():
            label = name if name == program else f"{program}: {name}"
            if isinstance(rows, str):
                line(label, [f"  not followed: {rows}"])
            else:
                kernels[label] = rows
                line(label, [row[measure] for measure in ("executed", "registers") for row in rows.values()])
    if kernels:
        summarise(kernels, versions)
    if given.json:
        given.json.write_text(json.dumps(kernels, indent=1) + "\n")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        child(sys.argv[2], sys.argv[3], sys.argv[4:])
    else:
        main()
