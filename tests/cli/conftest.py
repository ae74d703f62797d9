"""Fixtures that run the real `pgaslab` command in a folder of its own."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
import time

import psutil
import pytest

#: One line, so that a program's own text starts on line 2.
PREAMBLE = (
    "import ctypes, os, sys, time; import numpy as np; from pgaslab import shmem; "
    "me, npes = shmem.my_pe(), shmem.n_pes()\n"
)


class Shell:
    """Starts commands, each in a session of its own, and ends whatever a test leaves."""

    def __init__(self, folder):
        self.folder = folder
        self.env = {**os.environ, "TERM": "xterm"}
        # Some CI images set this, and it would hide a PE that fails to flush.
        self.env.pop("PYTHONUNBUFFERED", None)
        self.started = []

    def write(self, program):
        (self.folder / "prog.py").write_text(PREAMBLE + textwrap.dedent(program).lstrip("\n"))
        return "prog.py"

    def start(self, *words, command=(sys.executable, "-m", "pgaslab"), **options):
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [*command, *map(str, words)],
            cwd=self.folder,
            env=self.env,
            start_new_session=True,
            **{"text": True, **streams, **options},
        )
        self.started.append(process)
        return process

    def call(self, *words, typed=None, **options):
        return self.finish(self.start(*words, **options), typed)

    def run(self, n, program, *flags, **options):
        return self.call("run", "-n", n, *flags, self.write(program), **options)

    def launch(self, n, program, *flags, **options):
        return self.start("run", "-n", n, *flags, self.write(program), **options)

    def finish(self, process, typed=None):
        out, err = process.communicate(typed, timeout=90)
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    @staticmethod
    def until(condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "the condition never held"
            time.sleep(0.005)
        return result

    def expect_gone(self, processes):
        def alive(process):
            with contextlib.suppress(psutil.NoSuchProcess):
                return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

        self.until(lambda: not any(map(alive, processes)), seconds=5)


@pytest.fixture
def shell(tmp_path):
    shell = Shell(tmp_path)
    yield shell
    for process in shell.started:
        with process:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(params=["forked", "spawned"])
def either_path(request, shell):
    """Runs a test on Linux's own path, and on the portable one that macOS takes."""
    shell.env["PGASLAB_PORTABLE"] = "1" if request.param == "spawned" else ""
