"""The notebook's end of the connections to every rank wrapper and node daemon."""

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

from pgaslab.launch.remote import link

_PROBE_SECONDS = 0.25


class ConnectionLostError(Exception):
    """The other end hung up, or fell silent."""


class Router:
    """Listens at `address`. One thread owns the socket, and any thread may call.

    `on_message(peer, kind, *details)` is called on that thread with what a peer says unasked, and
    with "lost" when a daemon's connection has gone. Setting `open` to False shuts out newcomers.
    """

    def __init__(self, address: str, patience: float, on_message: Callable[..., None]) -> None:
        self.open = True
        self._on_message = on_message
        self._context = zmq.Context()
        self._socket = link.heartbeat_socket(self._context, zmq.ROUTER, patience)
        # Sending to a peer that has gone then fails, which is how we learn of it.
        self._socket.router_mandatory = True
        try:
            self.ticket = link.listen(self._socket, address, patience)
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
        self._thread = threading.Thread(target=self._work, name="pgaslab router", daemon=True)
        self._thread.start()

    def tell(self, peer: bytes, *message: Any) -> None:
        self._post((peer, link.frames(*message), None, None))

    def call(self, peer: bytes, method: str, *arguments: Any) -> Future[Any]:
        """Have a daemon call a method. The future has its error, or `ConnectionLostError`."""
        future: Future[Any] = Future()
        number = next(self._numbers)
        if not self._post((peer, link.frames(number, method, arguments), number, future)):
            future.set_exception(ConnectionLostError())
        return future

    def close(self) -> None:
        """Hang up, which tells every wrapper and daemon to end."""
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
        poller = zmq.Poller()
        poller.register(self._socket, zmq.POLLIN)
        poller.register(self._woken, zmq.POLLIN)
        due = 0.0
        try:
            while True:
                if self._woken in dict(poller.poll(int(_PROBE_SECONDS * 1000))):
                    os.read(self._woken, 65536)
                while self._socket.poll(0):
                    self._receive(*self._socket.recv_multipart())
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
                future.set_exception(ConnectionLostError())
                return
            self._pending[peer][number] = future
        try:
            self._socket.send_multipart([peer, *parts], zmq.NOBLOCK)
        except zmq.ZMQError:
            if peer in self._pending:
                # Told first, so that whoever waits for an answer finds the loss on record.
                self._on_message(peer, "lost")
                self._drop(peer)

    def _drop(self, peer: bytes) -> None:
        for future in self._pending.pop(peer).values():
            future.set_exception(ConnectionLostError())

    def _receive(self, peer: bytes, *parts: bytes) -> None:
        if not (self.open or peer in self._known):
            return
        self._known.add(peer)
        kind, *details = link.message(parts)
        if kind != "answer":
            if kind == "daemon":
                self._pending[peer] = {}
            self._on_message(peer, kind, *details)
            return
        number, value, error = details
        with suppress(KeyError):
            future = self._pending[peer].pop(number)
            future.set_result(value) if error is None else future.set_exception(error)
