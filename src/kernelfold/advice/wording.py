"""The findings as people read them, and as JSON."""

import shlex
from collections.abc import Iterator
from typing import Any

from kernelfold.advice.advisor import OUT_OF_TIME, Advice
from kernelfold.advice.observe import Observation, ObservedKernel
from kernelfold.analysis.groups import partition
from kernelfold.analysis.wording import duration, factor, listed, multiple
from kernelfold.diagnosis.text import finding_lines
from kernelfold.measure.verdict import Verdict
from kernelfold.outputs.arrays import Agreement
from kernelfold.protocol.remap import spell_remaps
from kernelfold.protocol.script import Script
from kernelfold.protocol.specialize import WITH_SIZES, WITHOUT_SIZES, spell_specialize
from kernelfold.protocol.stand_ins import as_members, as_options, caveat_sentence
from kernelfold.tables import Table, cells, plain_lines

FORMAT = 1

_OUTPUTS = {
    Agreement.SAME_BITS: "the same bits",
    Agreement.WITHIN_ROUNDING: "the same, but for the rounding of atomic sums",
    Agreement.BUT_FOR_ORDER: "the same, but for an order that atomics decide",
    Agreement.CLOSE: "nearly the same, but not the same bits",
    Agreement.UNREPEATABLE: "not checked, as generic code does not repeat its own; it may have a race",
    Agreement.DIFFERENT: "DIFFERENT from the generic code's, so do not fold",
}
_HEADER = [
    "Kernel",
    "Share",
    "Launches",
    "Speedup (95%)",
    "Verdict",
    "Compiling",
    "Launches to repay it",
    "Fold",
]
_WIDEST = ["1.00× (1.00 to 1.00)", max(Verdict, key=len), "", "", ""]
#: With less of the program's time in kernels, that is the answer.
_LITTLE = 0.1
_MOST_FINDINGS = 3


def opening(script: Script, observation: Observation) -> Iterator[str]:
    """Yield what is known once the script has run, which ends with the table's header."""
    if how := ending(observation):
        rest = ". These are the findings so far." if observation.kernels else " before any launch."
        yield f"{script.name} {how}{rest}"
    elif not observation.kernels:
        yield f"{script.name} launched no kernel, so there is nothing to fold."
    if observation.kernels:
        yield (
            f"Kernels are {_kernels_share(observation):.0%} of this program's time: "
            f"{duration(observation.kernel_seconds, 2)} of {duration(_whole(observation), 2)} on "
            f"{observation.device}, not counting compiling or importing Numba."
        )
        if observation.stand_ins:
            yield caveat_sentence(observation.stand_ins)
        yield from ["", _aligned(observation, _HEADER)]


def closing(script: Script, observation: Observation, findings: list[Advice]) -> Iterator[str]:
    if not findings:
        return
    paying, unclear = [each for each in findings if each.pays], [each for each in findings if each.is_unclear]
    yield ""
    yield from _remarks(findings)
    if paying:
        yield from _to_paste(script, observation, findings)
        yield from ["", _effect(observation, findings)]
    elif unclear:
        more = ", or a larger --budget" if any(finding.was_cut_short for finding in unclear) else ""
        yield f"No gain was shown, but the times scatter widely. Try a quieter machine{more}."
    elif any(finding.speedup for finding in findings):
        is_complete = all(finding.speedup or finding.is_minor for finding in findings)
        yield f"Nothing {'here' if is_complete else 'that was tried'} is worth folding."
    if _kernels_share(observation) < _LITTLE:
        yield "No change to the kernels can gain much: the time goes elsewhere."
    yield from _beyond_folding(script, observation, findings)


def _beyond_folding(script: Script, observation: Observation, advice: list[Advice]) -> Iterator[str]:
    """Yield the profile's findings that concern more of a kernel's work than folding saves of its time."""
    saved = {each.kernel.name: 1 - 1 / each.speedup.value for each in advice if each.pays and each.speedup}
    cured = {(each.kernel.name, "uncoalesced") for each in advice if each.pays and each.remap}
    weighty = [
        each
        for each in observation.findings
        if each.share > saved.get(each.kernel, 0) and (each.kernel, each.kind) not in cured
    ]
    if weighty:
        yield from ["", "On a card, these are likely to matter more than folding:"]
        yield from finding_lines(weighty[:_MOST_FINDINGS])
        words = [*as_options(observation.stand_ins), *script.words]
        yield f"`kernelfold profile {shlex.join(words)}` has the counts."


def ending(observation: Observation) -> str:
    if observation.ending.interrupt:
        return "was interrupted"
    if observation.ending.ran_out_of_time:
        return "was stopped at half of the budget"
    return observation.ending.failure and f"failed ({observation.ending.failure})"


def _whole(observation: Observation) -> float:
    """Streams and processes can run kernels side by side, for longer in all than the program took."""
    return max(observation.seconds, observation.kernel_seconds, 1e-9)


def _kernels_share(observation: Observation) -> float:
    return observation.kernel_seconds / _whole(observation)


def row(observation: Observation, finding: Advice) -> str:
    kernel, payback = finding.kernel, finding.payback_launches
    texts = [*_observed(observation, kernel), factor(finding.speedup) if finding.speedup else "-"]
    texts.append(finding.verdict or "-")
    if payback is None:
        texts += [
            "-",
            "-",
            "unclear" if finding.is_unclear else "nothing" if finding.speedup else "not tried",
        ]
    else:
        names = [f"the shape of {name}" if name in kernel.arrays else name for name in finding.arguments]
        folded = ", ".join(names) or ("launch sizes alone" if finding.folds_sizes else "nothing")
        remapped = f"; remap as {finding.remap}" if finding.remap else ""
        texts += [duration(finding.compile_seconds, 2), f"{payback:,}", folded + remapped]
    return _aligned(observation, texts)


def _observed(observation: Observation, kernel: ObservedKernel) -> list[str]:
    return [kernel.name, f"{kernel.seconds / _whole(observation):.1%}", f"{kernel.launches:,}"]


def _aligned(observation: Observation, texts: list[str]) -> str:
    """Rows are printed one by one, so the columns leave room for what is to come."""
    to_come = [[*_observed(observation, kernel), *_WIDEST] for kernel in observation.kernels]
    return plain_lines(Table("", _HEADER, list(map(cells, [texts, *to_come])), labels=1, remarks=True))[1]


def _remarks(findings: list[Advice]) -> Iterator[str]:
    checked = [each for each in findings if each.pays or each.agreement is Agreement.DIFFERENT]
    for agreement, same in partition(checked, lambda finding: finding.agreement).items():
        assert agreement
        yield f"Folded output of {_names(same)}: {_OUTPUTS[agreement]}."
    for finding in findings:
        kernel = finding.kernel
        if kernel.changing and not finding.is_minor:
            yield f"In {kernel.name}, these keep changing: {', '.join(kernel.changing)}."
        if finding.pays and finding.speedup and (own := finding.remap_speedup):
            rest = finding.speedup.value / own.value
            folding = f", and folding {multiple(rest)}×" if finding.arguments or finding.folds_sizes else ""
            yield f"Of the gain in {kernel.name}, the remap gives {factor(own)}{folding}."
    if reducible := [finding for finding in findings if finding.pays and finding.may_be_reducible]:
        yield f"Fewer arguments may do for {_names(reducible)}: with a longer --budget, the search goes on."
    for why, same in partition(
        (each for each in findings if each.untried), lambda each: each.untried
    ).items():
        remedy = "; give a larger --budget" if why == OUT_OF_TIME else ""
        yield f"Not tried: {_names(same)}, as {why}{remedy}."


def _names(findings: list[Advice]) -> str:
    return listed([finding.kernel.name for finding in findings])


def _to_paste(script: Script, observation: Observation, findings: list[Advice]) -> Iterator[str]:
    folded = (each for each in findings if each.pays and (each.arguments or each.folds_sizes))
    wanted = {finding.kernel.name: _words(finding) for finding in folded}
    yield from ["", "For a kernel made with kf.jit:"]
    for finding in findings:
        words = _words(finding)
        quoted = ", ".join(f'"{word}"' for word in words)
        remap = f', remap="{finding.remap}"' if finding.pays and finding.remap else ""
        yield f"  specialize=({quoted}{',' if len(words) == 1 else ''}){remap}    # {finding.kernel.name}"
    remaps = {finding.kernel.name: finding.remap for finding in findings if finding.pays and finding.remap}
    options = [word for text in spell_specialize(wanted) for word in ("--specialize", text)]
    options += [word for text in spell_remaps(remaps) for word in ("--remap", text)]
    options += as_options(observation.stand_ins)
    yield "For an unmodified script:"
    yield f"  {shlex.join(['kernelfold', 'exec', *options, *script.words])}"


def _words(finding: Advice) -> list[str]:
    """Return what `specialize` must be given for the code that was measured, or else for generic code."""
    if not finding.pays:
        return [WITHOUT_SIZES]
    return (finding.arguments or [WITH_SIZES]) if finding.folds_sizes else [*finding.arguments, WITHOUT_SIZES]


def _effect(observation: Observation, findings: list[Advice]) -> str:
    whole, saved = _whole(observation), sum(finding.saved_seconds for finding in findings)
    compiling = sum(finding.compile_seconds for finding in findings if finding.pays)
    warm, cold = (multiple(whole / (whole - saved + cost)) for cost in (0, compiling))
    return (
        f"The whole program would be about {warm}× as fast, and save {duration(saved, 2)} a run, with its "
        f"code in the stored cache. The run that fills the cache compiles for about "
        f"{duration(compiling, 2)}, and would be {cold}× as fast."
    )


def as_json(observation: Observation, findings: list[Advice]) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "kernels": [_entry(finding) for finding in findings],
        "device": observation.device,
        "program_seconds": observation.seconds,
        **as_members(observation.stand_ins),
        "ending": ending(observation),
    }


def _entry(finding: Advice) -> dict[str, Any]:
    kernel, speedup = finding.kernel, finding.speedup
    return {
        "name": kernel.name,
        "launches": kernel.launches,
        "seconds": kernel.seconds,
        "fold": finding.arguments if finding.pays else [],
        "speedup": speedup and speedup.value,
        "low": speedup and speedup.low,
        "high": speedup and speedup.high,
        "compile_seconds": speedup and finding.compile_seconds,
        "payback_launches": finding.payback_launches,
        "fold_launch_sizes": finding.pays and finding.folds_sizes,
        "remap": str(finding.remap) if finding.pays and finding.remap else None,
        "remap_speedup": finding.remap_speedup.value if finding.pays and finding.remap_speedup else None,
        "steady": kernel.steady,
        "changing": kernel.changing,
        "output": finding.agreement and finding.agreement.name.lower(),
        "untried": finding.untried,
    }
