"""What mpiexec or srun starts for each rank: the parent of one engine.

A launcher ends the whole job when one of its processes dies. A wrapper outlives its engine, so the
notebook learns how that died and the heaps stay readable. It also reports before MPI starts, when
a fault can still be traced to one host, and it ends the engine when the notebook goes.
"""

from __future__ import annotations

import faulthandler
import json
import os
import signal
import socket
import sys
import tempfile
import time
import traceback
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn

import zmq

from pgaslab.launch.guard import Child, Guard, exit_on_signals
from pgaslab.launch.remote import link
from pgaslab.launch.server import tail, without_debugger
from pgaslab.transport import launchers

#: For `python -c`. It names the host even where there is no pgaslab to do so.
PROGRAM = f"""
import socket, sys
try:
    from {__name__} import main
except ImportError as error:
    host = socket.gethostname()
    sys.exit(f"pgaslab: {{host}} lacks this version in {{sys.executable}}: {{error}}")
main()
"""


def main() -> None:
    ticket = link.Ticket(**json.loads(os.environ.pop(link.TICKET)))
    rank = launchers.rank()
    from_wrapper, to_engine = os.pipe()
    guard = Guard(tempfile.gettempdir())
    with tempfile.TemporaryFile() as log:
        if (engine := os.fork()) == 0:
            os.close(to_engine)
            _run_engine(rank, guard.directory, from_wrapper, log.fileno())
        exit_on_signals()
        try:
            os.setpgid(engine, engine)
            guard.add(Child(engine, group=True))
            _serve(ticket, rank, engine, to_engine, log.fileno(), guard)
        except link.UnreachableError as error:
            sys.exit(f"pgaslab: {error}")
        finally:
            guard.close()
    # Slurm kills all that is left once the tasks have ended, and the node daemon is still tidying.
    time.sleep(0.2)
    os._exit(0)


def _run_engine(rank: int, directory: str, from_wrapper: int, log: int) -> NoReturn:
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        faulthandler.enable(2, all_threads=False)
        os.environ["IPYTHONDIR"] = directory
        with without_debugger():
            from pgaslab.launch.ipp import engine
        with open(from_wrapper) as pipe:
            connection = pipe.readline()
        if connection:
            path = Path(directory, "engine.json")
            path.write_text(connection)
            engine.main(directory, str(path), None, rank)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _serve(
    ticket: link.Ticket, rank: int, engine: int, to_engine: int, log: int, guard: Guard
) -> None:
    """Pass the controller's address on to the engine, and report its death, until hung up on."""
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    channel, events = link.call_notebook(zmq.Context(), ticket)
    hello = {"rank": rank, "host": socket.gethostname(), "versions": link.versions()}
    channel.send_multipart(link.frames("wrapper", hello | {"mpi4py": bool(find_spec("mpi4py"))}))
    poller = zmq.Poller()
    for source in (channel, events, woken):
        poller.register(source, zmq.POLLIN)
    alive = True
    while True:
        if alive and (end := os.waitpid(engine, os.WNOHANG))[0]:
            alive = False
            guard.forget(engine)
            status = os.waitstatus_to_exitcode(end[1])
            channel.send_multipart(link.frames("died", rank, status, tail(log)))
        ready: dict[Any, int] = dict(poller.poll())
        if events in ready:
            return
        if woken in ready:
            os.read(woken, 4096)
        if channel in ready:
            (connection,) = link.message(channel.recv_multipart())
            connection["interface"] = f"tcp://{ticket.reachable_address()}"
            os.write(to_engine, f"{json.dumps(connection)}\n".encode())
