"""The kernels that move rows, each beside the Python that launches it. They know layouts, not columns."""
