"""Brings a function into the few forms that the optimiser knows.

Afterwards a shared element is `A[i, j]`, it is written only by a plain assignment of its own, and
each `forall` is a nest of loops over one range each.
"""

from __future__ import annotations

import ast
import copy
import inspect
from collections import Counter
from typing import Any

from pgaslab import core, upc
from pgaslab.compiler import ranges
from pgaslab.compiler.kinds import Handle
from pgaslab.compiler.scope import Scope
from pgaslab.compiler.source import Definition
from pgaslab.compiler.templates import (
    Transformer,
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
_ONE_ELEMENT = ("p", "g", "atomic_relaxed", "atomic_add", "atomic_inc")


class Forall(ast.For):
    """The thread's own part of a range: by the index, or along an axis of the array `affinity`.

    `names` are the variables of the whole nest, and this loop is number `axis` in it. `aliases`
    are the user's names for them, and `rebinds` says whether the body assigns to one.
    """

    affinity: ast.expr | None
    names: list[str]
    aliases: list[str]
    rebinds: bool
    axis: int


class Normaliser(Transformer):
    """With `controlled`, the function is called from the body of a `forall`."""

    def __init__(self, scope: Scope, controlled: bool) -> None:
        self.scope, self.controlled, self.depth = scope, controlled, 0
        #: The function's `forall`s, and the calls in inner functions that one could control.
        self._foralls: list[ast.Call] = []
        self._deferred: list[ast.Call] = []
        self._arrays: set[str] = set()
        bindings = [n for n in walk([scope.tree]) if isinstance(n, ast.arg | ast.Name)]
        once = Counter(name for n in bindings for name in assigned([n]))
        for node in scope.tree.body:
            if isinstance(node, ast.Assign) and self._is_array(node.value):
                names = (target.id for target in node.targets if isinstance(target, ast.Name))
                self._arrays |= {name for name in names if once[name] == 1}
        scope.namespace.update(_THREADS=core.n_pes())

    def function(self, body: list[ast.stmt]) -> list[ast.stmt]:
        body = self.block(body)
        for call in self._deferred:
            if any(call is not loop for loop in self._foralls):
                self.scope.source.refuse(
                    call,
                    "beside a forall, an inner function cannot have a forall or call a compiled "
                    "function: define it outside, with @jit",
                )
        return body

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.Lambda) -> Any:
        for call in ast.walk(node):
            if isinstance(call, ast.Call) and (
                self.scope.routine(call) == "forall"
                or isinstance(self.scope.resolve(call.func), Definition)
            ):
                self._deferred.append(call)
        return self.generic_visit(node)

    visit_Lambda = visit_FunctionDef

    def visit_Call(self, node: ast.Call) -> Any:
        # A forall in the callee runs all its iterations if one of ours is round the call.
        vars(node)["controlled"] = self.controlled
        return self.generic_visit(node)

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
        for parts in (getattr(target.value, "args", []), indices):
            for k, index in enumerate(parts):
                if is_single(index) and any(
                    isinstance(n, ast.Call | ast.Subscript) for n in walk([index])
                ):
                    parts[k] = self._kept(index, before, "index")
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

    def _is_array(self, node: ast.expr) -> bool:
        """Tell whether an expression is sure to give a private array."""
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice):
            return self._is_array(node.value) or self.scope.shared(node.value) is not None
        if isinstance(node, ast.Attribute):
            return node.attr == "local" and self.scope.shared(node.value) is not None
        return self.scope.is_private(node) or getattr(node, "id", None) in self._arrays

    def _by_index(self, node: ast.For) -> list[ast.stmt]:
        """Make a range loop of one that communicates, over arrays, their `zip` or `enumerate`."""
        scope, over, before = self.scope, node.iter, list[ast.stmt]()
        k, changing = scope.fresh("index"), assigned([node])

        def unwrapped(function: Any) -> list[ast.expr]:
            called = isinstance(over, ast.Call) and scope.resolve(over.func) is function
            return over.args if isinstance(over, ast.Call) and called and not over.keywords else []

        if counted := len(unwrapped(enumerate)) == 1:
            over = unwrapped(enumerate)[0]
        arrays = unwrapped(zip) or [over]
        uses = any(scope.is_element(n) or scope.routine(n) in _ONE_ELEMENT for n in walk(node.body))
        if not all(scope.shared(array) or (uses and self._is_array(array)) for array in arrays):
            return [node]
        if any(isinstance(array, ast.Name) and array.id in changing for array in arrays):
            return [node]
        names = [a if isinstance(a, ast.Name) else self._kept(a, before, "array") for a in arrays]
        items = [
            ast.copy_location(expression(f"{ast.unparse(name)}[{k}]", node), array)
            for name, array in zip(names, arrays, strict=True)
        ]
        item = expression("ITEMS,", node, ITEMS=items) if unwrapped(zip) else items[0]
        item = expression(f"{k}, ITEM", node, ITEM=item) if counted else item
        node.body[:0] = _paired(node.target, item)
        node.target = ast.copy_location(ast.Name(k, ast.Store()), node)
        lengths = ", ".join(f"LEN({ast.unparse(name)})" for name in names)
        holes = {
            name: scope.builtin(f) for name, f in [("RANGE", range), ("LEN", len), ("MIN", min)]
        }
        node.iter = expression(
            f"RANGE(MIN({lengths}))" if names[1:] else f"RANGE({lengths})", node, **holes
        )
        return [*before, node]

    def _unrolled(self, node: ast.For) -> list[ast.stmt]:
        """Write out a short loop over a stencil's offsets: the next one out is then innermost."""
        bounds = [literal(bound) for bound in self.scope.range_of(node.iter) or []]
        known = [bound for bound in bounds if bound is not None]
        if self.scope.opt < 2 or not self.depth or len(known) < 3 or not known[2]:
            return []
        offsets, accesses = range(*known), sum(map(self.scope.is_element, walk(node.body)))
        if not 0 < len(offsets) * accesses <= _MOST_UNROLLED:
            return []
        if has_loop(node.body) or jumps(node.body) or node.orelse:
            return []
        body = []
        for offset in offsets:
            target, copied = copy.deepcopy((node.target, node.body))
            body += statements(f"T = {offset}\nBODY", node, T=target, BODY=copied)
        return body

    def _header(self, call: ast.Call) -> tuple[ast.expr, ast.expr | None, bool]:
        """Give a `forall`'s indices, its affinity, and whether it is naive."""
        scope = self.scope
        self._foralls.append(call)
        try:
            keywords = {keyword.arg or "": keyword.value for keyword in call.keywords}
            given = inspect.signature(upc.forall).bind(*call.args, **keywords).arguments
        except TypeError as error:
            scope.source.refuse(call, f"forall(): {error}")
        affinity, naive = given.get("affinity"), given.get("naive", ast.Constant(False))
        if not isinstance(naive, ast.Constant):
            scope.source.refuse(call, "in compiled code, naive must be written as True or False")
        if isinstance(affinity, ast.Lambda):
            # It is written out in the loop, so it is no inner function.
            self.generic_visit(affinity)
        elif isinstance(affinity, ast.Constant) and affinity.value is None:
            affinity = None
        elif affinity:
            affinity = self.visit(affinity)
        return self.visit(given["indices"]), affinity, bool(naive.value)

    def _forall(self, node: ast.For, call: ast.Call) -> list[ast.stmt]:
        scope = self.scope
        indices, affinity, naive = self._header(call)
        everyone = isinstance(affinity, ast.Constant) and affinity.value == "continue"
        outer, self.controlled = self.controlled, self.controlled or not everyone
        body = self.block(node.body)
        self.controlled = outer
        before: list[ast.stmt] = []
        axes, array = self._axes(indices), scope.shared(affinity)
        of_ranges = all(map(scope.range_of, axes))
        divided = False
        if everyone:
            verdict = "every thread runs every iteration"
        elif outer:
            verdict = "every thread runs every iteration, being in another forall"
        elif not (of_ranges and (array or (affinity is None and len(axes) == 1))):
            verdict = "tests every index: only a range, by index or by an array, can be divided"
        elif naive or scope.opt == 0:
            verdict = f"tests every index, as {'naive=True' if naive else 'opt=0'} asks"
        else:
            verdict = "goes through this thread's own iterations only, in strided or blocked runs"
            divided = True
        scope.note(call, verdict, "forall")
        if isinstance(affinity, ast.Name) and array:
            self._check_affinity(affinity, array.ndim, len(axes), body)
        if of_ranges and (len(axes) > 1 or not divided):
            self._evaluate_first(axes, affinity if array else None, before)
        tested = not (divided or everyone or outer)
        names, aliases, unpack = self._variables(node, indices, len(axes), tested)
        rebinds = bool(assigned(body) & set(aliases))
        body = unpack + body
        if tested:
            thread = self._thread(affinity, names, call, before)
            body = statements("if T == _MYTHREAD: BODY", node, T=thread, BODY=body)
        breaks = jumps(body, ast.Break)
        for axis in reversed(range(len(names))):
            target = ast.copy_location(ast.Name(names[axis], ast.Store()), node)
            loop = (Forall if divided else ast.For)(target, axes[axis], body, [])
            vars(loop).update(
                affinity=affinity, names=names, aliases=aliases, rebinds=rebinds, axis=axis
            )
            body = [ast.copy_location(loop, node)]
            if axis == 0:
                loop.orelse = self.block(node.orelse)
            elif breaks:
                loop.orelse = statements("continue", node)
                body += statements("break", node)
        return before + body

    def _axes(self, indices: ast.expr) -> list[ast.expr]:
        """Give what each loop of the nest goes through."""
        scope = self.scope
        if isinstance(indices, ast.Tuple):
            if not all(map(scope.range_of, indices.elts)):
                scope.source.refuse(indices, "write each axis of a compiled forall as range(...)")
            return indices.elts
        if scope.range_of(indices) or isinstance(indices, ast.List) or scope.is_private(indices):
            return [indices]
        return [expression("RANGE(N)", indices, RANGE=scope.builtin(range), N=indices)]

    def _check_affinity(self, array: ast.Name, ndim: int, axes: int, body: list[ast.stmt]) -> None:
        refuse = self.scope.source.refuse
        if axes > ndim:
            refuse(array, f"affinity {array.id} has too few axes for this loop", IndexError)
        if array.id in assigned(body):
            refuse(array, f"a compiled forall cannot assign to its affinity, {array.id}")

    def _evaluate_first(
        self, axes: list[ast.expr], array: ast.expr | None, before: list[ast.stmt]
    ) -> None:
        """Compute the ranges once, and check them against `array`, before the first iteration."""
        for axis, call in enumerate(axes):
            assert isinstance(call, ast.Call)
            call.args = [self._kept(bound, before, "bound") for bound in call.args]
            if array:
                zeros = [expression("0", call) for _ in range(axis)]
                args = copy.deepcopy([*(self.scope.range_of(call) or []), array, *zeros])
                check = self.scope.call(ranges.check_affinity(axis), call, *args)
                before += statements("C", call, C=check)

    def _variables(
        self, node: ast.For, indices: ast.expr, count: int, tested: bool
    ) -> tuple[list[str], list[str], list[ast.stmt]]:
        """Name a variable for each axis. Give those, the user's, and what assigns to the user's.

        The user's variables may only ever have the values of the thread's own iterations.
        """
        parts, box = components(node.target), isinstance(indices, ast.Tuple)
        aliases = [part.id for part in parts if isinstance(part, ast.Name)]
        names = [self.scope.fresh("index") for _ in range(count)]
        if not (len(aliases) == len(parts) == count and box == isinstance(node.target, ast.Tuple)):
            value = ", ".join(names) + ("," if box else "")
            return names, names, statements(f"T = {value}", node, T=node.target)
        if not tested:
            names[-1] = aliases[-1]
        pairs = zip(aliases, names, strict=True)
        text = "\n".join(f"{alias} = {name}" for alias, name in pairs if alias != name)
        return names, aliases, statements(text, node)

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


def _paired(target: ast.expr, value: ast.expr) -> list[ast.stmt]:
    """Assign a tuple part by part where the target is one too, so that each has its own index."""
    targets, values = components(target), components(value)
    if len(targets) != len(values) or len(targets) < 2:
        return statements("T = V", target, T=target, V=value)
    return [each for pair in zip(targets, values, strict=True) for each in _paired(*pair)]


def _unpacked(target: ast.expr) -> list[ast.expr]:
    if isinstance(target, ast.Tuple | ast.List):
        return [leaf for part in target.elts for leaf in _unpacked(part)]
    return [target]
