"""Elements move in index order, as `array.flat` lists them, however each side lies in memory."""

from itertools import product

import numpy as np
import pytest

from pgaslab import shmem
from pgaslab.shmem import legacy

ORDERS = ["CF", "FC", "FF"]


def numbered(shape, pe=0):
    return np.arange(np.prod(shape), dtype="i8").reshape(shape) + 1000 * pe


def flat(array):
    return array.ravel().tolist()


def test_puts_and_gets(me, npes):
    right, left = (me + 1) % npes, (me - 1) % npes
    shapes = [(3, 4), (4, 3), (2, 3, 2), (12,)]
    for (there, here), shape, size in product(ORDERS, shapes, (None, 5)):
        x, count = shmem.full((3, 4), -1, order=there), size or 12
        expected = [*flat(numbered(12, left))[:count], *[-1] * (12 - count)]
        shmem.put_nbi(x, np.array(numbered(shape, me), order=here), right, size)
        shmem.barrier_all()
        assert flat(x) == expected
        back = np.full(shape, -1, order=here)
        shmem.get(back, x, right, size)
        assert flat(back) == [*flat(numbered(12, me))[:count], *[-1] * (12 - count)]


def test_strides_count_in_index_order(me, npes):
    right, left = (me + 1) % npes, (me - 1) % npes
    for there, here in ORDERS:
        x, expected = shmem.zeros((3, 4), "i8", there), np.zeros(12, "i8")
        shmem.iput(x, np.array(numbered((2, 4), me), order=here), right, 3, 2)
        shmem.barrier_all()
        expected[::3] = numbered(8, left)[::2]
        assert flat(x) == flat(expected)
        y, back = shmem.array(numbered((3, 4), me), order=there), np.zeros((2, 3), "i8", here)
        shmem.ibget(back, y, left, 2, 5, 2, 3)
        assert flat(back) == flat(numbered(12, left)[[0, 1, 5, 6, 10, 11]])


def test_untyped_and_legacy_routines(me, npes):
    right, left = (me + 1) % npes, (me - 1) % npes
    puts = [
        lambda x, mine: shmem.putmem(x, mine, right),
        lambda x, mine: shmem.put32(x, mine, right),
        lambda x, mine: shmem.iput64(x, mine, right),
        lambda x, mine: legacy.long_put(x, mine, 6, right),
        lambda x, mine: legacy.ixput(x, mine, range(6), 6, right),
    ]
    for (there, here), put in product(ORDERS, puts):
        x = shmem.zeros((2, 3), "i8", there)
        put(x, np.array(numbered((3, 2), me), order=here))
        shmem.barrier_all()
        assert flat(x) == flat(numbered(6, left))
    total, mine = shmem.zeros((2, 3), "i8", "F"), shmem.array(numbered((2, 3)))
    legacy.long_sum_to_all(total, mine, 6, 0, 0, npes)
    assert flat(total) == flat(numbered(6) * npes)


@pytest.mark.parametrize("columns", [2, 300])
def test_collectives_whose_pes_differ_in_order(me, npes, columns):
    """PEs take turns at each order, so no PE can tell from its own arrays how the others' lie."""
    count = 2 * npes * columns
    sources = [numbered(count, pe) for pe in range(npes)]

    def array(values, order):
        room = shmem.zeros(values.size, "i8")
        view = room.reshape((2, -1), order="CF"[("CF".index(order) + me) % 2])
        view[...] = values.reshape(2, -1)
        shmem.barrier_all()
        return view

    joined, share = np.concatenate(sources), count // npes
    exchanged = np.concatenate([source[me * share : (me + 1) * share] for source in sources])
    cases = [
        (lambda t, s: shmem.broadcast(t, s, npes - 1), count, sources[-1]),
        (lambda t, s: shmem.broadcast(t, s, 0, 3, algorithm="tree"), count, sources[0][:3]),
        (shmem.sum_reduce, count, sum(sources)),
        (shmem.sum_inscan, count + 2, sum(sources[: me + 1])),
        (shmem.fcollect, count * npes, joined),
        (shmem.collect, count * npes + 4, joined),
        (shmem.alltoall, count, exchanged),
        (
            lambda t, s: shmem.alltoalls(t, s, 2),
            2 * count,
            np.insert(exchanged, range(1, count), -1),
        ),
    ]
    for (there, here), (collective, room, expected) in product(ORDERS, cases):
        target, source = array(np.full(room, -1), there), array(sources[me], here)
        collective(target, source)
        assert flat(target) == [*flat(expected), *[-1] * (room - len(expected))]
        assert flat(source) == flat(sources[me])
    both = array(sources[me], "F")
    shmem.max_reduce(both, both)
    assert flat(both) == flat(sources[-1])


@pytest.mark.parametrize("npes", [1])
def test_a_wait_numbers_its_flags_in_index_order(me):
    flags = shmem.zeros((2, 3), "i8", "F")
    flags[0, 2] = 7
    assert shmem.wait_until_any(flags, "==", 7) == 2
    assert shmem.test_some(flags, "==", 0, status=[1, 0, 0, 0, 1, 1]) == [1, 3]
    assert shmem.test_all_vector(flags, "==", flags.copy("F"))


def test_the_checker_sees_only_the_elements_that_a_collective_fills(labs):
    cell = """
        t, s = shmem.zeros((2, 3), order="F"), shmem.ones(2)
        if me == 0:
            shmem.p(t[{}, ...], 5.0, 1)
        shmem.sum_reduce(t, s)
    """
    assert labs(2).run(cell.format("0, 1"), check=True).findings
    assert not labs(2).run(cell.format("1, 0"), check=True).findings


@pytest.mark.parametrize("npes", [2])
def test_realloc_keeps_elements_in_their_places(me, npes):
    permuted = np.arange(12).reshape(2, 3, 2).transpose(1, 0, 2)
    assert shmem.realloc(shmem.array(permuted), (4, 2, 2))[:3].tolist() == permuted.tolist()
    columns = shmem.realloc(shmem.array([[1, 2], [3, 4]], order="F"), (2, 3))
    assert columns.tolist() == [[1, 2, 0], [3, 4, 0]]
