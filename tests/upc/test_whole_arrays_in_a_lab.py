"""Whole-array operations as the notebook sees them: errors, memory, records and the checker."""

import re
from pathlib import Path

import numpy as np
import pytest

from pgaslab import DeadlockError, MismatchError, PEError, views
from pgaslab.models import network

EVERY_KIND = """
A, B = upc.shared((9, 7), block=("*", 2)), upc.shared((9, 7), block=5)
A[me], B[8 - me] = me + 1, 2
C = np.where(A > 0, A + B, B[0])
first = C[8 - me, 0]
C -= C[0]
C.local += 1
total = C.sum() + C.argmax(axis=0).std() + C.cumsum(axis=1)[8, 6] + np.sort(C, axis=None)[me]
B[me, 0] = (A @ B.T)[me, me] + (A @ np.ones(7))[me] + A.redistribute(("*", "*")).with_halo().sum()
T = A.T
total += T[0, me] + np.add.reduceat(T, [0, 3])[1, me] + np.subtract.reduce(T, initial=1)[me]
C[:] = A + B
C[C < 0] = 0
C[C > 1] *= 2
middle = np.median(C)
C[8] += A.sum(axis=0)
C[:].sum() > 0
"""


@pytest.fixture
def lab(labs):
    return labs(3, clean=True)


@pytest.mark.slow
@pytest.mark.parametrize("line", ["A += 1", "A.sum()", "B[:] = A", "np.zeros_like(A)", "A @ A"])
@pytest.mark.parametrize(
    ("after", "error"), [("", DeadlockError), ("upc.barrier()", MismatchError)]
)
def test_a_lone_thread_is_told_to_use_an_index(lab, line, after, error):
    with pytest.raises(error, match=r"(?s)whole shared array.*line 3.*`A\[:\] \+= 1`"):
        lab.run(f"A, B = upc.shared(6), upc.shared(6)\nif me == 1:\n    {line}\n{after}")
    assert lab.run("float((A + 1).sum())").values == [6] * 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    ["A *= me + 1", "A += np.arange(6) == me", "A += M[me]", "M[me] = A", "M.sum(axis=me % 2)"],
)
def test_operands_that_differ_between_threads_are_a_mismatch(lab, line):
    with pytest.raises(MismatchError, match=r"(?s)line 3.*private operand.*A\.local"):
        lab.run(f"A, M = upc.shared(6), upc.shared((3, 6))\nA += 1\n{line}")
    assert lab.run("float(A.sum() + M.sum())").values == [6] * 3


def test_an_error_on_one_owner_is_reported_at_the_users_line(lab):
    with pytest.raises(PEError, match=r"(?s)line 3.*FloatingPointError") as caught:
        lab.run("A = upc.shared(1)\nwith np.errstate(all='raise'):\n    1 / A")
    assert "_whole" not in str(caught.value) and "mixins" not in str(caught.value)


@pytest.mark.slow
def test_the_checker_needs_no_barrier_around_them(lab):
    run = lab.run(EVERY_KIND, check=True)
    assert run.values == [True] * 3 and not run.findings and not run.unseen


@pytest.mark.slow
def test_the_checker_sees_an_operation_meet_an_unfinished_copy(lab):
    source = "A = upc.shared(3)\nh = upc.memset_nb(A.ptr((me + 1) % 3), 0, 8)\nA += 1\nupc.sync(h)"
    (finding,) = lab.run(source, check=True).findings
    assert {2, 3} <= set(finding.lines)


def test_only_unlike_layouts_move_data(lab):
    lab.run("A, B, D = upc.shared(600, block='*'), upc.shared(600, block='*'), upc.shared(600)")
    run = lab.run("C = A + B")
    assert not run.collective_traffic.any() and not run.traffic.any()
    assert lab.heap().set_index("name").loc["C", "shape"] == (600,)
    run = lab.run("C[A < B] = 0")
    assert not run.collective_traffic.any() and not run.traffic.any()
    expected = np.zeros((3, 3), int)
    np.add.at(expected, (np.arange(600) % 3, np.arange(600) // 200), 8)
    assert np.array_equal(lab.run("C = A + D").collective_traffic, expected)


@pytest.mark.slow
@pytest.mark.parametrize("block", ["1", "7", "'*'", "(9, 9)"])
def test_a_reduction_moves_only_partial_results(lab, block):
    lab.run(f"M = upc.shared((400, 500), block={block})")
    for line in ("M.sum(axis=0)", "M.max(axis=1)", "M.std()", "M @ np.ones(500)"):
        assert 0 < lab.run(line).collective_traffic.sum() < 400 * 500 * 8 / 20, line


@pytest.mark.slow
def test_the_affinity_map_marks_who_computed_each_element(lab):
    lab.run("A, B = upc.shared(7, block=3), upc.shared(7)\nC = A + 1")
    run = lab.run("for k in range(3): C = A + B")
    assert lab.get("C").tolist() == [0] * 7
    for name, column in (("C", "written_by"), ("A", "read_by"), ("B", "read_by")):
        marks = views.affinity(run, name).data.sort_values("index")[column]
        assert list(map(list, marks)) == [[k // 3] for k in range(7)], name


@pytest.mark.slow
def test_the_profile_has_them_at_the_users_line(lab):
    profile = lab.run("A = upc.shared(30)\nA += 1\nfor k in range(5): A.max()").profile()
    calls = profile.query("pe == 1 and op.str.startswith('array_')")
    assert set(calls[["line", "op", "variable", "count"]].itertuples(index=False, name=None)) == {
        (2, "array_elementwise", "A", 1),
        (2, "array_step", "A", 1),
        (3, "array_reduce", "A", 5),
        (3, "array_step", "A", 5),
    }


@pytest.mark.parametrize(
    ("size", "count"), [(30, 50), pytest.param(1 << 18, 20, marks=pytest.mark.slow)]
)
def test_a_loop_reuses_its_results(lab, size, count):
    lab.run(f"A, B = upc.shared({size}), upc.shared({size})\nB += 1")
    before = len(lab.heap())
    loop = "for k in range(%d):\n    C = A + B * k\n    places.add(upc.addrfield(C.copy()))"
    run = lab.run(f"places = set()\n{loop % count}\nlen(places), float(C.mean())")
    assert all(places <= 4 and mean == count - 1 for places, mean in run.values)
    assert len(lab.heap()) == before + 1
    assert size > 30 or len(run._trace.allocations) <= before + 4


@pytest.mark.slow
def test_no_thread_holds_a_whole_array(labs):
    def peaks():
        import tracemalloc

        from pgaslab import upc

        A, B, found = upc.shared((1500, 1500), block="*"), upc.shared((1500, 1500), block=3), {}
        C = upc.shared((2, 1500, 750), block="*")
        lines = ["A + B", "B.T", "B.var(0)", "A @ B", "np.sort(B, None)", "B.cumsum(0)"]
        lines += ["np.add.reduceat(B, [0, 700])", "np.subtract.reduce(B, initial=1)"]
        for line in (*lines, "np.dot(np.ones((2, 1500)), C)"):
            tracemalloc.start()
            eval(line, {"A": A, "B": B, "C": C, "np": np})
            found[line] = tracemalloc.get_traced_memory()[1] / A.nbytes
            tracemalloc.stop()
        return found

    for found in labs(4).run(peaks).values:
        assert max(found.values()) < 0.6, found


@pytest.mark.slow
def test_the_advice_flags_a_large_private_copy(lab):
    source = "A, a = upc.shared(1 << 18), upc.shared(9)\nnp.median(a), A.sum(), A[:]\nnp.median(A)"
    for traced in (True, False):
        (advice,) = (
            each for each in lab.run(source, trace=traced).advice() if each.kind == "private-copy"
        )
        assert (advice.lines, advice.variable, advice.pes) == ([3], "A", [0, 1, 2])
        assert "2 MiB" in advice.message and advice.seconds > 0


@pytest.mark.slow
def test_a_run_of_them_can_be_exported_and_replayed(lab, tmp_path):
    run = lab.run(EVERY_KIND)
    run.export(tmp_path / "run.otf2")
    assert (tmp_path / "run.otf2").exists()
    fast, slow = (
        network("complete").replay(run, latency=latency).seconds for latency in (1e-6, 1e-1)
    )
    assert slow > fast + 4


def test_the_manuals_examples_run(lab):
    page = (Path(__file__).parents[2] / "docs" / "arrays.md").read_text()
    lab.run("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)))


@pytest.mark.slow
def test_an_array_that_is_reshaped_under_its_own_name_can_be_written(lab):
    others = set(lab.heap()["name"]) - {"A"}
    lab.run("A = upc.shared(6)\nA")
    source = "A = A.reshape(2, 3)\nA += 1\nA = A.T\nA[me, 0] = 2\nA.local *= 1\nfloat(A.sum())"
    assert lab.run(source).values == [9] * 3
    lab.run("A = A.T")
    assert [name for name in lab.heap()["name"] if name not in others] == ["A"]


@pytest.mark.slow
def test_the_notebook_gets_no_transpose_that_is_out_of_date(lab):
    lab.run("A = upc.shared((2, 3))\nA[0, me] = me\nT = A.T")
    assert lab.get("T").tolist() == [[0, 0], [1, 0], [2, 0]]
    lab.put("A", 5, index=(1, 1))
    for fetch in (lab.get, lab.pull, lab.gather, lambda name: lab.get(name, 0)):
        with pytest.raises(ValueError, match=r"T is a copy and no view.*has changed"):
            fetch("T")
    lab.run("T = A.T")
    assert lab.get("T")[1, 1] == 5


@pytest.mark.slow
def test_compiled_code_may_read_a_transpose_and_not_write_it(lab):
    lab.run("A = upc.shared((3, 3))\nA += 1\nT = A.T")
    define = "@jit\ndef f(T, B):\n    B[me, 0] = T[0, me] + T.local[0]\n"
    assert lab.run(define + "B = A.copy()\nf(T, B)\nfloat(B.sum())").values == [12] * 3
    with pytest.raises(PEError, match=r"(?s)line 3.*B is a copy and no view"):
        lab.run("f(A, T)")
    with pytest.raises(PEError, match="read-only"):
        lab.run("@jit\ndef g(T):\n    T.local[0] = 5\ng(T)")
    with pytest.raises(PEError, match=r"T is a copy and no view.*has changed"):
        lab.run("f(B, A)\nupc.barrier()\nf(T, B)")


@pytest.mark.slow
def test_a_thread_that_holds_a_lock_is_told_to_use_an_index(lab):
    with pytest.raises(DeadlockError, match=r"write A\[:\] for A"):
        lab.run("A, lock = upc.shared(6), upc.all_lock_alloc()\nwith lock:\n    A += 1")


@pytest.mark.slow
def test_racing_updates_are_told_of_the_collective_ones(lab):
    run = lab.run("H = upc.shared(6, 'i8')\nH[[0, 4]] += 1", check=True)
    assert any("`np.add.at(H, index, values)`" in finding.cure for finding in run.findings)
