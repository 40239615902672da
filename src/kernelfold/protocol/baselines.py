"""Which baselines a run is compared with. The planner decides that, and the analysis does for older rows."""

from collections.abc import Iterable, Mapping


def settings_agree(one: Mapping[str, str], other: Mapping[str, str]) -> bool:
    """Whether every variable that both set has the same value in both."""
    return all(other.get(name, value) == value for name, value in one.items())


def closest_baselines(
    settings: Mapping[str, str], offered: Iterable[Mapping[str, str]]
) -> list[dict[str, str]]:
    """Return the settings, among those of a sweep's baselines, that a run with `settings` is compared with.

    A variable may be set in one mode only. If the baseline alone has one, each of its values counts.
    """

    def closeness(other: Mapping[str, str]) -> tuple[bool, int]:
        return other == settings, len(other.keys() & settings.keys())

    agreeing = [dict(other) for other in offered if settings_agree(other, settings)]
    closest = max(map(closeness, agreeing), default=None)
    return [other for other in agreeing if closeness(other) == closest]
