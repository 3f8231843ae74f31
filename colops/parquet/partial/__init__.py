"""Reads some rows of row groups: chooses their pages, and picks the rows out of those."""
