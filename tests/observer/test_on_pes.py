"""Checked runs on real PEs: plain accesses reach the detector from wherever they are made."""

import subprocess
import sys

import pytest

import pgaslab

#: PE 0 puts into x[1] on PE 1, with nothing to order that against the next line.
PUT = "if me == 0: shmem.put(x[1:2], np.ones(1), 1)\n"
EARLIER = """%colors nocolor
x = shmem.zeros(4)
class Row:
    def __getitem__(self, k):
        return x[k]
@jit
def compiled(k):
    x[k] = 2
"""


@pytest.fixture
def lab(labs):
    labs(2, clean=True).run(EARLIER)
    return labs(2)


@pytest.mark.parametrize(
    ("access", "line"),
    [
        ("x[{k}]", 2),
        ("x[{k}::2]", 2),
        ("np.sum(x[[{k}, 3]])", 2),
        ("Row()[{k}]", 5),
        ("compiled({k})", 8),
        ("shmem.ptr(x, 1)[{k}] if me else 0", 2),
    ],
)
def test_a_plain_access_races_only_with_what_it_overlaps(lab, access, line):
    racy, apart = (lab.run(PUT + access.format(k=k), check=True) for k in (1, 2))
    [finding] = racy.findings
    assert (finding.kind, finding.variable, set(finding.lines)) == ("race", "x", {1, line})
    assert (list(apart.findings), apart.complete, racy.complete) == ([], True, True)


def test_a_callable_and_a_pushed_function_are_seen_and_are_restored_afterwards(lab):
    def pushed(array):
        return array[1]

    def called():
        if me == 0:  # noqa: F821
            shmem.p(x[1:2], 1.0, 1)  # noqa: F821
        assert pushed(x) >= 0  # noqa: F821

    lab.push(pushed=pushed)
    for run in (lab.run(called, check=True), lab.run(PUT + "pushed(x)", check=True)):
        assert ([finding.kind for finding in run.findings], run.complete) == (["race"], True)
    assert lab.run("pushed.__code__.co_consts").values == [pushed.__code__.co_consts] * 2


def test_the_local_part_of_a_shared_array_is_seen(lab):
    text = "A = upc.shared(2)\nA.local += 1\n{}\nA[1 - me]"
    assert [f.variable for f in lab.run(text.format(""), check=True).findings] == ["A"]
    assert not lab.run(text.format("upc.barrier()"), check=True).findings


def test_foreign_code_makes_the_run_incomplete(lab):
    run = lab.run("import ctypes\nctypes.memset(x.ctypes.data, 0, 8)\nNone", check=True)
    assert (list(run.findings), run.complete) == ([], False)


def test_a_checked_run_keeps_no_array_alive(lab):
    text = """
import weakref
y = shmem.zeros(4)
y.sum(), np.add(y, 1, out=y), y[[1]], compiled(0), list(y)
gone = weakref.ref(y)
del y
gone() is None"""
    assert lab.run(text, check=True).values == [True, True]


@pytest.mark.parametrize("how", [["main.py"], ["-m", "main"]])
def test_a_script_and_the_module_beside_it_are_seen(tmp_path, how):
    (tmp_path / "beside.py").write_text("def look(x):\n    return x.sum()\n")
    start = "import numpy as np, beside\nfrom pgaslab import shmem\n"
    start += "me, x = shmem.my_pe(), shmem.zeros(4)\n"
    (tmp_path / "main.py").write_text(start + PUT + "beside.look(x)\n")
    command = [sys.executable, "-m", "pgaslab", "run", "-n", "2", "--check", *how]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert done.returncode == 1
    assert "x[1]" in done.stderr and "beside.py" in done.stderr


@pytest.mark.parametrize("copy", ["shmem.array(u)", "shmem.array([u, u])", "shmem.full(4, u)"])
def test_an_allocation_reads_its_values_before_its_barrier(labs, copy):
    lines = ["u = shmem.zeros(4)", f"v = {copy}", "shmem.put(u, np.ones(4), 1 - me)"]
    after = labs(2).run("\n".join(lines), check=True)
    assert after.complete and not after.findings
    before = labs(2).run("\n".join([lines[0], lines[2], lines[1]]), check=True)
    assert [finding.kind for finding in before.findings] == ["race"]


def test_calls_are_not_profiled_while_all_code_has_its_source():
    with pgaslab.Lab(1) as lab:
        assert lab.run("import sys\nsys.getprofile() is None", check=True).values == [True]
