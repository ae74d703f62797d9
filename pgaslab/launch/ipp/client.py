"""ipyparallel launchers on the fork server, so that a lab is an `ipp.Cluster`."""

from __future__ import annotations

import asyncio
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from ipyparallel import Client
from ipyparallel.cluster.launcher import ControllerLauncher, EngineLauncher, MPIEngineSetLauncher
from traitlets import Instance, Unicode

from pgaslab.lab.forkserver import ForkServer


class LabClient(Client):
    """A client that defines `%px` only when asked: the user may have a cluster of their own."""

    _made = False
    _next_census = 0.0

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._made = True

    def census(self) -> int:
        """Count the engines, and now and then ask again: a new client is not told of those that
        register while its subscription is on the way."""
        if time.monotonic() > self._next_census:
            self._next_census = time.monotonic() + 0.5
            self._send(self._query_stream, "connection_request").add_done_callback(
                lambda reply: self._update_engines(reply.result()["content"]["engines"])
            )
        return len(self.ids)

    def activate(self, targets: Any = "all", suffix: str = "") -> Any:
        return super().activate(targets, suffix) if self._made else None


class ForkControllerLauncher(ControllerLauncher):
    """Has the fork server start the controller. Stopping it stops the whole cluster."""

    server = Instance(ForkServer)
    address = Unicode()

    def find_args(self) -> list[str]:
        return ["controller"]

    def start(self) -> None:
        self.server.order("controller", self.address)
        self.notify_start(None)

    def connection_info(self) -> dict[str, Any] | None:
        """Read the connection files, if they are there and whole."""
        with suppress(OSError, ValueError):
            files = self.connection_files.items()
            return {kind: json.loads(Path(path).read_text()) for kind, path in files}
        return None

    async def get_connection_info(self, timeout: float | None = None) -> dict[str, Any]:
        async with asyncio.timeout(timeout or self.connection_info_timeout):
            while (info := self.connection_info()) is None:
                await asyncio.sleep(0.005)
        return info

    async def stop(self) -> None:
        self.server.stop()
        self.notify_stop(None)


class ForkEngineSetLauncher(EngineLauncher):
    """Has the fork server start the engines. Each engine's id is its PE's number."""

    server = Instance(ForkServer)

    def find_args(self) -> list[str]:
        return ["engines"]

    def start(self, n: int) -> None:
        self.n = n
        self.server.order("engines", n, self.connection_files["engine"])
        self.notify_start(None)

    async def stop(self) -> None:
        self.server.stop()
        self.notify_stop(None)


class RanksLauncher(MPIEngineSetLauncher):
    """ipyparallel's launcher for mpiexec, which serves for srun too.

    The fork server runs the command, and so ends it even if the notebook is killed.
    """

    server = Instance(ForkServer)

    def start(self, n: int) -> None:
        self.n = n
        name = os.path.basename(self.mpi_cmd[0])
        self.server.launch(name, self.args, self.environment, linger=1.5, patience=3)
        self.notify_start(None)

    def get_output(self, remove: bool = False) -> str:
        return ""

    async def stop(self) -> None:
        self.server.stop()
        self.notify_stop(None)
