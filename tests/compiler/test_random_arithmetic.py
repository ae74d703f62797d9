"""Random expressions over numbers of every type give the interpreter's values."""

import os
import random

import numpy as np
import pytest

#: For a longer search: PGASLAB_LOOP_SEEDS=200 pytest tests/compiler/test_random_arithmetic.py
SEEDS = range(int(os.environ.get("PGASLAB_LOOP_SEEDS", "2")))
SETUP = """
import math
rng = np.random.default_rng(SEED)
def draw(dtype):
    if dtype[0] == "f":
        return (rng.standard_normal(12) * 9).astype(dtype)
    return rng.integers(0, 256, 12 * int(dtype[1]), "u1").view(dtype) >> rng.integers(
        0, 8 * int(dtype[1]), 12).astype(dtype)
u1, i1, u2, i4, u4, i8, u8, f4, f8 = map(draw, "u1 i1 u2 i4 u4 i8 u8 f4 f8".split())
U1, I2, U8, F4 = (upc.shared(12, dtype) for dtype in ("u1", "i2", "u8", "f4"))
for array in (U1, I2, U8, F4):
    array.local[:] = draw(array.dtype.str[1:])
n, x, wide, pair = 7, 0.3, np.float64(0.7), (3, 0.1)
def plain_twice(v):
    return 2 * v
twice = jit(plain_twice)

def outcome(text, k):
    "Give the interpreter's value, or None if it has none or overflows."
    try:
        with np.errstate(all="raise"):
            value = eval(text, globals() | {"twice": plain_twice, "k": k})
            return float(value), float(value % 1009)
    except (ArithmeticError, TypeError):
        return None
"""
ANYWHERE = "u1[k] u2[k] u4[k] i8[k] f4[k] f8[k] U1[k] I2[k] F4[k] k n x wide pair[0] pair[1] 3 0.1"
ANYWHERE += " len(u1) U1.shape[0] math.pi"
# Beside a uint64, NumPy makes floats of small signed integers, and compiled code does not.
POOLS = [f"{ANYWHERE} i1[k] i4[k] -5".split(), f"{ANYWHERE} u8[k] U8[k] u8[k] np.uint64(9)".split()]
FORMS = [f"({{}} {op} {{}})" for op in [*"+-*+-*/%&|^", "//"]]
FORMS += ["({} >> 3)", "({} >> 9 * k)", "abs({})", "twice({})", "float({})", "-{}", "~u1[k]"]


def expression(rng, pool, depth):
    if depth == 0:
        return rng.choice(pool)
    return rng.choice(FORMS).format(*(expression(rng, pool, rng.randrange(depth)) for _ in "ab"))


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_arithmetic_is_the_interpreters_unless_that_overflows(labs, seed):
    rng, lab = random.Random(seed), labs(1)
    pool = POOLS[seed % 2]
    texts = [expression(rng, pool, 2) for _ in range(30)]
    texts += [f"int({expression(rng, pool, 1)} {op} {rng.choice(pool)})" for op in ("<", "==")]
    lab.run(SETUP.replace("SEED", str(seed)))
    found = lab.run(f"[[outcome(text, k) for k in range(12)] for text in {texts}]").values[0]
    expected = {text: row for text, row in zip(texts, found, strict=True) if any(row)}
    assert len(expected) > 15
    body = "".join(
        f"        if wanted[{e}, k]:\n            v = {text}\n"
        f"            out[{e}, k, 0], out[{e}, k, 1] = v, v % 1009\n"
        for e, text in enumerate(expected)
    )
    lab.push(wanted=np.array([[pair is not None for pair in row] for row in expected.values()]))
    lab.run(f"@jit(opt=0)\ndef f(out):\n    for k in range(12):\n{body}")
    out = lab.run("out = np.zeros((*wanted.shape, 2)); f(out); out.tolist()").values[0]
    for (text, row), compiled in zip(expected.items(), out, strict=True):
        assert [want and tuple(got) for want, got in zip(row, compiled, strict=True)] == row, text
