"""`with kf.profile():` and `with kf.sanitize():`, for a notebook's cell or any other part of a program."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kernelfold import extras, variables
from kernelfold.api.install import install
from kernelfold.diagnosis.cards import known_arch
from kernelfold.errors import KernelfoldError, UsageError
from kernelfold.runtime import kernel, session
from kernelfold.runtime.policy import GenericPolicy
from kernelfold.sanitizer.findings import Findings
from kernelfold.text import counted

File = str | os.PathLike[str]


@contextlib.contextmanager
def profile(*, json: File | None = None, html: File | None = None, arch: str | None = None) -> Iterator[None]:
    """Print the profile of what runs inside, as `kernelfold profile` does, and write the named files."""
    arch = arch and known_arch(arch, "kf.profile: arch")
    if html:
        extras.require("jinja2", "kf.profile: html")
    install()

    from kernelfold.compat import timing
    from kernelfold.diagnosis.model import gather
    from kernelfold.diagnosis.output import show
    from kernelfold.runtime.hooks.profiling import ledger_of

    timing.install()
    with _folder() as folder, _observed(profile=folder, profile_arch=arch or "") as state:
        ledger = ledger_of(state)
        try:
            yield
        finally:
            ledger.end()
            ledger.save()
            found = gather(folder)
            remark = "" if found.kernels else "No kernel was launched."
            show(
                found,
                "a part of a program",
                remark,
                Path(json) if json else None,
                Path(html) if html else None,
            )


@contextlib.contextmanager
def sanitize() -> Iterator[None]:
    """Check the launches inside, as `kernelfold sanitize` does.

    Print the findings, and raise if any is an error.
    """
    install()
    if session.current().machine != "cpu":
        raise UsageError(f"kf.sanitize runs kernels on the CPU; restart with {variables.MACHINE}=cpu")

    from kernelfold.runtime.hooks.sanitizing import ledger_of

    with _folder() as folder, _observed(sanitize=folder) as state:
        try:
            yield
        finally:
            ledger_of(state).save()
            findings = Findings.gather(folder)
            print(*findings.text(), sep="\n")
    if findings.errors:
        raise KernelfoldError(f"the sanitiser found {counted(len(findings.errors), 'fault')}")


@contextlib.contextmanager
def _folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="kernelfold-", ignore_cleanup_errors=True) as name:
        yield Path(name)


@contextlib.contextmanager
def _observed(**settings: Any) -> Iterator[session.Session]:
    """Kernels get overloads of the new session, and afterwards their own again."""
    with session.replaced(session.current().settings._replace(**settings)) as state:
        before = {each: each._exchange_overloads({}) for each in list(kernel.defined)}
        for overload in (each for overloads in before.values() for each in overloads.values()):
            if isinstance(overload.policy, GenericPolicy):
                state.pipelines[overload.frontend, overload.signature] = overload.pipeline
        try:
            yield state
        finally:
            for each in list(kernel.defined):
                each._exchange_overloads(before.get(each, {}))
