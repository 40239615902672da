"""Running a program on the CPU, and compiling each of its launches for other targets too.

    python -m kernelfold.runtime.hooks.inspector REQUEST PROGRAM ARGUMENTS

REQUEST is JSON: `targets`, `kernels` (none means all), `show`, and `output`, which gets a line of JSON for
each specialisation and target. PROGRAM may be `-m MODULE`.
"""

import json
import sys
from collections.abc import Hashable
from typing import Any

from kernelfold import backends
from kernelfold.backends.base import Launch
from kernelfold.compiler.roles import Compiler, Frontend, Signature, Target
from kernelfold.compiler.store import Artifact
from kernelfold.errors import KernelfoldError
from kernelfold.protocol.script import Script
from kernelfold.runtime import session
from kernelfold.runtime.argument_types import Arguments
from kernelfold.runtime.hooks.observing import observing
from kernelfold.runtime.policy import FoldingPolicy, Version
from kernelfold.runtime.run_script import run_script


class Inspector:
    """Asks `jit` mode's policy what it would compile for each target, and describes that."""

    def __init__(self, targets: list[Target], kernels: list[str], show: str | None, output: str) -> None:
        self._compilers = [backends.compiler_for(target) for target in targets]
        self._kernels, self._show, self._output = kernels, show, output
        self._policies: dict[tuple[Frontend, Signature, Compiler], FoldingPolicy] = {}
        self._descriptions: dict[Hashable, dict[str, object]] = {}
        self._seen: set[tuple[FoldingPolicy, Version]] = set()

    def __call__(
        self, frontend: Frontend, signature: Signature, launch: Launch, arguments: Arguments
    ) -> None:
        if self._kernels and frontend.spec.name not in self._kernels:
            return
        for compiler in self._compilers:
            entry: dict[str, object] = {
                "kernel": frontend.spec.name,
                "target": compiler.target,
                "grid": launch.grid,
                "block": launch.block,
                "folded": {},
            }
            try:
                key = (frontend, signature, compiler)
                if key not in self._policies:
                    self._policies[key] = FoldingPolicy(*key, session.current())
                policy = self._policies[key]
                version = policy.choose(launch, arguments)
                is_past_limit = frontend.spec.folds_anything and not version.is_specialized
                if is_past_limit or (policy, version) in self._seen:
                    continue
                self._seen.add((policy, version))
                entry["folded"] = policy.describe(version, arguments)
                if compiler.target.machine == "nvidia":
                    entry |= self._stock(*key)
                entry |= {
                    "generic": self._describe(policy, Version(version.launch_class), arguments),
                    "specialised": self._describe(policy, version, arguments),
                }
            except KernelfoldError as error:
                is_refusal = isinstance(error, NotImplementedError)
                entry |= {"error": str(error), "exit_code": 0 if is_refusal else error.exit_code}
            with open(self._output, "a") as file:
                print(json.dumps(entry), file=file)

    def _stock(self, frontend: Frontend, signature: Signature, compiler: Compiler) -> dict[str, object]:
        from kernelfold.backends.nvidia import toolkit

        if (frontend, signature, compiler) not in self._descriptions:
            toolkit.require_supported()
            found: dict[str, object]
            try:
                symbol, cubin = frontend.stock_cubin(signature, compiler.target)
                found = {"stock": compiler.metrics(Artifact(cubin, {}), symbol)}
            except Exception as error:  # Numba's errors share no class.
                found = {"stock_error": str(error).strip().partition("\n")[0]}
            self._descriptions[frontend, signature, compiler] = found
        return self._descriptions[frontend, signature, compiler]

    def _describe(self, policy: FoldingPolicy, version: Version, arguments: Arguments) -> dict[str, object]:
        if (policy, version) not in self._descriptions:
            pipeline, binary = policy.pipeline, policy.build(version, arguments)
            found: dict[str, object] = {**pipeline.compiler.metrics(binary.code, binary.symbol)}
            metadata = binary.code.metadata
            found |= {name: metadata[name] for name in ("path", "why", "unlinked") if metadata.get(name)}
            if self._show:
                write = pipeline.compiler.ptx if self._show == "ptx" else pipeline.compiler.listing
                # The key is left out of the name, so that two listings differ only where the code does.
                symbol = binary.symbol.removesuffix(f"__{binary.key}")
                found["code"] = write(*pipeline.inputs(version.launch_class, version.folding), symbol)
            self._descriptions[policy, version] = found
        return self._descriptions[policy, version]


def main(request: dict[str, Any], command: list[str]) -> None:
    targets = [Target(*target) for target in request["targets"]]
    inspector = Inspector(targets, request["kernels"], request["show"], request["output"])
    session.current().hooks.append(observing(inspector))
    run_script(Script.after_python(command))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), sys.argv[2:])
