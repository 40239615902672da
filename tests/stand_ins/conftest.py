import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def python(tmp_path, shared_cache):
    """A function that runs Python in a folder which has these scripts."""

    def run(*words, env=None, **scripts):
        for name, text in scripts.items():
            (tmp_path / f"{name}.py").write_text(textwrap.dedent(text))
        usual = os.environ | {"KERNELFOLD_MACHINE": "cpu", "XDG_CACHE_HOME": str(shared_cache)}
        command = [sys.executable, *map(str, words)]
        return subprocess.run(
            command, cwd=tmp_path, env=usual | (env or {}), capture_output=True, text=True, timeout=900
        )

    return run
