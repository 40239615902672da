"""The sentences under a figure or table."""


class Hint(str):
    """A note for whoever makes a figure or table, which its readers have no use for."""


def sentence(note: str) -> str:
    return note if note.endswith(".") else f"{note}."
