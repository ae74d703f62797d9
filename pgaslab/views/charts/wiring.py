"""Where a network's nodes, switches and links lie on a page, in pixels, with y running down."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab.models.networks.direct import Complete, Cycles, Mesh, Ring, Tree
from pgaslab.models.networks.indirect import Bus, Crossbar, Multistage
from pgaslab.models.networks.topology import Channel, Route, Topology

#: A row of x and y for each point.
Points = NDArray[np.float64]
WIDEST, TALLEST = 760, 440


@dataclass(frozen=True)
class Wiring:
    """`spots` has each node's place, and then again its output's if that is drawn apart.

    Nodes are `pitch` apart at the least. `wires` has each link, one way round. A switch is a name
    with its left, right, top and bottom. `follow` draws a route, if the wires alone do not.
    """

    spots: Points
    pitch: float
    wires: dict[Channel, Points]
    switches: Sequence[tuple[str, float, float, float, float]] = ()
    fixtures: Sequence[Points] = field(default_factory=list)
    follow: Callable[[Route], list[Points]] | None = None

    def legs(self, route: Route) -> list[Points]:
        """A line for each step from one entry of a route to the next."""
        if len(route) == 1:
            return []
        if self.follow is not None:
            return self.follow(route)
        legs = [
            self.wires[a, b] if (a, b) in self.wires else self.wires[b, a][::-1]
            for a, b in route.links
        ]
        # Each leg starts where the last one ended, so it shows the way through a switch.
        return [np.vstack([legs[k - 1][-1:], leg]) if k else leg for k, leg in enumerate(legs)]


def wiring(network: Topology) -> Wiring:
    match network:
        case Complete() | Ring():
            return _circle(network)
        case Mesh():
            return _mesh(network)
        case Cycles():
            return _cycles(network)
        case Tree():
            return _tree(network)
        case Bus():
            return _bus(network.nodes)
        case Crossbar():
            return _crossbar(network.nodes)
    assert isinstance(network, Multistage)
    return _stages(network)


def _line(*points: tuple[float, float]) -> Points:
    return np.array(points, float)


def _joined(
    network: Topology, spots: Points, pitch: float, bow: Callable[[int, int], float] | None = None
) -> Wiring:
    """Links between the spots, bent aside by `bow` where they would run through other nodes."""
    wires: dict[Channel, Points] = {}
    along = (1 - np.cos(np.linspace(0, np.pi, 15)))[:, None] / 2
    for a, b in network.graph.edges:
        wires[a, b] = spots[[a, b]]
        if bow is not None and (height := bow(a, b)):
            way = spots[b] - spots[a]
            aside = way[::-1] * (1, -1) / np.hypot(*way) * height
            wires[a, b] = spots[a] + along * way + (4 * along * (1 - along)) ** 0.6 * aside
    return Wiring(spots, pitch, wires)


def _round(count: int, radius: float) -> Points:
    angles = 2 * np.pi * np.arange(count) / count
    return np.column_stack([radius * np.sin(angles), -radius * np.cos(angles)])


def _circle(network: Topology) -> Wiring:
    radius = min(max(9 * network.nodes, 110), TALLEST / 2)
    pitch = 2 * radius * math.sin(math.pi / network.nodes)
    return _joined(network, _round(network.nodes, radius), pitch)


def _lattice(sides: Sequence[int], longest: float) -> tuple[Points, float]:
    """The nodes of a grid and their pitch. `sides` starts with X.

    A third side of 2 is drawn in depth, to make cubes. Further axes set copies side by side.
    """
    spots, closest = np.zeros((1, 2)), 1.0
    for axis, side in enumerate(sides):
        extent = np.ptp(spots, axis=0)
        step: Any = np.eye(2)[min(axis, 1)]
        if axis == 2 and side == 2:
            step, closest = np.array([0.42, 0.34]), 0.54
        elif axis > 1:
            across = int((extent[0] + 1) / WIDEST > (extent[1] + 1) / TALLEST)
            step = np.eye(2)[across] * (extent[across] + 1.6 * closest)
        spots = np.concatenate([spots + k * step for k in range(side)])
    scale = min(longest / closest, *((WIDEST, TALLEST) / np.maximum(np.ptp(spots, axis=0), 1)))
    return spots * scale, closest * scale


def _mesh(network: Mesh) -> Wiring:
    sides = [side for side in network.sides[::-1] if side > 1]
    spots, pitch = _lattice(sides, 72)
    near = {math.prod(sides[:axis]) for axis in range(3 if sides[2:3] == [2] else 2)}
    layer = max(near) * sides[min(len(near), len(sides)) - 1]

    def bow(a: int, b: int) -> float:
        if abs(a - b) in near and a // layer == b // layer:
            return 0
        return pitch * (0.32 if a // layer == b // layer else -0.4)

    return _joined(network, spots, pitch, bow)


def _cycles(network: Cycles) -> Wiring:
    k = network.k
    corners, apart = _lattice([2] * k, 125)
    radius = apart * 0.26
    spots = (corners[:, None] + _round(k, radius)).reshape(-1, 2)
    pitch = 2 * radius * math.sin(math.pi / k)

    def bow(a: int, b: int) -> float:
        return 0 if a // k == b // k else apart * (-0.2 if a % k == 2 else 0.2)

    return _joined(network, spots, pitch, bow)


def _tree(network: Tree) -> Wiring:
    leaves = (network.nodes + 1) // 2
    pitch, number = min(72, WIDEST / leaves), np.arange(1, network.nodes + 1)
    level = np.log2(number).astype(int)
    across = ((number + 0.5) / 2**level - 1) * leaves * pitch
    return _joined(network, np.column_stack([across, level * min(64, TALLEST / level[-1])]), pitch)


def _bus(n: int) -> Wiring:
    pitch = min(72, WIDEST / n)
    xs = pitch * np.arange(n)
    ends = (-pitch / 2, 60), ((n - 0.5) * pitch, 60)

    def follow(route: Any) -> list[Points]:
        a, b = xs[route[0]], xs[route[-1]]
        return [_line((a, 0), (a, 60)), _line((a, 60), (b, 60), (b, 0))]

    taps = [_line((x, 0), (x, 60)) for x in xs]
    return Wiring(np.column_stack([xs, 0 * xs]), pitch, {Bus.wire: _line(*ends)}, (), taps, follow)


def _crossbar(n: int) -> Wiring:
    pitch = min(40, TALLEST / n)
    ats, end, half = pitch * np.arange(n), n * pitch, pitch / 10
    wires: dict[Channel, Points] = {}
    for node, at in enumerate(ats):
        wires[node, Crossbar.kind] = _line((-pitch, at), (end - pitch, at))
        wires[Crossbar.kind, node] = _line((at, 0), (at, end))
    points = [
        (f"row {row}, column {column}", x - half, x + half, y - half, y + half)
        for row, y in enumerate(ats if n <= 32 else ())
        for column, x in enumerate(ats)
    ]

    def follow(route: Any) -> list[Points]:
        y, x = ats[route[0]], ats[route[-1]]
        return [_line((-pitch, y), (x, y)), _line((x, y), (x, end))]

    spots = _line(*((-pitch, at) for at in ats), *((at, end) for at in ats))
    return Wiring(spots, pitch, wires, points, (), follow)


def _stages(network: Multistage) -> Wiring:
    n, stages = network.nodes, network.stages
    pitch, apart = min(40, TALLEST / n), min(160, WIDEST / (stages + 1))
    half, end = apart / 7, apart * (stages + 1)
    wires: dict[Channel, Points] = {}
    for wire in range(n):
        for stage in range(stages + 1):
            last, left, right = stage == stages, stage * apart, (stage + 1) * apart
            to = wire if last else network._enters(stage, wire)
            source = f"s{stage - 1}.{wire // 2}" if stage else wire
            wires[source, to if last else f"s{stage}.{to // 2}"] = _line(
                (left + half * (stage > 0), wire * pitch),
                (left + 1.4 * half, wire * pitch),
                (right - 1.4 * half, to * pitch),
                (right - half * (not last), to * pitch),
            )
    switches = [
        (f"s{stage}.{row}", x - half, x + half, (2 * row - 0.3) * pitch, (2 * row + 1.3) * pitch)
        for stage, x in enumerate(apart * np.arange(1, stages + 1))
        for row in range(n // 2)
    ]
    spots = _line(*((x, node * pitch) for x in (0, end) for node in range(n)))
    return Wiring(spots, pitch, wires, switches)
