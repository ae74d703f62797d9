"""Shared arrays read and write as NumPy's do, wherever the elements live."""

import itertools
import math

import numpy as np
import pytest

from pgaslab import shmem, upc

DTYPES = ["f8", "i4", "u1", "i2", "c16", "?", "S3", ">i8"]


def random_array(rng, dtype="i8"):
    """Allocate an array of a random layout. Also give its owners, dealt out one by one."""
    axes, threads = int(rng.integers(1, 4)), upc.THREADS
    shape = tuple(rng.integers(rng.random() > 0.05, (400, 40, 8)[axes - 1], axes).tolist())
    size = math.prod(shape)

    def dealt(extent, block, places):
        turns = (place for place in itertools.cycle(range(places)) for _ in range(block))
        return np.array(list(itertools.islice(turns, extent)), int)

    kind = rng.choice(["cyclic", "blocked", "block", "block", "indefinite", "tiles", "tiles"])
    if kind == "tiles":
        block, grid = rng.integers(1, 7, axes).tolist(), [1] * axes
        for factor in {4: (2, 2), 6: (2, 3)}.get(threads, (threads,)):
            grid[rng.integers(axes)] *= factor
        owners = np.zeros((), int)
        for places, along in zip(grid, map(dealt, shape, block, grid), strict=True):
            owners = np.add.outer(owners * places, along)
        return upc.shared(shape, dtype, block, grid=grid), owners
    if kind == "indefinite":
        owner = int(rng.integers(threads))
        return upc.shared(shape, dtype, 0, owner=owner), np.full(shape, owner)
    block = {"cyclic": 1, "blocked": "*"}.get(kind) or int(rng.integers(2, 40))
    length = -(-size // threads) if block == "*" else block
    return upc.shared(shape, dtype, block), dealt(size, length, threads).reshape(shape)


def random_index(rng, shape):
    def part(extent):
        kind = rng.choice(["int", "all", "slice", "slice", "array", "mask"] if extent else ["all"])
        if kind == "int":
            return int(rng.integers(-extent, extent))
        if kind == "slice":
            start, stop = (rng.choice([None, *rng.integers(-extent, extent + 3, 1)]) for _ in "ab")
            return slice(start, stop, rng.choice([None, -1, 2, 3, -4, 7]))
        if kind == "array":
            return rng.integers(-extent, extent, 5)
        return rng.random(extent) < 0.5 if kind == "mask" else slice(None)

    if rng.random() < 0.05:
        return rng.random(shape) < 0.5
    parts = [part(extent) for extent in shape[: rng.integers(1, len(shape) + 1)]]
    if rng.random() < 0.2:
        parts.insert(rng.integers(len(parts) + 1), None)
    if rng.random() < 0.2:
        parts.append(...)
    try:
        np.empty(shape)[tuple(parts)]
    except IndexError:
        return ...
    return parts[0] if len(parts) == 1 else tuple(parts)


@pytest.mark.sampled
@pytest.mark.parametrize("npes", [1, 2, 3, 4, 5])
def test_every_read_and_write_equals_numpys(me, npes):
    rng = np.random.default_rng(npes)
    for trial in range(16):
        A, owners = random_array(rng, DTYPES[trial % len(DTYPES)])
        plain = np.zeros(A.shape, A.dtype)
        for turn in range(8):
            index = random_index(rng, A.shape)
            shape = np.shape(plain[index])
            value = rng.integers(0, 100, shape[rng.integers(len(shape) + 1) :]).astype(A.dtype)
            plain[index] = value
            if me == turn % npes:
                A[index] = value
                np.testing.assert_array_equal(np.asarray(A), plain, f"{A!r} {index}", strict=True)
            upc.barrier()
            index = random_index(rng, A.shape)
            found = A[index]
            found = np.asarray(found, A.dtype if type(found) is int else None)
            np.testing.assert_array_equal(found, plain[index], f"{A!r} {index}", strict=True)
            np.testing.assert_array_equal(A.owner(index), owners[index], strict=True)
            np.testing.assert_array_equal(A.local.ravel(), plain[owners == me])
            upc.barrier()


@pytest.mark.sampled
@pytest.mark.parametrize("npes", [1, 3, 4])
def test_sub_arrays_are_shared_and_have_their_own_local_part(me, npes):
    rng = np.random.default_rng(npes)
    for _ in range(12):
        A, owners = random_array(rng)
        plain = np.arange(A.size).reshape(A.shape)
        A.local[...] = plain[owners == me].reshape(A.local.shape)
        upc.barrier()
        for row in range(min(len(A), 6)) if A.ndim > 1 and A.size else ():
            assert isinstance(A[row], upc.SharedArray)
            np.testing.assert_array_equal(A[row][::-2], plain[row][::-2])
            np.testing.assert_array_equal(A[row].local.ravel(), plain[row][owners[row] == me])
        upc.barrier()


@pytest.mark.parametrize("npes", [1, 3, 4])
def test_forall_follows_any_layout(me, npes):
    rng = np.random.default_rng(npes)
    for _ in range(24):
        A, owners = random_array(rng)
        if not A.size:
            continue
        for naive in (False, True):
            box = tuple(range(-n, n)[:: int(rng.choice([1, -1, 2, -3, 11]))] for n in A.shape)
            mine = [point for point in itertools.product(*box) if owners[point] == me]
            assert list(upc.forall(box, A, naive=naive)) == mine, (A, box)
            rows = [i for i in box[0] if owners[i].flat[0] == me]
            assert list(upc.forall(box[0], A, naive=naive)) == rows, (A, box)
            if A.ndim == 2:
                columns = [j for j in box[1] if owners[-1, j] == me]
                assert list(upc.forall(box[1], A[-1], naive=naive)) == columns, (A, box)


def test_long_slices_cross_many_blocks(me, npes):
    for block, dtype in itertools.product([1, 2, 7, 100, "*"], ["f8", "u1"]):
        A, plain = upc.shared(20_001, dtype, block), np.arange(20_001).astype(dtype)
        if me == npes - 1:
            A[:] = plain
            A[5::6] = 1
        plain[5::6] = 1
        upc.barrier()
        for index in np.s_[:, 3:-2, 1::3, ::-10, ::997]:
            np.testing.assert_array_equal(A[index], plain[index])


def test_chained_indices_write(me, npes):
    M = upc.shared((npes, 4), "i8", block=3)
    M[(me + 1) % npes][2] = me + 1
    M[(me + 1) % npes][3] += 10
    upc.barrier()
    assert M[me][:].tolist() == [0, 0, (me - 1) % npes + 1, 10]
    assert type(M[0, 0]) is np.int64 and M[np.int32(me), np.uint8(3)] == 10


@pytest.mark.parametrize("npes", [4])
def test_a_checkerboards_local_part_is_owned_rows_by_owned_columns(me, npes):
    M, plain = upc.shared((5, 7), "i8", block=(2, 2), grid=(2, 2)), np.arange(35).reshape(5, 7)
    if me == 0:
        M[...] = plain
    upc.barrier()
    rows, columns = [[0, 1, 4], [2, 3]][me // 2], [[0, 1, 4, 5], [2, 3, 6]][me % 2]
    np.testing.assert_array_equal(M.local, plain[np.ix_(rows, columns)], strict=True)
    assert M.local.flags.c_contiguous
    assert upc.shared((8, 8), block=("*", "*")).layout == upc.shared((8, 8), block=(4, 4)).layout
    assert upc.shared((8, 8), block=(0, 1)).grid == (1, 4)


def test_a_shared_scalar_lives_on_thread_0(me, npes):
    s = upc.shared((), "i8")
    if me == npes - 1:
        s.value = 6
        s += 1
    upc.barrier()
    assert (s[()], s.value, int(s), s + 1, s.owner(), s.local.size) == (7, 7, 7, 8, 0, me == 0)


def test_arithmetic_through_an_index_is_one_sided(me, npes):
    A = upc.shared(3 * npes, "i8", block=2)
    A.local += 1
    upc.barrier()
    if me == 0:
        A[::2] += 1
        A[:] *= 3
        A[A[:] > 3] = -1
    upc.barrier()
    assert (A + 0).tolist() == [3 if k % 2 else -1 for k in range(3 * npes)] == list(A)


def test_a_value_may_be_the_arrays_own_memory(me, npes):
    A = upc.shared(40, "i8", block=0, owner=npes - 1)
    if me == npes - 1:
        A.local[:] = range(40)
        A[2::2] = A.local[:19]
        assert A[2::2].tolist() == list(range(19))


def test_records_are_read_whole_and_never_written_in_vain(me, npes):
    A = upc.shared(npes, [("key", "i4"), ("weight", "f8")])
    A[me] = (me, 0.5)
    upc.barrier()
    assert A[npes - 1].item() == (npes - 1, 0.5) and A["key"].tolist() == list(range(npes))
    with pytest.raises(ValueError, match="read-only"):
        A[0]["key"] = 1


@pytest.mark.parametrize("npes", [3])
def test_an_index_out_of_range_is_an_index_error_that_names_the_array(me, npes):
    A, M = upc.shared(10), upc.shared((3, 4), block=(1, 2))
    for index in (10, -11, [1, 10], (0, 0), 1.5, np.ones(9, bool), "x"):
        with pytest.raises(IndexError, match="A"):
            A[index]
        with pytest.raises(IndexError, match="A"):
            A[index] = 1
    for index in ((3, 0), (0, -5), (slice(None), 4), 2**70):
        with pytest.raises(IndexError):
            M[index]
    with pytest.raises(IndexError, match=r"index 4 is out of bounds for axis 0 of M\[1\]"):
        M[1][4]


@pytest.mark.parametrize("npes", [3])
def test_a_bad_value_writes_nothing(me, npes):
    A = upc.shared(6, "u1")
    for index, value in [
        (0, 256),
        (0, "x"),
        (0, [1, 2]),
        (slice(None), [1, 2]),
        (..., [1] * 5 + [-1]),
    ]:
        with pytest.raises((ValueError, OverflowError, TypeError)):
            A[index] = value
    assert not A[:].any()


@pytest.mark.parametrize("npes", [3])
def test_a_bad_layout_names_the_argument(me, npes):
    for name, options in [
        ("shape", {"shape": -1}),
        ("shape", {"shape": 2.5}),
        ("shape", {"shape": (2**40, 2**40)}),
        ("block", {"block": -1}),
        ("block", {"block": "cyclic"}),
        ("block", {"block": 1.5}),
        ("block", {"block": (2,)}),
        ("block", {"block": (0, 2), "grid": (3, 1)}),
        ("grid", {"block": (2, 2), "grid": (2, 2)}),
        ("grid", {"block": (2, 2), "grid": (3,)}),
        ("grid", {"block": (2, 2), "grid": (-3, -1)}),
        ("owner", {"block": 0, "owner": 3}),
        ("owner", {"owner": 1}),
        ("dtype", {"dtype": object}),
    ]:
        with pytest.raises((TypeError, ValueError), match=f"^{name} "):
            upc.shared(**{"shape": (4, 4), **options})


@pytest.mark.parametrize("npes", [3])
def test_the_repr_shows_the_layout(me, npes):
    A = upc.shared(8, "i4", block=2)
    assert repr(A) == (
        "<shared A: shape=(8,), dtype=int32, block=2; block-cyclic over 3 threads\n"
        "owners: [0 0 1 1 2 2 0 0]>"
    )
    assert repr(upc.shared(3001, block="*")).endswith("[0 0 0 0 0 0 ... 2 2 2 2 2 2]>")
    assert "checkerboard of 2 x 3 tiles on a 3 x 1 grid" in repr(upc.shared((4, 4), block=(2, 3)))


def test_shmem_reaches_a_shared_arrays_parts(me, npes):
    A = upc.shared(2 * npes, "i8")
    shmem.put(A.local, [me, -me], (me + 1) % npes)
    shmem.barrier_all()
    assert A[me::npes].tolist() == [(me - 1) % npes, -((me - 1) % npes)]
