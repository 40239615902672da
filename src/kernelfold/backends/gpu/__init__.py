"""What the nvidia and amd back ends share. Each adds a compiler and a `Driver`."""
