"""`allreduce`, `bcast` and `allgather`, held to NumPy and to Python's own operators."""

import math
import threading
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

import pgaslab
from pgaslab import shmem, upc

UFUNCS = {
    "sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
}  # fmt: skip


def test_arrays_reduce_as_in_numpy(me, npes, noise):
    rng = np.random.default_rng(npes)
    shapes = [(), (0,), (3,), (2, 0, 2), (30, 40), (2049,), (70, 50), (300_001,)]
    for seed, shape in enumerate(shapes * 3):
        dtype = np.dtype(rng.choice(["?", "u1", "i2", ">i4", "u8", "f4", ">f8", "c16"]))
        op = str(rng.choice(list(UFUNCS)[: 7 if dtype.kind in "biu" else 4]))
        parts = [noise(dtype, math.prod(shape), seed, pe).reshape(shape) for pe in range(npes)]
        got = shmem.allreduce(np.array(parts[me], order="CF"[me % 2]), op)
        expected = UFUNCS[op].reduce(np.stack(parts))
        assert (got.shape, got.dtype.name) == (shape, expected.dtype.name), (op, dtype)
        assert np.allclose(got, expected) if dtype.kind in "fc" else np.array_equal(got, expected)


def test_numbers_and_objects_reduce_by_their_own_operators(me, npes):
    pes = range(npes)
    assert shmem.allreduce(2**70 + me) == sum(2**70 + pe for pe in pes)
    assert shmem.allreduce(0.5 if me else 0) == 0.5 * (npes - 1)
    assert shmem.allreduce(np.True_) == shmem.allreduce(True) == npes
    assert shmem.allreduce(np.uint8(200), shmem.OP_SUM) == 200 * npes
    assert shmem.allreduce(Fraction(1, me + 2), "prod") == Fraction(1, math.factorial(npes + 1))
    assert shmem.allreduce(Counter({"a": 1, me: 2})) == {"a": npes, **dict.fromkeys(pes, 2)}
    assert shmem.allreduce([me]) == list(pes)
    assert shmem.allreduce({me}, "or") == set(pes)
    assert shmem.allreduce((me % 2, -me), "max") == max((pe % 2, -pe) for pe in pes)
    assert shmem.allreduce(str(me), lambda a, b: b + a) == "".join(map(str, reversed(pes)))
    for odd in pes:
        assert math.isnan(shmem.allreduce(math.nan if me == odd else 1.0, "min"))
    # One PE's large array differs in its dtype, and then in its class.
    assert (shmem.allreduce(np.ones(5000, "?" if me else "f4")) == npes).all()
    ones = np.ones(5000) if me else np.ma.array(np.ones(5000), mask=np.arange(5000) == 7)
    assert shmem.allreduce(ones).sum() == 4999 * npes


@pytest.mark.slow
@pytest.mark.shared_memory
@pytest.mark.parametrize("npes", [3])
def test_a_label_that_a_pe_lacks_adds_nothing(me):
    import pandas as pd

    counts = pd.Series(list(["aab", "", "cb"][me]), dtype=str).value_counts()
    total = shmem.allreduce(counts)
    assert (total.to_dict(), total.dtype) == ({"a": 2, "b": 2, "c": 1}, np.int64)
    table = shmem.allreduce(pd.DataFrame({me % 2: [1, np.nan]}))
    assert table.iloc[0].to_dict() == {0: 2, 1: 1} and table.iloc[1].isna().all()
    with pytest.raises(ValueError, match="different labels"):
        shmem.allreduce(counts, "max")


def test_objects_of_any_size_arrive_as_private_copies(me, npes, noise):
    def make(pe):
        large = noise("f8", 300_000 * (pe % 3), pe).reshape(-1, 100)
        return {"pe": pe, "text": "é" * 3000 * pe, "arrays": [large.T, large[::2], large[:1]]}

    def assert_is(got, pe):
        expected = make(pe)
        assert all(map(np.array_equal, got.pop("arrays"), expected.pop("arrays")))
        assert got == expected

    for pe, got in zip(range(npes), shmem.allgather(make(me)), strict=True):
        assert_is(got, pe)
    root = min(2, npes - 1)
    assert_is(shmem.bcast(make(me) if me == root else threading.Lock(), root), root)
    assert (shmem.bcast(None), shmem.allgather(me)) == (None, list(range(npes)))
    x, A = shmem.full(10_000, me), upc.shared(5, "i8")
    for copy in (shmem.bcast(x), shmem.allgather(x)[me], shmem.allreduce(x)):
        copy[:] = -1
    assert (x == me).all()
    assert shmem.bcast([A])[0].tolist() == shmem.allreduce(A[:]).tolist() == [0] * 5


@pytest.mark.parametrize("npes", [3, 5])
def test_a_teams_members_alone_call(me, npes):
    with shmem.TEAM_WORLD.split_strided(npes - 1, -2) as team:
        if team:
            members = list(range(npes - 1, -1, -2))
            assert shmem.allgather(me, team) == members
            assert (shmem.allreduce(np.full(200_000, me), team=team) == sum(members)).all()
            assert shmem.bcast(bytes([me]) * 9000, 1, team) == bytes([members[1]]) * 9000


@pytest.mark.shared_memory
def test_what_cannot_be_done_is_refused_on_every_pe(me, npes):
    for call in (shmem.allgather, shmem.allreduce, shmem.bcast):
        with pytest.raises(TypeError, match="PE 0's list cannot be pickled"):
            call([me or threading.Lock()])
    with pytest.raises(ValueError, match=f"root is {npes}, which is out of range"):
        shmem.bcast(1, npes)
    with pytest.raises(ValueError, match="op must be one of sum"):
        shmem.allreduce(1, "mean")
    for value in (None, np.ones(5000)) if npes > 1 else ():
        with pytest.raises(TypeError, match=r"'xor' is not defined for (NoneType|float64)"):
            shmem.allreduce(value, "xor")
    assert shmem.allreduce(1) == npes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "kind", "words"),
    [
        ("shmem.bcast(1, root=min(me, 1))", pgaslab.MismatchError, r"bcast\(root=1\)"),
        ("shmem.allreduce(1, 'max' if me else 'min')", pgaslab.MismatchError, 'op="min"'),
        ("shmem.allreduce(np.ones(me))", pgaslab.MismatchError, "an array of 2,"),
        ("shmem.allreduce(np.ones((2, 3) if me else (3, 2)))", pgaslab.MismatchError, "shape 2"),
        ("shmem.bcast(1) if me else shmem.allgather(1)", pgaslab.MismatchError, "allgather"),
        ("if me: shmem.allreduce(1)", pgaslab.DeadlockError, "must call allreduce.*inside `if me"),
    ],
)
def test_pes_that_disagree_are_told_how(labs, code, kind, words):
    with pytest.raises(kind, match=words):
        labs(3).run(code, timeout=60)
    assert labs(3).run("shmem.allreduce(me)").values == [3] * 3


@pytest.mark.slow
def test_a_value_may_be_larger_than_a_full_heap():
    with pgaslab.Lab(2, heap="1M") as lab:
        code = "x = shmem.zeros(1 << 17)\nshmem.allreduce(shmem.bcast(np.ones(1 << 20))).sum()"
        assert lab.run(code).values == [2 << 20] * 2


def test_the_payload_is_traffic_of_its_line(labs):
    run = labs(3).run(
        "team = shmem.TEAM_WORLD.split_strided(1)\n"
        "shmem.bcast(np.ones(100_000), 2)\n"
        "shmem.allgather(np.ones(me))\n"
        "if team: shmem.allreduce(np.ones(5000, 'f4'), team=team)"
    )
    expected = np.array([[0, 0, 0], [8, 20_008, 20_008], [800_016, 820_016, 820_016]])
    assert (run.collective_traffic == expected).all() and not run.traffic.any()
    calls = run.events.query("pe == 1 and op in ('bcast', 'allgather', 'allreduce')")
    assert calls[["line", "bytes"]].values.tolist() == [[2, 800_000], [3, 24], [4, 20_000]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "races"),
    [
        ("if me == 0: shmem.put(x, [1], 1)\nshmem.allreduce(x)", 1),
        ("if me == 0: shmem.put(x, [1], 1)\nshmem.allgather({'x': [x]})", 1),
        ("if me == 0: shmem.put(x, [1], 1)\nshmem.bcast(x, root=1)", 1),
        ("if me == 0: shmem.put(x, [1], 1)\nshmem.bcast(x)", 0),
        ("if me == 0: shmem.put(x, [1], 1)\nshmem.allreduce(1)\nx[0]", 1),
        ("if me == 0: shmem.put(x, [1], 1); shmem.quiet()\nshmem.allreduce(1)\nx[0]", 0),
        ("if me == 0: shmem.put(x, [1], 1); shmem.quiet()\nshmem.bcast(1, 2)\nx[0]", 1),
        ("shmem.allreduce(x, lambda a, b: a + b)\nif me == 0: shmem.put(x, [1], 1)", 0),
    ],
)
def test_the_checker_sees_what_is_read_and_what_is_ordered(labs, code, races):
    labs(3).run("x = shmem.zeros(1, 'i8')")
    run = labs(3).run(code, check=True)
    assert (len(run.findings), run.complete) == (races, True)
