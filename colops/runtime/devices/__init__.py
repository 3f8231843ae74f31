"""The `cpu` and `cuda` devices, and their streams."""
