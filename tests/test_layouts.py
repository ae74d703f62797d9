"""The layouts' arithmetic, against dealing the elements out one by one."""

import itertools

import numpy as np
import pytest

from pgaslab import layouts
from pgaslab.layouts import Layout


@pytest.mark.parametrize(
    ("shape", "block", "threads", "index", "place", "sizes"),
    [
        ((10,), 1, 4, 6, (2, 0, 1), [3, 3, 2, 2]),
        ((20,), 3, 4, 7, (2, 1, 1), [6, 6, 5, 3]),
        ((20,), 3, 4, 12, (0, 0, 3), [6, 6, 5, 3]),
        ((20,), 3, 4, 19, (2, 1, 4), [6, 6, 5, 3]),
        ((30,), 5, 3, 29, (2, 4, 9), [10, 10, 10]),
        ((16,), 2, 3, 13, (0, 1, 5), [6, 6, 4]),
        ((7,), 4, 1, 6, (0, 2, 6), [7]),
        ((10,), 0, 4, 7, (0, 0, 7), [10, 0, 0, 0]),
        ((5,), 2, 4, 4, (2, 0, 0), [2, 2, 1, 0]),
        ((4, 6), 4, 3, 17, (1, 1, 5), [8, 8, 8]),
    ],
)
def test_worked_examples(shape, block, threads, index, place, sizes):
    layout = Layout(shape, threads, block)
    assert layouts.locate(layout, index) == place
    assert [layouts.affinity_size(layout, thread) for thread in range(threads)] == sizes


def dealt(extent, block, places):
    turns = (place for place in itertools.cycle(range(places)) for _ in range(block))
    return list(itertools.islice(turns, extent))


@pytest.mark.parametrize("seed", range(4))
def test_every_element_is_where_dealing_puts_it(seed):
    rng = np.random.default_rng(seed)
    for _ in range(100):
        shape = tuple(rng.integers(1, 8, rng.integers(1, 4)).tolist())
        if rng.random() < 0.5:
            layout = Layout(shape, int(rng.integers(1, 9)), int(rng.integers(1, 30)))
            owners = dealt(layout.size, layout.block, layout.threads)
        else:
            block, grid = (tuple(rng.integers(1, n, len(shape)).tolist()) for n in (9, 4))
            layout = Layout(shape, int(np.prod(grid)), block, grid)
            places = itertools.product(*map(dealt, shape, block, grid))
            owners = [np.ravel_multi_index(place, grid) for place in places]
        offsets = [owners[:index].count(owner) for index, owner in enumerate(owners)]
        thread, _, offset = layouts.locate(layout, np.arange(layout.size))
        assert (thread.tolist(), offset.tolist()) == (owners, offsets), layout
        assert layouts.index_at(layout, thread, offset).tolist() == list(range(layout.size))
        sizes = [layouts.affinity_size(layout, thread) for thread in range(layout.threads)]
        assert sizes == [owners.count(thread) for thread in range(layout.threads)]
        assert layouts.largest_part(layout) == max(sizes)


def test_a_default_grid_is_as_square_as_can_be():
    grids = [layouts.squarest_grid(*case) for case in [(4, 2), (12, 2), (7, 2), (8, 3), (1, 2)]]
    assert grids == [(2, 2), (4, 3), (7, 1), (2, 2, 2), (1, 1)]
