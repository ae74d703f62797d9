"""A topology on which a run can be replayed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pgaslab.models.networks.replay import Replay, replay
from pgaslab.models.networks.topology import Topology


class Network(Topology):
    """What `pgaslab.models.network` makes: see `Topology` for its figures and routes."""

    #: If the spec gave no size, this makes the same kind of network for a number of PEs.
    _resized: Callable[[int], Network] | None = None

    def replay(
        self,
        run: Any,
        *,
        latency: float | str = "1us",
        bandwidth: float | str = "10GB/s",
        compute: float = 1.0,
        placement: Sequence[int] | None = None,
    ) -> Replay:
        """Model `run` on this network: the time that it would take, and the load on each link.

        `latency` is that of one hop, in seconds or as text such as "2us". `bandwidth` is that of
        one link in one direction, in bytes a second or as text such as "1GB/s". `compute`
        multiplies the recorded work between the calls: 0 leaves only the communication.

        `placement[pe]` is a PE's node. By default PE k is on node k, and if there are more PEs
        than nodes, consecutive ones share a node.
        """
        return replay(
            self._resized or (lambda pes: self), run, latency, bandwidth, compute, placement
        )
