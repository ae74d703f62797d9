"""`%%exercise` in a real kernel."""

import re
import sys
from pathlib import Path

import pytest

CHECK = """%%exercise Send
assert sent.traffic[0, 1] == 8, "Put to PE 1."
assert lab.get("box", 1) == np.int64(7), "Send 7."
"""
ANSWER = '%%spmd --out sent\nbox = shmem.zeros(1, "i8")\nif me == 0:\n    shmem.p(box, {}, 1)\n'


def said(kernel, check=CHECK):
    shown = kernel.run(check)
    assert shown.ok
    return shown.displays[-1]["text/plain"][2:]


def test_a_cell_is_judged_by_what_it_did_and_the_check_never_fails(own_kernel):
    assert said(own_kernel).startswith("Not answered yet. There is no `sent`.")
    own_kernel.run(ANSWER.format(6))
    assert said(own_kernel) == "Not yet. Send 7."
    assert not own_kernel.run(ANSWER.format(7) + "    shmem.barrier_all()").ok
    assert said(own_kernel).startswith("Not yet. Your cell ended in an error.")
    own_kernel.run(ANSWER.format(7))
    assert said(own_kernel) == "Right."
    assert "Deadlock" in said(own_kernel, "%%exercise t\nlab.run('me or shmem.barrier_all()')")
    assert not own_kernel.run("%%exercise t\nassert (").ok

    page = (Path(__file__).parents[2] / "docs/exercises.md").read_text()
    start, answer, solution, check = re.findall(r"```python\n(.*?)```", page, re.S)
    assert own_kernel.run(start).ok and own_kernel.run(answer).ok
    assert said(own_kernel, check).startswith("Not yet. Nothing moved")
    assert own_kernel.run(solution).ok
    assert said(own_kernel, check).startswith("Right. One put")


SQUARE = "%%exercise Square\nassert square(3) == 9, 'What is 3 times 3?'"
HELPED = "def times(a, b): return a * b\ndef square(k): return times(k, k)"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("later", "verdict"),
    [
        (HELPED, "Right."),
        (HELPED + "\nprint(squar(3))", "Right."),
        ("def square(k:", "Not yet. Your cell ended in an error."),
        ("1 / 0\n" + HELPED, "Not yet. Your cell ended in an error."),
        ("def sqare(k): return k * k", "Not yet. `square` is left over"),
        ("def square(k): return times(k, k)", "Not yet. `times` is left over"),
    ],
)
def test_a_function_is_judged_as_its_cell_stands(kernel, later, verdict):
    kernel.run(HELPED, cellId="answer")
    kernel.run("square(", cellId="scratch")
    assert said(kernel, SQUARE) == "Right."
    kernel.run(later, cellId="answer")
    assert said(kernel, SQUARE).startswith(verdict)


@pytest.mark.slow
def test_a_value_is_not_judged_after_its_cell_is_deleted_or_fails_with_no_id(kernel):
    check = "%%exercise Eight\nassert eight == 8"
    for _ in range(2):
        kernel.run("eight = 8", cellId="value")
        assert said(kernel, check) == "Right."
        kernel.run("pass", deletedCells=["value"])
        assert "left over" in said(kernel, check)
    kernel.run("eight = 8")
    kernel.run("eight = 4 +")
    assert "ended in an error" in said(kernel, check)


@pytest.mark.slow
def test_a_cell_is_judged_as_it_stands(kernel):
    by_name = '%%exercise Box\nassert lab.get("box", 1) == 7'
    again = "%%exercise Again\nfor run in rerun(sent, then='int(box[0]) if me == 0 else 0'): pass"
    for later, check, hint in [
        (ANSWER.format(7).replace("--out", "--ot"), CHECK, "ended in an error"),
        (ANSWER.format(7).replace(" --out sent", ""), CHECK, "Put `--out sent` back"),
        ("%%spmd\n1 / 0", by_name, "ended in an error"),
        ("%%spmd --out sent\npass", again, "name 'box' is not defined"),
    ]:
        kernel.run(ANSWER.format(7), cellId="cell")
        assert said(kernel, check) == "Right."
        kernel.run(later, cellId="cell")
        assert hint in said(kernel, check)


@pytest.mark.slow
def test_a_rerun_has_other_inputs_shows_nothing_and_changes_nothing(kernel):
    kernel.run("%%spmd\ntotal = shmem.zeros(1, 'i8')")
    cell = "n, sum = 2, 0\nx = shmem.full(n, 1+me)\nx[0] += 1 + me\ntotal += 1\nprint(n)\nn"
    assert kernel.run("%%spmd --out mine\n" + cell).ok
    check = """%%exercise Again
inputs = {"n": 3, "x[...]": "10 * (_ - 1)", "extra": np.arange(2.0)}
runs = list(rerun(mine, inputs=inputs, then="_, sum(x), total[0], extra[1]", schedules=2))
assert [run.values[1] for run in runs] == [(3, 32, 2, 1.0)] * 2, runs[1].values
assert [(run.shake, run.stdout[0].strip()) for run in runs] == [(1, "3"), (2, "3")]
assert lab.last_run is mine and lab.get("x", 1).tolist() == [4, 2]
assert lab.run("n, total[0], 'extra' in globals()").values[0] == (2, 1, False)
n = 5
assert next(rerun(lambda: sum([n, me]))).values == [5, 6, 7, 8]
"""
    shown = kernel.run(check)
    assert (shown.text, [each["text/plain"][2:] for each in shown.displays]) == ("", ["Right."])
    kernel.run("%%spmd\ndel sum")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "hint"),
    [
        ("def f(): return 1 / (SECRET - SECRET)\nlab.run(f)", "ZeroDivisionError"),
        ("lab.run('SECRET = 0; 1 / SECRET')", "ZeroDivisionError"),
        ("[*rerun(mine, then='SECRET = 0; 1 / SECRET')]", "ZeroDivisionError"),
        ("[*rerun(mine, inputs={'k': 'len(\"SECRET\") - 6'})]", "division by zero (line 3 of its"),
        ("[*rerun(mine, then='me or shmem.barrier_all()  # SECRET')]", "it ended in a deadlock"),
        ("[*rerun(mine, then='while k: shmem.quiet()', steps=500)]", "does not come to an end"),
        ("lab.run('while True: SECRET = 0')", "does not come to an end"),
        ("[*rerun(mine, then='while True: SECRET = 0', steps=10**9)]", "does not come to an end"),
        ("[*rerun(mine, then='import time; time.sleep(500 * True)')]", "does not come to an end"),
        ("[*rerun(mine, inputs={'x[...]': 'SECRET'})]", "other data in `x`. Fill that"),
        ("[*rerun(mine, inputs={'1 / k': 'SECRET'})]", "an input is for a name"),
        ("np.float64(SECRET) / 0\nassert not SECRET, 'No.'", "No."),
    ],
)
def test_any_failure_is_a_verdict_that_shows_nothing_of_the_check(kernel, body, hint):
    assert kernel.run("%%spmd --out mine\nk = 1\n1 / k").ok
    shown = kernel.run(
        f"%%exercise Hidden --timeout {1 if 'True' in body else 60}\nSECRET = 4\n{body}"
    )
    words = shown.displays[-1]["text/plain"]
    assert "Not yet." in words and hint in words
    assert "SECRET" not in f"{shown}" and "Traceback" not in f"{shown}"


KEPT_OFF_THE_CORES = """%%spmd --out stopped
import os, subprocess
if me == 0 and pause:
    subprocess.run(f"kill -STOP {os.getpid()}; sleep {pause}; kill -CONT {os.getpid()}", shell=True)
"""


@pytest.mark.slow
def test_time_without_a_core_does_not_count_against_an_answer(kernel):
    kernel.run("%%spmd\npause = 0")
    assert kernel.run(KEPT_OFF_THE_CORES).ok
    again = "[*rerun(stopped, inputs={'pause': 4}, schedules=1, check=False)]"
    assert said(kernel, f"%%exercise Busy --timeout 3\n{again}") == "Right."


@pytest.mark.slow
def test_a_run_that_the_clock_ends_is_not_called_wrong(kernel):
    check = """%%exercise Long --timeout 60
from unittest.mock import patch
with patch("pgaslab.supervisor.monitor.WAITING_SECONDS", -60):
    [*rerun(mine, then="import time; time.sleep(50)")]
"""
    assert kernel.run("%%spmd --out mine\npass").ok
    assert said(kernel, check).startswith("Not judged.")


COUNT_IN_C = """%%spmd --lang c --args 1 --out counted
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
long count;
int main(int argc, char **argv) {
    shmem_init();
    for (int k = 0; k < atoi(argv[1]); k++)
        UPDATE;
    shmem_barrier_all();
    printf("%ld", count);
    shmem_finalize();
}
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="C programs need Linux")
def test_an_answer_in_c_is_run_again_with_other_arguments_and_schedules(kernel):
    check = """%%exercise Count
totals = [[int(run.stdout[0]) for run in rerun(counted, 5, schedules=2)] for _ in range(2)]
assert totals[0] == totals[1], "It does not repeat."
assert totals[0] == [20, 20], "An update is lost."
"""
    lossy = "shmem_long_atomic_swap(&count, shmem_long_atomic_fetch(&count, 0) + 1, 0)"
    for update, verdict in [
        (lossy, "Not yet. An update is lost."),
        ("shmem_long_atomic_inc(&count, 0)", "Right."),
    ]:
        assert kernel.run(COUNT_IN_C.replace("UPDATE", update)).ok
        assert said(kernel, check) == verdict
    own = """%%exercise Count
[run] = rerun(counted, inputs={"argv": "[npes * me]"}, schedules=1)
run.stdout[0].strip()
"""
    assert said(kernel, own) == "Right. 24"
    assert "either arguments or" in said(kernel, own.replace("counted,", "counted, 5,"))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="C programs need Linux")
def test_a_function_in_c_is_judged_as_its_cell_stands(kernel):
    answer = "%%spmd --lang c\nlong twice(long k)\n{\n    return 2 * k;\n}\n"
    check = "%%exercise Twice\nassert next(rerun(lambda: twice(4), check=False)).values[0] == 8"
    for later, hint in [
        (answer.replace(";", ""), "ended in an error"),
        ("%%spmd\npass", "left over"),
    ]:
        assert kernel.run(answer, cellId="in C").ok
        assert said(kernel, check) == "Right."
        kernel.run(later, cellId="in C")
        assert hint in said(kernel, check)
