"""A Jupyter kernel for marking, which says what each cell did to it and to the lab."""

from __future__ import annotations

import ast
import contextlib
import math
import queue
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from pgaslab.exercises.verdict import KEY, Verdict
from pgaslab.lab import current
from pgaslab.stopwatch import LOOK_SECONDS, WAITING_SECONDS, Stopwatch, reading_of

_START_SECONDS = 180
#: How long a cell gets to obey an interrupt.
_GRACE_SECONDS = 10
#: Uses no name that the notebook could have set.
_LAB = f"__import__({__name__!r}, fromlist=['_']).state_of_lab()"


def state_of_lab() -> tuple[str, list[int]]:
    """In the kernel: the state of the magics' lab, and its processes."""
    lab = current()
    if lab is None or lab.status.state == "stopped":
        return "stopped", []
    return lab.status.state, lab.pids


@dataclass
class Outcome:
    """How a cell ended. After `died` the kernel runs nothing more."""

    verdict: Verdict | None = None
    #: The exception's type and message.
    error: tuple[str, str] | None = None
    interrupted: bool = False
    died: bool = False
    #: What the cell did to a working lab: "crashed", "stuck", "busy", "stopped" or "restarted".
    lab: str | None = None
    #: The number of PEs, if the cell has started a lab.
    started: int = 0
    #: Until its end or its interrupt, without its waits for a core.
    seconds: float = 0


class _Clock:
    """The time since it was made, less what a busy machine has kept from some processes."""

    def __init__(self, pids: Sequence[int]) -> None:
        self._pids, self._watch = pids, Stopwatch()
        self._began = self._looked = time.monotonic()
        self._look()

    def read(self) -> float:
        now = time.monotonic()
        if now - self._looked >= LOOK_SECONDS:
            self._looked = now
            self._look()
        passed, used = now - self._began, self._watch.computed + self._watch.slept
        return max(min(passed, used), passed - WAITING_SECONDS)

    def _look(self) -> None:
        readings = {pid: reading_of(pid) for pid in self._pids}
        self._watch.note(list(readings.values()))
        self._pids = [pid for pid, reading in readings.items() if reading is not None]


class Kernel:
    """Its output is dropped, so that endless printing cannot fill the memory."""

    def __init__(self, manager: KernelManager) -> None:
        self._manager, self.client = manager, manager.client()
        self._lab: tuple[str, list[int]] = "stopped", []

    def run(self, source: str, seconds: float, cell_id: str | None = None) -> Outcome:
        """Run a cell, and interrupt it after `seconds`."""
        outcome = Outcome()
        self._execute({"code": source, "silent": False}, cell_id, seconds, outcome)
        if not outcome.died:
            probe = Outcome()
            request = {"code": "", "silent": True, "user_expressions": {"lab": _LAB}}
            reply = self._execute(request, None, _START_SECONDS, probe)
            outcome.died = probe.died
            if shown := reply.get("user_expressions", {}).get("lab", {}).get("data"):
                state, pids = ast.literal_eval(shown["text/plain"])
                outcome.started = len(pids) if pids != self._lab[1] else 0
                outcome.lab = self._change_to(state, pids)
        return outcome

    def _change_to(self, state: str, pids: list[int]) -> str | None:
        (before, old), self._lab = self._lab, (state, pids)
        if state == before and pids == old:
            return None
        if state in ("crashed", "stuck", "busy"):
            return state
        if before == "ready":
            return "stopped" if state == "stopped" else "restarted"
        return None

    def _execute(
        self, content: dict[str, Any], cell_id: str | None, seconds: float, outcome: Outcome
    ) -> dict[str, Any]:
        """Fill in `outcome`, and give the kernel's reply."""
        content |= {"allow_stdin": False, "stop_on_error": False}
        request = self.client.session.msg("execute_request", content, metadata={"cellId": cell_id})
        self.client.shell_channel.send(request)
        provisioner: Any = self._manager.provisioner
        clock, limit = _Clock([provisioner.pid, *self._lab[1]]), math.inf
        channel = self.client.iopub_channel
        while True:
            if time.monotonic() > limit:
                break
            if not outcome.interrupted:
                outcome.seconds = clock.read()
            if not outcome.interrupted and outcome.seconds > seconds:
                self._manager.interrupt_kernel()
                outcome.interrupted, limit = True, time.monotonic() + _GRACE_SECONDS
            try:
                message = channel.get_msg(timeout=0.1)
            except queue.Empty:
                if self._manager.is_alive():
                    continue
                break
            if message["parent_header"].get("msg_id") != request["msg_id"]:
                continue
            said: dict[str, Any] = message["content"]
            if message["msg_type"] == "execute_reply":
                if said["status"] == "error":
                    outcome.error = said["ename"], said["evalue"]
                # `exit()` ends the kernel a moment after its cell.
                outcome.died = any(p.get("source") == "ask_exit" for p in said.get("payload", ()))
                return said
            if said.get("execution_state") == "idle":
                channel = self.client.shell_channel
            elif verdict := said.get("metadata", {}).get(KEY):
                outcome.verdict = Verdict(verdict["title"], verdict["outcome"], verdict["words"])
        outcome.died = True
        return {}


@contextlib.contextmanager
def started(files: Sequence[Path]) -> Iterator[Kernel]:
    """A kernel of this Python, in a scratch folder that holds copies of `files`."""
    with tempfile.TemporaryDirectory(prefix="pgaslab-mark-", ignore_cleanup_errors=True) as scratch:
        folder, profiles = Path(scratch, "work"), Path(scratch, "ipython")
        folder.mkdir()
        profiles.mkdir()
        for path in files:
            copy = shutil.copytree if path.is_dir() else shutil.copy
            copy(path, folder / path.resolve().name)
        manager = KernelManager(
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            connection_file=str(Path(scratch, "kernel.json")),
        )
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        # The instructor's own IPython profile is no part of the homework, nor its history.
        own_profile = [f"--ipython-dir={profiles}"]
        manager.start_kernel(cwd=str(folder), extra_arguments=own_profile, **quiet)
        kernel = Kernel(manager)
        try:
            kernel.client.start_channels()
            kernel.client.wait_for_ready(_START_SECONDS)
            kernel.run("%load_ext pgaslab", _START_SECONDS)
            yield kernel
        finally:
            kernel.client.stop_channels()
            manager.shutdown_kernel(now=True)
