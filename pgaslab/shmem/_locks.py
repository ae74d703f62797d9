"""Making locks. The core takes and releases them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pgaslab import core
from pgaslab.shmem._memory import free, zeros


def new_lock() -> NDArray[np.int64]:
    """Allocate an open lock, for `set_lock`. Every PE must call this."""
    return zeros(1, np.int64)


def del_lock(lock: NDArray[np.int64]) -> None:
    """Free a lock. Every PE must call this."""
    free(lock)


class Lock:
    """A lock that all PEs share, and that `with` takes and releases. Every PE must make it."""

    def __init__(self) -> None:
        self._word: NDArray[np.int64] | None = new_lock()

    def _lock(self) -> NDArray[np.int64]:
        if self._word is None:
            raise ValueError("this Lock has been destroyed")
        return self._word

    def acquire(self, blocking: bool = True) -> bool:
        """Take the lock, and return True. Unless `blocking`, return False if it is busy."""
        if not blocking:
            return not core.test_lock(self._lock())
        core.set_lock(self._lock())
        return True

    def release(self) -> None:
        """Complete this PE's transfers, and release the lock."""
        core.clear_lock(self._lock())

    def destroy(self) -> None:
        """Free the lock. Every PE must call this."""
        if self._word is not None:
            del_lock(self._word)
            self._word = None

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *exception: object) -> None:
        self.release()
