"""Brings a function into the few forms that the optimiser knows.

Afterwards a shared element is `A[i, j]`, it is written only by a plain assignment of its own, and
each `forall` is a nest of loops over one range each.
"""

from __future__ import annotations

import ast
import copy
import inspect
from typing import Any

from pgaslab import core, upc
from pgaslab.compiler.kinds import Handle
from pgaslab.compiler.scope import Scope
from pgaslab.compiler.templates import (
    assigned,
    components,
    expression,
    has_loop,
    is_single,
    joined,
    jumps,
    literal,
    statements,
    walk,
)

_MOST_UNROLLED = 27


class Forall(ast.For):
    """The thread's own part of a range: by the index, or along an axis of the array `affinity`.

    `names` are the variables of the whole nest, and this loop is number `axis` in it.
    """

    affinity: ast.expr | None
    names: list[str]
    axis: int


class Normaliser(ast.NodeTransformer):
    """With `controlled`, the function is called from the body of a `forall`."""

    def __init__(self, scope: Scope, controlled: bool) -> None:
        self.scope, self.controlled, self.depth = scope, controlled, 0
        scope.namespace.update(_THREADS=core.n_pes(), _MYTHREAD=core.my_pe())

    def block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        module = ast.Module(body, [])
        self.generic_visit(module)
        return module.body

    def visit_Global(self, node: ast.Global | ast.Nonlocal) -> None:
        self.scope.source.refuse(
            node, f"compiled code cannot assign to {node.names[0]} outside it: return the value"
        )

    visit_Nonlocal = visit_Global

    def visit_Try(self, node: ast.Try) -> None:
        self.scope.source.refuse(
            node, "compiled code cannot catch errors: put `try` round its call"
        )

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        array = self.scope.shared(node.value)
        if node.attr != "value" or not array:
            return node
        if array.ndim:
            self.scope.source.refuse(node, f"{ast.unparse(node.value)} has axes: give it an index")
        return ast.copy_location(ast.Subscript(node.value, joined([], node), node.ctx), node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        row = node.value
        if isinstance(row, ast.Subscript) and self.scope.is_object(row):
            node.value = row.value
            node.slice = joined(components(row.slice) + components(node.slice), node)
        return node

    def _is_shared(self, target: ast.AST) -> bool:
        return isinstance(target, ast.Subscript) and self.scope.is_object(target.value)

    def _kept(self, value: ast.expr, before: list[ast.stmt], stem: str) -> ast.expr:
        """Have `value` computed once, by the statements `before`."""
        if literal(value) is not None:
            return value
        name = self.scope.fresh(stem)
        before += statements("NAME = VALUE", value, NAME=name, VALUE=value)
        return expression(name, value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        if node.value is None:
            return statements("pass", node)
        return self.block(statements("T = V", node, T=node.target, V=node.value))

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        self.generic_visit(node)
        target, before = node.target, list[ast.stmt]()
        if not (isinstance(target, ast.Subscript) and self._is_shared(target)):
            return node
        indices = components(target.slice)
        for k, index in enumerate(indices):
            if is_single(index) and any(
                isinstance(n, ast.Call | ast.Subscript) for n in walk([index])
            ):
                indices[k] = self._kept(index, before, "index")
        target.slice = joined(indices, target)
        old = copy.deepcopy(target)
        old.ctx = ast.Load()
        value = ast.copy_location(ast.BinOp(old, node.op, node.value), node)
        return before + statements("T = V", node, T=target, V=value)

    def visit_Assign(self, node: ast.Assign) -> Any:
        self.generic_visit(node)
        nested = [part for target in node.targets for part in _unpacked(target)]
        if not any(map(self._is_shared, nested)) or nested == node.targets[:1]:
            return node
        before: list[ast.stmt] = []
        value = self._kept(node.value, before, "value")
        for target in node.targets:
            before += self._assign(target, copy.deepcopy(value))
        return before

    def _assign(self, target: ast.expr, value: ast.expr) -> list[ast.stmt]:
        if not isinstance(target, ast.Tuple | ast.List):
            return statements("T = V", target, T=target, V=value)
        names = [self.scope.fresh("part") for _ in target.elts]
        body = statements(f"{', '.join(names)}, = V", target, V=value)
        for part, name in zip(target.elts, names, strict=True):
            body += self._assign(part, expression(name, target))
        return body

    def visit_With(self, node: ast.With) -> Any:
        self.generic_visit(node)
        lock = node.items[0].context_expr
        if not isinstance(self.scope.kind(lock), Handle):
            return node
        exits = jumps(node.body) or any(isinstance(n, ast.Return) for n in walk(node.body))
        if exits or len(node.items) > 1 or node.items[0].optional_vars:
            self.scope.source.refuse(
                node, "a compiled `with` takes one lock, and has no as, break, continue or return"
            )
        return statements("L.__enter__()\nBODY\nL.__exit__()", node, L=lock, BODY=node.body)

    def visit_For(self, node: ast.For) -> Any:
        self.depth += 1
        try:
            if isinstance(node.iter, ast.Call) and self.scope.routine(node.iter) == "forall":
                return self._forall(node, node.iter)
            self.generic_visit(node)
        finally:
            self.depth -= 1
        return self._unrolled(node) or self._by_index(node)

    def _by_index(self, node: ast.For) -> ast.For:
        """Turn a loop that communicates, over an array or its `enumerate`, into a range loop."""
        scope, array = self.scope, node.iter
        counted = isinstance(array, ast.Call) and scope.resolve(array.func) is enumerate
        if isinstance(array, ast.Call) and counted and len(array.args) == 1 and not array.keywords:
            array = array.args[0]
        uses = any(scope.is_element(n) or scope.routine(n) in ("p", "g") for n in walk(node.body))
        if not isinstance(array, ast.Name) or array.id in assigned(node.body):
            return node
        if not (scope.shared(array) or (uses and scope.is_private(array))):
            return node
        k, pair = scope.fresh("index"), components(node.target)
        if counted and len(pair) == 2:
            first = statements(f"K = {k}\nV = {array.id}[{k}]", node, K=pair[0], V=pair[1])
        else:
            first = statements(f"T = {f'{k}, ' * counted}{array.id}[{k}]", node, T=node.target)
        node.target, node.body = (
            ast.copy_location(ast.Name(k, ast.Store()), node),
            first + node.body,
        )
        holes = {"RANGE": scope.builtin(range), "LEN": scope.builtin(len)}
        node.iter = expression(f"RANGE(LEN({array.id}))", node, **holes)
        return node

    def _unrolled(self, node: ast.For) -> list[ast.stmt]:
        """Write out a short loop over a stencil's offsets: the next one out is then innermost."""
        bounds = [literal(bound) for bound in self.scope.range_of(node.iter) or []]
        known = [bound for bound in bounds if bound is not None]
        if self.scope.opt < 2 or not self.depth or len(known) < 3 or not known[2]:
            return []
        turns, accesses = range(*known), sum(map(self.scope.is_element, walk(node.body)))
        if not 0 < len(turns) * accesses <= _MOST_UNROLLED:
            return []
        if has_loop(node.body) or jumps(node.body) or node.orelse:
            return []
        body = []
        for turn in turns:
            target, copied = copy.deepcopy((node.target, node.body))
            body += statements(f"T = {turn}\nBODY", node, T=target, BODY=copied)
        return body

    def _forall(self, node: ast.For, call: ast.Call) -> list[ast.stmt]:
        scope = self.scope
        self.generic_visit(call)
        try:
            keywords = {keyword.arg or "": keyword.value for keyword in call.keywords}
            given = inspect.signature(upc.forall).bind(*call.args, **keywords).arguments
        except TypeError as error:
            scope.source.refuse(call, f"forall(): {error}")
        affinity, naive = given.get("affinity"), given.get("naive", ast.Constant(False))
        if not isinstance(naive, ast.Constant):
            scope.source.refuse(call, "in compiled code, naive must be written as True or False")
        everyone = isinstance(affinity, ast.Constant) and affinity.value == "continue"
        if isinstance(affinity, ast.Constant) and affinity.value is None:
            affinity = None
        outer, self.controlled = self.controlled, self.controlled or not everyone
        if self.controlled:
            scope.controlled.update(range(node.body[0].lineno, (node.body[-1].end_lineno or 0) + 1))
        body = self.block(node.body)
        self.controlled = outer
        before: list[ast.stmt] = []
        ranges = self._ranges(given["indices"], before)
        names, unpack = self._variables(node, len(ranges), isinstance(given["indices"], ast.Tuple))
        array = scope.shared(affinity)
        if array and len(names) > array.ndim:
            message = f"affinity {ast.unparse(given['affinity'])} has too few axes for this loop"
            scope.source.refuse(call, message, IndexError)
        direct = array or (affinity is None and len(names) == 1)
        if everyone or outer:
            verdict = "every thread runs every iteration" + ", being in another forall" * outer
        elif not (direct and all(map(scope.range_of, ranges))):
            verdict = "tests every index: only a range, by index or by an array, can be divided"
        elif naive.value or scope.opt == 0:
            verdict = f"tests every index, as {'naive=True' if naive.value else 'opt=0'} asks"
        else:
            verdict = "goes through this thread's own iterations only, in strided or blocked runs"
        scope.note(call, verdict, "forall")
        body = unpack + body
        if verdict.startswith("tests"):
            thread = self._thread(affinity, names, call, before)
            body = statements("if T == _MYTHREAD: BODY", node, T=thread, BODY=body)
        breaks = jumps(body, ast.Break)
        for axis in reversed(range(len(names))):
            target = statements(f"{names[axis]} = 0", node)[0].targets[0]  # type: ignore[attr-defined]
            loop = (Forall if verdict.startswith("goes") else ast.For)(
                target, ranges[axis], body, []
            )
            vars(loop).update(affinity=affinity, names=names, axis=axis)
            body = [ast.copy_location(loop, node)]
            if axis == 0:
                loop.orelse = self.block(node.orelse)
            elif breaks:
                loop.orelse = statements("continue", node)
                body += statements("break", node)
        return before + body

    def _ranges(self, indices: ast.expr, before: list[ast.stmt]) -> list[ast.expr]:
        scope = self.scope
        if isinstance(indices, ast.Tuple) and all(map(scope.range_of, indices.elts)):
            for call in indices.elts[1:]:
                assert isinstance(call, ast.Call)
                call.args = [self._kept(bound, before, "bound") for bound in call.args]
            return indices.elts
        if isinstance(indices, ast.Tuple):
            scope.source.refuse(indices, "write each axis of a compiled forall as range(...)")
        if scope.range_of(indices):
            return [indices]
        if isinstance(indices, ast.List) or scope.is_private(indices):
            return [indices]
        return [expression("RANGE(N)", indices, RANGE=scope.builtin(range), N=indices)]

    def _variables(self, node: ast.For, count: int, box: bool) -> tuple[list[str], list[ast.stmt]]:
        """Name a variable for each axis, and give the statement that makes the user's of them."""
        parts = components(node.target)
        names = [part.id for part in parts if isinstance(part, ast.Name)]
        if len(names) == len(parts) == count and box == isinstance(node.target, ast.Tuple):
            return names, []
        names = [self.scope.fresh("index") for _ in range(count)]
        return names, statements(f"T = {', '.join(names)}{',' * box}", node, T=node.target)

    def _thread(
        self, affinity: ast.expr | None, names: list[str], at: ast.Call, before: list[ast.stmt]
    ) -> ast.expr:
        """Give the expression for the thread that runs an iteration."""
        scope, indices = self.scope, ", ".join(names)
        if affinity is None:
            if len(names) > 1:
                scope.source.refuse(at, "a loop over several ranges needs an array as affinity")
            return expression(f"{indices} % _THREADS", at)
        if scope.shared(affinity):
            return expression(f"A.ptr({indices}).thread", at, A=affinity)
        if isinstance(affinity, ast.Subscript) and scope.is_object(affinity):
            row = [self._kept(index, before, "row") for index in components(affinity.slice)]
            return expression(f"A.ptr(ROW, {indices}).thread", at, A=affinity.value, ROW=row)
        if scope.is_object(affinity):
            return expression(f"(P + {indices}).thread", at, P=affinity)
        if isinstance(affinity, ast.Lambda) and len(affinity.args.args) == len(names):
            renamed = {arg.arg: name for arg, name in zip(affinity.args.args, names, strict=True)}
            value = affinity.body
            for inner in ast.walk(value):
                if isinstance(inner, ast.Name):
                    inner.id = renamed.get(inner.id, inner.id)
        elif callable(scope.resolve(affinity)):
            value = expression(f"F({indices})", at, F=affinity)
        else:
            value = self._kept(affinity, before, "affinity")
        return expression("V.thread" if scope.is_object(value) else "V % _THREADS", at, V=value)


def _unpacked(target: ast.expr) -> list[ast.expr]:
    if isinstance(target, ast.Tuple | ast.List):
        return [leaf for part in target.elts for leaf in _unpacked(part)]
    return [target]
