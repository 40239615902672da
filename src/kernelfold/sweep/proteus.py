"""What the driver knows of Proteus's runtime, across its releases: its statistics and its cache files."""

import os
import re
from pathlib import Path

from kernelfold.protocol.report import Specialization
from kernelfold.sweep.launcher import Outcome

STATISTICS = r"HashValue (\d+) NumExecs (\d+) NumHits (\d+)"
TRACE_OUTPUT = "PROTEUS_TRACE_OUTPUT"
_STATISTICS_TOKEN = "cache-stats"
#: Releases that print the statistics unasked abort on the token: they want a number, or know other tokens.
_REFUSAL = re.compile(rf"\bstoi\b|Unknown {TRACE_OUTPUT} token")
#: Later releases put the process's rank in front. kernelfold's own runtime writes the plain form.
_CACHE_FILE = re.compile(r"(?:.+-)?cache-jit-.+?(\.\w+)")
OBJECTS, BITCODE = (".o", ".so"), (".bc",)


def asking_for_statistics(env: dict[str, str]) -> dict[str, str]:
    """Return the variable that adds the statistics to what `env` traces already."""
    tokens = list(filter(None, env.get(TRACE_OUTPUT, "").split(";")))
    if any(token.isdigit() for token in tokens):
        return {}
    return {TRACE_OUTPUT: ";".join(dict.fromkeys([*tokens, _STATISTICS_TOKEN]))}


def refused_the_request(outcome: Outcome) -> bool:
    return bool(outcome.returncode and _REFUSAL.search(outcome.stderr + outcome.stdout))


def specializations(outcome: Outcome) -> list[Specialization]:
    """Return what the statistics say, if they were among the patterns sought in the output."""
    lines = (re.fullmatch(STATISTICS, line) for line in outcome.matches.get(STATISTICS, []))
    return [Specialization(hash=line[1], execs=int(line[2]), hits=int(line[3])) for line in lines if line]


def cached_bytes(cache: Path, suffixes: tuple[str, ...]) -> int:
    names = os.listdir(cache) if cache.is_dir() else []
    ours = [name for name in names if (found := _CACHE_FILE.fullmatch(name)) and found[1] in suffixes]
    return sum(os.path.getsize(cache / name) for name in ours)
