"""A sweep as a Slurm job array, through submitit. Jobs and driver share nothing but the results folder."""

import contextlib
import itertools
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kernelfold import environment, extras
from kernelfold.errors import KernelfoldError, UsageError
from kernelfold.processes.launcher import Interrupted
from kernelfold.processes.tools import run_tool
from kernelfold.results.sweep import Sweep
from kernelfold.sweep import host
from kernelfold.sweep.attempt import DeviceSlot
from kernelfold.sweep.config.model import Slurm
from kernelfold.sweep.plan.experiment import Comparison
from kernelfold.sweep.plan.planner import Plan
from kernelfold.sweep.plan.resume import what_changed
from kernelfold.sweep.runner import Runner
from kernelfold.sweep.schedulers import local

_DEFAULT_MINUTES = 60
_MOST_REQUEUES_FOR_TIME = 10
_SECONDS_FOR_A_REQUEUE_SIGNAL = 5
#: The options of sbatch that the driver depends on, whatever the TOML says.
_OWN_OPTIONS = ("array", "output", "error", "open-mode", "signal", "wait")
#: Most options of sbatch have a variable SBATCH_<OPTION>. These have others.
_VARIABLES_OF_OPTION = {
    "array": ["SBATCH_ARRAY_INX"],
    "bb": ["SBATCH_BURST_BUFFER"],
    "cluster": ["SBATCH_CLUSTERS", "SLURM_CLUSTERS"],
    "clusters": ["SBATCH_CLUSTERS", "SLURM_CLUSTERS"],
    "cpu-freq": ["SBATCH_CPU_FREQ_REQ"],
    "gres": ["SBATCH_GRES", "SBATCH_GPUS", "SBATCH_GPUS_PER_NODE", "SBATCH_GPUS_PER_TASK"],
    "hint": ["SBATCH_HINT", "SLURM_HINT"],
    "mem": ["SBATCH_MEM_PER_NODE", "SBATCH_MEM_PER_CPU", "SBATCH_MEM_PER_GPU"],
    "no-requeue": ["SBATCH_REQUEUE"],
    "requeue": ["SBATCH_NO_REQUEUE"],
    "switches": ["SBATCH_REQ_SWITCH", "SBATCH_WAIT4SWITCH"],
    "time": ["SBATCH_TIMELIMIT"],
}


@dataclass
class Task:
    """One job's work: every `count`th comparison from `index` on, or with no index only the builds."""

    sweep: Sweep
    plan: Plan
    seed: int
    count: int
    index: int | None = None

    def comparisons(self) -> Iterator[Comparison]:
        if self.index is None:
            return self.plan.comparisons()
        return itertools.islice(self.plan.comparisons(), self.index, None, self.count)

    def __call__(self) -> None:
        try:
            if changed := what_changed(self.sweep):
                raise UsageError(f"{changed} has changed since the sweep was submitted")
            with Runner(self.sweep, print, DeviceSlot(shared=True)) as runner:
                local.prepare(runner, self.comparisons())
                if self.index is not None:
                    local.make(runner, self.comparisons(), local.Listener(), self.seed)
        except KernelfoldError as error:
            if isinstance(error, Interrupted):
                time.sleep(_SECONDS_FOR_A_REQUEUE_SIGNAL)
            print(f"kernelfold: error: {error}", file=sys.stderr)
            raise

    def checkpoint(self) -> Any:
        """submitit requeues a job that has this. The records are the checkpoint, so the task is unchanged."""
        return _submitit().helpers.DelayedSubmission(self)


def require() -> None:
    _submitit()
    for program in ("sbatch", "srun", "squeue", "scancel"):
        if shutil.which(program) is None:
            raise UsageError(
                f"--scheduler slurm: {program} is not on PATH; run this on the cluster's login node"
            )


def submit(sweep: Sweep, plan: Plan, seed: int) -> int:
    """Submit the comparisons that are not made yet, note the jobs in the sweep, and return how many."""
    submitit, settings = _submitit(), plan.config.slurm
    if "%" in str(sweep.folder):
        raise UsageError(
            f"{sweep.results_dir}: Slurm would replace the % in this path; choose another folder"
        )
    count = settings.jobs
    unmade = {
        index % count
        for index, comparison in enumerate(plan.comparisons())
        if not local.is_made(sweep, comparison)
    }
    if not unmade:
        return 0
    executor = submitit.SlurmExecutor(logs(sweep), max_num_timeout=_MOST_REQUEUES_FOR_TIME)
    # submitit's default is a wckey of its own, which a site that enforces them refuses.
    executor.update_parameters(wckey=None, **parameters(plan))
    task = Task(sweep, plan, seed, count)
    sweep.jobs, sweep.cluster = [], ""
    try:
        with _hidden([*_of_this_allocation(), *_overriding(settings)]), _noting_jobs(sweep):
            if any(benchmark.has_recipes for benchmark in plan.benchmarks):
                executor.submit(task)
                executor.update_parameters(dependency=f"afterany:{sweep.jobs[0]}")
            if sweep.cluster:
                # The array has to follow its build to the cluster that Slurm chose from several.
                os.environ.update(dict.fromkeys(_VARIABLES_OF_OPTION["clusters"], sweep.cluster))
            executor.submit_array([replace(task, index=index) for index in sorted(unmade)])
    except BaseException as error:
        cancel(sweep)
        if isinstance(error, submitit.core.utils.FailedJobError):
            raise UsageError(
                f"{plan.config.path}: slurm: sbatch refused the job: {str(error).strip()}"
            ) from None
        raise
    return len(unmade)


def parameters(plan: Plan) -> dict[str, Any]:
    settings = plan.config.slurm
    gpus = int(plan.machine != "cpu") if settings.gpus is None else settings.gpus
    minutes = settings.minutes or _DEFAULT_MINUTES
    # Under `--export=NONE` a job inherits nothing, so its script repeats what decides the runs.
    exported = environment.steering_variables()
    if path := host.inherited_environment().get("PYTHONPATH"):
        exported["PYTHONPATH"] = path
    # srun then passes on what the script has set. Some releases don't pass sbatch's --cpus-per-task to it.
    srun_args = ["--export=ALL"]
    if settings.cpus:
        srun_args.append(f"--cpus-per-task={settings.cpus}")
    chosen = {
        "job_name": "kernelfold",
        "partition": settings.partition,
        "account": settings.account,
        "time": minutes,
        "gres": gpus and f"gpu:{gpus}",
        "cpus_per_task": settings.cpus,
        "ntasks_per_node": 1,
        "srun_args": srun_args,
        "signal_delay_s": min(90, minutes * 5),
        "stderr_to_stdout": True,
        "setup": [*(f"export {shlex.quote(f'{k}={v}')}" for k, v in exported.items()), *settings.setup],
        "additional_parameters": {"requeue": True, **settings.options},
    }
    return {key: value for key, value in chosen.items() if value}


def logs(sweep: Sweep) -> Path:
    return sweep.folder / ".slurm"


def errors(sweep: Sweep) -> list[str]:
    """Return why the latest jobs stopped early, as far as their logs say."""
    lines = (
        line.strip()
        for job in sweep.jobs
        for log in sorted(logs(sweep).glob(f"{job}_*log.out"))
        for line in log.read_text("utf-8", errors="replace").splitlines()
        if line.startswith("kernelfold: error:") or "*** JOB" in line
    )
    return list(dict.fromkeys(lines))


def in_queue(sweep: Sweep) -> list[str] | None:
    """Return the states of the sweep's unfinished jobs, or None if Slurm doesn't answer.

    Needs no accounting.
    """
    if not sweep.jobs or shutil.which("squeue") is None:
        return []
    done = _ask(sweep, "squeue", "--noheader", "--array", "--format=%T", f"--jobs={','.join(sweep.jobs)}")
    if done.returncode == 0 or "Invalid job id" in done.stderr:
        # Some releases name the cluster even under --noheader.
        return [line.strip() for line in done.stdout.splitlines() if line and not line.startswith("CLUSTER:")]
    return None


def cancel(sweep: Sweep) -> None:
    if sweep.jobs:
        _ask(sweep, "scancel", *sweep.jobs)


def _ask(sweep: Sweep, program: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    """Each cluster numbers its own jobs, so ask the one that took the sweep's, whatever the shell says."""
    ignored = ("SQUEUE_", "SCANCEL_", "SLURM_CLUSTERS")
    env = {name: value for name, value in os.environ.items() if not name.startswith(ignored)}
    where = [f"--clusters={sweep.cluster}"] if sweep.cluster else []
    return run_tool([program, *where, *arguments], env)


def _of_this_allocation() -> list[str]:
    """Jobs submitted from a job would inherit its shape. submitit's `clean_env` would hide SLURM_CONF too."""
    which_cluster = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT")
    names = [name for name in os.environ if name.startswith("SLURM_") and not name.startswith(which_cluster)]
    return names if "SLURM_JOB_ID" in names else []


def _overriding(settings: Slurm) -> Iterator[str]:
    """Yield the variables that sbatch would obey in place of what the TOML states, which is in the script."""
    keys = {
        "partition": settings.partition,
        "account": settings.account,
        "time": settings.minutes,
        "gres": settings.gpus is not None,
    }
    stated = [option for option, value in keys.items() if value]
    for option in (*_OWN_OPTIONS, *stated, *settings.options):
        usual = [f"SBATCH_{option.upper().replace('-', '_')}"]
        yield from _VARIABLES_OF_OPTION.get(option.replace("_", "-"), usual)


@contextlib.contextmanager
def _hidden(names: Iterable[str]) -> Iterator[None]:
    """Afterwards the whole environment is as it was."""
    saved = dict(os.environ)
    for name in names:
        os.environ.pop(name, None)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(saved)


@contextlib.contextmanager
def _noting_jobs(sweep: Sweep) -> Iterator[None]:
    """Save each job in the sweep as sbatch announces it, with its cluster, which submitit drops.

    The class is patched because submitit makes an executor of its own for an array.
    """
    executor = _submitit().SlurmExecutor
    read_id = executor._get_job_id_from_submission_command

    def note(answer: str) -> str:
        job = read_id(answer)
        elsewhere = re.search(rf"job {job} on cluster (\S+)", answer)
        sweep.cluster = elsewhere[1] if elsewhere else ""
        sweep.jobs.append(job)
        sweep.save()
        return job

    executor._get_job_id_from_submission_command = staticmethod(note)
    try:
        yield
    finally:
        executor._get_job_id_from_submission_command = staticmethod(read_id)


def _submitit() -> Any:
    extras.require("submitit", "--scheduler slurm")
    import submitit

    return submitit
