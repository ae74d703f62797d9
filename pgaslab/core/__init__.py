"""The compiled core: addressing, copies, atomics, waits, teams, collectives, locks, recording.

The hot names of `pgaslab.shmem` are these functions themselves. May import `records` and `errors`.
"""

from pgaslab.core._core import *  # noqa: F403
