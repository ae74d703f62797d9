"""A write to shared elements lands or is refused, and data moves in index order."""

import copy
import pickle

import numpy as np
import pytest

from pgaslab import upc

FIELDS = [("mass", "f8"), ("kind", "u1"), ("place", "f8", 2), ("spin", [("up", "i2")])]
LOST_WRITES = """
P["mass"][1] = 7
P[1]["mass"] = 7
P[1][0] += 7
P[1].mass = 7
P[1:].mass = 7
P[1].fill(7)
P[1].setfield(7, "f8")
P[1]["place"][0] = 7
P[1]["spin"]["up"] = 7
P[1:][0]["mass"] = 7
P[1:]["place"][0, 0] = 7
P.ptr(1)["place"][0] = 7
P.ptr(1)[0]["mass"] = 7
for particle in P: particle["mass"] = 7
for particle in P[1:]: particle["mass"] = 7
M[:, 0][1] = 7
M[::-1][1][1] = 7
M[1:][0] += 7
M[1][1:][0] = 7
M[:].T[0] = 7
M[:].reshape(-1)[0] = 7
M[:].flat[0] = 7
M[:].flat = 7
M[:].real = 7
for row in M[1:]: row[0] = 7
for row in M[1:]: row += 7
for row in M[3:]: row += 7
for column in M[:].T: column += 7
for column in M[:, :1].T: column += 7
A[[1, 2]][0] = 7
A[A == 0][0] = 7
A[...][0] = 7
A.ptr(1)[:3][0] = 7
A[2:].fill(7)
A[2:].sort()
A[2:].partition(1)
A[2:].put(0, 7)
A[2:].setfield(7, "f8")
A[2:].byteswap(inplace=True)
np.add(A[:3], 7, out=A[:3])
np.add(A, 7, A[:])
np.add.at(A[:3], [0], 7)
np.ones((2, 3)).sum(axis=0, out=A[:3])
np.cumsum(np.ones(3), out=A[:3])
np.dot(np.eye(3), np.ones(3), out=A[:3])
np.concatenate([[7.0], [7.0]], out=A[:2])
np.copyto(A[:3], 7)
np.put(A[:3], 0, 7)
np.place(A[:3], [1, 1, 1], 7)
np.putmask(A[:], np.ones(8, bool), 7)
np.place(A, np.ones(8, bool), 7)
np.fill_diagonal(M[:], 7)
np.fill_diagonal(M, 7)
np.put_along_axis(M[:], np.zeros((4, 1), int), 7, 1)
np.ravel(M)[0] = 7
np.transpose(M)[0] = 7
np.split(A, 2)[0][:] = 7
upc.memget(A[:2], M)
"""


@pytest.mark.parametrize("npes", [2])
def test_a_write_that_would_be_lost_is_refused_with_the_cure(me, npes):
    names = {"P": upc.shared(4, FIELDS), "M": upc.shared((4, 4)), "A": upc.shared(8)}
    for write in LOST_WRITES.strip().splitlines():
        try:
            exec(write, {"np": np, "upc": upc, **names})
        except ValueError as error:
            assert "`A[s] = ...`" in str(error) and "`.copy()`" in str(error), write
        else:
            pytest.fail(write)
    rng, A = np.random.default_rng(0), names["A"]
    for write in (rng.shuffle, lambda x: rng.random(out=x), lambda x: np.asarray(x).fill(7)):
        with pytest.raises(ValueError, match=r"read-only|writable"):
            write(A[:])


@pytest.mark.parametrize("npes", [2])
def test_writes_that_name_the_shared_array_land(me, npes):
    P, M, A = upc.shared(2, FIELDS), upc.shared((3, 2)), upc.shared(2)
    if me == 0:
        M[1:] += 1
        M[::-1, 0] *= 3
        M[[0, 2]] -= 1
        M.ptr(0)[:2] += 5
        for row in M:
            row += 1
        assert M[:].tolist() == [[5, 5], [4, 2], [3, 1]]
        assert np.sum(M[:], axis=0, out=A) is A and list(A) == [12, 8]
        quotient, rest = np.divmod(A[:], 5, out=(M[1], M[0]))
        assert list(quotient) + list(rest) == [2, 1, 2, 3]
        record = P[1].copy()
        record["kind"] = 200
        P[1] = record
        P.ptr(1)["place"] += 2
        P[0] = P[1]
        assert P[0]["kind"] * 2 == 400 and P[0]["place"].tolist() == [2, 2]


@pytest.mark.parametrize("npes", [2])
def test_a_snapshot_stays_as_it_was_and_what_is_made_of_it_is_private(me, npes):
    A, P = upc.shared(4, block=0, owner=0), upc.shared(2, FIELDS)
    if me == 0:
        before = A[:]
        A[:] = [4, 3, 2, 1]
        assert not before.any() and repr(A[:2]) == "array([4., 3.])"
        r, square = A[:], A[:].reshape(2, 2)
        r += 1
        square *= 2
        assert list(r) == [5, 4, 3, 2] and list(square.flat) == [8, 6, 4, 2]
        made = [r, square, np.asarray(A), np.array(A[:]), A[:].copy(), A[:] + 1, copy.copy(A)]
        made += [np.unique(A), np.zeros_like(A[:]), pickle.loads(pickle.dumps(A[:], 5))]
        assert {type(array) for array in made} == {np.ndarray}
        for array in [*made, A[:].astype(int), A[:][[0, 1]], A[:].flatten(), copy.copy(A[:])]:
            array[0] = 7
            array.flat = 7
            array[1:] += 1
        assert list(A) == list(A[:].flat) == [4, 3, 2, 1] and (A[:].flat == 3).sum() == 1
        assert type(A[:].sum()) is np.float64 and np.shape(A) == (4,)
        assert type(pickle.loads(pickle.dumps(P[0]))) is np.void
        assert repr(P[0]) == repr(np.zeros(1, FIELDS)[0]) and P[0] == P[:][1]


@pytest.mark.parametrize("npes", [2])
def test_copies_and_files_go_in_index_order(me, npes, tmp_path):
    plain = np.arange(6.0).reshape(3, 2)
    A, mode = upc.shared(12, block=6), upc.RDWR | upc.INDIVIDUAL_FP | upc.CREATE
    there = A.ptr(6 * (1 - me))
    with upc.all_fopen(tmp_path / "orders.bin", mode) as fd:
        for private in (np.zeros((3, 2), order="F"), np.zeros((6, 4))[::-2, ::2]):
            private[...] = plain
            upc.memput(there, private)
            upc.all_fseek(fd, 48 * me)
            upc.all_fwrite_local(fd, private)
            upc.all_fsync(fd)
            assert A.local.tolist() == np.fromfile(fd.name)[:6].tolist() == list(range(6))
            private[...] = -1
            upc.sync(upc.memget_nb(private, there, 24))
            assert private.tolist() == [[0, 1], [2, -1], [-1, -1]]
            upc.all_fseek(fd, 0)
            assert upc.all_fread_local(fd, private) == 48 and (private == plain).all()
            upc.barrier()
        with pytest.raises(ValueError, match="move whole elements"):
            upc.all_fwrite_shared(fd, upc.shared((4, 4), block=(1, 1)), size=1, nmemb=20)
