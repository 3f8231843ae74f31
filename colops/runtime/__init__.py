"""Contexts and calls: how work is queued on a stream, and how kernels' errors reach the user."""
