"""Gather, scatter and concat, over fixed-width rows."""
