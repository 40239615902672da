"""The only part of the front end that imports Numba. Callers first turn its simulator off."""

from kernelfold.frontends.numba_cuda.internals.newer_releases import mend_numba

mend_numba()
