"""Kernels for strings, lists and dictionaries, whose rows point into a heap."""
