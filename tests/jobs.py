"""The labs and MPI jobs that tests share, since each takes a second or more to start."""

import pgaslab
from tests.ranks import Ranks

FORGET = """
for _ in [name for name in globals() if name not in _at_start]:
    del globals()[_]
__import__("gc").collect()
"""


class Jobs:
    """Keeps a plain lab of each size, and the last job of any other kind, until `stop()`."""

    def __init__(self):
        self._labs, self._lives = {}, {}
        self._other = self._other_key = None

    def lab(self, n, clean=False):
        if lab := self._labs.get(n):
            try:
                # Asking the PEs costs a run, and thousands of tests come here.
                if clean or lab._scheduler is not self._lives[n] or self._lives[n].state != "ready":
                    lab.run(FORGET if clean else "_at_start", timeout=30)
                return lab
            except (pgaslab.PgasError, RuntimeError):
                self._labs.pop(n).stop()
        lab = self._labs[n] = pgaslab.Lab(n)
        lab.run("_at_start = {*globals(), '_', '_at_start'}")
        self._lives[n] = lab._scheduler
        return lab

    def emulated(self, n, network):
        return self._only((n, network), lambda: pgaslab.Lab(n, emulate=network))

    def ranks(self, hosts, places, share_memory=True):
        if isinstance(self._other, Ranks) and not self._other.lines:
            self._stop_other()
        key = (hosts, *places, share_memory)
        return self._only(key, lambda: Ranks(hosts, places, share_memory))

    def stop(self):
        self._stop_other()
        while self._labs:
            self._labs.popitem()[1].stop()

    def _only(self, key, start):
        if key != self._other_key:
            self._stop_other()
            self._other, self._other_key = start(), key
        return self._other

    def _stop_other(self):
        if self._other is not None:
            self._other.stop()
        self._other = self._other_key = None


JOBS = Jobs()
