"""Watches a run to its end, for labs and scripts alike.

A `Monitor` reads the PEs' states from the host, and hears of their processes through `Workers`.
Its `Outcome` becomes an exception in a lab, and an exit status in `pgaslab run`.

May import `host` and the layers below it.
"""

from pgaslab.supervisor.monitor import Cause, Monitor, Outcome, Workers

__all__ = ["Cause", "Monitor", "Outcome", "Workers"]
