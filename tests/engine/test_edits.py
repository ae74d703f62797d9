"""A check's inputs reach an answer however it is laid out."""

import ast
import builtins

import numpy as np
import pytest

from pgaslab.engine.edits import BUILTINS, InputLost, edit


@pytest.mark.parametrize(
    ("cell", "result"),
    [
        ("n = 1\nx = 2 * n", 14),
        ("x = 2 * n", 14),
        ("if True:\n n = 1\n x = 2 * n", 14),
        ("if False:\n n = 1\n x = n\nelse:\n n = 2\n x = 2 * n", 14),
        ("if False:\n n = 1\n print(n)\nx = 2 * n", 14),
        ("try:\n n = 1\n x = 2 * n\nfinally:\n n += 1", 14),
        ("def main():\n n = 1\n return 2 * n\nx = main()", 14),
        ("def main():\n global n\n n = 1\nmain()\nx = 2 * n", 14),
        ("def own():\n n = 3\n return n\nx = own() * n", 21),
        ("def own():\n n = 3\n return n\nn = 1\nx = own() * n", 21),
    ],
)
def test_an_input_replaces_the_cells_own_before_it_is_used(cell, result):
    tree, names = ast.parse(cell), {}
    edit(tree, [("n", "7")], "")
    exec(compile(tree, "<cell>", "exec"), names)
    assert names["x"] == result


@pytest.mark.parametrize(
    "write",
    [
        "x[:] = [1, 2]",
        "for k in range(2): x.real[k] = k + 1",
        "x += [1, 2]",
        "x[:] = [2, 4]; x //= 2",
        "x[:] = [2, 4]; x[:] = x // 2",
        "x[:1].fill(1); x[1:].fill(2)",
        "np.copyto(x, np.arange(1, 3))",
        "np.copyto(src=[1, 2], dst=x)",
        "def fill(): x[...] = 1, 2\nfill()",
        "x = np.array([1, 2])",
        "x, z = np.array([1, 2]), np.array([0])",
        "x[0], y[0], x[1] = 1, 0, 2",
        "np.add(1, [0, 1], out=x)",
        "np.add(1, [0, 1], x)",
        "np.cumsum([1, 1], out=x[:]); np.multiply(x, 1, out=(x,))",
        "np.put(x, [0, 1], [1, 2])",
        "own = x; own[:] = 1, 2",
        "own = x = np.zeros(2); own[:] = 1, 2",
        "own = x.reshape(2, 1); last = own[1]; own[0] = 1; last[0] = 2",
        "own = x; own[:] = 1, 2; np.copyto(x, own)",
        "own = x[[0, 1]]; own[:] = 1, 2; x[:] = own",
        "for k, row in enumerate(np.reshape(x, (2, 1))): row[0] = k + 1",
        "for row, k in zip(x[:, None], (1, 2)): row.fill(k)",
        "def fill(to, k): to[:] = k\nfill(y, 1); fill(k=y[0] * np.arange(1, 3), to=x)",
        "from numpy import copyto as send; send(x, [1, 2])",
        "send = np.copyto; send(x, [1, 2])",
    ],
)
def test_an_input_changes_what_is_written_however_that_is_spelt(write):
    tree, names = ast.parse(f"x, y = np.zeros((2, 2), int)\n{write}\ny[:] = 3"), {"np": np}
    names[BUILTINS] = builtins
    edit(tree, [("x[...]", "10 * np.asarray(_)")], "")
    exec(compile(tree, "<cell>", "exec"), names)
    assert (names["x"].tolist(), names["y"].tolist()) == ([10, 20], [3, 3])


@pytest.mark.parametrize(
    ("cell", "result"),
    [
        ("x[:] = 1, 2", [7, 8]),
        ("y = shmem.zeros(2)\nfor k in range(2): x[k] = k", [7, 8]),
        ("if True: np.add(1, [0, 1], out=x)", [7, 8]),
        ("mine = [1, 2]\nx[:] = mine\nx += mine", [14, 16]),
        ("x.fill(1)\nx[0] = 2", [2, 8]),
        ("x += 1", [8, 9]),
        ("x[0] = x[1]", [8, 8]),
        ("x[0] = shmem.sum([1, 2])", [3, 8]),
        ("def work(): x[0] = 3\nwork()", [3, 8]),
    ],
)
def test_an_input_replaces_the_filling_of_a_blank_array_and_no_other_work(cell, result):
    tree, names = ast.parse(f"x = shmem.zeros(2)\n{cell}"), {"np": np, "shmem": np}
    edit(tree, [("x", "shmem.array([7, 8])")], "")
    exec(compile(tree, "<cell>", "exec"), names)
    assert names["x"].tolist() == result


def test_an_input_with_no_place_is_not_ignored():
    with pytest.raises(InputLost, match="x"):
        edit(ast.parse("y[0] = x[0]"), [("x[...]", "_ + 1")], "")
