"""Taking over `numba.cuda` and `numba_cuda_mlir.cuda`, in this process and in those that it starts."""

import contextlib
import functools
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from kernelfold import environment
from kernelfold.compat import missing
from kernelfold.compat.choices import Choices
from kernelfold.frontends.common.package import Package
from kernelfold.frontends.numba_cuda import simulator
from kernelfold.frontends.numba_cuda_mlir import adapter as mlir
from kernelfold.imports import after_import, around_import
from kernelfold.protocol.remap import parse_remaps, spell_remaps
from kernelfold.runtime import kernel, session
from kernelfold.variables import INHERITED_CHOICES

if TYPE_CHECKING:
    from kernelfold.compat.dispatcher import Dispatcher

MODULES = ("numba.cuda", f"{mlir.NAME}.cuda")
#: In force in this process, once `install` has been called.
_choices: Choices | None = None


def install(choices: Choices) -> Choices:
    """Take them over for the rest of this process, and in the Python processes that it starts.

    A later call adds to the choices, also for the kernels that exist by then. Return those now in force.
    """
    global _choices
    # Bad settings are refused before the program starts.
    state = session.current()
    if _choices:
        _choices.add(choices)
    else:
        _choices = choices
        _begin(choices)
    is_other_mode = not environment.names_a_mode() and state.change_mode(_choices.mode)
    for each in list(kernel.defined):
        _choices.apply(each)
        if is_other_mode:
            each._forget_code()
    inherited = _choices.specialize, spell_remaps(_choices.remaps), _choices.eager, _choices.named_mode
    environment.export(INHERITED_CHOICES, json.dumps(inherited))
    return _choices


def install_as_inherited() -> None:
    if inherited := environment.inherited_choices():
        specialize, remaps, *rest = json.loads(inherited)
        install(Choices(specialize, parse_remaps(remaps), *rest))


def _begin(choices: Choices) -> None:
    simulator.turn_off(session.note)
    from kernelfold.compat import timing
    from kernelfold.compat.output import observer

    missing.explain_uncaught_errors()
    # A program that uses one package does not wait for the other.
    after_import("numba.cuda", lambda module: take_over_numba())
    after_import(mlir.NAME, lambda module: mlir.require_version(module.__version__))
    after_import(f"{mlir.NAME}.cuda", lambda module: _take_over_mlir())
    for name in ("numba", mlir.NAME, *MODULES):
        around_import(name, _importing)
    kernel.on_definition.append(choices.apply)
    if not choices.eager:
        observer.start_if_measured()
    if session.current().timeline:
        timing.install()
        timing.open_account()
    hook = os.path.join(os.path.dirname(__file__), "children")
    environment.export(
        "PYTHONPATH", os.pathsep.join(dict.fromkeys([hook, *environment.search_path("PYTHONPATH")]))
    )
    session.current().began = time.monotonic()


@contextlib.contextmanager
def _importing() -> Iterator[None]:
    """This is no part of the program's own time. A script may have asked for the simulator just before."""
    simulator.turn_off(session.note)
    state = session.current()
    began, start = state.began, time.monotonic()
    yield
    state.began = began + time.monotonic() - start


@functools.cache
def take_over_numba() -> None:
    """`numba.cuda` has been imported."""
    from kernelfold.compat.dispatcher import Dispatcher
    from kernelfold.frontends.numba_cuda.internals.package import PACKAGE

    _take_over(PACKAGE, Dispatcher)
    for name in ("numba.core.config", "numba.cuda.core.config"):
        reloader = sys.modules[name]._env_reloader
        reloader.update = functools.partial(_reload_settings, reloader.update)


def _take_over_mlir() -> None:
    from kernelfold.compat import mlir_dispatcher
    from kernelfold.frontends.numba_cuda_mlir.internals.package import PACKAGE

    _take_over(PACKAGE, mlir_dispatcher.MlirDispatcher)
    mlir_dispatcher.install()


def _take_over(package: Package, kind: "type[Dispatcher]") -> None:
    from kernelfold.compat import advisories, dispatcher, driver, numba_arrays, packages, tensors

    session.current().may_switch_gpu = True
    driver.install_on_first_use(package)
    advisories.silence_advice(package)
    numba_arrays.install(package)
    tensors.install(package)
    package.replace_jit(dispatcher.jit_of(package, kind, is_eager=bool(_choices and _choices.eager)))
    # Numba's would destroy the context, and with it the kernels that the runtime has loaded.
    package.cuda.close = package.api.close = _close
    packages.add(package)


def _close() -> None:
    """A program may close one GPU in order to select another, and so this must not choose one."""
    if "device" in vars(session.current()):
        session.synchronize()


def _reload_settings(usual: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
    """Numba reads its variables again when it compiles, and a script may have set one meanwhile."""
    simulator.turn_off(session.note)
    usual(*arguments, **keywords)
