"""Nsight Compute: counters on NVIDIA."""

import re
import shlex
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kernelfold import environment, variables
from kernelfold.environment import Env
from kernelfold.errors import KernelfoldError, UsageError
from kernelfold.profilers import formats, tool
from kernelfold.profilers.launch import ProfiledLaunch
from kernelfold.profilers.tool import Tool, Unusable
from kernelfold.protocol.report import ProgramReport
from kernelfold.tools import last_words, run_tool

_DURATION = "gpu__time_duration.sum"
DEFAULT_COUNTERS = (
    _DURATION,
    "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "dram__bytes.sum",
    "sm__warps_active.avg.pct_of_peak_sustained_active",
    "smsp__inst_executed.sum",
    "l1tex__t_sector_hit_rate.pct",
    "lts__t_sector_hit_rate.pct",
    "launch__registers_per_thread",
)
_MANY_LAUNCHES = 2000
_NO_PERMISSION = "ERR_NVGPUCTRPERM"
_HOW_TO_PERMIT = (
    "An administrator can lift this: put `options nvidia NVreg_RestrictProfilingToAdminUsers=0` in a file "
    "under /etc/modprobe.d, rebuild the initramfs and reboot. A container needs --cap-add=SYS_ADMIN. "
    "-p profiler needs no permission."
)
_NO_SUCH_METRIC = "ncu has no such metric for this GPU (see `ncu --query-metrics --query-metrics-mode all`)"
_CLOCK_CONTROL, _BOOST_STATE = "--clock-control", "--pipeline-boost-state"


def _spells(option: str, name: str) -> bool:
    """ncu takes any unambiguous start of an option's name."""
    start = option.partition("=")[0]
    return len(start) > len("--") and name.startswith(start)


def _may_set(options: Sequence[str], name: str) -> bool:
    """Whether they give this option, or name a file of options that could."""
    return any(_spells(option, name) or option.startswith(("@", "--config-file-")) for option in options)


class Ncu(Tool):
    name = "ncu"

    def __init__(self, path: str, counters: Sequence[str] = ()) -> None:
        super().__init__(path, counters)
        try:
            self._options = shlex.split(environment.ncu_options())
        except ValueError as error:
            raise UsageError(f"{variables.NCU_OPTIONS}: {error}") from error
        #: How kernelfold has the clocks set. None where the user's options decide.
        self._clock = None if _may_set(self._options, _CLOCK_CONTROL) else "base"

    def probe(self, env: Env) -> list[str]:
        notices: list[str] = []
        while True:
            launch, said = self._try(env)
            if launch:
                absent = (name for name in self.counters if launch.counters.get(name) is None)
                self.reasons |= dict.fromkeys(absent, _NO_SUCH_METRIC)
                return notices
            if _NO_PERMISSION in said:
                reason = f"the driver keeps GPU counters for administrators ({_NO_PERMISSION})"
                raise Unusable(reason, _HOW_TO_PERMIT)
            refused = re.findall(r"metric (?:regex:\^)?([\w.]*\w)", said.replace("\\", ""))
            if unknown := [name for name in self._metrics()[1:] if name in refused]:
                self.reasons |= dict.fromkeys(unknown, _NO_SUCH_METRIC)
            elif self._clock == "base" and "clock" in said.lower():
                self._clock = "none"
                notices.append("ncu cannot lock this GPU's clocks (as under MIG), so counters will vary more")
            else:
                raise Unusable(f"ncu could not profile a test kernel: {said}")

    def _try(self, env: Env) -> tuple[ProfiledLaunch | None, str]:
        """Return the test kernel's launch, or else what went wrong."""
        with tempfile.TemporaryDirectory(prefix="kernelfold-") as scratch:
            folder = Path(scratch)
            command = [
                *self._command(folder, self._probe_options()),
                sys.executable,
                tool.own_program("probe"),
            ]
            try:
                done = run_tool(command, tool.own_environment("nvidia", env))
                if not done.returncode:
                    return self.launches(folder, ProgramReport())[-1], ""
            except KernelfoldError as error:
                return None, str(error)
            said = [*formats.complaints(done.stdout + done.stderr), self.complaint(folder)]
            return None, " ".join(dict.fromkeys(filter(None, [last_words(done), *said])))

    def _probe_options(self) -> list[str]:
        """The user's filters would hide the test kernel, so it gets none of their options as they stand.

        It leaves alone each setting of the card of which they have said anything.
        """
        options = []
        if self._clock is None:
            options += [_CLOCK_CONTROL, "none"]
        if any(_spells(option, _BOOST_STATE) for option in self._options):
            options += [_BOOST_STATE, "dynamic"]
        return options

    def _metrics(self) -> list[str]:
        return list(dict.fromkeys([_DURATION, *(name for name in self.counters if name not in self.reasons)]))

    def _command(self, folder: Path, options: list[str]) -> list[str]:
        # Releases differ in these defaults. ncu refuses an option that is given twice.
        settings = {"--target-processes": "all", _CLOCK_CONTROL: self._clock, "--cache-control": "all"}
        ours = []
        for name, value in settings.items():
            if value and not any(_spells(option, name) for option in options):
                ours += [name, value]
        files = ["--log-file", str(folder / "ncu.log"), "-f", "-o", str(folder / "run")]
        return [self.path, *ours, *options, *files, "--metrics", ",".join(self._metrics())]

    def warnings(self, launches: int) -> list[str]:
        is_limited = "-c" in self._options or _may_set(self._options, "--launch-count")
        if launches < _MANY_LAUNCHES or is_limited:
            return []
        return [
            f"ncu will replay each of {launches:,} launches several times, which may take hours; "
            f"choose a smaller input with -i, or set {variables.NCU_OPTIONS}='--launch-count 100'"
        ]

    def wrap(self, command: list[str], env: Env, folder: Path) -> tuple[list[str], Env]:
        return [*self._command(folder, self._options), *command], env | {variables.SERIALIZED: "1"}

    def launches(self, folder: Path, report: ProgramReport) -> list[ProfiledLaunch]:
        saved = sorted(folder.glob("run.ncu-rep*"))
        if not saved:
            raise KernelfoldError(f"ncu profiled no kernel launches. {self.complaint(folder)}".strip())
        try:
            return formats.read_csv(self.export(saved[0], self._metrics()), "ncu's report").launches
        except UsageError as error:
            raise KernelfoldError(f"{error}. {self.complaint(folder)}".strip()) from error

    def export(self, report: Path, metrics: Sequence[str] = ()) -> bytes:
        options = ["--csv", "--page", "raw", "--print-units", "base"]
        if metrics:
            options += ["--metrics", ",".join(metrics)]
        done = run_tool([self.path, "--import", str(report.absolute()), *options])
        if done.returncode:
            raise KernelfoldError(f"ncu cannot read {report.name}: {last_words(done)}")
        return done.stdout.encode()

    def complaint(self, folder: Path) -> str:
        log = folder / "ncu.log"
        return " ".join(formats.complaints(log.read_text(errors="replace"))[:6]) if log.exists() else ""
