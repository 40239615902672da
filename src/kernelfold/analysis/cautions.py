"""What qualifies the verdicts: the runs' own notes, a busy machine, and times that fall into clusters."""

import statistics
from collections.abc import Callable, Iterable

from kernelfold.analysis.density import distinct_modes
from kernelfold.analysis.folder import Results
from kernelfold.analysis.groups import BUSY_LOAD, Group, partition
from kernelfold.analysis.wording import Names, duration, listed
from kernelfold.protocol.stand_ins import caveat_sentence, stand_ins_among
from kernelfold.results.model import Metric
from kernelfold.results.record import Record
from kernelfold.text import printable, shorten

_TIMES: dict[Metric, str] = {"kernel_time": "kernel times", "exe_time": "process times"}


def cautions(results: Results) -> list[str]:
    """Return the warnings, with the weightiest first."""
    groups = results.groups("direct") + results.groups("profiler")
    names = Names((group.case, group.variant) for group in groups)
    return [
        *_busy(groups, names),
        *_notes(groups, names, lambda run: run.warnings),
        *_unpaired(results, names),
        *multimodal(results),
    ]


def remarks(results: Results) -> list[str]:
    """Return what the programs said of themselves."""
    groups = results.groups("direct") + results.groups("profiler")
    return _notes(groups, Names((group.case, group.variant) for group in groups), lambda run: run.remarks)


def stand_in_caveats(groups: Iterable[Group]) -> list[str]:
    """Return a sentence if any of these ran with a stand-in, for output that does not show their notes."""
    names = stand_ins_among(setting for group in groups for setting in group.case.settings)
    return [caveat_sentence(names)] if names else []


def _busy(groups: list[Group], names: Names) -> list[str]:
    cases = partition(groups, lambda group: group.case)
    loads = {case: statistics.fmean(group.load for group in same) for case, same in cases.items()}
    busy = {case: load for case, load in loads.items() if load >= BUSY_LOAD}
    if not busy:
        return []
    during = listed([names.case(case) for case in busy])
    return [
        printable(
            f"the machine was busy: other work took {statistics.fmean(busy.values()):.0%} of its cores "
            f"during {during}. Times are longer than on an idle one, and speedups may differ"
        )
    ]


def _notes(groups: list[Group], names: Names, of_run: Callable[[Record], list[str]]) -> list[str]:
    """Runs that say the same share a line, which names their variants unless all said it."""
    said = [(note, group) for group in groups for run in group.good for note in of_run(run)]
    by_case = partition((group for group in groups if group.good), lambda group: group.case)
    lines = []
    for note, same in partition(said, lambda item: item[0]).items():
        who = listed([names.case(group.case) for _, group in same])
        variants = dict.fromkeys(names.variant(group.variant) for _, group in same)
        if any(
            names.variant(other.variant) not in variants for _, group in same for other in by_case[group.case]
        ):
            who += f", under {listed(list(variants))}"
        lines.append(printable(f"{who}: {shorten(note, 600)}"))
    return lines


def _unpaired(results: Results, names: Names) -> list[str]:
    lines = [
        f"{names.case(pair.case)}: its launches could not be paired, so whole processes are compared: "
        + shorten(pair.attempted.reason or pair.attempted.problem, 300)
        for pair in results.pairs("direct")
        if pair.attempted and pair.attempted.problem and pair.group.good
    ]
    return list(map(printable, dict.fromkeys(lines)))


def multimodal(results: Results) -> list[str]:
    """Return a warning for each variant whose times fall into separate clusters, which a mean describes
    badly.
    """
    direct, sampled = results.groups("direct"), results.groups("samples")
    names = Names((group.case, group.variant) for group in direct + sampled)
    series = [(group, what, group.values(metric)) for group in direct for metric, what in _TIMES.items()]
    for group in sampled:
        for name in dict.fromkeys(name for run in group.good for name in run.samples):
            processes = [run.samples[name] for run in group.good if name in run.samples]
            times = [process["times"] for process in processes if process["times"] and not process["library"]]
            # Processes differ from one another; the question here is whether calls within one do.
            medians = [statistics.median(own) for own in times]
            centre = statistics.fmean(medians or [0])
            pooled = [t * centre / median for own, median in zip(times, medians, strict=True) for t in own]
            series.append((group, f"samples of {name}", pooled))
    return [
        printable(
            f"{names.case(group.case)}, {names.variant(group.variant)}: the {what} are multimodal, near "
            f"{' and '.join(duration(mode.location) for mode in modes)}; "
            "clock changes or other work on the machine can cause that"
        )
        for group, what, times in series
        if (modes := distinct_modes(times))
    ]
