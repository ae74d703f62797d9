"""A host's side of a job: it owns the heaps, reads the records, cancels, and proves deadlocks.

May import `telemetry`, `core`, `records` and `errors`.
"""

from pgaslab.host.cluster import Agent, Cluster
from pgaslab.host.deadlock import DeadlockDetector
from pgaslab.host.diagnosis import describe
from pgaslab.host.host import Host
from pgaslab.host.network import Network, parse_network
from pgaslab.host.placement import Placement
from pgaslab.telemetry.recorder import Recorder

__all__ = [
    "Agent",
    "Cluster",
    "DeadlockDetector",
    "Host",
    "Network",
    "Placement",
    "Recorder",
    "describe",
    "parse_network",
]
