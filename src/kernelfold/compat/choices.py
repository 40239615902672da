"""What the user asks of a program that knows nothing of kernelfold."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field

from kernelfold.errors import UsageError
from kernelfold.protocol.specialize import Specialize, parse_specialize


@dataclass
class Choices:
    specialize: Specialize = field(default_factory=dict)
    #: Whether a signature is compiled where it is declared, as in Numba. A measured run must not do that.
    eager: bool = False
    #: The names of the kernels that the program has defined so far.
    defined: set[str] = field(default_factory=set)

    @classmethod
    def parse(cls, texts: Iterable[str], option: str, eager: bool = False) -> "Choices":
        try:
            return cls(parse_specialize(texts), eager)
        except ValueError as error:
            raise UsageError(f"{option} {error}") from None

    def require_all_used(self, program: str) -> None:
        """A misspelt name would leave a run that folds nothing looking like one that gains nothing."""
        for name in sorted(self.specialize.keys() - self.defined):
            nearest = difflib.get_close_matches(name, self.defined, 10, 0)
            remedy = f"choose from {', '.join(nearest)}" if nearest else "it defined none with cuda.jit"
            raise UsageError(f"{program} has no kernel {name!r} to specialize; {remedy}")
