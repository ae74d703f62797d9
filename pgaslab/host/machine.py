"""What this machine offers a job: cores, memory, and the limits on both."""

from __future__ import annotations

import math
import operator
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from pgaslab.records import MAX_HOST_PES
from pgaslab.units import counted

#: How the common BLAS libraries are told how many threads to start.
BLAS_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def portable() -> bool:
    """Tell whether to do without Linux's own calls: memfd, futex and a safe fork."""
    return sys.platform != "linux" or os.environ.get("PGASLAB_PORTABLE", "0") not in ("", "0")


def batches() -> bool:
    """Tell whether small operations on other hosts may wait for each other, to travel together."""
    text = os.environ.get("PGASLAB_BATCH", "").strip() or "1"
    if text not in ("0", "1"):
        raise ValueError(f"PGASLAB_BATCH must be 0 or 1, not {text!r}")
    return text == "1"


def max_pes() -> int:
    """Give the most PEs that a job may have on this host."""
    cap = os.environ.get("PGASLAB_MAX_PES", "").strip()
    if cap and not (cap.isdigit() and int(cap) > 0):
        raise ValueError(f"PGASLAB_MAX_PES must be a whole number from 1, not {cap!r}")
    return min(int(cap or MAX_HOST_PES), MAX_HOST_PES)


def check_pes(n: int) -> int:
    """Refuse a number of PEs that this host cannot or may not run."""
    limit = max_pes()
    if isinstance(n, bool) or not hasattr(n, "__index__") or not 1 <= n <= limit:
        why = " (PGASLAB_MAX_PES sets this limit)" if limit < MAX_HOST_PES else ""
        raise ValueError(f"the number of PEs must be from 1 to {limit}{why}, not {n!r}")
    return operator.index(n)


def _read(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _cgroups(controller: str) -> Iterator[Path]:
    """Give the folders of this process's control group and those above it, in either version."""
    for entry in _read(Path("/proc/self/cgroup")):
        _, controllers, path = [*entry.split(":", 2), "", ""][:3]
        if controllers == "" or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (Path("/sys/fs/cgroup", controllers, up) for up in (group, *group.parents))


def cpu_quota() -> float | None:
    """Give the cores' worth of time that a control group allows, if one sets a limit."""
    quotas = []
    for group in _cgroups("cpu"):
        words = _read(group / "cpu.max") or (
            _read(group / "cpu.cfs_quota_us") + _read(group / "cpu.cfs_period_us")
        )
        if len(words) == 2 and words[0].isdigit():
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas, default=None)


def all_tasks() -> int:
    """Count the processes and threads of all users, if Linux tells."""
    words = _read(Path("/proc/loadavg"))
    return int(words[3].partition("/")[2]) if words else 0


def spare_tasks() -> float:
    """Count the processes and threads that the control groups would still allow."""
    counts = [
        _read(group / "pids.max") + _read(group / "pids.current") for group in _cgroups("pids")
    ]
    limited = [words for words in counts if len(words) == 2 and words[0].isdigit()]
    return min((int(most) - int(now) for most, now in limited), default=math.inf)


def cores() -> frozenset[int]:
    """Give the cores that this process may run on."""
    linux = hasattr(os, "sched_getaffinity")
    return frozenset(os.sched_getaffinity(0) if linux else range(os.cpu_count() or 1))


def usable_cores() -> float:
    """Count the cores that this process may use, by its affinity and its quota."""
    return min(len(cores()), cpu_quota() or math.inf)


def caveats(n: int) -> list[str]:
    """List what a measurement on `n` PEs here must say about itself."""
    quota, count = cpu_quota(), len(cores())
    found = []
    if quota is not None and quota < count:
        found.append(f"a CPU quota of {quota:g} cores applies, so times include throttling")
    if n > count:
        found.append(f"{n} PEs share {counted(count, 'core')}, so they take turns")
    return found


def total_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _memory_groups() -> Iterator[tuple[Path, int]]:
    for group in _cgroups("memory"):
        words = _read(group / "memory.max") or _read(group / "memory.limit_in_bytes")
        if words and words[0].isdigit() and int(words[0]) < total_memory():
            yield group, int(words[0])


def memory_limit() -> int | None:
    """Give the container's memory limit, if it has one below the machine's memory."""
    return min((limit for _, limit in _memory_groups()), default=None)


def allotted_memory() -> float:
    """Give the bytes that Slurm allows the job on this host. No control group need say so."""
    node, cpu, cpus = (
        int(os.environ.get(f"SLURM_{name}") or 0)
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    return (node or cpu * cpus) << 20 or math.inf


def available_memory() -> int:
    """Count the bytes that could be taken now without swapping or passing a limit."""
    words = _read(Path("/proc/meminfo"))
    if "MemAvailable:" in words:
        room = int(words[words.index("MemAvailable:") + 1]) * 1024
    else:
        import psutil

        room = psutil.virtual_memory().available
    for group, limit in _memory_groups():
        used = _read(group / "memory.current") or _read(group / "memory.usage_in_bytes") or ["0"]
        words = _read(group / "memory.stat")
        stat = dict(zip(words[::2], words[1::2], strict=False))
        # The kernel drops cached files before it kills anything.
        cached = sum(
            int(stat.get(f"total_{key}", stat.get(key, 0)))
            for key in ("inactive_file", "active_file")
        )
        room = min(room, limit - int(used[0]) + cached)
    return max(room, 0)
