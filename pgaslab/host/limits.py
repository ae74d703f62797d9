"""The limits that a shell or a container puts on a job: `ulimit`'s, and the temporary disk's.

They are checked before a job starts. Past one, a library's thread may abort the whole process.
"""

from __future__ import annotations

import gc
import math
import os
import resource
import sys
import tempfile
from contextlib import suppress

from pgaslab.errors import PgasError
from pgaslab.host import machine
from pgaslab.units import format_size

_SIZE_FLAGS = {resource.RLIMIT_AS: "-v", resource.RLIMIT_DATA: "-d", resource.RLIMIT_FSIZE: "-f"}
#: glibc reserves this many addresses for each thread's `malloc`.
_MALLOC_ARENA = 64 << 20
#: What a process maps, besides its threads, between the check and its first run.
_LIBRARIES = 64 << 20
_USUAL_STACK = 8 << 20
#: The most threads that any one process of a lab starts.
LAB_THREADS = 7


def soft_limit(kind: int) -> float:
    limit = resource.getrlimit(kind)[0]
    return math.inf if limit == resource.RLIM_INFINITY else limit


def name_limits(*kinds: int) -> str:
    """Say "`ulimit -v` is 6 GiB", for those limits on sizes that are set: by default, of all."""
    return " and ".join(
        f"`ulimit {_SIZE_FLAGS[kind]}` is {format_size(limit)}"
        for kind in kinds or _SIZE_FLAGS
        if (limit := soft_limit(kind)) < math.inf
    )


def note() -> str:
    """Give a sentence to follow an error that a limit on sizes may have caused, if any is set."""
    named = name_limits()
    return f" Here {named}." if named else ""


def _spare_bytes(kind: int, threads: int) -> float:
    """Count what would be left under `ulimit -v` or `-d` once this process had more threads."""
    if (limit := soft_limit(kind)) == math.inf:
        return limit
    import psutil

    memory, stack = psutil.Process().memory_info(), soft_limit(resource.RLIMIT_STACK)
    each = _USUAL_STACK if stack == math.inf else stack
    if kind == resource.RLIMIT_AS:
        return limit - memory.vms - _LIBRARIES - threads * (each + _MALLOC_ARENA)
    return limit - getattr(memory, "data", 0) - _LIBRARIES - threads * each


def segment_budget() -> float:
    """Give the bytes that a segment may span when the user has chosen no heap size."""
    # A restart, and a script's forked PE, map two segments. The last third is for private arrays.
    share = soft_limit(resource.RLIMIT_AS) / 3
    if share < math.inf:
        # A stopped lab's segment stays mapped for as long as an error's traceback refers to it.
        gc.collect()
    spare = _spare_bytes(resource.RLIMIT_AS, LAB_THREADS)
    return min(share, spare, soft_limit(resource.RLIMIT_FSIZE))


def require_memory(threads: int, mapped: int = 0) -> None:
    """Refuse unless this process could start `threads` threads and map `mapped` shared bytes."""
    for kind, wanted in ((resource.RLIMIT_AS, mapped), (resource.RLIMIT_DATA, 0)):
        if (short := wanted - _spare_bytes(kind, threads)) > 0:
            raise PgasError(
                f"{name_limits(kind)}, and this job needs {format_size(short)} more. "
                "Raise the limit, or ask for fewer PEs or a smaller heap."
            )


def _raise_soft_limit(kind: int, wanted: int) -> float:
    """Raise a limit towards `wanted`, as far as the hard limit allows, and give what it is then."""
    if soft_limit(kind) < wanted:
        hard = resource.getrlimit(kind)[1]
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        with suppress(ValueError, OSError):
            resource.setrlimit(kind, (allowed, hard))
    return soft_limit(kind)


def require_files(count: int) -> None:
    """Let this process, and each of its children, open `count` more files; or else refuse."""
    # The program will want some of its own.
    _raise_soft_limit(resource.RLIMIT_NOFILE, count + 256)
    needed = count + len(os.listdir("/dev/fd"))
    if (limit := _raise_soft_limit(resource.RLIMIT_NOFILE, needed + 256)) < needed:
        raise PgasError(
            f"`ulimit -n` is {limit}, and this job needs {needed} open files. "
            "Raise the hard limit, or ask for fewer PEs."
        )


def require_tasks(count: int) -> None:
    """Refuse unless `count` more processes and threads may start. Linux counts the two alike."""
    if sys.platform != "linux":
        return
    name, room = "the control group's pids.max", machine.spare_tasks()
    # Counting the user's tasks is slow on a login node, and the whole machine's are a bound.
    most = machine.all_tasks() + count
    if room >= count and os.getuid() and soft_limit(resource.RLIMIT_NPROC) < most:
        own = _own_tasks()
        limit = _raise_soft_limit(resource.RLIMIT_NPROC, own + 2 * count)
        name, room = f"`ulimit -u` is {limit}, which", limit - own
    if room < count:
        raise PgasError(
            f"{name} leaves room for {max(room, 0)} more processes and threads, and this job "
            f"needs {count}. End other programs, raise the limit, or ask for fewer PEs."
        )


def _own_tasks() -> int:
    import psutil

    processes = (each.info for each in psutil.process_iter(["uids", "num_threads"]))
    own = (each for each in processes if each["uids"] and each["uids"].real == os.getuid())
    return sum(each["num_threads"] or 1 for each in own)


def disk_fault(directory: str, nbytes: int = 4096) -> str:
    """Say why the temporary disk under `directory` cannot take `nbytes` more, if it cannot.

    Only a write can tell, since a quota does not show in the free space.
    """
    try:
        with tempfile.TemporaryFile(dir=directory) as probe:
            probe.write(bytes(nbytes))
    except OSError as error:
        return (
            f"the temporary disk of {os.uname().nodename} is full or cannot be written "
            f"({directory}: {error.strerror}). Free some space there, or set TMPDIR to another "
            "folder and start again."
        )
    return ""


def require_disk() -> None:
    """Refuse unless the temporary disk has room for a lab's keys and its first output."""
    try:
        fault = disk_fault(tempfile.gettempdir(), 128 << 10)
    except FileNotFoundError as error:
        fault = f"every temporary disk is full or cannot be written. Set TMPDIR. {error.strerror}."
    if fault:
        raise PgasError(fault)
