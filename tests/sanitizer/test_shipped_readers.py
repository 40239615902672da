import pytest

from kernelfold.compiler import versions
from kernelfold.sanitizer.checker import native


@pytest.mark.parametrize("reader", [native.CHECKER, native.COUNTER], ids=lambda reader: reader.file)
def test_the_shipped_ir_is_of_todays_source(reader):
    first_line = (versions.PACKAGE / reader.file).read_text().partition("\n")[0]
    assert first_line == reader.heading, "run setup/compile_readers.py"
