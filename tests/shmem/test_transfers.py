"""Puts and gets of every kind, against NumPy's own assignment."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pgaslab import shmem

DTYPES = [*"cbhilqBHILQfdgFDG", "?", "f2", "i2,f8", "S3", "U2", ">i4", "M8[s]"]


def same(got, expected):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    assert got.tobytes() == expected.tobytes() or np.array_equal(got, expected)


@pytest.mark.parametrize("suffix", ["", "_nbi"])
def test_put_and_get_move_every_dtype(me, npes, noise, suffix):
    put, get = getattr(shmem, f"put{suffix}"), getattr(shmem, f"get{suffix}")
    left, right = (me - 1) % npes, (me + 1) % npes
    for dtype in DTYPES:
        for size in (0, 1, 7, 1000):
            x, back = shmem.zeros(size, dtype), np.zeros(size, dtype)
            mine = noise(dtype, size, me)
            assert put(x, mine, right) is None
            shmem.barrier_all()
            same(x, noise(dtype, size, left))
            assert get(back, x, right) is None
            shmem.quiet()
            same(back, mine)


def test_size_defaults_to_all_of_the_source_and_spares_the_rest(me, npes):
    right = (me + 1) % npes
    for length, size, moved in [(3, None, 3), (9, 6, 6), (9, 2, 2), (9, 0, 0), (6, None, 6)]:
        x, local = shmem.full(6, -1), np.full(9, -2)
        shmem.put(x, np.arange(length), right, size)
        shmem.barrier_all()
        assert x.tolist() == [*range(moved), *[-1] * (6 - moved)]
        shmem.get(target=local, source=x[:length], pe=right, size=size, ctx=shmem.CTX_DEFAULT)
        assert local.tolist() == [*range(moved), *[-2] * (9 - moved)]


def test_views_and_single_elements_are_symmetric(me, npes):
    x, right, left = shmem.zeros((3, 4), int), (me + 1) % npes, (me - 1) % npes
    shmem.put(x[1], np.full(4, me + 1), right)
    shmem.put(x[2, ..., 3], np.array(me + 10), right)
    shmem.put(x[0, 1:2], np.array([me + 20]), right)
    shmem.barrier_all()
    assert x.tolist() == [[0, left + 20, 0, 0], [left + 1] * 4, [0, 0, 0, left + 10]]


VIEWS = [
    np.s_[:, 2],
    np.s_[::2, ::3],
    np.s_[::-1, 1],
    np.s_[1:4, 2:7],
    np.s_[::-2, ::-1],
    np.s_[3, 6:1:-2],
    np.s_[2:2, ::2],
]


def test_either_side_may_be_non_contiguous(me, npes, noise):
    right, left = (me + 1) % npes, (me - 1) % npes
    for dtype in ("u1", "i2", "f4", "f8", "c16", "S3"):
        for view in VIEWS:
            for local in (lambda a: a, np.ascontiguousarray):
                x, expected = shmem.zeros((6, 8), dtype), np.zeros((6, 8), dtype)
                mine = noise(dtype, 48, me).reshape(6, 8)
                shmem.put(x[view], local(mine[view]), right)
                shmem.barrier_all()
                expected[view] = noise(dtype, 48, left).reshape(6, 8)[view]
                same(x, expected)
                back = local(np.zeros((6, 8), dtype)[view])
                shmem.get(back, x[view], right)
                same(back, mine[view])


def test_a_column_goes_into_a_row_and_back(me, npes):
    x, grid = shmem.zeros(4, int), np.arange(16).reshape(4, 4)
    shmem.put(x, grid[:, 1], (me + 1) % npes)
    shmem.barrier_all()
    assert x.tolist() == [1, 5, 9, 13]
    shmem.get(grid[:, 3], x, (me + 1) % npes, size=3)
    assert grid[:, 3].tolist() == [1, 5, 9, 15]


def test_scalars_and_lists_can_be_a_source(me, npes):
    x, y, right = shmem.zeros(6, "i4"), shmem.zeros((2, 2)), (me + 1) % npes
    shmem.put(x[:1], 7, right)
    shmem.put(x[1:4], [1, 2, 3], right)
    shmem.put(x[4:5], np.int32(9), right)
    shmem.put(y, [[1, 2.5], (3, 4)], right)
    shmem.barrier_all()
    assert (x.tolist(), y.tolist()) == ([7, 1, 2, 3, 9, 0], [[1, 2.5], [3, 4]])


def test_numpy_integers_serve_as_pe_size_and_stride(me, npes):
    for wrap in (np.int8, np.uint64, np.array, lambda number: np.array([number])):
        x = shmem.zeros(6, int)
        shmem.put(x, np.full(6, 5), wrap((me + 1) % npes), wrap(1))
        shmem.iput(x[1:], np.arange(6), wrap((me + 1) % npes), wrap(2), wrap(3), wrap(2))
        shmem.barrier_all()
        assert x.tolist() == [5, 0, 0, 3, 0, 0]


def test_a_transfer_to_oneself_may_overlap(me):
    for size in (10, 100_000):
        for target, source in [
            (np.s_[1:], np.s_[:-1]),
            (np.s_[:-1], np.s_[1:]),
            (np.s_[::-1], ...),
        ]:
            for move in (shmem.put, shmem.get):
                x, expected = shmem.array(np.arange(size)), np.arange(size)
                move(x[target], x[source], me)
                shmem.quiet()
                expected[target] = expected[source].copy()
                assert_array_equal(x, expected)


def test_strided_transfers_match_slices(me, npes, noise):
    right, left = (me + 1) % npes, (me - 1) % npes
    for dtype in "cbhilqBHILQfdgFD":
        for tst, sst, size in [
            (1, 1, 11),
            (2, 3, None),
            (1, 2, None),
            (5, 1, 3),
            (3, 2, 2),
            (2, 2, 0),
        ]:
            count = min(-(-11 // tst), -(-13 // sst)) if size is None else size
            x, expected = shmem.zeros(11, dtype), np.zeros(11, dtype)
            shmem.iput(x, noise(dtype, 13, me), right, tst, sst, size)
            shmem.barrier_all()
            expected[::tst][:count] = noise(dtype, 13, left)[::sst][:count]
            same(x, expected)
            y, got = shmem.array(noise(dtype, 13, me)), np.zeros(11, dtype)
            shmem.iget(got, y, left, tst=tst, sst=sst, size=size)
            same(got, expected)


def test_block_strided_transfers_move_runs(me, npes, noise):
    right, left = (me + 1) % npes, (me - 1) % npes
    for dtype in "BhfdD":
        for tst, sst, bsize, nblocks, count in [
            (4, 3, 2, 3, 3),
            (3, 3, 3, None, 6),
            (6, 5, 2, None, 4),
            (7, 4, 4, 3, 3),
            (2, 2, 1, 0, 0),
        ]:
            x, expected = shmem.zeros(20, dtype), np.zeros(20, dtype)
            for k in range(count):
                expected[k * tst :][:bsize] = noise(dtype, 20, left)[k * sst :][:bsize]
            shmem.ibput(x, noise(dtype, 20, me), right, tst, sst, bsize, nblocks)
            y, got = shmem.array(noise(dtype, 20, me)), np.zeros(20, dtype)
            shmem.barrier_all()
            shmem.ibget(got, y, left, tst, sst, bsize, nblocks)
            same(x, expected)
            same(got, expected)


def test_p_and_g_move_one_value(me, npes, noise):
    right, left = (me + 1) % npes, (me - 1) % npes
    for dtype in "?bhilqBHILQefdgFDG":
        x, mine = shmem.zeros(3, dtype), noise(dtype, 1, me)[0]
        shmem.p(x[1:2], mine, right)
        shmem.barrier_all()
        assert_array_equal(x, np.array([0, noise(dtype, 1, left)[0], 0], dtype))
        assert shmem.g(x[..., 1], right) == mine, dtype


@pytest.mark.parametrize("suffix", ["", "_nbi"])
def test_untyped_transfers_count_in_their_own_units(me, npes, noise, suffix):
    right, left = (me + 1) % npes, (me - 1) % npes
    for name, width in {"mem": 1, "8": 1, "16": 2, "32": 4, "64": 8, "128": 16}.items():
        for size, nbytes in [(3, 3 * width), (None, 64)]:
            x, back = shmem.zeros(8, "i8"), np.zeros(64, "u1")
            getattr(shmem, f"put{name}{suffix}")(x, sent := noise("u2", 32, me), right, size)
            shmem.barrier_all()
            assert x.tobytes() == noise("u2", 32, left).tobytes()[:nbytes].ljust(64, b"\0")
            getattr(shmem, f"get{name}{suffix}")(back, x, right, size)
            shmem.pe_quiet([right])
            assert back.tobytes() == sent.tobytes()[:nbytes].ljust(64, b"\0")


@pytest.mark.shared_memory
def test_ptr_is_a_live_view_of_the_other_copy(me, npes):
    right, left = (me + 1) % npes, (me - 1) % npes
    for shape, order in [((), "C"), (5, "C"), ((2, 3), "C"), ((2, 3), "F")]:
        x = shmem.zeros(shape, "i2", order)
        theirs = shmem.ptr(x, right)
        assert (theirs.shape, theirs.strides, theirs.dtype) == (x.shape, x.strides, x.dtype)
        theirs[...] = me + 1
        shmem.barrier_all()
        assert (x == left + 1).all()
        x.flags.writeable = False
        assert not shmem.ptr(x, right).flags.writeable


@pytest.mark.parametrize("npes", [2])
@pytest.mark.shared_memory
def test_every_copy_routine_is_exact_at_odd_sizes_and_alignments(me, noise):
    routines = list(shmem.copy_routines())
    assert "memcpy" in routines
    sizes = [*range(70), 127, 128, 129, 255, 257, 1023, 4095, 4097, 65537, (1 << 20) + 13]
    x, source = shmem.zeros(sizes[-1] + 200, "u1"), noise("u1", sizes[-1] + 200) | 1
    theirs = shmem.ptr(x, 1 - me)
    try:
        for routine in [*routines, "auto"]:
            shmem.set_copy_routine(routine)
            for size in sizes:
                for to, start in [(0, 0), (1, 0), (0, 3), (15, 33), (31, 32), (63, 1), (64, 17)]:
                    expected, back = np.zeros((2, size + 200), "u1")
                    expected[to : to + size] = source[start : start + size]
                    theirs[: size + 200] = 0
                    shmem.put(x[to : to + size], source[start : start + size], 1 - me)
                    shmem.get(back[to : to + size], x[to : to + size], 1 - me)
                    case = (routine, size, to, start)
                    assert np.array_equal(theirs[: size + 200], expected), case
                    assert np.array_equal(back, expected), case
            assert shmem.set_copy_routine("auto") == routine
        with pytest.raises(ValueError, match="memcpy"):
            shmem.set_copy_routine("teleport")
    finally:
        shmem.set_copy_routine("auto")


@pytest.mark.slow
@pytest.mark.parametrize("npes", [2])
def test_a_transfer_larger_than_the_caches_arrives_whole(me):
    size = (9 << 20) + 1
    x, back = shmem.empty(size + 1, "i8"), np.zeros(size, "i8")
    shmem.put(x[1:], np.arange(size) + me, 1 - me)
    shmem.barrier_all()
    shmem.get(back, x[1:], 1 - me)
    assert np.array_equal(x[1:], np.arange(size) + 1 - me)
    assert np.array_equal(back, np.arange(size) + me)
