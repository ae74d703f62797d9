"""`%%exercise` in a real kernel."""

import re
from pathlib import Path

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
