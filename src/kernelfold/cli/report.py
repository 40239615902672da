"""`kernelfold report`: one HTML page that needs no other file and no network."""

import argparse
from pathlib import Path

from kernelfold.cli import common
from kernelfold.errors import UsageError
from kernelfold.files import write_text


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="kernelfold report", description="Write one self-contained HTML page."
    )
    add = parser.add_argument
    add("folder", nargs="?", type=Path, metavar="DIR", help="the same as --dir")
    common.add_results_to_read(parser)
    add("-o", "--output", type=Path, metavar="FILE", help="default: report.html in the results folder")
    common.add_machine_to_show(parser)
    common.add_selection(parser)
    add("--title", default="kernelfold report")
    args = parser.parse_args(argv)

    from kernelfold.analysis.folder import Results, Selection
    from kernelfold.analysis.report import build_report

    folder = args.folder or args.dir
    output = args.output or folder / "report.html"
    if output.is_dir():
        output /= "report.html"
    if output.exists() and not output.is_file():
        raise UsageError(f"-o: {output} is not a plain file; name one, such as report.html")
    results = Results(folder).narrow(args.machine).of_sweep(args.sweep)
    page = build_report(results.select(Selection(args.benchmarks, args.inputs, args.modes)), args.title)
    write_text(output, page)
    print(output)
    return 0
