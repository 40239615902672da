"""Run a `kf.jit` program with other arguments to fold than its kernels name.

    python perf/reannotated.py '{"kernel": ["argument"]}' PROGRAM ARGS

A kernel that the JSON leaves out names none.
"""

import json
import sys

from kernelfold.runtime.kernel import Kernel
from kernelfold.runtime.programs import run_program

if __name__ == "__main__":
    wanted, usual = json.loads(sys.argv[1]), Kernel.__init__

    def define(kernel, function, declared, specialize, options):
        usual(kernel, function, declared, wanted.get(function.__name__, ()), options)

    Kernel.__init__ = define
    run_program(sys.argv[2:])
