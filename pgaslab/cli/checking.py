"""`pgaslab run --check`: follows a script's access events, and reports at its end."""

from __future__ import annotations

import os
import threading

from pgaslab.checker import Checker
from pgaslab.engine.script import Program
from pgaslab.host import Host
from pgaslab.telemetry.findings import Check


class Checking:
    """Checks the run that has just been started on `host`."""

    def __init__(self, host: Host, program: Program) -> None:
        self._host, self._checker = host, Checker(host.n)
        self._main_file = "" if program.source is None else os.path.abspath(program.name)
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._drain, name="checker", daemon=True)
        self._thread.start()

    def _drain(self) -> None:
        while not self._over.wait(self._checker.follow(self._host)):
            pass

    def finish(self) -> Check:
        """Report, once the PEs have stopped."""
        self._over.set()
        self._thread.join()
        self._checker.follow(self._host)
        allocations = {each.id: each for each in self._host.allocations()}
        return self._checker.finish(allocations, self._main_file)
