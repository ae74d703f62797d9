"""Fixtures for every test: labs are slow to start, so they are shared."""

import signal

import pytest
from xdist.scheduler import LoadScopeScheduling

import pgaslab
from tests.hosts import Hosts, why_not
from tests.needs import unavailable
from tests.ranks import Ranks

# A shell starts a background job with SIGINT ignored, which the programs under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

FORGET = """
for _ in [name for name in globals() if name not in _at_start]:
    del globals()[_]
__import__("gc").collect()
"""


def is_lesson(nodeid):
    return nodeid.startswith("tests/notebooks/")


class ByFolder(LoadScopeScheduling):
    """Gives a worker a folder at a time, so that it reuses its labs and what they have compiled.

    The lessons share nothing. They come last, one by one, to keep every worker busy to the end.
    """

    def _split_scope(self, nodeid):
        return nodeid if is_lesson(nodeid) else nodeid.partition("::")[0].split("/")[1]


def pytest_xdist_make_scheduler(config, log):
    return ByFolder(config, log) if config.getvalue("dist") == "loadscope" else None


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: is_lesson(item.nodeid))


def start(n):
    lab = pgaslab.Lab(n)
    lab.run("_at_start = {*globals(), '_', '_at_start'}")
    return lab


@pytest.fixture(scope="session")
def labs():
    """`labs(n)` is a working lab of `n` PEs, with whatever names earlier tests left on it.

    `labs(n, clean=True)` deletes those names first. A lab that a test has stopped, crashed or
    restarted is replaced.
    """
    started, lives = {}, {}

    def lab_of(n, clean=False):
        if n in started:
            try:
                # Asking the PEs costs a run, and thousands of tests come here.
                if clean or started[n]._conductor is not lives[n] or lives[n].state != "ready":
                    started[n].run(FORGET if clean else "_at_start", timeout=30)
            except (pgaslab.PgasError, RuntimeError):
                started.pop(n).stop()
        if n not in started:
            started[n] = start(n)
            lives[n] = started[n]._conductor
        return started[n]

    yield lab_of
    for lab in started.values():
        lab.stop()


@pytest.fixture(scope="session")
def hosts():
    """Four test hosts. Without root the test is skipped, except in CI."""
    if why := why_not():
        unavailable(why)
    with Hosts(4) as made:
        yield made


@pytest.fixture(scope="session")
def ranks(hosts):
    """`ranks(places)` is a working job under MPI, with rank k on host number `places[k]`."""
    started = {}

    def ranks_on(places, share_memory=True):
        key = (*places, share_memory)
        if key not in started or not started[key].lines:
            started[key] = Ranks(hosts, places, share_memory)
        return started[key]

    yield ranks_on
    for job in started.values():
        job.close()
