"""Decompression: a table of the codecs, and the kernels of each."""
