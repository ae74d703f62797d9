"""What every network has: a graph, its figures and its routes."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import networkx as nx

from pgaslab.display import Drawable

#: A node's number, or a switch's name.
Vertex = int | str
#: One direction of a link: where it starts, and where it ends.
Channel = tuple[Vertex, Vertex]


class Topology(Drawable, ABC):
    """A network of `nodes` nodes, numbered from 0, as `pgaslab.models.network` makes it.

    A hop is a link crossed, or in an indirect network a switch passed.

    degree             the most links at one node
    diameter           the most hops between two nodes
    edge_connectivity  the fewest links whose loss cuts some node off from another
    bisection_width    the fewest links whose loss leaves two halves, of equal size or nearly
    bisection_bounds   the least and the most that the width can be: nearly always the same
    links, switches    how many there are
    routing            the name of the rule that `route` follows
    graph              the NetworkX graph, whose switches have names in place of numbers
    """

    _chart = "network"
    kind: ClassVar[str]
    routing: str
    degree: int
    diameter: int
    edge_connectivity: int
    switches = 0

    def __init__(self, size: object, nodes: int) -> None:
        self.spec, self.nodes = f"{self.kind}:{size}", nodes

    @property
    @abstractmethod
    def bisection_bounds(self) -> tuple[int, int]:
        """A proved lower bound on the bisection width, and the width of the best known cut."""

    @property
    def bisection_width(self) -> int:
        """The links in the best known cut into halves. See `bisection_bounds`."""
        return self.bisection_bounds[1]

    @property
    def links(self) -> int:
        """The number of links."""
        return len(self.graph.edges)

    @cached_property
    def graph(self) -> nx.Graph[Any]:
        """The network as a frozen NetworkX graph, directed if its links go one way."""
        graph = self._graph()
        nx.freeze(graph)
        return graph

    def route(self, a: int | Sequence[int], b: int | Sequence[int]) -> Route:
        """List the nodes and switches that a message visits from node `a` to `b`, with both ends.

        A node of a mesh or torus may be given by its coordinates, such as `(row, column)`. In a
        notebook, the route is drawn hop by hop.
        """
        a, b = self._node(a), self._node(b)
        return Route(self, self._path(a, b) if a != b else [a])

    def __repr__(self) -> str:
        return f"<Network {self.spec}: {self._figures()}>"

    def _figures(self) -> str:
        low, high = self.bisection_bounds
        width = f"{high:,}" if low == high else f"at most {high:,} and at least {low:,}"
        return (
            f"{self.nodes:,} nodes, degree {self.degree}, diameter {self.diameter}, "
            f"edge connectivity {self.edge_connectivity}, bisection width {width}"
        )

    @abstractmethod
    def _graph(self) -> nx.Graph[Any]: ...

    @abstractmethod
    def _path(self, a: int, b: int) -> list[Any]:
        """The route between two different nodes."""

    @abstractmethod
    def _why(self, path: Sequence[Any], k: int) -> str:
        """Say why a route goes on from `path[k]` as it does."""

    def _channels(self, path: Sequence[Vertex]) -> list[Channel]:
        """The channels that a message on this path occupies."""
        return list(pairwise(path))

    def _hops(self, path: Sequence[Vertex]) -> int:
        return len(path) - 1

    def _address(self, node: int) -> str:
        """A node's number as the routing rule reads it, if that is not the number itself."""
        return ""

    def _node(self, node: Any) -> int:
        if isinstance(node, bool) or not hasattr(node, "__index__"):
            raise TypeError(f"A node of {self.spec} is a whole number, not {node!r:.40}.")
        if not 0 <= node < self.nodes:
            raise ValueError(
                f"{self.spec} has no node {node}. Its nodes are 0 to {self.nodes - 1}."
            )
        return operator.index(node)


class Route(list[Vertex], Drawable):
    """The nodes and switches that a message visits: a list that draws itself in a notebook.

    `hops` is its length in hops. `links` lists what it crosses, as `(from, to)`: two routes
    contend if they have an entry in common. `save(path)` writes the drawing.
    """

    _chart = "network"

    def __init__(self, network: Topology, path: Iterable[Vertex]) -> None:
        super().__init__(path)
        self.network = network

    @property
    def hops(self) -> int:
        """The links crossed, or in an indirect network the switches passed."""
        return self.network._hops(self)

    @property
    def links(self) -> list[Channel]:
        """Each link in turn, in the direction in which it is crossed."""
        return self.network._channels(self)
