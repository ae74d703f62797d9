"""Starting and stopping: nothing is left, and labs keep apart."""

import gc
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import psutil
import pytest

import pgaslab


def family_of(lab):
    server = psutil.Process(lab.pids[0]).parent()
    return [server, *server.children(recursive=True)]


def gone(processes):
    return not any(each.is_running() and each.status() != "zombie" for each in processes)


def test_stopping_leaves_no_process_file_descriptor_or_thread(labs, tmp_path, monkeypatch, until):
    labs(1)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    gc.collect()
    descriptors, threads = psutil.Process().num_fds(), set(threading.enumerate())
    with pgaslab.Lab(2) as lab:
        lab.run("import subprocess; child = subprocess.Popen(['sleep', '600'])")
        family = family_of(lab)
        assert len(family) == 6
        assert os.listdir(tmp_path)
        future = lab.submit("while True: pass")
    assert future.done()
    until(lambda: gone(family))
    assert not os.listdir(tmp_path)
    assert psutil.Process().num_fds() <= descriptors
    assert set(threading.enumerate()) <= threads
    lab.stop()
    for use in (lambda: lab.run("1"), lambda: lab.get("x"), lab.heap):
        with pytest.raises(RuntimeError, match="has been stopped"):
            use()


def test_a_lab_that_nobody_refers_to_stops(until):
    lab = pgaslab.Lab(1)
    with pytest.raises(pgaslab.PEError):
        lab.run("1 / 0")
    family = family_of(lab)
    del lab
    gc.collect()
    until(lambda: gone(family))


def test_two_labs_do_not_touch_each_other(labs):
    one, two = labs(2), labs(3)
    one.run("x = shmem.full(2, 1, 'i8')")
    two.run("x = shmem.full(2, 2, 'i8')")
    waiting = one.submit("shmem.wait_until(x[:1], shmem.CMP_EQ, 5); int(x[1])")
    with pytest.raises(pgaslab.DeadlockError):
        two.run("if me: shmem.barrier_all()")
    for pe in range(2):
        two.put("x", 5, pe)
    assert not waiting.done()
    for pe in range(2):
        one.put("x", 5, pe, index=0)
    assert waiting.result(30).values == [1, 1]


@pytest.mark.parametrize(
    ("options", "words"),
    [({"n": 0}, "1"), ({"n": 100_000}, "256"), ({"heap": "lots"}, "512M"), ({"n": 2.5}, "2.5")],
)
def test_a_bad_option_is_refused_in_a_line_and_a_running_lab_is_kept(lab, options, words):
    lab.run("kept = 1")
    for attempt in (pgaslab.Lab, lab.restart):
        with pytest.raises((TypeError, ValueError), match=words) as caught:
            attempt(**options)
        assert "\n" not in str(caught.value)
    assert lab.run("kept").values == [1] * 3


def test_an_administrator_can_cap_the_pes(monkeypatch):
    monkeypatch.setenv("PGASLAB_MAX_PES", "2")
    with pytest.raises(ValueError, match="PGASLAB_MAX_PES"):
        pgaslab.Lab(3)


@pytest.mark.slow
def test_an_idle_lab_stops_but_a_working_one_does_not(monkeypatch, until):
    monkeypatch.setenv("PGASLAB_IDLE_MINUTES", "soon")
    with pytest.raises(ValueError, match="PGASLAB_IDLE_MINUTES"):
        pgaslab.Lab(1)
    monkeypatch.setenv("PGASLAB_IDLE_MINUTES", "0.03")
    with pgaslab.Lab(1) as lab:
        family, feed = family_of(lab), lab._source()
        assert lab.run("import time; time.sleep(2.2); 1").values == [1]
        # A view that keeps looking is no reason to stay.
        until(lambda: feed.allocations() == [] and gone(family))
        assert feed.closed
        with pytest.raises(RuntimeError, match="idle minutes"):
            lab.run("1")
        monkeypatch.delenv("PGASLAB_IDLE_MINUTES")
        lab.restart(2)
        assert (feed.closed, feed.n) == (False, 2)


def test_a_start_that_fails_says_why_and_leaves_nothing(tmp_path, monkeypatch):
    (tmp_path / "ipyparallel.py").write_text("raise ImportError('broken on purpose')")
    (tmp_path / "temporary").mkdir()
    __import__("ipyparallel")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    with pytest.raises(pgaslab.PgasError, match=r"(?s)could not start.*broken on purpose"):
        pgaslab.Lab(2)
    assert not os.listdir(tmp_path / "temporary")


def test_the_users_files_do_not_shadow_what_a_pe_needs(tmp_path, monkeypatch):
    for name in ("random", "select", "zmq"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    __import__("ipyparallel")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    with pgaslab.Lab(1) as lab:
        assert lab.run("me").values == [0]


def test_the_portable_path_spawns_its_pes_and_works(monkeypatch):
    monkeypatch.setenv("PGASLAB_PORTABLE", "1")
    with pgaslab.Lab(2) as lab:
        server = psutil.Process(lab.pids[0]).parent()
        assert psutil.Process(lab.pids[0]).cmdline() != server.cmdline()
        code = """
            x = shmem.zeros(1, "i8")
            shmem.put(x, np.array([me + 1]), 1 - me)
            shmem.wait_until(x, shmem.CMP_NE, 0)
            print(x[0])
        """
        assert lab.run(code).stdout == ["2\n", "1\n"]
        with pytest.raises(pgaslab.DeadlockError):
            lab.run("if me: shmem.barrier_all()")
        with pytest.raises(pgaslab.PECrashError, match="SIGABRT"):
            lab.run("import os\nif me: os.abort()")
        assert lab.get("x").tolist() == [[2], [1]]
        family = family_of(lab)
    assert gone(family)


@pytest.mark.slow
def test_a_gigabyte_heap_works_where_dev_shm_is_small():
    program = """if True:
        import pgaslab
        with pgaslab.Lab(1, heap="1.1g") as lab:
            assert lab.run("x = shmem.ones(2**27); x.sum()").values == [2**27]
    """
    private = ["unshare", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=64m tmpfs /dev/shm"
    if not shutil.which("unshare") or subprocess.run([*private, mount], check=False).returncode:
        pytest.skip("needs a mount namespace of its own")
    subprocess.run([*private, f'{mount} && exec "$0" -c "$1"', sys.executable, program], check=True)


@pytest.mark.slow
def test_the_soak_command_runs():
    soak = Path(__file__).parents[2] / "benchmarks/soak.py"
    options = ["--cells", "30", "--pes", "2", "--starts", "1", "--sizes"]
    done = subprocess.run([sys.executable, soak, *options], capture_output=True, text=True)
    assert "1 starts and stops of 2 PEs left 0 temporary files" in done.stdout, done.stderr
    # Its verdicts on time and memory need a quiet machine; those on values and errors do not.
    assert " gave " not in done.stdout
