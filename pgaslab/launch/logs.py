"""A helper process's private directory and its log."""

from __future__ import annotations

import os
import tempfile


def private_path() -> str:
    """Name a directory without making it, so that a guard can know of it first."""
    return os.path.join(tempfile.gettempdir(), f"pgaslab-{os.urandom(8).hex()}")


def tail(fd: int, nbytes: int = 2000) -> str:
    """Read the end of a log."""
    size = os.fstat(fd).st_size
    return os.pread(fd, nbytes, max(size - nbytes, 0)).decode(errors="replace")
