"""Making PEs of a client's engines, and keeping track of what becomes of them."""

from __future__ import annotations

import os
import socket
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from pgaslab.errors import lines
from pgaslab.host import Placement
from pgaslab.host.binding import JobMap, name_hosts
from pgaslab.host.crashes import Deaths, HostLost
from pgaslab.host.segment import chosen_heap
from pgaslab.lab.cluster.commands import INSTALL_MPI
from pgaslab.lab.cluster.proxy import MultiHostProxy, RemoteOutput
from pgaslab.lab.cluster.router import Router
from pgaslab.lab.options import LabConfig
from pgaslab.launch.engines import Engines, Start, start_failure
from pgaslab.launch.remote import joining, link
from pgaslab.telemetry.tables import CpuBinding, name_pes

_LOST_SECONDS = 10.0
_GONE = "it is down, or the link to it is, or its part of the job was ended"
#: For each step of joining, once the engines run.
STEP_SECONDS = 60.0


def patience() -> float:
    """The seconds of silence after which a host counts as lost."""
    text = os.environ.get("PGASLAB_LOST_SECONDS", "").strip() or _LOST_SECONDS
    with suppress(ValueError):
        if 1 <= float(text) <= 86400:
            return float(text)
    raise ValueError(f"PGASLAB_LOST_SECONDS must be from 1 to 86400 seconds, not {text!r}.")


class EngineSet(Engines):
    """Engines on any hosts. A subclass's `start` sets `client` and `ids`, and calls `_make_pes`."""

    #: Whether the engines end with the lab.
    owned = True

    def __init__(self, hosts: MultiHostProxy, config: LabConfig, start: Start) -> None:
        super().__init__(start)
        self.output = RemoteOutput(hosts)
        self._hosts, self._config = hosts, config
        self._remote_deaths: Deaths = {}
        #: Each rank's PE, once that is known. Until then, `_names` goes by rank too.
        self._pes: list[int] = []
        self._names: dict[int, str] = {}
        self._daemons: dict[bytes, dict[str, Any]] = {}
        self._neighbours: dict[bytes, str] = {}
        self._router: Router | None = None

    @property
    def deaths(self) -> Deaths:
        return {**self._remote_deaths, **super().deaths}

    def interrupt_children(self, pe: int, seconds: float) -> None:
        host = self._hosts.placement.hosts[pe]
        self._hosts.gather("interrupt_children", pe, seconds, hosts=[host])

    def stop(self) -> None:
        if self._router is not None:
            self._router.close()
        super().stop()

    def _host_of(self, name: int | str) -> str:
        return f" on {self._names[name]}" if isinstance(name, int) and name in self._names else ""

    def _open(self, address: str) -> Router:
        self._router = Router(address, patience(), self._on_message)
        return self._router

    def _hosts_of(self, pes: Iterable[int]) -> str:
        return ", ".join(dict.fromkeys(self._names.get(pe, "an unknown host") for pe in pes))

    def _on_each(self, calls: Sequence[Callable[[], Any]], what: str) -> list[Any]:
        """Have each engine make its call. The first error ends the wait: the rest may need it."""
        futures = self.send(calls)

        def failed() -> list[int]:
            done = ((k, future.result()) for k, future in enumerate(futures) if future.done())
            return [k for k, result in done if isinstance(result, Exception)]

        def late() -> str:
            slow = self._hosts_of(k for k, future in enumerate(futures) if not future.done())
            return lines(f"{slow} did not {what} in {seconds:.0f} s.", self.launcher_log())

        seconds = STEP_SECONDS + len(calls) / 8
        self._await(lambda: failed() or all(future.done() for future in futures), seconds, late)
        if wrong := failed():
            cause = getattr(error := futures[wrong[0]].result(), "evalue", error)
            cure = INSTALL_MPI if "MPI library" in str(cause) or "mpi4py" in str(cause) else ""
            host = self._hosts_of(wrong[:1])
            raise start_failure(lines(f"{host} could not {what}: {cause}", cure))
        return [future.result() for future in futures]

    def _make_pes(self, router: Router, mpi: bool) -> None:
        n, size = len(self.ids), chosen_heap(self._config.heap)
        join = partial(joining.join_job, router.ticket, size, self.owned)
        calls = [partial(join, None if mpi else (k, n)) for k in range(n)]
        members = self._on_each(calls, "start MPI and its daemon" if mpi else "start its daemon")
        if odd := [k for k, member in enumerate(members) if member.n != n]:
            raise start_failure(
                f"MPI on {self._hosts_of(odd)} made a job of {members[odd[0]].n}, not {n}: "
                "mpi4py uses another MPI library than the launcher's. `pgaslab doctor` names both."
            )
        self._pes = [member.pe for member in members]
        order = sorted(range(n), key=self._pes.__getitem__)
        self.ids = [self.ids[k] for k in order]
        self._names = {pe: self._names[k] for pe, k in enumerate(order)}
        members = [members[k] for k in order]
        firsts = {first: host for host, first in enumerate(sorted({p.first for p in members}))}
        late = "a host's daemon did not call the notebook."
        self._await(lambda: len(self._daemons) == len(firsts), STEP_SECONDS, lambda: late)
        router.open = False
        directories = [members[member.first].directory for member in members]
        self._on_each(
            [partial(joining.start_service, each) for each in directories], "make its PEs"
        )
        hosts = tuple(firsts[member.first] for member in members)
        self._connect_daemons(router, Placement(hosts, tuple(self._names[pe] for pe in firsts)))

    def _connect_daemons(self, router: Router, placement: Placement) -> None:
        proxy, peers = (
            self._hosts,
            sorted(self._daemons, key=lambda peer: self._daemons[peer]["pes"]),
        )
        proxy.join(placement, [partial(router.call, peer) for peer in peers])
        proxy.heap_bytes = min(hello["heap_bytes"] for hello in self._daemons.values())
        bindings: dict[int, CpuBinding] = {}
        caveats: dict[str, list[str]] = {}
        for host, (places, notes) in proxy.gather("bind", self._names, self._config.bind).items():
            bindings |= zip(placement.pes_of(host), places, strict=True)
            for note in notes:
                caveats.setdefault(note, []).append(placement.names[host])
        # A ring, so that a link between two hosts is missed even while we still reach both.
        if len(peers) > 1:
            for host, ticket in proxy.gather("listen").items():
                self._neighbours[peers[host - 1]] = placement.names[host]
                router.call(peers[host - 1], "watch", ticket)
        # The proxy remembers these, to answer for a host that is lost later.
        proxy.states()
        if fault := self._fault():
            raise start_failure(fault)
        notes = tuple(f"on {name_hosts(names)}, {note}" for note, names in caveats.items())
        in_order = tuple(bindings[pe] for pe in range(proxy.n))
        self.job_map = JobMap(in_order, self._config.bind, notes, mpi=len(peers) > 1)

    def _on_message(self, peer: bytes, kind: str, *details: Any) -> None:
        """On the router's thread."""
        deaths = dict(self._remote_deaths)
        if kind == "daemon":
            self._daemons[peer] = details[0]
        elif kind == "died":
            rank, status, _ = details
            deaths[self._pes[rank] if self._pes else rank] = status
        elif kind == "gone":
            # A daemon is not the PE's parent, so it cannot learn the status.
            deaths.setdefault(details[0], "died")
        elif kind == "lost":
            pes = self._daemons[peer]["pes"]
            what = HostLost(f"host {self._hosts_of(pes)} ({name_pes(pes)}) was lost: {_GONE}")
            deaths = {**dict.fromkeys(pes, what), **deaths}
        elif kind == "cut" and not deaths:
            ends = f"{self._hosts_of(self._daemons[peer]['pes'])} and {self._neighbours[peer]}"
            deaths[f"link between hosts {ends}"] = "was lost"
        self._remote_deaths = deaths


def require_alike(host: str, has: str) -> None:
    if has != link.versions():
        raise start_failure(
            f"{host} has {has}, and {socket.gethostname()} has {link.versions()}. "
            "Install the same on every host."
        )
