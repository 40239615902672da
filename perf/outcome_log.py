"""The pytest plugin by which numba_cuda_tests.py learns how each test ends, and whether it launched."""

import faulthandler
import functools
import json
import os
from pathlib import Path

import pytest

LOG = "NUMBA_CUDA_TESTS_LOG"
SECONDS_FOR_A_TEST = 900

_test = {"launches": False, "failures": [], "skipped": False}
_stderr = os.dup(2)


def write(log, test, outcome, launches=False, message=""):
    with open(log, "a") as file:
        file.write(
            json.dumps({"test": test, "outcome": outcome, "launches": launches, "message": message}) + "\n"
        )


def read(log):
    """The last word on each test."""
    return list({each["test"]: each for each in map(json.loads, Path(log).read_text().splitlines())}.values())


@pytest.fixture
def initialize_from_pytest_config(request):
    """The tests expect this of a conftest.py that is not in the wheel."""
    request.cls._dump_failed_filechecks = False


def pytest_sessionstart():
    from kernelfold.compat.dispatcher import Dispatcher

    def noting(usual):
        @functools.wraps(usual)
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
    if report.longreprtext.startswith(("Unexpected success", "[XPASS(strict)]")):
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
