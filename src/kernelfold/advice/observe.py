"""Running the program once, and reading what its processes left."""

import pickle
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from kernelfold import environment, variables
from kernelfold.analysis.groups import partition
from kernelfold.diagnosis.findings import findings_of
from kernelfold.diagnosis.findings.finding import Finding
from kernelfold.diagnosis.model import gather
from kernelfold.layout import exec_command, with_package_path
from kernelfold.processes.tools import Ending, run_in_foreground
from kernelfold.protocol import ledgers
from kernelfold.protocol.modes import AUTO
from kernelfold.protocol.profiling import NO_CARD
from kernelfold.protocol.script import Script
from kernelfold.protocol.stand_ins import StandIns
from kernelfold.runtime.folding import LAUNCH_SIZES
from kernelfold.runtime.usage import Account, Case, Usage

#: A kernel is not examined with less of the kernel time than this, nor a case with less of its kernel's.
LEAST_SHARE = 0.02
MINOR = f"under {LEAST_SHARE:.0%} of the kernel time goes to each"


@dataclass
class ObservedKernel:
    """All launches that `--specialize` cannot tell apart, under the shortest name that means only them."""

    name: str
    usages: list[Usage]

    @property
    def cases(self) -> list[Case]:
        """Return them with the costliest first."""
        cases = (case for usage in self.usages for case in usage.cases.values())
        return sorted(cases, key=lambda case: -case.seconds)

    @property
    def captured_cases(self) -> list[Case]:
        """Return those to be timed. Any other counts as unchanged."""
        return [case for case in self.cases if case.capture and case.seconds >= LEAST_SHARE * self.seconds]

    @property
    def obstacle(self) -> str:
        """Why it cannot be timed, if it cannot."""
        obstacles = (usage.obstacle for usage in self.usages)
        return (
            ""
            if self.captured_cases
            else next(filter(None, obstacles), "none of its costly launches was copied")
        )

    @property
    def seconds(self) -> float:
        return sum(case.seconds for case in self.cases)

    @property
    def launches(self) -> int:
        return sum(usage.launches for usage in self.usages)

    @property
    def changing(self) -> list[str]:
        names = dict.fromkeys(name for usage in self.usages for name in (*usage.arguments, *LAUNCH_SIZES))
        return [name for name in names if any(name in usage.changing for usage in self.usages)]

    @property
    def steady(self) -> list[str]:
        """Return the arguments that every kernel of this name has, and that take few values."""
        common = set.intersection(*(set(usage.arguments) - usage.changing for usage in self.usages))
        return [name for name in self.usages[0].arguments if name in common]

    @property
    def arrays(self) -> set[str]:
        return set().union(*(usage.arrays for usage in self.usages))


@dataclass
class Observation:
    #: The costliest comes first.
    kernels: list[ObservedKernel]
    #: The program's own time: without importing Numba, compiling, or being watched.
    seconds: float
    device: str = ""
    machine: str = ""
    ending: Ending = Ending()
    #: Of the run's profile.
    findings: list[Finding] = field(default_factory=list)
    stand_ins: StandIns = ()

    @property
    def kernel_seconds(self) -> float:
        return sum(kernel.seconds for kernel in self.kernels)

    def reason_to_skip(self, kernel: ObservedKernel) -> str:
        return MINOR if kernel.seconds <= LEAST_SHARE * self.kernel_seconds else kernel.obstacle


def observe(script: Script, folder: Path, limit: float | None) -> Observation:
    """The program keeps the terminal. After `limit` seconds it is stopped, as Ctrl-C would."""
    (counted := folder / "profile").mkdir()
    env = with_package_path(environment.current()) | {variables.WATCH: str(folder), variables.MODE: AUTO.name}
    env |= {variables.PROFILE: str(counted), variables.PROFILE_ARCH: NO_CARD}
    observation = Observation([], 0.0, ending=run_in_foreground(exec_command(script.words), env, limit))
    ended = time.monotonic()

    accounts: list[Account] = list(map(pickle.loads, ledgers.read_launches(folder)))
    usages = [usage for account in accounts for usage in account.usages if usage.launches]
    for usage in usages:
        usage.give_up([name for name in usage.counts() if not usage.is_steady(name)])
    by_names = partition(usages, lambda usage: usage.names)
    bearers = Counter(name for names in by_names for name in names)
    kernels = [ObservedKernel(min(names, key=bearers.__getitem__), same) for names, same in by_names.items()]
    observation.kernels = sorted(kernels, key=lambda kernel: -kernel.seconds)
    profile = gather(counted)
    observation.findings, observation.stand_ins = findings_of(profile), profile.stand_ins
    if accounts:
        began, overhead = min(each.began for each in accounts), max(each.overhead for each in accounts)
        if observation.ending == Ending():
            ended = max(each.ended for each in accounts if each.began == began) or ended
        observation.seconds = ended - began - overhead
        observation.device, observation.machine = accounts[0].device, accounts[0].machine
    return observation
