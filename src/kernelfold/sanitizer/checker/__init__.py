"""What reads the log. It is written for Numba's CPU compiler, and shipped as `checker.ll`.

`state` is its memory and `log` its entry. `ordering` says whether one access comes before another on every
GPU, by what `sync_points` has seen of barriers and warp operations. `accesses` finds races and reads of what
nothing wrote. `native` loads them. After an edit, run setup/compile_readers.py.
"""
