"""What is run before a timed run, what each run is given, and which runs count."""

import math
import os
import pty
import subprocess
import sys

import pytest
from sweep_helpers import ROOT

from kernelfold import environment
from kernelfold.outputs.checks import disagreement

BOTH_CACHES = "jit.env.PROTEUS_USE_STORED_CACHE = [0, 1]\n"


def statuses(project):
    return {(record.mode, record.status, record.verified) for record in project.records()}


def test_one_build_one_untimed_run_each_then_the_repeats(project):
    project.reporter()
    assert project.drive("-x", "jit", "numba", "-r", "2") == 0
    calls = project.lines("calls")
    assert calls[0] == "aot build"
    timed = [f"{mode} timed" for mode in ("aot", "jit", "numba")] * 2
    assert sorted(calls[1:]) == sorted(["jit verify", "numba verify", *timed])
    row = project.rows("cpu-b-jit-results-direct.csv")[0]
    got = [row[key] for key in ("Status", "Ctime", "ExeSize", "KernelTime", "Launches", "Verified")]
    assert got == ["ok", "2.5", "7", "0.5", "3", "reference"]
    assert project.rows("cpu-b-numba-results-direct.csv")[0]["Ctime"] == ""
    assert "[6/6" in project.out and "\x1b" not in project.out and "Speedup" in project.out
    assert {"host", "python", "versions", "commit"} <= project.records()[0].provenance.keys()
    assert not list(project.results.glob("records/*/.work"))


def test_no_baseline_still_builds_and_checks_the_jit_code(project):
    project.reporter()
    assert project.drive("--no-baseline", "-r", "1") == 0
    assert project.lines("calls") == ["jit build", "jit verify", "jit timed"]


def test_each_run_has_a_private_cache_warm_only_if_stored(project):
    body = "report['notes'] = [' '.join(os.listdir(cache))]\n"
    body += "open(cache + ('/cache-jit-1.o' if verifying else '/litter'), 'w').write('12345')"
    project.reporter(body, BOTH_CACHES)
    assert project.drive("-r", "2") == 0
    seen = {(each.switches["StoredCache"], *each.notes, each.cache_size_obj) for each in project.records()}
    assert seen == {(False, "", None), (False, "", 0), (True, "cache-jit-1.o", 5)}


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("if verifying: report['wrong'] = ['off by one']", "off by one"),
        ("if not verifying: report['checks']['total']['value'] = 1.001", "total is 1.001, but 1.0"),
        ("if not verifying: report['checks']['total']['value'] = float('nan')", "total is nan"),
        ("if not verifying: report['checks'] = {}", "is missing"),
        ("if not verifying: sys.exit(0)", "is missing"),
    ],
)
def test_a_wrong_answer_is_never_a_time(project, body, reason):
    project.reporter(f"if mode == 'jit':\n    {body}")
    assert project.drive("-r", "2") == 1
    assert statuses(project) == {("aot", "ok", "reference"), ("jit", "wrong", "")}
    for row in project.rows("cpu-b-jit-results-direct.csv"):
        assert reason in row["Reason"] and row["ExeTime"] == row["KernelTime"] == row["JitTime"] == ""


@pytest.mark.matrix
@pytest.mark.parametrize("args", [(), ("--no-baseline",)])
@pytest.mark.parametrize(("value", "outcome"), [(1.0, ("ok", "aot")), (2.0, ("wrong", ""))])
def test_an_unchecked_program_is_held_against_its_aot_output(project, args, value, outcome):
    body = f"if mode == 'jit' and not building: report['checks']['total']['value'] = {value}"
    project.reporter(f"report['verified'] = False\n{body}")
    project.drive("-r", "1", *args)
    assert statuses(project) - {("aot", "ok", "")} == {("jit", *outcome)}


@pytest.mark.parametrize(
    ("value", "expected", "agrees"),
    [
        (1.05, 1.0, True),
        (1.2, 1.0, False),
        (math.nan, math.nan, True),
        (1.0, math.inf, False),
        ("ab", "ac", False),
        ([1.0, 2.0], [1.0, 2.1], True),
        ([1.0], [1.0, 2.0], False),
    ],
)
def test_check_values(value, expected, agrees):
    found = disagreement({"x": {"value": value}}, {"x": {"value": expected, "rtol": 0.1}}, "there")
    assert (found is None) == agrees


def test_every_mode_takes_the_baselines_number_of_samples(project):
    body = """
counts = json.loads(env.get("KERNELFOLD_SAMPLE_COUNTS", "{}"))
report["samples"] = dict(k=dict(times=[0.1] * counts.get("k", 7 if mode == "aot" else 99)))
"""
    project.reporter(body)
    assert project.drive("-x", "jit", "numba", "-r", "1") == 0
    assert [len(record.samples["k"]["times"]) for record in project.records()] == [7, 7, 7]


def test_profiling_modes_share_the_untimed_run(project):
    body = "if env.get('KERNELFOLD_TRACE') == '1':\n"
    body += "    report['trace'] = [['k', n, 1000, [1, 1, 1], [32, 1, 1], ''] for n in range(3)]"
    project.reporter(body)
    assert project.drive("-x", "aot", "-p", "direct", "profiler", "-r", "1") == 0
    assert project.lines("calls") == ["aot build", "aot timed", "aot timed"]
    rows = project.rows("cpu-b-aot-results-profiler.csv")
    assert [(row["Name"], row["Duration"]) for row in rows] == [("k", "1000")] * 3


def test_cudas_own_cache_is_private_too(project):
    script = 'ls "$CUDA_CACHE_PATH"; mkdir -p "$CUDA_CACHE_PATH" && touch "$CUDA_CACHE_PATH/entry"'
    project.shell(script)
    assert project.drive("-m", "nvidia", "-x", "numba", "-r", "2") == 0
    assert {record.stdout for record in project.records()} == {""}


def test_a_setting_cannot_take_a_profilers_column(project):
    project.shell("true", "env.Folded = 1")
    assert project.drive("-p", "profiler") == 2
    assert "benchmark.b.env.Folded" in project.err and not project.records()


def test_a_skip_is_a_row_and_no_failure(project):
    project.reporter("report['skipped'] = 'no bfloat16 here'")
    assert project.drive("-r", "2") == 0
    assert [(each.status, each.reason) for each in project.records()] == [("skipped", "no bfloat16 here")] * 4


def test_processes_of_one_program_are_summed(project):
    project.reporter()
    project.shell(f"'{sys.executable}' b.py && '{sys.executable}' b.py")
    assert project.drive("-r", "1") == 0
    assert {(each.kernel_time, each.launches, each.verified) for each in project.records()} == {
        (1, 6, "reference")
    }


def test_the_shells_switches_never_reach_a_run(project, monkeypatch):
    for name in ("PROTEUS_SPECIALIZE_ARGS", "ENV_PROTEUS_SPECIALIZE_ARGS", "KERNELFOLD_TRACE"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("PROTEUS_SPECIALIZE_DIMS", "0")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    script = "echo $PROTEUS_SPECIALIZE_ARGS$ENV_PROTEUS_SPECIALIZE_ARGS$PROTEUS_SPECIALIZE_DIMS"
    project.shell(
        script + "$KERNELFOLD_TRACE$PYTHONDONTWRITEBYTECODE >&2", "jit.env.PROTEUS_SPECIALIZE_ARGS = 0"
    )
    assert project.drive("-r", "1") == 0
    got = {
        (r.mode, r.stderr, r.switches["RuntimeConstprop"], r.switches["SpecializeDims"])
        for r in project.records()
    }
    assert got == {("aot", "000\n", False, False), ("jit", "001\n", False, True)}


@pytest.mark.parametrize(("own", "expected"), [(None, "20\n"), ("28", "28\n")])
def test_idle_blas_threads_do_not_spin_unless_the_user_asks(project, monkeypatch, own, expected):
    monkeypatch.delenv("OPENBLAS_THREAD_TIMEOUT", raising=False)
    if own:
        monkeypatch.setenv("OPENBLAS_THREAD_TIMEOUT", own)
    project.shell("echo $OPENBLAS_THREAD_TIMEOUT")
    assert project.drive("-r", "1") == 0
    assert {record.stdout for record in project.records()} == {expected}


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("echo PASS", "ok"),
        ("printf 'PASS\\r\\n' >&2", "ok"),
        ("echo PASSABLE", "wrong"),
        ("echo PASS; echo FAIL", "wrong"),
        ("yes | head -c 5000000; echo FAIL; yes | head -c 5000000; echo PASS", "wrong"),
        ("yes | head -c 5000000; echo PASS; yes | head -c 5000000", "ok"),
    ],
)
def test_patterns_see_all_the_output(project, script, status):
    project.shell(script, "must_match = '^PASS$'\nmust_not_match = 'FAIL'")
    project.drive("-x", "aot", "-r", "1")
    assert statuses(project) == {("aot", status, "pattern" if status == "ok" else "")}


def test_an_edit_during_the_sweep_is_not_mixed_in(project):
    project.shell('[ $KERNELFOLD_VERIFY = 1 ] || echo "# edited" >> b.sh')
    assert project.drive("-x", "aot", "-r", "1") == 1
    assert "b.sh has changed" in project.records()[0].reason


def test_a_terminal_gets_a_bar_with_the_time_left(project):
    project.shell("exit 1")
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    command = [sys.executable, ROOT / "driver.py", "-x", "aot"]
    subprocess.run(command, stdout=theirs, stderr=subprocess.DEVNULL, env=env, check=False)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    assert "━" in shown and "5/5" in shown and "left" in shown


@pytest.mark.matrix("sweeps of real kernels", default=True)
def test_a_real_kernel_in_every_mode(project):
    toml = f"[benchmark.fir]\nprogram = '{ROOT}/benchmarks/rajaperf/fir.py'\n"
    project.write("benchmark.toml", toml + "inputs.tiny = '--size 4096 --reps 2'\n" + BOTH_CACHES)
    assert project.drive("-x", "jit", "numba", "-r", "1") == 0, project.out
    records = project.records()
    assert {each.verified for each in records} == {"reference"} and len(records) == 4
    assert all(each.kernel_time > 0 for each in records)
    for record in records:
        if record.mode == "jit":
            origin = "stored" if record.switches["StoredCache"] else "compiled"
            assert {each["origin"] for each in record.specializations} == {origin}
            assert record.ctime > 0 and (record.cache_size_obj > 0) == record.switches["StoredCache"]


@pytest.mark.parametrize(
    ("toml", "noted"), [("", False), ("jit.env.PROTEUS_SPECIALIZE_LAUNCH_BOUNDS = 1", True)]
)
def test_idle_launch_bounds_are_noted_only_for_a_user_who_asked_for_them(project, toml, noted):
    project.reporter(toml=toml)
    assert project.drive("-r", "1") == 0
    notes = {record.mode: record.notes for record in project.records()}
    assert notes == {
        "aot": [],
        "jit": ["PROTEUS_SPECIALIZE_LAUNCH_BOUNDS does nothing on the cpu back end"] * noted,
    }


ALONE = """
import time
try:
    os.mkdir("busy")
except FileExistsError:
    open("met", "a").write("untimed\\n" if verifying else "timed\\n")
    sys.exit("another program has the file")
deadline = time.time() + 5 * building
while not os.path.exists("met") and time.time() < deadline:
    time.sleep(0.01)
os.rmdir("busy")
"""


@pytest.mark.skipif(environment.usable_cores() < 2, reason="needs two cores")
def test_only_untimed_runs_go_side_by_side_and_one_that_fails_so_is_made_again_alone(project):
    project.reporter(ALONE, '[benchmark.other]\nprogram = "b.py"')
    assert project.drive("-x", "aot", "-p", "direct", "-r", "2") == 0
    assert set(project.lines("met")) == {"untimed"}
    assert [record.status for record in project.records()] == ["ok"] * 4
