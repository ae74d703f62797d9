"""The ipyparallel engine that a PE lives in."""

from __future__ import annotations

import asyncio
import shutil
import signal
import sys
from typing import Any

from ipykernel.iostream import OutStream
from ipyparallel.engine.app import IPEngine
from traitlets.config import Config

from pgaslab.engine import service
from pgaslab.engine.messages import Spool
from pgaslab.launch.ipp import DIGESTS


class _Stream(OutStream):
    """The stream for work sent through `lab.client`. Descriptors 1 and 2 are the console's."""

    def __init__(self, session: Any, publisher: Any, name: str) -> None:
        super().__init__(session, publisher, name, watchfd=False)


class Engine(IPEngine):
    """An engine that joins the host once it has registered, and has no heartbeat."""

    joining: tuple[int, int, Spool] | None

    def initialize(self, argv: Any = None) -> None:
        # A `random.py` beside the notebook must not shadow what the engine has yet to import.
        path = list(sys.path)
        super().initialize(argv)
        sys.path[:] = path

    def init_signal(self) -> None:
        # SIGTERM keeps its default, so that the PE dies by it and the lab can say so.
        signal.signal(signal.SIGINT, signal.SIG_IGN)

    def start_heartbeat(self, *_: Any) -> None:
        pass

    async def complete_registration(self, *arguments: Any) -> None:
        await super().complete_registration(*arguments)
        if self.joining is None:
            # The folder has served, and a launcher may kill the rank wrapper before it can tidy up.
            shutil.rmtree(self.profile_dir.location, ignore_errors=True)
        else:
            service.join(self.kernel.shell, *self.joining)

    async def _start(self) -> None:
        await self.register()
        await asyncio.Future()


def main(directory: str, connection: str, fd: int | None, pe: int) -> None:
    """Be PE `pe` until killed. `connection` is the controller's JSON file for engines.

    With no `fd` of a segment, the engine waits to be made a PE: see `remote.joining`.
    """
    config = Config()
    config.IPEngine.id = pe
    config.IPEngine.url_file = connection
    config.IPEngine.enable_nanny = False
    config.IPEngine.out_stream_factory = _Stream
    config.IPEngine.timeout = 300
    config.Session.digest_history_size = DIGESTS
    config.HistoryManager.enabled = False
    config.InteractiveShell.cache_size = 0
    engine = Engine.instance(config=config)
    engine.joining = None if fd is None else (fd, pe, Spool.of(directory, pe))
    engine.initialize([f"--profile-dir={directory}", "--log-level=ERROR"])
    engine.start()
