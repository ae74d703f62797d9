"""`%shmem_put`, `%shmem_get`, `%shmem_atomic` and `%shmem_heap`: the heap, from the notebook."""

from __future__ import annotations

import ast
import re
from typing import Any, NoReturn

import numpy as np
from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_magic, magics_class, needs_local_scope, no_var_expand

from pgaslab.errors import did_you_mean
from pgaslab.magics.control import running_lab
from pgaslab.magics.flags import plain_errors

_EXAMPLES = {
    "put": "%shmem_put x[2:5], [7, 8, 9], pe=2",
    "get": "%shmem_get x, pe=2",
    "atomic": "%shmem_atomic fetch_add, counter[0], 1, pe=0",
}
#: The fewest and the most arguments of each magic, and what they are.
_ARGUMENTS = {
    "put": (2, 2, "a target and a value"),
    "get": (1, 1, "one array"),
    "atomic": (2, np.inf, "an operation, a target and the operation's values"),
}


class _Line:
    """A magic's line, read as a call's arguments and evaluated among the notebook's names."""

    def __init__(self, magic: str, line: str, shell: Any, local_ns: dict[str, Any] | None) -> None:
        self._magic, self._names = magic, {"np": np, **shell.user_ns, **(local_ns or {})}
        keys = ("pe",) if magic == "get" else ("pe", "origin")
        # A C static may be named as `main::count`, and any name may be quoted.
        line = re.sub(r"^(\s*(?:'\w+',\s*)?)([\w.]+::\w+)", r'\1"\2"', line)
        try:
            call = ast.parse(f"_({line}\n)", mode="eval").body
        except SyntaxError as error:
            self.refuse(f"cannot read the line ({error.msg}).")
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            self.refuse("the line must be a list of arguments.")
        if any(isinstance(argument, ast.Starred) for argument in call.args):
            self.refuse("arguments cannot be starred.")
        self.arguments = call.args
        for keyword in call.keywords:
            if keyword.arg not in keys:
                self.refuse(
                    f"unknown keyword {keyword.arg!r}.{did_you_mean(keyword.arg or '', keys)}"
                )
        self.keywords = {str(each.arg): self.value(each.value) for each in call.keywords}
        fewest, most, takes = _ARGUMENTS[magic]
        if not fewest <= len(call.args) <= most:
            self.refuse(f"it takes {takes}.")

    def refuse(self, why: str) -> NoReturn:
        example = _EXAMPLES[self._magic]
        raise UsageError(f"%shmem_{self._magic}: {why} Write it like `{example}`.")

    def value(self, node: ast.expr, **more: Any) -> Any:
        tree = ast.fix_missing_locations(ast.Expression(node))
        try:
            return eval(compile(tree, f"<%shmem_{self._magic}>", "eval"), self._names | more)
        except NameError as error:
            hint = did_you_mean(error.name or "", self._names)
            raise NameError(
                f"{error} in the notebook, which is where values and indices are evaluated.{hint}"
            ) from None

    def array(self, node: ast.expr) -> tuple[str, Any]:
        """Split `x[1:3]` into the name, which is the PEs', and the index, which is evaluated."""
        match node.value if isinstance(node, ast.Subscript) else node:
            case ast.Name(name) | ast.Constant(str(name)):
                pass
            case _:
                self.refuse(
                    f"`{ast.unparse(node)}` is not an array's name with at most one [index]."
                )
        if not isinstance(node, ast.Subscript):
            return name, ...
        index = ast.Subscript(ast.Name("_pgaslab_index", ast.Load()), node.slice, ast.Load())
        return name, self.value(index, _pgaslab_index=np.s_)


@magics_class
class HeapMagics(Magics):
    @no_var_expand
    @needs_local_scope
    @line_magic
    def shmem_put(self, line: str, local_ns: dict[str, Any] | None = None) -> None:
        """Write to one PE's copy of a symmetric array, or to a shared array.

        %shmem_put TARGET, VALUE [, pe=P] [, origin=Q]
        %shmem_put x[2:5], [7, 8, 9], pe=2

        TARGET is an array on the PEs, with any basic NumPy index. VALUE and the index are
        evaluated in the notebook, and broadcast as NumPy assignment does. PE Q (by default 0)
        issues the put, so it shows as traffic. A shared array takes a global index and no `pe`.
        """
        with plain_errors():
            words = _Line("put", line, self.shell, local_ns)
            name, index = words.array(words.arguments[0])
            running_lab().put(name, words.value(words.arguments[1]), index=index, **words.keywords)

    @no_var_expand
    @needs_local_scope
    @line_magic
    def shmem_get(self, line: str, local_ns: dict[str, Any] | None = None) -> Any:
        """Return a copy of a symmetric array, or of part of it.

        %shmem_get SOURCE [, pe=P]
        y = %shmem_get x[2:5], pe=2

        Without `pe`, every PE's copy is stacked along a new first axis, but a shared array comes
        whole, and its index is a global one. This works while the PEs are busy, and after one has
        crashed.
        """
        with plain_errors():
            words = _Line("get", line, self.shell, local_ns)
            name, index = words.array(words.arguments[0])
            return running_lab().get(name, index=index, **words.keywords)

    @no_var_expand
    @needs_local_scope
    @line_magic
    def shmem_atomic(self, line: str, local_ns: dict[str, Any] | None = None) -> Any:
        """Change one element atomically, and return its old value if the operation fetches.

        %shmem_atomic OP, TARGET, VALUE... [, pe=P] [, origin=Q]
        %shmem_atomic fetch_add, counter[0], 1, pe=0

        OP is fetch, set, swap, compare_swap, inc, add, and, or, xor, or one of the last five
        with fetch_ before it. A shared array takes a global index and no `pe`.
        """
        with plain_errors():
            # Quoted, since `and` and `or` are not names.
            line = re.sub(r"^\s*(\w+)\s*,", r"'\1',", line)
            words = _Line("atomic", line, self.shell, local_ns)
            op, target, *rest = words.arguments
            name, index = words.array(target)
            values = map(words.value, rest)
            return running_lab().atomic(
                words.value(op), name, *values, index=index, **words.keywords
            )

    @line_magic
    def shmem_heap(self, line: str) -> Any:
        """Return the allocations: name, offset, size in bytes, dtype, shape, file and line.

        table = %shmem_heap

        It is a DataFrame. `%pgas heap` draws the same.
        """
        if line.partition("#")[0].strip():
            raise UsageError("%shmem_heap takes no arguments.")
        with plain_errors():
            return running_lab().heap()
