"""One PE of a library under test in `pgaslab bench`: `python -m PACKAGE LIBRARY SOCKET`.

It answers each line of JSON on the socket with another. Between requests it is blocked in a read,
so it takes no time from the library whose turn it is. The request `null` ends it.
"""

from __future__ import annotations

import gc
import json
import os
import socket
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .cases import Case
from .library import Library, Shmem
from .probe import Probe


def _open(name: str) -> Library:
    if name == "pgaslab":
        from .ours import Ours

        return Ours()
    if name == "mpi4py":
        from .mpi import Mpi

        return Mpi()
    from shmem4py import shmem

    return Shmem(shmem)


def _requests(channel: socket.socket) -> Iterator[dict[str, Any]]:
    for line in channel.makefile():
        request = json.loads(line)
        if request is None:
            return
        yield request
    # The bench was killed, and other PEs may be in a collective. Dying makes the launcher end them.
    os._exit(1)


def _answers(library: Library, requests: Iterator[dict[str, Any]]) -> Iterable[Any]:
    for setup in requests:
        if setup["cores"]:
            os.sched_setaffinity(0, {setup["cores"][library.me]})
        probe = Probe(library, setup["nbytes"], setup["cache_bytes"])
        yield {"pes": library.npes, "versions": library.versions() | {"numpy": np.__version__}}
        for request in requests:
            together = tuple(map(tuple, request["case"].pop("together")))
            case = Case(**request["case"], together=together)
            yield getattr(probe, request["do"])(case, request["amount"])


def main(name: str, address: str) -> None:
    library = _open(name)
    gc.disable()
    with socket.socket(socket.AF_UNIX) as channel:
        channel.connect(address)
        try:
            for answer in _answers(library, _requests(channel)):
                channel.sendall(json.dumps({"answer": answer}).encode() + b"\n")
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
            channel.sendall(json.dumps(reply).encode() + b"\n")
            raise
    library.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
