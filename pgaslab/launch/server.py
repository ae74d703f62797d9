"""A lab's helper processes: the fork server, and the entry points of those that it may spawn.

The server is the parent of a local lab's controller and engines. It imports once and forks many
times, which is what makes a lab quick to start and small. Where forking is unsafe it spawns.
"""

from __future__ import annotations

import gc
import json
import os
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from pgaslab.launch import ipp
from pgaslab.launch.guard import ENDING_SIGNALS, exit_on_signals


def spawn(function: Callable[..., None], **options: Any) -> subprocess.Popen[bytes]:
    """Start a Python that will call `function` of this file. `options` are `Popen`'s.

    It waits for `begin`, so it does nothing if its parent dies before a guard knows of it.
    """
    name = function.__name__
    program = (
        "import json, sys; sys.path[:], arguments = json.load(sys.stdin); "
        f"from {__name__} import {name}; {name}(*arguments)"
    )
    return subprocess.Popen([sys.executable, "-P", "-c", program], stdin=subprocess.PIPE, **options)


def begin(process: subprocess.Popen[bytes], *arguments: Any) -> None:
    """Give a process from `spawn` its arguments, and our own module search path."""
    # The working directory goes last, so that the user's files shadow nothing of ours.
    here = ("", os.path.realpath(os.curdir) if os.path.exists(os.curdir) else "")
    path = sorted((p for p in sys.path if isinstance(p, str)), key=lambda entry: entry in here)
    assert process.stdin is not None
    with suppress(BrokenPipeError), process.stdin:
        process.stdin.write(json.dumps([path, arguments]).encode())


def tail(fd: int) -> str:
    """Read the end of a child's log."""
    size = os.fstat(fd).st_size
    return os.pread(fd, 2000, max(size - 2000, 0)).decode(errors="replace")


@contextmanager
def without_debugger() -> Iterator[None]:
    """Keep the block from importing debugpy, which ipykernel would load and a PE cannot use."""
    modules: dict[str, Any] = sys.modules
    modules["debugpy"] = None
    try:
        yield
    finally:
        del modules["debugpy"]


def run_controller(directory: str, address: str) -> None:
    with without_debugger():
        from pgaslab.launch.ipp import controller
    controller.main(directory, address)


def run_engine(directory: str, fd: int, pe: int) -> None:
    with without_debugger():
        from pgaslab.launch.ipp import engine
    engine.main(directory, ipp.connection_file(directory, "engine"), fd, pe)


def run_profile(profile: str, n: int, path: str) -> None:
    from pgaslab.launch.ipp import profile as site

    site.main(profile, n, path)


@contextmanager
def _preloading() -> Iterator[None]:
    gc.disable()
    with without_debugger():
        yield
    # A child's collector would otherwise write to, and so copy, every page that it shares.
    gc.freeze()
    gc.enable()


class _Server:
    def __init__(self, fd: int, fork: bool) -> None:
        self._fd, self._fork = fd, fork
        self._names: dict[int, int | str] = {}
        # A `Popen` that is dropped may be reaped behind our back.
        self._spawned: list[subprocess.Popen[bytes]] = []

    def start_all(self, directory: str, n: int) -> None:
        if self._fork:
            with _preloading():
                from pgaslab.launch.ipp import controller  # noqa: F401
        self._start("controller", run_controller, directory, "127.0.0.1")
        if self._fork:
            with _preloading():
                from pgaslab.launch.ipp import engine  # noqa: F401

                # Each engine would otherwise import these for itself while it starts.
                import_module("ipykernel.debugger")
                import_module("numpy.random")
        while ipp.connection_info(directory) is None:
            self._report(*os.waitpid(-1, os.WNOHANG))
            time.sleep(0.004)
        for pe in range(n):
            self._start(pe, run_engine, directory, self._fd, pe)

    def _start(self, name: int | str, function: Callable[..., None], *arguments: Any) -> None:
        is_pe = isinstance(name, int)
        if not self._fork:
            process = spawn(function, stdout=2, pass_fds=[self._fd] if is_pe else [])
            self._spawned.append(process)
            self._names[process.pid] = name
            begin(process, *arguments)
        elif pid := os.fork():
            self._names[pid] = name
        else:
            try:
                for number in ENDING_SIGNALS:
                    signal.signal(number, signal.SIG_DFL)
                os.dup2(2, 1)
                if not is_pe:
                    os.close(self._fd)
                function(*arguments)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)

    def report_deaths(self) -> None:
        while True:
            self._report(*os.wait())

    def _report(self, pid: int, status: int) -> None:
        if pid:
            death = [self._names.pop(pid), os.waitstatus_to_exitcode(status)]
            os.write(1, f"{json.dumps(death)}\n".encode())

    def reap_all(self) -> None:
        """Leave no zombie: in a container, there may be nobody else to reap them."""
        for pid in self._names:
            os.kill(pid, signal.SIGKILL)
        for pid in self._names:
            os.waitpid(pid, 0)


def serve(directory: str, fd: int, n: int, fork: bool) -> None:
    """Start a controller, and `n` engines on the segment `fd`. Print each death as a JSON line."""
    server = _Server(fd, fork)
    exit_on_signals()
    try:
        server.start_all(directory, n)
        server.report_deaths()
    except Exception:
        traceback.print_exc()
    finally:
        with suppress(OSError):
            server.reap_all()
        os._exit(1)
