"""A network: as it is, with a route hop by hop, or with the load of a replay on its links."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pgaslab.markup import Row
from pgaslab.models.networks.indirect import Bus
from pgaslab.models.networks.replay import Replay
from pgaslab.models.networks.topology import Channel, Route, Topology, Vertex
from pgaslab.telemetry.tables import name_pes
from pgaslab.units import counted, format_duration, format_size
from pgaslab.views.chart import GREY, SLATE, Axis, Chart, Frame, Key, Layer, Sheet, Step
from pgaslab.views.charts.wiring import Points, Wiring, wiring
from pgaslab.views.source import Tables

MAX_LINKS, MAX_ROWS, BUSIEST = 2500, 12, 4
ROUTE, NOW, IDLE = "#1f7fc4", "#d55e00", "#a0a0a0"
#: The colour and the width of a link in each quarter of the heaviest load.
LOADS = (("#d9b44a", 2.5), ("#e08a2e", 4.0), ("#d9541e", 5.5), ("#c2244c", 7.0))
#: The pixels across a plot in a notebook, as a rule.
ROOM = 760


def chart_of(subject: Topology | Route | Replay, room: float = ROOM) -> Chart:
    """A chart of this one thing, with the true shape in a plot that is `room` pixels wide."""
    if not isinstance(subject, Topology | Route | Replay):
        raise TypeError(
            f"This view shows a network, a route or a replay, not {type(subject).__name__}. "
            "pgaslab.models.network('torus:4x4') makes a network."
        )
    network = subject if isinstance(subject, Topology) else subject.network
    plan = wiring(network) if network.links <= MAX_LINKS else None
    frame, size = _bare(network), 1.0
    if plan is not None:
        frame, size = _drawn(frame, network, plan, room)
    if isinstance(subject, Route):
        frame = _routed(frame, subject, plan)
    elif isinstance(subject, Replay):
        frame = _loaded(frame, subject, plan)
    if plan is None:
        frame = replace(frame, notes=(*frame.notes, f"Over {MAX_LINKS:,} links are not drawn."))

    def draw(tables: Tables, choice: str | None) -> Frame:
        last, step = max(len(frame.steps) - 1, 0), tables.focus.step
        return replace(frame, step=last if step is None else min(step, last))

    carried = (("link", "link"), ("modelled load", "load"))
    layers = (
        Layer("switches", "boxes", (("switch", "switch"),), alpha=0.35),
        Layer("links", "lines", size=1.3, alpha=0.8),
        *(Layer(f"load{k}", "lines", carried, size=width) for k, (_, width) in enumerate(LOADS)),
        Layer("past", "lines", size=4.5, timed="past"),
        Layer("now", "lines", size=4.5, timed="now"),
        Layer("reached", "points", size=size + 9, timed="now"),
        Layer("nodes", "points", (("node", "node"),), size=size),
        Layer("labels", "labels"),
    )
    return Chart("network", draw, layers, wide=True)


def _name(network: Topology, vertex: Vertex) -> str:
    address = network._address(vertex) if isinstance(vertex, int) else ""
    return f"{vertex} = {address}" if address else str(vertex)


def _link(link: Channel) -> str:
    return "the bus" if link == Bus.wire else f"{link[0]} → {link[1]}"


def _lines(lines: Sequence[Points], colour: str, **more: Any) -> dict[str, Any]:
    xs, ys = ([line[:, axis].round(1).tolist() for line in lines] for axis in (0, 1))
    return {"xs": xs, "ys": ys, "colour": [colour] * len(lines), **more}


def _bare(network: Topology) -> Frame:
    cost = counted(network.links, "link")
    if network.switches:
        cost += f", {network.switches:,} {'switches' if network.switches > 1 else 'switch'}"
    return Frame(
        network.spec,
        f"{network._figures()}; {cost}.",
        lambda: pd.DataFrame(list(network.graph.edges), columns=["source", "target"]),
    )


def _drawn(frame: Frame, network: Topology, plan: Wiring, room: float) -> tuple[Frame, float]:
    """Add the nodes, the switches and the links, and give the size of a node."""
    wires = [*plan.wires.values(), *plan.fixtures]
    points = np.vstack([plan.spots, *wires])
    (left, top), (right, bottom) = points.min(axis=0) - 22, points.max(axis=0) + 22
    margin = max(room - (right - left), 0) / 2
    squeeze = min(room / (right - left), 1)
    size = min(28, max(0.85 * plan.pitch * squeeze, 3))
    numbers = [k % network.nodes for k in range(len(plan.spots))]
    places = {"x": plan.spots[:, 0], "y": plan.spots[:, 1]}
    sides = ("switch", "left", "right", "top", "bottom")
    switches = {name: [each[k] for each in plan.switches] for k, name in enumerate(sides)}
    names = [_name(network, node) for node in numbers]
    # Every label fits or none does, however many digits it has.
    widths = np.array([len(str(node)) for node in numbers]) / len(str(network.nodes - 1))
    layers = {
        "switches": {**switches, "colour": [GREY] * len(plan.switches)},
        "links": _lines(wires, GREY),
        "nodes": {**places, "colour": [SLATE] * len(numbers), "node": names},
        "labels": {
            **places,
            "text": [str(node) for node in numbers],
            "colour": ["#ffffff"] * len(numbers),
            "width": widths * 0.8 * size / squeeze,
            "height": np.full(len(numbers), size * 0.8),
        },
    }
    x, y = Axis("", left - margin, right + margin), Axis("", bottom, top)
    return replace(frame, layers=layers, x=x, y=y, height=math.ceil(bottom - top)), size


def _routed(frame: Frame, route: Route, plan: Wiring | None) -> Frame:
    network = route.network
    legs = [(route[k], route[k + 1], network._why(route, k)) for k in range(len(route) - 1)]
    rows = [
        Row((_name(network, a), _name(network, b), why), str(k))
        for k, (a, b, why) in enumerate(legs)
    ]
    layers = dict(frame.layers)
    if plan is not None:
        lines, steps = plan.legs(route), list(range(len(legs)))
        layers |= {"past": _lines(lines, ROUTE, step=steps), "now": _lines(lines, NOW, step=steps)}
        ends = [(k, *lines[k][-1].tolist()) for k in steps if isinstance(route[k + 1], int)]
        layers["reached"] = {
            **{name: [end[k] for end in ends] for k, name in enumerate(("step", "x", "y"))},
            "colour": [NOW] * len(ends),
        }
        # Where a node's output is drawn apart, the route starts at the one and ends at the other.
        apart = len(plan.spots) - network.nodes
        lit = {node + apart * (k > 0) for k, node in enumerate(route) if isinstance(node, int)}
        colours = [ROUTE if spot in lit else SLATE for spot in range(len(plan.spots))]
        layers["nodes"] = {**layers["nodes"], "colour": colours}
    return replace(
        frame,
        title=f"From {route[0]} to {route[-1]} on {network.spec}",
        summary=f"{counted(route.hops, 'hop')}, by {network.routing} routing. "
        f"The diameter is {network.diameter}.",
        table=lambda: pd.DataFrame(legs, columns=["source", "target", "why"]),
        layers=layers,
        sheets=(Sheet(("from", "to", "why"), tuple(rows)),) if 0 < len(rows) <= MAX_ROWS else (),
        steps=tuple(Step(f"{a} → {b}: {why}", str(k), NOW) for k, (a, b, why) in enumerate(legs)),
    )


def _loaded(frame: Frame, replay: Replay, plan: Wiring | None) -> Frame:
    network, table = replay.network, replay.links
    most = int(table["bytes"].max())
    busiest = table[table["bytes"] > 0].nlargest(BUSIEST, "bytes").to_dict("records")
    rows = tuple(
        Row(
            (
                format_size(link["bytes"]),
                f"{link['messages']:,}",
                f"{link['utilisation']:.0%}",
                format_duration(link["queued"]) if link["queued"] else "0",
                _link((link["source"], link["target"])),
            )
        )
        for link in busiest
    )
    layers, legend = dict(frame.layers), []
    if plan is not None:
        loads = {(a, b): nbytes for a, b, nbytes in table[["source", "target", "bytes"]].values}
        classes: list[dict[Channel, str]] = [{} for _ in LOADS]
        for link in plan.wires:
            back = link[::-1]
            ways = [link, back] if back in loads and back not in plan.wires else [link]
            if heavier := max(loads[way] for way in ways):
                words = ", and back ".join(format_size(loads[way]) for way in ways)
                classes[math.ceil(heavier / most * len(LOADS)) - 1][link] = words
        for k, (links, (colour, _)) in enumerate(zip(classes, LOADS, strict=True)):
            tips = {"link": [*map(_link, links)], "load": [*links.values()]}
            layers[f"load{k}"] = _lines([plan.wires[link] for link in links], colour, **tips)
            if links:
                limit = format_size(math.ceil(most * (k + 1) / len(LOADS)))
                legend.append(Key(f"up to {limit} one way", (colour,), "line"))
        guests = replay.pes.groupby("node")["pe"].agg(name_pes).to_dict()
        nodes = [(k % network.nodes, name) for k, name in enumerate(layers["nodes"]["node"])]
        layers["nodes"] = {
            **layers["nodes"],
            "node": [f"{name}, with {guests.get(node, 'no PE')}" for node, name in nodes],
            "colour": [SLATE if node in guests else IDLE for node, _ in nodes],
        }
    work = replay.pes["work"].max()
    working = f", of which a PE works for up to {format_duration(work)}" if work else ""
    return replace(
        frame,
        title=f"On {network.spec} (modelled)",
        summary=f"Modelled time: {format_duration(replay.seconds)}{working}. "
        f"Each link has {replay._settings}. "
        f"The run itself took {format_duration(replay.measured)}.",
        table=table.copy,
        layers=layers,
        legend=tuple(legend),
        notes=replay.notes,
        sheets=(Sheet(("load", "messages", "busy", "queued", "busiest links"), rows),)
        if rows
        else (),
    )
