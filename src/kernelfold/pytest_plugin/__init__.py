"""`pytest --kernelfold` runs a Numba CUDA test suite as `kernelfold exec` runs a script.

pytest loads this in every run, so it imports nothing more until the option is given.
"""

from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from kernelfold.compat.choices import Choices

_SPECIALIZE = "--kernelfold-specialize"
_STAND_IN = "--kernelfold-stand-in"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("kernelfold")
    group.addoption(
        "--kernelfold",
        action="store_true",
        help="compile and run Numba CUDA kernels with kernelfold: on the CPU if there is no GPU",
    )
    group.addoption(
        _SPECIALIZE,
        action="append",
        default=[],
        metavar="KERNEL:ARG,ARG",
        help="the same, and fold the values of these arguments into the kernel; may be repeated",
    )
    group.addoption(
        "--kernelfold-remap",
        action="append",
        default=[],
        metavar="KERNEL:ORDER[:BLOCK]",
        help="the same, and run the kernel's threads in this order and block; may be repeated",
    )
    group.addoption(
        _STAND_IN,
        action="append",
        default=[],
        metavar="NAME",
        help="the same, and give the tests CuPy's (cupy) or PyTorch's (torch) GPU arrays on the CPU",
    )
    group.addoption(
        "--kernelfold-sanitize",
        action="store_true",
        help="run them on the CPU under the sanitiser, and fail each test whose kernels have a fault",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """This runs before any conftest.py, which may define kernels or ask for a GPU."""
    _install(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    """A worker of pytest-xdist learns the options only now."""
    _install(config, config.option)
    if _INSTALLED in config.stash:
        from kernelfold.compat.advisories import unwanted_advice

        # pytest sets the filters anew for each test. The user's own come later, and so win.
        config.getini("filterwarnings")[:0] = [f"ignore:{pattern}" for pattern in unwanted_advice()]


_INSTALLED: "pytest.StashKey[Choices]" = pytest.StashKey()


def _install(config: pytest.Config, options: object) -> None:
    specialize = getattr(options, "kernelfold_specialize", [])
    remap, sanitize = getattr(options, "kernelfold_remap", []), getattr(options, "kernelfold_sanitize", False)
    libraries = getattr(options, "kernelfold_stand_in", [])
    is_wanted = specialize or remap or libraries or sanitize or getattr(options, "kernelfold", False)
    if _INSTALLED in config.stash or not is_wanted:
        return
    from kernelfold import stand_ins
    from kernelfold.compat import takeover
    from kernelfold.compat.choices import Choices
    from kernelfold.errors import KernelfoldError
    from kernelfold.protocol.stand_ins import parse_stand_ins

    if sanitize:
        from kernelfold.pytest_plugin.sanitizing import Plugin

        config.pluginmanager.register(Plugin(config))
    try:
        choices = Choices.parse(specialize, remap, "--kernelfold-", eager=True, mode="jit")
        stand_ins.install(parse_stand_ins(libraries, _STAND_IN), is_quiet=True)
        config.stash[_INSTALLED] = takeover.install(choices)
    except KernelfoldError as error:
        raise pytest.UsageError(str(error)) from None


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    if call.excinfo and _INSTALLED in item.config.stash:
        from kernelfold.compat.missing import explain

        explain(call.excinfo.value, _STAND_IN + " {}")


@pytest.hookimpl(tryfirst=True)
def pytest_exception_interact(
    node: pytest.Item | pytest.Collector, call: pytest.CallInfo[None], report: Any
) -> None:
    """A module that could not be imported has its error as text by now, to which a note would add nothing."""
    if call.when == "collect" and call.excinfo and _INSTALLED in node.config.stash:
        from kernelfold.compat.missing import explanation

        if note := explanation(call.excinfo.value, _STAND_IN + " {}"):
            report.longrepr = f"{report.longreprtext}\n{note}"


def pytest_sessionfinish(session: pytest.Session) -> None:
    """The chosen tests need not define every kernel that is named, but those must have the arguments."""
    if choices := session.config.stash.get(_INSTALLED, None):
        for mistake in choices.mistakes("", with_kernels=False):
            print(f"\n{_SPECIALIZE}: {mistake}")
            session.exitstatus = pytest.ExitCode.USAGE_ERROR


def pytest_report_header(config: pytest.Config) -> str | None:
    if _INSTALLED not in config.stash:
        return None
    from kernelfold import environment
    from kernelfold.errors import MissingExtra
    from kernelfold.protocol.stand_ins import caveat
    from kernelfold.runtime import session

    state = session.current()
    try:
        where = f"kernelfold: kernels run on the {state.machine} machine, in {state.settings.mode.name} mode"
    except MissingExtra as error:
        raise pytest.UsageError(str(error)) from None
    return "; ".join(filter(None, (where, caveat(environment.stand_ins()))))
