"""What programs and notebooks call that needs both the runtime and the analysis."""
