"""`ufunc.at`, `np.take`, `np.put`, `A[index]` and `all_send`, against NumPy on private memory."""

import time
import tracemalloc

import numpy as np
import pytest

from pgaslab import upc
from pgaslab.upc._conveyor import ROUND

RECORD = np.dtype([("key", "u8"), ("weight", "i4"), ("tag", "S3")])
INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
UFUNCS = {
    **dict.fromkeys([np.add, np.multiply], (*INTEGERS, "?", "f2", "f4", "f8", "c16", ">i4")),
    np.subtract: (*INTEGERS, "f4", "f8", "c8"),
    **dict.fromkeys([np.minimum, np.maximum], (*INTEGERS, "?", "f4", "f8")),
    **dict.fromkeys([np.bitwise_and, np.bitwise_or, np.bitwise_xor], (*INTEGERS, "?")),
    np.logical_or: ("?",),
    np.fmax: ("f8",),
}
CASES = [(ufunc.__name__, dtype) for ufunc, dtypes in UFUNCS.items() for dtype in dtypes]


def shared_copy(values, rng):
    """Lay the values out at random. `rng` must be in the same state on every thread."""
    kind = rng.integers(5)
    if kind == 0:
        options = {"block": 0, "owner": int(rng.integers(upc.THREADS))}
    elif kind == 1:
        options = {"block": tuple(int(n) for n in rng.integers(1, 4, values.ndim))}
    else:
        options = {"block": [1, "*", int(rng.integers(2, 8))][kind - 2]}
    array = upc.shared(values.shape, values.dtype, **options)
    if upc.MYTHREAD == 0:
        array[...] = values
    return array


def random_shape(rng):
    return tuple(int(n) for n in rng.integers(1, 8, rng.integers(1, 4)))


def random_index(shape, rng):
    """Any of NumPy's indices, most often with arrays that broadcast."""
    parts, length = [], int(rng.integers(0, 9))
    for extent in shape[: rng.integers(1, len(shape) + 1)]:
        dtype = rng.choice(["i8", "i8", "i1", "i4"])
        choices = [
            rng.integers(-extent, extent, length).astype(dtype),
            rng.integers(extent, size=2 * length).astype("u2")[::2],
            rng.integers(-extent, extent, (2, 1)).tolist(),
            int(rng.integers(-extent, extent)),
            slice(None),
            slice(None, None, -2),
        ]
        parts.append(choices[rng.integers(len(choices))])
    extra = rng.integers(12)
    if extra == 0:
        return rng.random(shape[: len(parts)]) < 0.5
    if extra < 3:
        parts.insert(rng.integers(len(parts) + 1), None)
    if extra == 3 and len(parts) == len(shape):
        parts.insert(rng.integers(len(parts) + 1), ...)
    if extra == 4 and not any(isinstance(part, np.ndarray) for part in parts):
        parts.insert(rng.integers(len(parts) + 1), True)
    return tuple(parts)


def assert_holds(array, expected):
    found = np.asarray(array)
    assert found.dtype == expected.dtype
    assert found.tobytes() == expected.tobytes(), (found, expected)
    upc.barrier()


@pytest.mark.slow
def test_at_is_numpys_with_the_threads_in_order(me, npes, noise, reach):
    for seed, (name, dtype) in enumerate(CASES[:: 1 if reach == "shared" else 5]):
        ufunc, rng = getattr(np, name), np.random.default_rng([seed, npes])
        shape = random_shape(rng)
        expected = noise(dtype, np.prod(shape), seed).reshape(shape)
        array, updates = shared_copy(expected, rng), []
        for thread in range(npes):
            index = random_index(shape, rng)
            each = expected[index].shape[rng.integers(3) :]
            updates.append((index, noise(dtype, int(np.prod(each)), seed, thread).reshape(each)))
        with np.errstate(all="ignore"):
            ufunc.at(array, *updates[me])
            for index, values in updates:
                ufunc.at(expected, index, np.broadcast_to(values, expected[index].shape).copy())
        assert_holds(array, expected)


def test_values_of_another_type_are_applied_as_numpy_does(me, npes):
    cases = [
        (np.add, "i8", 1.5),
        (np.add, "u1", -1),
        (np.add, "f4", 0.1),
        (np.add, "f4", 1),
        (np.add, "f8", [1, 2, 3]),
        (np.add, "m8[s]", np.timedelta64(2, "m")),
        (np.maximum, "u1", [300, 2, 3]),
        (np.minimum, "i2", [-5, 2, 3]),
        (np.minimum, "f8", [np.nan, 1, 2]),
        (np.true_divide, "f8", 3),
    ]
    for ufunc, dtype, values in cases:
        expected = np.arange(3, 9).astype(dtype)
        array = shared_copy(expected, np.random.default_rng(1))
        with np.errstate(invalid="ignore"):
            ufunc.at(array, [1, 4, 1], values)
            for _ in range(npes):
                ufunc.at(expected, [1, 4, 1], values)
        assert_holds(array, expected)
    np.negative.at(array, [2] if me == 0 else [])
    np.negative.at(expected, [2])
    assert_holds(array, expected)


@pytest.mark.slow
def test_one_sided_indexing_is_numpys(me, npes, noise, laps):
    for seed in range(laps(120)):
        rng = np.random.default_rng([seed, npes])
        shape, dtype = random_shape(rng), [*INTEGERS, "c16", RECORD][seed % 10]
        shape = (*shape[:-1], 20) if seed % 4 == 0 else shape
        expected = noise(dtype, np.prod(shape), seed).reshape(shape)
        array, index = shared_copy(expected, rng), random_index(shape, rng)
        each = np.shape(expected[index])[seed % 2 :]
        values = noise(dtype, int(np.prod(each)), seed, 1).reshape(each)
        upc.barrier()
        if me == npes - 1:
            found = array[index]
            assert np.shape(found) == np.shape(expected[index])
            assert np.array_equal(found, expected[index])
            array[index] = values
        # NumPy does not say which of an element's values stays. We say that it is the last.
        where = np.arange(expected.size).reshape(shape)[index]
        for at, value in zip(where.flat, np.broadcast_to(values, where.shape).flat, strict=True):
            expected.flat[at] = value
        upc.barrier()
        assert_holds(array, expected)


def test_take_and_put_are_numpys(me, npes, noise, laps):
    for seed in range(laps(45)):
        rng = np.random.default_rng([seed, npes])
        shape, mode = random_shape(rng), ["raise", "wrap", "clip"][seed % 3]
        dtype = ["f8", "i2", "?", RECORD, "S5"][seed % 5]
        expected = noise(dtype, np.prod(shape), seed).reshape(shape)
        array = shared_copy(expected, rng)
        axis = [None, *range(-len(shape), len(shape))][rng.integers(2 * len(shape) + 1)]
        wider = 1 if mode == "raise" else 3
        reach = wider * (expected.size if axis is None else shape[axis])
        index = [
            rng.integers(-reach, reach, [(), 0, 5, (2, 3)][rng.integers(4)]) for _ in range(npes)
        ]
        taken, wanted = (np.take(a, index[me], axis, mode=mode) for a in (array, expected))
        assert type(taken) is type(wanted)
        assert np.shape(taken) == np.shape(wanted)
        assert taken.tobytes() == wanted.tobytes()
        reach = wider * expected.size
        puts = [
            (rng.integers(-reach, reach, rng.integers(9)), noise(dtype, rng.integers(12), seed, t))
            for t in range(npes)
        ]
        np.put(array, *puts[me], mode=mode)
        for index, values in puts:
            np.put(expected, index, values, mode=mode)
        assert_holds(array, expected)


@pytest.mark.slow
def test_many_rounds_with_skewed_indices_and_an_empty_thread(me, npes):
    size, count = 1001, 2 * ROUND + 77
    rngs = [np.random.default_rng(thread) for thread in range(npes)]
    indices = [rng.zipf(1.3, count - 5000 * t) % size for t, rng in enumerate(rngs)]
    indices[npes // 2] = indices[npes // 2][: count * (npes == 1)]
    index, everyone = indices[me], np.concatenate(indices)
    counts, sums = upc.shared(size, "i8", block=3), upc.shared((size, 2), "f8", block=(7, 1))
    np.add.at(counts, index, 1)
    np.add.at(sums, index, np.stack([index, -index]).T)
    expected = np.bincount(everyone, minlength=size)
    assert np.array_equal(np.take(counts, index), expected[index])
    assert np.array_equal(sums[index], np.outer(expected[index] * index, [1, -1]))
    np.put(counts, np.full(len(index), 5), np.arange(len(index)))
    assert counts[5] in [len(theirs) - 1 for theirs in indices]
    upc.barrier()
    if me == 0:
        counts[everyone] = np.arange(len(everyone))
        expected[everyone] = np.arange(len(everyone))
        assert np.array_equal(counts[np.unique(everyone)], expected[np.unique(everyone)])


@pytest.mark.slow
def test_elements_wider_than_a_packet_are_listed_too(me, npes):
    array = upc.shared(2 * npes, "S9000")
    index = [2 * npes - 1, 1, 0, 1]
    if me == 0:
        array[index] = [letter * 9000 for letter in (b"a", b"b", b"c", b"d")]
    last = b"d" if npes == 1 else b"a"
    assert np.take(array, index).tolist() == [x * 9000 for x in (last, b"d", b"c", b"d")]


@pytest.mark.slow
def test_an_index_or_value_that_is_part_of_the_array_is_read_first(me, npes):
    size = npes * (ROUND + 9)
    expected = np.arange(size)[::-1].copy()
    array = upc.shared(size, "i8", block="*")
    array.local[:] = np.split(expected, npes)[me]
    np.add.at(array, array.local, array.local)
    np.add.at(expected, expected.copy(), expected.copy())
    assert_holds(array, expected)


@pytest.mark.slow
def test_arguments_that_another_thread_has_just_written_need_no_barrier(me, npes):
    count = 40_000
    given, rows = upc.shared(npes * count, "i8", block="*"), upc.shared((2, 3), "i8")
    array, table = upc.shared(5, "i8"), upc.HashMap()

    def fill_late(target, value):
        target.local[...] = 99
        upc.barrier()
        if me == npes - 1:
            # The others are then in the call. However long it is, the answers are the same.
            time.sleep(0.02)
            target[...] = value

    fill_late(given, -2)
    np.add.at(array, (given.local,), 1)
    fill_late(rows, 7)
    np.put(array, [0, 1, 2], rows[1])
    assert np.take(array, range(5)).tolist() == [7, 7, 7, npes * count, 0]
    fill_late(given, 4)
    table.add(given.local)
    assert (len(table), table.get(4)) == (1, npes * count)
    fill_late(given, 0)
    assert len(upc.all_send(np.ones(count), given.local)) == npes * count * (me == 0)


@pytest.mark.slow
def test_take_can_permute_an_array_in_place(me, npes):
    array, count = upc.shared(npes * 5000, "i8", block="*"), 5000
    order = np.random.default_rng(0).permutation(npes * count)
    array.local[:] = range(me * count, (me + 1) * count)

    class Slow:
        def __array__(self, *_, **__):
            time.sleep(0.02 * (me == 0))
            return order[me * count : (me + 1) * count]

    out = array.local
    assert np.take(array, Slow(), out=out) is out
    assert_holds(array, order)


def test_a_bad_argument_on_one_thread_changes_nothing(me, npes):
    array, culprit = upc.shared((4, 3), "i8"), me == npes - 1
    late = np.zeros(ROUND + 5, "i8")
    late[-1] = 12
    calls = [
        (IndexError, "index 4 is out", lambda: np.add.at(array, [0, 4 if culprit else 1], 1)),
        (IndexError, "index -4 is out", lambda: np.add.at(array, (0, [-4 if culprit else 1]), 1)),
        (IndexError, "index 12 is out", lambda: np.put(array, late if culprit else [1], 7)),
        (IndexError, "integer", lambda: np.add.at(array, [0.5] if culprit else [1], 1)),
        (ValueError, "broadcast", lambda: np.add.at(array, [0], [1, 2] if culprit else 1)),
        (TypeError, "bitwise_or", lambda: np.bitwise_or.at(array, [0], 1.5 if culprit else 1)),
        (TypeError, "array.local", lambda: np.add.at(array, array if culprit else [0], 1)),
        (IndexError, f"has {npes}", lambda: upc.all_send([1], [npes if culprit else 0])),
        (ValueError, "2 items", lambda: upc.all_send([1, 2], [0] if culprit else 0)),
        (TypeError, "objects", lambda: upc.all_send([{} if culprit else 1], 0)),
    ]
    for kind, words, call in calls:
        with pytest.raises(kind, match=words) as caught:
            call()
        assert (f"failed on thread {npes - 1}" in str(caught.value)) != culprit
    assert_holds(array, np.zeros((4, 3), "i8"))
    if culprit:
        with pytest.raises(IndexError, match="index 12 is out"):
            np.take(array, late)
        with pytest.raises(IndexError, match="index 12 is out"):
            array[late] = 1
    else:
        assert np.take(array, [11]).tolist() == [0]
    assert_holds(array, np.zeros((4, 3), "i8"))


@pytest.mark.slow
def test_an_owners_failure_reaches_every_thread(me):
    array = upc.shared(4, "i8")
    with pytest.raises(ValueError, match="negative integer powers"):
        np.power.at(array, [0], -1)
    assert upc.all_send([me], me).tolist() == [me]


@pytest.mark.slow
def test_all_send_gives_the_items_by_sender_and_in_order(me, npes, noise):
    many = ROUND + 1000
    cases = [("i8", (), many), (RECORD, (), 50), ("f4", (3, 2), 50), ("u1", (300_000,), 20)]
    for seed, (dtype, shape, most) in enumerate([*cases, ("M8[s]", (), 9), ("i2", (0,), 9)]):
        rng, sent = np.random.default_rng(seed), []
        for thread in range(npes):
            count = 0 if thread == 1 else most - thread
            items = noise(dtype, count * int(np.prod(shape)), seed, thread).reshape(count, *shape)
            sent.append(
                (items[::-1], rng.integers(npes if seed % 2 else 1 + npes // 2, size=count))
            )
        got = upc.all_send(*(sent[me] if me != 1 else ([], [])))
        expected = np.concatenate([items[threads == me] for items, threads in sent])
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        assert got.tobytes() == expected.tobytes()


def test_all_send_finds_a_type_that_holds_every_threads_items(me, npes):
    assert upc.all_send([b"x" * (me + 1)], 0).tolist() == [
        b"x" * (thread + 1) for thread in range(npes * (me == 0))
    ]
    assert upc.all_send([1, 2**63 + 1], me).tolist() == [1, 2**63 + 1]
    assert upc.all_send(np.empty((0, 2), "u2"), []).shape == (0, 2)
    if npes > 1:
        with pytest.raises(TypeError, match=r"thread 0's are uint64 .* thread 1's int64"):
            upc.all_send(np.ones(1, "i8" if me else "u8"), 0)


@pytest.mark.shared_memory
@pytest.mark.parametrize("npes", [2])
@pytest.mark.slow
def test_buffers_do_not_grow_with_the_input(me):
    array, table = upc.shared((64, 8), "f8"), upc.HashMap("i8", "i8")
    index = np.broadcast_to(np.int32(-3), 1 << 21)
    calls = [
        lambda: np.add.at(array, (index, index), index),
        lambda: np.add.at(array, index[: 1 << 18], np.arange(8)),
        lambda: np.put(array, index, [1, 2, 3]),
        lambda: table.add(index, index),
    ]
    for call in calls:
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 6 << 20
