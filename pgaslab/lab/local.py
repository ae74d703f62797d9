"""Engines on this machine."""

from __future__ import annotations

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from pgaslab.engine.messages import DIGESTS, Spool
from pgaslab.errors import PgasError
from pgaslab.host import Host, last_words
from pgaslab.lab.engines import send
from pgaslab.lab.forkserver import ForkServer
from pgaslab.lab.reports import how_it_died
from pgaslab.lab.spool import SpoolReader
from pgaslab.telemetry.tables import Place

_log = logging.getLogger("pgaslab.cluster")


class LocalEngines:
    """An `ipp.Cluster` of `host.n` forked engines. See `engines.Engines`.

    Starting blocks, on a thread with no event loop, and is given up once `abandon` is set.
    """

    def __init__(self, host: Host, abandon: threading.Event) -> None:
        self.client: Any = None
        self._host = host
        self._abandon = abandon
        self._deadline = time.monotonic() + 120 + 4 * host.n
        self._context: Any = None
        self._cluster: Any = None
        self._server = ForkServer(host.fd, self._on_death)
        self._spools = [Spool.of(self._server.directory, pe) for pe in range(host.n)]
        self._readers = [SpoolReader(spool, host.n) for spool in self._spools]
        try:
            self._start_cluster()
            self._connect()
        except BaseException:
            self.stop()
            raise

    @property
    def deaths(self) -> Mapping[int | str, int]:
        return self._server.deaths

    def output(self, pe: int) -> SpoolReader:
        return self._readers[pe]

    def last_words(self, pe: int) -> Place | None:
        return last_words(self._spools[pe].crash)

    def interrupt_children(self, pe: int, since: float) -> None:
        import psutil

        with suppress(psutil.Error):
            for child in psutil.Process(self._host.states()[pe].pid).children(recursive=True):
                # The system knows a process's start only to within a second.
                if child.create_time() > since - 1:
                    child.send_signal(signal.SIGINT)

    def stop(self) -> None:
        if self.client is not None:
            self.client.close(linger=0)
        if self._context is not None:
            self._context.destroy(linger=0)
        self._server.stop()
        if self._cluster is not None:
            self._cluster.stop_cluster_sync()

    def _start_cluster(self) -> None:
        # Imported only now, so that the server does its own importing meanwhile.
        import ipyparallel

        from pgaslab.lab.launchers import ForkControllerLauncher, ForkEngineSetLauncher

        cluster = self._cluster = ipyparallel.Cluster(
            n=self._host.n,
            controller=ForkControllerLauncher,
            engines=ForkEngineSetLauncher,
            profile_dir=self._server.directory,
            cluster_id="",
            cluster_file="",
            load_profile=False,
            shutdown_atexit=False,
            send_engines_connection_env=False,
            parent=None,
            log=_log,
        )
        cluster.start_controller_sync(server=self._server)
        self._await("its controller", cluster.controller.connection_info)
        cluster.start_engines_sync(server=self._server)
        self._await("its PEs", lambda: all(state.pid for state in self._host.states()))

    def _connect(self) -> None:
        import zmq

        from pgaslab.lab.launchers import LabClient

        self._context = zmq.Context()
        self._context.setsockopt(zmq.LINGER, 0)
        client = self.client = LabClient(
            self._cluster.controller.connection_info()["client"],
            cluster=self._cluster,
            context=self._context,
            profile_dir=self._server.directory,
            ipython_dir=self._server.directory,
            timeout=60,
            digest_history_size=DIGESTS,
        )
        self._await("its PEs' registration", lambda: len(client.ids) == self._host.n)
        # The controller drops a message to an engine that is still connecting, so ask until
        # each has answered. Answers keep their order: what is unanswered then never will be.
        pause = 0.1
        while True:
            greetings = send(client, [partial(os.getpid)] * self._host.n)
            self._await("an answer", partial(_done_or_late, greetings, time.monotonic() + pause))
            if all(greeting.done() for greeting in greetings):
                break
            pause *= 2
        client.outstanding.clear()

    def _await(self, what: str, ready: Callable[[], Any]) -> None:
        while not ready():
            if self._abandon.wait(0.004):
                raise PgasError("the lab was stopped while it started.")
            for name, status in self.deaths.items():
                said = self._server.log()
                if isinstance(name, int):
                    said += self._readers[name].stderr.read().decode(errors="replace")
                death = how_it_died([name], status)
                raise PgasError(f"the lab could not start: {death}.\n{said}".rstrip())
            if time.monotonic() > self._deadline:
                said = self._server.log()
                raise PgasError(f"the lab gave up waiting for {what}.\n{said}".rstrip())

    def _on_death(self, name: int | str) -> None:
        if name != "controller":
            for pe in [name] if isinstance(name, int) else range(self._host.n):
                self._host.mark_dead(pe)


def _done_or_late(futures: list[Future[Any]], deadline: float) -> bool:
    return all(future.done() for future in futures) or time.monotonic() > deadline
