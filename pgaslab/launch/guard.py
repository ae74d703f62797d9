"""The one way in which processes and files are cleaned up, even after their owner is killed.

A `Guard` keeps a list of them, and sends it down a pipe to a shell that only waits. `close` cleans
up. If the owner dies first, the pipe closes, and the shell runs this file on the last list. A
thread in each child could not do the job: foreign code may hold the GIL for ever.

As a program this file imports nothing of pgaslab's.
"""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

#: The signals that ask a process to end.
ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
_SHELL = """
trap '' TERM HUP INT
while read -r line; do last=$line; done
[ -z "$last" ] || exec "$@" "$last"
"""
_KILL_SECONDS = 3.0


class Child(NamedTuple):
    """A process to end: with `group`, its whole process group.

    With `patience` it first gets `linger` seconds to end by itself, SIGTERM, and that many more:
    only a launcher can give back what it holds on other hosts. With `descendants` those go too,
    whatever their group: mpiexec's ssh may be waiting for a host that is gone.
    """

    pid: int
    group: bool = False
    patience: float = 0
    linger: float = 0
    descendants: bool = False


class Guard:
    """Answers for the children that are added, and for a private `directory` in any `parent`."""

    def __init__(self, parent: str = "") -> None:
        name = f"pgaslab-{os.urandom(8).hex()}"
        self.directory = os.path.abspath(os.path.join(parent, name)) if parent else ""
        self._children: dict[int, Child] = {}
        reader, self._pipe = os.pipe()
        _open_guards.add(self)
        try:
            self._shell = subprocess.Popen(
                ["/bin/sh", "-c", _SHELL, "pgaslab.guard", sys.executable, "-P", __file__],
                stdin=reader,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                # Out of reach of the SIGKILL that Jupyter sends to a kernel's whole group.
                start_new_session=True,
            )
        except BaseException:
            self._close_pipe()
            raise
        finally:
            os.close(reader)
        self.add()
        # Only now, so that it never exists without somebody to remove it.
        if parent:
            os.mkdir(self.directory, 0o700)

    def add(self, *children: Child) -> None:
        self._children |= {child.pid: child for child in children}
        self._tell(json.dumps([self.directory, list(self._children.values())]))

    def forget(self, pid: int) -> None:
        """Note that a child has ended, so that its number may be reused. Its group ends now."""
        if self in _open_guards and (child := self._children.pop(pid, None)):
            if child.group:
                _kill(child)
            self.add()

    def close(self) -> None:
        """End the children, the latest first, and remove the directory. The owner reaps them."""
        if self in _open_guards:
            _clean_up(self.directory, list(self._children.values()))
            self._tell("")
            self._close_pipe()
            self._shell.wait()

    def _tell(self, line: str) -> None:
        with suppress(BrokenPipeError), open(self._pipe, "w", closefd=False) as pipe:
            print(line, file=pipe)

    def _close_pipe(self) -> None:
        _open_guards.remove(self)
        os.close(self._pipe)


_open_guards: set[Guard] = set()


def _disown_guards() -> None:
    """A forked child must not hold a pipe open after the owner has died."""
    for guard in list(_open_guards):
        guard._close_pipe()


os.register_at_fork(after_in_child=_disown_guards)


def exit_on_signals() -> None:
    """Have a request to end raise `SystemExit`, once, so that `finally` blocks run undisturbed."""

    def leave(*_: object) -> None:
        for number in ENDING_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        sys.exit()

    for number in ENDING_SIGNALS:
        signal.signal(number, leave)


def has_ended(pid: int) -> bool:
    """Tell whether a process has ended, without reaping it."""
    import psutil

    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.Error:
        return True


def _await_end(pid: int, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not has_ended(pid) and time.monotonic() < deadline:
        time.sleep(0.003)


def _kill(child: Child) -> None:
    with suppress(OSError):
        (os.killpg if child.group else os.kill)(child.pid, signal.SIGKILL)


def _ask_to_end(child: Child) -> None:
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(child.pid)
        descendants = process.children(recursive=True) if child.descendants else []
        _await_end(child.pid, child.linger)
        with suppress(psutil.Error):
            process.terminate()
        _await_end(child.pid, child.patience)
        for descendant in descendants:
            with suppress(psutil.Error):
                descendant.kill()


def _clean_up(directory: str, children: list[Child]) -> None:
    for child in reversed(children):
        if child.patience:
            _ask_to_end(child)
        _kill(child)
    if directory:
        # A process that is still dying could put another file there.
        for child in children:
            _await_end(child.pid, _KILL_SECONDS)
        shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    path, fields = json.loads(sys.argv[1])
    _clean_up(path, [Child(*each) for each in fields])
