"""One C program, `operations.c`, on pgaslab and on the OpenSHMEM that shmem4py's peer has."""

from __future__ import annotations

import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path

from pgaslab.measure.bench.job import OURS
from pgaslab.measure.bench.peers import Peer
from pgaslab.measure.bench.ratios import Times, ratio
from pgaslab.probes.cases import rotated
from speed import Result, Unavailable
from speed.operations import timed

_ROUNDS = 9
_SOURCE = Path(__file__).with_name("operations.c")
_PGASLAB = [sys.executable, "-m", "pgaslab"]
_FIGURE = re.compile(r"\b(put|fetch-add|barrier|copy-1m|put-1m) ([\d.e-]+)$", re.MULTILINE)


@cache
def _compare(peer: Peer | None) -> dict[str, dict[str, Times]]:
    """Give the seconds of each round, by operation and library."""
    times: dict[str, dict[str, Times]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        libraries = {OURS: ([*_PGASLAB, "cc"], [*_PGASLAB, "run", "-n", "2"], None)}
        if peer is not None:
            compiler, variables = (
                peer.launcher.with_name("oshcc"),
                peer.environment(folder, 4 << 20),
            )
            # The compiler that Open MPI was built with need not be here.
            variables.setdefault("OSHMEM_CC", "cc")
            libraries["oshrun"] = [str(compiler)], peer.launch(2), variables
        for library, (build, _, variables) in libraries.items():
            subprocess.run(
                [*build, "-O2", _SOURCE, "-o", folder / library], env=variables, check=True
            )
        for repeat in range(_ROUNDS):
            for library in rotated(list(libraries), repeat):
                _, launch, variables = libraries[library]
                done = subprocess.run(
                    [*launch, folder / library], env=variables, capture_output=True, text=True
                )
                # Some releases of Open MPI crash in shmem_finalize, once all has been printed.
                figures = _FIGURE.findall(done.stdout)
                if not figures or (done.returncode and library == OURS):
                    raise RuntimeError(f"{library} failed: {done.stderr[-300:]}")
                for operation, seconds in figures:
                    times[operation][library].append(float(seconds))
    return times


def _openshmem(peers: tuple[Peer, ...]) -> Peer | None:
    return next((peer for peer in peers if peer.name == "shmem4py"), None)


def against_peer(peers: tuple[Peer, ...], operation: str) -> Result:
    if (peer := _openshmem(peers)) is None:
        raise Unavailable("needs shmem4py's oshcc and oshrun")
    theirs, ours = (_compare(peer)[operation][library] for library in ("oshrun", OURS))
    return Result(ratio(theirs, ours), f"{timed(ours)}; oshrun {timed(theirs)}")


def against_memcpy(peers: tuple[Peer, ...]) -> Result:
    copy, put = (_compare(_openshmem(peers))[name][OURS] for name in ("copy-1m", "put-1m"))
    return Result(ratio(copy, put), f"{timed(put)}; memcpy {timed(copy)}")
