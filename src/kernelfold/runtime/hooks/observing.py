"""A hook for tools that only want to see launches."""

import functools
from collections.abc import Callable

from kernelfold.backends.base import Launch
from kernelfold.compiler.roles import Frontend, Signature
from kernelfold.runtime.argument_types import Arguments
from kernelfold.runtime.overload import Hook, Overload

Observer = Callable[[Frontend, Signature, Launch, Arguments], None]


class _Observing(Hook):
    def __init__(self, observer: Observer, overload: Overload) -> None:
        super().__init__(overload)
        self._observer = observer

    def before_choice(self, launch: Launch, arguments: Arguments) -> None:
        self._observer(self.overload.frontend, self.overload.signature, launch, arguments)


def observing(observer: Observer) -> Callable[[Overload], Hook]:
    """Return an entry for `Session.hooks`.

    The observer hears of each launch that may need another version.
    """
    return functools.partial(_Observing, observer)
