"""Networks whose links join nodes to nodes. Their figures are closed forms."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import networkx as nx

from pgaslab.models.networks.network import Network


def _graph_of(nodes: int, links: Iterable[tuple[int, int]]) -> nx.Graph[Any]:
    graph: nx.Graph[Any] = nx.empty_graph(nodes)
    graph.add_edges_from(links)
    return graph


def _way_round(a: int, b: int, length: int) -> int:
    """The signed steps of the shorter way round a cycle. A tie goes upwards."""
    ahead = (b - a) % length
    return ahead if 2 * ahead <= length else ahead - length


class Complete(Network):
    kind, routing, diameter = "complete", "direct", 1

    def __init__(self, nodes: int) -> None:
        super().__init__(nodes, nodes)
        self.degree = self.edge_connectivity = nodes - 1

    @property
    def bisection_bounds(self) -> tuple[int, int]:
        return self.nodes**2 // 4, self.nodes**2 // 4

    def _graph(self) -> nx.Graph[Any]:
        graph: nx.Graph[Any] = nx.complete_graph(self.nodes)
        return graph

    def _path(self, a: int, b: int) -> list[Any]:
        return [a, b]

    def _why(self, path: Sequence[Any], k: int) -> str:
        return "every two nodes have a link of their own"


class Mesh(Network):
    """Nodes are numbered as the elements of a C array of shape `sides`, whose last axis is X."""

    kind, wraps = "mesh", False

    def __init__(self, *sides: int) -> None:
        super().__init__("x".join(map(str, sides)), math.prod(sides))
        self.sides = sides
        self.routing = "XY" if len(sides) == 2 else "dimension-order"
        #: From X on: each axis's side, the step in a node's number, and whether it is a cycle.
        self._axes = [
            (side, math.prod(sides[k + 1 :]), self.wraps and side > 2)
            for k, side in reversed(list(enumerate(sides)))
        ]
        self.degree = sum(min(side - 1, 2) for side in sides)
        self.diameter = sum(side // 2 if cycle else side - 1 for side, _, cycle in self._axes)
        self.edge_connectivity = sum(cycle + (side > 1) for side, _, cycle in self._axes)

    @property
    def bisection_bounds(self) -> tuple[int, int]:
        cut = _bisection_cut(
            tuple(sorted((side, 1 + cycle) for side, _, cycle in self._axes if side > 1))
        )
        if len({cycle for side, _, cycle in self._axes if side > 1}) == 1:
            return cut, cut
        # No theorem covers cycles mixed with single links. But if every node sent to every other,
        # a bisection would carry half of all messages, and none of its links more than the busiest.
        busiest = max(
            self.nodes // side * (side * side // 4) * (2 - cycle) for side, _, cycle in self._axes
        )
        return -(-2 * (self.nodes**2 // 4) // busiest), cut

    def _graph(self) -> nx.Graph[Any]:
        links = (
            (node, node + step if node // step % side < side - 1 else node - (side - 1) * step)
            for node in range(self.nodes)
            for side, step, cycle in self._axes
            if cycle or node // step % side < side - 1
        )
        return _graph_of(self.nodes, links)

    def _path(self, a: int, b: int) -> list[Any]:
        path = [a]
        for side, step, cycle in self._axes:
            start, goal, base = a // step % side, b // step % side, path[-1]
            moves = _way_round(start, goal, side) if cycle else goal - start
            for k in range(1, abs(moves) + 1):
                path.append(base + ((start + (k if moves > 0 else -k)) % side - start) * step)
        return path

    def _why(self, path: Sequence[Any], k: int) -> str:
        for axis, (side, step, _) in enumerate(self._axes):
            here, there, goal = (path[at] // step % side for at in (k, k + 1, -1))
            if here != there:
                return self._move(axis, here, there, goal)
        raise AssertionError("a hop that goes nowhere")

    def _move(self, axis: int, here: int, there: int, goal: int) -> str:
        name = "XYZ"[axis] if len(self.sides) <= 3 else f"dimension {axis}"
        link = ", by the wrap-around link" if abs(here - there) > 1 else ""
        return f"{name} is {here} and must become {goal}{link}"

    def _address(self, node: int) -> str:
        return str(tuple(node // step % side for side, step, _ in reversed(self._axes)))

    def _node(self, node: Any) -> int:
        if not isinstance(node, tuple | list):
            return super()._node(node)
        if len(node) != len(self.sides) or not all(
            place in range(side) for place, side in zip(node, self.sides, strict=True)
        ):
            raise ValueError(
                f"{self.spec} has no node at {node!r:.40}. "
                f"Its last is at {Mesh._address(self, self.nodes - 1)}."
            )
        return sum(int(at) * step for at, (_, step, _) in zip(node[::-1], self._axes, strict=True))


@cache
def _bisection_cut(axes: tuple[tuple[int, int], ...]) -> int:
    """The best cut across one axis, given each axis's side and the cuts that halve a line of it.

    An odd side leaves a middle layer, which has to be halved in its turn.
    """
    nodes = math.prod(side for side, _ in axes)
    return min(
        (
            cuts * nodes // side + (_bisection_cut(axes[:k] + axes[k + 1 :]) if side % 2 else 0)
            for k, (side, cuts) in enumerate(axes)
        ),
        default=0,
    )


class Torus(Mesh):
    kind, wraps = "torus", True


class Linear(Mesh):
    kind = "linear"

    def __init__(self, nodes: int) -> None:
        super().__init__(nodes)
        self.routing = "shortest-path"

    def _move(self, axis: int, here: int, there: int, goal: int) -> str:
        return f"{'the shorter way round' if self.wraps else 'along the line'} to {goal}"

    def _address(self, node: int) -> str:
        return ""


class Ring(Linear):
    kind, wraps = "ring", True


class Hypercube(Mesh):
    kind = "hypercube"

    def __init__(self, dimensions: int) -> None:
        super().__init__(*[2] * dimensions)
        self.spec, self.routing = f"{self.kind}:{dimensions}", "e-cube"

    def _move(self, axis: int, here: int, there: int, goal: int) -> str:
        return f"bit {axis} is the lowest that is wrong"

    def _address(self, node: int) -> str:
        return f"{node:0{len(self.sides)}b}"


class Cycles(Network):
    """Each corner of a hypercube is a cycle. Node `corner * k + i` has the link of dimension i."""

    kind, routing, degree, edge_connectivity = "ccc", "shortest-path", 3, 3

    def __init__(self, k: int) -> None:
        super().__init__(k, k << k)
        self.k = k
        self.diameter = 6 if k == 3 else 2 * k + k // 2 - 2

    @property
    def bisection_bounds(self) -> tuple[int, int]:
        return 1 << self.k - 1, 1 << self.k - 1

    def _graph(self) -> nx.Graph[Any]:
        k = self.k
        links = (
            (corner * k + i, other)
            for corner in range(1 << k)
            for i in range(k)
            for other in (corner * k + (i + 1) % k, (corner ^ 1 << i) * k + i)
        )
        return _graph_of(self.nodes, links)

    def _path(self, a: int, b: int) -> list[Any]:
        # A shortest walk may first go a little way in one direction, and then turn.
        walks = (self._walk(a, b, way, back) for back in range(self.k) for way in (1, -1))
        return min(walks, key=len)

    def _walk(self, a: int, b: int, way: int, back: int) -> list[int]:
        k, path = self.k, [a]
        while path[-1] != b:
            corner, i = divmod(path[-1], k)
            wrong = corner ^ b // k
            if wrong >> i & 1:
                path.append((corner ^ 1 << i) * k + i)
                continue
            if not wrong:
                step = 1 if _way_round(i, b % k, k) > 0 else -1
            else:
                step, back = -way if back > 0 else way, back - 1
            path.append(corner * k + (i + step) % k)
        return path

    def _why(self, path: Sequence[Any], k: int) -> str:
        (corner, i), there, goal = divmod(path[k], self.k), path[k + 1] // self.k, path[-1]
        if corner != there:
            return f"bit {i} of the corner is wrong, and this node has its link"
        return f"round the cycle, to {'the goal' if corner == goal // self.k else 'a wrong bit'}"

    def _address(self, node: int) -> str:
        return f"({node // self.k:0{self.k}b}, {node % self.k})"


class Tree(Network):
    """A complete binary tree. The children of node i are 2i + 1 and 2i + 2."""

    kind, routing, edge_connectivity = "tree", "up-and-down", 1

    def __init__(self, nodes: int) -> None:
        super().__init__(nodes, nodes)
        self.degree, self.diameter = min(nodes - 1, 3), 2 * (nodes.bit_length() - 1)

    @property
    def bisection_bounds(self) -> tuple[int, int]:
        return 1, 1

    def _graph(self) -> nx.Graph[Any]:
        return nx.full_rary_tree(2, self.nodes)

    def _path(self, a: int, b: int) -> list[Any]:
        up, down = [a], [b]
        while up[-1] != down[-1]:
            deeper = up if up[-1] > down[-1] else down
            deeper.append((deeper[-1] - 1) // 2)
        return up + down[-2::-1]

    def _why(self, path: Sequence[Any], k: int) -> str:
        if path[k + 1] < path[k]:
            return f"up, since {path[-1]} is not below {path[k]}"
        return f"down towards {path[-1]}"
