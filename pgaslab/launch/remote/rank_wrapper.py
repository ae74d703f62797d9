"""What mpiexec or srun starts for each rank: the parent of one engine.

A launcher ends the whole job when one of its processes dies. A keeper outlives its engine, so the
notebook learns how that died and the heaps stay readable. It also speaks up before MPI starts,
when a fault can still be put down to one host, and it ends the engine when the notebook goes.
"""

from __future__ import annotations

import ctypes
import faulthandler
import json
import os
import shutil
import signal
import socket
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn

from pgaslab.engine import link, server

#: Under mpiexec in a Slurm job, Slurm's number is the launcher's own. So it comes last.
_RANKS = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PMI_ID", "SLURM_PROCID")
_CALL_SECONDS = 20.0
_PR_SET_PDEATHSIG = 1

#: For `python -c`. It names the host even where there is no pgaslab to do so.
PROGRAM = """
import socket, sys
try:
    from pgaslab.engine.keeper import main
except ImportError as error:
    sys.exit(f"pgaslab: {socket.gethostname()} lacks this version in {sys.executable}: {error}")
main()
"""


def main() -> None:
    ticket = link.Ticket(**json.loads(os.environ.pop(link.TICKET)))
    rank = int(next(os.environ[name] for name in _RANKS if name in os.environ))
    for number in server.ENDINGS:
        signal.signal(number, lambda *_: sys.exit())
    directory = os.path.join(tempfile.gettempdir(), f"pgaslab-{os.urandom(8).hex()}")
    heard, tell = os.pipe()
    with tempfile.TemporaryFile() as log:
        if (engine := os.fork()) == 0:
            os.close(tell)
            _be_engine(rank, directory, heard, log.fileno())
        try:
            _keep(ticket, rank, engine, tell, log.fileno())
        finally:
            for number in server.ENDINGS:
                signal.signal(number, signal.SIG_IGN)
            for kill in (os.kill, os.killpg):
                with suppress(OSError):
                    kill(engine, signal.SIGKILL)
            shutil.rmtree(directory, ignore_errors=True)
    # Slurm kills all that is left once the tasks have ended, and the agent is still tidying.
    time.sleep(0.2)
    os._exit(0)


def _be_engine(rank: int, directory: str, heard: int, log: int) -> NoReturn:
    try:
        os.setpgid(0, 0)
        for number in server.ENDINGS:
            signal.signal(number, signal.SIG_DFL)
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        faulthandler.enable(2, all_threads=False)
        os.environ["IPYTHONDIR"] = directory
        process = server.without_debugger("pgaslab.engine.process")
        with open(heard) as pipe:
            connection = pipe.read()
        if connection:
            os.mkdir(directory, 0o700)
            path = Path(directory, "engine.json")
            path.write_text(connection)
            process.main(directory, str(path), None, rank)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _keep(ticket: link.Ticket, rank: int, engine: int, tell: int, log: int) -> None:
    import zmq

    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    line, news = link.dial(zmq.Context(), ticket)
    here = socket.gethostname()
    if not news.poll(int(_CALL_SECONDS * 1000)) or link.hung_up(news):
        where = f"{ticket.reachable_address()}:{ticket.port}"
        sys.exit(f"pgaslab: {here} cannot reach the notebook at {where}. Try another --address.")
    hello = {"rank": rank, "host": here, "versions": link.versions()}
    line.send_multipart(link.frames("keeper", hello | {"mpi4py": bool(find_spec("mpi4py"))}))
    waiting = zmq.Poller()
    for source in (line, news, woken):
        waiting.register(source, zmq.POLLIN)
    alive = True
    while True:
        if alive and (status := _status(engine)) is not None:
            alive = False
            line.send_multipart(link.frames("died", rank, status, server.tail(log)))
        ready: dict[Any, int] = dict(waiting.poll())
        if news in ready:
            return
        if woken in ready:
            os.read(woken, 4096)
        if line in ready:
            (connection,) = link.message(line.recv_multipart())
            connection["interface"] = f"tcp://{ticket.reachable_address()}"
            with suppress(BrokenPipeError), open(tell, "w") as pipe:
                json.dump(connection, pipe)


def _status(pid: int) -> int | None:
    """How a child ended. It is left unreaped, so that its number stays safe to signal."""
    end = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    if end is None:
        return None
    return end.si_status if end.si_code == os.CLD_EXITED else -end.si_status
