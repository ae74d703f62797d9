"""Which expressions in a loop are invariant, and which are affine in its variable."""

from __future__ import annotations

import ast
import copy
from typing import Any

from pgaslab.compiler.scope import Scope
from pgaslab.compiler.templates import assigned, literal

INVARIANT, AFFINE = 0, 1
_BITWISE = (ast.LShift, ast.RShift, ast.BitAnd, ast.BitOr, ast.BitXor)


class _Substitute(ast.NodeTransformer):
    def __init__(self, values: dict[str, ast.expr]) -> None:
        self.values = values

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return copy.deepcopy(self.values.get(node.id, node))


def substitute(node: ast.expr, values: dict[str, ast.expr]) -> ast.expr:
    result: ast.expr = _Substitute(values).visit(copy.deepcopy(node))
    return result


class Induction:
    """Follows a loop's body statement by statement, knowing what its temporaries stand for."""

    def __init__(self, scope: Scope, variable: str, body: list[ast.stmt]) -> None:
        self.scope, self.variable, self.changing = scope, variable, assigned(body)
        self._known: dict[str, ast.expr] = {}

    def enter(self, statement: ast.stmt) -> None:
        for name in assigned([statement]):
            self._known.pop(name, None)

    def leave(self, statement: ast.stmt) -> None:
        if isinstance(statement, ast.Assign):
            name, value = statement.targets[0], self.expand(statement.value)
            if isinstance(name, ast.Name) and value is not None:
                self._known[name.id] = value

    def forget(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self.enter(statement)

    def expand(self, node: ast.expr) -> ast.expr | None:
        """Write an affine expression without temporaries, or give None if it is not one."""
        expanded = substitute(node, self._known)
        return None if self.degree(expanded) is None else expanded

    def degree(self, node: ast.expr) -> int | None:
        """Give INVARIANT, AFFINE or None. Either of the first can be computed before the loop."""
        if isinstance(node, ast.Name):
            if (
                node.id in self.changing
                or self.scope.is_object(node)
                or self.scope.is_private(node)
            ):
                return None
            return AFFINE if node.id == self.variable else INVARIANT
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
            return self.degree(node.operand)
        if isinstance(node, ast.BinOp):
            return self._of_operation(node)
        return INVARIANT if literal(node) is not None or self._is_fixed(node) else None

    def _of_operation(self, node: ast.BinOp) -> int | None:
        left, right = self.degree(node.left), self.degree(node.right)
        if left is None or right is None:
            return None
        if isinstance(node.op, ast.Add | ast.Sub):
            return max(left, right)
        if isinstance(node.op, ast.Mult):
            return left + right if left + right <= AFFINE else None
        # A division by zero must not be moved out of a branch that avoids it.
        divides = isinstance(node.op, ast.FloorDiv | ast.Mod) and self._is_nonzero(node.right)
        safe = divides or isinstance(node.op, _BITWISE)
        return INVARIANT if safe and left == right == INVARIANT else None

    def _is_nonzero(self, node: ast.expr) -> bool:
        threads = isinstance(node, ast.Attribute) and node.attr == "THREADS"
        threads = threads or self.scope.routine(node) == "n_pes"
        return bool(literal(node)) or (threads and self._is_fixed(node))

    def _is_fixed(self, node: ast.expr) -> bool:
        """Tell whether a node is a module's integer, or the size of an array that stays."""
        scope, array = self.scope, None
        if scope.routine(node) in ("my_pe", "n_pes") or type(scope.resolve(node)) is int:
            return True
        if isinstance(node, ast.Subscript) and literal(node.slice) is not None:
            if isinstance(node.value, ast.Attribute) and node.value.attr == "shape":
                array = node.value.value
        elif isinstance(node, ast.Attribute) and node.attr == "size":
            array = node.value
        elif isinstance(node, ast.Call) and scope.resolve(node.func) is len and node.args:
            array = (
                node.args[0]
                if scope.shared(node.args[0]) or scope.is_private(node.args[0])
                else None
            )
        return isinstance(array, ast.Name) and array.id not in self.changing

    def is_boundary_test(self, test: ast.expr) -> bool:
        """Tell whether a condition only compares affine expressions, as at an array's edges."""
        if isinstance(test, ast.BoolOp):
            return all(map(self.is_boundary_test, test.values))
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            return self.is_boundary_test(test.operand)
        sides = [test.left, *test.comparators] if isinstance(test, ast.Compare) else [test]
        return all(self.expand(side) is not None for side in sides)


def linear(node: ast.expr) -> tuple[Any, int]:
    """Split a sum into its symbolic terms, in a form that can be compared, and its constant."""
    terms: list[tuple[int, str]] = []

    def add(part: ast.expr, sign: int) -> int:
        if isinstance(part, ast.BinOp) and isinstance(part.op, ast.Add | ast.Sub):
            inner_sign = sign if isinstance(part.op, ast.Add) else -sign
            return add(part.left, sign) + add(part.right, inner_sign)
        value = literal(part)
        if value is None:
            terms.append((sign, ast.dump(part)))
        return sign * (value or 0)

    constant = add(node, 1)
    return tuple(sorted(terms)), constant
