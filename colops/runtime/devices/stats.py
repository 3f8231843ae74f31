"""Counters of the work that a context gives its device."""

from dataclasses import dataclass


@dataclass(slots=True)
class Stats:
    """What a context has done so far."""

    waits: int = 0  # docs/waits-and-errors.md says which count
    launches: int = 0
    spilled_bytes: int = 0
    peak_bytes: int = 0  # exact under a `memory_limit`; without one, small buffers are not counted
    device_conversions: int = 0  # between float32 and float64
    host_conversions: int = 0
