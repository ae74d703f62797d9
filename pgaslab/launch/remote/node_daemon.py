"""The process that stands in for the notebook on a host. The host's first PE starts it.

It maps the segment and reads the spools, so it can answer while PEs are busy, stuck or dead. When
the notebook hangs up or falls silent, it removes all that the lab had on the host.
"""

from __future__ import annotations

import os
import pickle
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import zmq

from pgaslab.host import Agent, Host, binding, machine
from pgaslab.launch import engines
from pgaslab.launch.guard import Child, Guard, exit_on_signals, has_ended
from pgaslab.launch.output import Spools
from pgaslab.launch.remote import link
from pgaslab.telemetry.tables import CpuBinding

_POLL_SECONDS = 0.25


class NodeDaemon:
    """The notebook calls the methods of this, and of its `agent` and its `spools`.

    If the PEs are `owned` by the lab, `guard` is given them to end.
    """

    def __init__(self, fd: int, ticket: link.Ticket, guard: Guard, owned: bool) -> None:
        self.host = Host.adopt(fd)
        self.agent = Agent(self.host)
        self.pes = [window.pe for window in self.host.windows]
        self.spools = Spools(guard.directory, self.pes, self.host.n)
        self._ticket, self._guard, self._owned = ticket, guard, owned
        #: The process of each PE that still lives.
        self._pids: dict[int, int] = {}
        self._context = zmq.Context()
        self._poller = zmq.Poller()
        self._sockets: list[zmq.Socket[bytes]] = []
        self._neighbour_events: zmq.Socket[bytes] | None = None
        # PEs that MPI has not given the segment fetch it here. The path is relative, since a
        # socket's whole path must fit in about 100 bytes.
        self._segment_socket = socket.socket(socket.AF_UNIX)
        os.chdir(guard.directory)
        self._segment_socket.bind(link.SEGMENT_SOCKET)
        self._segment_socket.listen(len(self.pes))

    def bind(self, names: dict[int, str], bind: str) -> tuple[list[CpuBinding], list[str]]:
        """Once every PE has attached: pin them, and give their places and this host's caveats."""
        self._poller.unregister(self._segment_socket)
        self._segment_socket.close()
        self._pids = {state.pe: state.pid for state in self.host.states()}
        if self._owned:
            self._guard.add(*map(Child, self._pids.values()))
        bindings = binding.bind_processes(names[self.pes[0]], list(self._pids.values()), bind)
        return bindings, machine.caveats(len(self.pes))

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function on this host."""
        return function(*arguments)

    def listen(self) -> link.Ticket:
        """Let another host's daemon keep an eye on its link to this one."""
        patience = self._ticket.patience
        self._sockets.append(link.heartbeat_socket(self._context, zmq.ROUTER, patience * 2))
        address = link.address_towards(self._ticket.reachable_address())
        # Longer than the notebook's own, which has the better words for a host that is gone.
        return link.listen(self._sockets[-1], address, patience + 2)

    def watch(self, ticket: link.Ticket) -> None:
        channel, self._neighbour_events = link.connect(self._context, ticket)
        self._sockets.append(channel)
        self._poller.register(self._neighbour_events, zmq.POLLIN)

    def interrupt_children(self, pe: int, seconds: float) -> None:
        if pe in self._pids:
            engines.interrupt_children(self._pids[pe], seconds)

    def serve(self) -> None:
        channel, events = link.call_notebook(self._context, self._ticket)
        hello = {"pes": self.pes, "heap_bytes": self.host.heap_bytes}
        channel.send_multipart(link.frames("daemon", hello))
        _report(os.getcwd())
        for source in (channel, events, self._segment_socket):
            self._poller.register(source, zmq.POLLIN)
        linked, due = False, 0.0
        while True:
            ready: dict[Any, int] = dict(self._poller.poll(int(_POLL_SECONDS * 1000)))
            if events in ready:
                return
            if self._segment_socket.fileno() in ready:
                with self._segment_socket.accept()[0] as engine:
                    socket.send_fds(engine, [b"."], [self.host.fd])
            if self._neighbour_events is not None and self._neighbour_events in ready:
                # Hosts that a firewall keeps apart were never linked this way.
                if not link.hung_up(self._neighbour_events):
                    linked = True
                elif linked:
                    channel.send_multipart(link.frames("cut"))
            # An empty message only tests the connection.
            if channel in ready and (parts := channel.recv_multipart())[0]:
                channel.send_multipart(self._answer(*link.message(parts)))
            if time.monotonic() > due:
                due = time.monotonic() + _POLL_SECONDS
                self.spools.trim()
                for pe in [pe for pe, pid in self._pids.items() if has_ended(pid)]:
                    self._guard.forget(self._pids.pop(pe))
                    self.host.mark_dead(pe)
                    channel.send_multipart(link.frames("gone", pe))

    def _answer(self, number: int, method: str, arguments: tuple[Any, ...]) -> list[memoryview]:
        try:
            return link.frames("answer", number, attrgetter(method)(self)(*arguments), None)
        except Exception as error:
            return link.frames("answer", number, None, error)

    def release_borrowed(self) -> None:
        """Take engines that outlive the lab out of their run."""
        if not self._owned:
            for _ in range(10):
                self.host.cancel()
                time.sleep(0.02)


def _report(directory: str) -> None:
    """Tell the PE that started us where to write, and let go of its pipe."""
    print(directory, flush=True)
    nothing = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nothing, 1)
    os.dup2(nothing, 2)


def main() -> None:
    ticket, fd, owned = pickle.load(sys.stdin.buffer)
    exit_on_signals()
    guard = Guard(tempfile.gettempdir())
    try:
        daemon = NodeDaemon(fd, ticket, guard, owned)
        daemon.serve()
    except link.UnreachableError as error:
        sys.exit(str(error))
    finally:
        guard.close()
    daemon.release_borrowed()
    os._exit(0)


if __name__ == "__main__":
    main()
