"""Making PEs of a client's engines, and keeping track of what becomes of them."""

from __future__ import annotations

import math
import os
import socket
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from pgaslab.engine import link, member
from pgaslab.errors import PgasError
from pgaslab.host import Placement
from pgaslab.host.binding import Layout, name_hosts
from pgaslab.host.segment import chosen_heap
from pgaslab.lab import reports
from pgaslab.lab.cluster.commands import INSTALL_MPI
from pgaslab.lab.cluster.span import Span, SpanSpools
from pgaslab.lab.cluster.switchboard import Switchboard
from pgaslab.lab.engines import Deaths, Start, greet, send
from pgaslab.lab.options import Plan
from pgaslab.telemetry.tables import Seat, name_pes

_LOST_SECONDS = 10.0
_GONE = "it is down, or the link to it is, or its part of the job was ended"
#: For each step of joining, once the engines run.
_STEP_SECONDS = 60.0
_QUIET_SECONDS = 10.0

# Source text, since an engine's pgaslab may be missing or of another version.
_VERSIONS = """(lambda: (
    __import__("socket").gethostname(),
    __import__("importlib.util").util.find_spec("pgaslab")
    and getattr(__import__("pgaslab"), "__version__", "?"),
    "%d.%d" % __import__("sys").version_info[:2],
))()"""


def patience() -> float:
    """The seconds of silence after which a host counts as lost."""
    text = os.environ.get("PGASLAB_LOST_SECONDS", "").strip() or _LOST_SECONDS
    with suppress(ValueError):
        if 1 <= float(text) <= 86400:
            return float(text)
    raise ValueError(f"PGASLAB_LOST_SECONDS must be from 1 to 86400 seconds, not {text!r}.")


class Crew:
    """Engines on any hosts. See `engines.Engines`. A subclass says how they are come by."""

    #: Whether the engines end with the lab.
    owned = True

    def __init__(self, span: Span, plan: Plan, start: Start) -> None:
        self.client: Any = None
        self.ids: Sequence[int] = ()
        self.layout = Layout()
        self.output = SpanSpools(span)
        self._span, self._plan, self._start = span, plan, start
        self._deaths: Deaths = {}
        #: Each rank's PE, once that is known. Until then, `_names` goes by rank too.
        self._pes: list[int] = []
        self._names: dict[int, str] = {}
        self._agents: dict[bytes, dict[str, Any]] = {}
        self._neighbours: dict[bytes, str] = {}
        self._board: Switchboard | None = None
        try:
            self._muster()
        except BaseException:
            self.stop()
            raise

    @property
    def deaths(self) -> Deaths:
        return self._deaths

    def epitaph(self) -> str:
        return ""

    def interrupt_children(self, pe: int, seconds: float) -> None:
        self._span.gather("interrupt_children", pe, seconds, hosts=[self._span.placement.hosts[pe]])

    def stop(self) -> None:
        if self._board is not None:
            self._board.close()

    def _muster(self) -> None:
        """Set `client` and `ids`, and call `_open` and `_enlist`."""
        raise NotImplementedError

    def _trouble(self) -> str:
        """Why the start cannot go on, if that is known."""
        if not (deaths := self.deaths):
            return ""
        name, status = next(iter(deaths.items()))
        where = f" on {self._names[name]}" if isinstance(name, int) and name in self._names else ""
        return reports.lines(f"{reports.how_it_died([name], status)}{where}.", self.epitaph())

    def _await(self, ready: Callable[[], Any], seconds: float, late: Callable[[], str]) -> None:
        began = time.monotonic()
        deadline = began + seconds
        while not ready():
            if seconds < math.inf and time.monotonic() - began > _QUIET_SECONDS:
                self._start.say("The PEs are still starting. An interrupt gives it up.")
            if self._start.abandon.wait(0.005):
                raise PgasError("the lab was stopped while it started.")
            if trouble := self._trouble() or (time.monotonic() > deadline and late()):
                raise failure(trouble)

    def _open(self, address: str) -> Switchboard:
        self._board = Switchboard(address, patience(), self._on_news)
        return self._board

    def _hosts_of(self, pes: Iterable[int]) -> str:
        return ", ".join(dict.fromkeys(self._names.get(pe, "an unknown host") for pe in pes))

    def _on_each(self, calls: Sequence[Callable[[], Any]], what: str) -> list[Any]:
        """Have each engine make its call. The first error ends the wait: the rest may need it."""
        futures = send(self.client, self.ids, calls)

        def failed() -> list[int]:
            done = ((k, future.result()) for k, future in enumerate(futures) if future.done())
            return [k for k, result in done if isinstance(result, Exception)]

        def late() -> str:
            slow = self._hosts_of(k for k, future in enumerate(futures) if not future.done())
            return reports.lines(f"{slow} did not {what} in {seconds:.0f} s.", self.epitaph())

        seconds = _STEP_SECONDS + len(calls) / 8
        self._await(lambda: failed() or all(future.done() for future in futures), seconds, late)
        if wrong := failed():
            cause = getattr(error := futures[wrong[0]].result(), "evalue", error)
            cure = f"\n{INSTALL_MPI}" * ("MPI library" in str(cause) or "mpi4py" in str(cause))
            raise failure(f"{self._hosts_of(wrong[:1])} could not {what}: {cause}{cure}")
        return [future.result() for future in futures]

    def _greet(self) -> None:
        """Make sure that every engine answers, and that it is like us."""
        n = len(self.ids)
        deadline = time.monotonic() + _STEP_SECONDS

        def wait(ready: Callable[[], bool]) -> None:
            self._await(ready, deadline - time.monotonic(), lambda: "some engines do not answer.")

        greet(self.client, self.ids, wait)
        answers = self._on_each([partial(eval, _VERSIONS, {})] * n, "answer")
        for k, (host, ours, python) in enumerate(answers):
            self._names.setdefault(k, host)
            has = f"{f'pgaslab {ours}' if ours else 'no pgaslab'} on Python {python}"
            require_alike(self._names[k], has)

    def _enlist(self, board: Switchboard, mpi: bool) -> None:
        n, size = len(self.ids), chosen_heap(self._plan.heap)
        enlist = partial(member.enlist, board.ticket, size, self.owned)
        calls = [partial(enlist, None if mpi else (k, n)) for k in range(n)]
        postings = self._on_each(calls, "start MPI and its agent" if mpi else "start its agent")
        if odd := [k for k, posting in enumerate(postings) if posting.n != n]:
            raise failure(
                f"MPI on {self._hosts_of(odd)} made a job of {postings[odd[0]].n}, not {n}: "
                "mpi4py uses another MPI library than the launcher's. `pgaslab doctor` names both."
            )
        self._pes = [posting.pe for posting in postings]
        order = sorted(range(n), key=self._pes.__getitem__)
        self.ids = [self.ids[k] for k in order]
        self._names = {pe: self._names[k] for pe, k in enumerate(order)}
        postings = [postings[k] for k in order]
        firsts = {first: host for host, first in enumerate(sorted({p.first for p in postings}))}
        self._await(lambda: len(self._agents) == len(firsts), _STEP_SECONDS, lambda: "no agent.")
        board.open = False
        directories = [postings[posting.first].directory for posting in postings]
        self._on_each([partial(member.settle, each) for each in directories], "make its PEs")
        hosts = tuple(firsts[posting.first] for posting in postings)
        self._post_agents(board, Placement(hosts, tuple(self._names[pe] for pe in firsts)))

    def _post_agents(self, board: Switchboard, placement: Placement) -> None:
        span, peers = self._span, sorted(self._agents, key=lambda peer: self._agents[peer]["pes"])
        span.join(placement, [partial(board.call, peer) for peer in peers])
        span.heap_bytes = min(hello["heap_bytes"] for hello in self._agents.values())
        seats: dict[int, Seat] = {}
        caveats: dict[str, list[str]] = {}
        for host, (places, notes) in span.gather("seat", self._names, self._plan.bind).items():
            seats |= zip(placement.pes_of(host), places, strict=True)
            for note in notes:
                caveats.setdefault(note, []).append(placement.names[host])
        # A ring, so that a link between two hosts is missed even while we still reach both.
        for host, ticket in span.gather("listen").items() if len(peers) > 1 else ():
            self._neighbours[peers[host - 1]] = placement.names[host]
            board.call(peers[host - 1], "watch", ticket)
        span.states()
        if trouble := self._trouble():
            raise failure(trouble)
        notes = tuple(f"on {name_hosts(names)}, {note}" for note, names in caveats.items())
        in_order = tuple(seats[pe] for pe in range(span.n))
        self.layout = Layout(in_order, self._plan.bind, notes, mpi=len(peers) > 1)

    def _on_news(self, peer: bytes, kind: str, *details: Any) -> None:
        """On the switchboard's thread."""
        deaths = dict(self._deaths)
        if kind == "agent":
            self._agents[peer] = details[0]
        elif kind == "died":
            rank, status, _ = details
            deaths[self._pes[rank] if self._pes else rank] = status
        elif kind == "gone":
            # An agent cannot learn the status, as a keeper can.
            deaths.setdefault(details[0], "died")
        elif kind == "lost":
            pes = self._agents[peer]["pes"]
            what = reports.Loss(f"host {self._hosts_of(pes)} ({name_pes(pes)}) was lost: {_GONE}")
            deaths = {**dict.fromkeys(pes, what), **deaths}
        elif kind == "cut" and not deaths:
            ends = f"{self._hosts_of(self._agents[peer]['pes'])} and {self._neighbours[peer]}"
            deaths[f"link between hosts {ends}"] = "was lost"
        self._deaths = deaths


def failure(cause: str) -> PgasError:
    return PgasError(f"the lab could not start: {cause}".rstrip())


def require_alike(host: str, has: str) -> None:
    if has != link.versions():
        raise failure(
            f"{host} has {has}, and {socket.gethostname()} has {link.versions()}. "
            "Install the same on every host."
        )
