"""Engines on this machine, and the controller that every lab of our own starting has."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from pgaslab.engine.messages import DIGESTS
from pgaslab.errors import PgasError
from pgaslab.host import Host, binding, machine
from pgaslab.lab.engines import Deaths, Start, greet, interrupt_children
from pgaslab.lab.forkserver import ForkServer
from pgaslab.lab.options import Plan
from pgaslab.lab.reports import how_it_died
from pgaslab.lab.spool import Spools

_log = logging.getLogger("pgaslab.cluster")


class OwnCluster:
    """An `ipp.Cluster` whose processes are children of `server`. Its controller starts at once.

    With an `address` to listen at, the engines are launched; without, they are forked.
    """

    def __init__(self, server: ForkServer, n: int, address: str | None = None) -> None:
        # Imported only now, so that the server does its own importing meanwhile.
        import ipyparallel

        from pgaslab.lab import launchers

        self._server = server
        self._client: Any = None
        self._context: Any = None
        self._cluster = ipyparallel.Cluster(
            n=n,
            controller=launchers.ForkControllerLauncher,
            engines=launchers.RanksLauncher if address else launchers.ForkEngineSetLauncher,
            profile_dir=server.directory,
            cluster_id="",
            cluster_file="",
            load_profile=False,
            shutdown_atexit=False,
            send_engines_connection_env=False,
            parent=None,
            log=_log,
        )
        self._cluster.start_controller_sync(server=server, address=address or "127.0.0.1")

    def connection(self) -> Any:
        """The controller's details for a "client" and an "engine", once it has written them."""
        return self._cluster.controller.connection_info()

    def start_engines(self, **settings: Any) -> None:
        self._cluster.start_engines_sync(server=self._server, **settings)

    def connect(self) -> Any:
        import zmq

        from pgaslab.lab.launchers import LabClient

        self._context = zmq.Context()
        self._context.setsockopt(zmq.LINGER, 0)
        self._client = LabClient(
            self.connection()["client"],
            cluster=self._cluster,
            context=self._context,
            profile_dir=self._server.directory,
            ipython_dir=self._server.directory,
            timeout=60,
            digest_history_size=DIGESTS,
        )
        return self._client

    def stop(self) -> None:
        if self._client is not None:
            self._client.close(linger=0)
        if self._context is not None:
            self._context.destroy(linger=0)
        self._server.stop()
        self._cluster.stop_cluster_sync()


class LocalEngines:
    """`host.n` forked engines. See `engines.Engines`.

    Starting blocks, on a thread with no event loop.
    """

    def __init__(self, host: Host, plan: Plan, start: Start) -> None:
        self.ids = range(host.n)
        self._host = host
        self._abandon = start.abandon
        self._deadline = time.monotonic() + 120 + 4 * host.n
        self._cluster: OwnCluster | None = None
        self._server = ForkServer(host.fd, self._on_death)
        self.output = Spools(self._server.directory, self.ids, host.n)
        try:
            cluster = self._cluster = OwnCluster(self._server, host.n)
            self._await("its controller", cluster.connection)
            cluster.start_engines()
            self._await("its PEs", lambda: all(state.pid for state in host.states()))
            client = self.client = cluster.connect()
            self._await("its PEs' registration", lambda: client.census() == host.n)
            greet(client, self.ids, partial(self._await, "an answer"))
            seats = binding.seat(os.uname().nodename, [s.pid for s in host.states()], plan.bind)
        except BaseException:
            self.stop()
            raise
        emulated, caveats = str(plan.network or ""), tuple(machine.caveats(host.n))
        self.layout = binding.Layout(tuple(seats), plan.bind, caveats, emulated=emulated)

    @property
    def deaths(self) -> Deaths:
        return self._server.deaths

    def epitaph(self) -> str:
        return ""

    def interrupt_children(self, pe: int, seconds: float) -> None:
        interrupt_children(self._host.states()[pe].pid, seconds)

    def stop(self) -> None:
        (self._cluster or self._server).stop()

    def _await(self, what: str, ready: Callable[[], Any]) -> None:
        while not ready():
            if self._abandon.wait(0.004):
                raise PgasError("the lab was stopped while it started.")
            for name, status in self.deaths.items():
                said = self._server.log()
                if isinstance(name, int):
                    said += self.output.readers[name].stderr.read().decode(errors="replace")
                death = how_it_died([name], status)
                raise PgasError(f"the lab could not start: {death}.\n{said}".rstrip())
            if time.monotonic() > self._deadline:
                said = self._server.log()
                raise PgasError(f"the lab gave up waiting for {what}.\n{said}".rstrip())

    def _on_death(self, name: int | str) -> None:
        if name != "controller":
            for pe in [name] if isinstance(name, int) else range(self._host.n):
                self._host.mark_dead(pe)
