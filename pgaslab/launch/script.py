"""The processes of a script's PEs: starting them, and seeing that none outlives the launcher."""

from __future__ import annotations

import os
import resource
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Pipe

from pgaslab.engine import script
from pgaslab.host import Host, last_words
from pgaslab.host.machine import portable
from pgaslab.telemetry import Place

# Remembers the last list of pids that it was sent, and kills them when its pipe closes. A thread
# in each PE could not do this: it would never get the GIL from a PE stuck in foreign code.
_GUARD = 'while read -r line; do pids=$line; done; [ -z "$pids" ] || kill -s KILL $pids'
_DESCRIPTORS_PER_PE = 4


class Process:
    """One PE's process. `outputs` are the pipes from its stdout and, unless merged, its stderr."""

    def __init__(self, pe: int, segment: int, launcher_only: list[int], merged: bool) -> None:
        self.pe = pe
        self.ending: script.Ending | None = None
        self.reading = False
        #: The exit status, or minus the signal's number; None while the process lives.
        self.exit_code: int | None = None
        # The file has no name, so even SIGKILL leaves nothing behind.
        self.crash_log = tempfile.TemporaryFile()  # noqa: SIM115
        self.channel, far_end = Pipe()
        pipes = [os.pipe() for _ in range(1 if merged else 2)]
        self.outputs = [reader for reader, _ in pipes]
        launcher_only += [self.channel.fileno(), *self.outputs]
        nothing = os.open(os.devnull, os.O_RDONLY)
        streams = {1: pipes[0][1], 2: pipes[-1][1]} | ({0: nothing} if pe else {})
        temporary = [nothing, *(writer for _, writer in pipes)]
        if portable():
            self.pid = _spawn(far_end.fileno(), streams, [segment, self.crash_log.fileno()])
        else:
            self.pid = _fork(far_end.fileno(), streams, launcher_only + temporary)
        far_end.close()
        for descriptor in temporary:
            os.close(descriptor)

    def poll(self) -> None:
        """Note the process's death, and whatever it has said."""
        # In this order, a PE that is seen dead has no unread message.
        pid, status = os.waitpid(self.pid, os.WNOHANG)
        if pid:
            self.exit_code = os.waitstatus_to_exitcode(status)
        try:
            while not self.channel.closed and self.channel.poll():
                message = self.channel.recv()
                if isinstance(message, script.Reading):
                    self.reading = message.waiting
                    if message.confirm:
                        self.channel.send(None)
                elif self.ending is None:
                    self.ending = message
        except (EOFError, OSError):
            self.channel.close()

    def last_place(self) -> Place | None:
        """The user's line at which a fatal signal found this PE."""
        return last_words(f"/dev/fd/{self.crash_log.fileno()}")


class Processes:
    """All the PEs of a job, which `close` kills if they still live."""

    def __init__(self) -> None:
        self._all: list[Process] = []
        reader, self._lifeline = os.pipe()
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD],
            stdin=reader,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        os.close(reader)

    def start(self, host: Host, program: script.Program, *, merged: bool) -> None:
        """Start the host's PEs on `program`. With `merged`, stderr shares stdout's pipe."""
        _allow_descriptors(_DESCRIPTORS_PER_PE * host.n + 64)
        launcher_only = [self._lifeline]
        for pe in range(host.n):
            self._all.append(Process(pe, host.fd, launcher_only, merged))
        # A PE does nothing until it has its assignment, and by then the guard knows of it.
        self._tell_guard()
        run = host.begin()
        for process in self:
            task = script.Assignment(program, process.pe, run, host.fd, process.crash_log.fileno())
            with suppress(ConnectionError):
                process.channel.send(task)

    def __iter__(self) -> Iterator[Process]:
        return iter(self._all)

    def living(self) -> list[Process]:
        return [process for process in self if process.exit_code is None]

    def poll(self) -> list[Process]:
        """Hear from every living PE, and return those that have just died."""
        before = self.living()
        for process in before:
            process.poll()
        dead = [process for process in before if process.exit_code is not None]
        if dead:
            self._tell_guard()
        return dead

    def send_signal(self, number: int) -> None:
        for process in self.living():
            os.kill(process.pid, number)

    def close(self) -> None:
        self.send_signal(signal.SIGKILL)
        for process in self.living():
            process.exit_code = os.waitstatus_to_exitcode(os.waitpid(process.pid, 0)[1])
        self._tell_guard()
        os.close(self._lifeline)
        self._guard.wait()
        for process in self:
            process.channel.close()
            process.crash_log.close()

    def _tell_guard(self) -> None:
        pids = " ".join(str(process.pid) for process in self.living())
        with suppress(BrokenPipeError):
            os.write(self._lifeline, f"{pids}\n".encode())


def _fork(channel: int, streams: dict[int, int], unwanted: list[int]) -> int:
    """Start a PE that has NumPy and the core imported already."""
    if pid := os.fork():
        return pid
    for number, descriptor in streams.items():
        os.dup2(descriptor, number)
    for descriptor in unwanted:
        os.close(descriptor)
    _renew_output()
    script.serve(channel)


def _renew_output() -> None:
    """Replace the launcher's streams, which remember whether they can seek, by ones for pipes."""
    for name, number in (("stdout", 1), ("stderr", 2)):
        old = getattr(sys, name)
        encoding, errors = (old.encoding, old.errors) if old else (None, None)
        new = open(number, "w", encoding=encoding, errors=errors, closefd=False)  # noqa: SIM115
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)


def _spawn(channel: int, streams: dict[int, int], shared: list[int]) -> int:
    # -P keeps the user's own numpy.py or random.py from standing in for ours.
    command = [sys.executable, "-P", "-m", "pgaslab.cli.spawned", str(channel)]
    for descriptor in (channel, *shared):
        os.set_inheritable(descriptor, True)
    moves = [(os.POSIX_SPAWN_DUP2, descriptor, number) for number, descriptor in streams.items()]
    try:
        # Until it is ready for Ctrl-C, a PE would answer it with a traceback from some import.
        return os.posix_spawn(
            sys.executable, command, os.environ, file_actions=moves, setsigmask=[signal.SIGINT]
        )
    finally:
        for descriptor in shared:
            os.set_inheritable(descriptor, False)


def _allow_descriptors(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < count:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (count, hard))
