"""Each form of access, against the elements that really change or that the outcome depends on."""

import collections
import copy
import functools
import io
import itertools
import math
import operator
import pickle
import statistics
import warnings

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.ndimage
import scipy.sparse

from pgaslab.observer.instrumented import code_for

#: `x` and `y` have 6 elements and `M` is 3 by 4, all in the pool with random strides. `p` is
#: private, `i` an index, `I` three indices, and `k` and `K` are masks.
FORMS = """
r = x[i]
r = x[np.int32(i)], M[-1, 2], M[1][-2]
r = x[1:4] * 1
r = x[I]
r = x[list(I)]
r = x[k]
r = M[K]
r = M[:, I % 4]
r = M[I % 3, I % 4]
r = M[np.ix_([0, 2], [1, -1])]
r = M[..., None][[2], 1:3]
r = M[[True, False, True], ::2]
r = M[1, 2, ...] + 0
r = x[1:].shape, x.dtype, len(x), M.T.shape, M.reshape(3, 2, 2).ndim, x.view("i8").size, x.real.size
r = len(np.asarray(x)), np.shape(M), np.zeros_like(x), len(np.split(x, 2)), np.flip(M).shape
r = len(list(M)), len([*M]), x is y, isinstance(x, list), len({"a": x}), np.diagonal(M, 9).size
r = np.full_like(x, 2), np.broadcast_to(x, (2, 6)).shape, np.diag(M).shape, np.atleast_2d(x).shape
r = M.ravel()[:0].size if M.flags.c_contiguous else 0
r = np.array(x), np.asarray(y, "f4")
r = x.astype("f8", copy=False).size, y.astype("f4")
x[i] = 5
M[2, -3] = x[i]
x[1:5:2] = 5
x[:] = y
x[...] = [y[0], 1, 2, 3, 4, y[5:][0, ...]]
x[I] = 5
x[k] = y[k]
M[K] = 5
M[:, I % 4] = 5
x[i], y[i] = y[i], x[i]
for x[i] in [5]: pass
p[:] = x; r = p
p[I] = x[:3].sum(); r = p
x += 1
x[1:3] *= y[:2]
x[i] -= 1
x[I] += 1
M[K] /= 2
p += x; r = p
box = [x]; box[0] += 1
box = collections.UserDict(); box.a = x; box.a **= 2
x.real = 5
x.real += 5
x.flat = 5
M.flat[[1, 7]] = 5
M.flat[2:9:3] += 1
r = M.flat[5], M.flat[-1], M.flat[1:3]
r = list(M.flat)
r = next(M.flat)
r = list(itertools.islice(M.flat, 3))
r = x.item(i), M.item(1, 2), M.item(7)
r = x + y
r = 2 - x
r = -x, abs(y)
r = x @ y
r = x < 9, 0 < y[:1] < 9
r = p * [x, y]
r = 0.0 in x
r = 0.0 not in y
r = 1 if x[i : i + 1 or None] else 2
r = not x[:1], type(y[:1] and 3)
r = [1 for v in [x[:1], y[:1]] if v]
r = [v for v in x]
r = []; [r.append(v) for _, v in zip(range(2), x)]
r = [v for row in M[1:] for v in row]
a, b, *r = x; r += [a, b]
(a, b), c = M[:2, :2]; r = a, b
r = [a + b for a, b in M[:, :2]]
r = [a + b for _, (a, b) in enumerate(M[:, :2])]
(a, b), _ = iter([x[:2], y]); r = a, b
r = [*x], (lambda *v: v)(*y)
r = list((lambda: (yield from x))())
r = next(reversed(x))
r = list(x), tuple(y)
r = sum(x), sum(M)
r = sum(v for v in [x, y])
r = min(x), max(y)
r = max(x[:1], x[1:2]) + 0
r = sorted(x)
r = sorted(range(3), key=lambda n: x[n : n + 1])
r = sorted([(2, x), (1, y)])[0][0], len(copy.copy([x])), "x" in {"x": x}, bool([x]), len([x] + [y])
r = sum({1: x, 2: y}.values())
r = list(itertools.chain.from_iterable([x, y[:2]])), list(itertools.starmap(max, M[:, :1].T))
r = list(itertools.accumulate([x[:1] + 0, y[:1]])), len(list(filter(None, [M[0, :1]])))
r = np.ndarray(3, buffer=pool).size, np.asarray(a=x).size
r = max([x, y], key=np.sum) is x, max([x, y], key=np.min) is x
r = list(map(np.sum, [x, y]))
r = functools.reduce(operator.add, [x, y])
r = functools.partial(np.add, x)(1)
r = all(y), any(v == 0 for v in x)
r = float(x[0, ...]), int(y[1, ...]), math.floor(y[2, ...])
r = math.fsum(x), statistics.fmean(y)
r = list(collections.deque(x)), dict(zip("ab", y))
r = []; r.extend(x); r += y; r = list(r)
r = []; r[:] = x
r = str(x), repr([y])
r = f"{x} {y[:2]!r}"
r = "%s" % x, "{}".format(y)
r = io.StringIO(); print(x, {1: y}, file=r); r = r.getvalue()
with np.printoptions(threshold=4, edgeitems=1): r = str(x), str(M)
r = copy.copy(x), copy.deepcopy([y]), pickle.loads(pickle.dumps(M))
r = x.tolist(), y.tobytes(), M.copy()
r = x.sum(), y.mean(), M.max(axis=0)
r = np.ndarray.sum(x)
r = x.dot(y)
r = np.concatenate([x, y]), np.stack((M[0], M[2]))
r = np.linalg.norm(x), np.fft.fft(y)
r = np.einsum("i,i", x, y)
r = np.sort(x)
r = np.sum(x, where=k)
r = M.sum(where=K)
r = np.apply_along_axis(lambda row: row[0], 1, M)
r = np.add.reduce(x), np.multiply.outer(y, [1, 2])
r = np.add.reduceat(x, [2, 4])
np.add(x, 1, out=y)
np.add(x, 1, y)
np.modf(x, out=(y, None))
np.add(x, 1, out=y, where=k)
np.add(x[:4], 1, out=M, where=K)
np.add.at(x, I, 1)
np.add.at(p, [0, 1], x[:2]); r = p
np.cumsum(x, 0, None, y)
x.clip(-9e99, 9e99, out=y)
M.sum(1, None, x[:3])
r = M @ p[:4]
r = np.take(x, I), y.take([9], mode="wrap")
r = M.take([1, 9], 1, mode="clip")
r = np.take_along_axis(M, I[:, None] % 4, 1)
r = np.compress(k, x), M.compress([0, 1], axis=0), np.extract(k, y)
r = np.where(k, x, y)
r = np.choose(k * 1, [x, y])
r = np.tril(M), np.delete(x, 2), np.repeat(y, k * 2)
r = M.trace(1), np.diag(x)
np.put(x, I, 5)
M.put([1, -1], x)
np.putmask(x, k, y)
np.place(x, k, y)
np.copyto(x, y, where=k)
np.copyto(M, x[:4])
np.fill_diagonal(M, 5)
np.put_along_axis(M, I[:, None] % 4, 5, 1)
x.fill(5)
x.sort()
x.byteswap(inplace=True)
np.random.default_rng(i % 6).shuffle(x); x += 1
np.random.default_rng(1).random(out=pool[:3])
x.__setitem__(i, y.__getitem__(2)); operator.setitem(y, 0, operator.getitem(M, (0, 0)))
x.__iadd__(1); operator.imul(y, 2)
setattr(x, "real", 5)
m = memoryview(pool[:4]); m[1] = m[2]
m = memoryview(pool[:4]); m[:2] = m[2:]
m = pool[:4].data; r = list(m[:1]), m[1:2].tolist(), bytes(m[2:3]), len(m), [v for v in m[3:]]
io.BytesIO(bytes(16)).readinto(pool[2:6])
s = pool[:6].view("f8,f8"); s[1]["f0"] = s[2]["f1"]
s = pool[:6].view("f8,f8"); s["f1"][1:] += 1; s[0] = s[1]
s = pool[:6].view("f8,f8,f8"); r = s[["f0", "f2"]].tolist()
s = pool[:6].view("f8,f8").view(np.recarray); s.f0 = 5
r = scipy.fft.fft(x), scipy.linalg.norm(y)
scipy.ndimage.uniform_filter(x, 3, output=y)
r = scipy.sparse.eye_array(6) @ x
""".strip().splitlines()
#: These have integers in the pool, and use them as indices.
INDEXING = ["r = p[n]", "p[n] = 5; r = p", "r = p[: n[0, ...]].size", "r = [4, 5, 6][n[1, ...]]"]
MODULES = {
    module.__name__: module
    for module in (collections, copy, functools, io, itertools, math, operator, pickle, statistics)
} | {"np": np, "scipy": scipy}


def names_on(pool, seed):
    random = np.random.default_rng(seed)

    def strided(room, count):
        step = random.choice([1, 2, -1, -2])
        return room[::step][:count]

    shape = random.integers(2)
    M = pool[24:].reshape(6, 4)[::-2] if shape else pool[24:].reshape(4, 6)[:, 1:4].T
    k, K = random.permutation(6) < 3, random.random((3, 4)) < 0.5
    chosen = {"i": int(random.integers(-6, 6)), "I": random.permutation(6)[:3] - 3, "k": k, "K": K}
    arrays = {"x": strided(pool[:12], 6), "y": strided(pool[12:24], 6), "M": M, "pool": pool}
    return MODULES | chosen | arrays | {"p": np.arange(1.0, 7), "r": None}


def outcome(code, pool, contents, seed):
    pool[:] = contents
    names = names_on(pool, seed)
    with np.errstate(all="ignore"):
        exec(code, names)
    return pickle.dumps(names["r"]), pool.copy()


def truth(code, seed):
    """Find the elements that change, and those that a result or a changed element depends on."""
    pool, random = np.zeros(48), np.random.default_rng(seed)
    fillings = [random.uniform(1, 8, 48) for _ in range(8)]
    ends = [outcome(code, pool, contents, seed) for contents in fillings]
    written = np.any([end != start for (_, end), start in zip(ends, fillings, strict=True)], 0)
    (result, end), read = ends[0], set()
    for place, value in itertools.product(range(48), (0.0, 99.5)):
        if place not in read:
            changed = np.where(np.arange(48) == place, value, fillings[0])
            other, other_end = outcome(code, pool, changed, seed)
            if other != result or other_end[written].tobytes() != end[written].tobytes():
                read.add(place)
    return read, set(np.flatnonzero(written).tolist()), fillings[0], ends[0]


@pytest.mark.parametrize("form", FORMS)
def test_exactly_the_bytes_that_matter_are_seen(watching, form):
    with warnings.catch_warnings(action="ignore"):
        code = watching.compile(form)
    seed = sum(form.encode())
    read, written, contents, (result, end) = truth(code, seed)
    checked_result, checked_end = outcome(code_for(code), watching.pool, contents, seed)
    assert (checked_result, checked_end.tobytes()) == (result, end.tobytes())
    assert watching.misses == []
    assert watching.words(watching.writes) == written
    assert watching.words(watching.reads) == read


@pytest.mark.parametrize("form", INDEXING)
def test_an_index_that_is_symmetric_is_read(watching, form):
    n = watching.pool[:2].view(np.int64)
    watching.run(form, {"n": n, "p": np.zeros(3)})
    expected = {0} if "[0," in form else {1} if "[1," in form else {0, 1}
    assert (watching.words(watching.reads), watching.writes) == (expected, set())


def random_index(random, shape):
    parts, length = [], random.integers(1, 4)
    for extent in shape[: random.integers(1, len(shape) + 1)]:
        ends = random.integers(-extent - 1, extent + 2, 2).tolist()
        options = [
            int(random.integers(-extent, extent)),
            slice(*ends, int(random.choice([1, 2, -1]))),
            slice(None),
            random.integers(-extent, extent, length),
            random.integers(-extent, extent, (2, 1)).tolist(),
            random.permutation(extent) < 1,
        ]
        parts += [None] * (random.random() < 0.1) + [options[random.integers(len(options))]]
    return tuple(parts)


def test_random_indices_of_random_views_of_bytes(watching):
    random = np.random.default_rng(9)
    read, write = (code_for(watching.compile(t)) for t in ("v[i].copy()", "v[i] = 1"))
    for _ in range(400):
        dtype = random.choice(["u1", "u2", "u4"])
        order, steps = random.permutation(3), random.choice([1, -1, 2], 3)

        def view(memory, order=order, steps=steps):
            cube = memory[:60].reshape(3, 4, 5).transpose(order)
            return cube[tuple(slice(None, None, step) for step in steps)]

        v = view(watching.pool.view(dtype))
        index = random_index(random, v.shape)
        numbers = np.ravel(view(np.arange(60))[index]).tolist()
        expected = {number * v.itemsize + k for number in numbers for k in range(v.itemsize)}
        watching.clear()
        exec(read, {"v": v, "i": index})
        assert (watching.reads, watching.writes) == (expected, set()), index
        watching.clear()
        exec(write, {"v": v, "i": index})
        assert (watching.reads, watching.writes) == (set(), expected), index


def test_accesses_come_in_order_and_at_their_lines(watching):
    text = """
def later():
    x[3] = 1
    return 0
for v in x[:2]:
    x[2] = v
x[:1] + later()
(x[4:5]
    .copy()
    .sum())
"""
    watching.run(text, {"x": watching.pool})
    assert watching.log == [
        ("read", [0], 5), ("write", [2], 6), ("read", [1], 5), ("write", [2], 6),
        ("write", [3], 3), ("read", [0], 7), ("read", [4], 9),
    ]  # fmt: skip


@pytest.mark.parametrize(
    "form", ["x[99]", "x[[99]] = 1", "x + x[:2]", "x[:2] = x", "np.take(x, 99)", "x.fill()"]
)
def test_an_access_that_fails_touches_nothing(watching, form):
    with pytest.raises((IndexError, ValueError, TypeError)):
        watching.run(form, {"x": watching.pool, "np": np})
    assert (watching.log, watching.misses) == ([], [])
