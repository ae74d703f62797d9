"""One library's job in a benchmark: starting its PEs, sending them requests, and ending them."""

from __future__ import annotations

import json
import os
import selectors
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pgaslab import probes
from pgaslab.host.machine import usable_cores
from pgaslab.launch.guard import Child, Guard
from pgaslab.measure.bench.peers import PACKAGE, Peer
from pgaslab.measure.hardware import cache_bytes
from pgaslab.probes.cases import LOCAL, Case
from pgaslab.probes.probe import Sample

OURS = "pgaslab"
#: No request takes nearly this long, even on a busy machine, unless the library hangs.
_TIMEOUT_SECONDS = 180
_EXIT_SECONDS = 5
#: A Unix socket's whole path must fit in about 100 bytes, and Open MPI nests its own deeply.
_LONGEST_TMPDIR = 40


class LibraryError(RuntimeError):
    """A library's job did not start, died, hung or moved the wrong data."""


def cores_for(n: int) -> list[int]:
    """Give each of `n` PEs a core, or none if there are too few or the system cannot bind."""
    if n > usable_cores() or not hasattr(os, "sched_getaffinity"):
        return []
    return sorted(os.sched_getaffinity(0))[:n]


class LibraryJob:
    """A running job. Its PEs sleep except within `warm_up` and `sample`."""

    def __init__(
        self, name: str, process: subprocess.Popen[bytes], log: Path, guard: Guard
    ) -> None:
        self.name = name
        self.versions: dict[str, str] = {}
        self._process, self._log, self._guard = process, log, guard
        self._child = Child(process.pid, group=True, patience=_EXIT_SECONDS, descendants=True)
        guard.add(self._child)
        self._channels: list[socket.socket] = []
        self._idle = False

    def can_run(self, case: Case) -> bool:
        if self.name == OURS:
            return True
        ours_alone = case.op in (*LOCAL, "put_only") or case.routine != "auto"
        return case.loop == "python" and not ours_alone

    def warm_up(self, case: Case, seconds: float) -> int:
        """Check the case's data, and return how many operations take about `seconds`."""
        return int(self._request({"do": "warm_up", "case": asdict(case), "amount": seconds}))

    def sample(self, case: Case, count: int) -> Sample:
        """Time `count` operations."""
        return Sample(*self._request({"do": "sample", "case": asdict(case), "amount": count}))

    def set_up(self, listener: socket.socket, n: int, heap_bytes: int) -> None:
        """Wait for the PEs to connect, and have them allocate their buffers."""
        with selectors.DefaultSelector() as waiting:
            waiting.register(listener, selectors.EVENT_READ)
            while len(self._channels) < n:
                self._channels.append(self._ready(waiting).accept()[0])
        setup = {"cores": cores_for(n), "nbytes": heap_bytes, "cache_bytes": cache_bytes()}
        answer = self._request(setup)
        if answer["pes"] != n:
            raise LibraryError(
                f"{self.name} started {n} separate jobs: its launcher belongs to another library."
            )
        self.versions = answer["versions"]

    def stop(self) -> None:
        """End the job: by request if its PEs are listening, and by force in any case."""
        if self._process.poll() is not None:
            self._guard.forget(self._process.pid)
        elif self._idle:
            self._guard.add(self._child._replace(linger=_EXIT_SECONDS))
            self._send(None)
        self._guard.close()
        self._process.wait()
        for channel in self._channels:
            channel.close()

    def _send(self, request: dict[str, Any] | None) -> None:
        self._idle = False
        for channel in self._channels:
            with suppress(ConnectionError):
                channel.sendall(json.dumps(request).encode() + b"\n")

    def _request(self, request: dict[str, Any]) -> Any:
        self._send(request)
        with selectors.DefaultSelector() as waiting:
            for channel in self._channels:
                waiting.register(channel, selectors.EVENT_READ)
            for _ in self._channels:
                channel = self._ready(waiting)
                waiting.unregister(channel)
                answer = self._receive(channel)
        self._idle = True
        return answer

    def _ready(self, waiting: selectors.BaseSelector) -> socket.socket:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not (ready := waiting.select(0.25)):
            if self._process.poll() is not None:
                raise self._death()
            if time.monotonic() > deadline:
                raise LibraryError(f"{self.name} gave no answer in {_TIMEOUT_SECONDS} s.")
        channel = ready[0][0].fileobj
        assert isinstance(channel, socket.socket)
        return channel

    def _receive(self, channel: socket.socket) -> Any:
        line = b""
        with suppress(ConnectionError), channel.makefile("rb") as lines:
            line = lines.readline()
        if not line.endswith(b"\n"):
            raise self._death()
        reply = json.loads(line)
        if "error" in reply:
            raise LibraryError(f"{self.name} failed: {reply['error']}")
        return reply["answer"]

    def _death(self) -> LibraryError:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        lines = self._log.read_text(errors="replace").splitlines()
        said = [f"\n  {line}" for line in lines if line.strip("- ")]
        # A launcher gives the cause first, and Python gives it last.
        said = said if len(said) < 18 else [*said[:10], "\n  ...", *said[-6:]]
        status = self._process.returncode
        how = "a PE has gone" if status is None else f"its launcher's status was {status}"
        how = f"its launcher died of signal {-status}" if status and status < 0 else how
        return LibraryError(f"{self.name} ended early: {how}.{''.join(said)}")


@contextmanager
def started(peer: Peer | None, n: int, heap_bytes: int) -> Iterator[LibraryJob]:
    """Run `peer`, or pgaslab if it is None, on `n` PEs with `heap_bytes` of buffers each."""
    with ExitStack() as stack:
        usual = tempfile.gettempdir()
        parent = "/tmp" if len(os.fsencode(usual)) > _LONGEST_TMPDIR else usual
        guard = stack.enter_context(closing(Guard(parent)))
        folder = Path(guard.directory)
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(folder / "socket"))
        listener.listen(n)
        if peer is None:
            name, variables = OURS, None
            command = [sys.executable, "-m", "pgaslab", "run", "-n", str(n), "-m", probes.__name__]
        else:
            shutil.copytree(Path(probes.__file__).parent, folder / PACKAGE)
            name, variables = peer.name, peer.environment(folder, heap_bytes)
            command = peer.command(n)
        with open(folder / "log", "wb") as log:
            # In a session of its own, so that Ctrl-C reaches only us, and we end it cleanly.
            process = subprocess.Popen(
                [*command, name, listener.getsockname()],
                cwd=folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        job = LibraryJob(name, process, folder / "log", guard)
        stack.callback(job.stop)
        job.set_up(listener, n, heap_bytes)
        yield job
