"""Conversions between types, which never change a value."""
