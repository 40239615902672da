"""Against a real Slurm: a private one of one node, never the site's."""

import os
import re
import shutil
import subprocess
import tempfile
import time

import pytest
from sweep_helpers import ROOT, is_running, until

pytest.importorskip("submitit")

SLURM = "\n[slurm]\npartition = 'main'\naccount = 'physics'\ngpus = 1\ntime = '00:20:00'\n"
ARGS = ("-m", "cpu", "-r", "3", "--scheduler", "slurm")
#: Each comparison stops in its third timed run, until there is a file `go`.
STICKS = """
[ $KERNELFOLD_VERIFY = 1 ] && exit
job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}
echo $job:$SLURM_RESTART_COUNT | tee -a timed$N
while [ $(wc -l < timed$N) -gt 2 ] && [ ! -e go ]; do echo $$ > stuck$N; sleep 0.05; done
"""


@pytest.fixture(scope="module")
def cluster():
    if not all(
        shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
        for name in ("slurmctld", "slurmd", "munged")
    ):
        pytest.skip("needs Slurm: setup/install-slurm.sh")
    # Not pytest's folder, whose path can be too long for a socket.
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as folder:
        script = ROOT / "setup/local-slurm.sh"
        try:
            code = subprocess.run([script, "start", folder], stdout=subprocess.DEVNULL).returncode
            if code == 3:
                pytest.skip("the host's name is not a loopback address")
            assert code == 0
            yield folder
        finally:
            subprocess.run([script, "stop", folder], check=True)


@pytest.fixture(autouse=True)
def use_cluster(cluster, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", f"{cluster}/slurm.conf")
    yield
    slurm("scancel", "--partition=main")


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def job_of(project, setting):
    return project.lines(f"timed{setting}")[-1].split(":")[0]


def test_detach_cancel_half_way_collect_and_resume(project):
    project.shell(STICKS, "env.N = [1, 2]" + SLURM)
    assert project.drive(*ARGS, "--detach") == 0
    until(lambda: project.lines("stuck1") and project.lines("stuck2"))
    assert set(slurm("squeue", "-h", "-o", "%P %a %l %b").split("\n")) <= {
        "main physics 20:00 gres:gpu:1",
        "main physics 20:00 gres/gpu:1",
    }
    assert project.drive(*ARGS, "--resume") == 2 and "still running" in project.err

    slurm("scancel", job_of(project, 1))
    until(lambda: job_of(project, 1) not in slurm("squeue", "-h", "-o", "%i").split())
    assert not any(map(is_running, project.lines("stuck1")))
    project.write("go", "")
    assert project.drive("--collect") == 1
    assert "4 runs missing" in project.err and "CANCELLED" in project.err
    kept = project.record_bytes()
    assert [record.status for record in project.records()] == ["ok"] * 8

    assert project.drive(*ARGS, "--resume") == 0
    assert "with 1 task;" in project.out and kept.items() <= project.record_bytes().items()
    assert (len(project.lines("timed1")), len(project.lines("timed2"))) == (7, 6)
    assert len(set(project.lines("timed2"))) == 1
    assert len(project.rows("cpu-b-jit-results-direct.csv")) == 6


@pytest.mark.parametrize("how", ["pre-empted", "warned of the time limit"])
def test_a_job_is_requeued_and_goes_on(project, how):
    project.shell(STICKS, "env.N = 1" + SLURM)
    assert project.drive(*ARGS, "--detach") == 0
    until(lambda: project.lines("stuck1"))
    job, kept = job_of(project, 1), project.record_bytes()
    if how == "pre-empted":
        slurm("sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true")
    else:
        slurm("scancel", "--signal=USR2", job)
    until(lambda: slurm("squeue", "-h", "-j", job, "-o", "%T") == "PENDING")
    project.write("go", "")
    # Slurm revokes a job's credential by the second, and so refuses a restart that comes within the same one.
    time.sleep(2)
    slurm("scontrol", "update", f"JobId={job}", "StartTime=now")
    assert project.drive("--collect") == 0
    assert len(kept) == 2 and kept.items() <= project.record_bytes().items()
    assert [record.stdout for record in project.records()] == [f"{job}:\n"] * 2 + [f"{job}:1\n"] * 4


def test_a_recipe_is_built_once_for_all_the_jobs(project):
    toml = """
    [G.config]
    path = "src"
    exe = "toy"
    build_once = true
    build.cpu.command = "echo $SLURM_JOB_ID >> ../builds; install toy.sh toy"
    [G.one]
    [G.two]
    """
    project.write("benchmark.toml", toml + SLURM)
    project.write("src/toy.sh", "#!/bin/sh\necho $SLURM_JOB_ID")
    assert project.drive(*ARGS, "-x", "aot") == 0, project.out
    jobs = {record.stdout.strip() for record in project.records()}
    assert len(project.lines("builds")) == 1 and len(jobs | set(project.lines("builds"))) == 3


def test_a_refused_job_is_explained(project):
    project.shell("true", SLURM.replace("main", "nowhere"))
    assert project.drive(*ARGS) == 2
    assert "invalid partition" in project.err.lower() and not list(project.results.glob("records/*"))


@pytest.mark.parametrize("how", ["variable", "option"])
def test_jobs_run_and_keep_their_settings_when_nothing_is_exported(project, monkeypatch, how):
    monkeypatch.setenv("KERNELFOLD_THREADS", "3")
    monkeypatch.setenv("UNRELATED", "inherited")
    if how == "variable":
        monkeypatch.setenv("SBATCH_EXPORT", "NONE")
    options = "options.export = 'NONE'\n" if how == "option" else ""
    project.shell(
        "echo $KERNELFOLD_THREADS $MODULE $UNRELATED", SLURM + options + "setup = 'export MODULE=m'"
    )
    assert project.drive(*ARGS) == 0, project.err
    assert {record.stdout for record in project.records()} == {"3 m\n"}


@pytest.mark.parametrize(
    ("toml", "expected"),
    [(SLURM, "main physics 20:00 gpu:1 (null)"), ("\n[slurm]\n", "urgent shell 7:00 gpu:2 (null)")],
)
def test_the_toml_wins_over_the_shell_which_fills_its_gaps(project, monkeypatch, toml, expected):
    shell = {"PARTITION": "urgent", "ACCOUNT": "shell", "TIMELIMIT": "7", "GRES": "gpu:2", "OUTPUT": "lost"}
    for name, value in shell.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    project.shell("squeue -h -j $SLURM_JOB_ID -o '%P %a %l %b %w'", toml)
    assert project.drive(*ARGS) == 0, project.err
    assert {re.sub("gres[:/]", "", record.stdout.strip()) for record in project.records()} == {expected}
    assert os.environ["SBATCH_ACCOUNT"] == "shell" and not (project.folder / "lost").exists()
