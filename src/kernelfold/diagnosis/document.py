"""A profile as JSON."""

from typing import Any

from kernelfold.diagnosis.findings.finding import Finding
from kernelfold.diagnosis.model import MEASURES, Kernel, Profile
from kernelfold.protocol.stand_ins import as_members
from kernelfold.warps.layout import Place

FORMAT = 1


def as_json(profile: Profile, findings: list[Finding], has_source: bool = False) -> dict[str, Any]:
    """With its source, a line can be found again in another revision."""
    return {
        "format": FORMAT,
        "arch": profile.arch,
        "seconds": profile.seconds,
        **as_members(profile.stand_ins),
        "copies": [
            {
                "file": place.file,
                "line": place.line,
                "direction": place.direction,
                "count": copies.count,
                "bytes": copies.bytes,
                "implicit": bool(place.kernel),
            }
            | ({"source": profile.source(Place(*place[:2])).strip()} if has_source else {})
            for place, copies in profile.copies.items()
        ],
        "kernels": [_kernel(profile, kernel, has_source) for kernel in profile.kernels],
        "findings": [
            {"kind": each.kind, "kernel": each.kernel, **each.place._asdict(), "message": each.message}
            for each in findings
        ],
    }


def _kernel(profile: Profile, kernel: Kernel, has_source: bool) -> dict[str, Any]:
    return {
        "name": kernel.name,
        "launches": kernel.launches,
        "seconds": kernel.seconds,
        "sampled": kernel.is_sampled,
        **{name: getattr(kernel.resources, name, None) for name in ("registers", "spill_bytes", "occupancy")},
        "lines": [
            place._asdict()
            | {name: counts[name] for name in MEASURES}
            | ({"source": profile.source(place).strip()} if has_source else {})
            for place, counts in kernel.lines.items()
        ],
    }
