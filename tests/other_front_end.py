"""Moving a program from numba-cuda to numba-cuda-mlir, as its user would."""

import re
from pathlib import Path


def with_mlir_imports(source):
    """Each line stays where it was."""
    source = re.sub(
        r"(?m)^from numba import cuda, (.*)",
        r"from numba import cuda; from numba_cuda_mlir.types import \1",
        source,
    )
    return source.replace("from numba import cuda", "from numba_cuda_mlir import cuda")


def for_mlir(script, folder):
    """Write a copy of the script into the folder, and return its path."""
    copy = Path(folder, Path(script).name)
    copy.write_text(with_mlir_imports(Path(script).read_text()))
    return copy
