import os

from kernelfold.sweep import host

# The programs that tests start have to find this checkout too, which need not be installed.
os.environ.update(host.with_package_path(dict(os.environ)))
