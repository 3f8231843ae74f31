"""Decompression: the table of codecs, our kernels for Snappy and LZ4, and the calls to nvCOMP and pyarrow."""
