"""Which tier a test is in, in which order tests run, and what a skip means in CI.

The quick tier is every test without the marker `slow`. A test gets that marker by hand if it takes
more than about two seconds, and from here if it needs root, a browser or a quiet machine.
"""

import os

import pytest
from xdist.scheduler import LoadScopeScheduling

from tests.spmd import own_job

#: A fixture that is built on one of these counts too.
SLOW_FIXTURES = {"hosts", "site", "as_nobody", "open_notebook"}


def group(nodeid):
    """Name the tests that share their labs: a folder's, but each lesson stands alone."""
    folder = nodeid.partition("::")[0].split("/")[-2]
    return nodeid if folder == "notebooks" else folder


def fixtures(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else ()
    return set(item.fixturenames).difference(parameters)


# First, so that `-m` sees the markers.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("alone") or fixtures(item) & SLOW_FIXTURES:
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
def pytest_runtest_makereport(item):
    """CI installs all that the tests need, so only a test for another platform may be skipped."""
    report = yield
    if report.skipped and os.environ.get("CI") and not is_for_another_platform(item):
        report.outcome, report.longrepr = "failed", f"CI may not skip a test. {report.longrepr}"
    return report


def is_for_another_platform(item):
    return any(mark.args[0] for mark in item.iter_markers("skipif"))
