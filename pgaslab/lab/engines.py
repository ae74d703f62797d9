"""The seam between starting engines and running on them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from pgaslab.engine.messages import Reply, Request
    from pgaslab.lab.spool import SpoolReader
    from pgaslab.telemetry.tables import Place


class Engines(Protocol):
    """Started engines that have joined their host: all that the rest of the lab knows of them."""

    @property
    def client(self) -> Any:
        """The `ipyparallel.Client`, in which engine ids are PE numbers."""

    @property
    def deaths(self) -> Mapping[int | str, int]:
        """Exit statuses, negative for a signal: of PEs by number, and of other parts by name."""

    def output(self, pe: int) -> SpoolReader:
        """What `pe` prints and displays."""

    def last_words(self, pe: int) -> Place | None:
        """The line at which `pe` crashed, if it could tell."""

    def interrupt_children(self, pe: int, since: float) -> None:
        """Send SIGINT to the processes that `pe` has started since the `time.time()` given."""

    def stop(self) -> None:
        """End every process, and remove every file."""


def send(client: Any, calls: Sequence[Request | Callable[[], Any]]) -> list[Future[Reply]]:
    """Have each engine make its own one of `calls`. An engine's error becomes its result."""
    from ipyparallel.serialize import PrePickled

    pickled = {key: PrePickled(call) for key, call in {id(c): c for c in calls}.items()}
    # A view would wait for every engine's output to be flushed too, and ours comes another way.
    futures = [
        client.send_apply_request(
            client._mux_socket, pickled[id(call)], ident=client._engines[pe].encode()
        )
        for pe, call in enumerate(calls)
    ]
    ours = {future.msg_id for future in futures}
    client.history[-len(ours) :] = [k for k in client.history[-len(ours) :] if k not in ours]
    return futures
