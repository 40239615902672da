"""What runs in the user's program: kernels, arrays, and the way of a launch. See docs/architecture.md."""
