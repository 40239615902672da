import functools
import shutil

import pytest
from gpu import stand_in

from kernelfold.backends.amd import rocm
from kernelfold.compiler import versions


@pytest.fixture(scope="session")
def stand_in_environment(tmp_path_factory):
    """A function from a machine to the environment of a process that is to find its stand-in driver."""

    @functools.cache
    def environment(machine):
        if not shutil.which("cc"):
            pytest.skip("a stand-in driver needs a C compiler")
        if machine == "amd" and (rocm.find().missing or not versions.installed("rocm_bindings_hip")):
            pytest.skip("needs the amd extra and setup/install-rocm.sh")
        return stand_in.build(machine, tmp_path_factory.mktemp(machine))

    return environment
