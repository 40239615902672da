"""Puts the benchmark suite into the wheel, so that an installed `kernelfold` can run it from any folder."""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BundleSuite(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # An editable install finds the suite in the checkout, and a copy would only go stale.
        if version != "editable":
            # `kernelfold doctor` names these as remedies.
            installers = ["setup/install-nsight.sh", "setup/install-rocm.sh"]
            for name in ("benchmarks", "presets", "benchmark.toml", *installers):
                build_data["force_include"][name] = f"kernelfold/_suite/{name}"
