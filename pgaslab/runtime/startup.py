"""What the core calls back for, above all to start a job if this process is in none."""

from __future__ import annotations

import threading
from contextlib import AbstractContextManager
from typing import Any

from numpy.typing import NDArray

from pgaslab import core
from pgaslab.host import Host
from pgaslab.host.diagnosis import diagnose
from pgaslab.runtime import c_threads, pe, runs, threads
from pgaslab.transport import launchers


class Hooks:
    """The Python half of the runtime, as the core sees it."""

    def __init__(self) -> None:
        self._own_host: Host | None = None
        self._starting = threading.Lock()

    def start(self) -> None:
        """Join the job that a launcher started, or make one of one PE if there is no other rank."""
        with self._starting:
            if pe.has_joined():
                return
            if launchers.stated_size() != 1:
                from pgaslab.runtime import unattended

                unattended.start()
            else:
                self._own_host = host = Host(1)
                host.leave_unsupervised()
                pe.join(host.fd, 0)
                runs.begin(host.begin())
                core.start_run()

    def is_single_threaded(self) -> bool:
        return threads.is_single_threaded() and (not core.return_address() or c_threads.are_idle())

    def raise_deadlock(self) -> None:
        """Raise the deadlock of a job of one PE, which has nobody else to notice it."""
        assert self._own_host is not None
        error = diagnose(self._own_host, self._own_host.states())
        core.open_locks()
        raise error

    def scratch(self, like: NDArray[Any]) -> AbstractContextManager[NDArray[Any]]:
        return pe.current().heap.scratch(like, "a collective on an array in Fortran order")
