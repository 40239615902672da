"""Several devices of one host, each making one comparison at a time."""

import contextlib
import os
import threading
from collections.abc import Iterator, Sequence

from kernelfold import environment
from kernelfold.errors import UsageError
from kernelfold.results.sweep import Sweep
from kernelfold.sweep.attempt import DeviceSlot
from kernelfold.sweep.plan.experiment import Comparison
from kernelfold.sweep.plan.planner import Plan
from kernelfold.sweep.runner import Runner, side_by_side
from kernelfold.sweep.schedulers import local
from kernelfold.text import Notify


def slots(machine: str, devices: Sequence[int]) -> list[DeviceSlot]:
    """Numbers count within the devices that the shell makes visible, so an allocation is never left."""
    env, names = environment.current(), ["CUDA_VISIBLE_DEVICES"]
    if machine == "amd":
        names = [name for name in ("HIP_VISIBLE_DEVICES", *names) if name in env] or ["ROCR_VISIBLE_DEVICES"]
    visible = env.get(names[0]) if machine != "cpu" else None
    ids = None if visible is None else [number.strip() for number in visible.split(",") if number.strip()]
    if ids is not None and max(devices) >= len(ids):
        raise UsageError(
            f"--devices: there is no device {max(devices)}; they count from 0 within {names[0]}={visible}"
        )

    # On the cpu machine, a device is an equal share of the cores.
    cores = sorted(os.sched_getaffinity(0))
    share = len(cores) // len(devices) if machine == "cpu" and len(devices) > 1 else None
    if share == 0:
        raise UsageError(f"--devices: {len(devices)} devices cannot share {len(cores)} cores; name fewer")
    return [
        DeviceSlot(
            name=str(device),
            env=dict.fromkeys(names, str(device) if ids is None else ids[device]),
            cores=cores[index * share : (index + 1) * share] if share else (),
            shared=len(devices) > 1,
            notes=("other runs shared the processor's caches and memory",) if share else (),
        )
        for index, device in enumerate(devices)
    ]


def make(
    sweep: Sweep,
    plan: Plan,
    slots: Sequence[DeviceSlot],
    listen: local.Listener,
    notify: Notify,
    seed: int,
) -> None:
    """Threads will do: each only waits for its launcher, which is a process and does the timing."""
    # A comparison that was interrupted is finished on the device that began it.
    begun: dict[str, dict[int, Comparison]] = {slot.name: {} for slot in slots}
    for index, comparison in enumerate(plan.comparisons()):
        if (earlier := local.begun_at(sweep, comparison)) and earlier.provenance.get("seat") in begun:
            begun[earlier.provenance["seat"]][index] = comparison
    taken = {index for own in begun.values() for index in own}
    others = (comparison for index, comparison in enumerate(plan.comparisons()) if index not in taken)
    lock = threading.Lock()

    def share_of(runner: Runner) -> Iterator[Comparison]:
        yield from begun[runner.place["seat"]].values()
        while True:
            with lock:
                comparison = next(others, None)
            if comparison is None:
                return
            yield comparison

    def work(runner: Runner) -> None:
        for comparison in share_of(runner):
            local.make(runner, [comparison], listen, seed)

    with contextlib.ExitStack() as stack:
        runners = [stack.enter_context(Runner(sweep, notify, slot)) for slot in slots]
        for runner in runners:
            notify(f"device {runner.place['seat']} is {runner.device}")
        # A compiler would disturb the runs on other devices.
        local.prepare(runners[0], plan.comparisons())
        side_by_side(work, runners)
