"""Numbers and names as they appear in verdicts, tables and figures."""

import math
from collections.abc import Iterable, Sequence

from kernelfold.analysis.groups import Group, Pair, partition
from kernelfold.analysis.typesetting.notes import Hint
from kernelfold.measure.estimates import Estimate
from kernelfold.results.model import Case, Variant
from kernelfold.text import counted, printable

UNPAIRED = "§"
NOT_INTERLEAVED = "†"
NOT_INTERLEAVED_NOTE = f"{NOT_INTERLEAVED} not interleaved: the AOT baseline is from another sweep"


def interleaving_mark(pair: Pair) -> str:
    return "" if pair.interleaved else NOT_INTERLEAVED


def mixed_sweeps(groups: Iterable[Group]) -> list[str]:
    """Return the notes that a figure or table of these groups needs. Upstream's files count as one."""
    sweeps = {group.sweep.name if group.sweep.named else "files that name none" for group in groups}
    if len(sweeps) < 2:
        return []
    hint = Hint(printable(f"--sweep chooses one of {listed(sorted(sweeps))}."))
    return [f"This mixes {len(sweeps)} sweeps, which were run at different times.", hint]


def method_note(pairs: Sequence[Pair]) -> str:
    """Say how the kernel speedups of direct runs were measured."""
    counts = sorted(len(pair.paired.good) for pair in pairs if pair.paired)
    if not counts:
        return "Kernel speedups compare whole processes"
    runs = f"{counts[0]} to " * (counts[0] < counts[-1]) + counted(counts[-1], "paired run")
    others = f", or {UNPAIRED} from whole processes" * (len(counts) < len(pairs))
    return f"Kernel speedups are from {runs}{others}"


def listed(names: Sequence[str]) -> str:
    """Write the first few of the distinct names."""
    distinct = list(dict.fromkeys(names))
    shown = distinct if len(distinct) <= 4 else [*distinct[:3], f"{len(distinct) - 3} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def figures(value: float, digits: int = 3) -> str:
    """Write about that many significant digits, with no exponent unless the number is extreme."""
    if not value:
        return "0"
    rounded = float(f"{value:.{digits}g}")
    magnitude = math.floor(math.log10(abs(rounded)))
    if not -5 < magnitude < 7:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(0, digits - 1 - magnitude)}f}"


def duration(seconds: float, digits: int = 3) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if float(f"{seconds:.{digits}g}") >= size:
            return f"{figures(seconds / size, digits)} {unit}"
    return f"{figures(seconds / 1e-9, digits)} ns" if seconds else "0 s"


def factor(estimate: Estimate, word: str = "") -> str:
    """Write, for example, "1.8× faster (1.7 to 1.9)", with another digit where the numbers are close."""
    value, low, high = estimate.value, estimate.low, estimate.high
    word = word and f" {word}"
    if low is None or high is None:
        return f"{multiple(value)}×{word}"
    texts = [figures(number, 2) for number in (value, low, high)]
    if low < 1.5 or high > 9.9 or len(set(texts)) < 3:
        texts = [multiple(number) for number in (value, low, high)]
    return f"{texts[0]}×{word} ({texts[1]} to {texts[2]})"


def multiple(value: float) -> str:
    """Write a factor as 12.3, 1.23, 0.12 or 0.012."""
    return f"{value:.2f}" if 0.1 <= value < 1 else figures(value, 3 if value >= 1 else 2)


def place_name(machine: str, device: str) -> str:
    return printable(f"{device} ({machine})" if device else machine)


class Names:
    """Names for the cases and variants that appear together, with just what tells them apart."""

    def __init__(self, members: Iterable[tuple[Case, Variant]]) -> None:
        members = list(members)
        cases = {case for case, _ in members}
        self._several_places = len({case.place for case in cases}) > 1
        self._several_inputs = {
            benchmark
            for benchmark, same in partition(cases, lambda case: case.benchmark).items()
            if len({case.input for case in same}) > 1
        }
        self._common = {
            key: set.intersection(*(set(case.settings) for case in same))
            for key, same in partition(cases, lambda case: case.without_settings).items()
        }
        labelled = partition(members, lambda member: (member[0], member[1].label))
        self._suffixed = any(len({variant.suffix for _, variant in same}) > 1 for same in labelled.values())

    def settings(self, case: Case) -> str:
        common = self._common.get(case.without_settings, set())
        return " ".join(f"{name}={value}" for name, value in case.settings if (name, value) not in common)

    def input(self, case: Case) -> str:
        return f"{case.input} {self.settings(case)}".strip()

    def case(self, case: Case) -> str:
        """Return a name such as "adam" or "adam (large BLOCK=128)"."""
        detail = self.input(case) if case.benchmark in self._several_inputs else self.settings(case)
        name = f"{case.benchmark} ({detail})" if detail else case.benchmark
        return f"{name} on {case.device or case.machine}" if self._several_places else name

    def series(self, variants: Iterable[Variant]) -> dict[str, Variant]:
        """Return the variants by name, in the order of a legend."""
        return {self.variant(variant): variant for variant in sorted(variants, key=Variant.order)}

    def variant(self, variant: Variant) -> str:
        return f"{variant.label} “{variant.suffix}”" if self._suffixed and variant.suffix else variant.label
