"""Which machines are here, and which of them works. No driver is loaded unless there is a sign of one."""

import ctypes
import os
from collections.abc import Callable
from typing import NamedTuple

from kernelfold import variables
from kernelfold.backends import cpuinfo, open_device
from kernelfold.environment import Settings
from kernelfold.errors import KernelfoldError, MissingExtra

#: What cuInit answers where there is only the library: CUDA_ERROR_NO_DEVICE and CUDA_ERROR_STUB_LIBRARY.
_NO_NVIDIA_GPU = (100, 34)
OR_THE_CPU = f"or ask for the CPU (`-m cpu`, {variables.MACHINE}=cpu)"


class Probe(NamedTuple):
    """What came of trying a machine."""

    #: The name that results give to its current device. Empty if it could not be opened.
    device: str
    arch: str
    #: Of its driver and its compiler's libraries.
    versions: dict[str, str]
    #: Why it cannot run kernels, on one line. Empty if it can.
    problem: str
    #: Whether several processes can use it at once.
    is_shared: bool = True
    #: Whether the problem is one that installing an extra mends.
    lacks_extra: bool = False


class MachineChoice(NamedTuple):
    machine: str
    #: A line for each GPU that is here and was passed over.
    notices: list[str]


def examine(machine: str, may_switch: bool = False) -> Probe:
    """Open the device, load its compiler, and make a context on it.

    If the program `may_switch` to another GPU, this one gets no context: that would take its memory for good.
    """
    name, arch, versions = "", "", {}
    try:
        device = open_device(machine, Settings())
        name, arch, versions = device.name, device.compiler.target.arch, device.driver_versions()
        versions = versions | device.compiler.tool_versions()
        if not (may_switch and device.has_siblings()):
            device.synchronize()
    except Exception as error:  # The vendors' bindings raise all kinds for a broken installation.
        why = str(error) if isinstance(error, KernelfoldError) else f"{type(error).__name__}: {error}"
        return Probe(name, arch, versions, " ".join(why.split()), lacks_extra=isinstance(error, MissingExtra))
    return Probe(name, arch, versions, "", device.is_shared())


def choose(examine: Callable[[str], Probe] = examine) -> MachineChoice:
    """Return the first GPU that works, else the CPU.

    One that lacks only an extra is an error: whoever forgot that extra expects results from the GPU.
    """
    chosen, problems = "cpu", {}
    for machine in gpus_present():
        probe = examine(machine)
        if probe.lacks_extra:
            raise MissingExtra(f"the {machine} GPU cannot be used: {probe.problem}; {OR_THE_CPU}")
        if probe.problem:
            problems[machine] = probe.problem
        else:
            chosen = machine
            break
    notices = [
        f"the {gpu} GPU cannot be used, so the machine is {chosen}: {why}" for gpu, why in problems.items()
    ]
    return MachineChoice(chosen, notices)


def gpus_present() -> list[str]:
    """Return the kinds of GPU that this process can see, whether or not they work."""
    present = {
        "nvidia": _nvidia_driver_has_gpu(),
        "amd": os.access("/dev/kfd", os.R_OK | os.W_OK) and _amd_nodes(),
    }
    return [machine for machine, is_present in present.items() if is_present]


def device_name(machine: str) -> str:
    """Return the name that results give to this machine's current device."""
    if machine == "cpu":
        return cpuinfo.name()
    return open_device(machine, Settings()).name


def _nvidia_driver_has_gpu() -> bool:
    """Any other failure, such as a driver that differs from its kernel module, hides a GPU that is there."""
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) not in _NO_NVIDIA_GPU
    except (OSError, AttributeError):
        return False


def _amd_nodes() -> bool:
    """The kernel driver lists processors too; a GPU is a node with an id."""
    folder = "/sys/class/kfd/kfd/topology/nodes"
    try:
        for node in os.listdir(folder):
            with open(f"{folder}/{node}/gpu_id") as file:
                if file.read().strip() != "0":
                    return True
    except OSError:
        pass
    return False
