import pickle
import tracemalloc
from collections import defaultdict

import numpy as np
import pytest

from pgaslab.engine import values

GRID = np.arange(600.0).reshape(20, 30)


@pytest.mark.parametrize("nbytes", [7, 1000, 1 << 20])
def test_chunks_assemble_into_the_value(nbytes):
    value = [GRID, GRID.T, GRID[::3, ::2], np.zeros(0), np.arange(3, dtype="u1")]
    frames = defaultdict(bytearray)
    for batch in values.chunks_of(value, nbytes):
        assert sum(len(chunk) for _, chunk in batch) < 2 * nbytes
        for number, chunk in batch:
            frames[number] += chunk
    for copy, original in zip(values.assemble(frames), value, strict=True):
        np.testing.assert_array_equal(copy, original, strict=True)


def test_a_value_within_the_limit_is_pickled_whole():
    value = [np.arange(100_000.0).reshape(100, -1).T, bytearray(100_000), "text"]
    array, raw, text = pickle.loads(values.pickle_within(value, 1 << 20))
    np.testing.assert_array_equal(array, value[0])
    assert [raw, text] == value[1:]


@pytest.mark.parametrize("step", [1, 2])
def test_a_value_past_the_limit_is_refused_without_a_copy(step):
    value = {"inside": np.zeros(1 << 24)[::step]}
    tracemalloc.start()
    try:
        with pytest.raises(values.TooLarge):
            values.pickle_within(value, 1 << 20)
        assert tracemalloc.get_traced_memory()[1] < 1 << 22
    finally:
        tracemalloc.stop()
