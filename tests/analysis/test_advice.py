"""Each cause is named in a program that has it, and in no program that does not."""

import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.alone

#: `work` burns the thread's own CPU time, so it is the same amount of work on any machine.
PRELUDE = """
import time
def work(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass
right = (me + 1) % npes
"""

CLEAN = {
    "even work": """
        for step in range(4):
            work(0.01)
            shmem.barrier_all()
        """,
    "one long phase": "work(0.04)",
    "many short phases": """
        x = shmem.zeros(8)
        for step in range(300):
            shmem.put(x[:1], x[1:2], right)
            shmem.barrier_all()
        """,
    "a halo exchange by signals": """
        x, ready = shmem.zeros(512), shmem.new_signal()
        for step in range(1, 6):
            work(0.006)
            shmem.put_signal(x[:256], x[256:], right, ready, 1, shmem.SIGNAL_ADD)
            shmem.signal_wait_until(ready, ">=", step)
        """,
    "reductions": """
        part, total = shmem.zeros(1), shmem.zeros(1)
        for step in range(8):
            work(0.004)
            shmem.sum_reduce(total, part)
        """,
    "a lock that is held briefly": """
        lock, total = shmem.new_lock(), shmem.zeros(1)
        for step in range(3):
            work(0.01)
            shmem.set_lock(lock)
            shmem.p(total, shmem.g(total, 0) + 1, 0)
            shmem.clear_lock(lock)
        """,
    "a gather": """
        table = shmem.zeros((npes, 200_000))
        shmem.put(table[me], np.ones(200_000), 0)
        shmem.put(table[me, :1], 2.0, 0)
        """,
    "counters that are padded and spread": """
        counts = shmem.zeros((npes, 8), "i8")
        for step in range(2000):
            shmem.atomic_add(counts[me, :1], 1, step % npes)
        """,
    "a ping-pong": """
        ball = shmem.zeros(1, "i8")
        for step in range(1, 300):
            shmem.p(ball, step, me ^ 1)
            shmem.wait_until(ball, ">=", step)
        """,
    "polling": """
        flag = shmem.zeros(1, "i8")
        for step in range(1000):
            shmem.g(flag, right)
        """,
}


@pytest.fixture(scope="module")
def busy_machine():
    spin = "import time\nend = time.time() + 100\nwhile time.time() < end: pass"
    with subprocess.Popen([sys.executable, "-S", "-c", spin]) as hog:
        yield
        hog.kill()


@pytest.fixture
def advise(labs, busy_machine, undisturbed):
    def run(program, n=8, **options):
        lab = labs(n)
        lab.run(PRELUDE)
        return undisturbed(lab, textwrap.dedent(program).lstrip("\n"), **options).advice()

    return run


@pytest.mark.parametrize("name", CLEAN)
def test_a_clean_program_draws_no_advice(advise, name):
    assert advise(CLEAN[name]) == []


@pytest.mark.parametrize("trace", [True, False])
def test_the_pe_and_code_that_kept_others_waiting_are_named(advise, trace):
    [found] = advise(
        """
        with pgaslab.region("mesh"):
            if me == 2:
                time.sleep(0.25)
        work(0.005)
        shmem.barrier_all()
        """,
        trace=trace,
    )
    assert (found.kind, found.pes) == ("imbalance", [2])
    assert found.lines == ([3, 5] if trace else [5])
    assert 0.15 < found.seconds < 0.4
    assert "PE 2" in found.message and "'mesh'" in found.message
    assert "of work for the slowest, against a mean of" in found.message
    assert found.message.endswith(found.cure)


def test_lateness_that_moves_from_pe_to_pe_is_found(advise):
    program = "for turn in range(npes):\n    work(0.03 * (turn == me))\n    shmem.barrier_all()"
    [found] = advise(program, n=3)
    assert (found.kind, found.pes) == ("imbalance", [0, 1, 2])


def test_lateness_at_a_reduction_is_found(advise):
    [found] = advise(
        """
        part, total = shmem.zeros(1), shmem.zeros(1)
        for step in range(5):
            work(0.02 if me == 1 else 0.001)
            shmem.sum_reduce(total, part)
        """
    )
    assert (found.kind, found.pes) == ("imbalance", [1])


RELAY = """
baton = shmem.new_signal()
if me:
    shmem.signal_wait_until(baton, "==", 1)
time.sleep(0.04)
shmem.signal_set(baton, 1, right)
"""


def test_work_in_turn_is_a_long_critical_path(advise):
    [found] = advise(RELAY, n=5)
    assert (found.kind, found.pes, found.lines) == ("critical-path", [0, 1, 2, 3, 4], [3])
    assert 0.1 < found.seconds < 0.3 and "0 → 1 → 2 → 3 → 4" in found.message


def test_the_critical_path_goes_through_a_signal_a_lock_and_a_barrier(labs):
    lab = labs(3)
    lab.run(PRELUDE + "baton, lock = shmem.new_signal(), shmem.new_lock()")
    run = lab.run(
        """
        if me == 1:
            shmem.set_lock(lock)
        shmem.barrier_all()
        if me == 0:
            time.sleep(0.2)
            shmem.signal_set(baton, 1, 1)
        elif me == 1:
            shmem.signal_wait_until(baton, "==", 1)
            time.sleep(0.05)
            shmem.clear_lock(lock)
        else:
            shmem.set_lock(lock)
            time.sleep(0.05)
            shmem.clear_lock(lock)
        shmem.barrier_all()
        time.sleep(0.2 * (me == 0))
        """
    )
    path = run.critical_path()
    long = path[path["work"] > 0.03]
    assert long["pe"].tolist() == [0, 1, 2, 0]
    assert long["via"].tolist()[1:] == ["wait_until", "set_lock", "barrier_all"]
    assert long["line"].tolist()[1:] == [9, 13, 16]
    assert (path["end"] - path["start"]).sum() == pytest.approx(run.seconds)


def test_the_critical_path_has_every_task_of_the_longest_chain(labs, busy_machine, undisturbed):
    lab = labs(4)
    lab.run(PRELUDE)
    graph = """
    # For each task: its PE, its seconds, and the tasks that it needs.
    tasks = [(0, 0.04, []), (1, 0.03, [0]), (2, 0.1, [0]), (3, 0.03, [0])]
    tasks += [(0, 0.04, [1, 2]), (3, 0.04, [3, 4])]
    done = shmem.zeros((6, 1), "i8")
    for task, (owner, seconds, needs) in enumerate(tasks):
        if owner == me:
            for before in needs:
                shmem.wait_until(done[before], "==", 1)
            work(seconds)
            for pe in range(npes):
                shmem.atomic_set(done[task], 1, pe)
    """
    path = undisturbed(lab, textwrap.dedent(graph)).critical_path().query("work > 0.015")
    assert path["pe"].tolist() == [0, 2, 0, 3]
    assert path["work"].sum() == pytest.approx(0.22, rel=0.3)


@pytest.mark.parametrize(
    "take", ["shmem.set_lock(guard)", "while shmem.test_lock(guard): work(1e-4)"]
)
def test_a_lock_that_is_held_for_long_is_contended(advise, take):
    found = advise(
        f"""
        guard = shmem.new_lock()
        for step in range(3):
            {take}
            time.sleep(0.015)
            shmem.clear_lock(guard)
        """,
        n=5,
    )[0]
    assert (found.kind, found.variable, found.lines) == ("lock", "guard", [3])
    assert found.pes == [0, 1, 2, 3, 4]
    assert found.seconds > 0.1


def test_a_lock_that_is_always_wanted_is_contended(advise):
    found = advise(
        """
        guard = shmem.new_lock()
        if me == 0:
            shmem.set_lock(guard)
        shmem.barrier_all()
        if me == 0:
            time.sleep(0.01)
            shmem.clear_lock(guard)
        for step in range(60):
            shmem.set_lock(guard)
            time.sleep(0)
            shmem.clear_lock(guard)
        """,
        n=3,
    )
    assert [(each.kind, each.lines[0]) for each in found] == [("lock", 9)]


@pytest.mark.parametrize(
    ("call", "cure"),
    [
        ("shmem.p(x[i : i + 1], 1.0, right)", "put the whole slice"),
        ("shmem.g(x[3 * i : 3 * i + 1], right)", "one iget"),
        ("shmem.g(x[i * i % 9001 :][:1], right)", "Get the whole range"),
    ],
)
def test_many_small_transfers_could_be_one(advise, call, cure):
    [found] = advise(f"x = shmem.zeros(9001)\nfor i in range(3000 * (me < 2)):\n    {call}", n=3)
    assert (found.kind, found.variable) == ("small-transfers", "x")
    assert (found.pes, found.lines) == ([0, 1], [3])
    assert "6,000" in found.message and cure in found.cure


def test_a_few_gets_from_a_large_range_are_not_told_to_fetch_it_all(advise):
    [found] = advise(
        """
        x = shmem.empty(1 << 23)
        for i in range(200 * (me == 0)):
            shmem.g(x[200 * i * i :][:1], right)
        """,
        n=3,
    )
    assert found.kind == "small-transfers"
    assert "too much to get whole" in found.cure and "send the question" in found.cure


def test_a_pe_that_everybody_goes_to_is_a_hot_spot(advise):
    [found] = advise(
        """
        tickets = shmem.zeros(1, "i8")
        for step in range(2000):
            shmem.atomic_fetch_add(tickets, 1, 3)
        """
    )
    assert (found.kind, found.pes, found.lines, found.variable) == ("hot-spot", [3], [3], "tickets")


def test_words_of_one_cache_line_are_falsely_shared(advise):
    [found] = advise(
        """
        counts = shmem.zeros(npes, "i8")
        for step in range(2000 * (me != 1)):
            shmem.p(counts[me : me + 1], step, 0)
        """,
        n=5,
    )
    assert (found.kind, found.variable) == ("false-sharing", "counts")
    assert (found.pes, found.lines) == ([0, 2, 3, 4], [3])
    assert "8 elements" in found.cure


def test_causes_are_ranked_by_their_seconds_even_in_a_sample(advise):
    found = advise(
        """
        x = shmem.zeros(8000)
        for i in range(8000):
            shmem.p(x[i : i + 1], 1.0, right)
        time.sleep(0.15 * (me == 0))
        """,
        n=3,
        events=3000,
    )
    assert [each.kind for each in found] == ["imbalance", "small-transfers"]
    assert found[0].seconds > found[1].seconds > 0
    assert "24,000" in found[1].message
