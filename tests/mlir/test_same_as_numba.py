"""One source gives the same results, faults and counts through both front ends."""

import json
import re
from pathlib import Path

import pytest
from other_front_end import with_mlir_imports

TESTS = Path(__file__).parents[1]
pytestmark = pytest.mark.matrix("both front ends")

GENERATED = """
import contextlib, math, re, sys
import numpy as np
from generated_kernels import Generator, interpret
from numba_cuda_mlir import cuda
from optimised_on_cpu import optimised_for_a_gpu

def where_both_define_it(source):
    # Its ballots are unsigned, and so is any integer that it widens to store at a tuple of indices.
    source = re.sub(r"(?m)^( *out\\[[457], .*?\\] = )(.*)", r"\\1np.int64(\\2)", source)
    return re.sub(r"b = np.int64(\\(cuda.(ballot|match_any)_sync.*)", r"b = np.int64(np.int32\\1)", source)

checked = 0
for case in map(Generator, range(*map(int, sys.argv[2:]))):
    # It has no zip and no enumerate, and gives a division by zero no result.
    if not re.search(r"zip|enumerate|// np.uint64", case.source):
        scope = {"cuda": cuda, "np": np, "math": math, "__name__": "generated"}
        exec(where_both_define_it(case.source), scope)
        arguments = list(case.arguments())
        wholes = [cuda.to_device(np.repeat(array, 2, axis=-1)) for array in arguments[:3]]
        arguments[:3] = [whole[::2] if whole.ndim == 1 else whole[:, ::2] for whole in wholes]
        with optimised_for_a_gpu(check_intervals=True) if sys.argv[1] == "gpu" else contextlib.nullcontext():
            cuda.jit(scope["kernel"])[case.grid, case.block](*arguments)
        for whole, expected in zip(wholes, interpret(case)):
            np.testing.assert_array_equal(whole.copy_to_host()[..., ::2], expected, case.source)
        checked += 1
print(checked)
"""


@pytest.mark.parametrize(
    ("options", "optimiser", "seeds"),
    [
        (["--specialize", "kernel:p,q,e,r,w,wide"], "cpu", ("0", "6")),
        (["--mode", "aot"], "cpu", ("6", "20")),
        (["--specialize", "kernel:p,q,e,r,w,wide"], "gpu", ("20", "32")),
    ],
)
def test_generated_kernels_agree_with_python(run, options, optimiser, seeds):
    path = "scalar" if optimiser == "gpu" else "vector"
    ended = run(GENERATED, "exec", *options, arguments=[optimiser, *seeds], KERNELFOLD_CPU_PATH=path)
    assert int(ended.stdout) >= 3


EACH_FAULT = """
import json, tempfile
from pathlib import Path
from kernelfold.runtime import session
from kernelfold.runtime.hooks.sanitizing import ledger_of
from kernelfold.sanitizer.findings import Findings

own, found = ledger_of(session.current()), {}
commands_folder = own.folder
for name, (function, configuration, arrays) in CASES.items():
    # numba-cuda-mlir has no fences, no `flat` to index and no asynchronous copies.
    if not {"threadfence", "flat", "async_copy"} & set(function.__code__.co_names):
        for right in (True, False):
            own.folder = Path(tempfile.mkdtemp(dir="."))
            own.start_afresh()
            cuda.jit(function)[configuration](*arrays(), right)
            own.save()
            errors = Findings.gather(own.folder).errors
            found[f"{name}, {right}"] = [[each.title, [line.place for line in each.lines]] for each in errors]
own.folder = commands_folder
own.changed()
Path("found.json").write_text(json.dumps(found))
"""


def test_the_sanitiser_finds_the_same_faults_at_the_same_lines(run, tmp_path):
    source, found = (TESTS / "sanitizer/kernels.py").read_text() + EACH_FAULT, []
    for text in (source, with_mlir_imports(source)):
        run(text, "sanitize", status=1)
        found.append(json.loads((tmp_path / "found.json").read_text()))
    assert found[0] == found[1] and sum(map(bool, found[0].values())) > 20


@pytest.mark.parametrize("script", ["matmul.py", "heat.py"])
def test_the_profile_has_the_same_counts_and_findings(run, tmp_path, script):
    source, found = (TESTS / "compat/scripts" / script).read_text(), []
    for text in (source, with_mlir_imports(source)):
        run(text, "profile", "--json", "profile.json")
        profile = json.loads((tmp_path / "profile.json").read_text())
        lines = [
            line for kernel in profile["kernels"] for line in kernel["lines"] if "script" in line["file"]
        ]
        found.append(
            (lines, sorted(re.sub(r"[\d.]+ .?s\b|\d+%", "", each["message"]) for each in profile["findings"]))
        )
    assert found[0] == found[1] and found[0][0]
