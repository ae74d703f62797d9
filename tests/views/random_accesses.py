"""Seeded programs of every kind of access, and who touches what in them, worked out with NumPy.

Each statement is one PE's, between barriers, and each write stores a value that is new.
"""

import random

import numpy as np

#: Loops that reach their elements in every way that the optimiser tells apart. `v` is new.
COMPILED = """
@jit(opt={opt})
def strided(A, first, stop, step, v):
    for i in range(first, stop, step): A[i] = v
@jit(opt={opt})
def chosen(A, mask, v):
    for i in range(len(mask)):
        if mask[i]: A[i] = v
@jit(opt={opt})
def until(A, stop):
    t = 0
    for i in range(len(A) - 1):
        t += A[i] * A[i]
        if i == stop: break
        t += A[i + 1]
    return t
@jit(opt={opt})
def inside(M, low, high):
    t = 0
    for i in range(M.shape[0]):
        for j in range(M.shape[1]):
            if low <= j < high: t += M[i, j]
    return t
@jit(opt={opt})
def indirect(A, index, x, pe, v):
    for k in range(len(index)): A[index[k]] = v
    for k in range(len(index)): shmem.p(x[index[k] % 23 : index[k] % 23 + 1], v, pe)
@jit(opt={opt})
def remote(x, first, stop, step, mask, pe, v):
    t = 0
    for i in range(first, stop, step):
        shmem.p(x[i : i + 1], v, pe)
        if mask[i]: t += shmem.g(x[22 - i : 23 - i], pe)
    return t
"""
SHAPES = {"A": (150,), "M": (7, 9), "x": (23,), "y": (23,), "u": (4, 5)}


class Program:
    """`setup` and `text` are two cells. `written` and `read` are [by, on, *index], `on` being 0
    for a shared array, and `plain` is the same for the stores of plain NumPy."""

    def __init__(self, seed, n, statements=14, compiled=False, watch=False):
        self.random, self.n, self.watch = random.Random(seed), n, watch
        pick = self.random.choice
        self.block, tile = pick([1, 2, 7, -(-150 // n)]), pick(["1", "4", "(2, 3)", "(1, 1)", "0"])
        self.setup = (
            f"A = upc.shared(150, 'i8', block={self.block})\n"
            f"M = upc.shared((7, 9), 'i4', block={tile})\n"
            f"x, y = shmem.zeros(23, 'i8'), shmem.zeros(23, 'i8')\n"
            f"u = shmem.zeros((4, 5), 'i2', order='{pick('CF')}')"
        )
        self.written, self.read, self.plain = (
            {
                name: np.zeros((n, 1 if name.isupper() else n, *shape), bool)
                for name, shape in SHAPES.items()
            }
            for _ in range(3)
        )
        kinds = [
            getattr(self, name)
            for name in dir(self)
            if name.startswith("jit_" if compiled else "do_")
        ]
        lines = []
        for value, kind in enumerate(self.random.sample(kinds * 3, statements), 1):
            self.v = value
            self.by, self.on = self.random.randrange(n), self.random.randrange(n)
            text = kind()
            lines += [
                text if kind == self.do_collective else f"if me == {self.by}: {text}",
                "upc.barrier()",
            ]
        self.text = "\n".join(lines)

    def expected(self, name):
        """Give the writers and the readers of each element, in the order of [on, *index]."""
        written = self.written[name] | (
            self.plain[name] & (self.watch | ~self.written[name].any(axis=0))
        )
        return tuple(
            [tuple(np.flatnonzero(row).tolist()) for row in each.reshape(self.n, -1).T]
            for each in (written, self.read[name])
        )

    def compare(self, name, data):
        """Hold the table of an affinity map to the model, and to the values that have changed."""
        data = data.sort_values(["index"] if name.isupper() else ["pe", "index"])
        found = data["written_by"].tolist(), data["read_by"].tolist()
        assert found == self.expected(name), f"{name} in\n{self.setup}\n{self.text}"
        if name != "y":  # A collective may copy zeros into it.
            assert data["written_by"].map(bool).tolist() == (data["value"] != 0).tolist()

    def touch(self, table, name, index):
        table[name][self.by, 0 if name.isupper() else self.on][eval(f"np.s_[{index}]")] = True

    def span(self, extent):
        first = self.random.randrange(extent)
        return first, self.random.randint(first + 1, extent), self.random.choice([1, 1, 2, 3, 5])

    def slices(self, name):
        return ", ".join("{}:{}:{}".format(*self.span(extent)) for extent in SHAPES[name])

    def mask(self, shape):
        return f"np.random.default_rng({self.random.randrange(99)}).random({shape}) < 0.3"

    def index(self, name):
        shape, r = SHAPES[name], self.random
        return r.choice(
            [
                ", ".join(str(r.randrange(-extent, extent)) for extent in shape),
                ", ".join(str([r.randrange(extent) for _ in range(5)]) for extent in shape),
                self.slices(name),
                self.mask(shape),
                f"::-{r.randint(2, 9)}",
            ]
        )

    def do_shared_write(self):
        self.touch(self.written, name := self.random.choice("AM"), index := self.index(name))
        return f"{name}[{index}] = {self.v}"

    def do_shared_read(self):
        self.touch(self.read, name := self.random.choice("AM"), index := self.index(name))
        return f"np.asarray({name}[{index}])"

    def do_pointer(self):
        first = self.random.randrange(140)
        self.touch(self.written, "A", f"{first + 1}:{first + 9}:3")
        self.touch(self.read, "A", first + 9)
        return f"p = A.ptr({first}); p[1:9:3] = {self.v}; p[9]"

    def do_put(self):
        self.touch(self.written, name := self.random.choice("xu"), index := self.slices(name))
        put = self.random.choice(["put", "put_nbi"])
        sides = f"t = {name}[{index}]; s = np.full(t.shape, {self.v}, t.dtype)"
        return f"{sides}; shmem.{put}(t, s, {self.on})"

    def do_get_into_the_heap(self):
        self.touch(self.read, "x", index := self.slices("x"))
        source, self.on = self.on, self.by
        self.touch(self.written, "y", index)
        return f"shmem.get(y[{index}], x[{index}], {source})"

    def do_atomic(self):
        self.touch(self.written, "x", k := self.random.randrange(23))
        if fetch := self.random.choice(["", "fetch_"]):
            self.touch(self.read, "x", k)
        return f"shmem.atomic_{fetch}add(x[{k}:{k + 1}], {self.v}, {self.on})"

    def do_failed_swap(self):
        self.touch(self.read, "x", k := self.random.randrange(23))
        return f"shmem.atomic_compare_swap(x[{k}:{k + 1}], -1, 5, {self.on})"

    def do_plain_store(self):
        self.on = self.by
        self.touch(self.plain, name := self.random.choice("xu"), index := self.index(name))
        return f"{name}[{index}] = {self.v}"

    def do_local_store(self):
        own = np.flatnonzero(np.arange(150) // self.block % self.n == self.by)
        index = "{}:{}:{}".format(*self.span(len(own)))
        self.touch(self.plain, "A", eval(f"own[{index}]").tolist())
        return f"A.local[{index}] = {self.v}"

    def do_plain_read(self):
        self.on, name = self.by, self.random.choice("xu")
        index = self.index(name)
        if self.watch:
            self.touch(self.read, name, index)
        return f"np.sum({name}[{index}])"

    def do_collective(self):
        n, k, root = self.n, self.random.randint(1, 3), self.by
        text, source, target = self.random.choice(
            [
                (f"broadcast(y[2:], x[1:], {root}, {k})", f"1:{1 + k}", f"2:{2 + k}"),
                (f"sum_reduce(y[5:], x, {k})", f":{k}", f"5:{5 + k}"),
                (f"fcollect(y, x[7:], {k})", f"7:{7 + k}", f":{n * k}"),
                ("alltoalls(y, x, 2, 3, 1)", f":{3 * n}:3", f":{2 * n}:2"),
            ]
        )
        for pe in range(n):
            self.by = self.on = pe
            self.touch(self.written, "y", target)
            if self.by == root or not text.startswith("broadcast"):
                self.touch(self.read, "x", source)
        return f"shmem.{text}"

    def jit_strided(self):
        first, stop, step = self.span(150)
        self.touch(self.written, "A", f"{first}:{stop}:{step}")
        steps = range(first, stop, step)[:: self.random.choice([1, -1])]
        return f"strided(A, {steps.start}, {steps.stop}, {steps.step}, {self.v})"

    def jit_chosen(self):
        self.touch(self.written, "A", mask := self.mask(150))
        return f"chosen(A, {mask}, {self.v})"

    def jit_until(self):
        self.touch(self.read, "A", f":{(stop := self.random.randrange(140)) + 1}")
        return f"until(A, {stop})"

    def jit_inside(self):
        low, high, _ = self.span(9)
        self.touch(self.read, "M", f":, {low}:{high}")
        return f"inside(M, {low}, {high})"

    def jit_indirect(self):
        index = [self.random.randrange(150) for _ in range(6)]
        self.touch(self.written, "A", index)
        self.touch(self.written, "x", [k % 23 for k in index])
        return f"indirect(A, np.array({index}), x, {self.on}, {self.v})"

    def jit_remote(self):
        (first, stop, step), mask = self.span(23), self.mask(23)
        self.touch(self.written, "x", f"{first}:{stop}:{step}")
        self.touch(self.read, "x", [22 - i for i in range(first, stop, step) if eval(mask)[i]])
        return f"remote(x, {first}, {stop}, {step}, {mask}, {self.on}, {self.v})"
