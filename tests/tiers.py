"""Which tier a test is in, which tests share their labs, and what a skip means in CI.

The quick tier is every test without the marker `slow`. A test gets that marker by hand if it takes
more than about two seconds. It gets it from here if it needs root, a browser, a quiet machine, a
Jupyter kernel of its own or many PEs, and so do the cases that the marker `sampled` leaves out.
"""

import os
import sys
from collections import defaultdict

import pytest
from xdist.scheduler import LoadScopeScheduling

from tests.jobs import JOBS
from tests.spmd import own_job

#: A fixture that is built on one of these counts too.
SLOW_FIXTURES = {"hosts", "site", "as_nobody", "open_notebook", "own_kernel", "peers"}
#: The most that a parameter `n` or `npes` may be in a quick test that uses the shared labs.
QUICK_PES = 4


def group(nodeid):
    """Name the tests that share their labs: a folder's, but each lesson stands alone."""
    folder = nodeid.partition("::")[0].split("/")[-2]
    return nodeid if folder == "notebooks" else folder


def parameters(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def needs_much(item):
    given = parameters(item)
    fixtures = set(item.fixturenames).difference(given)
    crowd = "jobs" in fixtures and any(given.get(name, 0) > QUICK_PES for name in ("n", "npes"))
    return crowd or fixtures & SLOW_FIXTURES or item.get_closest_marker("alone")


def left_out_of_samples(items):
    """Of a `sampled(count)` test's quick cases, `count` stay for each reach, evenly spaced."""
    tests = defaultdict(list)
    for item in items:
        if item.get_closest_marker("sampled") and not item.get_closest_marker("slow"):
            tests[item.function, parameters(item).get("reach")].append(item)
    for cases in tests.values():
        (count,) = cases[0].get_closest_marker("sampled").args or (1,)
        kept = {k * len(cases) // count for k in range(count)}
        yield from (case for k, case in enumerate(cases) if k not in kept)


# First, so that `-m` sees the markers.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in filter(needs_much, items):
        item.add_marker("slow")
    for item in items:
        if item.get_closest_marker("linux"):
            item.add_marker(pytest.mark.skipif(sys.platform != "linux", reason="needs Linux"))
    for item in left_out_of_samples(items):
        item.add_marker("slow")
    # The lessons come last, one by one, to keep every worker busy to the end.
    items.sort(key=lambda x: (x.path.parent.name == "notebooks", x.path.parent, own_job(x)))


class ByGroup(LoadScopeScheduling):
    """Gives a worker a group at a time, so that it reuses its labs and what they have compiled."""

    def _split_scope(self, nodeid):
        return group(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return ByGroup(config, log) if config.getvalue("dist") == "loadscope" else None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item, nextitem):
    """Labs end with their folder, since their PEs keep all that tests have had them import.

    They end sooner if the rest of the folder's tests have jobs of their own.
    """
    try:
        return (yield)
    finally:
        if nextitem is not None and stage(nextitem) != stage(item):
            JOBS.stop()


def stage(item):
    return item.path.parent, bool(own_job(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI installs all that the tests need, so only a test for another platform may be skipped."""
    report = yield
    if report.skipped and os.environ.get("CI") and not is_for_another_platform(item):
        report.outcome, report.longrepr = "failed", f"CI may not skip a test. {report.longrepr}"
    return report


def is_for_another_platform(item):
    return any(mark.args[0] for mark in item.iter_markers("skipif"))
