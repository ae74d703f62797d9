"""What becomes of a test that this machine lacks something for."""

import os

import pytest


def unavailable(why):
    """Skip the test, or fail it in CI, which installs all that the tests need."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(why)
