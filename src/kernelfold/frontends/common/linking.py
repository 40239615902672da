"""The files that a kernel links, and the compiling of those that are CUDA C++."""

import functools
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from kernelfold import extras
from kernelfold.compiler.roles import Target
from kernelfold.compiler.unit import LinkedCode
from kernelfold.errors import KernelfoldError, UnsupportedError
from kernelfold.frontends.common.compilation import capability
from kernelfold.frontends.common.package import Package

_HEADERS = (b"cuda_fp16.h", b"cuda_bf16.h", b"cuda_fp8.h")


def folder_of(package: Package) -> Path:
    return Path(package.api.__file__).parent


def links(package: Package, files: Iterable[Any], target: Target, lto: bool) -> list[LinkedCode]:
    found = sorted((_read(package, each) for each in files), key=lambda link: (link.name, link.data))
    return (
        [_for_nvidia(package, link, target, lto) for link in found] if target.machine == "nvidia" else found
    )


def _read(package: Package, path_or_code: Any) -> LinkedCode:
    code = package.LinkableCode.from_path_or_obj(path_or_code)
    data = code.data if isinstance(code.data, bytes) else code.data.encode()
    wraps_header = any(header in data for header in _HEADERS) and b'extern "C" __device__ int' in data
    is_shim = wraps_header or Path(str(path_or_code)).parent == folder_of(package)
    if not is_shim and (code.setup_callback or code.teardown_callback):
        raise UnsupportedError(f"{code.name}: linked code with a setup or teardown callback is not supported")
    kind = getattr(code.kind, "name", code.kind)
    return LinkedCode(os.path.basename(code.name), kind, data.decode("latin-1"), is_shim)


def _for_nvidia(package: Package, link: LinkedCode, target: Target, lto: bool) -> LinkedCode:
    """Compile CUDA C++, which needs Numba's headers and options. The other back ends read its source."""
    if link.kind != "cu":
        return link
    major, minor = capability(target)
    # The user's file may include one that has changed since.
    compile_cpp = _compile_cpp if link.is_shim else _compile_cpp.__wrapped__
    code = compile_cpp(
        package.nvrtc, link.data.encode("latin-1"), link.name, (major, minor, "a" if major >= 9 else ""), lto
    )
    return link._replace(kind="NVVM" if lto else "PTX", data=code.decode("latin-1"))


@functools.cache
def _compile_cpp(nvrtc: Any, source: bytes, name: str, capability: tuple[int, int, str], lto: bool) -> bytes:
    """Return LTO-IR or PTX."""
    from cuda.pathfinder import DynamicLibNotFoundError

    # cuda.core asks the driver whether it could load the PTX. There may be none, and it never gets the PTX.
    core = sys.modules[nvrtc.Program.__module__]
    usual, core.driver_version = vars(core).get("driver_version"), lambda: (99, 0, 0)  # type: ignore[attr-defined]
    try:
        return bytes(nvrtc.compile(source, name, capability, ltoir=lto)[0].code)
    except DynamicLibNotFoundError:
        raise extras.missing_from_cuda("NVRTC") from None
    except Exception as error:
        log = str(error).replace("\0", "").strip()
        raise KernelfoldError(f"NVRTC cannot compile {name}: {log}") from None
    finally:
        core.driver_version = usual  # type: ignore[attr-defined]
