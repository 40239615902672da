"""One sentence on a device's results. It leaves out no slowdown, failure or unchecked output."""

from collections import Counter
from dataclasses import replace

from kernelfold.analysis.folder import Contrast, Results
from kernelfold.analysis.groups import partition
from kernelfold.analysis.verdicts.checks import check, common_check
from kernelfold.analysis.wording import Names, factor, listed, place_name
from kernelfold.measure.estimates import Estimate, geometric_mean
from kernelfold.measure.thresholds import SMALL
from kernelfold.measure.verdict import Verdict, judge
from kernelfold.text import counted, printable


def headline(results: Results, *, names_the_device: bool = False) -> str:
    """It is about the JIT with the most folding, from a cold start."""
    contrasts = results.contrasts()
    names = Names((contrast.case, contrast.variant) for contrast in contrasts)
    by_name = partition(contrasts, lambda contrast: names.variant(contrast.variant))
    leads = max(by_name.values(), key=_prominence)
    variant = leads[0].variant
    cached = [] if variant.stored else by_name.get(names.variant(replace(variant, stored=True)), [])

    subject = f"{names.variant(variant)} against AOT"
    subject += f" on {names.case(leads[0].case)}" if len(leads) == 1 else f" on {len(leads)} cases"
    if names_the_device:
        subject += f", with {place_name(*leads[0].case.place)}"
    clauses = [_speeds(leads, cached), _failures(contrasts, names), _output(contrasts, leads)]
    return printable(f"{subject}{_tally(leads)}: {'; '.join(filter(None, clauses))}.")


def _prominence(same: list[Contrast]) -> tuple:
    variant = same[0].variant
    return (
        variant.mode.has_switches,
        not variant.mode.adapts,
        len(variant.folds),
        len(same),
        not variant.stored,
    )


def _tally(leads: list[Contrast]) -> str:
    """A mean can hide a slowdown, so count the cases' own verdicts."""
    if len(leads) == 1:
        return " (not folded)" * leads[0].kernels.group.kept_to_generic_code
    counts: Counter[str] = Counter()
    for contrast in leads:
        estimate = contrast.kernel_speedup or contrast.whole_speedup
        if estimate is None:
            counts["with no speedup to report"] += 1
        elif contrast.kernels.group.kept_to_generic_code:
            counts["not folded"] += 1
        else:
            verdict = judge(estimate)
            same = "the same" if verdict is Verdict.SAME else str(verdict)
            counts["faster" if verdict.is_gain else "slower" if verdict.is_loss else same] += 1
    return f" ({', '.join(f'{count} {word}' for word, count in counts.most_common())})"


def _speeds(leads: list[Contrast], cached: list[Contrast]) -> str:
    kernels = [each.kernel_speedup for each in leads if each.kernel_speedup]
    whole, warm = ([each.whole_speedup for each in side if each.whole_speedup] for side in (leads, cached))
    if all(each.kernels.group.kept_to_generic_code for each in leads):
        kernels = []
    parts = [f"kernels are {_speed(kernels, with_interval=True)}"] if kernels else []
    if whole:
        subject = "the whole process is" if len(whole) == 1 else "whole processes are"
        parts.append(f"{subject} {_speed(whole, with_interval=not kernels)}")
        if len(warm) == len(whole):
            parts[-1] += f", or {_speed(warm, with_interval=False)} with a stored cache"
    if not parts:
        return "there is no speedup to report"
    return "by geometric mean, " * (max(len(kernels), len(whole)) > 1) + ", and ".join(parts)


def _speed(estimates: list[Estimate], *, with_interval: bool) -> str:
    estimate = geometric_mean(estimates) if len(estimates) > 1 else estimates[0]
    verdict = judge(estimate)
    if verdict is Verdict.SAME:
        return f"the same within {SMALL:.0%}"
    word = "faster" if verdict.is_gain else "slower" if verdict.is_loss else "as fast"
    estimate = estimate.inverse() if verdict.is_loss else estimate
    text = factor(estimate, word) if with_interval else factor(estimate, word).partition(" (")[0]
    if verdict is not Verdict.INCONCLUSIVE:
        return text
    return f"{text[:-1]}, inconclusive)" if text.endswith(")") else f"{text} (inconclusive)"


def _failures(contrasts: list[Contrast], names: Names) -> str:
    groups = [
        (contrast.case, group)
        for contrast in contrasts
        for pair in filter(None, (contrast.direct, contrast.profiled))
        for group in filter(None, (pair.group, pair.baseline))
    ]
    wrong = [names.case(case) for case, group in groups if group.statuses["wrong"]]
    failed = [names.case(case) for case, group in groups if group.failed and not group.statuses["wrong"]]
    troubles = {"WRONG OUTPUT from": wrong, "runs failed or timed out for": failed}
    return "; ".join(f"{words} {listed(cases)}" for words, cases in troubles.items() if cases)


def _is_wrong(contrast: Contrast) -> bool:
    return any(pair and pair.group.statuses["wrong"] for pair in (contrast.direct, contrast.profiled))


def _output(contrasts: list[Contrast], leads: list[Contrast]) -> str:
    """Leave out cases whose lead variant is wrong: their other variants' checks would seem to clear it."""
    is_any_wrong = any(map(_is_wrong, contrasts))
    spoilt = {lead.case for lead in leads if _is_wrong(lead)}
    contrasts = [each for each in contrasts if each.case not in spoilt]
    by_check = partition(contrasts, lambda contrast: check(contrast, in_full=False))
    by_check.pop("", None)
    if len(by_check) == 1:
        return "other " * is_any_wrong + (common_check(contrasts) or next(iter(by_check)))
    cases = {words: len({each.case for each in same}) for words, same in by_check.items()}
    return ", ".join(f"{words} for {counted(count, 'case')}" for words, count in cases.items())
