"""`pgaslab run` on programs that work."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import pgaslab

pytestmark = pytest.mark.sampled

RING = """
x = shmem.zeros(1, int)
shmem.p(x, me, (me + 1) % npes)
shmem.barrier_all()
print(me, x[0])
"""


def lines(done):
    assert (done.returncode, done.stderr) == (0, "")
    return sorted(done.stdout.splitlines())


def test_pes_reach_each_other(shell, either_path):
    assert lines(shell.run(3, RING)) == ["0 2", "1 0", "2 1"]


@pytest.mark.slow
def test_64_pes_run_under_a_low_limit_on_open_files(shell):
    command = ["sh", "-c", 'ulimit -Sn 100; exec "$0" -m pgaslab "$@"', sys.executable]
    done = shell.run(64, RING, command=command)
    assert lines(done) == sorted(f"{pe} {(pe - 1) % 64}" for pe in range(64))


def test_plain_python_is_a_job_of_one_pe(shell):
    assert lines(shell.call(shell.write(RING), command=[sys.executable])) == ["0 0"]


LOOK_AROUND = """
import pickle, sys, beside
class Point: pass
pickle.dumps(Point())
print(__name__, __file__, __package__, sys.argv, sys.path[0], beside.__name__)
"""


@pytest.mark.parametrize("target", [["a folder/my prog.py"], ["-m", "pack"], ["-m", "pack.tool"]])
def test_a_program_sees_what_python_would_show_it(shell, either_path, target):
    for name in ("a folder/my prog.py", "pack/__main__.py", "pack/tool.py"):
        (shell.folder / name).parent.mkdir(exist_ok=True)
        (shell.folder / name).write_bytes(LOOK_AROUND.replace("\n", "\r\n").encode("utf-8-sig"))
    (shell.folder / ("beside.py" if "-m" in target else "a folder/beside.py")).write_text("")
    words = [*target, "-n", "7", "--help", "two words", "--", "-m", "$HOME"]
    expected = lines(shell.call(*words, command=[sys.executable]))
    assert lines(shell.call("run", "-n", 2, *words)) == expected * 2


def test_a_script_may_come_from_a_pipe_and_declare_its_encoding(shell):
    source = "# coding: latin-1\nprint(ord('é'))".encode("latin-1")
    done = shell.call("run", "-n", 2, "/dev/stdin", typed=source, text=False)
    assert done.stdout == b"233\n233\n"


def test_shmem4py_programs_keep_their_sizes_and_memory_order(shell):
    program = """
        from shmem4py import shmem
        import numpy as np
        values = np.arange(6.0).reshape(2, 3)
        put, summed, short = shmem.zeros((3, 2)), shmem.zeros((3, 2)), shmem.zeros(2)
        shmem.put(put, values.T, 0)
        shmem.sum_reduce(summed, shmem.array(values.T))
        shmem.put(short, values.ravel(), 0)
        shmem.barrier_all()
        print(put.ravel(), summed.ravel(), short)
    """
    expected = "[0. 1. 2. 3. 4. 5.] [0. 1. 2. 3. 4. 5.] [0. 1.]"
    assert lines(shell.run(1, program, "--shmem4py")) == [expected]


def test_with_the_flag_shmem4py_is_ours(shell, either_path):
    program = """
        import importlib.util, shmem4py.rc, shmem4py.shmem
        from shmem4py import shmem as theirs
        from shmem4py.shmem import barrier_all
        shmem4py.rc.threads = True
        assert importlib.util.find_spec("shmem4py")
        print(theirs is shmem is shmem4py.shmem, shmem4py.__version__)
    """
    assert lines(shell.run(2, program, "--shmem4py")) == ["True 1.0.0"] * 2
    assert lines(shell.run(1, "print('shmem4py' in sys.modules)")) == ["False"]


def test_a_script_needs_neither_jupyter_nor_plotting(shell):
    heavy = "{'ipyparallel', 'IPython', 'zmq', 'bokeh', 'pandas'}"
    assert lines(shell.run(1, f"print({heavy} & set(sys.modules))")) == ["set()"]


def test_each_pe_has_one_blas_thread(shell, either_path):
    shell.env = {name: text for name, text in shell.env.items() if "NUM_THREADS" not in name}
    program = "import threadpoolctl as t; print({p['num_threads'] for p in t.threadpool_info()})"
    assert lines(shell.run(2, program)) == ["{1}"] * 2


def test_pes_draw_different_random_numbers(shell):
    done = shell.run(4, "import random; print(random.random()); print(np.random.rand())")
    assert len(set(lines(done))) == 8


def test_explicit_init_and_finalize_work(shell):
    program = "shmem.init(); x = shmem.ones(1); shmem.free(x); shmem.finalize(); print('done')"
    assert lines(shell.run(2, program)) == ["done"] * 2


@pytest.mark.parametrize("leave", ["sys.exit(0)", "sys.exit()", "os._exit(0)"])
def test_a_pe_that_leaves_early_with_status_0_has_finished(shell, leave):
    program = f"""
        x = shmem.full(1, me)
        if me == 1:
            {leave}
        time.sleep(0.5)
        print(shmem.g(x, 1))
    """
    assert lines(shell.run(3, program)) == ["1", "1"]


def test_all_pes_may_skip_pythons_clean_up(shell):
    program = "time.sleep(0.02 * me); shmem.barrier_all(); print(me); os._exit(0)"
    assert len(lines(shell.run(8, program))) == 8


def test_threads_exit_handlers_and_open_files_are_seen_through(shell, either_path):
    program = """
        import atexit, threading
        x, log = shmem.zeros(1, int), open(f"log{me}", "w")
        log.write("never closed")
        atexit.register(lambda: (shmem.barrier_all(), print(shmem.g(x, 0))))
        threading.Timer(0.3, shmem.atomic_inc, (x, 0)).start()
    """
    assert lines(shell.run(2, program)) == ["2", "2"]
    assert (shell.folder / "log1").read_text() == "never closed"


def test_a_forked_child_ends_as_it_would_under_python(shell):
    program = """
        for ending in ("sys.exit(256)", "sys.exit('no input')", "1 / 0", "pass"):
            if not os.fork():
                exec(ending)
                break
            print(os.waitstatus_to_exitcode(os.wait()[1]))
        else:
            shmem.barrier_all()
    """
    done = shell.run(2, program, "--emulate", "latency=1us")
    assert (done.returncode, sorted(done.stdout.split())) == (0, ["0"] * 4 + ["1"] * 4)
    assert done.stderr.count("no input\n") == done.stderr.count("ZeroDivisionError") == 2


def test_a_pe_may_start_processes_and_does_not_wait_for_them(shell):
    program = """
        import multiprocessing, subprocess, warnings
        warnings.filterwarnings("ignore", ".* use of fork")  # Python 3.12 and later warn.
        def square(k): return k * k
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.map(square, [3]) == [9]
        if not os.fork():
            sys.exit(0)
        os.wait()
        print(subprocess.Popen(["sleep", "600"]).pid)
    """
    pids = lines(shell.run(2, program))
    for pid in pids:
        os.kill(int(pid), signal.SIGKILL)
    assert len(pids) == 2


def test_lines_stay_whole_however_they_are_written(shell):
    program = """
        for length in (1, 50, 200_000):
            for piece in range(3):
                os.write(1, str(me).encode() * length)
                shmem.barrier_all()
            print()
        print(me, end="")
    """
    expected = [str(pe) * length for pe in range(3) for length in (1, 3, 150, 600_000)]
    assert lines(shell.run(3, program)) == expected


def test_one_pes_bytes_pass_unchanged(shell):
    done = shell.run(2, "me or sys.stdout.buffer.write(bytes(range(256)) * 999)", text=False)
    assert done.stdout == bytes(range(256)) * 999


def test_stdout_and_stderr_stay_apart_and_in_order(shell):
    program = "for k in range(200): print(k, file=sys.stderr if k % 2 else sys.stdout)"
    apart, merged = shell.run(1, program), shell.run(1, program, stderr=subprocess.STDOUT)
    assert apart.stderr.split() == [str(k) for k in range(1, 200, 2)]
    assert merged.stdout.split() == [str(k) for k in range(200)]


def test_labels_name_the_pe_of_each_line(shell):
    done = shell.run(2, r"print(f'a{me}\n\nb{me}', end='')", "--label")
    assert lines(done) == ["[0] ", "[0] a0", "[0] b0", "[1] ", "[1] a1", "[1] b1"]


@pytest.mark.slow
def test_a_million_lines_all_arrive_in_each_pes_order(shell):
    program = r"""
        for k in range(0, 250_000, 10):
            print("\n".join(f"{me} {k + j}" for j in range(10)))
    """
    printed = shell.run(4, program).stdout.splitlines()
    assert len(printed) == 1_000_000
    for pe in "0123":
        assert [line for line in printed if line[0] == pe] == [f"{pe} {k}" for k in range(250_000)]


def test_standard_input_goes_to_pe_0(shell, either_path):
    done = shell.run(3, "print(me, repr(sys.stdin.read()))", typed="typed\n")
    assert lines(done) == [r"0 'typed\n'", "1 ''", "2 ''"]


def test_a_prompt_shows_before_its_answer_is_typed(shell):
    process = shell.launch(2, "me or print(input('name? ').upper())")
    assert process.stdout.read(6) == "name? "
    assert lines(shell.finish(process, "ada\n")) == ["ADA"]


def test_breakpoint_works_on_pe_0(shell):
    done = shell.run(2, "me or breakpoint()\nshmem.barrier_all()", typed="p 6 * 7\ncontinue\n")
    assert (done.returncode, "42" in done.stdout) == (0, True)


def test_closed_standard_streams_do_no_harm(shell):
    command = ["sh", "-c", 'exec "$0" -m pgaslab "$@" <&- >&-', sys.executable]
    assert lines(shell.run(2, RING + "print('x' * 9999)\nshmem.zeros(1)", command=command)) == []


@pytest.mark.linux
@pytest.mark.slow
def test_a_heap_of_a_gigabyte_uses_no_dev_shm(shell):
    program = """
        x = shmem.empty(1 << 30, "u1")
        x[::4096] = 1
        print("/dev/shm" in open("/proc/self/maps").read())
    """
    assert lines(shell.run(1, program, "--heap", "1.5g")) == ["False"]


def test_two_jobs_do_not_touch_each_other(shell):
    shell.write("""
        x = shmem.full(1, int(sys.argv[1]))
        print(flush=True)
        me or input()
        shmem.barrier_all()
        shmem.sum_reduce(x, x)
        print(x[0])
    """)
    jobs = [shell.start("run", "-n", 2, "prog.py", value) for value in (1, 10)]
    for job in jobs:
        job.stdout.readline()
    assert [shell.finish(job, "\n").stdout.split() for job in jobs] == [["2", "2"], ["20", "20"]]


@pytest.mark.parametrize("page", ["commands.md", "shmem.md"])
def test_the_examples_in_the_docs_run(shell, page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert examples
    lines(shell.run(4, "\n".join(examples), "--shmem4py"))


def test_shake_shows_its_seed_and_a_missing_quiet(shell):
    program = "z = shmem.zeros(1, int); shmem.p(z, 7, me); print(z[0])"
    done = shell.run(2, program, "--shake", 1)
    assert (done.returncode, done.stdout) == (0, "0\n0\n")
    assert "Shaking with seed 1" in done.stderr
    refused = shell.call("run", "-n", 2, "--shake", "prog.py")
    assert refused.returncode == 2
    assert "'prog.py' is not a seed" in refused.stderr


RACY = """
    x = shmem.zeros(1, "i8")
    shmem.put(x, [me], 1 - me)
    shmem.{}()
    print(x[0] >= 0)
"""


def test_a_finding_is_reported_saved_and_fails_the_run(shell):
    done = shell.run(2, RACY.format("sync_all"), "--check", "--trace", "run.pgas")
    assert (done.returncode, done.stdout) == (1, "True\nTrue\n")
    assert "PE 0's put at line 3 is not complete when PE 1 reads x[0] at line 5" in done.stderr
    assert [each.lines for each in pgaslab.load(shell.folder / "run.pgas").findings] == [[3, 5]]


def test_a_checked_program_with_no_finding_succeeds(shell):
    done = shell.run(2, RACY.format("barrier_all"), "--check")
    assert done.returncode == 0
    assert done.stderr == "The checker saw every access, and found no mistake.\n"
