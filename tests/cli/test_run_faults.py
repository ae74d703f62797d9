"""`pgaslab run` on programs that go wrong: it says what and where, ends, and leaves nothing."""

import os
import re
import signal
import sys

import psutil
import pytest

pytestmark = pytest.mark.sampled

#: PyDLL keeps the GIL, and the second lock of a plain mutex ignores signals.
FOREIGN = (
    "m = ctypes.create_string_buffer(64); [ctypes.PyDLL(None).pthread_mutex_lock(m) for _ in 'ab']"
)


def expect(done, status, *patterns):
    assert done.returncode == status, done.stderr
    for pattern in patterns:
        assert re.search(pattern, done.stderr), done.stderr
    assert not re.search(r'File ".*pgaslab[/\\](core|cli|engine|runtime|shmem)', done.stderr)
    assert not re.search(r"\bcell\b|%pgas", done.stderr)


def test_one_failure_releases_the_pes_in_every_kind_of_wait(shell, either_path):
    program = """
        x, lock = shmem.zeros(1, int), shmem.Lock()
        me or lock.acquire()
        shmem.barrier_all()
        print("before", me)
        if me == 0:
            time.sleep(0.2)
            1 / 0
        wait = [shmem.barrier_all, lock.acquire, lambda: shmem.wait_until(x, "==", 1)][me - 1]
        while True:
            try:
                wait()
            except Exception:
                pass
    """
    done = shell.run(4, program)
    expect(done, 1, "^PEError: PE 0 ", r'prog.py", line 8', "ZeroDivisionError: .*\n$")
    assert sorted(done.stdout.splitlines()) == [f"before {pe}" for pe in range(4)]


def test_a_shared_traceback_appears_once_and_after_all_output(shell):
    program = """
        print("mine", me, end="", file=sys.stderr)
        shmem.barrier_all()
        raise KeyError("odd" if me == 3 else "shared")
    """
    done = shell.run(4, program)
    expect(done, 1, r"^(mine \d\n){4}PEError", "PEs 0-2 failed", "PE 3 failed")
    assert done.stderr.count("KeyError: 'shared'") == done.stderr.count("KeyError: 'odd'") == 1


def test_a_syntax_error_and_a_missing_module_appear_once(shell):
    done = shell.run(3, "x = (")
    expect(done, 1, r'prog.py", line 2')
    assert done.stderr.count("SyntaxError") == 1
    done = shell.call("run", "-n", 3, "-m", "absent")
    expect(done, 1)
    assert done.stderr.count("No module named 'absent'") == 1


@pytest.mark.parametrize(("code", "status"), [("7", 7), ("256", 1), ("-1", 255), ("'no input'", 1)])
def test_the_status_is_that_of_the_pe_that_exited(shell, code, status):
    done = shell.run(3, f"me == 1 and sys.exit({code})\nshmem.barrier_all()")
    expect(done, status, "PEError: PE 1 ", "line 2", f"SystemExit: {code.strip(chr(39))}")


@pytest.mark.parametrize("status", [0, 5])
def test_global_exit_ends_every_pe_with_its_status(shell, status):
    done = shell.run(3, f"me == 1 and shmem.global_exit({status})\ntime.sleep(600)")
    expect(done, status)
    assert done.stderr == ("PE 1 called global_exit(5).\n" if status else "")


def test_global_exit_works_from_a_thread(shell):
    program = "import threading; me and threading.Timer(0, shmem.global_exit, [6]).start()"
    expect(shell.run(2, f"{program}\ntime.sleep(600)"), 6, r"^PE 1 called global_exit\(6\).\n$")


DEADLOCKS = {
    "barrier": ("if me == 0: shmem.barrier_all()", r"PE 0 +waits? in barrier_all\(\).*line 2"),
    "early exit": ("me and sys.exit(0)\nshmem.barrier_all()", r"PE 1 +finished"),
    "flag": ("flag = shmem.zeros(1, int)\nshmem.wait_until(flag, '==', 1)", "wait_until.*flag"),
    "lock twice": ("a = shmem.Lock()\nme or (a.acquire(), a.acquire())", "(?s)set_lock.*h[eo]ld"),
    "lock cycle": (
        "locks = shmem.Lock(), shmem.Lock()\nlocks[me].acquire()\nshmem.barrier_all()\n"
        "locks[1 - me].acquire()",
        "(?s)line 5.*h[eo]ld",
    ),
}


@pytest.mark.parametrize("kind", DEADLOCKS)
def test_a_deadlock_says_who_waits_where(shell, kind):
    program, pattern = DEADLOCKS[kind]
    expect(shell.run(2, program), 1, "^DeadlockError", pattern)


def test_a_sleeping_pe_is_not_a_deadlock(shell):
    done = shell.run(2, "time.sleep(3.6 * me)\nshmem.barrier_all()")
    assert (done.returncode, done.stderr) == (0, "")


MISMATCHES = {
    "routine": "shmem.sum_reduce(x, x) if me else shmem.barrier_all()",
    "root": "shmem.broadcast(x, x, me)",
    "size": "shmem.sum_reduce(x, x, me + 1)",
    "dtype": "y = x.view('i8' if me else 'f8'); shmem.sum_reduce(y, y)",
    "operator": "shmem.reduce(x, x, 'max' if me else 'sum')",
    "allocation": "shmem.zeros(10 + me)",
    "free": "shmem.free(x if me else other)",
}


@pytest.mark.parametrize("kind", MISMATCHES)
def test_a_mismatch_shows_each_side_and_lets_no_pe_go_on(shell, kind):
    program = f"x, other = shmem.ones(4), shmem.ones(4)\n{MISMATCHES[kind]}\nprint(x)"
    done = shell.run(2, program)
    expect(done, 1, "^MismatchError", "PE 0 .*line 3", "PE 1 .*line 3")
    assert done.stdout == ""


def test_the_portable_path_proves_deadlocks_too(shell):
    shell.env["PGASLAB_PORTABLE"] = "1"
    expect(shell.run(2, DEADLOCKS["barrier"][0]), 1, "^DeadlockError")


def test_too_large_an_allocation_is_one_memory_error(shell):
    done = shell.run(3, "shmem.zeros(1 << 20)", "--heap", "4 mb")
    expect(done, 1, "PEs 0-2", "MemoryError.*8 MiB")


@pytest.mark.parametrize("call", ["input()", "breakpoint()"])
def test_other_pes_are_refused_standard_input_at_once(shell, call):
    expect(shell.run(2, f"me and {call}"), 1, "PE 1", "only PE 0 has standard input")


@pytest.mark.parametrize(
    ("either_path", "death", "status", "pattern"),
    [
        ("forked", "ctypes.string_at(0)", 139, "SIGSEGV.*prog.py, line 4"),
        ("spawned", "ctypes.string_at(0)", 139, "SIGSEGV.*prog.py, line 4"),
        ("forked", "os.kill(os.getpid(), 9)", 137, "SIGKILL"),
        ("forked", "os._exit(3)", 3, "status 3"),
        ("forked", "os._exit(0)", 1, "status 0"),
    ],
    indirect=["either_path"],
)
def test_a_crash_names_the_pe_and_the_cause(shell, either_path, death, status, pattern):
    done = shell.run(3, f"if me == 1:\n print('last words')\n {death}\nshmem.barrier_all()")
    expect(done, status, f"^PECrashError: PE 1 .*{pattern}")
    assert done.stdout == "last words\n"


BUSY = """
x = shmem.zeros(1, int)
try:
    print("ready")
    if me == 0: shmem.barrier_all()
    if me == 1: time.sleep(600)
    while x[0] == 0: pass
finally:
    print("tidied")
"""


def until_busy(shell, process, n):
    """Wait until each PE has printed a line, and has had time for the few steps after it."""
    assert [process.stdout.readline() for _ in range(n)] == ["ready\n"] * n
    with pytest.raises(psutil.TimeoutExpired):
        psutil.Process(process.pid).wait(0.4)
    return psutil.Process(process.pid).children()


@pytest.mark.parametrize(
    ("either_path", "send", "number"),
    [
        ("forked", os.killpg, signal.SIGINT),
        ("spawned", os.killpg, signal.SIGINT),
        ("forked", os.kill, signal.SIGINT),
        ("forked", os.kill, signal.SIGTERM),
    ],
    indirect=["either_path"],
)
def test_an_interrupt_stops_every_pe_and_shows_its_line(shell, either_path, send, number):
    process = shell.launch(3, BUSY)
    children = until_busy(shell, process, 3)
    send(process.pid, number)
    done = shell.finish(process)
    expect(done, 128 + number, "PE 0 .*line 5", "PE 1 .*line 6", "PE 2 .*line 7")
    assert (done.stdout, "Traceback" in done.stderr) == ("tidied\n" * 3, False)
    shell.expect_gone(children)


@pytest.mark.slow
def test_a_timeout_stops_the_run_and_shows_each_line(shell):
    done = shell.run(3, BUSY, "--timeout", "1.5")
    expect(done, 124, "^RunTimeoutError.*1.5 s", "PE 0 .*barrier_all.*line 5", "PE 2 .*line 7")


@pytest.mark.parametrize(
    "stuck",
    [f"if me:\n {FOREIGN}", "while me:\n try: time.sleep(9)\n except BaseException: pass"],
    ids=["foreign", "stubborn"],
)
def test_a_pe_that_cannot_be_interrupted_is_named_and_killed(shell, stuck):
    process = shell.launch(2, f"print('ready')\n{stuck}\nshmem.barrier_all()")
    children = until_busy(shell, process, 2)
    os.killpg(process.pid, signal.SIGINT)
    expect(shell.finish(process), 130, r"Killed PE 1, stuck at prog.py, line 4 in foreign code")
    shell.expect_gone(children)


@pytest.mark.parametrize("moment", ["start", "run"])
def test_a_killed_launcher_leaves_nothing(shell, either_path, tmp_path_factory, moment):
    shell.env["TMPDIR"] = str(scratch := tmp_path_factory.mktemp("scratch"))
    process = shell.launch(4, f"print('ready')\nif me: {FOREIGN}\nshmem.barrier_all()")
    launcher = psutil.Process(process.pid)
    if moment == "run":
        until_busy(shell, process, 4)
    shell.until(lambda: len(launcher.children()) >= 3)
    launcher.suspend()
    children = launcher.children()
    maps = launcher.memory_maps() if sys.platform == "linux" else []
    named = {m.path for m in maps if m.path.startswith("/dev/shm")}
    process.kill()
    shell.expect_gone(children)
    assert not any(map(os.path.exists, named))
    assert not list(scratch.iterdir())


def test_a_closed_pipe_ends_the_run_quietly(shell):
    process = shell.launch(3, "while True: print(me)")
    process.stdout.readline()
    children = psutil.Process(process.pid).children()
    process.stdout.close()
    assert (process.wait(60), process.stderr.read()) == (141, "")
    shell.expect_gone(children)


def test_a_reader_that_stalls_does_not_block_an_interrupt(shell):
    process = shell.launch(2, "print('ready')\nshmem.barrier_all()\nwhile True: print('x' * 999)")
    children = psutil.Process(process.pid).children() if process.stdout.readline() else []
    with pytest.raises(psutil.TimeoutExpired):
        psutil.Process(process.pid).wait(0.5)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    shell.expect_gone(children)


@pytest.mark.linux
def test_a_full_disk_is_reported(shell):
    with open("/dev/full", "w") as full:
        expect(shell.run(2, "print(me)", stdout=full), 1, "cannot write.*No space")
