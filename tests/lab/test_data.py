"""Data between the notebook and the PEs: a round trip gives back what went in."""

import subprocess
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import pgaslab

RECORD = np.dtype([("flag", "?"), ("value", ">f8"), ("name", "U3")], align=True)
DTYPES = ["?", "i1", ">i4", "u8", "f2", "c16", "S3", "m8[s]", RECORD]
TABLE = pd.DataFrame(
    {"a": pd.array([1, None, 3, 4], "Int8"), "b": pd.Categorical(list("xyxz")), "c": list("pqrs")},
    index=pd.date_range("2020", periods=4, tz="UTC", name="day"),
)


def random_array(rng):
    shape = tuple(rng.integers(0 if rng.random() < 0.1 else 1, 12, rng.integers(4)))
    array = rng.integers(100, size=shape).astype(DTYPES[rng.integers(len(DTYPES))])
    return [array, np.asarray(array.T), array[::-1] if shape else array][rng.integers(3)]


def random_index(rng, shape):
    def along(n):
        if n and rng.random() < 0.4:
            return int(rng.integers(-n, n)) if rng.random() < 0.7 else rng.permutation(n)[:1]
        return slice(rng.integers(-12, 12), None, rng.choice([1, 2, 5, -1, -3]))

    return tuple(map(along, shape[: rng.integers(len(shape) + 1)]))


@pytest.mark.parametrize("seed", [0, *(pytest.param(k, marks=pytest.mark.slow) for k in (1, 2, 3))])
def test_a_shared_array_is_numpys_in_every_layout(labs, seed):
    lab, rng = labs(3 if seed < 2 else 4), np.random.default_rng(seed)
    for _ in range(12 if seed else 3):
        array = random_array(rng)
        tiles = tuple([1, 2, 3, "*"][k] for k in rng.integers(4, size=array.ndim))
        block = ["*", 0, 1, 4, tiles or 2, tiles or 3][rng.integers(6)]
        lab.share({"A": array}, block)
        seen = lab.run("np.asarray(A), A.name").values[-1]
        assert np.array_equal(seen[0], array) and seen[1] == "A"
        assert lab.get("A").dtype == array.dtype
        expected = array.copy()
        for k in range(8):
            index = random_index(rng, array.shape)
            if k < 2:
                expected[index] = value = rng.integers(9, size=expected[index].shape).astype(
                    array.dtype
                )
                lab.put("A", value, index=index, origin=k)
            got = lab.get("A", index=index)
            assert np.array_equal(got, expected[index]) and type(got) is type(expected[index])
        assert np.array_equal(lab.gather("A"), expected)


def test_a_shared_array_is_its_data_wherever_it_is_pulled(lab):
    lab.run("A = upc.shared((2, 5), 'i8', 0, owner=2)\nif me == 0: A[:] = range(5)\nd = [A, A[1]]")
    whole = [[0, 1, 2, 3, 4]] * 2
    assert [each.tolist() for each in (lab.get("A"), *lab.pull("A"))] == [whole] * 4
    assert [each.tolist() for each in lab.pull("d")[1]] == [whole, whole[1]]
    assert lab.atomic("fetch_add", "A", 10, index=(1, -2)) == 3
    assert lab.last_run.traffic[0].tolist() == [0, 0, 8]
    assert lab.get("A", index=np.s_[:, 3]).tolist() == [3, 13]
    assert lab.get("A", index=([1], [3])).tolist() == [13]
    with pytest.raises(IndexError, match=r"A has shape \(2, 5\)"):
        lab.get("A", index=2)


@pytest.mark.slow
def test_a_busy_labs_shared_array_can_be_read_and_written(lab):
    lab.share({"A": np.arange(60).reshape(6, 10), "go": 0}, block=7)
    later = lab.submit("import time\nwhile not go.value: time.sleep(0.01)\nA[:].sum()")
    lab.put("A", [1, 2], index=np.s_[5:2:-2, 9])
    assert lab.get("A", index=np.s_[3:, -1]).tolist() == [2, 49, 1]
    lab.put("A", [7, 10, 0], index=([0, 0, 1], [0, 0, 0]))
    assert lab.get("A", index=([1, 0, -1], [0, 0, 8])).tolist() == [0, 10, 58]
    assert lab.get("A", index=np.arange(60).reshape(6, 10) % 29 == 2).tolist() == [2, 31]
    lab.put("go", 1)
    assert later.result(60).values == [sum(range(60)) - 39 - 59 + 3] * 3


@pytest.mark.slow
def test_a_refused_share_changes_no_name(lab):
    lab.share({"A": [1, 2]})
    for value, how, words in [
        ([{}], {}, "cannot share B: dtype object"),
        (np.ma.array([1]), {}, "mask would be lost"),
        ([1], {"grid": (2,)}, "there are 3 threads"),
        (np.broadcast_to(0, 2**50), {}, "cannot allocate"),
    ]:
        with pytest.raises((TypeError, ValueError, pgaslab.PEError), match=words):
            lab.share({"A": [3], "B": value}, **how)
    with pytest.raises(ValueError, match="afresh"):
        lab.share({"me": [1]})
    assert lab.get("A").tolist() == [1, 2]


def test_pieces_are_even_and_in_order(lab):
    lab.scatter(x=np.broadcast_to(np.arange(7), 7), few=["a"])
    assert lab.run("x += 1\nx.tolist(), few").values == [
        ([1, 2, 3], ["a"]), ([4, 5], []), ([6, 7], []),
    ]  # fmt: skip
    lab.run("y = np.array([k for k in x if k > 3])")
    assert (lab.gather("y").tolist(), lab.gather("y").dtype) == ([4, 5, 6, 7], int)


@pytest.mark.slow
def test_scattered_data_comes_back_as_it_was(lab):
    @dataclass
    class Point:
        x: int

    def back(data):
        lab.scatter(x=data)
        got = lab.gather("x")
        assert type(got) is type(data)
        return got

    for data in [
        [], [Point(1), None, [2], "three"], (1, 2), range(3, 20, 4), range(9, 0, -2), "añb",
        b"bytes", {3: 1, "a": [2]}, Counter("banana"), defaultdict(list, a=[1]),
    ]:  # fmt: skip
        assert back(data) == data
    rng = np.random.default_rng(0)
    arrays = [array for array in (random_array(rng) for _ in range(20)) if array.ndim]
    for array in [*arrays, np.array([{}, 1]), np.rec.array([(1, 2.0)] * 4)]:
        got = back(array)
        assert np.array_equal(got, array) and got.dtype == array.dtype
    assert back(np.ma.masked_equal([1, 9, 3, 4], 9)).tolist() == [1, None, 3, 4]
    for table in (TABLE, TABLE[:1], TABLE[:0], TABLE.reset_index(), TABLE.set_index(["b", "c"])):
        pd.testing.assert_frame_equal(back(table), table)
        pd.testing.assert_series_equal(back(table["a"]), table["a"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("piece", "words"),
    [
        ("me", "of type int on PEs 0-2"),
        ("[1] if me else None", "NoneType on PE 0"),
        ("[1] if me else np.ones(1)", "ndarray on PE 0, and of type list on PEs 1"),
        ("np.ones((1, me))", r"shape \(n, 2\) on PE 2"),
        ("np.array([1 if me else 'a'])", "an array of str"),
        ("{me % 2: 1}", "PEs 0, 2 each have the key 0"),
    ],
)
def test_pieces_that_do_not_fit_are_refused(lab, piece, words):
    lab.run(f"y = {piece}")
    with pytest.raises(TypeError, match=f"{words}.*--pull y"):
        lab.gather("y")


def test_what_has_no_first_axis_is_not_scattered(labs):
    for data in (3, np.array(1.0), {1, 2}, iter([1])):
        with pytest.raises(TypeError, match=r"cannot scatter x.*--push x"):
            labs(3).scatter(x=data)


@pytest.mark.slow
def test_mpi4py_in_a_local_job_is_said_to_have_one_rank(tmp_path):
    with pgaslab.Lab(2) as lab:
        quiet = (
            "import importlib.util\nimportlib.util.find_spec('mpi4py')\ndef f(): import mpi4py.MPI"
        )
        cells = [quiet, "f()", "from mpi4py import MPI\nimport mpi4py", "MPI.COMM_WORLD.size"]
        runs = [lab.run(cell) for cell in cells]
    assert [run.stderr[1].count("a world of one rank") for run in runs] == [0, 1, 1, 0]
    assert runs[-1].values == [1, 1]
    (script := tmp_path / "program.py").write_text("from mpi4py import MPI")
    for n in (1, 2):
        command = [sys.executable, "-m", "pgaslab", "run", "-n", str(n), script]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        assert ("a world of one rank" in done.stderr) == (n > 1)
