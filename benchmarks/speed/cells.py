"""What an empty cell costs, from a front end's request to the kernel's reply."""

from __future__ import annotations

import os
import tempfile
import time

from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.manager import start_new_kernel

from pgaslab.measure.bench.ratios import Times, estimate, ratio
from pgaslab.probes.cases import rotated
from speed import Result
from speed.operations import timed

_SET_UP = """
%load_ext pgaslab
%pgas start -n 4
import ipyparallel as ipp
cluster = ipp.Cluster(n=4)
cluster.start_and_connect_sync().activate()
"""
_CELLS = ("%%spmd\npass", "%%px\npass")


def _execute(client: BlockingKernelClient, cell: str) -> float:
    start = time.perf_counter()
    reply = client.execute_interactive(cell, timeout=120, output_hook=lambda _: None)["content"]
    if reply["status"] != "ok":
        raise RuntimeError(f"{reply.get('ename')}: {reply.get('evalue')}")
    return time.perf_counter() - start


def empty_cell() -> Result:
    times: dict[str, Times] = {cell: [] for cell in _CELLS}
    with tempfile.TemporaryDirectory() as folder:
        manager, client = start_new_kernel(cwd=folder, env=os.environ | {"IPYTHONDIR": folder})
        try:
            for cell in (_SET_UP, *_CELLS):
                _execute(client, cell)
            for repeat in range(21):
                for cell in rotated(_CELLS, repeat):
                    turn = [_execute(client, cell) for _ in range(5)]
                    times[cell].append(estimate(turn).median)
            _execute(client, "cluster.stop_cluster_sync()\n%pgas stop")
        finally:
            client.stop_channels()
            manager.shutdown_kernel()
    spmd, px = (times[cell] for cell in _CELLS)
    return Result(ratio(spmd, px), f"{timed(spmd)}; `%%px` {timed(px)}")
