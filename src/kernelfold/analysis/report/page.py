"""What the report holds, section by section. `report.html` lays it out, and Jinja2 escapes users' text."""

import base64
import hashlib
import re
import shlex
import time
from collections.abc import Iterator
from importlib.resources import files
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from kernelfold.analysis.catalogue import FIGURES, TABLES
from kernelfold.analysis.cautions import cautions, remarks
from kernelfold.analysis.figures.chart import Chart
from kernelfold.analysis.figures.style import render, style
from kernelfold.analysis.folder import MissingRuns, Results
from kernelfold.analysis.groups import Group, partition
from kernelfold.analysis.verdicts import verdicts
from kernelfold.analysis.wording import Names, mixed_sweeps, place_name
from kernelfold.protocol.modes import PROFMODES
from kernelfold.results.record import Record
from kernelfold.results.store import iter_records, sweep_ids
from kernelfold.tables import Cell, Table

#: Shown of each stream of a log.
_MOST_CHARACTERS = 20_000
#: The page may load nothing, and run only its own style and script.
_POLICY = "default-src 'none'; img-src data:; style-src {style}; script-src {script}"
_ANSI_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class _Picture(NamedTuple):
    base64: str
    description: str


class _Figures(NamedTuple):
    #: The first that the results allow.
    main: list[_Picture]
    shown: list[_Picture]
    counters: list[_Picture]
    #: Each is a figure's name, and how to make the runs that it needs.
    missing: list[tuple[str, str]]


class _Log(NamedTuple):
    reason: str
    streams: dict[str, str]


class _Trouble(NamedTuple):
    heading: str
    group: Group
    logs: list[_Log]


def build_report(results: Results, title: str) -> str:
    groups = [group for kind in PROFMODES for group in results.groups(kind)]
    if not groups:
        raise results.missing("results", "-x jit -p direct")
    examples, problems = _read_records(results, {group.sweep.name for group in groups})
    places = "; ".join(place_name(*place) for place in results.places(*PROFMODES))
    sweeps = sorted(partition(groups, lambda group: group.sweep).items(), reverse=True)
    template, css, script = (
        files(__package__).joinpath(name).read_text("utf-8")
        for name in ("report.html", "report.css", "sort.js")
    )
    jinja = jinja2.Environment(
        autoescape=True, trim_blocks=True, finalize=_without_controls, keep_trailing_newline=True
    )
    return jinja.from_string(template).render(
        title=title,
        subtitle=f"{sum(len(group.runs) for group in groups):,} runs on {places}",
        policy=_POLICY.format(style=_hash_source(css), script=_hash_source(script)),
        style=Markup(css),
        script=Markup(script),
        verdicts=list(verdicts(results)),
        warnings=list(filter(None, [*cautions(results), " ".join(mixed_sweeps(groups))])),
        remarks=remarks(results),
        troubles=list(_troubles(groups, problems)),
        figures=_figures(results),
        tables=[
            table
            for name, exhibit in TABLES.items()
            if name != "table-speedups"  # The verdicts hold all of it.
            for _, table in exhibit.make(results, is_in_a_report=True)
            if isinstance(table, Table)
        ],
        machines=[_machine(members, examples.get(sweep.name)) for sweep, members in sweeps],
    )


def _without_controls(value: object) -> object:
    if type(value) is not str:
        return value
    return _CONTROL.sub("\ufffd", _ANSI_COLOUR.sub("", value).replace("\r\n", "\n"))


def _hash_source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _figures(results: Results) -> _Figures:
    figures = _Figures([], [], [], [])
    for name, exhibit in FIGURES.items():
        gallery = (
            figures.counters if name == "barh-metric" else figures.shown if figures.main else figures.main
        )
        for _, chart in exhibit.make(results, is_in_a_report=True):
            if isinstance(chart, MissingRuns):
                figures.missing.append((name, str(chart)))
            elif why := chart.why_empty():
                figures.missing.append((chart.name, f"There is nothing to draw, as {why}."))
            else:
                gallery += _pictures(chart)
    return figures


def _pictures(chart: Chart) -> list[_Picture]:
    with style():
        pages = [render(page, "svg") for page in chart.pages()]
    return [_Picture(base64.b64encode(svg).decode(), f"{chart.title}, {chart.place}") for svg in pages]


def _read_records(results: Results, sweeps: set[str]) -> tuple[dict[str, Record], list[Record]]:
    """Return one record of each sweep, for its provenance, and the records of every run that is not ok."""
    examples: dict[str, Record] = {}
    problems = []
    for sweep in sweeps.intersection(sweep_ids(results.folder)):
        for record in iter_records(results.folder, sweep, untimed=True):
            record.profile = []
            if record.provenance:
                examples.setdefault(sweep, record)
            if record.status != "ok":
                problems.append(record)
    return examples, problems


def _which_group(run: Record) -> tuple[object, ...]:
    """Return what a saved record has in common with its row, whose cells lose the spaces around them."""
    return run.sweep, run.profmode, run.benchmark.strip(), run.input.strip(), run.case.settings, run.variant


def _troubles(groups: list[Group], problems: list[Record]) -> Iterator[_Trouble]:
    names = Names((group.case, group.variant) for group in groups)
    saved = partition(problems, _which_group)
    for group in sorted((group for group in groups if group.problem), key=lambda group: not group.failed):
        run = group.runs[0]
        heading = f"{names.case(group.case)}, {names.variant(group.variant)}, {run.profmode}: {group.problem}"
        # Repeats mostly fail alike. One log for each reason is enough, and the fullest says most.
        by_reason = partition(saved.get(_which_group(run), []), lambda record: record.reason)
        fullest = [
            max(same, key=lambda record: len(record.stderr + record.stdout)) for same in by_reason.values()
        ]
        yield _Trouble(heading, group, list(map(_log, fullest)))


def _log(record: Record) -> _Log:
    streams = {
        "Command": shlex.join(record.command),
        "Standard error": record.stderr,
        "Standard output": record.stdout,
    }
    half = _MOST_CHARACTERS // 2
    for name, text in streams.items():
        if len(text) > _MOST_CHARACTERS:
            streams[name] = f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
    return _Log(record.reason, streams)


def _machine(groups: list[Group], record: Record | None) -> Table:
    sweep = groups[0].sweep
    entries = {
        "device": "; ".join(dict.fromkeys(place_name(*group.case.place) for group in groups)),
        "threads": ", ".join(
            dict.fromkeys(f"{group.conditions.threads:g}" for group in groups if group.conditions.threads)
        ),
        "benchmarks": ", ".join(dict.fromkeys(group.case.benchmark for group in groups)),
    }
    if record:
        entries["date"] = time.strftime("%Y-%m-%d", time.gmtime(record.started)) if record.started else ""
        for name, value in record.provenance.items():
            pairs = isinstance(value, dict) and ", ".join(
                f"{key} {version}" for key, version in value.items()
            )
            entries[name] = pairs or ("" if value in (None, {}) else str(value))
    rows = [[Cell(name), Cell(value)] for name, value in entries.items() if value]
    return Table(f"{'Sweep' if sweep.named else 'File'} {sweep.name}", ["Fact", "Value"], rows, 2)
