"""A lab's engines on this machine."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from pgaslab.errors import lines
from pgaslab.host import Host, binding, machine
from pgaslab.host.crashes import Deaths
from pgaslab.launch import ipp
from pgaslab.launch.engines import Engines, Start, interrupt_children
from pgaslab.launch.output import Spools
from pgaslab.launch.processes import Processes


class LocalEngines(Engines):
    """An engine for each PE of `host`, from the fork server, pinned as `bind` says."""

    output: Spools

    def __init__(self, host: Host, bind: str, emulated: str, start: Start) -> None:
        super().__init__(start)
        self.ids = range(host.n)
        self._host, self._bind, self._emulated = host, bind, emulated

    def start(self) -> None:
        host = self._host
        processes = self._processes = Processes()
        processes.start_server(host.fd, host.n)
        self.output = Spools(processes.directory, self.ids, host.n)
        # Imported only now, so that the server does its own importing meanwhile.
        from pgaslab.launch.ipp.client import connect_to_own

        seconds = 120 + 4 * host.n

        def await_(what: str, ready: Callable[[], Any]) -> None:
            self._await(ready, seconds, lambda: lines(f"{what} did not come.", processes.log()))

        await_("its controller", lambda: ipp.connection_info(processes.directory))
        await_("its PEs", lambda: all(state.pid for state in host.states()))
        client = self.client = connect_to_own(processes, host.n)
        await_("its PEs' registration", lambda: client.count_engines() == host.n)
        self._greet(seconds)
        pids = [state.pid for state in host.states()]
        bindings = tuple(binding.bind_processes(os.uname().nodename, pids, self._bind))
        caveats = tuple(machine.caveats(host.n))
        self.job_map = binding.JobMap(bindings, self._bind, caveats, emulated=self._emulated)

    @property
    def deaths(self) -> Deaths:
        return self._processes.deaths(self._mark_dead) if self._processes else {}

    def _mark_dead(self, name: int | str) -> None:
        if isinstance(name, int):
            self._host.mark_dead(name)
        elif name != "controller":
            # The fork server takes its process group with it.
            for pe in self.ids:
                self._host.mark_dead(pe)

    def _logs(self, name: int | str) -> str:
        assert self._processes is not None
        own = self.output.readers[name].stderr.read() if isinstance(name, int) else b""
        return lines(self._processes.log(), own.decode(errors="replace"))

    def interrupt_children(self, pe: int, seconds: float) -> None:
        interrupt_children(self._host.states()[pe].pid, seconds)
