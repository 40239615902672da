"""`kernelfold advise`: what to fold in a program. See docs/advice.md.

`observe` runs the program once. For each kernel, `advisor` has `search` find the least that gets the gain,
and then measures that in fresh processes. `replays` is what those processes do, and `wording` is the output.
"""
