"""Exports a small table to Arrow in one step."""
