"""Everything that is known about one run."""

import json
from dataclasses import dataclass, field, fields
from typing import Any

from kernelfold.errors import UsageError
from kernelfold.files import parse_json
from kernelfold.protocol.pairing import Series
from kernelfold.protocol.report import Check, KernelTotals, SampleSet, Specialization
from kernelfold.results.model import Case, SweepId, Variant
from kernelfold.text import natural

FORMAT = 1
STATUSES = ("ok", "failed", "timeout", "wrong", "skipped")
FAILURES = ("wrong", "failed", "timeout")

#: A row maps each column to its value. None is an empty cell.
CsvRow = dict[str, Any]


@dataclass
class Record:
    """One process, as the driver saved it, or as far as a row of a CSV file tells.

    Times are seconds. None stands for "not known", as every time of a run that is not ok is.
    """

    sweep: str
    #: Names the run within its sweep. A resumed sweep gives the same run the same id.
    id: str
    benchmark: str
    input: str
    mode: str
    machine: str
    profmode: str = "direct"
    #: None if a CSV file does not say.
    repeat: int | None = 0
    #: False for the one untimed run that checks a variant's output.
    timed: bool = True
    #: The four switches, by their CSV column.
    switches: dict[str, bool] = field(default_factory=dict)
    #: The other variables that the plan set.
    settings: dict[str, str] = field(default_factory=dict)
    suffix: str = ""
    #: The author of the plan gets these back. One may be the name of a tuning variant.
    labels: dict[str, str] = field(default_factory=dict)

    status: str = "ok"
    reason: str = ""
    #: The output was checked against "reference", "aot" or "pattern", or if this is "" against nothing.
    verified: str = ""
    notes: list[str] = field(default_factory=list)
    device: str = ""
    threads: int | None = None

    ctime: float | None = None
    exe_size: int | None = None
    exe_time: float | None = None
    kernel_time: float | None = None
    jit_time: float | None = None
    launches: int | None = None
    kernels: dict[str, KernelTotals] = field(default_factory=dict)
    specializations: list[Specialization] = field(default_factory=list)
    cache_size_obj: int | None = None
    cache_size_bc: int | None = None
    checks: dict[str, Check] = field(default_factory=dict)
    #: Library baselines are sampled in the untimed run.
    samples: dict[str, SampleSet] = field(default_factory=dict)
    #: The value that each `kf.parameter` took.
    parameters: dict[str, int] = field(default_factory=dict)
    #: The profiler's rows, one for each launch.
    profile: list[CsvRow] = field(default_factory=list)

    command: list[str] = field(default_factory=list)
    #: The variables that the driver set, not the whole environment.
    env: dict[str, str] = field(default_factory=dict)
    returncode: int | None = None
    #: The start and end of the output are kept. More is kept of a run that is not ok.
    stdout: str = ""
    stderr: str = ""
    #: In seconds since the epoch.
    started: float = 0.0
    #: The keys are "host", "platform", "cpu", "cores", "python", "versions" (by package), "commit", "dirty",
    #: "architecture" (a digest) and "seat" (the device's number under --devices). A row that names no sweep
    #: has only "file_time", which is when its file was last changed.
    provenance: dict[str, Any] = field(default_factory=dict)

    #: The settings of the baselines that the run is compared with. The first release named none.
    baselines: list[dict[str, str]] | None = None
    #: This tool timed the launches.
    profiler: str = ""
    #: How the output was compared with the baseline's, or why it could not be.
    compared: str = ""
    #: At these places a script copies back what even its generic code does not repeat.
    unrepeatable: list[str] = field(default_factory=list)
    #: The input's arguments, as a shell would take them.
    arguments: str = ""
    #: Other processes took this share of the cores while it ran.
    other_load: float | None = None

    #: A paired process is not timed. This says what its code took turns with: "aot" or "revision".
    paired_against: str = ""
    pairs: list[Series] = field(default_factory=list)
    #: Whether the number of paired processes depended on their results.
    is_sequential: bool = False

    #: Only `auto` mode has these two: compiling that no launch waited for, and folded code's kernel time.
    background_time: float | None = None
    folded_time: float | None = None
    #: If the program has run under the sanitiser, this says what that "found" or "could not" do.
    sanitized: str = ""
    #: In the untimed runs of tuning and of the gate, this stands for all launches and their input.
    launch_digest: int | None = None
    #: The first difference at an `unrepeatable` place.
    own_difference: str = ""
    #: The JSON of a profile, from an untimed run of the same program.
    counts: dict[str, Any] = field(default_factory=dict)
    #: The notes that the program made itself, with `kf.note`.
    remarks: list[str] = field(default_factory=list)
    #: Where the TOML file has this case, as in "benchmark.toml #3.2". Rows are shown in this order.
    listing: str = ""

    @property
    def warnings(self) -> list[str]:
        return [note for note in self.notes if note not in self.remarks]

    @property
    def case(self) -> Case:
        return Case(
            self.machine, self.device, self.benchmark, self.input, tuple(sorted(self.settings.items()))
        )

    @property
    def variant(self) -> Variant:
        return Variant.of(self.mode, self.switches, self.suffix)

    @property
    def sweep_id(self) -> SweepId:
        if "file_time" in self.provenance:
            return SweepId(False, natural(str(self.provenance["file_time"])), self.sweep)
        # The random digits that end the name would otherwise count as part of its milliseconds.
        return SweepId(True, natural(self.sweep[: len("sYYYYMMDD-HHMMSS-mmm")]), self.sweep)

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **vars(self)}, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str | bytes, source: object = "record") -> "Record":
        """Raise ValueError if the text is damaged, and UsageError if a later release wrote it."""
        data = parse_json(text)
        if not isinstance(data, dict) or not isinstance(data.get("format"), int):
            raise ValueError("not a record")
        if data["format"] > FORMAT:
            raise UsageError(
                f"{source}: record format {data['format']} is newer than this release's ({FORMAT}); "
                "upgrade kernelfold"
            )
        for key in data.keys() - _FIELDS:
            del data[key]
        try:
            return cls(**data)
        except TypeError as error:
            raise ValueError("not a whole record") from error


_FIELDS = frozenset(attribute.name for attribute in fields(Record))
