"""The agent on a host: it owns the heaps, serves the records, cancels, and proves deadlocks.

May import `telemetry`, `core`, `records` and `errors`.
"""

from pgaslab.host.agent import Host
from pgaslab.host.cluster import Agent, Cluster
from pgaslab.host.diagnosis import describe, last_words
from pgaslab.host.network import Network, parse_network
from pgaslab.host.placement import Placement
from pgaslab.host.watch import Watch
from pgaslab.telemetry.recorder import Recorder

__all__ = [
    "Agent",
    "Cluster",
    "Host",
    "Network",
    "Placement",
    "Recorder",
    "Watch",
    "describe",
    "last_words",
    "parse_network",
]
