"""Seeded random loops over shared arrays, and the layouts and bounds to run them on.

Sizes, layouts, bounds and strides are arguments, so one compilation serves many cases.
"""

import random

RUNNER = """
import types
params = types.ModuleType("params")

def outcomes(function, cases, viewing):
    found = []
    for shapes, dtype, layouts, aliased, numbers in cases:
        arrays = [upc.shared(s, dtype, **layout) for s, layout in zip(shapes, layouts)]
        for k, array in enumerate(arrays):
            mine = np.arange(array.local.size).reshape(array.local.shape)
            array.local[...] = (mine * 7 + me * 13 + k) % 101
        params.shift, shifts[0] = numbers[0] % 5, numbers[0] % 3
        np.random.seed(numbers[0] + me)
        # A view of A stops A from moving in bulk where it is cyclic, so only some programs get one.
        view = arrays[0].local.ravel() if viewing else np.zeros(1, dtype)
        upc.barrier()
        try:
            given = *arrays[:2], arrays[0 if aliased else 2], np.arange(400)
            value = tuple(map(int, function(*given, (0, [view]), *numbers)))
        except IndexError:
            value = "IndexError"
        upc.barrier()
        found.append((value, np.random.random(), [array.local.tolist() for array in arrays]))
    return found

shifts = np.zeros(1, "i8")
def plain_shifted(value, by=shifts):
    return value + by[0]
compiled_shifted = jit(plain_shifted)
"""


def _index(rng, names, injective):
    """An index for each variable. Unless `injective`, it may be indirect or stand still."""
    parts = []
    for name in names:
        forms = [
            name,
            f"{name} + 1",
            f"{name} - 1",
            f"{name} + d",
            f"n - 1 - {name}",
            f"c * {name}",
        ]
        forms += [] if injective else ["d", f"x[{name}] % n", f"{name} - 2", "t"]
        parts.append(rng.choice(forms))
    if not injective and rng.random() < 0.2:
        parts.reverse()
    return ", ".join(parts)


def _body(rng, names, alone):
    """Threads that work together write only C, each its own elements, and read only A and B."""
    last, own = names[-1], _index(rng, names, injective=True)

    def read():
        return f"{rng.choice('ABC' if alone else 'AB')}[{_index(rng, names, injective=False)}]"

    def write():
        index = _index(rng, names, injective=False) if alone and rng.random() < 0.3 else own
        return f"C[{index}] {rng.choice(['=', '=', '^='])} ({read()} - 2 * {read()}) % 128"

    extras = [
        [f"total += {read()} * x[{last}]"],
        [f"total += A[{', '.join([*names[:-1], last + ' - 1'])}] - A[{', '.join(names)}]"],
        [f"if {last} > d:", f"    total += {read()}"],
        [f"if {read()} % 3 == 0:", f"    {write()}"],
        [f"if {last} == d + 2:", "    continue"],
        ["if total % 97 == 96:", "    break"],
    ]
    outside = [
        ["total += params.shift"],
        [f"total += shifted({read()})"],
        ["total += np.random.randint(9)"],
    ]
    statements = [[write()], *rng.sample(extras, 2), rng.choice(outside)]
    if alone and rng.random() < 0.6:
        statements.append([f"if len(views[1][0]): views[1][0][{last} % len(views[1][0])] = t % 99"])
    rng.shuffle(statements)
    return [f"t = {last} + 1", *(line for lines in statements for line in lines)]


def source(seed):
    """Give the text of `f`. Seeds go through one and two axes, on one thread and on all."""
    rng = random.Random(seed)
    names, alone = ["i", "j"][: 1 + seed % 2], seed // 2 % 2
    ranges = ["range(lo, hi, step)", rng.choice(["range(1, n - 1)", "range(lo, hi, step)"])]
    loops = [f"for {name} in {text}:" for name, text in zip(names, ranges, strict=False)]
    affinity = rng.choice(["C", "C", "A", None])
    if alone:
        loops.insert(0, "if me == npes - 1:")
    elif len(names) == 2 and affinity and rng.random() < 0.6:
        loops = [f"for i, j in upc.forall(({', '.join(ranges)}), affinity={affinity}):"]
    else:
        loops[0] = f"for i in upc.forall({ranges[0]}, affinity={affinity}):"
    lines = [
        f"total = {' = '.join(names)} = 0",
        *("    " * depth + loop for depth, loop in enumerate(loops)),
    ]
    lines += ["    " * len(loops) + line for line in _body(rng, names, alone)]
    lines.append(f"return total, {', '.join(names)}")
    head = "def f(A, B, C, x, views, n, lo, hi, step, c, d):\n"
    return head + "".join(f"    {line}\n" for line in lines)


def _layout(rng, shape, threads, tiled):
    if tiled:
        rows = rng.choice([k for k in range(1, threads + 1) if threads % k == 0])
        grid = (threads,) if len(shape) == 1 else (rows, threads // rows)
        return {"block": tuple(rng.choice([1, 2, 5, 9, "*", "*"]) for _ in shape), "grid": grid}
    block = rng.choice([0, 1, 2, 3, 8, 17, "*", "*", shape[-1], 2 * shape[-1]])
    return {"block": block, **({"owner": rng.randrange(threads)} if block == 0 else {})}


def cases(seed, threads, count):
    """Give arguments for `source(seed)`. On one thread, some go out of range."""
    rng = random.Random(seed)
    axes, alone, tiled = 1 + seed % 2, seed // 2 % 2, (seed % 4 in (1, 2)) != seed // 4 % 2
    aliased, twins = alone and seed % 3 == 0, rng.random() < 0.5
    dtype, found = ("i8", "u1", "i2")[seed % 3], []
    for _ in range(count):
        n = rng.randint(3, 130 if axes == 1 else 24)
        c, d = rng.choice([1, 2, -1]), rng.randint(0, 2)
        extent = 2 * n + 2 if not alone or rng.random() < 0.7 else n
        # Arrays that differ in layout do so in every case, which spares a compilation.
        shapes = [(extent + k * (not twins),) * axes for k in range(3)]
        layouts = [_layout(rng, shape, threads, tiled) for shape in shapes]
        bounds = [rng.randint(-3 if alone else 1, 2), n - rng.randint(0, 2)]
        step = rng.choice([1, 1, 1, 2, 3, threads, -1, -2])
        numbers = (n, *bounds[:: 1 if step > 0 else -1], step, c, d)
        found.append((shapes, dtype, layouts[:1] * 3 if twins else layouts, aliased, numbers))
    return found
