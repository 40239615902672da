"""`kernelfold analyze`: rank and plot tuning results, with the flags of CCCL's analyze.py."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from kernelfold.analysis.typesetting.layout import Layout
from kernelfold.cli import common
from kernelfold.errors import UsageError
from kernelfold.text import regular_expression, warn

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from kernelfold.tuning.ranking.cases import TuningCase

_TOP = 7


def _regex(text: str) -> str:
    try:
        regular_expression(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="kernelfold analyze", description="Rank and plot tuning results.")
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="a tuning CSV or a CCCL database")

    add = parser.add_argument_group("which results").add_argument
    add("-R", type=_regex, default="", metavar="REGEX", help="benchmarks whose names start with a match")
    add("-a", "--args", action="append", default=[], metavar="AXIS=VALUE", help="only this value; repeatable")

    add = parser.add_argument_group("what to do").add_argument
    add(
        "--top",
        type=common.count,
        nargs="?",
        const=_TOP,
        metavar="N",
        help=f"rank; the default, with N = {_TOP}",
    )
    add("--list-benches", action="store_true", help="list the benchmarks, their axes and parameters")
    add("--coverage", action="store_true", help="count the variants measured on every workload")
    add("--coverage-plot", action="store_true", help="parameters and score in parallel coordinates")
    add("--pair-plot", action="store_true", help="each parameter against each other one")
    add("--variants-pdf", type=_regex, metavar="REGEX", help="densities of base and the matching variants")
    add("--variants-ratio", type=_regex, metavar="REGEX", help="base quantile over variant quantile")
    add("-o", "--offload", action="store_true", help="write the samples as JSON, a file per workload")

    add = parser.add_argument_group("how").add_argument
    add(
        "--alpha",
        type=float,
        default=1.0,
        help="a speedup whose Mann-Whitney p is not below this counts as 1",
    )
    add("--space", type=common.count, metavar="N", help="the number of variants there are, for --coverage")
    add(
        "--plot-dir",
        "--outdir",
        type=Path,
        default=Path(),
        metavar="DIR",
        help="for files; default: here",
    )
    add("-f", "--format", action="append", choices=("png", "pdf", "svg"), help="default: png and pdf")
    add("--show", action="store_true", help="also open the figures in windows")
    common.add_layout(parser)
    return parser


def main(argv: Sequence[str]) -> int:
    args = _parser().parse_intermixed_args(argv)
    if not 0 < args.alpha <= 1:
        raise UsageError(f"--alpha {args.alpha}: give a level above 0 and at most 1, such as 0.05")

    from kernelfold.tuning.ranking import export, tables
    from kernelfold.tuning.ranking.cases import cautions, load_cases

    cases = load_cases(args.files, warn, args.R, args.args)
    plots = args.coverage_plot or args.pair_plot or (args.variants_pdf, args.variants_ratio) != (None, None)
    if not (args.top or args.list_benches or args.coverage or args.offload or plots):
        args.top = _TOP
    if args.list_benches:
        print(tables.benchmarks(cases))
    if not (args.top or args.coverage or args.offload or plots):
        return 0

    for case in cases:
        for caution in cautions(case):
            warn(f"{case.title}: {caution}")
    cases = [case for case in cases if case.workloads]
    if not cases:
        raise UsageError("there is nothing to compare with; add rows whose Variant is base")
    for case in cases:
        if args.top:
            print(tables.top(case, args.top, args.alpha), end="\n\n")
        if args.coverage:
            print(tables.coverage_line(case, args.space))
        if args.offload:
            for path in export.write_samples(case, args.plot_dir):
                print(path)
    if plots:
        _plot(cases, args)
    return 0


def _plot(cases: list[TuningCase], args: argparse.Namespace) -> None:
    import matplotlib

    if not args.show:
        matplotlib.use("agg")
    import matplotlib.pyplot as plt

    from kernelfold.analysis.figures.style import FOR_A_COLUMN, FOR_A_SCREEN, render, style
    from kernelfold.analysis.typesetting import parts
    from kernelfold.tuning.ranking.space_plots import lay_out

    drawn, layout = False, Layout.of(args.style, args.size)
    with style(FOR_A_COLUMN if layout.is_paper else FOR_A_SCREEN):
        for case in cases:
            for stem, figure in _figures(case, args):
                drawn, caption = True, lay_out(figure, layout)
                files = {ending: render(figure, ending) for ending in args.format or ("png", "pdf")}
                print(*parts.save(args.plot_dir / stem, [(files, caption)]), sep="\n")
                if not args.show:
                    plt.close(figure)
        if not drawn:
            raise UsageError("there is nothing to draw; --list-benches shows the variants' parameters")
        if args.show and plt.get_backend().lower() == "agg":
            warn("--show: Matplotlib finds no display to open windows on")
        elif args.show:
            plt.show()


def _figures(case: TuningCase, args: argparse.Namespace) -> Iterator[tuple[str, Figure]]:
    from kernelfold.tuning.ranking import sample_plots, space_plots
    from kernelfold.tuning.ranking.export import file_stem
    from kernelfold.tuning.ranking.scores import rank

    scores = rank(case, args.alpha)
    for kind, wanted, draw in (
        ("coverage", args.coverage_plot, space_plots.coverage_plot),
        ("pairs", args.pair_plot, space_plots.pair_plot),
    ):
        if wanted and (plottable := space_plots.plottable(scores)):
            yield f"{kind}-{file_stem(case)}", draw(case.title, plottable)
        elif wanted:
            warn(f"{case.title}: no variant named like ipt_7.tpb_128 was measured on every workload")

    best_first = dict.fromkeys([score.variant for score in scores] + case.variants)
    for kind, pattern, plot in (
        ("pdf", args.variants_pdf, sample_plots.density_plot),
        ("ratio", args.variants_ratio, sample_plots.ratio_plot),
    ):
        if pattern is None:
            continue
        matches = [name for name in best_first if re.search(pattern, name)]
        variants = [name for name in matches if name != "base"]
        if not (matches if kind == "pdf" else variants):
            warn(f"{case.title}: no variant matches {pattern!r}")
            continue
        if len(variants) > sample_plots.MOST_VARIANTS:
            warn(f"{case.title}: drawing the best {sample_plots.MOST_VARIANTS} of {len(variants)} matches")
        for subbench in dict.fromkeys(workload.subbench for workload in case.workloads):
            figure = plot(case, subbench, variants[: sample_plots.MOST_VARIANTS])
            yield f"{kind}-{file_stem(case, subbench)}", figure
