"""Run numba-cuda's own tests through `pytest --kernelfold`, and count how they end.

    python perf/numba_cuda_tests.py                 # all of them, which takes long
    python perf/numba_cuda_tests.py --quick         # a part, in which every test must pass
    python perf/numba_cuda_tests.py test_sm test_sync --log sm.jsonl
    python perf/numba_cuda_tests.py --sanitize      # a finding fails its test

A test counts if it attempts a launch in its own process, or if it fails before it could. The exit status
is 1 if under 94% of those pass, or if any test hangs or crashes.
This file is also the plugin that watches the tests.
"""

import argparse
import collections
import faulthandler
import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

TARGET = 0.94
QUICK = ("test_sync", "test_warp_ops", "test_exception", "test_constmem", "test_forall", "test_vecadd")
SECONDS_FOR_A_TEST = 900
FILES_IN_A_PROCESS = 6
LOG = "NUMBA_CUDA_TESTS_LOG"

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
    parser.add_argument("-j", "--jobs", type=int, default=1)
    parser.add_argument(
        "--log", type=Path, help="keep each test's outcome here, and skip those it already has"
    )
    options = parser.parse_args()
    home = Path(importlib.util.find_spec("numba_cuda").origin).parent / "numba/cuda/tests"
    wanted = options.modules or (QUICK if options.quick else ())
    files = [file for part in ("cudapy", "doc_examples") for file in sorted((home / part).glob("test_*.py"))]
    files = [file for file in files if not wanted or file.stem in wanted]
    with tempfile.TemporaryDirectory() as scratch:
        log = (options.log or Path(scratch, "log")).absolute()
        log.touch()
        stubs = [Path(scratch, f"{file.stem}_in_{file.parent.name}.py") for file in files]
        for file, stub in zip(files, stubs, strict=True):
            stub.write_text(STUB.format(f"{file.parent.name}.{file.stem}"))
        groups = [stubs[at : at + FILES_IN_A_PROCESS] for at in range(0, len(stubs), FILES_IN_A_PROCESS)]
        option = "--kernelfold-sanitize" if options.sanitize else "--kernelfold"
        with ThreadPoolExecutor(options.jobs) as pool:
            list(pool.map(lambda group: run(group, option, log), groups))
        return summarise(read(log), 1.0 if options.quick else TARGET)


def run(stubs, option, log):
    """Start again after each test that takes the process with it."""
    folder = stubs[0].parent
    env = os.environ | {LOG: str(log), "XDG_CACHE_HOME": str(folder)}
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path(__file__).parent), env.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "pytest", option, "-p", Path(__file__).stem, "-q", "--tb=short"]
    command += ["--continue-on-collection-errors", "-p", "no:faulthandler", *(stub.name for stub in stubs)]
    while True:
        ended = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, errors="replace")
        names = tuple(stub.name for stub in stubs)
        lost = [each for each in read(log) if each["outcome"] == "started" and each["test"].startswith(names)]
        if not lost:
            if ended.returncode not in (0, 1, 5):
                write(log, names[0], "crashed", True, (ended.stdout + ended.stderr)[-3000:])
            return
        for each in lost:
            write(log, each["test"], "hung" if "Timeout (" in ended.stderr else "crashed", True, ended.stderr)


def write(log, test, outcome, launches=False, message=""):
    with open(log, "a") as file:
        file.write(
            json.dumps({"test": test, "outcome": outcome, "launches": launches, "message": message}) + "\n"
        )


def read(log):
    """The last word on each test."""
    return list({each["test"]: each for each in map(json.loads, Path(log).read_text().splitlines())}.values())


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


# The rest is the plugin.

_test = {"launches": False, "failures": [], "skipped": False}
_stderr = os.dup(2)


@pytest.fixture
def initialize_from_pytest_config(request):
    """The tests expect this of a conftest.py that is not in the wheel."""
    request.cls._dump_failed_filechecks = False


def pytest_sessionstart():
    from kernelfold.compat.dispatcher import Dispatcher

    def noting(usual):
        def method(*arguments, **keywords):
            _test["launches"] = True
            return usual(*arguments, **keywords)

        return method

    for name in ("__getitem__", "_launch", "forall"):
        setattr(Dispatcher, name, noting(getattr(Dispatcher, name)))


def pytest_collectreport(report):
    if not report.passed:
        write(os.environ[LOG], report.nodeid, report.outcome, message=report.longreprtext)


def pytest_collection_modifyitems(items):
    done = {each["test"] for each in read(os.environ[LOG]) if each["outcome"] != "started"}
    items[:] = [item for item in items if item.nodeid not in done]


def pytest_runtest_logstart(nodeid):
    _test.update(launches=False, failures=[], skipped=False)
    write(os.environ[LOG], nodeid, "started")
    faulthandler.enable(_stderr)
    faulthandler.dump_traceback_later(SECONDS_FOR_A_TEST, exit=True, file=_stderr)


def pytest_runtest_logreport(report):
    """A test has a report for each phase and for each subtest."""
    if report.longreprtext == "Unexpected success":
        # The test marks a fault of Numba's as expected, and its assertions hold here.
        return
    if report.failed:
        _test["failures"].append(report.longreprtext)
    elif report.skipped and not hasattr(report, "context"):
        _test["skipped"] = True


def pytest_runtest_logfinish(nodeid):
    faulthandler.cancel_dump_traceback_later()
    outcome = "failed" if _test["failures"] else "skipped" if _test["skipped"] else "passed"
    write(os.environ[LOG], nodeid, outcome, _test["launches"], "\n".join(_test["failures"][:5]))


if __name__ == "__main__":
    sys.exit(main())
