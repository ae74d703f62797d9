"""A replay names elements as the program does, and shows their values."""

import pytest

from pgaslab import views
from pgaslab.views.charts.replay import CHART

SETUP = """
A, M = upc.shared(12, "i8"), upc.shared((4, 6), block=(2, 6))
x, u = shmem.zeros(8, "i8"), shmem.zeros((5, 4), order="F")
big, B, r = shmem.zeros((3000, 2)), upc.shared(9000), shmem.zeros(3, "i8,f8,S20")
v = shmem.zeros(1, "i2,2f4")
sums, reals = upc.all_atomicdomain_alloc("i8"), upc.all_atomicdomain_alloc("f8")
"""
#: What PE 0 does, and the elements and the values of each of its transfers.
CASES = {
    "A[10] = 7; A[-1] = 3; A[10]": [("A[10]", "7"), ("A[-1]", "3"), ("A[10]", "7")],
    "A[2:9] = range(7)": [("A[2:9:2]", "0, 2, 4, 6"), ("A[3:8:2]", "1, 3, 5")],
    "A[[9, 1, 3]] = [5, 6, 7]": [("A[9], A[1], A[3]", "5, 6, 7")],
    "M[-1] = 1.5; M[:2, 3]": [("M[-1]", "1.5, " * 5 + "1.5"), ("M[0:2, 3]", "0, 0")],
    "shmem.p(u[-1, 3:], 2.5, 1)": [("u[-1, 3]", "2.5")],
    "shmem.put(u[1:-1, 2], np.arange(3.0), 1)": [("u[1:-1, 2]", "0, 1, 2")],
    "shmem.put(x[6:1:-2], [1, 2, 3], 1)": [("x[6:1:-2]", "1, 2, 3")],
    "k = 3; shmem.put(x[k::-1], [1, 2, 3, 4], 1)": [("x[3::-1]", "1, 2, 3, 4")],
    "A[[4, 0, 2]] = [5, 6, 7]": [("A[0:5:2]", "6, 7, 5")],
    "shmem.put(u.T[:2], np.arange(10.0), 1)": [("u[:, 0:2]", "0, 5, 1, 6, 2, 7, ...")],
    "shmem.iput(x, np.arange(3), 1, 3)": [("x[0:7:3]", "0, 1, 2")],
    "shmem.atomic_add(x[5:6], -2, 1); shmem.atomic_fetch_add(x[5:6], 7, 1)": [
        ("x[5]", "-2"),
        ("x[5]", "-2 \N{RIGHTWARDS ARROW} 5"),
    ],
    "A[1] = 5; upc.atomic_relaxed(sums, upc.SUB, A.ptr(1), 7)": [
        ("A[1]", "5"),
        ("A[1]", "5 \N{RIGHTWARDS ARROW} -2"),
    ],
    "A[1] = 5; upc.atomic_strict(sums, upc.MULT, A.ptr(1), 3)": [
        ("A[1]", "5"),
        ("A[1]", "found 5, offered 15"),
    ],
    "upc.atomic_relaxed(reals, upc.SUB, B.ptr(1), 0.5)": [("B[1]", "-0.5")],
    "shmem.get(v, v, 1)": [("v[0]", "(0, [0.0, 0.0])")],
    "shmem.put(big[9:], np.ones((2991, 2)), 1)": [("big[9:3000]", "1, " * 6 + "...")],
    "B[:] = 2": [("B[0:8999:2]", ""), ("B[1:9000:2]", "")],
    "shmem.put(r[1:2], np.array([(1, 2, b'<b>')], r.dtype), 1)": [("r[1]", "(1, 2.0, b'<b>')")],
}


@pytest.fixture(scope="module")
def lab(labs):
    lab = labs(2, clean=True)
    lab.run(SETUP)
    return lab


@pytest.mark.parametrize("code", CASES)
def test_a_transfer_has_the_programs_indices_and_its_values(lab, code):
    data = views.replay(lab.run(f"if me == 0: {code}")).data
    assert list(zip(data["elements"], data["values"], strict=True)) == CASES[code]


def test_each_step_shows_the_values_that_have_been_moved_so_far(lab, drawn):
    run = lab.run("if me == 0: shmem.put(x[1:3], [4, 5], 1); shmem.p(x[2:3], 6, 1); A[0] = 9")
    [layer] = [layer for layer in CHART.layers if layer.name == "values"]
    frames = [views.replay(run, step=step)._panels()[0][1] for step in range(3)]
    shown = [sorted(frame.showing(layer)["text"]) for frame in frames]
    assert shown == [["4", "5"], ["4", "6"], ["4", "6", "9"]]
    assert frames[0].steps[1].caption.endswith(": 6")
    drawn(CHART, run._source().tables())


@pytest.mark.slow
def test_a_compiled_loop_is_not_given_elements_that_it_skipped(lab):
    run = lab.run("""
        @jit(opt=0)
        def some(A):
            for k in (1, 3, 11): A[k] = k
        @jit(opt=0)
        def many(B):
            for k in range(50): B[2 * k * k] = k
        if me == 0: some(A); many(B)""")
    names = views.replay(run).data["elements"].tolist()
    assert names == ["A[1], A[3], A[11]", "50 elements of B, from B[0] on"]
