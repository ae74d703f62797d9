"""The fork server: parent of a lab's controller and engines, and owner of its directory.

It imports once and forks many times, which is what makes a lab quick to start and small. Where
forking is unsafe it spawns instead. Commands come on stdin and deaths go to stdout, a JSON list
a line. When stdin closes, however the notebook ended, it removes everything.
"""

from __future__ import annotations

import gc
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

#: A signal that asks the server to end is answered by the same cleaning up as a closed stdin.
ENDINGS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)

#: What each engine would otherwise import for itself while it starts.
_ENGINE_IMPORTS = ("pgaslab.engine.process", "ipykernel.debugger", "numpy.random")

_QUIET = ((os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0), (os.POSIX_SPAWN_DUP2, 2, 1))


def command(function: str, *arguments: Any) -> list[str]:
    """The command line that calls `function` of this file, with our own module search path."""
    # The working directory goes last, so that the user's files shadow nothing of ours.
    here = ("", os.path.realpath(os.curdir) if os.path.exists(os.curdir) else "")
    path = sorted((p for p in sys.path if isinstance(p, str)), key=lambda entry: entry in here)
    program = (
        "import json, sys; sys.path[:], arguments = json.loads(sys.argv.pop()); "
        f"from {__name__} import {function}; {function}(*arguments)"
    )
    return [sys.executable, "-P", "-c", program, json.dumps([path, arguments])]


def child(module: str, *arguments: Any) -> None:
    """Run a controller or an engine."""
    without_debugger(module).main(*arguments)


def without_debugger(module: str) -> Any:
    """Import `module` without the debugger, which ipykernel would load and a PE cannot use."""
    modules: dict[str, Any] = sys.modules
    modules["debugpy"] = None
    try:
        return import_module(module)
    finally:
        del modules["debugpy"]


def tail(fd: int) -> str:
    """The end of a log."""
    size = os.fstat(fd).st_size
    return os.pread(fd, 2000, max(size - 2000, 0)).decode(errors="replace")


def _end_launcher(pid: int, linger: float, patience: float) -> None:
    """Let a launcher end by itself, then ask it to: only it can give back what it holds."""
    import psutil

    with suppress(psutil.Error):
        launcher = psutil.Process(pid)
        # Its ssh processes, each in a session of its own, may wait for a host that is gone.
        family = [launcher, *launcher.children(recursive=True)]
        if psutil.wait_procs([launcher], linger)[1]:
            launcher.terminate()
            psutil.wait_procs([launcher], patience)
        for member in family:
            with suppress(psutil.Error):
                member.kill()


class _Server:
    def __init__(self, directory: str, fd: int, notebook: int, spawn: bool) -> None:
        self.directory = directory
        self.fd = fd
        self.notebook = notebook
        self.spawn = spawn
        self.children: dict[int, int | str] = {}
        self.launchers: dict[int, tuple[float, float]] = {}
        self.woken, self.wake = os.pipe()
        os.set_blocking(self.wake, False)
        signal.set_wakeup_fd(self.wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def serve(self) -> None:
        unread = b""
        while self._wanted():
            ready = select.select([0, self.woken], [], [], 1.0)[0]
            if self.woken in ready:
                os.read(self.woken, 4096)
            self._report_deaths()
            if 0 in ready:
                more = os.read(0, 65536)
                if not more:
                    return
                *lines, unread = (unread + more).split(b"\n")
                for line in lines:
                    self._obey(*json.loads(line))

    def _wanted(self) -> bool:
        # A process that the notebook forked can hold stdin open after the notebook has gone.
        return os.getppid() == self.notebook

    def _obey(self, order: str, *details: Any) -> None:
        if order == "controller":
            self._start("controller", "pgaslab.engine.controller", self.directory, *details)
            self.preload(*_ENGINE_IMPORTS)
        elif order == "launch":
            name, words, environment, linger, patience = details
            # Not posix_spawn, which cannot start a session in conda's Python.
            launcher = subprocess.Popen(
                words, env=environment, stdin=subprocess.DEVNULL, stdout=2, start_new_session=True
            )
            # Its status is for `_report_deaths`, so it is not to be waited for here.
            launcher.returncode = 0
            self.children[launcher.pid], self.launchers[launcher.pid] = name, (linger, patience)
        elif order == "engines":
            n, connection = details
            for pe in range(n):
                self._start(pe, "pgaslab.engine.process", self.directory, connection, self.fd, pe)

    def preload(self, *modules: str) -> None:
        if self.spawn:
            return
        gc.disable()
        for module in modules:
            if self._wanted():
                without_debugger(module)
        # A child's collector would otherwise write to, and so copy, every page that it shares.
        gc.freeze()
        gc.enable()

    def _start(self, name: int | str, *call: Any) -> None:
        if not self._wanted():
            sys.exit()
        if self.spawn:
            if self.fd >= 0:
                os.set_inheritable(self.fd, name != "controller")
            words = command("child", *call)
            pid = os.posix_spawn(words[0], words, os.environ, file_actions=_QUIET)
        elif (pid := os.fork()) == 0:
            self._become(name, call)
        self.children[pid] = name

    def _become(self, name: int | str, call: tuple[Any, ...]) -> NoReturn:
        try:
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGCHLD, *ENDINGS):
                signal.signal(number, signal.SIG_DFL)
            nothing = os.open(os.devnull, os.O_RDONLY)
            os.dup2(nothing, 0)
            os.dup2(2, 1)
            for fd in (nothing, self.woken, self.wake, *([self.fd] * (name == "controller"))):
                os.close(fd)
            child(*call)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _report_deaths(self) -> None:
        while self.children:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if not pid:
                return
            death = [self.children.pop(pid), os.waitstatus_to_exitcode(status)]
            os.write(1, json.dumps(death).encode() + b"\n")

    def kill_children(self) -> None:
        for pid, times in self.launchers.items():
            if self.children.pop(pid, None) is not None:
                _end_launcher(pid, *times)
            with suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
        for pid in self.children:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for pid in self.children:
            with suppress(ChildProcessError):
                os.waitpid(pid, 0)


def serve(directory: str, fd: int, notebook: int, spawn: bool) -> None:
    """Serve the process `notebook`. This process must lead a process group of its own."""
    assert os.getpgrp() == os.getpid()
    server = _Server(directory, fd, notebook, spawn)
    for number in ENDINGS:
        signal.signal(number, lambda *_: sys.exit())
    # Made here, not in the notebook, so that it never exists without somebody to remove it.
    os.mkdir(directory, 0o700)
    try:
        server.preload("pgaslab.engine.controller")
        server.serve()
    except Exception:
        with suppress(OSError):
            traceback.print_exc()
    finally:
        for number in ENDINGS:
            signal.signal(number, signal.SIG_IGN)
        server.kill_children()
        shutil.rmtree(directory, ignore_errors=True)
        # This takes what the PEs started, and the server itself.
        os.killpg(0, signal.SIGKILL)
