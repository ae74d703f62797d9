"""Compiled code as the notebook sees it: records, errors, interrupts and deadlocks."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from pgaslab import DeadlockError, PEError, RunTimeoutError, jit
from pgaslab.records import Op, OpFlag


@pytest.fixture
def lab(labs):
    return labs(2, clean=True)


def counts(run):
    """Count the transfers by PE, operation, peer, variable and line."""
    trace, found = run._trace, Counter()
    columns = ["pe", "op", "peer", "allocation", "line", "count"]
    for pe, op, peer, allocation, line, count in trace.totals[columns].tolist():
        if Op(op).has(OpFlag.READS | OpFlag.WRITES):
            found[pe, Op(op).name, peer, trace.allocations[allocation].array.name, line] += count
    return found


SHIFT = """A, B = upc.shared(1000, block="*"), upc.shared(1000, block="*")
x, hits = shmem.zeros(50), shmem.zeros(1, "i8")
def shift():
    for i in upc.forall(range(900), affinity=B):
        if i % 4 == 0:
            shmem.p(x[i // 20 : i // 20 + 1], 1.0, 1 - me)
        B[i] = A[i + 100]
    shmem.atomic_inc(hits, 0)
"""


def test_counts_are_the_interpreters_by_line_and_variable_with_an_event_for_a_loop(lab):
    lab.run(SHIFT)
    expected = lab.run("shift()")
    run = lab.run("compiled = jit(shift, opt=2); compiled()")
    assert counts(run) == counts(expected)
    assert counts(run)[0, "GET", 1, "A", 7] == 100
    assert len(run.events) < 20
    assert (lab.run("compiled()", trace=False).traffic == expected.traffic).all()


STENCIL = """
@jit
def stencil(A, B):
    for i, j in upc.forall((range(1, 199), range(1, 199)), affinity=A):
        B[i, j] = A[i - 1, j - 1] + A[i - 1, j] + A[i - 1, j + 1] + A[i, j - 1]
def arrays(grid, other=None):
    return [upc.shared((200, 200), block=("*", "*"), grid=g) for g in (grid, other or grid)]
"""


def test_ghost_rows_and_columns_come_in_bulk_and_writes_leave_in_bulk(lab):
    def remote(grids, op):
        run = lab.run(f"A, B = arrays({grids}); stencil(A, B)")
        return sum(n for key, n in counts(run).items() if key[1] == op), run.traffic

    lab.run(STENCIL)
    calls, traffic = remote("(2, 1)", "GET")
    assert (calls, traffic[1, 0], traffic[0, 1]) == (1, 200 * 8, 0)
    assert 3 <= remote("(1, 2)", "GET")[0] <= 12  # for 594 elements
    assert remote("(2, 1), (1, 2)", "PUT")[0] == 198  # one for each half row


def test_globals_are_read_at_each_call_and_functions_call_each_other(lab):
    lab.run(
        "@jit\ndef fib(n):\n    if n < 2:\n        return n\n    return fib(n - 1) + fib(n - 2)\n"
        "@jit\ndef scaled(n, plus=1):\n    return fib(n) * factor + plus\n"
        "@jit(opt=0)\ndef outer(n=10):\n    return scaled(n) + me"
    )
    assert lab.run("factor = 2; outer()").values == [111, 112]
    assert lab.run("factor = 3; outer(n=5)").values == [16, 17]


def test_a_function_from_the_notebook_can_be_sent(lab):
    @jit
    def double(n):
        return 2 * n

    lab.push(double=double)
    assert lab.run("double(me + 1)").values == [2, 4]


def test_errors_name_the_line_and_keep_the_work_before_them(lab):
    lab.run(
        "A = upc.shared(40, 'i8', block='*')\n"
        "@jit\n"
        "def fill(n, x, zero):\n"
        "    for i in range(n):\n"
        "        A[i] = 7\n"
        "        x[i] = 100 // (i - zero)\n"
    )
    for arguments, message, line, written in [
        ("41, np.zeros(99), -1", "IndexError: index 40 is out of bounds for axis 0 of A", 5, 40),
        ("40, np.zeros(30), -1", "IndexError: an index of a private array", 6, 31),
        ("40, np.zeros(99), 25", "ZeroDivisionError", 6, 26),
    ]:
        with pytest.raises(PEError, match=message) as caught:
            lab.run(f"A.local[:] = 0; upc.barrier()\nif me == 0: fill({arguments})")
        assert f"line {line}, in fill" in str(caught.value)
        assert "compiler" not in str(caught.value)
        assert caught.value.run.traffic[0].sum() == 8 * written
        assert lab.run("int((A[:] == 7).sum())").values == [written] * 2


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("return A[x[0], 0]", "an index of A must be an integer in compiled code, not float64"),
        ("return A + 1", "A is a shared array, which compiled code can only index"),
        ("row = A[0]", r"cannot hold A\[0\]: give it an index for each axis"),
        ("return shmem.zeros(3)", "make this call outside the function"),
        ("return plain()", r"plain\(\) is plain Python: put @jit"),
        ("return nowhere", "NameError: name 'nowhere' is not defined"),
        ("return x[0, 0, 0]", r"cannot compile f\(\): .*getitem"),
        ("shmem.p(x[0], 1.0, 0)", r"such as x\[3:4\], and not x\[3\]"),
        ("shmem.p(x[0:1], 1.0, 0)", "not a symmetric array"),
        ("shmem.p(s[3:4], 1.0, 0)", "IndexError"),
        ("shmem.put(s, x, 7)", "ValueError.*7"),
    ],
)
def test_what_cannot_be_done_is_said_on_its_line(labs, statement, message):
    with pytest.raises(PEError, match=message) as caught:
        labs(1).run(
            "A, x, s = upc.shared((2, 2)), np.zeros(3), shmem.zeros(3)\ndef plain(): pass\n"
            f"@jit\ndef f():\n    {statement}\nf()"
        )
    assert "line 5, in f" in str(caught.value)
    assert "numba" not in str(caught.value)


def test_compiled_code_rereads_a_flag_and_lets_other_threads_run(labs):
    run = labs(1).run(
        "import threading\nflag = np.zeros(2, 'i8')\n"
        "@jit\ndef spin():\n    flag[1] = 1\n    turns = 0\n"
        "    while flag[0] == 0:\n        turns += 1\n    return flag[0]\n"
        "def answer():\n    while not flag[1]: pass\n    flag[0] = 5\n"
        "spin.compile(); threading.Thread(target=answer).start(); spin()",
        timeout=100,
    )
    assert run.values == [5]


def test_endless_loops_are_interrupted_and_the_lab_lives_on(lab):
    lab.run(
        "@jit\ndef endless(n):\n    t = 1.0\n    if me == 0:\n        while t > 0:\n"
        "            t += 1\n    for i in range(n):\n        t = t * 0.5 + i\n    return t\n"
        "endless.compile(1)"
    )
    pids = lab.pids
    with pytest.raises(RunTimeoutError):
        lab.run("endless(10**17)", timeout=0.5)
    assert lab.pids == pids
    assert lab.run("endless.opt").values == [3, 3]


def test_a_deadlock_in_compiled_code_is_diagnosed_by_its_lines(lab):
    lab.run(
        "flag = shmem.zeros(1, 'i8')\n@jit\ndef stuck():\n    if me == 0:\n"
        "        while flag[0] == 0:\n            pass\n    shmem.barrier_all()\nstuck.compile()"
    )
    with pytest.raises(DeadlockError) as caught:
        lab.run("stuck()", timeout=60)
    assert caught.match(r"PE 0 +waits in wait_until\(flag\) .*line 5")
    assert caught.match(r"PE 1 +waits in barrier_all\(\) .*line 7")
    lab.run(
        "if me == 1:\n    import time; time.sleep(0.3); shmem.p(flag, 1, 0)\nstuck()", timeout=60
    )


def test_an_error_in_compiled_code_does_not_keep_its_arrays(lab):
    lab.run("lent = shmem.ones(3)\n@jit\ndef tail(x, k):\n    x[k] = 2\n    return x[1:]")
    with pytest.raises(PEError, match="IndexError"):
        lab.run("tail(lent, 3)")
    lab.run("rest = tail(lent, 2); del lent")
    assert lab.get("rest", 1).tolist() == [1, 2]
    lab.run("del rest")
    assert not {"lent", "rest"} & set(lab.heap().name)


@pytest.mark.slow
def test_numba_is_imported_only_on_use_and_its_absence_names_the_extra(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, pgaslab\n@pgaslab.jit\ndef f():\n    return 6 * 7\n"
        "assert 'numba' not in sys.modules\nprint(f())\nsys.modules['numba'] = None\npgaslab.jit(f)"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=100)
    assert done.stdout == "42\n"
    assert 'pip install "pgaslab[jit]"' in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jit(opt=4), "opt must be 0, 1, 2 or 3"),
        (lambda: jit(2), r"write @jit\(opt=2\)"),
        (lambda: jit(lambda: 1), "not a lambda"),
        (lambda: jit(np.ndarray), "takes a function"),
    ],
)
def test_a_bad_decoration_says_why(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_the_manuals_examples_run(lab):
    manual = (Path(__file__).parents[2] / "docs" / "compiler.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    printed = "".join(lab.run(example).stdout[0] for example in examples)
    for line in re.search(r"```text\n(.*?)```", manual, re.DOTALL)[1].splitlines():
        assert line in printed
