"""The processes of a script's PEs. As a program, this is a PE that cannot be forked."""

from __future__ import annotations

import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Pipe, wait

from pgaslab.engine import script
from pgaslab.host import Host, limits
from pgaslab.host.crashes import Deaths, crash_location
from pgaslab.host.machine import portable
from pgaslab.launch.guard import Child, Guard
from pgaslab.telemetry.tables import Place

_SHUTDOWN_SECONDS, _TERMINATE_SECONDS = 10.0, 0.3
#: Linux's number for `read`.
_READ_CALL = 0 if os.uname().machine == "x86_64" else 63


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

    def crash_location(self) -> Place | None:
        """The user's line at which a fatal signal found this PE."""
        self.crash_log.seek(0)
        return crash_location(self.crash_log.read().decode(errors="replace"))


class ScriptWorkers:
    """A process for each PE of `host`, as the supervisor's `Workers`."""

    #: A PE reports by exiting, and `terminate` sees to one that lingers.
    report_seconds = 0.0

    def __init__(self, host: Host) -> None:
        self.processes: list[Process] = []
        self.interrupted = False
        #: In order of arrival.
        self.failures: dict[int, script.Ending] = {}
        self._host = host
        self._in_c = False
        limits.require_files(4 * host.n + 16)
        limits.require_tasks(3 * host.n + 4)
        # A forked PE maps the segment again, beside the mapping that it has inherited.
        limits.require_memory(3, 0 if portable() else os.fstat(host.fd).st_size)
        self._guard = Guard()

    def start(self, program: script.Program, *, merged: bool) -> None:
        """Start the PEs on `program`. With `merged`, stderr shares stdout's pipe."""
        host, self._in_c = self._host, program.binary is not None
        launcher_only: list[int] = []
        try:
            for pe in range(host.n):
                self.processes.append(Process(pe, host.fd, launcher_only, merged))
        finally:
            # A PE does nothing until it has its assignment, and by then the guard knows of it.
            self._guard.add(*(Child(process.pid) for process in self.processes))
        run = host.begin()
        for process in self.processes:
            task = script.Assignment(program, process.pe, run, host.fd, process.crash_log.fileno())
            with suppress(ConnectionError):
                process.channel.send(task)

    @property
    def deaths(self) -> Deaths:
        dead = (each for each in self.processes if each.pe not in self.failures)
        return {process.pe: process.exit_code for process in dead if process.exit_code}

    def failed(self) -> list[int]:
        return list(self.failures)

    def unfinished(self) -> list[int]:
        return [process.pe for process in self._living()]

    def wait(self, seconds: float) -> None:
        if not (living := self._living()):
            return
        channels = [process.channel for process in living if not process.channel.closed]
        # A closed channel means that its process is about to exit.
        wait(channels, seconds if len(channels) == len(living) else seconds / 10)
        for process in living:
            process.poll()
            if (ending := process.ending) and (ending.status or ending.ends_all):
                self.failures.setdefault(process.pe, ending)
            if process.exit_code is not None:
                self._guard.forget(process.pid)
                if ending is None:
                    self._host.mark_dead(process.pe)

    def interrupt_children(self, pe: int) -> None:
        """Do nothing: they are in the terminal's process group, where Ctrl-C reaches them."""

    def prompting(self) -> bool:
        """Tell whether a PE waits in `input()`, or PE 0 in C's `scanf` or its like."""
        if self._in_c:
            with suppress(OSError), open(f"/proc/{self.processes[0].pid}/syscall") as call:
                return call.read().startswith(f"{_READ_CALL} 0x0 ")
        return any(process.reading for process in self.processes)

    def terminate(self, give_up: Callable[[], bool]) -> dict[int, Place | None]:
        """End the PEs that still live, and give the line at which each was.

        Until `give_up()`, one that is merely slow to shut down may finish writing its files.
        """
        self._wait_while(
            lambda: any(each.channel.closed for each in self._living()) and not give_up(),
            _SHUTDOWN_SECONDS,
        )
        stuck = self._living()
        for process in stuck:
            os.kill(process.pid, signal.SIGTERM)
        self._wait_while(self._living, _TERMINATE_SECONDS)
        return {process.pe: process.crash_location() for process in stuck}

    def close(self) -> None:
        """Kill whatever is left."""
        self._guard.close()
        for process in self._living():
            process.exit_code = os.waitstatus_to_exitcode(os.waitpid(process.pid, 0)[1])
        for process in self.processes:
            process.channel.close()
            process.crash_log.close()

    def _wait_while(self, condition: Callable[[], object], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while condition() and time.monotonic() < deadline:
            self.wait(0.02)

    def _living(self) -> list[Process]:
        return [process for process in self.processes if process.exit_code is None]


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
    command = [sys.executable, "-P", "-m", __name__, str(channel)]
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


if __name__ == "__main__":
    script.serve(int(sys.argv[1]))
