import os

from kernelfold.layout import with_package_path

# The programs that tests start have to find this checkout too, which need not be installed.
os.environ.update(with_package_path(dict(os.environ)))


def pytest_sessionstart():
    """What the tests read must not depend on the terminal. By now pytest has chosen its own colours."""
    for name in ("COLUMNS", "LINES", "FORCE_COLOR", "NO_COLOR", "PY_COLORS", "TTY_COMPATIBLE"):
        os.environ.pop(name, None)
