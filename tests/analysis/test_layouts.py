"""A shared array's layout is blamed only when another would fit, and that one is named."""

import textwrap

import pytest

pytestmark = pytest.mark.alone

STENCIL = """
A, B = upc.shared(3000, block=BLOCK), upc.shared(3000, block=BLOCK)
for i in upc.forall(range(1, 2999), affinity=B):
    B[i] = A[i - 1] + A[i + 1]
"""
RANGES = """
A = upc.shared(3000, block=BLOCK)
for i in range(1000 * me, 1000 * me + 1000):
    A[i] = i
"""
FIVES = """
A = upc.shared(3000, block=BLOCK)
for i in upc.forall(range(3000), affinity=lambda i: i // 5):
    A[i] = i
"""
CYCLIC = """
A = upc.shared(3000, block=BLOCK)
for i in upc.forall(range(3000)):
    A[i] = i
"""
SLICES = """
A = upc.shared(600_000, block=BLOCK)
for step in range(4):
    A[200_000 * me : 200_000 * me + 200_000] = step
"""
STEPS = """
A = upc.shared(3000, block=BLOCK)
for step in range(100):
    A[me::3] = step
"""
ROWS = """
A = upc.shared((60, 50), block=BLOCK)
for i in upc.forall(range(60)):
    for j in range(50):
        A[i, j] = j
"""


def advise(labs, program, block):
    return labs(3).run(textwrap.dedent(program).strip().replace("BLOCK", repr(block))).advice()


@pytest.mark.parametrize(
    ("program", "bad", "good", "line"),
    [
        (STENCIL, 1, 1000, 3),
        (RANGES, 1, 1000, 3),
        (RANGES, 0, 1000, 3),
        (FIVES, 1, 5, 3),
        (CYCLIC, "*", 1, 3),
        (SLICES, 1, 200_000, 3),
        (ROWS, 1, 50, 4),
        (STEPS, "*", 1, 3),
    ],
    ids=["stencil", "ranges", "one owner", "fives", "cyclic", "slices", "rows", "steps"],
)
def test_the_block_size_that_is_advised_cures_the_fault(labs, program, bad, good, line):
    [found] = advise(labs, program, bad)
    assert (found.kind, found.variable, found.lines) == ("layout", "A", [line])
    assert found.block == good and f"block={good}" in found.cure and found.seconds > 0
    assert advise(labs, program, found.block) == []


def test_an_array_that_guides_the_loop_must_change_too(labs):
    assert "`A` and `B`" in advise(labs, STENCIL, 1)[0].cure


def test_no_layout_is_advised_for_random_accesses(labs):
    program = """
    A = upc.shared(3000, block=BLOCK)
    for i in np.random.default_rng(me).integers(3000, size=2000).tolist():
        A[i] += 1
    """
    assert "layout" not in [each.kind for each in advise(labs, program, 1)]


def test_a_late_thread_keeps_nobody_waiting_once_it_has_notified(labs, undisturbed):
    early = "import time\nupc.notify()\ntime.sleep(0.1 * (me == 0))\nupc.wait()\n"
    late = "import time\ntime.sleep(0.1 * (me == 0))\nupc.notify()\nupc.wait()"
    assert undisturbed(labs(2), early + "time.sleep(0.09 * me)").advice() == []
    [found] = undisturbed(labs(2), late).advice()
    assert (found.kind, found.pes, found.lines) == ("imbalance", [0], [2, 4])
    path = undisturbed(labs(2), late + "\ntime.sleep(0.05 * me)").critical_path()
    assert path[path["work"] > 0.03]["pe"].tolist() == [0, 1]


def test_a_upc_lock_can_be_contended(labs):
    program = """
    import time
    guard = upc.all_lock_alloc()
    for step in range(3):
        upc.lock(guard)
        time.sleep(0.02)
        upc.unlock(guard)
    """
    assert [(each.kind, each.lines) for each in advise(labs, program, 1)] == [("lock", [4])]
