"""What Linux says of the host's processor."""

import functools
import platform


@functools.cache
def cpu_fields() -> dict[str, str]:
    """Return the fields of /proc/cpuinfo for the first processor."""
    fields = {}
    with open("/proc/cpuinfo") as file:
        for line in iter(file.readline, ""):
            if not line.strip():
                break
            key, _, value = line.partition(":")
            fields[key.strip()] = value.strip()
    return fields


def name() -> str:
    return cpu_fields().get("model name") or platform.machine()


def features() -> set[str]:
    fields = cpu_fields()
    return set(fields.get("flags", fields.get("Features", "")).split())
