"""Where ROCm's device libraries and a linker are."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from kernelfold.runtime import versions

_REMEDY = "set ROCM_PATH to a ROCm installation, or run setup/install-rocm.sh"


class Tools(NamedTuple):
    #: The folder of ocml.bc.
    bitcode: Path | None
    linker: Path | None

    @property
    def missing(self) -> str | None:
        names = [
            name for name, path in zip(("ROCm's device libraries", "ld.lld"), self, strict=True) if not path
        ]
        return f"{' and '.join(names)} not found; {_REMEDY}" if names else None

    def stamp(self) -> list[tuple[str, int, int]]:
        """Changes when either is replaced."""
        files = [path for path in (self.bitcode and self.bitcode / "ocml.bc", self.linker) if path]
        return versions.of_files(files)


def find() -> Tools:
    """ROCM_PATH comes first, then setup/install-rocm.sh's folder, then the system's."""
    env = os.environ
    tools = env.get("KERNELFOLD_TOOLS") or os.path.expanduser("~/.local/share/kernelfold")
    named = (
        env.get("ROCM_PATH"),
        env.get("ROCM_HOME"),
        f"{tools}/rocm",
        "/opt/rocm",
        env.get("CONDA_PREFIX"),
    )
    roots = [Path(root) for root in named if root]
    folders = [root / part / "amdgcn/bitcode" for root in roots for part in (".", "lib", "lib/llvm")]
    if env.get("HIP_DEVICE_LIB_PATH"):
        folders.insert(0, Path(env["HIP_DEVICE_LIB_PATH"]))
    programs = [str(root / part) for root in roots for part in ("llvm/bin", "lib/llvm/bin", "bin")]
    linker = shutil.which("ld.lld", path=os.pathsep.join([*programs, env.get("PATH", os.defpath)]))
    bitcode = next((folder for folder in folders if os.path.isfile(folder / "ocml.bc")), None)
    return Tools(bitcode, Path(linker) if linker else None)
