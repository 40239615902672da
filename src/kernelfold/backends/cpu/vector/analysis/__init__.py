"""Analyses of the scalar kernel. None changes it.

`flow` linearises its blocks, and `uniformity` finds each value's stride across lanes. On those, `progress`
finds what lanes in lockstep cannot do, and `turns` where threads must then run one by one. `cost_model`
chooses the axis and the width, with the help of `locality`, `divergent_loops` and `profitability`.
`region_heuristics` does so for regions. `neighbours` finds accesses to join, by the sums of `addresses`.
`ranges` bounds single integers.
"""
