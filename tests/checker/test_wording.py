"""Findings that are hard to word: private buffers, UPC's allocations, signals and collectives."""

import pytest

from pgaslab.checker import locks


def messages(lab, code):
    run = lab.run(code, check=True)
    assert run.complete
    return [finding.message for finding in run.findings]


@pytest.mark.parametrize(
    ("made", "target", "read", "words"),
    [
        ("b = np.zeros(4)", "b", "b[1:3].sum()", "b[1:3]"),
        ("b = np.zeros((3, 4))", "b[2]", "b[:, 1].sum()", "b[2, 1]"),
        ("b = np.zeros((4, 3), order='F')", "b[:, 2]", "b.sum()", "b[0:4, 2]"),
        ("b = np.zeros(16).reshape(4, 4)[1:]", "b[0]", "b[0, 3]", "b[0, 3]"),
        ("b = type('Halo', (), {})(); b.left = np.zeros(4)", "b.left", "b.left[0]", "b.left[0]"),
        ("b = [np.zeros(4)]", "b[0]", "b[0][1]", "b"),
        ("b = np.zeros(8)[::2]", "b", "b[1]", "b"),
    ],
)
def test_a_private_buffers_elements_are_named_where_they_can_be(labs, made, target, read, words):
    code = f"""
        def fetch(x):
            {made}
            shmem.get_nbi({target}, x, 0)
            {read}
            shmem.quiet()
        fetch(shmem.zeros(4))
    """
    (message,) = messages(labs(2), code)
    assert f"when PE 0 reads {words} at line" in message


def test_a_line_with_very_many_buffers_is_one_finding(labs):
    code = """
        x, kept = shmem.zeros(1), [np.zeros(1) for _ in range(700)]
        for b in kept:
            shmem.get_nbi(b, x, 0)
            b[0]
    """
    (message,) = messages(labs(2), code)
    assert "reads b[0] at" in message


def test_a_upc_allocation_is_named_by_its_line(labs):
    code = "p = upc.alloc(24).cast('i8')\np[0] = p[2] = 1\np[1]"
    (message,) = messages(labs(2), code)
    assert "reads byte 8 of a UPC allocation (made at line 1) on PE 0 at line 3" in message


def test_all_free_waits_for_every_threads_accesses(labs):
    code = "p = upc.all_alloc(npes, 8).cast('i8', 1)\np[1 - me] = 1\nupc.all_free(p)"
    assert messages(labs(2), code) == []


@pytest.mark.parametrize("late", [0, 1])
@pytest.mark.parametrize(("how", "value"), [("ADD", "1"), ("SET", "k + 1")])
def test_an_overtaking_signal_is_found_whoever_is_late(labs, late, how, value):
    code = f"""
        import time
        x, signal = shmem.zeros(2, "i8"), shmem.new_signal()
        for k in range(2 if me == 0 else 0):
            time.sleep(0.05 * (k == 1 and {late} == 0))
            shmem.put_signal(x[k : k + 1], [1], 1, signal, {value}, shmem.SIGNAL_{how})
        if me == 1:
            time.sleep(0.05 * {late})
            shmem.signal_wait_until(signal, ">=", 1)
            x[0]
    """
    cure = "a later signal can arrive first and end the wait, so call shmem.fence() between signals"
    assert [cure in message for message in messages(labs(2), code)] == [True]


@pytest.mark.parametrize(
    ("call", "cure"),
    [
        ("sum_reduce(t, s)", "call shmem.sync_all() first, or use two targets in turn."),
        ("broadcast(t, s, 0)", "call shmem.sync_all() first."),
        ("broadcast(t, s, 0, team=pair)", "call shmem.sync(team) first."),
    ],
)
def test_a_collectives_cure_is_one_that_works_for_it(labs, call, cure):
    code = f"""
        s, t, pair = shmem.zeros(1), shmem.zeros(1), shmem.TEAM_WORLD.split_strided(0, 1, 2)
        for k in range(2 if pair or {"pair" not in call} else 0):
            shmem.{call}
        pair.destroy()
    """
    (message,) = messages(labs(3), code)
    assert message.endswith(cure)


def test_a_search_for_lock_cycles_that_is_given_up_is_not_called_clean(labs, monkeypatch):
    code = """
        gate, pair = shmem.Lock(), [shmem.Lock(), shmem.Lock()]
        with gate, pair[me], pair[1 - me]: pass
    """
    assert messages(labs(2), code) == []
    monkeypatch.setattr(locks, "_STEPS", 1)
    run = labs(2).run(code, check=True)
    assert (run.complete, "too many orders" in run.unseen[0]) == (False, True)


def test_a_read_inside_a_split_barrier_is_sent_after_the_wait(labs):
    code = "A = upc.shared(2)\nA[me] = 1\nupc.notify()\nA[1 - me]\nupc.wait()"
    (message,) = messages(labs(2), code)
    assert "have one before upc.notify() and the other after upc.wait()" in message
