"""Fixtures for every test."""

import signal
from functools import partial

import pytest

from tests.hosts import Hosts, why_not
from tests.jobs import JOBS

pytest_plugins = ["tests.spmd", "tests.tiers"]

# A shell starts a background job with SIGINT ignored, which the programs under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def jobs():
    yield JOBS
    JOBS.stop()


@pytest.fixture(scope="session")
def labs(jobs):
    """`labs(n)` is a working lab of `n` PEs, with whatever names earlier tests left on it.

    `labs(n, clean=True)` deletes those names first. A lab that a test has stopped, crashed or
    restarted is replaced.
    """
    return jobs.lab


@pytest.fixture(scope="session")
def hosts(jobs):
    """Four test hosts, which need root."""
    if why := why_not():
        pytest.skip(why)
    with Hosts(4) as made:
        yield made
        jobs.stop()


@pytest.fixture(scope="session")
def ranks(jobs, hosts):
    """`ranks(places)` is a working job under MPI, with rank k on test host number `places[k]`."""
    return partial(jobs.ranks, hosts)
