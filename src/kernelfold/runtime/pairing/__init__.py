"""Two versions of a kernel side by side: taking turns, running a launch again, and comparing the outputs."""
