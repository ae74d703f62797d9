"""Runs the cluster of a site's ipyparallel profile, for as long as this process is wanted.

A process of its own, so that the cluster is stopped in the profile's own way even if the notebook
is killed.
"""

from __future__ import annotations

import asyncio
import json
import logging
import os
import sys
from typing import Any

import ipyparallel

from pgaslab.launch.guard import ENDING_SIGNALS


async def _run(profile: str, n: int, path: str) -> None:
    cluster = ipyparallel.Cluster(
        profile_dir=profile, cluster_file="", shutdown_atexit=False, log_level=logging.WARNING
    )
    cluster.controller_args = [*cluster.controller_args, "--IPController.enable_curve=True"]
    serving = asyncio.create_task(_serve(cluster, n or cluster.n or 4, path))
    for number in ENDING_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    try:
        await serving
    except asyncio.CancelledError:
        pass
    finally:
        await cluster.stop_cluster()


async def _serve(cluster: Any, n: int, path: str) -> None:
    await cluster.start_controller()
    connection = await cluster.controller.get_connection_info(timeout=-1)
    await cluster.start_engines(n)
    (engines,) = cluster.engines.values()
    with open(f"{path}.new", "w") as file:
        json.dump([getattr(engines, "engine_count", n), connection["client"]], file)
    os.replace(f"{path}.new", path)
    while engines.running and cluster.controller.running:
        await asyncio.sleep(0.2)
    ended = cluster.controller if engines.running else engines
    print(ended.get_output(), file=sys.stderr, flush=True)


def main(profile: str, n: int, path: str) -> None:
    """Start `n` engines, or if 0 as many as the folder `profile` says.

    Their number and the client's connection are written to `path`, as JSON.
    """
    asyncio.run(_run(profile, n, path))
