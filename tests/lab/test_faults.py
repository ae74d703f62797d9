"""Every parallel mistake ends in a message, and the next run works."""

import os
import signal
import threading

import psutil
import pytest

import pgaslab

SET_UP = """\
import sys, time
x = shmem.full(4, me, "i8")
y = shmem.zeros(4, "i8")
flag = shmem.zeros(1, "i8")
lock, other = shmem.new_lock(), shmem.new_lock()
mine = me + 10
"""

STILL_WORKS = """\
for each in (lock, other):
    shmem.set_lock(each)
    shmem.clear_lock(each)
shmem.barrier_all()
shmem.sum_reduce(y, x)
mine, int(x[0]), int(y[0])
"""


@pytest.fixture
def lab(lab):
    lab.run(SET_UP)
    yield lab
    assert lab.run(STILL_WORKS, timeout=60).values == [(10, 0, 3), (11, 1, 3), (12, 2, 3)]


def failure(lab, kind, code, **options):
    with pytest.raises(kind) as caught:
        lab.run(code, **{"timeout": 60} | options)
    return caught.value


@pytest.mark.sampled(3)
@pytest.mark.parametrize("fault", ["raise KeyError('lost')", "sys.exit(3)", "exit()"])
@pytest.mark.parametrize(
    "wait", ["shmem.barrier_all()", "shmem.set_lock(lock)", "shmem.sum_reduce(y, x)"]
)
def test_one_failure_releases_the_waiters_even_from_except_exception(lab, fault, wait):
    code = f"""\
if me == 1: shmem.set_lock(lock)
shmem.barrier_all()
if me == 1: {fault}
while True:
    try: {wait}
    except Exception: pass
"""
    error = failure(lab, pgaslab.PEError, code)
    assert error.pes == [1]
    assert "line 3" in str(error)
    assert ("KeyError: 'lost'" if "raise" in fault else "SystemExit: sys.exit(") in str(error)
    assert error.run.phases.phase.min() == 0


def test_a_failure_stops_pes_that_compute_or_sleep(lab):
    code = "if me == 0: 1 / 0\nif me == 1: time.sleep(600)\nwhile True: pass"
    assert failure(lab, pgaslab.PEError, code).pes == [0]


def test_a_shared_exception_appears_once_with_only_the_users_frames(lab):
    error = failure(lab, pgaslab.PEError, "def send():\n    shmem.put(x, y, 99)\nsend()")
    message = str(error)
    assert error.pes == [0, 1, 2]
    assert message.count("Traceback") == 1
    files = [line for line in message.splitlines() if line.startswith("  File")]
    assert [line.split(", ", 1)[1] for line in files] == ["line 3, in <module>", "line 2, in send"]
    assert "99" in message.split("shmem.put(x, y, 99)")[1]


def test_different_messages_share_one_traceback(lab):
    message = str(failure(lab, pgaslab.PEError, "raise ValueError(me % 2)"))
    assert message.count("Traceback") == 1
    assert "[PEs 0, 2] ValueError: 0\n[PE 1] ValueError: 1" in message


def test_a_syntax_error_appears_once(lab):
    message = str(failure(lab, pgaslab.PEError, "mine = 0\nfor k in range(3)\n    pass"))
    assert message.count("for k in range(3)") == message.count("SyntaxError: ") == 1
    assert message.count("File") == 1
    assert "line 2" in message


def test_global_exit_ends_the_run_and_not_the_lab(lab):
    error = failure(lab, pgaslab.PEError, "if me == 2: shmem.global_exit(4)\nshmem.barrier_all()")
    assert "global_exit(4)" in str(error)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("if me == 0: shmem.barrier_all()", ["PE 0", "barrier_all()", "line 1", "finished"]),
        ("shmem.wait_until(flag, shmem.CMP_EQ, 1)", ["PEs 0-2", "flag", "line 1"]),
        (
            "a, b = (lock, other) if me else (other, lock)\n"
            "if me < 2: shmem.set_lock(a)\nshmem.barrier_all()\nif me < 2: shmem.set_lock(b)",
            ["set_lock", "line 4", "PE 0", "PE 1"],
        ),
        ("if me == 2:\n    shmem.set_lock(lock)\n    shmem.set_lock(lock)", ["PE 2", "line 3"]),
    ],
    ids=["lone barrier", "flag", "cycle of locks", "lock taken twice"],
)
def test_a_deadlock_says_who_waits_where(lab, code, words):
    error = failure(lab, pgaslab.DeadlockError, code)
    for word in words:
        assert word in str(error)
    assert str(error).endswith("Your variables and the heap are as they were.")
    assert error.pes
    assert isinstance(error.run, pgaslab.Run)


def test_a_deadlock_is_still_proved_after_large_messages(lab):
    lab.run("np.zeros(1 << 18)")
    lab.client[:].apply_sync(bytes, 1 << 21)
    failure(lab, pgaslab.DeadlockError, "if me == 0: shmem.barrier_all()")


@pytest.mark.slow
def test_a_slow_pe_is_not_stuck_and_the_status_says_where_each_is(lab, capsys):
    code = "end = time.time() + 4\nwhile me == 1 and time.time() < end: pass\nshmem.barrier_all()"
    run = lab.run(code)
    status = capsys.readouterr().err.splitlines()
    assert run.seconds > 3.9
    assert any("PE 1" in line and "line 2" in line for line in status)
    assert any("PEs 0, 2" in line and "barrier_all()" in line for line in status)


@pytest.mark.parametrize(
    ("first", "rest"),
    [
        ("shmem.barrier_all()", "shmem.sum_reduce(y, x)"),
        ("shmem.broadcast(y, x, 0)", "shmem.broadcast(y, x, 1)"),
        ("shmem.sum_reduce(y[:2], x[:2])", "shmem.sum_reduce(y, x)"),
        ("shmem.sum_reduce(y.view('f8'), x.view('f8'))", "shmem.sum_reduce(y, x)"),
        ("shmem.max_reduce(y, x)", "shmem.sum_reduce(y, x)"),
        ("z = shmem.zeros(5)", "z = shmem.zeros(6)"),
        ("shmem.free(flag)", "shmem.free(y)"),
    ],
    ids=["routine", "root", "size", "dtype", "operator", "allocation", "free"],
)
def test_a_mismatch_shows_each_side_and_moves_no_data(lab, first, rest):
    error = failure(lab, pgaslab.MismatchError, f"if me == 0: {first}\nelse: {rest}")
    assert "line 1" in str(error)
    assert "line 2" in str(error)
    assert not lab.get("y").any()


def test_an_interrupt_shows_each_line_and_keeps_the_state(lab, until):
    def interrupt():
        until(lambda: lab.get("flag").all())
        threading.Event().wait(0.3)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    code = (
        "flag[0] = 1\nif me == 0: shmem.barrier_all()\nif me == 1: time.sleep(600)\nwhile 1: pass"
    )
    lines = str(failure(lab, KeyboardInterrupt, code)).splitlines()
    for pe in range(3):
        assert any(f"PE {pe}" in line and f"line {pe + 2}" in line for line in lines)


def test_a_pe_that_waits_for_a_child_process_is_stopped_too(lab):
    code = "import os\nif me == 1: os.system('yes')"
    error = failure(lab, pgaslab.RunTimeoutError, code, timeout=1)
    assert "did not stop" not in str(error)
    assert "line 2" in str(error)
    assert "lines left out" in error.run.stdout[1]


def test_a_huge_message_is_cut(lab):
    message = str(failure(lab, pgaslab.PEError, "raise ValueError('x' * 10**7)"))
    assert len(message) < 20_000
    assert "characters left out" in message


def test_a_timeout_blames_the_pes_that_were_still_working(lab):
    code = "import queue\nif me == 2: queue.Queue().get()\nshmem.barrier_all()"
    error = failure(lab, pgaslab.RunTimeoutError, code, timeout=1)
    assert error.pes == [2]
    assert "1 s" in str(error)
    assert "line 2" in str(error)
    assert ".py" not in str(error)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("input('name? ')", "no keyboard"),
        ("breakpoint()", "cannot open a debugger"),
        ("import pdb; pdb.set_trace()", "cannot open a debugger"),
        ("shmem.atomic_add(flag[0], 1, 0)", "[0:1]"),
        ("z = shmem.zeros(4)\nz = z + 1\nshmem.put(z, np.ones(4), 0)", "[:] = "),
        ("shmem.put(np.ones(4), shmem.zeros(4), 0)", "target first, then source"),
        ("shmem.put(y, np.ones(5, 'i8'), 0, size=5)", "size"),
        ("z = shmem.zeros(4)\nshmem.free(z)\nshmem.put(z, np.ones(4), 0)", "freed"),
        ("shmem.zeros(2**50, 'u1')", "MemoryError"),
    ],
)
def test_a_misuse_is_refused_on_every_pe_with_its_cure(lab, code, words):
    error = failure(lab, pgaslab.PEError, code)
    assert error.pes == [0, 1, 2]
    assert words in str(error).rsplit("\n    ", 1)[1].split("\n", 1)[1]


def test_a_freed_array_never_writes_into_a_newer_one(lab):
    code = "old = shmem.zeros(512)\nshmem.free(old)\nnew = shmem.zeros(512)\nold[:] = 1\nnew.any()"
    assert not any(lab.run(code).values)


def test_an_allocation_past_the_heap_gives_both_sizes():
    with pgaslab.Lab(2, heap="8 mb") as lab:
        error = failure(lab, pgaslab.PEError, "shmem.zeros(16 << 20, 'u1')")
        assert error.pes == [0, 1]
        assert all(word in str(error) for word in ("MemoryError", "16 MiB", "8 MiB"))
        assert lab.run("shmem.zeros(4 << 20, 'u1').size").values == [4 << 20] * 2


def test_a_crash_names_the_pe_keeps_the_heaps_and_a_restart_mends_it():
    with pgaslab.Lab(3) as lab:
        lab.run("import ctypes\nx = shmem.full(2, me + 1, 'i8')")
        code = "print('so far', me)\nshmem.barrier_all()\nif me == 1: ctypes.string_at(0)\nx"
        error = failure(lab, pgaslab.PECrashError, code)
        assert error.pes == [1]
        assert all(word in str(error) for word in ("PE 1", "SIGSEGV", "line 3", "%pgas restart"))
        assert error.run.stdout[1] == "so far 1\n"
        lab.put("x", 9, 1, index=0)
        assert lab.get("x").tolist() == [[1, 1], [9, 2], [3, 3]]
        assert failure(lab, pgaslab.PECrashError, "me").pes == [1]

        lab.restart(2)
        os.kill(lab.pids[0], signal.SIGKILL)
        assert "PE 0 was killed by SIGKILL" in str(failure(lab, pgaslab.PECrashError, "me"))

        lab.restart()
        assert lab.run("me").values == [0, 1]
        error = failure(lab, pgaslab.PECrashError, "import os\nif me: os._exit(7)")
        assert "PE 1 exited with status 7" in str(error)


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["controller", "fork server"])
def test_the_death_of_a_helper_process_ends_the_run(victim, until):
    with pgaslab.Lab(2) as lab:
        server = psutil.Process(lab.pids[0]).parent()
        family = server.children()
        (controller,) = (each for each in family if each.pid not in lab.pids)
        future = lab.submit("import time; time.sleep(600)")
        (controller if victim == "controller" else server).kill()
        error = future.exception(30)
        assert isinstance(error, pgaslab.PECrashError)
        assert f"{victim} was killed by SIGKILL" in str(error)
    until(lambda: not any(p.is_running() and p.status() != "zombie" for p in family))


@pytest.mark.slow
def test_a_pe_stuck_in_foreign_code_is_named_and_a_restart_ends_it():
    with pgaslab.Lab(2) as lab:
        code = "import itertools\nif me == 1: sum(itertools.repeat(1))"
        message = str(failure(lab, pgaslab.RunTimeoutError, code, timeout=1))
        assert "PE 1 did not stop" in message
        assert "%pgas restart" in message
        assert failure(lab, pgaslab.PgasError, "me").pes == [1]
        stuck = lab.pids[1]
        lab.restart()
        assert not psutil.pid_exists(stuck)
        assert lab.run("me").values == [0, 1]


def test_a_late_answer_does_not_replace_the_line_at_which_a_pe_stopped(lab):
    # The sampler is asked, and answers, in the middle of the clean-up after the cell.
    lab.run("""
        from pgaslab import core, runtime
        def end_shaking(end=core.end_shaking, window=runtime.current().window):
            core.end_shaking = end
            window.state["asked"] += 1
            window.wake("sampler_futex")
            while window.state["asked"] != window.state["answered"]:
                time.sleep(0.001)
            end()
    """)
    code = "core.end_shaking = end_shaking\nshmem.barrier_all()\ntime.sleep(600)"
    assert "line 3" in str(failure(lab, pgaslab.RunTimeoutError, code, timeout=1))
