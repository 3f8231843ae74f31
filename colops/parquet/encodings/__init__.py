"""Decoding: the table of encodings, a kernel file for each, and the kernels for levels."""
