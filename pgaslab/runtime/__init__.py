"""One PE's life: attach to a job, run, allocate and name arrays.

May import `transport`, `host`, `telemetry`, `core`, `records` and `errors`.
"""

from pgaslab import core
from pgaslab.runtime.pe import GlobalExit, attach, current
from pgaslab.runtime.runs import running
from pgaslab.runtime.startup import Hooks
from pgaslab.runtime.threads import is_users_thread, own_thread

core.set_runtime(Hooks())

__all__ = ["GlobalExit", "attach", "current", "is_users_thread", "own_thread", "running"]
