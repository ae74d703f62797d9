"""Networks whose nodes reach each other through switches."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import networkx as nx

from pgaslab.models.networks.network import Network
from pgaslab.models.networks.topology import Channel, Vertex


class Indirect(Network):
    """Each node has one link into the network and one out of it."""

    degree = diameter = edge_connectivity = 1

    def __init__(self, nodes: int) -> None:
        super().__init__(nodes, nodes)

    def _path(self, a: int, b: int) -> list[Any]:
        return [a, self.kind, b]

    def _hops(self, path: Sequence[Vertex]) -> int:
        return max(len(path) - 2, 0)


class Crossbar(Indirect):
    """In the graph, all the crosspoints are one vertex, since no two messages need the same one."""

    kind, routing = "crossbar", "direct"

    def __init__(self, nodes: int) -> None:
        super().__init__(nodes)
        self.switches = nodes * nodes

    @property
    def bisection_bounds(self) -> tuple[int, int]:
        return self.nodes // 2 * 2, self.nodes // 2 * 2

    def _graph(self) -> nx.Graph[Any]:
        return nx.DiGraph(nx.Graph((node, self.kind) for node in range(self.nodes)))

    def _why(self, path: Sequence[Any], k: int) -> str:
        if k == 0:
            return f"along row {path[0]}"
        return f"the crosspoint turns it into column {path[-1]}"


class Bus(Indirect):
    """The graph's edges are the nodes' taps on one wire, which carries one message at a time."""

    kind, routing = "bus", "direct"
    wire = ("bus", "bus")

    @property
    def bisection_bounds(self) -> tuple[int, int]:
        return 1, 1

    @property
    def links(self) -> int:
        return 1

    def _graph(self) -> nx.Graph[Any]:
        return nx.Graph((node, self.kind) for node in range(self.nodes))

    def _why(self, path: Sequence[Any], k: int) -> str:
        return "every node hears it, and one takes it" if k else "no other node may send meanwhile"

    def _channels(self, path: Sequence[Vertex]) -> list[Channel]:
        return [self.wire] if len(path) > 1 else []


class Multistage(Indirect):
    """Stages of switches with two inputs and two outputs, and one path between any two nodes.

    The wires between stages are numbered from the top. Switch "s1.2", the third of the second
    stage, joins wires 4 and 5. Each stage settles one bit of the destination, from the highest.
    """

    routing = "destination-tag"

    def __init__(self, nodes: int) -> None:
        super().__init__(nodes)
        self.diameter = self.stages = nodes.bit_length() - 1
        self.switches = self.stages * nodes // 2

    @property
    def bisection_bounds(self) -> tuple[int, int]:
        # Of the n * n paths, half cross a cut that halves the inputs and the outputs, and each
        # link is on n of them.
        return max(self.nodes // 2, 2), max(self.nodes // 2, 2)

    @abstractmethod
    def _enters(self, stage: int, wire: int) -> int:
        """Where a wire that left the stage before, or a node, enters `stage`."""

    def _graph(self) -> nx.Graph[Any]:
        graph: nx.Graph[Any] = nx.empty_graph(self.nodes, nx.DiGraph)
        for wire in range(self.nodes):
            for stage in range(self.stages):
                start = f"s{stage - 1}.{wire // 2}" if stage else wire
                graph.add_edge(start, f"s{stage}.{self._enters(stage, wire) // 2}")
            graph.add_edge(f"s{self.stages - 1}.{wire // 2}", wire)
        return graph

    def _path(self, a: int, b: int) -> list[Any]:
        switches, wire = [], a
        for stage in range(self.stages):
            entered = self._enters(stage, wire)
            switches.append(f"s{stage}.{entered // 2}")
            wire = entered & ~1 | b >> self.stages - 1 - stage & 1
        return [a, *switches, b]

    def _why(self, path: Sequence[Any], k: int) -> str:
        if k == 0:
            return f"the tag is the destination, {self._address(path[-1])}"
        bit = path[-1] >> self.stages - k & 1
        return f"bit {self.stages - k} of the tag is {bit}: the {('upper', 'lower')[bit]} output"

    def _address(self, node: int) -> str:
        return f"{node:0{self.stages}b}"


class Omega(Multistage):
    kind, routing = "omega", "XOR-tag"

    def _enters(self, stage: int, wire: int) -> int:
        """The perfect shuffle: the bits rotate to the left."""
        return (wire << 1 | wire >> self.stages - 1) % self.nodes

    def _why(self, path: Sequence[Any], k: int) -> str:
        tag = path[0] ^ path[-1]
        if k == 0:
            return "the tag is {} XOR {} = {}".format(*map(self._address, (path[0], path[-1], tag)))
        bit = tag >> self.stages - k & 1
        return f"bit {self.stages - k} of the tag is {bit}: {('straight on', 'cross over')[bit]}"


class Butterfly(Multistage):
    kind = "butterfly"

    def _enters(self, stage: int, wire: int) -> int:
        """The lowest bit changes places with the one that the stage before has settled."""
        high = self.stages - stage
        return wire ^ (1 << high | 1) if stage and (wire ^ wire >> high) & 1 else wire


class Baseline(Multistage):
    kind = "baseline"

    def _enters(self, stage: int, wire: int) -> int:
        """Upper outputs lead to the upper half of what is left, and lower ones to the lower."""
        block = self.nodes >> max(stage - 1, 0)
        return wire - wire % block + wire % block // 2 + wire % 2 * block // 2 if stage else wire
