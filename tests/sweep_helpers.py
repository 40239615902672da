"""A scratch project for the driver's tests."""

import csv
import signal
import subprocess
import sys
import time
from pathlib import Path

from kernelfold import cli, results

ROOT = Path(__file__).resolve().parents[1]

#: Speaks the runtime's side of the protocol without its start-up time. `{body}` may change `report`.
REPORTER = """
import json, os, sys
env = os.environ
mode, verifying = env["KERNELFOLD_MODE"], env["KERNELFOLD_VERIFY"] == "1"
building, cache = env.get("KERNELFOLD_BUILD") == "1", env["PROTEUS_CACHE_DIR"]
report = dict(format=1, mode=mode, kernel_time=0.5, jit_time=0.0, launches=3, verified=verifying)
report["checks"] = dict(total=dict(value=1.0, rtol=1e-9, atol=0))
if building:
    open(env["KERNELFOLD_BUILD_DIR"] + "/code", "w").write("generic")
    report |= dict(mode="aot", build_time=2.5)
elif mode != "numba":
    assert open(env["KERNELFOLD_BUILD_DIR"] + "/code").read() == "generic"
with open("calls", "a") as file:
    print(mode, "build" if building else "verify" if verifying else "timed", file=file)
{body}
with open(env["KERNELFOLD_REPORT"], "a") as file:
    print(json.dumps(report), file=file)
"""


class Project:
    def __init__(self, folder, capfd):
        self.folder = folder
        self.results = folder / "results"
        self._capfd = capfd
        self._drivers = []
        self.out = self.err = ""

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def shell(self, script, toml=""):
        """One benchmark, `b`, that is this shell script."""
        self.write("b.sh", script)
        self.write("benchmark.toml", f'[benchmark.b]\ncommand = ["sh", "b.sh"]\n{toml}')

    def reporter(self, body="", toml=""):
        self.write("b.py", REPORTER.format(body=body))
        self.write("benchmark.toml", f'[benchmark.b]\nprogram = "b.py"\n{toml}')

    def drive(self, *args):
        self._capfd.readouterr()
        try:
            code = cli.main(["run", *args])
        except SystemExit as stop:
            code = stop.code
        self.out, self.err = self._capfd.readouterr()
        return code

    def start(self, *args):
        command = [sys.executable, ROOT / "driver.py", *args]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        options = {"text": True, "start_new_session": True, "preexec_fn": heed_signals}
        self._drivers.append(subprocess.Popen(command, **options, **pipes))
        return self._drivers[-1]

    def close(self):
        for driver in self._drivers:
            driver.kill()
            driver.wait()
            driver.stderr.close()

    def records(self, **options):
        return results.load_records(self.results, **options)

    def rows(self, name):
        with open(self.results / name, newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def lines(self, name):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    def record_bytes(self):
        return {path: path.read_bytes() for path in self.results.glob("records/*/[!.]*/*-direct-*.json")}


def heed_signals():
    """For a child that a test will signal. Under nohup, or in a background job, it would ignore these."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)


def is_running(pid):
    try:
        return Path(f"/proc/{int(pid)}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
