"""Small kernels that the others build on: indices, bitmaps, number widths, range copies and prefix sums."""
