"""The seam between starting engines and running on them."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from pgaslab.host.binding import Layout
    from pgaslab.lab.cluster.span import SpanSpools
    from pgaslab.lab.spool import Spools

#: Of PEs by number, and of other parts by name: an exit status, negative for a signal, or words.
Deaths = Mapping[int | str, int | str]


@dataclass(frozen=True)
class Start:
    """A start in progress. It is given up once `abandon` is set, and `say`s why it is slow."""

    abandon: threading.Event
    say: Callable[[str], None]


class Engines(Protocol):
    """Started engines that have joined their hosts: all that the rest of the lab knows of them."""

    @property
    def client(self) -> Any:
        """The `ipyparallel.Client`."""

    @property
    def ids(self) -> Sequence[int]:
        """Each PE's engine."""

    @property
    def layout(self) -> Layout: ...

    @property
    def deaths(self) -> Deaths: ...

    @property
    def output(self) -> Spools | SpanSpools:
        """What the PEs print and display."""

    def epitaph(self) -> str:
        """What a launcher has had to say."""

    def interrupt_children(self, pe: int, seconds: float) -> None:
        """Send SIGINT to the processes that `pe` has started in the last `seconds`."""

    def stop(self) -> None:
        """End every process, and remove every file."""


def send(client: Any, ids: Sequence[int], calls: Sequence[Callable[[], Any]]) -> list[Future[Any]]:
    """Have each engine make its own one of `calls`. An engine's error becomes its result."""
    from ipyparallel.serialize import PrePickled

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


def greet(client: Any, ids: Sequence[int], wait: Callable[[Callable[[], bool]], None]) -> None:
    """Ask until each engine has answered: the controller drops a message to one that is still
    connecting. `wait` returns once what it is given is true, or raises."""
    pause, asked = 0.1, []
    while True:
        greetings = send(client, ids, [partial(os.getpid)] * len(ids))
        asked += greetings
        wait(partial(_done_or_late, greetings, time.monotonic() + pause))
        if all(greeting.done() for greeting in greetings):
            break
        pause *= 2
    # Answers keep their order: what is unanswered now never will be.
    client.outstanding.difference_update(greeting.msg_id for greeting in asked)  # type: ignore[attr-defined]


def _done_or_late(futures: list[Future[Any]], deadline: float) -> bool:
    return all(future.done() for future in futures) or time.monotonic() > deadline


def interrupt_children(pid: int, seconds: float) -> None:
    """`Engines.interrupt_children`, on the PE's own host."""
    import psutil

    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            # A host's agent, which calls this, is itself a child of the first PE. The system
            # knows a process's start only to within a second.
            if child.pid != os.getpid() and child.create_time() > time.time() - seconds - 1:
                child.send_signal(signal.SIGINT)
