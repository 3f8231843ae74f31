"""Fits the files of a data set to one schema."""
