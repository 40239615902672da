"""Python runs this as it starts, in each child of `kernelfold exec` or `pytest --kernelfold`.

It does nothing more until the child imports `numba.cuda` or `numba_cuda_mlir.cuda`. It then treats
both as its parent did.
"""

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any


class _Watcher:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in ("numba.cuda", "numba_cuda_mlir.cuda"):
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        # The child may be another environment's Python, or use kernelfold by itself.
        if (
            not spec
            or "kernelfold.runtime.session" in sys.modules
            or not importlib.util.find_spec("kernelfold")
        ):
            return spec
        usual = spec.loader.exec_module

        def exec_module(module: Any) -> None:
            usual(module)
            vars(sys.modules[name.partition(".")[0]])["cuda"] = module
            from kernelfold.compat import takeover

            takeover.install_as_inherited()

        spec.loader.exec_module = exec_module
        return spec


def _run_the_hidden_one() -> None:
    """The system or the user may have a module of this name too."""
    later = sys.path[sys.path.index(os.path.dirname(__file__)) + 1 :]
    spec = importlib.machinery.PathFinder.find_spec(__name__, later)
    if spec and spec.loader:
        sys.modules[__name__] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


def _inherit_stand_ins() -> None:
    """The child may import CuPy or PyTorch before any front end, or with none."""
    if os.environ.get("KERNELFOLD_STAND_INS") and importlib.util.find_spec("kernelfold"):  # noqa: TID251
        from kernelfold import stand_ins

        stand_ins.install_as_inherited()


sys.meta_path.insert(0, _Watcher())
_inherit_stand_ins()
_run_the_hidden_one()
