"""Seeded random loops with indirect accesses, and the data to run them on.

No program has a race: `H`, `G`, `S` and `P` are only read, each thread writes its own elements of
`W`, and `C` and `x` are changed only by sums.
"""

import random

RUNNER = """
def plain_mixed(h, n):
    h ^= h >> 2
    return (h * 7 + 1) % n

compiled_mixed, domain = jit(plain_mixed), upc.all_atomicdomain_alloc("i8")

def prepare(seed, n, length, block, bad, viewing):
    global arrays, x, out, given
    same, own = np.random.default_rng(seed), np.random.default_rng([seed, me])
    H, G, C = (upc.shared(n, kind, block) for kind in ("i8", "i2", "i8"))
    W = upc.shared((n, npes), "i4", (3, 1), grid=(npes, 1))
    S, P = upc.shared(length, "i4", "*"), upc.shared(length + 1, "i8", 5)
    arrays, x, out = (H, G, W, C, S, P), shmem.zeros(n, "i4"), np.zeros(length, "i8")
    # Some rows are empty, and one has a quarter of all the entries.
    starts = np.sort(same.integers(0, length * 3 // 4 + 1, length + 1))
    starts[length // 2 + 1 :] += length // 4
    values = same.integers(-n, n, n), same.integers(0, 9, n), same.integers(0, n, length), starts
    for array, value in zip((H, G, S, P), values):
        if me == 0:
            array[:] = value
    index = own.integers(-n, n, length)
    if bad and length:
        index[own.integers(length)] = n
    view = H.local if viewing else out
    given = (*arrays, x, index, starts, own.random(length) < 0.6, out, view, n, length)
    upc.barrier()

def call(function):
    try:
        value = tuple(map(int, function(*given)))
    except (IndexError, ZeroDivisionError) as error:
        value = type(error).__name__
    upc.barrier()
    return value, [array.local.tolist() for array in arrays], x.tolist(), out.tolist()

def outcome(function, case):
    prepare(*case)
    return call(function)
"""

_INDICES = [
    "index[k]",
    "index[k]",
    "mixed(index[k], n)",
    "S[k]",
    "H[S[k]]",
    "(k * k + i) % n",
    "j",
    "walk % n",
    "abs(index[k]) // 2 if mask[k] else S[k]",
]


def _statements(rng, exits):
    def at():
        return rng.choice(_INDICES)

    reads = [
        [f"total += H[{at()}]"],
        [f"out[k] += H[{at()}] - G[{at()}]"],
        ["if mask[k]:", f"    total += G[{at()}]"],
        [f"if G[{at()}] > 4 and H[{at()}] > 0:", "    total += 3"],
        ["if total % 3:", f"    total += H[{at()}]"],
    ]
    updates = [
        [f"W[{at()}, me] = total % 1000"],
        [f"W[{at()}, me] += 1"],
        [f"upc.atomic_relaxed(domain, upc.{rng.choice(['ADD', 'SUB'])}, C.ptr({at()}), k)"],
        ["if mask[k]:", f"    upc.atomic_relaxed(domain, upc.INC, C.ptr({at()}))"],
        ["shmem.atomic_add(x[j : j + 1], 2, k % npes)"],
    ]
    jumps = [["if not mask[k]:", "    continue"], [f"if G[{at()}] == 3:", "    continue"]]
    if exits:
        jumps = [
            ["if total % 211 == 210:", rng.choice(["    break", "    return total, k"])],
            [f"if G[{at()}] == 8 and k % 16 == 9:", "    break"],
            ["total += 100 // (k - 70)"],
        ]
    chosen = [*rng.sample(reads, 2), *rng.sample(updates, 2), rng.choice(jumps)]
    rng.shuffle(chosen)
    return [line for lines in chosen for line in lines]


def has_exits(seed):
    return seed % 2 == 1


def source(seed):
    """Give the text of `f`. Seeds go through single loops and nests, with exits and without."""
    rng = random.Random(seed)
    loops = [
        ["for i in upc.forall(length, affinity=P):", "for k in range(P[i], P[i + 1]):"],
        ["for k in range(length - 1, -1, -1):"],
        ["for k in upc.forall(length, affinity=P):"],
        ["for i in range(length):", "for k in range(starts[i], starts[i + 1]):"],
        ["for i in range(2):", "for k in range(i, length):"],
    ][seed % 5]
    body = ["j = abs(index[k]) % n", "walk = (5 * walk + 1) % 1009"]
    body += _statements(rng, has_exits(seed))
    if seed % 3 == 2:
        # The loop changes, through a view, elements of its own that it may be about to read.
        body.append("if len(view) and npes == 1: view[k % len(view)] = j")
    lines = ["total = walk = i = k = 0"]
    lines += ["    " * depth + loop for depth, loop in enumerate(loops)]
    lines += ["    " * len(loops) + line for line in body]
    lines.append("return total, k")
    head = "def f(H, G, W, C, S, P, x, index, starts, mask, out, view, n, length):\n"
    return head + "".join(f"    {line}\n" for line in lines)


def cases(seed, count, longest=300):
    """Give arguments for `prepare`. If the program has exits, some have an index out of range."""
    rng = random.Random(seed)
    lengths = [0, 3, *(rng.randint(20, longest) for _ in range(count - 2))]
    blocks = [0, 1, 3, "*"]
    sizes = [(rng.randint(1, 90), length, rng.choice(blocks)) for length in lengths]
    return [
        (seed + k, *size, has_exits(seed) and k % 3 == 2, seed % 3 == 2)
        for k, size in enumerate(sizes)
    ]
