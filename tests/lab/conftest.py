import time

import pytest


@pytest.fixture
def lab(labs):
    return labs(3, clean=True)


@pytest.fixture
def until():
    """`until(condition)` waits for it to hold."""

    def wait(condition, seconds=30):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.02)

    return wait
