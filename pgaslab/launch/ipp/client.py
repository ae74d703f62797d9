"""The notebook's ipyparallel client."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

import zmq
from ipyparallel import Client, Cluster
from ipyparallel.cluster.launcher import BaseLauncher, ControllerLauncher, EngineLauncher
from ipyparallel.serialize import PrePickled
from traitlets import Instance

from pgaslab.launch.ipp import DIGESTS, connection_info
from pgaslab.launch.processes import Processes


class LabClient(Client):
    """A client that defines `%px` only when asked: the user may have a cluster of their own."""

    _constructed = False
    _next_count = 0.0

    def __init__(self, details: Any, directory: str, cluster: Cluster | None = None) -> None:
        context = zmq.Context()
        context.setsockopt(zmq.LINGER, 0)
        super().__init__(
            details,
            cluster=cluster,
            context=context,
            profile_dir=directory,
            ipython_dir=directory,
            timeout=60,
            digest_history_size=DIGESTS,
        )
        self._constructed = True

    def count_engines(self) -> int:
        """Count the engines that have registered."""
        # A new client is not told of those that register while its subscription is on the way.
        if time.monotonic() > self._next_count:
            self._next_count = time.monotonic() + 0.5
            self._send(self._query_stream, "connection_request").add_done_callback(
                lambda reply: self._update_engines(reply.result()["content"]["engines"])
            )
        return len(self.ids)

    def activate(self, targets: Any = "all", suffix: str = "") -> Any:
        return super().activate(targets, suffix) if self._constructed else None

    def disconnect(self) -> None:
        """Close the sockets, and end ZeroMQ's threads too."""
        self.close(linger=0)
        self._context.destroy(linger=0)


class _Running(BaseLauncher):
    """Stands in a `Cluster` for processes that the lab has started. Stopping it stops them all."""

    processes = Instance(Processes)

    def find_args(self) -> list[str]:
        return ["pgaslab"]

    def start(self, n: int = 1) -> None:
        self.n = n
        self.notify_start(None)

    async def stop(self) -> None:
        self.processes.stop()
        self.notify_stop(None)


class _RunningController(_Running, ControllerLauncher):
    pass


class _RunningEngines(_Running, EngineLauncher):
    pass


def connect_to_own(processes: Processes, n: int) -> LabClient:
    """Connect to the controller among `processes`, as to an `ipyparallel.Cluster` of `n`."""
    cluster = Cluster(
        n=n,
        controller=_RunningController,
        engines=_RunningEngines,
        profile_dir=processes.directory,
        cluster_id="",
        cluster_file="",
        load_profile=False,
        shutdown_atexit=False,
        send_engines_connection_env=False,
        parent=None,
        log=logging.getLogger("pgaslab.cluster"),
    )
    cluster.start_controller_sync(processes=processes)
    cluster.start_engines_sync(processes=processes)
    info = connection_info(processes.directory)
    assert info is not None
    return LabClient(info["client"], processes.directory, cluster)


def send(client: Client, ids: Sequence[int], calls: Sequence[Callable[[], Any]]) -> list[Any]:
    """Have each engine of `ids` make its own one of `calls`, and give the futures."""
    pickled = {key: PrePickled(call) for key, call in {id(c): c for c in calls}.items()}
    # A view would wait for every engine's output to be flushed too, and ours comes another way.
    # On the stream: a send on its bare socket can use up the signal that a reply has come.
    futures = [
        client.send_apply_request(
            client._mux_stream, pickled[id(call)], ident=client._engines[engine].encode()
        )
        for engine, call in zip(ids, calls, strict=True)
    ]
    ours = {future.msg_id for future in futures}
    client.history[-len(ours) :] = [k for k in client.history[-len(ours) :] if k not in ours]
    return futures


def forget(client: Client, futures: Sequence[Future[Any]]) -> None:
    """Keep `client.wait()` from waiting for answers that may never come."""
    client.outstanding.difference_update(future.msg_id for future in futures)  # type: ignore[attr-defined]
