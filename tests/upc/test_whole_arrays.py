"""Whole-array operations give NumPy's answers, on random shapes, layouts and dtypes.

No test has a barrier: the operations must order themselves.
"""

# Each lambda is called before its loop goes on.
# ruff: noqa: B023
import operator
import warnings

import numpy as np
import pytest

from pgaslab import layouts, upc
from pgaslab.upc._whole import boxes

DTYPES = ["?", "i1", "u2", "i4", "i8", "f2", "f4", "f8", "c16"]
UFUNCS = sorted(
    {f.__name__ for f in vars(np).values() if isinstance(f, np.ufunc) and f.signature is None}
)


@pytest.fixture
def rounds(reach, npes):
    """Many small collectives are slow over a transport. The quick tier has 3 PEs."""
    return {1: 2, 2: 8, 5: 2}.get(npes, 1) if reach == "shared" else 1


class Draw:
    """Random arguments that are the same on every thread."""

    def __init__(self, *seed):
        self.rng = np.random.default_rng([upc.THREADS, *seed])

    def one(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def shape(self, ndim=None):
        return tuple(
            self.one(1, 2, 3, 4, 5, 6, 7, 12, 13) for _ in range(ndim or self.one(1, 2, 2, 3))
        )

    def layout(self, ndim):
        tiles = tuple(self.one(0, 1, 2, 3, "*", "*") for _ in range(ndim))
        owner = {"block": 0, "owner": int(self.rng.integers(upc.THREADS))}
        blocks = (1, 2, 5, 17, 1000, "*", "*", tiles, tiles, tiles)
        return self.one(owner, *({"block": block} for block in blocks))

    def values(self, shape, dtype="f8"):
        """Small whole numbers, so that ties are common and sums do not depend on their order."""
        dtype = np.dtype(dtype)
        values = self.rng.integers(0 if dtype.kind in "bu" else -3, 4, (2, *shape))
        return np.asarray(values[0] + 1j * values[1] if dtype.kind == "c" else values[0]).astype(
            dtype
        )

    def share(self, values):
        return shared(values, **self.layout(values.ndim))

    def pair(self, shape=None, dtype=None):
        values = self.values(self.shape() if shape is None else shape, dtype or self.one(*DTYPES))
        return self.share(values), values

    def narrower(self, shape):
        """A shape that broadcasts to `shape`."""
        return tuple(self.one(n, n, 1) for n in shape)[self.rng.integers(len(shape)) :]

    def axes(self, ndim):
        several = tuple(self.rng.permutation(ndim)[: self.rng.integers(ndim + 1)].tolist())
        return self.one(None, several, *range(-1, ndim))


def shared(values, **layout):
    array = upc.shared(values.shape, values.dtype, **layout)
    indices = array.local_indices
    array.local = values[np.ix_(*indices)] if array.grid else values.reshape(-1)[indices[0]]
    return array


def agree(got, expected, what=""):
    if isinstance(expected, tuple):
        for pair in zip(got, expected, strict=True):
            agree(*pair, what)
        return
    assert isinstance(got, upc.SharedArray if np.ndim(expected) else np.generic), what
    values = np.asarray(got)
    assert (values.shape, values.dtype) == (np.shape(expected), np.asarray(expected).dtype), what
    if values.dtype.kind in "fc":
        slack = 20 * float(np.finfo(values.dtype).eps)
        np.testing.assert_allclose(values, expected, slack, slack, err_msg=what)
    else:
        np.testing.assert_array_equal(values, expected, what)


def check(function, *pairs):
    """Apply a function to shared arrays and to their twins. What NumPy refuses must be refused."""
    arrays, twins = zip(*(p if isinstance(p, tuple) else (p, p) for p in pairs), strict=True)
    what = f"{function} of {[getattr(array, 'layout', array) for array in arrays]}"
    with warnings.catch_warnings(action="ignore"):
        try:
            expected = function(*twins)
        except (TypeError, ValueError, OverflowError) as error:
            with pytest.raises(type(error)):
                function(*arrays)
        else:
            agree(function(*arrays), expected, what)


def test_pieces_cover_each_threads_part_in_any_layout():
    rng = np.random.default_rng(0)
    for _ in range(150):
        shape, threads = (
            tuple(rng.integers(1, 12, rng.integers(1, 5)).tolist()),
            int(rng.integers(1, 7)),
        )
        layout = layouts.Layout(shape, threads, int(rng.choice([1, 2, 3, 7, 24, 50, 301])))
        numbers, thread = np.arange(layout.size).reshape(shape), int(rng.integers(threads))
        part = np.flatnonzero(numbers.ravel() // layout.block % threads == thread)
        visits = np.zeros_like(part)
        for own in boxes.own_pieces(layout, thread):
            for piece in own.chunks(int(rng.integers(20, 200)), square=rng.random() < 0.5):
                assert np.array_equal(piece.of(part), numbers[boxes.as_index(piece.box)])
                piece.of(visits)[...] += 1
        assert (visits == 1).all()


def test_ufuncs_broadcast_over_mixed_layouts(me, rounds):
    for seed in range(rounds):
        draw = Draw(1, seed)
        first = draw.pair()
        for name in UFUNCS[(seed + upc.THREADS) % 8 :: 8]:
            ufunc, shape = getattr(np, name), draw.narrower(first[1].shape)
            other = draw.one(draw.pair(shape), draw.pair(shape), draw.values(shape, "i2"), 2, 0.5)
            check(ufunc, *draw.one((first, other), (other, first)) if ufunc.nin == 2 else [first])
        check(np.where, draw.pair(draw.narrower(first[1].shape), "?"), first, 3)
        check(np.multiply.outer, draw.pair(draw.shape(1)), first)
        check(lambda a, b: np.clip(a, -1, b), first, draw.pair(first[1].shape, "i1"))
        check(lambda a: (a / 3).round(1), first)
        check(lambda a: np.add(a, 1, dtype="c16"), first)
        check(lambda a: (1 - a, -a, a == a, abs(a), 2**a), draw.pair(dtype="f4"))


@pytest.mark.slow
def test_results_can_go_into_arrays_of_other_layouts(me, rounds):
    def masked(a, b, mask, quotient, rest):
        assert np.divmod(a, b, out=(quotient, rest), where=mask)[1] is rest
        return quotient, rest

    def assigned(index):
        return lambda a, b: a.__setitem__(index, b) or a

    def reversed_in_place(a):
        a[::-1] = a
        return a

    def by_rows(m, v):
        m -= m[0]
        m[-1] += v
        return m

    for seed in range(rounds):
        draw = Draw(2, seed)
        shape = draw.shape()
        part = draw.narrower(shape)
        in_place = draw.one(
            operator.iadd, operator.imul, operator.ipow, operator.ixor, operator.itruediv
        )
        check(in_place, draw.pair(shape, "f8"), draw.pair(part, "u2"))
        check(in_place, draw.pair(shape, "i8"), 2)
        outs = draw.pair(shape, "f8"), draw.pair(shape, "i8")
        check(masked, draw.pair(shape, "i4"), 3, draw.pair(part, "?"), *outs)
        check(
            lambda a, b, mask: np.copyto(a, b, where=mask) or a,
            outs[0],
            draw.pair(part, "f4"),
            draw.values(shape, "?"),
        )
        rows = draw.rng.integers(-shape[0], shape[0], 5)
        for index in (
            slice(None),
            tuple(draw.one(slice(None, None, -2), slice(n // 2, None)) for n in shape),
            rows,
        ):
            selected = np.empty(shape)[index].shape
            check(assigned(index), draw.pair(shape, "i4"), draw.pair(draw.narrower(selected), "f8"))
        check(reversed_in_place, draw.pair(shape))
        check(by_rows, draw.pair((3, *shape), "i8"), draw.pair(part, "i4"))
        check(lambda a: a.fill(3) or a, draw.pair(shape))
    total, array = upc.shared(), shared(np.arange(5.0))
    assert array.sum(out=total) is total and total.value == 10
    agree(array / total, np.arange(5.0) / 10)


def test_reductions_keep_numpys_dtypes_along_any_axes(me, rounds):
    functions = [np.sum, np.min, np.max, np.any, np.all, np.mean, np.var, np.std, np.ptp]
    functions += [np.count_nonzero, np.bitwise_xor.reduce, np.subtract.reduce, np.argmax, np.argmin]
    for seed in range(rounds):
        draw = Draw(3, seed)
        a = draw.pair(dtype=draw.one(*set_apart("f2")))
        shape = a[1].shape
        for function in functions:
            options = {"axis": draw.axes(len(shape)), "keepdims": draw.one(False, False, True)}
            check(lambda x: function(x, **options), a)
        mask = draw.one(draw.pair(draw.narrower(shape), "?"), draw.values(shape, "?"))
        axis = draw.axes(len(shape))
        check(lambda x, m: x.sum(axis, initial=1, where=m), a, mask)
        check(lambda x, m: x.max(axis, initial=1, where=m), a, mask)
        check(lambda x, m: (x.mean(axis, where=m), x.var(axis, ddof=1, where=m)), a, mask)
        check(lambda x: x.prod(axis), draw.pair(shape, "i4"))
        check(
            lambda x, out: x.sum(0, out=out), draw.pair((2, *shape), "i1"), draw.pair(shape, "f8")
        )


def set_apart(dtype):
    return [other for other in DTYPES if other != dtype]


@pytest.mark.slow
def test_nans_follow_numpys_rules(me, rounds):
    functions = [np.max, np.min, np.argmax, np.argmin, np.nansum, np.nanmean, np.nanstd, np.nanmax]
    for seed in range(rounds):
        draw = Draw(4, seed)
        values = draw.values(draw.shape())
        values[draw.rng.random(values.shape) < draw.one(0.1, 0.7)] = np.nan
        a = draw.share(values), values
        for function in (*functions, np.nanmin, np.nanvar, np.sort, np.maximum.accumulate):
            axis = draw.one(*range(values.ndim), *[None] * isinstance(function, type(np.sum)))
            check(lambda x: function(x, axis=axis), a)


@pytest.mark.slow
def test_scans_and_sorts(me, rounds):
    record = np.dtype([("key", "i2"), ("name", "S2")])
    for seed in range(rounds):
        draw = Draw(5, seed)
        a = draw.pair(draw.one(draw.shape(), (211,), (2, 97), (97, 2)), draw.one(*set_apart("f2")))
        for function in (np.cumsum, np.sort):
            for axis in (None, *range(a[1].ndim)):
                check(lambda x: function(x, axis=axis), a)
        for ufunc in (np.subtract, np.minimum, np.logical_xor):
            check(lambda x: ufunc.accumulate(x, x.ndim - 1), a)
        check(lambda x: x.cumprod(0, "i8"), draw.pair(dtype="i1"))
        check(lambda x: x.sort(0) or x, a)
        records = np.zeros(60, record)
        records["key"], records["name"] = draw.values((60,), "i2"), draw.values((60,), "u1")
        check(lambda x: np.sort(x, order="name"), (draw.share(records), records))


@pytest.mark.slow
def test_products(me, rounds):
    for seed in range(rounds):
        draw = Draw(6, seed)
        n, k, m = (draw.one(1, 2, 5, 12, 31) for _ in range(3))
        cases = [((n, k), (k, m)), ((n, k), (k,)), ((k,), (k, m)), ((k,), (k,)), ((2, 60), (60, 2))]
        for left, right in (*cases, ((2, 1, n, k), (3, k, m)), ((3, n, k), (k,)), ((n, 2), (3, m))):
            a, b = (draw.pair(shape, draw.one(*set_apart("f2"))) for shape in (left, right))
            operands = draw.one((a, b), (a, b), (a[1], b), (a, b[1]))
            check(
                operator.matmul if len(right) > 2 else draw.one(operator.matmul, np.dot), *operands
            )
        check(operator.imatmul, draw.pair((n, k), "f8"), draw.pair((k, k), "i4"))
        check(np.vecdot, draw.pair((n, k), "c16"), draw.pair((k,), "f8"))
        check(np.dot, draw.pair(dtype="i1"), 2)
        for left, right in (((n, k), (3, k, 2)), ((2, 3, k), (2, 1, k, m)), ((2, 2), (2, 3, 2))):
            a, b = draw.pair(left, "i4"), draw.pair(right, "f8")
            check(np.dot, *draw.one((a, b), (a[1], b), (a, b[1])))


@pytest.mark.slow
def test_segments_and_reductions_in_order(me, rounds):
    for seed in range(rounds):
        draw = Draw(12, seed)
        a = draw.pair(draw.one(draw.shape(), (97,), (61, 2)), draw.one("?", "i1", "i8", "f8"))
        for axis, extent in enumerate(a[1].shape):
            starts = draw.rng.integers(extent, size=draw.one(1, 3, 20))
            ufunc = draw.one(np.add, np.maximum)
            for indices in (starts, (draw.share(np.sort(starts)), np.sort(starts)), starts[:0]):
                check(lambda x, at: ufunc.reduceat(x, at, axis), a, indices)
            mask = draw.pair(draw.narrower(a[1].shape), "?")
            check(lambda x, m: np.subtract.reduce(x, axis, initial=9, where=m), a, mask)
        with pytest.raises(IndexError, match="out of bounds"):
            np.add.reduceat(a[0], [0, len(a[1])])
    for size in (0, 1, 2):
        check(lambda x: np.subtract.reduce(x, initial=9), (shared(np.ones(size)), np.ones(size)))


@pytest.mark.slow
def test_copies_in_other_shapes_and_layouts(me, rounds):
    for seed in range(rounds):
        draw = Draw(7, seed)
        a = draw.pair()
        order, dtype = draw.rng.permutation(a[1].ndim).tolist(), draw.one(*DTYPES[:5], "U8")
        shape = draw.one((-1,), (-1, 1), a[1].shape[::-1], (a[1].shape[-1], -1), (-1, 5))
        check(lambda x: (x.T, x.transpose(order), x.swapaxes(0, -1), x.copy(), x.ravel()), a)
        check(lambda x: (x.reshape(shape), x.reshape(shape, order="F")), a)
        check(lambda x: (x.real.astype(dtype), x.imag), a)
        check(
            lambda x: (np.zeros_like(x), np.ones_like(x, "i2"), np.full_like(x, 2.5, shape=(3, 2))),
            a,
        )
        layout = draw.layout(a[1].ndim)
        moved = a[0].redistribute(**layout)
        agree(moved, a[1])
        assert moved.layout == upc.shared(a[1].shape, **layout).layout
        assert (moved + a[0]).layout == moved.layout == np.empty_like(moved).layout


WRITES = """
T[0, 1] = 5
T[0][1] = 5
T[:] += 1
T[1] += 1
T += 1
T[T > 0] = 1
T[[0]] = A[0, 0]
T.local += 1
T.local[:] = 1
T.local.fill(1)
T.fill(1)
T.sort()
np.cumsum(T, axis=0, out=T)
np.add.at(T, (0, 0), 1)
np.put(T, [0], 1)
T.ptr(0)[0] = 1
upc.memset(T, 0, 8)
"""


@pytest.mark.slow
@pytest.mark.shared_memory
@pytest.mark.parametrize("npes", [3])
def test_what_numpy_gives_as_a_view_is_read_only_while_the_original_lives(me):
    twin = np.arange(6.0).reshape(2, 3)
    for view in ("A.T", "A.reshape(3, 2)", "A.real", "A.ravel().reshape(2, 3).swapaxes(0, 1)"):
        for line in WRITES.strip().splitlines():
            names = {"np": np, "upc": upc, "A": shared(twin)}
            exec(f"T = {view}", names)
            with pytest.raises(ValueError, match=r"no view.*A\.T\.copy\(\)"):
                exec(line, names)
            agree(names["T"], eval(view, {"A": twin}), line)
            assert names["T"].local.sum() <= 15
            upc.barrier()
            exec(f"A = np.ones((1, 1))\n{line}", names)
    array = shared(twin)
    copies = [array.T.copy(), array.flatten(), array.T + 0, array.T.astype(float)]
    copies += [array.T.ravel(), array.ravel("F"), np.sort(array, None)]
    array += 1
    for copy in copies:
        copy += 1
        assert copy.sum() == 21


CHANGES = """
A += 1
A *= -1
A[::-1] = A
if me == 1: A[:] = 7
A.local[:] = 7
mine[:] = 7
for row in rows[me::3]: row[:] = 7
A += 1; del A, mine, rows
"""
USES = """
T[0, 1]
T[0][1]
T[::-1]
T[[1, 0], 1]
np.asarray(T)
np.median(T)
T.local
T.ptr(0)[0]
upc.memget(np.empty(1), T, 8)
upc.all_reduce(None, T)
np.take(T, [0])
T.sum()
T + 1
T.T
"""


@pytest.mark.slow
@pytest.mark.shared_memory
@pytest.mark.parametrize("npes", [3])
def test_what_numpy_gives_as_a_view_is_refused_once_the_original_has_changed(me):
    twin = np.arange(1.0, 7).reshape(2, 3)
    for view in ("A.T", "A.real", "A.ravel().reshape(3, 2).T"):
        for change in CHANGES.strip().splitlines():
            names = {"np": np, "upc": upc, "me": me, "A": shared(twin)}
            exec(f"mine, rows = A.local, list(A)\nT = {view}\nupc.barrier()\n{change}", names)
            upc.barrier()
            for use in USES.strip().splitlines():
                with pytest.raises(ValueError, match=r"no view.*has changed.*A\.T\.copy\(\)"):
                    exec(use, names)
    array = shared(twin)
    turned = array.T
    upc.barrier()
    if me == 1:
        array[0, 1] = 9
    # Only thread 1's part has changed, and no barrier has completed that.
    with pytest.raises(ValueError, match="turned is a copy"):
        turned.sum()
    assert turned[2][1] == 6 and turned[2].tolist() == [3, 6] and array.T.sum() == 28


@pytest.mark.slow
@pytest.mark.shared_memory
def test_a_rearranged_array_is_tied_to_its_original_just_where_numpy_gives_a_view(me, rounds):
    for seed in range(2 * rounds):
        draw = Draw(13, seed)
        twin = draw.values((2, 3, 4), "c16")
        array = draw.share(twin)
        result, expected = array, twin
        for _ in range(3):
            order, way = draw.rng.permutation(expected.ndim).tolist(), draw.one("C", "C", "F")
            shape = draw.one((24,), (6, 4), (2, 12), (4, 1, 6), (2, 2, 3, 2))
            step = draw.one(
                lambda x: x.transpose(order),
                lambda x: x.reshape(shape, order=way),
                lambda x: x.real,
            )
            result, expected = step(result), step(expected)
            agree(result, expected)
            for index in (
                -1,
                np.s_[::-2],
                np.s_[:0],
                (None, ..., 0),
                [-1, 0, 0],
                [],
                expected != 0,
            ):
                assert np.array_equal(result[index], expected[index]), index
            assert np.array_equal(result[-1][...], expected[-1][...])
        array += 1
        if np.shares_memory(twin, expected):
            with pytest.raises(ValueError, match="has changed"):
                result[...]
        else:
            agree(result + 0, expected)


BY_A_MASK = """
x[x < 0] = 0
x[x < 0] *= -1
x[x > 0] += 1
x[x > 9] = x[x > 9]
x[y > 0] = y[y > 0]
x[y > 0] = y[0, 0]
x[y > 0] = [1, 2] * 99
x[y > 0] = 2**70
x[rows] = 2.5
x[rows, :] = y[0]
x[rows] = y[rows]
x[rows] = y.max(axis=0)
x[:, columns] = 7
x[:, columns] = y[:, :1]
x[..., columns] -= 1
x[0, columns] = 7
x[rows, :, :] = 7
x[np.concatenate([rows, rows]) > 0] = 7
x[y.ravel() > 0] = 7
rows[rows] = False; x[rows] = 7
np.putmask(x, y, 7)
np.putmask(x, x < y, x * 2)
"""


@pytest.mark.slow
def test_an_assignment_by_a_shared_mask_is_made_once(me, rounds):
    def outcome(line, names):
        try:
            exec(line, {"np": np, **names})
        except (IndexError, ValueError, OverflowError) as error:
            return type(error)

    for seed in range(min(rounds, 2)):
        draw = Draw(15, seed)
        for line in BY_A_MASK.strip().splitlines():
            n, m = shape = draw.shape(2)
            pairs = {"x": draw.pair(shape, draw.one("i4", "f8")), "y": draw.pair(shape, "i8")}
            pairs |= {"rows": draw.pair((n,), "?"), "columns": draw.pair((m,), "?")}
            arrays, twins = ({name: pair[k] for name, pair in pairs.items()} for k in (0, 1))
            upc.barrier()
            assert outcome(line, arrays) == outcome(line, twins), line
            agree(arrays["x"], twins["x"], line)


@pytest.mark.slow
def test_questions_that_python_asks_of_an_array(me):
    twin = np.arange(6).reshape(2, 3)
    array = shared(twin)
    with pytest.raises(ValueError, match=r"ambiguous.*\.any\(\)"):
        bool(array == array)
    if me == 0:
        assert 4 in array and 6 not in array and 4 not in array[0]
        assert (array.item(4), array.item(-1), array.item(1, 0), array.item((0, 2))) == (4, 5, 3, 2)
        assert array.trace() == 4 and np.array_equal(array.argsort(), twin.argsort())


@pytest.mark.slow
def test_dates_text_and_other_byte_orders(me):
    draw = Draw(11)
    numbers = draw.values((5, 4), "i8")
    dates = numbers.astype("M8[D]")
    dates[1, 2] = "NaT"
    for values in (dates, numbers.astype("m8[s]"), numbers.astype("U2"), numbers.astype(">f8")):
        a = draw.share(values), values
        for function in (np.sort, np.transpose, np.zeros_like, np.count_nonzero):
            check(function, a)
        check(lambda x, y: (x == y[0], np.where(x < y[1], x, y)), a, values)
        for function in (np.max, np.argmin, np.ptp) if values.dtype.kind != "U" else ():
            check(lambda x: (function(x), function(x, axis=0)), a)
        if values.dtype.kind in "mf":
            check(lambda x: (x.sum(), x.mean(1), x.cumsum(0)), a)


@pytest.mark.slow
@pytest.mark.shared_memory
def test_records_and_single_elements_can_be_read_from_a_rearranged_array(me):
    records = np.zeros((2, 3), np.dtype([("key", "i1"), ("weight", "g")], align=True))
    records["key"], records["weight"] = np.arange(6).reshape(2, 3), np.nan
    array, pointers, one = shared(records), upc.shared((2, 3), upc.POINTER), shared(np.ones(1))
    if me == 0:
        pointers[0, 0] = array.ptr(0)
    turned, addresses, scalar = array.T, pointers.T, one.reshape(())
    assert turned[2, 1]["key"] == 5 and turned["key"].tolist() == records["key"].T.tolist()
    assert addresses[0, 0] == array.ptr(0) and not addresses[0, 1] and scalar.value == 1


@pytest.mark.slow
def test_arrays_of_no_elements(me):
    draw = Draw(8)
    for shape in ((0,), (0, 3), (4, 0)):
        a = draw.pair(shape, "f8")
        for function in (np.negative, np.sum, np.max, np.mean, np.cumsum, np.sort, np.transpose):
            check(function, a)
        for function in (np.sum, np.max, np.argmax, np.cumsum):
            check(lambda x: function(x, axis=0), a)
        check(lambda x: (x @ x.T, x.T @ x), a)


@pytest.mark.slow
@pytest.mark.shared_memory
@pytest.mark.parametrize("npes", [3])
def test_arrays_of_many_chunks(me):
    draw = Draw(9)
    values = draw.values((701, 613))
    for first, second in ((1, "*"), ("*", ("*", "*")), ((50, 7), 1000), (37, (0, 1))):
        a, b = ((shared(values, block=block), values) for block in (first, second))
        check(
            lambda x, y: (np.where(x > y[0], x, y), x.T, x.sum(0), y.argmax(1), y.cumsum(0)), a, b
        )
        check(lambda x, y: (x @ y.T, x @ y[0], np.sort(x, axis=None)), a, b)


@pytest.mark.slow
def test_a_halo_has_the_neighbours_cells(me, rounds):
    for seed in range(rounds):
        draw = Draw(10, seed)
        values = draw.values(draw.shape())
        tiled = values.ndim > 1
        array = shared(values, block=("*",) * values.ndim if tiled else "*")
        width, periodic = draw.one(0, 1, 2, 9), draw.one(False, True)
        padded = array.with_halo(width, periodic)
        assert padded.shape == tuple(n + 2 * width for n in array.local.shape)
        if array.local.size:
            around = tuple(slice(own[0], own[-1] + 1 + 2 * width) for own in array.local_indices)
            assert np.array_equal(
                padded, np.pad(values, width, "wrap" if periodic else "constant")[around]
            )
    rows = shared(np.arange(6.0 * upc.THREADS).reshape(-1, 3), block="*")
    expected = np.pad(
        np.arange(6.0 * upc.THREADS).reshape(-1, 3), ((1, 1), (0, 0)), constant_values=-1
    )
    assert np.array_equal(rows.with_halo((1, 0), fill=-1), expected[2 * me : 2 * me + 4])
    if upc.THREADS > 1:
        with pytest.raises(ValueError, match="redistribute"):
            upc.shared(20).with_halo()


@pytest.mark.slow
def test_sub_arrays_know_their_indices(me):
    values = np.arange(70).reshape(7, 10)
    for block in (1, 3, "*", 0, (2, 3)):
        row = shared(values, block=block)[4]
        assert np.array_equal(values[4][row.local_indices], row.local)


def test_padding_is_neither_computed_on_nor_counted(me):
    array = upc.shared(upc.THREADS + 1, block="*")
    array += 2
    with np.errstate(all="raise"):
        assert (1 / array).min() == 0.5 and np.log(array).all() and array.prod() == 2**array.size


def test_what_one_owner_meets_every_thread_hears_of(me):
    array = shared(np.arange(9.0))
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError, match="divide by zero"):
        1 / array
    with pytest.warns(RuntimeWarning, match="divide by zero") as caught:
        inverse = 1 / array
    assert [each.filename for each in caught] == [__file__]
    with pytest.raises(ValueError, match="negative integer powers"):
        2 ** (array.astype(int) - 1)
    assert inverse.max() == np.inf


@pytest.mark.slow
def test_bad_calls_are_refused_on_every_thread_and_change_nothing(me):
    array = shared(np.arange(6))
    with pytest.raises(ValueError, match=r"shapes \(5,\) and \(6,\)"):
        array + np.ones(5)
    with pytest.raises(ValueError, match=r"shape \(2, 6\) into shape \(6,\)"):
        array += np.ones((2, 6), int)
    with pytest.raises(TypeError, match="Cannot cast"):
        array += 0.5
    with pytest.raises(TypeError, match="Python objects"):
        array.astype(object)
    with pytest.raises(TypeError, match="mask"):
        np.add(array, np.ma.masked_equal(range(6), 2))
    with pytest.raises(ValueError, match="no view"):
        array.reshape(2, 3)[0, 1] = 5
    with pytest.raises(ValueError, match="ask for 'C' or 'F'"):
        array.reshape(2, 3).T.ravel("K")
    agree(array, np.arange(6))


@pytest.mark.slow
def test_a_private_target_gets_every_element(me):
    array, mine = shared(np.arange(7)), np.full(7, me)
    mine += array
    assert mine.tolist() == list(range(me, me + 7))


@pytest.mark.slow
def test_threads_on_different_branches_get_the_same_result(me):
    array = shared(np.arange(6.0))
    for k in range(6):
        result = array + k if me * k % 3 else np.add(array, k)
        agree(result, np.arange(6.0) + k)


@pytest.mark.slow
def test_a_result_is_not_reused_while_any_thread_can_reach_it(me):
    array, pointers = shared(np.arange(6.0)), upc.shared((), upc.POINTER)
    for k in range(6):
        result = array + k
        if k == 0 and me == upc.THREADS - 1:
            kept = result
        elif k == 1:
            part = result.local
        elif k == 2 and me == 0:
            pointers.value = result.ptr(5)
    assert pointers.value[0] == 7 and np.array_equal(part, array.local + 1)
    assert me != upc.THREADS - 1 or kept[:].tolist() == list(range(6))
