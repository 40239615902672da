"""`kf.install` and `%load_ext kernelfold`: what `kernelfold exec` does, from inside a program."""

import atexit
import functools
import sys
import warnings
from collections.abc import Iterable, Mapping

from kernelfold import environment, stand_ins
from kernelfold.compat import takeover
from kernelfold.compat.choices import Choices
from kernelfold.errors import UsageError
from kernelfold.protocol.modes import SPELLINGS
from kernelfold.protocol.specialize import spell_specialize
from kernelfold.protocol.stand_ins import parse_stand_ins
from kernelfold.runtime import workers
from kernelfold.text import suggest, warn

Wanted = str | Iterable[str] | Mapping[str, str | Iterable[str]]
_EXAMPLES = {
    "specialize": '"kernel:a,b" or {"kernel": ["a", "b"]}',
    "remap": '"kernel:yx:64x2" or {"kernel": "yx:64x2"}',
    "stand_in": '"cupy", "torch" or ["cupy", "torch"]',
}


def install(
    specialize: Wanted | None = None,
    mode: str | None = None,
    remap: Wanted | None = None,
    stand_in: str | Iterable[str] | None = None,
) -> None:
    """Have kernelfold compile and run the kernels that `cuda.jit` makes from now on.

    `specialize` is "kernel:a,b", a list of those, or {"kernel": ["a", "b"]}. `remap` is
    "kernel:yx:64x2", a list of those, or {"kernel": "yx:64x2"}. `mode` is "jit" if either names a kernel, and
    otherwise "auto". KERNELFOLD_MODE overrides it, and KERNELFOLD_DISABLE=1 makes this call do nothing.
    `stand_in` is "cupy", "torch" or a list of both, whose GPU arrays the program then has on the CPU.
    A later call adds to what the earlier ones asked.
    """
    if mode is not None and mode not in tuple(SPELLINGS):
        raise UsageError(f"kf.install: there is no mode {mode!r}; {suggest(str(mode), SPELLINGS)}")
    texts = (
        as_texts("specialize", specialize or (), "kf.install"),
        as_texts("remap", remap or (), "kf.install"),
    )
    choices = Choices.parse(*texts, "kf.install: ", mode=mode)
    libraries = parse_stand_ins(as_texts("stand_in", stand_in or (), "kf.install"), "kf.install: stand_in")
    if environment.is_disabled():
        return
    stand_ins.install(libraries)
    may_be_late = any(name in sys.modules for name in takeover.MODULES)
    if takeover.install(choices) is not choices:
        return
    if not workers.is_started_by_multiprocessing():
        atexit.register(functools.partial(_say_mistakes, choices))
    if may_be_late:
        from kernelfold.compat import latecomers

        latecomers.rebind_imports()
        if missed := latecomers.stock_kernels():
            warnings.warn(
                "kf.install() came too late for these kernels, which stay stock Numba's: "
                f"{', '.join(missed)}. Call it before they are defined or imported, or define them again.",
                RuntimeWarning,
                stacklevel=2,
            )


def load_ipython_extension(shell: object) -> None:
    """IPython calls this for `%load_ext kernelfold`."""
    install()


def as_texts(option: str, wanted: Wanted, caller: str) -> list[str]:
    """Return what `--specialize` or `--remap` would be given."""
    try:
        if isinstance(wanted, Mapping):
            return spell_specialize({kernel: _names(names) for kernel, names in wanted.items()})
        return _names(wanted)
    except TypeError:
        raise UsageError(f"{caller}: {option} cannot be {wanted!r:.60}; write {_EXAMPLES[option]}") from None


def _names(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else [str.strip(name) for name in given]


def _say_mistakes(choices: Choices) -> None:
    for mistake in choices.mistakes("this program"):
        warn(f"kf.install: {mistake}")
