"""`upc.HashMap`, against a dict."""

import tracemalloc
from collections import Counter
from functools import partial

import numpy as np
import pytest

from pgaslab import upc
from pgaslab.upc._conveyor import ROUND

PADDED = np.dtype([("a", "u1"), ("b", "i8"), ("c", "S3")], align=True)
TYPES = [("u8", "i8"), ("i1", "f4"), ("S21", "c16"), (PADDED, "u2"), ("f8", "f8"), ("i4", PADDED)]


def assert_holds(table, expected):
    keys, values = table.local
    assert (keys.dtype, values.dtype) == (table.key_dtype, table.value_dtype)
    assert (
        len(table)
        == len(expected)
        == upc.all_send([len(keys)] * upc.THREADS, range(upc.THREADS)).sum()
    )
    assert np.all(table.owner(keys) == upc.MYTHREAD)
    assert len(set(keys.tolist())) == len(keys)
    assert values.tolist() == [expected[key] for key in keys.tolist()]


@pytest.mark.slow
def test_a_map_is_a_dict_with_the_threads_in_order(me, npes, noise):
    for seed, (key, value) in enumerate(TYPES):
        rng, table, expected = np.random.default_rng(seed), upc.HashMap(key, value), {}
        pool, zero = noise(key, 900 * npes, seed), np.zeros((), value)
        pool[0] = np.zeros((), key)
        for step in ["put", "add", "remove", "add", "put", "remove"]:
            keys = [
                pool[rng.integers(len(pool), size=rng.choice([0, 7, 600]))] for _ in range(npes)
            ]
            keys[0] = np.concatenate([pool[:1], keys[0]], dtype=key)
            values = [rng.integers(9, size=len(each)).astype(value) for each in keys]
            step = "put" if step == "add" and zero.dtype.names else step
            getattr(table, step)(*(keys[me], values[me])[: 1 if step == "remove" else 2])
            for ks, vs in zip(keys, values, strict=True):
                for k, v in zip(ks.tolist(), vs.tolist(), strict=True):
                    if step == "remove":
                        expected.pop(k, None)
                    else:
                        expected[k] = expected.get(k, 0) + v if step == "add" else v
            assert_holds(table, expected)
            asked = pool[me::7]
            assert table.get(asked).tolist() == [
                expected.get(k, zero.item()) for k in asked.tolist()
            ]
            assert table.contains(asked).tolist() == [k in expected for k in asked.tolist()]


def test_every_key_works(me, npes):
    for dtype, keys in [("u8", [0, 1, 2**63, 2**64 - 1]), ("i8", [0, -1, -(2**63), 2**63 - 1])]:
        table = upc.HashMap(dtype, "i8")
        assert table.get(keys, default=-7).tolist() == [-7] * 4
        table.add(keys, [1, 2, 3, 4])
        assert_holds(table, {key: npes * (k + 1) for k, key in enumerate(keys)})
        table.remove(0 if me == 0 else [])
        assert table.get([keys], default=[[9, 8, 7, 6]]).tolist() == [
            [9, 2 * npes, 3 * npes, 4 * npes]
        ]
        assert table.get(keys[1]) == 2 * npes
    floats = upc.HashMap("f4", "i8")
    floats.add([0.0, -0.0, np.nan, -np.nan])
    assert (len(floats), floats.get([0, np.nan]).tolist()) == (2, [2 * npes] * 2)
    nested = upc.HashMap([("at", "u8", 2), ("tag", "U2, f8, M8[D]")], "i8")
    key = ([1, 2**64 - 1], ("ab", 0.5, np.datetime64("2020-02-02")))
    nested.add([key, key])
    records = np.array([key], nested.key_dtype)
    assert nested.get(key) == nested.get(records)[0] == nested.get(list(records))[0] == 2 * npes
    words = upc.HashMap("U5", "i8")
    words.add(np.array(["", "größe", ""], object))
    assert_holds(words, {"": 2 * npes, "größe": npes})


@pytest.mark.slow
def test_a_map_grows_over_many_rounds_and_shrinks(me, npes):
    count = ROUND + 999
    keys = [np.random.default_rng(t).zipf(1.05, count * (t != 1)) << 20 for t in range(npes)]
    table, counts = upc.HashMap(), Counter(np.concatenate(keys).tolist())
    table.add(keys[me])
    assert_holds(table, counts)
    assert table.get(keys[me]).tolist() == [counts[key] for key in keys[me].tolist()]
    copy = upc.HashMap()
    copy.put(*table.local)
    assert_holds(copy, counts)
    table.remove(keys[me][keys[me] > 5 << 20])
    assert_holds(table, {key: n for key, n in counts.items() if key <= 5 << 20})
    table.clear()
    assert_holds(table, {})


@pytest.mark.slow
def test_frequent_keys_are_counted_with_the_rare_ones_that_follow(me, npes):
    keys = np.r_[np.arange(40_000) % 5, np.arange(20_000 * me + 7)]
    table, counts = upc.HashMap("i4", "u2"), Counter()
    table.add(keys, keys % 3)
    for thread in range(npes):
        for key in [*[0, 1, 2, 3, 4] * 8000, *range(20_000 * thread + 7)]:
            counts[key] = (counts[key] + key % 3) % 2**16
    assert_holds(table, counts)


def test_what_does_not_fit_is_refused_and_changes_nothing(me, npes):
    table, names, culprit = upc.HashMap("u4", "i2"), upc.HashMap("S3", "f8"), me == npes - 1
    pairs = upc.HashMap("i4, S2", "i8")
    calls = [
        (ValueError, table.add, [1, -1]),
        (ValueError, table.add, np.array([2**32])),
        (ValueError, table.add, [1, 2**70]),
        (TypeError, table.get, [1.5]),
        (ValueError, names.add, [b"four"]),
        (TypeError, names.remove, [12]),
        (ValueError, pairs.add, [(1, b"abc")]),
        (ValueError, pairs.add, (2**31, b"ab")),
        (TypeError, pairs.add, [(1.5, b"ab")]),
        (TypeError, pairs.add, [[1, 2]]),
    ]
    for kind, method, keys in calls:
        with pytest.raises(kind, match="keys"):
            method(keys if culprit else [])
    for kind, values in [(TypeError, 0.5), (ValueError, 40_000), (ValueError, [1, 2])]:
        with pytest.raises(kind, match="values"):
            table.put([1, 2, 3], values if culprit else 1)
    assert len(table) == len(names) == len(pairs) == len(table.local[0]) == 0
    with pytest.raises(TypeError, match=r"table\.contains"):
        _ = 1 in table


@pytest.mark.shared_memory
@pytest.mark.parametrize("npes", [3])
@pytest.mark.slow
def test_regular_keys_are_spread_evenly(me, npes):
    table = upc.HashMap("u8", "i8")
    for step in [1, 3, 1000, *(1 << shift for shift in range(4, 52, 4)), 0x9E3779B97F4A7C15]:
        threads = table.owner(np.arange(4096, dtype="u8") * np.uint64(step))
        assert np.bincount(threads, minlength=npes).max() < 1.15 * 4096 / npes


@pytest.mark.shared_memory
@pytest.mark.parametrize("npes", [2])
@pytest.mark.slow
@pytest.mark.parametrize("key", ["i8", "S12"])
def test_a_map_is_as_large_as_its_different_keys_need(me, key):
    # Each thread gets 250,000 entries. At five eighths full, that is 2**19 slots.
    keys, table = np.tile(np.arange(500_000).astype(key), 2), upc.HashMap(key, "i8")
    table.put(keys[:9], 5)
    tracemalloc.start()
    table.add(keys)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held // (1 << 19) == {"i8": 16, "S12": 24}[key]
    assert (len(table), table.get(keys[7:11]).tolist()) == (500_000, [9, 9, 4, 4])


@pytest.mark.shared_memory
@pytest.mark.parametrize("npes", [2])
@pytest.mark.slow
def test_memory_goes_with_the_entries_and_with_the_map(me):
    keys, table = np.arange(100_000), upc.HashMap()
    tracemalloc.start()
    held = []
    for forget in (partial(table.remove, keys), table.clear, lambda: None):
        table.add(keys)
        held.append(tracemalloc.get_traced_memory()[0])
        forget()
        held.append(tracemalloc.get_traced_memory()[0])
    del table
    held[-1] = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert min(held[::2]) > 1 << 20
    assert max(held[1::2]) < 1 << 17
