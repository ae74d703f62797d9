"""The processes that a lab starts on the notebook's machine, with their directory and their log."""

from __future__ import annotations

import json
import math
import os
import resource
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pgaslab.host import limits, machine
from pgaslab.launch import server
from pgaslab.launch.guard import Child, Guard


class Processes:
    """Child processes, each in a session of its own, that end with `stop` or with this process."""

    def __init__(self) -> None:
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._deaths: dict[int | str, int] = {}
        self._lock = threading.Lock()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._guard = Guard(tempfile.gettempdir())
        self.directory = self._guard.directory

    def start_server(self, fd: int, n: int) -> None:
        """Start the fork server, whose children's deaths then count as ours."""
        process = server.spawn(server.serve, **self._options(stdout=subprocess.PIPE, pass_fds=[fd]))
        assert process.stdout is not None
        os.set_blocking(process.stdout.fileno(), False)
        self._add("fork server", process, patience=3)
        server.begin(process, self.directory, fd, n, not machine.portable())

    def start_controller(self, address: str) -> None:
        process = server.spawn(server.run_controller, **self._options())
        self._add("controller", process)
        server.begin(process, self.directory, address)

    def start_profile(self, name: str, profile: str, n: int, path: str) -> None:
        """Start the cluster of a site's profile. See `ipp.profile`."""
        process = server.spawn(server.run_profile, **self._options(env=environment()))
        self._add(name, process, patience=30, descendants=True)
        server.begin(process, profile, n, path)

    def start_launcher(self, words: Sequence[str], env: Mapping[str, str]) -> None:
        """Start mpiexec or srun."""
        process = subprocess.Popen(words, **self._options(stdin=subprocess.DEVNULL, env=env))
        self._add(os.path.basename(words[0]), process, patience=3, linger=1.5, descendants=True)

    def _options(self, **options: Any) -> dict[str, Any]:
        env = environment() | {"IPYTHONDIR": self.directory}
        # A session of its own keeps it out of reach of the terminal's Ctrl-C.
        usual = {"stdout": self._log, "stderr": self._log, "env": env, "start_new_session": True}
        return usual | options

    def _add(self, name: str, process: subprocess.Popen[bytes], **ending: Any) -> None:
        with self._lock:
            self._children[name] = process
            self._guard.add(Child(process.pid, group=True, **ending))

    def deaths(self, on_death: Callable[[int | str], None] | None = None) -> dict[int | str, int]:
        """Give the exit status of each process that has died. `on_death` hears of each once."""
        with self._lock:
            known = len(self._deaths)
            for name, process in list(self._children.items()):
                status = process.poll()
                # Each line is written at once, so a read never ends inside one.
                if process.stdout is not None and (said := process.stdout.read()):
                    self._deaths.update(map(json.loads, said.splitlines()))
                if status is not None:
                    self._guard.forget(process.pid)
                    self._release(name)
            if on_death is not None:
                for dead in list(self._deaths)[known:]:
                    on_death(dead)
            return dict(self._deaths)

    def log(self) -> str:
        """Give the end of what the processes have complained of."""
        return "" if self._log.closed else server.tail(self._log.fileno())

    def stop(self) -> None:
        """End every process and remove the directory."""
        with self._lock:
            self._guard.close()
            for name in list(self._children):
                self._release(name)
            self._log.close()

    def _release(self, name: str) -> None:
        process = self._children.pop(name)
        if process.stdout is not None:
            process.stdout.close()
        self._deaths[name] = process.wait()


def environment() -> dict[str, str]:
    """The variables that engines start with."""
    # ipyparallel's own variables would point our engines at another cluster.
    variables = {name: text for name, text in os.environ.items() if not name.startswith("IPP_")}
    if not any(name in variables for name in machine.BLAS_VARIABLES):
        variables |= dict.fromkeys(machine.BLAS_VARIABLES, "1")
    if limits.soft_limit(resource.RLIMIT_AS) < math.inf:
        # glibc would reserve 64 MiB of the scarce addresses for each thread.
        variables.setdefault("MALLOC_ARENA_MAX", "1")
    return variables
