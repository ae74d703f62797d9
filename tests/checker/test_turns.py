"""A shaken run's PEs take turns: a seed is one interleaving, and every wait still works."""

import pytest

import pgaslab

ORDER = """
import random, time
tickets, log, lock = shmem.zeros(1, "i8"), upc.shared(1, "i8"), shmem.Lock()
flag, seen = shmem.zeros(1, "i8"), []
for k in range(6):
    time.sleep(random.SystemRandom().random() / 500)
    seen.append(int(shmem.atomic_fetch_inc(tickets, 0)))
    with lock:
        seen.append(int(log[0]))
        log[0] = 10 * k + me
    seen.append(int(flag[0]))
    shmem.p(flag, k + 1, (me + 1) % npes)
while flag[0] == 0:
    seen.append(-1)
seen
"""
COUNT = """
count, shared, lock = shmem.zeros(1, "i8"), upc.shared((), "i8"), shmem.Lock()
for _ in range(5):
    {}
shmem.barrier_all()
int(shmem.g(count, 0) + shared.value)
"""


def outcomes(lab, code, seeds, **options):
    return [lab.run(code, shake=seed, timeout=100, **options).values for seed in seeds]


@pytest.mark.parametrize("check", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_seed_repeats_whatever_the_timing_and_another_differs(labs, check):
    first, again, other = outcomes(labs(3), ORDER, [1, 1, 2], check=check)
    assert first == again != other


@pytest.mark.slow
def test_an_emulated_lab_repeats_too():
    with pgaslab.Lab(3, emulate="latency=20us") as lab:
        first, again, other = outcomes(lab, ORDER, [1, 1, 2])
    assert first == again != other


@pytest.mark.slow
@pytest.mark.parametrize(
    ("update", "loses"),
    [
        ("shmem.atomic_swap(count, shmem.atomic_fetch(count, 0) + 1, 0)", True),
        ("with lock: old = shmem.g(count, 0)\n    with lock: shmem.p(count, old + 1, 0)", True),
        ("with lock: old = shared.value\n    with lock: shared.value = old + 1", True),
        ("shmem.atomic_fetch_inc(count, 0)", False),
        ("with lock: shmem.p(count, shmem.g(count, 0) + 1, 0)", False),
        ("while not lock.acquire(False): pass\n    shared.value += 1; lock.release()", False),
    ],
)
def test_a_lost_update_shows_though_it_is_no_race(labs, update, loses):
    for seed in range(4):
        run = labs(3).run(COUNT.format(update), shake=seed, check=True, timeout=100)
        assert run.complete and not run.findings
        assert (run.values[0] < 15) if loses else (run.values == [15] * 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wait", "stops_turns"),
    [
        ("for _ in iter(lambda: shmem.test(flag, '==', 1), True): pass", False),
        ("for _ in iter(lambda: shmem.atomic_fetch(flag, me), 1): pass", False),
        ("while flag[0] == 0: pass", False),
        (
            "t = Thread(target=shmem.wait_until, args=(flag, '==', 1)); t.start(); t.join()",
            False,
        ),
        ("for _ in iter(flag.item, 1): pass", True),
    ],
)
def test_any_way_of_waiting_ends(labs, capsys, wait, stops_turns):
    code = f"""
    from threading import Thread
    flag = shmem.zeros(1, "i8")
    if me == 0:
        shmem.atomic_set(flag, 1, 1)
    {wait}
    shmem.atomic_set(flag, 1, 0)
    """
    outcomes(labs(2), code, [1])
    assert ("stopped taking turns" in capsys.readouterr().err) == stops_turns


@pytest.mark.slow
def test_a_long_sleep_does_not_end_the_turns(labs, capsys):
    outcomes(labs(2), "import time\ntime.sleep(4.5 * me)\nshmem.barrier_all()", [1])
    assert "stopped taking turns" not in capsys.readouterr().err


@pytest.mark.slow
def test_a_poll_that_sleeps_does_not_follow_every_step_of_the_work(labs):
    code = """
    import time
    flag, passes = shmem.zeros(1, "i8"), 0
    while me == 0 and passes < 20_000:
        passes += 1
    shmem.atomic_set(flag, 1, 1 - me)
    while not flag[0]:
        passes += 1
        time.sleep(0)
    passes
    """
    first, again = outcomes(labs(2), code, [1, 1])
    assert first == again and first[1] < 1000


@pytest.mark.slow
def test_a_compiled_spin_takes_turns_and_its_deadlock_is_proved(labs, capsys):
    code = """
    @jit
    def relay(baton, tickets, first):
        while baton[0] < me + first:
            pass
        baton[0] = me + 1
        total = 0
        for _ in range(9):
            total = 100 * total + shmem.atomic_fetch_inc(tickets, 0)
        return total
    """
    labs(2).run(code)
    use = "relay(upc.shared(1, 'i8', strict=True), shmem.zeros(1, 'i8'), {})"
    first, again, other = outcomes(labs(2), use.format(0), [1, 1, 2])
    assert first == again != other
    assert "stopped taking turns" not in capsys.readouterr().err
    with pytest.raises(pgaslab.DeadlockError):
        outcomes(labs(2), use.format(5), [1])


@pytest.mark.slow
def test_a_mismatch_is_reported_and_the_notebook_can_end_a_wait(labs):
    lab = labs(2)
    with pytest.raises(pgaslab.MismatchError):
        outcomes(lab, "shmem.zeros(1 + me)", [1])
    lab.run("go = shmem.zeros(1, 'i8')")
    future = lab.submit("me or shmem.wait_until(go, '==', 1)\nshmem.barrier_all()\nme", shake=1)
    while lab.status.state == "ready" and not future.done():
        pass
    lab.put("go", 1, 0)
    assert future.result(100).values == [0, 1]
