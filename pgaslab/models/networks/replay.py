"""A run as it would go on a network: its time, and the load on each link."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pgaslab.display import Drawable
from pgaslab.host import network as wires
from pgaslab.models.networks.script import Scripts
from pgaslab.models.networks.simulation import Load, Simulation
from pgaslab.models.networks.topology import Topology
from pgaslab.records import Op
from pgaslab.telemetry.tables import Trace
from pgaslab.units import counted, format_size


@dataclass(frozen=True, eq=False, repr=False)
class Replay(Drawable):
    """What `Network.replay` predicts. In a notebook it draws the load on each link.

    seconds   the modelled time of the run
    measured  the time that the run really took, where it ran
    links     a row for each direction of each link: `source, target, bytes, messages`, the seconds
              for which it was `busy` and for which messages `queued` for it, and its `utilisation`
    pes       a row for each PE: `pe, node`, and its modelled `seconds`, split into `work` and
              `waiting`, which is for the network or for other PEs
    notes     what the run did not record, or the model had to assume

    `latency` is in seconds a hop, and `bandwidth` in bytes a second.
    """

    _chart = "network"

    network: Topology
    latency: float
    bandwidth: float
    seconds: float
    measured: float
    links: pd.DataFrame
    pes: pd.DataFrame
    notes: tuple[str, ...]

    @property
    def _settings(self) -> str:
        return wires.Network(self.latency, self.bandwidth).figures

    def __repr__(self) -> str:
        busiest = format_size(self.links["bytes"].max())
        head = (
            f"<Replay on {self.network.spec} ({self._settings}): {self.seconds:.3g} s modelled, "
            f"{busiest} on the busiest link>"
        )
        return "\n".join([head, *self.notes])


def link_of(**given: float | str) -> wires.Network:
    """Read a `latency`, a `bandwidth` or both, as numbers or as text."""
    try:
        return wires.parse_network(
            {k: float(v) if isinstance(v, numbers.Real) else v for k, v in given.items()}
        )
    except ValueError as error:
        unit = "A bare number is in seconds, or in bytes a second."
        raise ValueError(f"{str(error).removeprefix('emulate: ')}. {unit}") from None


def replay(
    network_for: Callable[[int], Topology],
    run: Any,
    latency: float | str,
    bandwidth: float | str,
    compute: float,
    placement: Sequence[int] | None,
) -> Replay:
    """See `Network.replay`. `network_for` gives the network for a number of PEs."""
    trace, link = _trace_of(run), link_of(latency=latency, bandwidth=bandwidth)
    if not isinstance(compute, numbers.Real) or not 0 <= compute < math.inf:
        raise ValueError(f"compute multiplies the work, so it is 0 or more, not {compute!r:.40}.")
    n = len(trace.traffic)
    network = network_for(n)
    places, notes = _placed(network, n, placement)
    scripts = Scripts(trace, places, compute)
    played = Simulation(network, places, link.latency, link.bandwidth)
    played.play([scripts.of(pe) for pe in range(n)])

    ends, work = np.array([(pe.now, pe.worked) for pe in played.pes]).T
    seconds = float(ends.max())
    pes = {"pe": range(n), "node": places, "seconds": ends, "work": work, "waiting": ends - work}
    notes += _caveats(trace, scripts, played)
    if compute != 1:
        notes.append(f"Work is {f'scaled by {compute:g}' if compute else 'left out'}.")
    figures = link.latency, link.bandwidth, seconds, trace.seconds
    return Replay(network, *figures, _links(played, seconds), pd.DataFrame(pes), tuple(notes))


def _trace_of(run: Any) -> Trace:
    trace = getattr(run, "_trace", None)
    if not isinstance(trace, Trace):
        raise TypeError(
            f"replay takes a Run, not {type(run).__name__}. `%%spmd --out run`, `lab.run(...)`, "
            "`lab.last_run` and `pgaslab.load(path)` give one."
        )
    if len(np.unique(trace.totals["pe"][trace.totals["op"] == Op.END])) < len(trace.traffic):
        raise ValueError("The run did not finish, so it cannot be replayed.")
    return trace


def _placed(
    network: Topology, n: int, placement: Sequence[int] | None
) -> tuple[list[int], list[str]]:
    """Each PE's node, and what a reader should know of that."""
    nodes = network.nodes
    if placement is None:
        places = [pe * min(nodes, n) // n for pe in range(n)]
    elif not hasattr(placement, "__len__") or len(placement) != n:
        raise ValueError(f"placement must list a node for each of {n} PEs: {placement!r:.40}.")
    else:
        places = [network._node(placement[pe]) for pe in range(n)]
    notes, used = [], len(set(places))
    if used < n:
        notes.append(
            f"{n} PEs share {counted(used, 'node')}. Transfers within a node use no link, "
            "and keep their measured time."
        )
    if used < nodes:
        notes.append(f"The PEs are on {used} of the {nodes:,} nodes. The others have no work.")
    return places, notes


def _caveats(trace: Trace, scripts: Scripts, played: Simulation) -> list[str]:
    notes, unseen = [], format_size(scripts.unseen_bytes)
    if not trace.traced:
        notes.append(
            f"The run was not traced, so the time is rough. Its {unseen} of transfers are spread "
            "evenly over the phases, as puts. Flags and `algorithm=` are not followed."
        )
    elif trace.dropped:
        notes.append(
            f"The run dropped {trace.dropped:,} events, so the time is rough. {unseen} of "
            "transfers are placed by phase only, and lost waits and collectives are left out. "
            "Trace a shorter run, or raise --events."
        )
    elif scripts.unseen_bytes:
        notes.append(f"{unseen} of transfers have no event, and are spread over the phases.")
    if scripts.lost_phases:
        notes.append(f"{scripts.lost_phases:,} phases were dropped. Their time is left out.")
    if scripts.summed:
        notes.append(
            f"Compiled loops only counted {scripts.summed:,} remote accesses. Each line's are "
            "played together after the loop's work, with a round trip for each read."
        )
    if (trace.totals["op"] == Op.TEST).any():
        notes.append("The run polled flags with `test`, which the model does not see as waiting.")
    if trace.check is not None:
        notes.append("The run was checked, so its work includes the checker's time.")
    if played.abandoned:
        notes.append(f"{played.abandoned:,} waits were left out, as what ended them is unclear.")
    return notes


def _links(played: Simulation, seconds: float) -> pd.DataFrame:
    network = played.network
    edges = network.graph.to_directed(as_view=True).edges
    channels = dict.fromkeys(channel for edge in edges for channel in network._channels(edge))
    loads = ((channel, played.loads.get(channel, Load())) for channel in channels)
    table = pd.DataFrame(
        [(*channel, int(load.nbytes), load.messages, load.queued) for channel, load in loads],
        columns=["source", "target", "bytes", "messages", "queued"],
    )
    table.insert(4, "busy", table["bytes"] / played.bandwidth)
    return table.assign(utilisation=table["busy"] / (seconds or 1))
