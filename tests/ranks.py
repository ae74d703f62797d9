"""PEs under mpiexec that call whatever they are sent. Run as a module, this is one of them."""

import pickle
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import contextmanager, suppress
from multiprocessing.connection import Client, Listener, wait
from pathlib import Path

import psutil

from pgaslab.engine.payloads import pack
from tests.hosts import local_mpiexec, pretend_host

ROOT = Path(__file__).parents[1]


class Ranks:
    """A job with rank k on host number `places[k]`. A call that fails ends it.

    Where `hosts` is None, the ranks are on this machine and only pretend to be on several.
    """

    def __init__(self, hosts, places, share_memory=True, env=(), **options):
        mpiexec = hosts.mpiexec if hosts else local_mpiexec
        self.lines = []
        with tempfile.TemporaryDirectory() as folder, Listener(f"{folder}/ranks") as listener:
            words = ("-m", __name__, listener.address, "share" if share_memory else "apart")
            options |= {"stdin": subprocess.DEVNULL, "env": {"PYTHONPATH": ROOT, **dict(env)}}
            self._job = mpiexec(places, *words, **options)
            with self._stopped_on_failure():
                while len(self.lines) < len(places):
                    assert self._job.poll() is None, "the ranks did not start"
                    if wait([listener._listener._socket], 0.1):
                        self.lines.append(listener.accept())
                self.lines.sort(key=lambda line: line.recv())

    def run(self, function, *args, timeout=100):
        """Call `function(*args)` on every PE, and list the results."""
        results, deadline = {}, time.monotonic() + timeout
        with self._stopped_on_failure():
            for line in self.lines:
                line.send_bytes(pack((function, args), (), str).data)
            while missing := [line for line in self.lines if line not in results]:
                ready = wait(missing, deadline - time.monotonic())
                assert ready, f"PEs {list(map(self.lines.index, missing))} did not finish in time"
                failure, results[ready[0]] = ready[0].recv()
                assert not failure, f"PE {self.lines.index(ready[0])} failed:\n{failure}"
        return [results[line] for line in self.lines]

    def stop(self):
        # If it is only asked to end, mpiexec can leave a helper that spins for ever.
        if self._job.poll() is None:
            launcher = psutil.Process(self._job.pid)
            for process in (launcher, *launcher.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self._job.wait(30)
        while self.lines:
            self.lines.pop().close()

    @contextmanager
    def _stopped_on_failure(self):
        try:
            yield
        except BaseException:
            self.stop()
            raise


def serve(path, sharing):
    from pgaslab import runtime
    from pgaslab.runtime import rendezvous

    pretend_host()
    line = Client(path)
    member = rendezvous.meet(share_memory=sharing == "share")
    runtime.attach(member.fd, member.pe)
    rendezvous.connect(member)
    line.send(member.pe)
    for run in range(1, sys.maxsize):
        try:
            task = line.recv_bytes()
        except EOFError:
            member.comm.Abort(0)
        try:
            with runtime.running(run):
                function, args = pickle.loads(task)
                result = function(*args)
            line.send((None, result))
        except BaseException:
            line.send((traceback.format_exc(), None))


if __name__ == "__main__":
    serve(*sys.argv[1:])
