"""Turns the command line and manifest.toml into the one case that a run measures."""

import argparse
import ast
import math
import operator
import os
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

import kernelfold as kf

#: The untuned block: its threads, and the elements that each holds at once.
THREADS, ITEMS = 256, 16

ITEMSIZES = {"float32": 4, "float16": 2, "bfloat16": 2}
VALUES = ("normal", "uniform", "hard")
ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}


@dataclass(frozen=True)
class Case:
    operation: str
    rows: int
    n: int
    dtype: str
    values: str
    layers: int
    calls: int | None
    library: bool
    tolerance: float
    flops: int
    bytes: int
    threads: int
    items: int


def is_count(value: object) -> bool:
    return type(value) is int and value > 0


def list_of(accepts):
    return lambda value: isinstance(value, list) and bool(value) and all(map(accepts, value))


#: Each key of a workload: what it accepts, and how to say so.
WORKLOAD_KEYS = {
    "shape": (list_of(is_count), "a list of positive integers"),
    "dtypes": (list_of(lambda name: isinstance(name, str)), "a list of names"),
    "axes": (list_of(lambda axis: type(axis) is int), "a list of integers"),
    "values": (lambda name: name in VALUES, f"one of {', '.join(VALUES)}"),
    "layers": (is_count, "a positive integer"),
}


def lookup(manifest: dict, *keys: str, accepts, wanted: str):
    value = manifest
    for depth, key in enumerate(keys):
        if not isinstance(value, dict):
            raise ValueError(f"{'.'.join(keys[:depth])} must be a table")
        if key not in value:
            others = ", ".join(value) or "no keys"
            raise ValueError(f"there is no {'.'.join(keys[: depth + 1])}; there are {others}")
        value = value[key]
    if not accepts(value):
        raise ValueError(f"{'.'.join(keys)} must be {wanted}, not {value!r}")
    return value


def read_workload(manifest: dict, operation: str, name: str) -> dict:
    lookup(manifest, "format", accepts=lambda number: number == 1, wanted="1")
    keys = (operation, "workloads", name)
    table = lookup(manifest, *keys, accepts=lambda table: isinstance(table, dict), wanted="a table")
    for key in ("shape", "dtypes", *table):
        if key not in WORKLOAD_KEYS:
            raise ValueError(f"{'.'.join(keys)}.{key} is unknown; use {', '.join(WORKLOAD_KEYS)}")
        accepts, wanted = WORKLOAD_KEYS[key]
        lookup(manifest, *keys, key, accepts=accepts, wanted=wanted)
    return table


def evaluate(manifest: dict, operation: str, quantity: str, **sizes: int) -> int:
    def value(node: ast.expr) -> int:
        if isinstance(node, ast.Constant) and type(node.value) is int:
            return node.value
        if isinstance(node, ast.Name) and node.id in sizes:
            return sizes[node.id]
        if isinstance(node, ast.BinOp) and type(node.op) in ARITHMETIC:
            return ARITHMETIC[type(node.op)](value(node.left), value(node.right))
        raise SyntaxError

    text = lookup(manifest, operation, quantity, accepts=lambda text: isinstance(text, str), wanted="text")
    try:
        return value(ast.parse(text.strip(), mode="eval").body)
    except SyntaxError:
        raise ValueError(f"{operation}.{quantity} may hold only integers, M, N, w, + - * and ( )") from None


def make_parser(operation: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--manifest", type=Path, default=Path(__file__).with_name("manifest.toml"))
    parser.add_argument("--workload", default="smoke", help="a name in the manifest (default smoke)")
    parser.add_argument(
        "--shape",
        nargs="+",
        default=os.environ.get("SHAPE", "").split(),
        help="as 256 1024 or 256x1024 (default: the variable SHAPE, else the workload's)",
    )
    parser.add_argument(
        "--dtype",
        default=os.environ.get("DTYPE"),
        help=f"{', '.join(ITEMSIZES)} (default: the variable DTYPE, else the workload's first)",
    )
    parser.add_argument("--values", choices=VALUES, help="hard: rows that break careless kernels")
    parser.add_argument("--calls", type=int, help="samples to take (default: until the timing is steady)")
    parser.add_argument("--no-library", action="store_true", help="leave out the library baseline")
    if operation == "layernorm":
        parser.add_argument("--layers", type=int, help="chained normalisations in a call")
    parser.set_defaults(layers=None)
    return parser


def choose_case(operation: str, description: str | None) -> Case:
    """Ends the program, as skipped or as a usage error, if the case cannot be run."""
    parser = make_parser(operation, description)
    given = parser.parse_args()
    shape_text = "x".join(given.shape)
    if shape_text and not re.fullmatch(r"[1-9][0-9]*(x[1-9][0-9]*)*", shape_text):
        parser.error(f"the shape must be positive integers, as in 256x1024, not {shape_text}")
    for name in ("calls", "layers"):
        if getattr(given, name) is not None and getattr(given, name) < 1:
            parser.error(f"--{name} must be 1 or more, not {getattr(given, name)}")
    try:
        return build_case(operation, given, tomllib.loads(given.manifest.read_text("utf-8-sig")), shape_text)
    except OSError as error:
        parser.error(f"{given.manifest}: {error.strerror}")
    except UnicodeError:
        parser.error(f"{given.manifest}: not UTF-8; save it in that encoding")
    except ValueError as error:
        parser.error(f"{given.manifest}: {error}")


def build_case(operation: str, given: argparse.Namespace, manifest: dict, shape_text: str) -> Case:
    workload = read_workload(manifest, operation, given.workload)
    shape = [int(length) for length in shape_text.split("x")] if shape_text else workload["shape"]
    dtype = given.dtype or workload["dtypes"][0]
    if "layers" in workload and operation != "layernorm":
        raise ValueError(f"{operation}.workloads.{given.workload}.layers is only for layernorm; remove it")
    if workload.get("axes", [-1]) not in ([-1], [len(shape) - 1]):
        kf.skip(f"the kernel reduces along the last axis only, not along axes {workload['axes']}")
    if kf.target().arch.startswith("gfx9"):
        kf.skip("the kernel shuffles within warps of 32 lanes, and this GPU's wavefronts have 64")
    if dtype not in ITEMSIZES:
        kf.skip(f"the kernel takes {', '.join(ITEMSIZES)}, not {dtype}")
    threads, items = kf.parameter("THREADS", THREADS, DTYPE=dtype), kf.parameter("ITEMS", ITEMS, DTYPE=dtype)
    if threads not in range(32, 1025, 32) or items not in range(1, 65):
        kf.skip(f"THREADS must be a multiple of 32 up to 1024 and ITEMS 1 to 64, not {threads} and {items}")

    rows, n, layers = math.prod(shape[:-1]), shape[-1], given.layers or workload.get("layers", 1)
    sizes = {"M": rows, "N": n, "w": ITEMSIZES[dtype]}
    tolerance = lookup(
        manifest,
        "tolerance",
        dtype,
        accepts=lambda value: type(value) is float and 0 < value < 1,
        wanted="a number between 0 and 1",
    )
    return Case(
        operation=operation,
        rows=rows,
        n=n,
        dtype=dtype,
        values=given.values or workload.get("values", "normal"),
        layers=layers,
        calls=given.calls,
        library=not given.no_library,
        tolerance=tolerance,
        flops=layers * evaluate(manifest, operation, "flops", **sizes),
        bytes=layers * evaluate(manifest, operation, "bytes", **sizes),
        threads=threads,
        items=items,
    )
