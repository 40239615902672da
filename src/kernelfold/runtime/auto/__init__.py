"""`auto` mode: generic code first, and folded code once it is shown to pay. See docs/auto.md.

`overload` puts a `Chooser` where the generic program would be. That asks `watch` which values are steady, and
adds a `Candidate` for them to its `Versions`, which have it compiled in the `background`. The candidate is
kept if it wins its `trial`.
"""
