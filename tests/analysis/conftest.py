"""Advice is about time, so it is asked only of a run for which the machine was there."""

import psutil
import pytest

#: The system counts stolen time in hundredths of a second, and advice begins at 15 ms.
STOLEN_SECONDS = 0.015


def stolen():
    return getattr(psutil.cpu_times(), "steal", 0)


@pytest.fixture
def undisturbed():
    """`undisturbed(lab, code)` runs `code` again if a hypervisor took the cores meanwhile.

    To a PE, that looks like work. The choice never looks at the run, and the fifth try stands.
    """

    def run(lab, code, **options):
        for _ in range(5):
            before, done = stolen(), lab.run(code, timeout=60, **options)
            if stolen() - before < STOLEN_SECONDS:
                break
        return done

    return run
