"""The text KERNEL:ARGUMENT,ARGUMENT, which says what to fold in an unmodified script."""

from collections.abc import Iterable

#: For each kernel's name, the names of the arguments to fold.
Specialize = dict[str, list[str]]


def parse_specialize(texts: Iterable[str]) -> Specialize:
    """Raise ValueError, with a message that the caller puts the option's or key's name before."""
    wanted: Specialize = {}
    for text in texts:
        kernel, _, listed = text.partition(":")
        kernel, *arguments = (name.strip() for name in (kernel, *listed.split(",")))
        if not all(name.isidentifier() for name in (kernel, *arguments)):
            raise ValueError(f"{text!r} is not valid; write it as KERNEL:ARGUMENT,ARGUMENT")
        wanted.setdefault(kernel, []).extend(arguments)
    return wanted


def spell_specialize(wanted: Specialize) -> list[str]:
    return [f"{kernel}:{','.join(arguments)}" for kernel, arguments in wanted.items()]
