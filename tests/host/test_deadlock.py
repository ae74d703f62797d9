"""The deadlock proof, against states written by hand to be just short of one."""

import pytest

from pgaslab import DeadlockError
from pgaslab.host import DeadlockDetector, Host
from pgaslab.records import Op, Status


@pytest.fixture
def host():
    host = Host(2, "1M")
    run = host.begin()
    for window in host.windows:
        window.state["run"], window.state["status"], window.state["single_threaded"] = (
            run,
            Status.WAITING,
            1,
        )
        window.state["call"]["op"] = Op.WAIT_UNTIL
    yield host
    host.close()


def look(host, detector, polls):
    for window, more in zip(host.windows, polls, strict=True):
        window.state["polls"] += more
    return detector.check()


def test_the_proof_needs_two_fresh_polls_from_every_pe(host):
    detector = DeadlockDetector(host)
    assert look(host, detector, [9, 9]) is None
    assert look(host, detector, [50, 0]) is None
    assert look(host, detector, [50, 1]) is None
    assert isinstance(look(host, detector, [0, 1]), DeadlockError)


def test_a_pe_that_left_its_wait_and_began_another_starts_the_proof_again(host):
    detector = DeadlockDetector(host)
    for _ in range(5):
        host.windows[1].state["transitions"] += 2
        assert look(host, detector, [9, 9]) is None


@pytest.mark.parametrize(
    ("field", "value"), [("single_threaded", 0), ("status", Status.RUNNING), ("run", 0)]
)
def test_a_pe_that_may_yet_act_is_no_deadlock(host, field, value):
    host.windows[0].state[field] = value
    detector = DeadlockDetector(host)
    assert [look(host, detector, [9, 9]) for _ in range(5)] == [None] * 5


def test_a_flag_that_the_notebook_may_set_is_no_deadlock(host):
    detector = DeadlockDetector(host, open_flags=True)
    assert [look(host, detector, [9, 9]) for _ in range(5)] == [None] * 5
