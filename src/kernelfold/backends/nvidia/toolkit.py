"""NVIDIA's compiler libraries and disassembler. A run that compiles nothing does not import this."""

import contextlib
import functools
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from cuda import pathfinder
from cuda.bindings import nvjitlink, nvvm

from kernelfold import extras
from kernelfold.backends.nvidia import installation
from kernelfold.errors import KernelfoldError, UsageError
from kernelfold.processes.tools import run_tool


class Input(NamedTuple):
    name: str
    #: A member of nvJitLink's `InputType`.
    kind: str
    data: bytes


#: numba-cuda needs nvJitLink 12.3 too. A new major release changes the libraries' interfaces.
OLDEST_CUDA, NEWEST_MAJOR = (12, 3), 13

#: Some releases take no other spelling of the data layout, which is Numba's.
_EMPTY_KERNEL = """
target datalayout = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-\
f64:64:64-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
target triple = "nvptx64-nvidia-cuda"
define void @empty() { ret void }
!nvvm.annotations = !{!0}
!0 = !{void ()* @empty, !"kernel", i32 1}
!nvvmir.version = !{!1}
!1 = !{i32 2, i32 0}
"""


def _found(what: str, find: Callable[[str], Any], name: str) -> Any:
    try:
        return find(name)
    except (RuntimeError, OSError):
        raise extras.missing_from_cuda(what) from None


@functools.cache
def load() -> dict[str, str]:
    """Load the libraries that every compilation needs, and give the path of each."""
    installation.name_the_toolkit()
    _libdevice()
    return {
        what: _found(what, pathfinder.load_nvidia_dynamic_lib, name).abs_path
        for what, name in (("libNVVM", "nvvm"), ("nvJitLink", "nvJitLink"))
    }


@functools.cache
def _libdevice() -> bytes:
    return Path(_found("libdevice", pathfinder.find_bitcode_lib, "device")).read_bytes()


def device_runtime() -> Input:
    """Return libcudadevrt, which has the barrier of a cooperative grid."""
    path = Path(_found("libcudadevrt.a", pathfinder.find_static_lib, "cudadevrt"))
    return Input(path.name, "LIBRARY", path.read_bytes())


@functools.cache
def require_supported() -> dict[str, tuple[int, ...]]:
    """Return each library's release, or refuse those that are out of range or do not suit each other."""
    paths = load()
    releases = {"libNVVM": _nvvm_release(), "nvJitLink": _nvjitlink_release()}
    for what, release in releases.items():
        if not OLDEST_CUDA <= release < (NEWEST_MAJOR + 1,):
            whose = f"CUDA {_dotted(release[:2])}'s" if release else "an older release's"
            raise KernelfoldError(
                f"kernelfold needs CUDA {_dotted(OLDEST_CUDA)} to {NEWEST_MAJOR}.x, but {paths[what]} is "
                f"{whose}; install a release in that range"
            )
    compiler, linker = (release[:2] for release in releases.values())
    if linker < compiler:
        raise KernelfoldError(
            f"nvJitLink {_dotted(linker)} ({paths['nvJitLink']}) cannot read the output of libNVVM "
            f"{_dotted(compiler)} ({paths['libNVVM']}); install both from one release of CUDA"
        )
    return releases


def _nvvm_release() -> tuple[int, ...]:
    """libNVVM's own version is that of its interface. Its release stands only at the head of its output."""
    if nvvm.ir_version() < (2, 0):
        return ()
    found = re.search(r"release [\d.]+, V(\d+)\.(\d+)\.(\d+)", _text(translate([_EMPTY_KERNEL], [])))
    return tuple(map(int, found.groups())) if found else ()


def _nvjitlink_release() -> tuple[int, ...]:
    try:
        return nvjitlink.version()
    except RuntimeError:  # The function came with 12.3.
        return ()


def _dotted(release: tuple[int, ...]) -> str:
    return ".".join(map(str, release))


def try_out(arch: str) -> dict[str, str]:
    """Compile an empty kernel, which fails if the libraries do not know the card, and name them."""
    releases = require_supported()
    ptx = translate([_EMPTY_KERNEL], [f"-arch=compute_{arch}"])
    link([Input("empty", "PTX", ptx)], [f"-arch=sm_{arch}"])
    return {what: f"{_dotted(releases[what])} ({path})" for what, path in load().items()}


@functools.cache
def debug_options() -> list[str]:
    """Newer versions of libNVVM have an option for Numba's debug information."""
    both = ["-g", "-numba-debug"]
    try:
        translate([_EMPTY_KERNEL], both)
    except UsageError:
        return ["-g"]
    return both


def _fetch(size: Callable[[int], int], read: Callable[[int, Any], None], handle: int) -> bytes:
    buffer = bytearray(size(handle))
    if buffer:
        read(handle, buffer)
    return bytes(buffer)


def _text(data: bytes) -> str:
    return data.decode(errors="replace").strip("\0").strip()


@contextlib.contextmanager
def _program(modules: list[str]) -> Iterator[int]:
    load()
    program = nvvm.create_program()
    try:
        for module in modules:
            data = module.encode()
            nvvm.add_module_to_program(program, data, len(data), "")
        yield program
    except nvvm.nvvmError as error:
        log = _text(_fetch(nvvm.get_program_log_size, nvvm.get_program_log, program))
        kind = UsageError if error.status == nvvm.Result.ERROR_INVALID_OPTION else KernelfoldError
        raise kind(f"libNVVM {'.'.join(map(str, nvvm.version()))}: {log or error}") from None
    finally:
        nvvm.destroy_program(program)


def verify(modules: list[str], options: list[str]) -> None:
    with _program(modules) as program:
        nvvm.verify_program(program, len(options), options)


def translate(modules: list[str], options: list[str]) -> bytes:
    """Return PTX, or with -gen-lto the input of link-time optimisation."""
    with _program(modules) as program:
        nvvm.lazy_add_module_to_program(program, _libdevice(), len(_libdevice()), "")
        nvvm.compile_program(program, len(options), options)
        return _fetch(nvvm.get_compiled_result_size, nvvm.get_compiled_result, program)


def link(inputs: list[Input], options: list[str]) -> tuple[bytes, str]:
    """Return a cubin, or PTX with -ptx, and what the assembler said of it."""
    load()
    # With a driver installed, nvJitLink keeps results on disk, and a cold compilation would not be cold.
    if nvjitlink.version() >= (12, 5):
        options = [*options, "-no-cache"]
    try:
        linker = nvjitlink.create(len(options), options)
    except nvjitlink.nvJitLinkError as error:
        raise UsageError(f"nvJitLink does not take {' '.join(options)}: {error}") from None
    try:
        for name, kind, data in inputs:
            nvjitlink.add_data(linker, getattr(nvjitlink.InputType, kind), data, len(data), name)
        nvjitlink.complete(linker)
        if "-ptx" in options:
            output = _fetch(nvjitlink.get_linked_ptx_size, nvjitlink.get_linked_ptx, linker)
        else:
            output = _fetch(nvjitlink.get_linked_cubin_size, nvjitlink.get_linked_cubin, linker)
        return output, _text(_fetch(nvjitlink.get_info_log_size, nvjitlink.get_info_log, linker))
    except nvjitlink.nvJitLinkError as error:
        log = _text(_fetch(nvjitlink.get_error_log_size, nvjitlink.get_error_log, linker))
        raise KernelfoldError(f"nvJitLink: {log or error}") from None
    finally:
        nvjitlink.destroy(linker)


def utility(name: str) -> str:
    """Return the path of a program such as nvdisasm."""
    path = pathfinder.find_nvidia_binary_utility(name)
    if path is None:
        raise extras.missing_from_cuda(name)
    return path


def disassemble(cubin: bytes) -> str:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        done = run_tool([utility("nvdisasm"), "--print-code", file.name])
    if done.returncode:
        raise KernelfoldError(f"nvdisasm: {done.stderr.strip()}")
    return done.stdout
