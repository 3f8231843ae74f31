"""Devices, streams, memory, and the status through which kernels report errors."""
