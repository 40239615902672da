"""Running the user's script under `kernelfold exec`, and showing its errors without our frames."""

import os
import sys
import traceback
import types

from kernelfold.compat.missing import missing_extra
from kernelfold.errors import KernelCrash, KernelfoldError
from kernelfold.protocol.script import Script
from kernelfold.runtime.run_script import run_script
from kernelfold.user_code import is_library


def run_as_main(script: Script) -> int:
    """Return 1 if it raised an error, which is then shown."""
    try:
        run_script(script)
    except SystemExit as ending:
        if ending.code:
            raise
    except KernelfoldError as error:
        places = [place for place in traceback.walk_tb(error.__traceback__) if _is_users(place[0])]
        if places and not isinstance(error, KernelCrash):
            frame, line = places[-1]
            error.args = (f"{os.path.basename(frame.f_code.co_filename)}:{line}: {error}",)
        raise
    except BrokenPipeError:
        raise
    except Exception as error:
        if missing := missing_extra(error):
            raise missing from None
        error.__traceback__ = _without_our_frames(error)
        sys.excepthook(type(error), error, error.__traceback__)
        return 1
    return 0


def _is_users(frame: types.FrameType) -> bool:
    return not is_library(frame.f_globals.get("__name__"))


def _without_our_frames(error: Exception) -> types.TracebackType | None:
    """Return the traceback from the script on.

    A kernel that does not compile is explained by Numba, from its launch.
    """
    first = error.__traceback__
    while first and not _is_users(first.tb_frame):
        first = first.tb_next
    if first and any(kind.__name__ == "NumbaError" for kind in type(error).__mro__):
        last = first
        while last.tb_next and not last.tb_next.tb_frame.f_globals.get("__name__", "").startswith(
            "kernelfold."
        ):
            last = last.tb_next
        last.tb_next = None
    return first
