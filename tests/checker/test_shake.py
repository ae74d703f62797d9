"""Shaking: faulty programs give wrong answers, and correct ones still pass and end."""

import numpy as np
import pytest

import pgaslab
from tests.checker.corpus import CORRECT, FAULTY

BY_NAME = {program.name: program for program in FAULTY}
CLASSICS = [
    "synchronisation/flag-without-fence",
    "synchronisation/sync-completes-nothing",
    "synchronisation/fence-completes-nothing",
    "synchronisation/fence-is-per-target",
    "synchronisation/fence-is-per-context",
    "synchronisation/put-then-get",
    "synchronisation/fence-then-get",
    "synchronisation/put-to-self",
    "synchronisation/two-puts",
    "synchronisation/pe-quiet",
    "synchronisation/barrier-and-context",
    "synchronisation/quiet-of-another-context",
    "synchronisation/signal-covers-its-payload",
    "synchronisation/later-signal-overtakes",
    "collectives/reduction-is-no-barrier",
    "atomics/update-in-flight",
    "buffers/source-reused",
    "buffers/signal-source-reused",
    "buffers/result-read-early",
    "buffers/fetched-value-read-early",
    "upc/write-after-notify",
    "upc/barrier-completes-no-copy",
    "upc/fence-brings-no-result",
    "upc/wrong-handle",
    "upc/synci-covers-no-handle",
]


@pytest.fixture(scope="module")
def labs(labs):
    """Labs with no view left from `shmem.ptr`, which would make fences deliver at once."""
    for n in (2, 3):
        labs(n, clean=True)
    return labs


def wrong_answers(lab, text, seeds=range(5), **options):
    return sum(not all(lab.run(text, shake=seed, timeout=60, **options).values) for seed in seeds)


@pytest.mark.slow
@pytest.mark.parametrize("name", CLASSICS)
def test_a_classic_bug_gives_a_wrong_answer_for_nearly_every_seed(labs, name):
    program = BY_NAME[name]
    assert wrong_answers(labs(program.pes), program.text) >= 4


@pytest.mark.slow
def test_each_flag_of_a_pipeline_overtakes_its_data(labs):
    code = """
    data, ready, seen = shmem.zeros(4, "i8"), shmem.zeros(4, "i8"), []
    for k in range(4):
        if me == 0:
            shmem.p(data[k : k + 1], 7, 1)
            shmem.atomic_set(ready[k : k + 1], 1, 1)
        else:
            shmem.wait_until(ready[k : k + 1], "==", 1)
            seen.append(data[k])
    me == 0 or seen == [7] * 4
    """
    assert wrong_answers(labs(2), code) >= 4


@pytest.mark.slow
def test_a_put_may_also_be_early(labs):
    program = BY_NAME["synchronisation/second-barrier"]
    text = program.text.replace("range(3)", "range(12)").replace("== 3", "== 66")
    assert wrong_answers(labs(3), text) >= 1


@pytest.mark.slow
def test_a_relaxed_upc_write_is_overtaken_by_a_flag(labs):
    code = """
    data, flag = upc.shared(4, "i8", block=0), upc.shared((), "i8")
    if me == 1:
        data[:] = 7
        flag.value = 1
    while me == 0 and flag.value == 0:
        pass
    me == 1 or data[3] == 7
    """
    assert wrong_answers(labs(2), code, [1]) == 1


@pytest.mark.slow
def test_compiled_code_is_shaken(labs):
    lab = labs(2)
    definition, _, use = BY_NAME["numpy/compiled-put"].text.partition("\ndata = ")
    lab.run(definition)
    assert wrong_answers(lab, "data = " + use) >= 4


@pytest.mark.slow
def test_an_emulated_lab_is_shaken():
    with pgaslab.Lab(2, emulate="latency=2us") as lab:
        for faulty, correct in zip(FAULTY, CORRECT, strict=True):
            if faulty.name in CLASSICS[:3]:
                assert wrong_answers(lab, faulty.text) >= 4
                assert wrong_answers(lab, correct.text, [1]) == 0


@pytest.mark.sampled(20)
@pytest.mark.parametrize("program", CORRECT, ids=lambda program: program.name)
def test_a_correct_program_passes(labs, program):
    run = labs(program.pes).run(program.text, shake=len(program.text), timeout=100)
    assert all(run.values)


@pytest.mark.parametrize(
    "meanwhile",
    ["time.sleep(0.001)", "sum(range(1000))", "shmem.atomic_inc(other, 1); shmem.p(other, 1, 0)"],
)
def test_a_held_put_arrives_while_its_origin_is_busy(labs, meanwhile):
    code = f"""
    import time
    flag, other = shmem.zeros(1, "i8"), shmem.zeros(1, "i8")
    if me == 0:
        shmem.atomic_set(flag, 1, 1)
        while flag[0] == 0:
            {meanwhile}
    else:
        shmem.wait_until(flag, "==", 1)
        shmem.atomic_set(flag, 1, 0)
    int(flag[0])
    """
    assert labs(2).run(code, shake=1, timeout=60).values == [1, 1]


def test_a_long_rally_is_no_deadlock(labs):
    code = """
    ball = shmem.zeros(1, "i8")
    for turn in range(1, 61):
        if turn % 2 == me:
            shmem.atomic_set(ball, turn, 1 - me)
        else:
            shmem.wait_until(ball, "==", turn)
    int(ball[0])
    """
    assert labs(2).run(code, shake=1, timeout=60).values == [59, 60]


def test_a_true_deadlock_is_proved_though_a_get_is_held(labs):
    code = """
    flag, got = shmem.zeros(1, "i8"), np.zeros(1, "i8")
    shmem.get_nbi(got, flag, 1 - me)
    shmem.atomic_set(flag, 1, 1 - me)
    shmem.wait_until(flag, "==", 2)
    """
    with pytest.raises(pgaslab.DeadlockError) as failure:
        labs(2).run(code, shake=3, timeout=60)
    assert failure.value.run.shake == 3


@pytest.mark.parametrize(
    ("ending", "error"),
    [("1 / 0", pgaslab.PEError), ("while True: shmem.p(y, 1, 0)", pgaslab.RunTimeoutError)],
)
def test_a_failed_run_leaves_nothing_held(labs, ending, error):
    lab = labs(2)
    lab.run("x, y = shmem.zeros(2, 'i8'), shmem.zeros(1, 'i8')")
    with pytest.raises(error):
        lab.run(f"shmem.put(x, [1, 2], 1 - me)\nshmem.sync_all()\n{ending}", shake=1, timeout=1)
    assert lab.get("x").tolist() == [[1, 2], [1, 2]]
    after = "import threading; shmem.p(y, 5, me); y[0], 'shake' in str(threading.enumerate())"
    assert lab.run(after).values == [(5, False)] * 2


def test_fences_keep_a_long_stream_in_order(labs):
    """Each round overwrites the last, with more in flight than the shaker will hold."""
    code = """
    x = shmem.zeros(50, "i8")
    for round in range(1, 9):
        for k in range(50):
            shmem.p(x[k : k + 1], round * k, (me + 1) % npes)
        shmem.fence()
    shmem.barrier_all()
    x.copy()
    """
    for values in labs(3).run(code, shake=2, timeout=60).values:
        assert np.array_equal(values, 8 * np.arange(50))


def test_a_fence_orders_a_put_before_a_store(labs):
    code = """
    x = shmem.zeros(2, "i8")
    views = [x, shmem.ptr(x, 1 - me)]
    for k, pe in enumerate([me, 1 - me]):
        shmem.p(x[k : k + 1], 1, pe)
        shmem.fence()
        views[k][k] = 2
    shmem.barrier_all()
    x.tolist()
    """
    assert labs(2).run(code, shake=1, timeout=60).values == [[2, 2]] * 2
    labs(2, clean=True)


def test_the_checker_explains_what_shaking_shows(labs):
    lab = labs(2, clean=True)
    for faulty, correct in zip(FAULTY, CORRECT, strict=True):
        if faulty.name in CLASSICS[:2]:
            run = lab.run(faulty.text, shake=1, check=True, timeout=60)
            assert run.values == [True, False]
            assert [finding.variable for finding in run.findings] == [faulty.variable]
            run = lab.run(correct.text, shake=1, check=True, timeout=60)
            assert (run.values, list(run.findings), run.complete) == ([True, True], [], True)


def test_the_seed_is_shown_and_kept(labs, capsys, tmp_path):
    run = labs(2).run("me", shake=0)
    assert "seed 0" in "".join(capsys.readouterr())
    run.save(tmp_path / "shaken.pgas")
    assert pgaslab.load(tmp_path / "shaken.pgas").shake == 0
    assert labs(2).submit("me", shake=np.int64(7)).result(60).shake == 7
    assert labs(2).run("me").shake is None


@pytest.mark.parametrize(
    ("seed", "error"), [(True, TypeError), ("1", TypeError), (1.5, TypeError), (-1, ValueError)]
)
def test_a_bad_seed_is_refused(labs, seed, error):
    with pytest.raises(error, match="shake must be"):
        labs(2).run("me", shake=seed)
