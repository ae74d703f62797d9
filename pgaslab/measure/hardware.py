"""The description of the machine that is kept with every measurement."""

from __future__ import annotations

import os
import platform
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from pgaslab.host import machine
from pgaslab.host.binding import describe_bindings
from pgaslab.measure.runner import Runner
from pgaslab.units import parse_size
from pgaslab.version import VERSION

#: Where the system does not tell, assume a large cache: cold buffers must be cold.
_ASSUMED_CACHE = 64 << 20
_BATCHING = {
    True: "Batching is on: small operations cross hosts together. PGASLAB_BATCH=0 turns it off.",
    False: "Batching is off: each operation crosses hosts by itself.",
}


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _cpu() -> str:
    found = re.search(r"^model name\s*: (.+)$", _read(Path("/proc/cpuinfo")), re.MULTILINE)
    return found[1] if found else platform.processor() or platform.machine()


def _caches() -> dict[str, int]:
    return {
        f"L{_read(cache / 'level')}": parse_size(size)
        for cache in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"))
        if _read(cache / "type") != "Instruction" and (size := _read(cache / "size"))
    }


def cache_bytes(described: dict[str, Any] | None = None) -> int:
    """Give the size of the largest cache, of this machine or of one that is `described`."""
    caches: dict[str, int] = described["caches"] if described else _caches()
    return max(caches.values(), default=_ASSUMED_CACHE)


def describe_lab(runner: Runner) -> dict[str, Any]:
    """Describe a lab for a measurement. The CPU and the memory are those of PE 0's host."""
    job_map = runner.job_map
    found = runner.describe_host() or describe_machine(runner.n, job_map.bind)
    found["caveats"] = [text for text in (job_map.emulated, *job_map.caveats) if text]
    found["hosts"] = [binding.host for binding in job_map.bindings]
    found["placement"] = describe_bindings(job_map.bindings)
    if job_map.emulated:
        found["transport"], found["emulated"] = "emulated", job_map.emulated
    elif job_map.mpi:
        found["transport"] = "shared memory within a host, MPI across hosts"
        found["batching"] = runner.batches()
        found["caveats"].append(_BATCHING[found["batching"]])
    return found


def describe_machine(n: int, binding: str = "none") -> dict[str, Any]:
    """Describe this machine and software for a measurement on `n` PEs, in JSON's types."""
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "cpu": _cpu(),
        "cores": os.cpu_count(),
        "usable_cores": machine.usable_cores(),
        "cpu_quota": machine.cpu_quota(),
        "caches": _caches(),
        "memory": psutil.virtual_memory().total,
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "pes": n,
        "binding": binding,
        "transport": "shared memory",
        "versions": {
            "pgaslab": VERSION,
            "python": platform.python_version(),
            "numpy": np.__version__,
        },
        "caveats": machine.caveats(n),
    }
