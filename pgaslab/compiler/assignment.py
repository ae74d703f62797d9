"""Makes a read of a variable that has no value raise, as in the interpreter. Numba would give 0."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from pgaslab.compiler import primitives
from pgaslab.compiler.scope import Scope
from pgaslab.compiler.templates import INNER_SCOPES, assigned, expression, statements, walk

#: The names that surely have a value at some point, or None if it is never reached.
_Assigned = frozenset[str] | None


def check_reads(scope: Scope, body: list[ast.stmt]) -> list[ast.stmt]:
    """Give each variable that may be read before it is assigned a flag, and test that first."""
    others = (n for n in walk(body) if isinstance(n, ast.NamedExpr | ast.With | ast.Match))
    flow = _Flow(scope, scope.locals - assigned([scope.tree.args, *others]))
    flow.block(body, frozenset())
    flow.set_flags(body)
    flags = (f"_has_{name} = False" for name in sorted(flow.doubtful))
    return statements("\n".join(flags), scope.tree) + body


def _meet(*paths: _Assigned) -> _Assigned:
    reached = [path for path in paths if path is not None]
    return frozenset.intersection(*reached) if reached else None


class _Flow:
    """Definite-assignment analysis of the variables in `names`."""

    def __init__(self, scope: Scope, names: set[str]) -> None:
        self.scope, self.names, self.doubtful = scope, names, set[str]()
        self._breaks: list[list[_Assigned]] = []

    def block(self, body: list[ast.stmt], known: _Assigned) -> _Assigned:
        checked: list[ast.stmt] = []
        for node in body:
            if known is not None:
                reads = {name for part in _own_parts(node) for name in self._reads(part, known)}
                if isinstance(node, ast.AugAssign):
                    reads |= assigned([node.target]) & (self.names - known)
                for name in sorted(reads):
                    checked += statements("C", node, C=self._check(name, node))
                known = self._after(node, known | reads)
            checked.append(node)
        body[:] = checked
        return known

    def _after(self, node: ast.stmt, known: frozenset[str]) -> _Assigned:
        if isinstance(node, ast.If):
            return _meet(self.block(node.body, known), self.block(node.orelse, known))
        if isinstance(node, ast.For | ast.While):
            self._breaks.append([])
            self.block(node.body, known | assigned(_own_parts(node)))
            breaks = self._breaks.pop()
            endless = isinstance(node, ast.While) and getattr(node.test, "value", None) is True
            return _meet(None if endless else self.block(node.orelse, known), *breaks)
        if isinstance(node, ast.Break):
            self._breaks[-1].append(known)
        jumps = isinstance(node, ast.Break | ast.Continue | ast.Return | ast.Raise)
        return None if jumps else known | assigned([node])

    def _reads(self, node: ast.expr, known: frozenset[str]) -> Iterator[str]:
        """Give the doubtful names that are surely read. Test the rest where they are read."""
        if isinstance(node, ast.Name):
            if isinstance(node.ctx, ast.Load) and node.id in self.names - known:
                yield node.id
        elif isinstance(node, ast.BoolOp):
            yield from self._reads(node.values[0], known)
            node.values[1:] = [self._guarded(value, known) for value in node.values[1:]]
        elif isinstance(node, ast.IfExp):
            yield from self._reads(node.test, known)
            node.body, node.orelse = (self._guarded(arm, known) for arm in (node.body, node.orelse))
        elif isinstance(node, ast.Compare):
            for side in (node.left, node.comparators[0]):
                yield from self._reads(side, known)
            node.comparators[1:] = [self._guarded(side, known) for side in node.comparators[1:]]
        elif not isinstance(node, INNER_SCOPES):
            for part in _own_parts(node):
                yield from self._reads(part, known)

    def _guarded(self, node: ast.expr, known: frozenset[str]) -> ast.expr:
        for name in sorted(set(self._reads(node, known))):
            node = expression("(C, V)[1]", node, C=self._check(name, node), V=node)
        return node

    def _check(self, name: str, at: ast.AST) -> ast.expr:
        self.doubtful.add(name)
        return self.scope.call(primitives.require_value(name), at, expression(f"_has_{name}", at))

    def set_flags(self, body: list[ast.stmt]) -> None:
        flagged: list[ast.stmt] = []
        for node in body:
            bound = {node.name} if isinstance(node, ast.FunctionDef) else assigned(_targets(node))
            flags = statements("\n".join(f"_has_{n} = True" for n in bound & self.doubtful), node)
            if isinstance(node, ast.If | ast.For | ast.While):
                self.set_flags(node.body)
                self.set_flags(node.orelse)
                node.body[:0], flags = flags, []
            flagged += [node, *flags]
        body[:] = flagged


def _targets(node: ast.stmt) -> list[ast.expr]:
    return [node.target] if isinstance(node, ast.For) else getattr(node, "targets", [])


def _own_parts(node: ast.AST) -> list[ast.expr]:
    """Give the expressions directly in a node, without those of the statements in it."""
    parts = (
        getattr(n, "value", n) if isinstance(n, ast.keyword) else n
        for n in ast.iter_child_nodes(node)
    )
    return [part for part in parts if isinstance(part, ast.expr)]
