"""CuPy's and PyTorch's GPU arrays, in the host's memory, for programs that run on the cpu back end.

`importing` puts a stand-in in place when the program imports its library, and `missing` explains the error
of a program that needed one. docs/stand-ins.md is the manual.
"""

from kernelfold import environment, variables
from kernelfold.protocol.stand_ins import StandIns, caveat, in_order, require_cpu, spell_stand_ins
from kernelfold.stand_ins import importing


def install(names: StandIns, is_quiet: bool = False) -> None:
    """Stand in for these, and for any that this process inherited, here and in its Python children.

    A program may print times of its own, and so gets a caveat, unless the caller `is_quiet` and gives that.
    """
    names = in_order([*names, *environment.stand_ins()])
    if not names:
        return
    from kernelfold.runtime import session, workers

    state = session.current()
    require_cpu(names, state.machine)
    importing.watch_for(names)
    environment.export(variables.STAND_INS, spell_stand_ins(names))
    # A child must not find a GPU for itself.
    environment.export(variables.MACHINE, "cpu")
    # A profile and the advice have it in their own text, and the sanitiser gives no times.
    if not (is_quiet or state.settings.only_observes or workers.is_started_by_multiprocessing()):
        state.report.note(caveat(names))


def install_as_inherited() -> None:
    """This runs as a child starts, and so imports neither the runtime nor NumPy."""
    importing.watch_for(environment.stand_ins())
