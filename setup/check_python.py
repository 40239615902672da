"""Exit with one sentence unless pyproject.toml supports this Python, which may be of any age."""

import os
import re
import sys

with open(os.path.join(os.path.dirname(os.path.abspath(__file__)), "..", "pyproject.toml")) as file:
    oldest, beyond = map(int, re.search(r'requires-python = ">=3\.(\d+),<3\.(\d+)"', file.read()).groups())

if not (3, oldest) <= sys.version_info[:2] < (3, beyond):
    sentence = (
        "kernelfold needs Python 3.{oldest} to 3.{newest}, and {path} is {0}.{1}; make the environment with "
        "another (`python3.{newest} -m venv --clear {folder}`), and run this command again."
    )
    facts = {"oldest": oldest, "newest": beyond - 1, "path": sys.executable, "folder": sys.argv[1]}
    sys.exit(sentence.format(*sys.version_info, **facts))
