"""A check's inputs reach an answer however it is laid out."""

import ast

import pytest

from pgaslab.engine.edits import edit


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
