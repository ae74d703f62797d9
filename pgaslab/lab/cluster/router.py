"""The notebook's end of the lines to every keeper and agent."""

from __future__ import annotations

import os
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from typing import Any

import zmq

from pgaslab.engine import link

_PROBE_SECONDS = 0.25


class LineLostError(Exception):
    """The other end hung up, or fell silent."""


class Switchboard:
    """Listens at `address`. One thread owns the socket, and any thread may call.

    `on_news(peer, kind, *details)` is called on that thread with what a peer says unasked, and
    with "lost" when an agent's line has gone. Setting `open` to False shuts out newcomers.
    """

    def __init__(self, address: str, patience: float, on_news: Callable[..., None]) -> None:
        self.open = True
        self._on_news = on_news
        self._context = zmq.Context()
        self._line = link.beating(self._context, zmq.ROUTER, patience)
        # Sending to a peer that has gone then fails, which is how we learn of it.
        self._line.router_mandatory = True
        try:
            self.ticket = link.listen(self._line, address, patience)
        except zmq.ZMQError as error:
            self._context.destroy(linger=0)
            raise ValueError(f"address: cannot listen at {address}: {error.strerror}.") from None
        self._known: set[bytes] = set()
        self._pending: dict[bytes, dict[int, Future[Any]]] = {}
        self._numbers = count()
        self._outbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._closed = False
        self._lock = threading.Lock()
        self._woken, self._wake = os.pipe()
        self._thread = threading.Thread(target=self._work, name="pgaslab lines", daemon=True)
        self._thread.start()

    def tell(self, peer: bytes, *message: Any) -> None:
        self._post((peer, link.frames(*message), None, None))

    def call(self, peer: bytes, method: str, *arguments: Any) -> Future[Any]:
        """Have an agent call a method. The future fails with its error, or `LineLostError`."""
        future: Future[Any] = Future()
        number = next(self._numbers)
        if not self._post((peer, link.frames(number, method, arguments), number, future)):
            future.set_exception(LineLostError())
        return future

    def close(self) -> None:
        """Hang up, which tells every keeper and agent to end."""
        self._post(None)
        self._thread.join()

    def _post(self, item: Any) -> bool:
        with self._lock:
            if self._closed:
                return False
            self._closed = item is None
            self._outbox.put(item)
            os.write(self._wake, b".")
            return True

    def _work(self) -> None:
        waiting = zmq.Poller()
        waiting.register(self._line, zmq.POLLIN)
        waiting.register(self._woken, zmq.POLLIN)
        due = 0.0
        try:
            while True:
                if self._woken in dict(waiting.poll(int(_PROBE_SECONDS * 1000))):
                    os.read(self._woken, 65536)
                while self._line.poll(0):
                    self._receive(*self._line.recv_multipart())
                while not self._outbox.empty():
                    if (item := self._outbox.get()) is None:
                        return
                    self._send(*item)
                if time.monotonic() > due:
                    due = time.monotonic() + _PROBE_SECONDS
                    for peer in list(self._pending):
                        self._send(peer, [b""], None, None)
        finally:
            self._context.destroy(linger=0)
            with self._lock:
                self._closed = True
                os.close(self._woken)
                os.close(self._wake)
            for peer in list(self._pending):
                self._drop(peer)

    def _send(self, peer: bytes, parts: Any, number: Any, future: Future[Any] | None) -> None:
        if future is not None:
            if peer not in self._pending:
                future.set_exception(LineLostError())
                return
            self._pending[peer][number] = future
        try:
            self._line.send_multipart([peer, *parts], zmq.NOBLOCK)
        except zmq.ZMQError:
            if peer in self._pending:
                # Told first, so that whoever waits for an answer finds the loss on record.
                self._on_news(peer, "lost")
                self._drop(peer)

    def _drop(self, peer: bytes) -> None:
        for future in self._pending.pop(peer).values():
            future.set_exception(LineLostError())

    def _receive(self, peer: bytes, *parts: bytes) -> None:
        if not (self.open or peer in self._known):
            return
        self._known.add(peer)
        kind, *details = link.message(parts)
        if kind != "answer":
            if kind == "agent":
                self._pending[peer] = {}
            self._on_news(peer, kind, *details)
            return
        number, value, error = details
        with suppress(KeyError):
            future = self._pending[peer].pop(number)
            future.set_result(value) if error is None else future.set_exception(error)
