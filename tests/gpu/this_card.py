"""The GPU that `pytest -m gpu` tests: the one named by KERNELFOLD_MACHINE, else the one that works."""

import os

import pytest

from kernelfold.backends import detect

_named = os.environ.get("KERNELFOLD_MACHINE")
MACHINE, _notices = (_named, []) if _named else detect.choose()
needs_gpu = [
    pytest.mark.gpu,
    pytest.mark.skipif(MACHINE == "cpu", reason="; ".join(_notices) or "there is no GPU"),
]
