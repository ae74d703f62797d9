"""`@jit` in a checked run, against its own machine code."""

import numpy as np
import pytest

from pgaslab import jit, observer

SOURCE = """
import numba
@jit
def arithmetic(out, small, big, single):
    state = int(small[0]) - 199
    for _ in range(5):
        state = state * 6364136223846793005 + 1442695040888963407
    out[0] = state >> 40
    out[1] = small[0] + small[1] + (small[0] << 9)
    out[2] = (small[1] - small[0]) >> np.uint64(50)
    out[3] = small[1] - 250
    out[4] = (big[0] * np.uint64(77)) % np.uint64(1000)
    out[5] = 1.0 / (out[0] - out[0])
    out[6] = np.sqrt(-1.0 - small[0])
    out[7] = np.log(0.0 * small[0])
    out[8] = single[0] * 0.1
    out[9] = single[0] * single[0]
    out[10] = (len(out) - 7) ** 20 % 1000
    out[11] = np.uint8(state) + (state < 0) + (small[0] > 0)
    small[0] = 300 + state
    small[1] += 200
    out[12], out[13] = small[0], small[1]
@jit
def private(n):
    return n * 2
@jit
def outer(k):
    x[k] = private(x[k + 1])
@numba.njit
def earlier(a):
    return a[0] + 1
"""
CALL = """
small, big = np.array([200, 100], "u1"), np.array([2**63 + 5], "u8")
arithmetic(out, small, big, np.array([1 / 3], "f4"))
"""


@pytest.fixture
def names(sink):
    return sink.run(SOURCE, {"jit": jit, "np": np, "x": sink.pool, "out": np.zeros(14)})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")
def test_interpreted_arithmetic_gives_what_the_machine_code_does(sink, names):
    compiled = sink.run(CALL, names)["out"]
    with observer.observing():
        sink.run(CALL, names | {"out": sink.pool[:14]})
    np.testing.assert_array_equal(sink.pool[:14], compiled)
    assert (sink.words(sink.writes), sink.misses) == (set(range(14)), [])


@pytest.mark.slow
def test_only_what_can_reach_symmetric_memory_is_interpreted(sink, names):
    sink.pool[3] = 4
    with observer.observing():
        names["outer"](2)
    line = SOURCE.splitlines().index("    x[k] = private(x[k + 1])") + 1
    assert (sink.pool[2], sink.log) == (8, [("read", [3], line), ("write", [2], line)])
    assert names["private"]._programs and not names["outer"]._programs
    assert "x[k]" in str(names["outer"].explain())


def test_plain_numba_works_and_is_reported_as_unseen(sink, names):
    text = """
@numba.njit(fastmath=True)
def later(a):
    return earlier(a) + 1
r = later(np.ones(1))
later(x)
"""
    with observer.observing():
        sink.checking = True
        sink.run(text, names)
    [(reason, line)] = sink.misses
    assert (names["r"], line) == (3, 6) and "later()" in reason
