"""The ipyparallel controller of a lab: one quiet process."""

from __future__ import annotations

import os
import secrets
from types import SimpleNamespace
from typing import Any

from ipyparallel.controller import app
from traitlets.config import Config


class Controller(app.IPController):
    """A controller without heartbeats.

    The fork server sees a death at once. Heartbeats would only slow the start, and wake threads
    on PEs that are being timed.
    """

    def init_hub(self) -> None:
        # The hub's only sleep is for a database, and ours has none.
        app.time = SimpleNamespace(sleep=lambda seconds: None)
        super().init_hub()
        self.heartmonitor_process = SimpleNamespace(start=lambda: None)
        self.hub.query_handlers["registration_request"] = self._register_at_once
        # The hub would decrypt a copy of every message, only to keep its id for ever.
        self.hub.monitor.socket.unsubscribe(b"")

    def _register_at_once(self, sender: Any, message: Any) -> None:
        self.hub.register_engine(sender, message)
        self.hub.finish_registration(message["content"]["uuid"].encode())


def main(directory: str, address: str) -> None:
    """Run a controller at `address`, whose keys only the owner of `directory` can read."""
    config = Config()
    config.IPController.engine_ip = config.IPController.client_ip = address
    config.IPController.monitor_ip = config.IPController.location = "127.0.0.1"
    config.IPController.enable_curve = True
    # Without a key of our own, encryption would turn signing off.
    config.Session.key = secrets.token_hex(32).encode()
    config.IPController.use_threads = True
    config.IPController.db_class = "NoDB"
    config.IPController.broadcast_scheduler_depth = 0
    os.umask(0o077)
    Controller.launch_instance(
        argv=[f"--profile-dir={directory}", "--log-level=WARN"], config=config
    )
