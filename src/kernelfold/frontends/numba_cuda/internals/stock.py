"""A kernel that stock numba-cuda has compiled, and loaded in the current context."""

import functools
from typing import Any

from numba.cuda import dispatcher as stock

from kernelfold.frontends.common.package import Package, Types
from kernelfold.frontends.common.stock import StockLaunches, queued

stock.launch = functools.partial(queued, stock.launch)


class StockKernel(StockLaunches):
    def __init__(self, package: Package, dispatcher: Any, kinds: Types) -> None:
        library = dispatcher.compile(kinds).library
        super().__init__(package, dispatcher)
        function = library.get_cufunc()
        self.handle, self.symbol = int(function.handle), function.name
        self.cubin = bytes(library.get_cubin().code)
