"""What a program has taken from a package before kernelfold took that over."""

import gc
import sys

from kernelfold.compat import packages
from kernelfold.runtime import kernel
from kernelfold.user_code import is_library, is_users, names_of


def stock_kernels() -> list[str]:
    """Return the names of the user's kernels that a stock `cuda.jit` has made."""
    # The front end has dispatchers of its own, for our functions.
    ours = {each._spec.function for each in kernel.defined}
    kinds = tuple(each.Dispatcher for each in packages.taken)
    dispatchers = (each for each in gc.get_objects() if type(each) in kinds)
    functions = (each.py_func for each in dispatchers if not each.targetoptions.get("device"))
    return sorted({names_of(each)[1] for each in functions if is_users(each) and each not in ours})


def rebind_imports() -> None:
    """Give our functions to the modules that have said `from numba.cuda import jit`, or the like."""
    replaced = {id(each.stock_jit): each.cuda.jit for each in packages.taken}
    replaced |= {id(each.stock_as_cuda_array): each.api.as_cuda_array for each in packages.taken}
    for name, module in list(sys.modules.items()):
        if not is_library(name):
            scope = getattr(module, "__dict__", {})
            for key in [key for key, value in scope.items() if id(value) in replaced]:
                scope[key] = replaced[id(scope[key])]
