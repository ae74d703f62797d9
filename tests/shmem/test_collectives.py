"""Barriers, data collectives and reductions, by every algorithm, against NumPy."""

import functools
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pgaslab import shmem

MOVABLE = [*"cbhilqBHILQfdgFDG", "?", "S3"]
INTEGERS = "bhilqBHILQ"
REDUCTIONS = {
    "and": (np.bitwise_and, INTEGERS),
    "or": (np.bitwise_or, INTEGERS),
    "xor": (np.bitwise_xor, INTEGERS),
    "max": (np.maximum, INTEGERS + "fdg"),
    "min": (np.minimum, INTEGERS + "fdg"),
    "sum": (np.add, INTEGERS + "fdgFD"),
    "prod": (np.multiply, INTEGERS + "fdgFD"),
}
#: Either side of each length at which an implementation might change its method.
SIZES = [0, 1, 2, 6, 7, 8, 125, 126, 127, 129, 1009, 4099, 70_001]


def chosen(algorithm):
    return {"algorithm": algorithm} if algorithm else {}


def close(got, expected, note):
    if got.dtype.kind in "fc":
        slack = 100 * np.finfo(got.dtype).eps
        assert_allclose(got, expected, rtol=slack, atol=slack, err_msg=str(note))
    else:
        assert_array_equal(got, expected, str(note))


@pytest.mark.parametrize("npes", [1, 2, 3, 5, 8])
@pytest.mark.parametrize("algorithm", [None, "central", "tree", "dissemination"])
def test_nobody_leaves_a_barrier_before_all_have_come(me, npes, algorithm, laps):
    arrived = shmem.zeros(1, int)
    for k in range(1, laps(150)):
        if k % 20 == me:
            time.sleep(0.002)
        arrived[0] = k
        (shmem.barrier_all, shmem.sync_all, shmem.sync)[k % 3](**chosen(algorithm))
        assert all(shmem.g(arrived, pe) in (k, k + 1) for pe in range(npes))


def test_broadcast_fills_every_target_with_every_dtype(me, npes, noise):
    for k, dtype in enumerate(MOVABLE):
        target, source = shmem.zeros(9, dtype), shmem.array(noise(dtype, 12, me))
        assert shmem.broadcast(target, source, k % npes, 9) is None
        assert_array_equal(target, noise(dtype, 12, k % npes)[:9])
        assert_array_equal(source, noise(dtype, 12, me))


@pytest.mark.sampled(2)
@pytest.mark.parametrize("algorithm", [None, "flat", "tree"])
def test_broadcast_takes_any_root_and_size_and_may_be_in_place(me, npes, noise, algorithm):
    for size in SIZES:
        for root in range(npes):
            target, source = shmem.zeros(size + 2, int), shmem.array(noise(int, size + 2, me))
            expected = noise(int, size + 2, root)[:size]
            shmem.broadcast(target, source, root, size, **chosen(algorithm))
            assert_array_equal(target, np.r_[expected, 0, 0])
            shmem.broadcast(source[:size], source[:size], root, **chosen(algorithm))
            assert_array_equal(source[:size], expected)


def cases():
    return [(dtype, 3) for dtype in MOVABLE] + [("i8", size) for size in SIZES]


def test_fcollect_and_collect_concatenate(me, npes, noise):
    for dtype, size in cases():
        uneven = [size * ((pe + 1) % 3) + (pe == 4) for pe in range(npes)]
        for function, sizes in [(shmem.fcollect, [size] * npes), (shmem.collect, uneven)]:
            parts = [noise(dtype, 2 * size + 1, pe)[: sizes[pe]] for pe in range(npes)]
            expected = np.concatenate([*parts, np.zeros(2, dtype)])
            source = shmem.array(noise(dtype, 2 * size + 1, me))
            first, second = shmem.zeros((2, expected.size), dtype)
            function(first, source, sizes[me])
            function(second, source[: sizes[me]])
            assert_array_equal(first, expected)
            assert_array_equal(second, expected)


def test_alltoall_transposes_blocks(me, npes, noise):
    for dtype, size in cases():
        blocks = [noise(dtype, size * npes, pe).reshape(npes, size)[me] for pe in range(npes)]
        target, source = (
            shmem.zeros((npes, size), dtype),
            shmem.array(noise(dtype, size * npes, me)),
        )
        shmem.alltoall(target, source)
        assert_array_equal(target, np.stack(blocks))
        longer = shmem.zeros(size * npes + 1, dtype)
        shmem.alltoall(longer, source, size)
        assert_array_equal(longer, np.concatenate([*blocks, np.zeros(1, dtype)]))


def test_alltoalls_follows_both_strides(me, npes, noise):
    for dtype, size in cases()[:-1]:
        for tst, sst, given in [(1, 1, None), (2, 3, None), (3, 1, size)]:
            sources = [noise(dtype, size * npes * sst, pe) for pe in range(npes)]
            expected = np.zeros(size * npes * tst, dtype)
            expected[::tst] = np.concatenate([s[::sst].reshape(npes, size)[me] for s in sources])
            target = shmem.zeros(expected.size, dtype)
            shmem.alltoalls(target, shmem.array(sources[me]), tst, sst, given)
            assert_array_equal(target, expected)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("op", REDUCTIONS)
def test_reductions_match_numpy_in_every_dtype(me, npes, noise, op):
    ufunc, dtypes = REDUCTIONS[op]
    for dtype in dtypes:
        for size in (5, 1500):
            expected = functools.reduce(ufunc, [noise(dtype, size, pe) for pe in range(npes)])
            targets, source = shmem.zeros((3, size), dtype), shmem.array(noise(dtype, size, me))
            getattr(shmem, f"{op}_reduce")(targets[0], source)
            shmem.reduce(targets[1], source, op.upper())
            shmem.reduce(targets[2], source, op=shmem.OP(op), team=shmem.TEAM_WORLD)
            close(targets, np.stack([expected] * 3), (dtype, size))


def test_characters_reduce_as_c_chars(me, npes):
    target, source = shmem.zeros(1, "c"), shmem.array([bytes([ord("a") + me])], "c")
    shmem.max_reduce(target, source)
    assert target[0] == bytes([ord("a") + npes - 1])
    shmem.min_reduce(target, source)
    assert target[0] == b"a"


@pytest.mark.sampled(2)
@pytest.mark.parametrize("algorithm", [None, "flat", "tree", "ring"])
def test_each_reduction_algorithm_takes_any_size_and_may_be_in_place(me, npes, noise, algorithm):
    for size in SIZES:
        for dtype, op in [("i8", "sum"), ("u1", "max"), ("D", "prod")]:
            parts = [noise(dtype, size + 1, pe) for pe in range(npes)]
            expected = functools.reduce(REDUCTIONS[op][0], parts)[:size]
            target, source = shmem.zeros(size + 1, dtype), shmem.array(parts[me])
            shmem.reduce(target, source, op, size, **chosen(algorithm))
            assert_array_equal(source, parts[me])
            getattr(shmem, f"{op}_reduce")(source, source, size, **chosen(algorithm))
            close(target[:size], expected, (size, dtype))
            close(source[:size], expected, (size, dtype, "in place"))
            assert (target[size], source[size]) == (0, parts[me][size])


def ill_conditioned_sums(algorithm, latecomer):
    rng, results = np.random.default_rng(shmem.my_pe()), []
    for dtype in "fdD":
        for size in (1, 100, 20_000):
            x = shmem.array(rng.standard_normal(size) * 10.0 ** rng.integers(-8, 8, size), dtype)
            time.sleep(0.003 * (shmem.my_pe() == latecomer))
            shmem.sum_reduce(x, x, **chosen(algorithm))
            results.append(x.tobytes())
    return hash(tuple(np.frombuffer(b"".join(results), "u4").tolist()))


@pytest.mark.sampled(2)
@pytest.mark.parametrize("npes", [3, 5, 8])
@pytest.mark.parametrize("algorithm", [None, "flat", "tree", "ring"])
def test_a_float_sum_has_the_same_bits_on_every_pe_in_every_run(spmd, npes, algorithm):
    runs = [spmd(npes, ill_conditioned_sums, algorithm, latecomer) for latecomer in range(3)]
    assert len({digest for run in runs for digest in run}) == 1


def test_a_nan_on_any_pe_reaches_every_maximum(me, npes):
    for op in ("max", "min"):
        x = shmem.array(np.where(np.arange(npes) == me, np.nan, 1.0))
        shmem.reduce(x, x, op)
        assert np.isnan(x).all()


def test_scans_are_running_sums_over_the_pes(me, npes, noise):
    for dtype, size in [(code, 4) for code in INTEGERS + "fdgFD"] + [("i8", n) for n in SIZES]:
        parts = [noise(dtype, size, pe) for pe in range(npes)]
        for scan, upto in [(shmem.sum_inscan, me + 1), (shmem.sum_exscan, me)]:
            expected = functools.reduce(np.add, parts[:upto], np.zeros(size, dtype))
            target, source = shmem.ones(size, dtype), shmem.array(parts[me])
            scan(target, source)
            scan(source, source)
            close(target, expected, (dtype, size))
            close(source, expected, (dtype, size, "in place"))


@pytest.mark.parametrize("npes", [2, 3, 8])
def test_buffers_are_free_as_soon_as_a_collective_returns(me, npes, laps):
    """No barriers: each call follows at once on a store over the last one's source and target."""
    rng = np.random.default_rng(5)
    sources, targets = shmem.zeros(3000 * npes, int), shmem.zeros((2, 3000 * npes), int)
    ranks = np.arange(npes)
    for k in range(laps(400)):
        size, kind, root = rng.choice([1, 50, 3000]), rng.integers(5), rng.integers(npes)
        source, target = sources[:size], targets[k % 2]
        sources[:] = k + me
        if kind == 0:
            shmem.broadcast(target, source, root, **chosen(rng.choice(["", "flat", "tree"]).item()))
            expected = [k + root]
        elif kind == 1:
            shmem.sum_reduce(target, source, **chosen(rng.choice(["", "tree", "ring"]).item()))
            expected = [(k + ranks).sum()]
        else:
            (shmem.collect, shmem.fcollect, shmem.alltoall)[kind - 2](target, sources, size)
            expected = k + ranks
        sources[:] = -1
        assert np.array_equal(target[: size * len(expected)], np.repeat(expected, size)), (k, kind)
        target[:] = -2


def test_collectives_leave_the_heaps_symmetric(me, npes):
    x = shmem.ones(200_000)
    with shmem.TEAM_WORLD.split_strided(0, 2) as team:
        for algorithm in ("flat", "tree", "ring") if team else ():
            shmem.max_reduce(x, x, team=team, algorithm=algorithm)
    after = shmem.full(3, me)
    assert [shmem.g(after[2:], pe) for pe in range(npes)] == list(range(npes))


@pytest.mark.parametrize("npes", [2])
def test_two_pes_reduce_large_arrays_apart_and_in_place(me, npes, noise):
    for size in (20_000, 500_000):
        source, target = shmem.array(noise("i8", size, me)), shmem.zeros(size, "i8")
        shmem.sum_reduce(target, source)
        shmem.sum_reduce(source, source)
        expected = noise("i8", size, 0) + noise("i8", size, 1)
        assert np.array_equal(target, expected) and np.array_equal(source, expected)
