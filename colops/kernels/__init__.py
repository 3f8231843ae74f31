"""The kernels, each beside the Python that launches it. They know layouts and widths, not names or Arrow types."""
