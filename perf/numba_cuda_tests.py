"""Run numba-cuda's own tests through `pytest --kernelfold`, and count how they end.

    python perf/numba_cuda_tests.py                 # all of them, which takes long
    python perf/numba_cuda_tests.py --quick         # a part, in which every test must pass
    python perf/numba_cuda_tests.py test_sm test_sync --log sm.jsonl
    python perf/numba_cuda_tests.py --sanitize      # a finding fails its test
    python perf/numba_cuda_tests.py --mlir CHECKOUT # numba-cuda-mlir's, which are not in its wheel

A test counts if it attempts a launch in its own process, or if it fails before it could. The exit status
is 1 if under 94% of those pass (93% for numba-cuda-mlir), or if any test hangs or crashes.
"""

import argparse
import collections
import importlib.util
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from outcome_log import LOG, read, write

TARGET, MLIR_TARGET = 0.94, 0.93
QUICK = (
    "test_sync",
    "test_warp_ops",
    "test_exception",
    "test_constmem",
    "test_forall",
    "test_vecadd",
    "test_enums",
)
FILES_IN_A_PROCESS = 6

#: The first pattern that a failure's message matches names its kind.
KINDS = {
    "have a finding of the sanitiser": r"(?m)^error: ",
    "refused: linked CUDA C++ or PTX": r"linked CUDA C\+\+|linked code with",
    "refused: allocation in a kernel": r"allocation inside a kernel",
    "refused: IPC": r"\(IPC\)",
    "expect Numba's own disk cache": r"^test_caching_",
    "read the launch configuration in the compiler": r"No launch config|_compile_for_args|pre_launch_",
    "refused: other": r"UnsupportedError: (?!Failed in)",
}

# Stock numba-cuda's tests can be imported only under the name that its redirector gives them.
STUB = """import importlib
_module = importlib.import_module("numba.cuda.tests.{}")
globals().update({{name: value for name, value in vars(_module).items() if not name.startswith("__")}})
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("modules", nargs="*", help="only these, such as test_atomics")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--sanitize", action="store_true")
    parser.add_argument("--mlir", type=Path, metavar="CHECKOUT")
    parser.add_argument("-j", "--jobs", type=int, default=1)
    parser.add_argument(
        "--log", type=Path, help="keep each test's outcome here, and skip those it already has"
    )
    options = parser.parse_args()
    if options.mlir:
        folder = options.mlir.absolute() / "tests"
        parts = [folder, folder / "numba_cuda_tests/cudapy"]
    else:
        home = Path(importlib.util.find_spec("numba_cuda").origin).parent / "numba/cuda/tests"
        parts = [home / "cudapy", home / "doc_examples"]
    wanted = options.modules or (QUICK if options.quick else ())
    files = [file for part in parts for file in sorted(part.glob("test_*.py"))]
    files = [file for file in files if not wanted or file.stem in wanted]
    with tempfile.TemporaryDirectory() as scratch:
        log = (options.log or Path(scratch, "log")).absolute()
        log.touch()
        if options.mlir:
            names = [str(file.relative_to(folder)) for file in files]
        else:
            folder, names = Path(scratch), [f"{file.stem}_in_{file.parent.name}.py" for file in files]
            for file, name in zip(files, names, strict=True):
                (folder / name).write_text(STUB.format(f"{file.parent.name}.{file.stem}"))
        groups = [names[at : at + FILES_IN_A_PROCESS] for at in range(0, len(names), FILES_IN_A_PROCESS)]
        option = "--kernelfold-sanitize" if options.sanitize else "--kernelfold"
        with ThreadPoolExecutor(options.jobs) as pool:
            list(pool.map(lambda group: run(folder, tuple(group), option, log, scratch), groups))
        return summarise(read(log), 1.0 if options.quick else MLIR_TARGET if options.mlir else TARGET)


def run(folder, names, option, log, cache):
    """Start again after each test that takes the process with it."""
    env = os.environ | {LOG: str(log), "XDG_CACHE_HOME": cache}
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path(__file__).parent), env.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "pytest", option, "-p", "outcome_log", "-q", "--tb=short"]
    command += ["--continue-on-collection-errors", "-p", "no:faulthandler"]
    command += ["-o", "addopts=--import-mode=importlib", "--rootdir=.", "-p", "no:cacheprovider"]
    # A test that poses as Windows takes pytest down with it when it fails.
    command += ["-k", "not windows", *names]
    while True:
        ended = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, errors="replace")
        lost = [each for each in read(log) if each["outcome"] == "started" and each["test"].startswith(names)]
        if not lost:
            if ended.returncode not in (0, 1, 5):
                write(log, names[0], "crashed", True, (ended.stdout + ended.stderr)[-3000:])
            return
        for each in lost:
            write(log, each["test"], "hung" if "Timeout (" in ended.stderr else "crashed", True, ended.stderr)


def kind_of(result):
    if result["outcome"] != "failed":
        return result["outcome"]
    errors = "\n".join([result["test"], *error_lines(result)])
    return next((kind for kind, pattern in KINDS.items() if re.search(pattern, errors)), "failed")


def error_lines(result):
    """pytest marks an exception's lines with an E."""
    return re.findall(r"(?m)^(?:E |(?=error: ))(.*)", result["message"])


def summarise(results, target):
    kinds = collections.defaultdict(list)
    for result in results:
        kind = kind_of(result)
        kinds["passed without a launch" if kind == "passed" and not result["launches"] else kind].append(
            result
        )
    uncounted = {kind: len(kinds.pop(kind, [])) for kind in ("passed without a launch", "skipped")}
    passed = len(kinds.pop("passed", []))
    counted = passed + sum(map(len, kinds.values()))
    for kind, failures in sorted(kinds.items()):
        print(f"{len(failures):5} {kind}")
        for each in failures:
            reason = next(iter(error_lines(each)), "")
            print(f"        {each['test']}: {reason.strip()[:120]}")
    print(f"{passed:5} passed, of {counted} that count: {passed / max(counted, 1):.1%} (target {target:.0%})")
    print("      not counted:", ", ".join(f"{count} {kind}" for kind, count in uncounted.items()))
    return int(not counted or passed < target * counted or "hung" in kinds or "crashed" in kinds)


if __name__ == "__main__":
    sys.exit(main())
