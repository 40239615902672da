import os

from kernelfold.layout import with_package_path

# The programs that tests start have to find this checkout too, which need not be installed.
os.environ.update(with_package_path(dict(os.environ)))
