"""Conversions to and from Arrow, cuDF, arrays and Python values."""
