"""The process that stands in for the notebook on a host. The host's first PE starts it.

It maps the segment and reads the spools, so it can answer while PEs are busy, stuck or dead. When
the notebook hangs up or falls silent, it removes all that the lab had on the host.
"""

from __future__ import annotations

import os
import pickle
import shutil
import signal
import socket
import sys
import tempfile
import time
from contextlib import suppress
from operator import attrgetter
from typing import Any

import psutil
import zmq

from pgaslab.engine import link
from pgaslab.engine.server import ENDINGS
from pgaslab.host import Agent, Host, binding, machine
from pgaslab.lab import engines
from pgaslab.lab.spool import Spools
from pgaslab.telemetry.tables import Seat

_CALL_SECONDS = 20
_TURN_SECONDS = 0.25


class Deputy:
    """The notebook calls the methods of this, and of its `agent` and its `spools`."""

    def __init__(self, fd: int, directory: str, ticket: link.Ticket) -> None:
        self.host = Host.adopt(fd)
        self.agent = Agent(self.host)
        self.pes = [window.pe for window in self.host.windows]
        self.spools = Spools(directory, self.pes, self.host.n)
        self.living: dict[int, psutil.Process] = {}
        self.neighbour: zmq.Socket[bytes] | None = None
        self._ticket = ticket
        self._context = zmq.Context()
        self._lines: list[zmq.Socket[bytes]] = []
        self._waiting = zmq.Poller()
        self._door = socket.socket(socket.AF_UNIX)
        # Relative, since a socket's whole path must fit in about 100 bytes.
        os.chdir(directory)
        self._door.bind("door")
        self._door.listen(len(self.pes))

    def seat(self, names: dict[int, str], bind: str) -> tuple[list[Seat], list[str]]:
        """Once every PE has attached: pin them, and give their seats and this host's caveats."""
        self._waiting.unregister(self._door)
        self._door.close()
        self.living = {state.pe: psutil.Process(state.pid) for state in self.host.states()}
        seats = binding.seat(names[self.pes[0]], [each.pid for each in self.living.values()], bind)
        return seats, machine.caveats(len(self.pes))

    def describe(self, bind: str) -> dict[str, Any]:
        from pgaslab.measure.hardware import describe_machine

        return describe_machine(self.host.n, bind)

    def listen(self) -> link.Ticket:
        """Let another host's agent keep an eye on its link to this one."""
        self._lines.append(link.beating(self._context, zmq.ROUTER, self._ticket.patience * 2))
        address = link.address_towards(self._ticket.reachable_address())
        # Longer than the notebook's own, which has the better words for a host that is gone.
        return link.listen(self._lines[-1], address, self._ticket.patience + 2)

    def watch(self, ticket: link.Ticket) -> None:
        line, self.neighbour = link.dial(self._context, ticket)
        self._lines.append(line)
        self._waiting.register(self.neighbour, zmq.POLLIN)

    def interrupt_children(self, pe: int, seconds: float) -> None:
        if pe in self.living:
            engines.interrupt_children(self.living[pe].pid, seconds)

    def serve(self) -> None:
        line, news = link.dial(self._context, self._ticket)
        if not news.poll(_CALL_SECONDS * 1000) or link.hung_up(news):
            where = f"{self._ticket.reachable_address()}:{self._ticket.port}"
            sys.exit(f"it cannot reach the notebook at {where}. Give address= one that it can.")
        hello = {"pes": self.pes, "heap_bytes": self.host.heap_bytes}
        line.send_multipart(link.frames("agent", hello))
        _report(os.getcwd())
        for source in (line, news, self._door):
            self._waiting.register(source, zmq.POLLIN)
        linked, due = False, 0.0
        while True:
            ready: dict[Any, int] = dict(self._waiting.poll(int(_TURN_SECONDS * 1000)))
            if news in ready:
                return
            if self._door.fileno() in ready:
                with self._door.accept()[0] as visitor:
                    socket.send_fds(visitor, [b"."], [self.host.fd])
            if self.neighbour is not None and self.neighbour in ready:
                # Hosts that a firewall keeps apart were never linked this way.
                if not link.hung_up(self.neighbour):
                    linked = True
                elif linked:
                    line.send_multipart(link.frames("cut"))
            # An empty message only tests the line.
            if line in ready and (parts := line.recv_multipart())[0]:
                line.send_multipart(self._answer(*link.message(parts)))
            if time.monotonic() > due:
                due = time.monotonic() + _TURN_SECONDS
                self.spools.trim()
                for pe in [pe for pe, process in self.living.items() if _has_ended(process)]:
                    del self.living[pe]
                    self.host.mark_dead(pe)
                    line.send_multipart(link.frames("gone", pe))

    def _answer(self, number: int, method: str, arguments: tuple[Any, ...]) -> list[memoryview]:
        try:
            return link.frames("answer", number, attrgetter(method)(self)(*arguments), None)
        except Exception as error:
            return link.frames("answer", number, None, error)

    def release(self, owned: bool) -> None:
        """End the PEs if they are the lab's. Others' engines are only taken out of their run."""
        if not owned:
            for _ in range(10):
                self.host.cancel()
                time.sleep(0.02)
        for process in self.living.values() if owned else ():
            with suppress(psutil.Error):
                process.kill()


def _has_ended(process: psutil.Process) -> bool:
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.Error:
        return True


def _report(directory: str) -> None:
    """Tell the PE that started us where to write, and let go of its pipe."""
    print(directory, flush=True)
    nothing = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nothing, 1)
    os.dup2(nothing, 2)


def main() -> None:
    ticket, fd, owned = pickle.load(sys.stdin.buffer)
    for number in ENDINGS:
        signal.signal(number, lambda *_: sys.exit())
    directory, deputy = tempfile.mkdtemp(prefix="pgaslab-"), None
    try:
        deputy = Deputy(fd, directory, ticket)
        deputy.serve()
    finally:
        for number in ENDINGS:
            signal.signal(number, signal.SIG_IGN)
        shutil.rmtree(directory, ignore_errors=True)
        if deputy is not None:
            deputy.release(owned)
    os._exit(0)


if __name__ == "__main__":
    main()
