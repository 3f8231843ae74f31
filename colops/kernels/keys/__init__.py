"""Kernels that read the keys of rows: to hash, sort and partition them."""
