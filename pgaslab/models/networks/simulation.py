"""Plays a list of steps for each PE over a network, one event at a time.

A message's head takes one latency a hop, and its bytes hold each link in turn, first come first
served. So alone it takes `hops * latency + bytes / bandwidth`. A message of no bytes never queues:
on a real link it would slip between another's packets.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from heapq import heappop, heappush
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from pgaslab.models.networks.topology import Channel, Topology


class Action(Enum):
    #: Compute for `amount` seconds.
    WORK = auto()
    #: Send `amount` bytes, which `peer` acknowledges. Blocking lasts until they have left.
    PUT = auto()
    #: The same with no acknowledgement.
    SEND = auto()
    #: Ask `peer` for `amount` bytes. Blocking lasts until they have come.
    GET = auto()
    #: Make `amount` round trips to `peer`, with nothing to carry.
    ROUND_TRIPS = auto()
    #: Wait for this PE's puts and gets.
    QUIET = auto()
    #: Arrive at the barrier `token`. A member's wait for `(token, pe)` ends once it hears from all.
    ARRIVE = auto()
    #: Wait for `token`.
    AWAIT = auto()


class Step(NamedTuple):
    """One action of a PE. A message's arrival at `peer` ends the waits for its `token`."""

    action: Action
    peer: int = 0
    amount: float = 0
    token: Hashable = None
    blocks: bool = False
    members: tuple[int, ...] = ()


@dataclass(slots=True)
class Load:
    """What one direction of a link has carried, and how long messages have queued for it."""

    nbytes: float = 0
    messages: int = 0
    queued: float = 0.0
    free_at: float = 0.0


@dataclass(slots=True)
class Progress:
    """A PE's clock. Transfers `in_flight` have no end time yet; the rest end by `completed_at`."""

    now: float = 0.0
    worked: float = 0.0
    in_flight: int = 0
    completed_at: float = 0.0


@dataclass(slots=True)
class _Message:
    """`owner` learns of its arrival `reply` seconds later."""

    path: list[tuple[Load, float]]
    nbytes: float
    token: Hashable
    owner: int | None
    reply: float = 0.0
    next_hop: int = 0


@dataclass
class Simulation:
    """PE `pe` is on node `places[pe]`. `abandoned` counts the waits that nothing ended."""

    network: Topology
    places: Sequence[int]
    latency: float
    bandwidth: float
    loads: dict[Channel, Load] = field(default_factory=lambda: defaultdict(Load))
    abandoned: int = 0

    def __post_init__(self) -> None:
        self.pes = [Progress() for _ in self.places]
        self._event_queue: list[tuple[float, int, Callable[[float, Any], object], Any]] = []
        self._order = count()
        self._true_at: dict[Hashable, float] = {}
        self._waiting: dict[Hashable, list[int]] = {}
        self._arrivals: dict[Hashable, dict[int, float]] = defaultdict(dict)
        self._routes: dict[tuple[int, int], tuple[list[tuple[Load, float]], float]] = {}
        self._delays: dict[tuple[int, ...], Any] = {}

    def play(self, scripts: Sequence[Iterable[Step]]) -> None:
        self._processes = [self._follow(pe, script) for pe, script in enumerate(scripts)]
        for pe in range(len(scripts)):
            self._at(0.0, self._resume, pe)
        while self._event_queue or self._waiting:
            if self._event_queue:
                when, _, handler, subject = heappop(self._event_queue)
                handler(when, subject)
            else:
                # Causes are inferred from clocks, and wrong ones may form a cycle. A barrier is
                # sure to be real, so another kind of wait is given up first.
                self.abandoned += 1
                self._fulfil(min(self._waiting, key=self._is_barrier), 0.0)

    def _is_barrier(self, token: Hashable) -> bool:
        return isinstance(token, tuple) and token[0] in self._arrivals

    def _at(self, when: float, handler: Callable[[float, Any], object], subject: Any) -> None:
        heappush(self._event_queue, (when, next(self._order), handler, subject))

    def _resume(self, when: float, pe: int) -> None:
        next(self._processes[pe], None)

    def _follow(self, pe: int, script: Iterable[Step]) -> Generator[None, None, None]:
        """Take a PE's steps, and yield where it must let the others catch up."""
        own, event_queue = self.pes[pe], self._event_queue
        for action, peer, amount, token, blocks, members in script:
            if action is Action.WORK:
                own.now += amount
                own.worked += amount
            elif action is Action.PUT or action is Action.SEND:
                if amount and event_queue and event_queue[0][0] < own.now:
                    self._at(own.now, self._resume, pe)
                    yield
                message = _Message(self._route(pe, peer)[0], amount, token, None)
                if action is Action.PUT:
                    own.in_flight += 1
                    message.owner, message.reply = pe, self._route(peer, pe)[1]
                left = self._forward(own.now, message)
                own.now = left if blocks else own.now
            elif action is Action.GET:
                asked, got = own.now + self._route(pe, peer)[1], ("got", pe) if blocks else None
                if token is not None:
                    self._fulfil(token, asked)
                own.in_flight += 1
                self._at(asked, self._forward, _Message(self._route(peer, pe)[0], amount, got, pe))
                if blocks:
                    yield from self._await(pe, got)
                    del self._true_at[got]
            elif action is Action.ROUND_TRIPS:
                own.now += amount * (self._route(pe, peer)[1] + self._route(peer, pe)[1])
            elif action is Action.QUIET:
                if own.in_flight:
                    yield from self._await(pe, ("quiet", pe))
                    del self._true_at["quiet", pe]
                own.now = max(own.now, own.completed_at)
            elif action is Action.ARRIVE:
                self._arrive(pe, token, members)
            else:
                yield from self._await(pe, token)

    def _await(self, pe: int, token: Hashable) -> Generator[None, None, None]:
        if token not in self._true_at:
            self._waiting.setdefault(token, []).append(pe)
            yield
        self.pes[pe].now = max(self.pes[pe].now, self._true_at[token])

    def _fulfil(self, token: Hashable, when: float) -> None:
        self._true_at[token] = when
        for pe in self._waiting.pop(token, ()):
            self._at(when, self._resume, pe)

    def _route(self, pe: int, peer: int) -> tuple[list[tuple[Load, float]], float]:
        """Each link with the latency that follows it, and the sum of those latencies."""
        if (pe, peer) not in self._routes:
            route = self.network.route(self.places[pe], self.places[peer])
            links, hops = route.links, route.hops
            path = [
                (self.loads[link], self.latency if k < hops else 0) for k, link in enumerate(links)
            ]
            self._routes[pe, peer] = path, hops * self.latency
        return self._routes[pe, peer]

    def _forward(self, when: float, message: _Message) -> float:
        """Send a message over its next link, and give the time at which its tail has left."""
        if not (message.nbytes and message.path):
            self._deliver(when + sum(latency for _, latency in message.path), message)
            return when
        load, latency = message.path[message.next_hop]
        start = max(when, load.free_at)
        load.free_at = start + message.nbytes / self.bandwidth
        load.nbytes += message.nbytes
        load.messages += 1
        load.queued += start - when
        message.next_hop += 1
        if message.next_hop < len(message.path):
            self._at(start + latency, self._forward, message)
        else:
            self._deliver(load.free_at + latency, message)
        return load.free_at

    def _deliver(self, when: float, message: _Message) -> None:
        if message.token is not None:
            self._fulfil(message.token, when)
        if message.owner is not None:
            own = self.pes[message.owner]
            own.in_flight -= 1
            own.completed_at = max(own.completed_at, when + message.reply)
            if not own.in_flight and ("quiet", message.owner) in self._waiting:
                self._fulfil(("quiet", message.owner), own.completed_at)

    def _arrive(self, pe: int, barrier: Hashable, members: tuple[int, ...]) -> None:
        arrivals = self._arrivals[barrier]
        arrivals[pe] = self.pes[pe].now
        if len(arrivals) < len(members):
            return
        del self._arrivals[barrier]
        if members not in self._delays:
            delays = [[self._route(a, b)[1] for a in members] for b in members]
            self._delays[members] = np.array(delays)
        heard = (self._delays[members] + [arrivals[member] for member in members]).max(axis=1)
        for member, when in zip(members, heard.tolist(), strict=True):
            self._fulfil((barrier, member), when)
