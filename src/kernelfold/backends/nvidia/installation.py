"""Where NVIDIA's compiler libraries come from: wheels, conda or a toolkit. Nothing here loads one."""

import os
import shutil
import sys
from pathlib import Path

from kernelfold import environment
from kernelfold.compiler import versions

SYSTEM_TOOLKIT = "/usr/local/cuda"

#: The wheels that can supply a part, and its files where they come from elsewhere.
_PARTS = {
    ("nvidia_nvvm", "nvidia_cuda_nvcc_cu12"): ("libnvvm.so.4", "libdevice.10.bc"),
    ("nvidia_nvjitlink",): ("libnvJitLink.so.12", "libnvJitLink.so.13"),
    ("nvidia_cuda_nvrtc",): ("libnvrtc.so.12", "libnvrtc.so.13"),
}
_FOLDERS = ("nvvm/lib64", "nvvm/libdevice", "lib64", "lib")


def toolkit() -> Path | None:
    """Return the toolkit that the user named, else nvcc's or the system's, whichever first has libdevice."""
    if named := environment.toolkits().cuda:
        return Path(named)
    nvcc = shutil.which("nvcc")
    roots = [Path(nvcc).resolve().parents[1]] if nvcc else []
    return next((root for root in (*roots, Path(SYSTEM_TOOLKIT)) if (root / "nvvm/libdevice").is_dir()), None)


def name_the_toolkit() -> None:
    """Set CUDA_HOME if the wheels lack a part, since NVIDIA's pathfinder finds libdevice by nothing else."""
    if has_wheels() or environment.toolkits().cuda:
        return
    if root := toolkit():
        environment.export("CUDA_HOME", str(root))
        # Since 1.5 pathfinder remembers the variable from its first call, which may have been CuPy's.
        remembered = getattr(sys.modules.get("cuda.pathfinder"), "get_cuda_path_or_home", None)
        if remembered:
            remembered.cache_clear()


def stamp() -> list[object]:
    """Return a value that changes when any library that could be loaded is replaced."""
    names = _files_not_in_wheels()
    roots = [environment.toolkits().conda, toolkit(), SYSTEM_TOOLKIT] if names else []
    folders = [Path(root, folder) for root in roots if root for folder in _FOLDERS]
    folders += map(Path, environment.search_path("LD_LIBRARY_PATH"))
    folders.append(Path(f"/usr/lib/{os.uname().machine}-linux-gnu"))
    files = [
        (folder / name).resolve() for name in names for folder in folders if os.path.isfile(folder / name)
    ]
    wheels = versions.installed("nvidia_nvvm", "nvidia_nvjitlink", "nvidia_cuda", "cuda_", "numba")
    return [wheels, versions.of_files(dict.fromkeys(files))]


def has_wheels() -> bool:
    return not _files_not_in_wheels()


def _files_not_in_wheels() -> list[str]:
    return [name for wheels, names in _PARTS.items() if not versions.installed(*wheels) for name in names]
