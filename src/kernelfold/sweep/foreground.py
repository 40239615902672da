"""Running the user's script in a child that keeps the terminal. If it is cut short, nothing is left."""

import contextlib
import signal
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from kernelfold.environment import Env
from kernelfold.stopping import Stopped
from kernelfold.sweep.launcher import Outcome
from kernelfold.sweep.launcher_main import adopt_orphans, children, kill_children

#: A script that is stopped gets so long to end by itself.
_GRACE_SECONDS = 2.0


class Ending(NamedTuple):
    #: How the script failed, if it did.
    failure: str = ""
    ran_out_of_time: bool = False
    interrupt: KeyboardInterrupt | None = None


def run_in_foreground(command: Sequence[str], env: Env, limit: float | None = None) -> Ending:
    """After `limit` seconds it is stopped, as Ctrl-C would."""
    others = children()
    adopt_orphans(True)
    try:
        with subprocess.Popen(command, env=env) as process:
            try:
                fault = Outcome(process.wait(limit)).fault()
                return Ending(fault.reason if fault else "")
            except subprocess.TimeoutExpired:
                ending = Ending(ran_out_of_time=True)
            except KeyboardInterrupt as interrupt:
                # `wait` has given it a moment to act on the terminal's own signal.
                ending = Ending(interrupt=interrupt)
            try:
                process.send_signal(signal.SIGINT)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_GRACE_SECONDS)
            except KeyboardInterrupt as interrupt:
                ending = ending if isinstance(ending.interrupt, Stopped) else Ending(interrupt=interrupt)
            process.kill()
        kill_children(others)
        return ending
    finally:
        adopt_orphans(False)
