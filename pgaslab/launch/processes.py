"""The notebook's end of the fork server (`pgaslab.engine.server`)."""

from __future__ import annotations

import json
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pgaslab.engine.server import command, tail
from pgaslab.host.machine import BLAS_VARIABLES, portable


class ForkServer:
    """A running fork server, whose children inherit `fd`. With none, it only launches.

    `deaths` maps a PE's number, "controller" or "fork server" to its exit status, negative for a
    signal. `on_death` is called with each new key, on a thread of ours.
    """

    def __init__(self, fd: int = -1, on_death: Callable[[int | str], object] = str) -> None:
        self.directory = os.path.join(tempfile.gettempdir(), f"pgaslab-{secrets.token_hex(8)}")
        self.deaths: dict[int | str, int] = {}
        self._on_death = on_death
        self._stopping = False
        self._stop_seconds = 3.0
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            command("serve", self.directory, fd, os.getpid(), portable() or fd < 0),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            pass_fds=[fd] * (fd >= 0),
            env=environment() | {"IPYTHONDIR": self.directory},
            # Out of reach of the terminal's Ctrl-C, and of the SIGKILL that Jupyter sends to the
            # kernel's whole group: the server must live to clean up.
            start_new_session=True,
        )
        self._listener = threading.Thread(target=self._listen, name="pgaslab deaths", daemon=True)
        self._listener.start()

    def order(self, *words: Any) -> None:
        """Send a command. If the server has died, that shows in `deaths`."""
        assert self._process.stdin is not None
        with suppress(OSError):
            os.write(self._process.stdin.fileno(), json.dumps(words).encode() + b"\n")

    def launch(
        self,
        name: str,
        words: Sequence[str],
        env: Mapping[str, str],
        linger: float,
        patience: float,
    ) -> None:
        """Run a launcher. At the end it gets `linger` seconds, SIGTERM, and `patience` more."""
        self._stop_seconds += linger + patience
        self.order("launch", name, words, env, linger, patience)

    def log(self) -> str:
        """The end of what the server and its children have complained of."""
        return "" if self._log.closed else tail(self._log.fileno())

    def stop(self) -> None:
        """End every process and remove the directory."""
        if self._stopping:
            return
        self._stopping = True
        self._process.terminate()
        self._listener.join(self._stop_seconds)
        if self._listener.is_alive():
            self._process.kill()
            self._listener.join()
        for file in (self._process.stdin, self._process.stdout, self._log):
            if file is not None:
                file.close()

    def _listen(self) -> None:
        assert self._process.stdout is not None
        for line in self._process.stdout:
            self._note(*json.loads(line))
        # A server that was killed could not clean up. Its group's id is ours while members live.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        status = self._process.wait()
        shutil.rmtree(self.directory, ignore_errors=True)
        self._note("fork server", status)

    def _note(self, name: int | str, status: int) -> None:
        if not self._stopping:
            self.deaths = self.deaths | {name: status}
            self._on_death(name)


def environment() -> dict[str, str]:
    """The variables that engines start with."""
    # ipyparallel's own variables would point our engines at another cluster.
    variables = {name: text for name, text in os.environ.items() if not name.startswith("IPP_")}
    if not any(name in variables for name in BLAS_VARIABLES):
        variables |= dict.fromkeys(BLAS_VARIABLES, "1")
    return variables
