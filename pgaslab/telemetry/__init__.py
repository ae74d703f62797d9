"""Reads a segment's records into tables, without disturbing the PEs that write them.

May import `core`, `records` and `errors`.
"""

from pgaslab.telemetry.tables import (
    EVENTS,
    PHASES,
    TOTALS,
    Allocation,
    Call,
    HeldLock,
    PEState,
    Place,
    Sample,
    Trace,
    Variable,
    name_pes,
)

__all__ = [
    "EVENTS",
    "PHASES",
    "TOTALS",
    "Allocation",
    "Call",
    "HeldLock",
    "PEState",
    "Place",
    "Sample",
    "Trace",
    "Variable",
    "name_pes",
]
