import pytest

from kernelfold.compiler import versions


@pytest.mark.parametrize("part", ["moved.py", "backends/moved", "__pycache__"])
def test_a_key_cannot_cover_code_that_is_not_there(part):
    with pytest.raises(FileNotFoundError, match=part):
        versions.own_code("frontends", part)
