"""A check's inputs reach an answer however it is laid out."""

import ast

import numpy as np
import pytest

from pgaslab.engine.edits import InputLost, edit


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
    ],
)
def test_an_input_changes_what_is_written_however_that_is_spelt(write):
    tree, names = ast.parse(f"x, y = np.zeros((2, 2), int)\n{write}\ny[:] = 3"), {"np": np}
    edit(tree, [("x[...]", "10 * np.asarray(_)")], "")
    exec(compile(tree, "<cell>", "exec"), names)
    assert (names["x"].tolist(), names["y"].tolist()) == ([10, 20], [3, 3])


def test_an_input_with_no_place_is_not_ignored():
    with pytest.raises(InputLost, match="x"):
        edit(ast.parse("y[0] = x[0]"), [("x[...]", "_ + 1")], "")
