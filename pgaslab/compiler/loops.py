"""Rewrites loops, and makes them poll for cancellation.

A `forall` and an innermost loop go chunk by chunk: `explain` calls a chunk a run. Each chunk takes
a fast form of the body if all its addresses are known and in range, and a general form if not.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from typing import Any

from pgaslab.compiler import chunks, primitives, queues, ranges
from pgaslab.compiler.accesses import Access, LoopContext, LoopPlan, keeps_prefetched, plan_loop
from pgaslab.compiler.affine import linear, substitute
from pgaslab.compiler.backend import LIMITS, Primitive
from pgaslab.compiler.calls import ElementCall, element_call_of
from pgaslab.compiler.expressions import QUERIES, Expressions
from pgaslab.compiler.indirect import Effects, QueuePlan, QueuePlanner
from pgaslab.compiler.inspectors import inspection
from pgaslab.compiler.normaliser import Forall
from pgaslab.compiler.scope import Scope
from pgaslab.compiler.slicing import is_pure_library_call
from pgaslab.compiler.source import Definition
from pgaslab.compiler.templates import (
    Transformer,
    assigned,
    expression,
    has_loop,
    joined,
    jumps,
    literal,
    site_of,
    statements,
    walk,
)

_READS = {"g", "atomic_fetch", "test", "test_all", "signal_fetch", "my_pe", "n_pes"}


def _only_computes(scope: Scope, call: ast.Call) -> bool:
    callee = scope.resolve(call.func)
    raises = isinstance(callee, type) and issubclass(callee, Exception)
    return raises or isinstance(callee, Primitive) or is_pure_library_call(scope, call)


@dataclass(frozen=True)
class _Chunk:
    """The variables of a loop's current chunk: `count` of the `left` iterations from `first`."""

    variable: str
    first: str
    step: str
    left: str
    count: str
    iteration: str
    stop: str | None

    @property
    def times_step(self) -> str:
        return "" if self.step == "1" else f" * {self.step}"


class _Exits(Transformer):
    """Has a loop's own `break` set `stop`, and has a `return` in it first do `finish`."""

    def __init__(self, scope: Scope, stop: str | None, finish: Primitive | None) -> None:
        self.scope, self.stop, self.finish = scope, stop, finish

    def visit_For(self, node: ast.For | ast.While) -> ast.stmt:
        node.orelse = self.block(node.orelse)
        return node

    visit_While = visit_Forall = visit_For

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        return node

    def visit_Break(self, node: ast.Break) -> Any:
        return statements(f"{self.stop} = True\nbreak", node) if self.stop else node

    def visit_Return(self, node: ast.Return) -> Any:
        if self.finish is None:
            return node
        holes = {
            "V": node.value or expression("None", node),
            "F": self.scope.call(self.finish, node),
        }
        return statements("R = V\nF\nreturn R", node, R=self.scope.fresh("result"), **holes)


class _Returns(_Exits):
    """Has each `return`, in the inner loops too, first do `finish`."""

    def visit_For(self, node: ast.For | ast.While) -> Any:
        return self.generic_visit(node)

    visit_While = visit_Forall = visit_For


class Loops(Expressions):
    """`effects(callee, call)` tells what a call of another compiled function may do.

    A private array may be a `foreign` view of another thread's part of a shared array, or of this
    thread's own part of those whose memories are `viewed`.
    """

    def __init__(
        self,
        scope: Scope,
        link: Callable[[Definition, ast.Call], ast.Call],
        effects: Callable[[Definition, ast.Call], Effects],
        foreign: bool,
        viewed: frozenset[int],
    ) -> None:
        super().__init__(scope, link)
        self._context = LoopContext(scope, self.obstacle, [], foreign, viewed)
        self._planner = QueuePlanner(self._context, effects)
        inner = [n for n in walk(scope.tree.body) if isinstance(n, ast.FunctionDef | ast.Lambda)]
        self._inner_communicates = self.touches_memory(inner) or any(
            isinstance(scope.resolve(node), Definition) for node in walk(inner)
        )
        #: The enclosing loops as they were written, and those that first drop what was prefetched.
        self._enclosing: list[ast.For | ast.While] = []
        self._invalidating: list[ast.AST] = []

    def obstacle(self, nodes: Iterable[ast.AST], batched: Container[ast.AST] = ()) -> str | None:
        """Name something in the nodes that no shared access may be moved across."""
        scope = self.scope
        for node in walk(nodes):
            if node in batched or site_of(node) in scope.queues:
                continue
            if isinstance(node, ast.Subscript) and scope.is_object(node.value):
                if getattr(scope.shared(node.value), "strict", False):
                    return f"the strict access {scope.source.text(node)}"
                if not scope.is_element(node):
                    return f"the transfer {scope.source.text(node)}"
            elif isinstance(node, ast.Call):
                name, callee = scope.routine(node), scope.resolve(node.func)
                if isinstance(callee, Primitive) or (
                    name in ("p", "g") and element_call_of(scope, node)
                ):
                    continue
                if name in (".__enter__", ".__exit__"):
                    return "a lock"
                if effects := self._planner.effects_of(node):
                    if effects.communicates:
                        return f"a call of {scope.source.text(node.func)}(), which communicates"
                elif name not in (None, *QUERIES):
                    return f"a call of {scope.source.text(node.func)}()"
                elif self._inner_communicates and getattr(node.func, "id", "") in scope.locals:
                    return f"a call of {scope.source.text(node.func)}(), which may communicate"
                elif name is None and callee is not len and any(map(scope.shared, node.args)):
                    return f"the transfer {scope.source.text(node)}"
        return None

    def touches_memory(self, nodes: list[Any]) -> bool:
        return any(
            self.scope.is_element(n) or self.scope.routine(n) not in (None, *QUERIES)
            for n in walk(nodes)
        )

    def effects(self, body: list[ast.stmt]) -> Effects:
        """Sum up a whole function, for those that call it."""
        scope, nodes = self.scope, list(walk(body))
        calls = {n: self._planner.effects_of(n) for n in nodes if isinstance(n, ast.Call)}
        communicates = self.obstacle(body) is not None or self.touches_memory(body)
        stores = (n for n in nodes if isinstance(n, ast.Subscript | ast.Attribute))
        pure = (
            not communicates
            and not any(isinstance(node, ast.While) for node in nodes)
            and all(isinstance(node.ctx, ast.Load) for node in stores)
            and all(
                effects.pure if effects else _only_computes(scope, call)
                for call, effects in calls.items()
            )
        )
        loops = has_loop(body) or any(effects and effects.loops for effects in calls.values())
        return Effects(communicates, pure, loops, self._planner.may_wait(body))

    def _call(self, primitive: Primitive, at: ast.AST, *args: ast.expr) -> list[ast.stmt]:
        return statements("C", at, C=self.scope.call(primitive, at, *args))

    def _within(self, node: ast.For | ast.While, rewrite: Callable[[Any], list[ast.stmt]]) -> Any:
        """Rewrite a loop, and put round it what prefetching and recording need."""
        whole = not self._enclosing and self.touches_memory([node])
        written = copy.deepcopy(node)
        self._enclosing.append(written)
        if isinstance(written, Forall):
            self._context.foralls.append(written)
        body = rewrite(node)
        if isinstance(written, Forall):
            self._context.foralls.pop()
        if self._enclosing.pop() in self._invalidating:
            body = self._call(primitives.INVALIDATE, node) + body
        return body + (self._call(primitives.RECORD, node) if whole else [])

    def visit_While(self, node: ast.While) -> Any:
        return self._within(node, self._while)

    def visit_For(self, node: ast.For) -> Any:
        return self._within(node, self._for)

    visit_Forall = visit_For

    def _while(self, node: ast.While) -> list[ast.stmt]:
        flag = self._awaited(node)
        self.generic_visit(node)
        if flag is None:
            node.body[:0] = self._call(primitives.POLL, node)
            return [node]
        node.body += self._call(primitives.SPIN, node, flag)
        return [node, *self._call(primitives.END_SPIN, node)]

    def _awaited(self, node: ast.While) -> ast.expr | None:
        """Give the array that a loop tests, if the loop can do nothing until another changes it."""
        scope = self.scope
        for statement in node.body:
            routine = scope.routine(statement.value) if isinstance(statement, ast.Expr) else None
            if routine not in ("fence", "quiet") and not isinstance(statement, ast.Pass):
                return None
        parts = list(ast.walk(node.test))
        if node.orelse or any(isinstance(part, ast.NamedExpr) for part in parts):
            return None
        if any(isinstance(part, ast.Call) and scope.routine(part) not in _READS for part in parts):
            return None
        arrays = (
            p for p in parts if isinstance(p, ast.Name) and (scope.shared(p) or scope.is_private(p))
        )
        return copy.copy(next(arrays, None))

    def _for(self, node: ast.For) -> list[ast.stmt]:
        """Rewrite a loop, between the opening and the closing of its queues."""
        queued = self._planner.enter(node)
        opening, closing = list[ast.stmt](), list[ast.stmt]()
        for queue, array in queued.opened:
            opening += self._call(queue.open, node, expression(array, node))
        if queued.opened:
            close = queues.closing([queue for queue, _ in queued.opened])
            node.body = _Returns(self.scope, None, close).block(node.body)
            closing = self._call(close, node)
        loop, stop = self._loop(node, queued, opening)
        self._planner.leave()
        # A loop that is left as it was has its `else` in it.
        otherwise = [] if node in loop else self.block(node.orelse)
        if stop and otherwise:
            otherwise = statements(f"if not {stop}: BODY", node, BODY=otherwise)
        return loop + closing + otherwise

    def _loop(
        self, node: ast.For, queued: QueuePlan, opening: list[ast.stmt]
    ) -> tuple[list[ast.stmt], str | None]:
        """Give a loop's statements, and the variable that says whether it ended by a `break`."""
        scope, bounds = self.scope, self.scope.range_of(node.iter)
        innermost, outermost = not has_loop(node.body), len(self._enclosing) == 1
        plan, unobstructed = LoopPlan(), innermost and not self.obstacle(node.body)
        if bounds and isinstance(node.target, ast.Name) and innermost:
            plan = plan_loop(node, node.target.id, self._context)
        planned = plan.groups or plan.checked or queued.opened or queued.reads
        in_chunks = planned or isinstance(node, Forall) or (unobstructed and outermost)
        if not (in_chunks and bounds and isinstance(node.target, ast.Name)):
            self.generic_visit(node)
            if not unobstructed or outermost:
                node.body[:0] = self._call(primitives.POLL, node)
            return [*opening, node], None
        name, step = node.target.id, literal(bounds[2])
        first, stride, left, count, iteration = map(
            scope.fresh, ("first", "step", "left", "count", "k")
        )
        stop = scope.fresh("stop") if jumps(node.body, ast.Break) else None
        fixed = step is not None and not isinstance(node, Forall)
        chunk = _Chunk(name, first, str(step) if fixed else stride, left, count, iteration, stop)
        runs = ranges.own_chunks(node.axis, len(node.names)) if isinstance(node, Forall) else None
        rest = [first, stride, scope.fresh("rest")]
        # First, while the body is still as it was written.
        inspect = inspection(scope, node, queued, self.link, rest, runs) if queued.reads else []
        bounds = list(map(self.rewritten, bounds))
        if not unobstructed:
            body = self._call(primitives.POLL, node) + self.block(
                _Exits(scope, stop, None).block(node.body)
            )
            loop = self._iterations(chunk, left, body, node)
        else:
            loop = self._planned(node, plan, chunk, chunked=bool(plan.groups) or outermost)
        begin = statements(f"{stop} = False", node) if stop else []
        if queued.lookahead:
            begin += self._call(queued.lookahead.begin, node)
            loop = self._by_stretches(chunk, rest[2], inspect, queued.lookahead, loop, node)
        variables = f"{first}, {stride}, {left}"
        if not (runs and isinstance(node, Forall)):
            span = scope.call(ranges.SPAN, node, *bounds)
            if opening and innermost:
                pays = scope.call(queues.PAYS, node, expression(left, node))
                opening = statements("if PAYS: OPEN", node, PAYS=pays, OPEN=opening)
            return begin + statements(f"{variables} = S", node, S=span) + opening + loop, stop
        outer = [expression(outer, node) for outer in node.names[: node.axis]]
        affinity = [node.affinity, *outer] if node.affinity else []
        begin += self._call(runs.begin, node, *bounds, *affinity)
        text = f"while MORE:\n {variables} = OWN\n LOOP"
        text += f"\n if {stop}: break" if stop else ""
        holes = {"MORE": scope.call(runs.more, node), "OWN": scope.call(runs.run, node)}
        return begin + opening + statements(text, node, LOOP=loop, **holes), stop

    def _by_stretches(
        self,
        chunk: _Chunk,
        rest: str,
        inspect: list[ast.stmt],
        lookahead: queues.Lookahead,
        loop: list[ast.stmt],
        at: ast.For,
    ) -> list[ast.stmt]:
        """Have `loop` go through only as many iterations at a time as have been inspected."""
        after = self.scope.fresh("after")
        lines = [
            f"{rest} = {chunk.left}\nwhile {rest} > 0:",
            "INSPECT",
            f"{chunk.left} = STRETCH",
            f"{rest} -= {chunk.left}",
            f"{after} = {chunk.first} + {chunk.left}{chunk.times_step}",
            "LOOP",
            *([f"if {chunk.stop}: break"] if chunk.stop else []),
            f"{chunk.first} = {after}",
        ]
        stretch = self.scope.call(lookahead.stretch, at, expression(rest, at))
        return statements("\n ".join(lines), at, INSPECT=inspect, STRETCH=stretch, LOOP=loop)

    def _iterations(
        self, chunk: _Chunk, count: str, body: list[ast.stmt], at: ast.AST
    ) -> list[ast.stmt]:
        value = f"{chunk.first} + {chunk.iteration}{chunk.times_step}"
        text = f"for {chunk.iteration} in R({count}):\n {chunk.variable} = {value}\n BODY"
        return statements(text, at, R=self.scope.builtin(range), BODY=body)

    def _index(self, access: Access, chunk: _Chunk, value: str) -> ast.expr:
        """Give an access's index in the iteration where the loop's variable is `value`."""
        values = {chunk.variable: expression(value, access.node)}
        parts = [self.rewritten(substitute(index, values)) for index in access.indices or []]
        return joined(parts, access.node)

    def _planned(
        self, node: ast.For, plan: LoopPlan, chunk: _Chunk, chunked: bool
    ) -> list[ast.stmt]:
        """Give the loop over some iterations, which with `chunked` it takes a chunk at a time."""
        scope, count = self.scope, chunk.count if chunked else chunk.left
        lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
        emitter = chunks.ChunkedLoop(scope, plan, lines)
        finish = emitter.finish if plan.groups else None
        tests = [scope.call(emitter.direct, node)] if plan.groups else []
        last = f"{chunk.first} + ({count} - 1){chunk.times_step}"
        for access in {(a.array, *map(linear, a.indices or [])): a for a in plan.checked}.values():
            ends = (self._index(access, chunk, value) for value in (chunk.first, last))
            tests.append(scope.call(primitives.FITS, node, expression(access.array, node), *ends))
        forms = []
        for fast in (True, False) if tests else (False,):
            body = _Exits(scope, chunk.stop, finish).block(
                self._version(node, plan, emitter, chunk, fast)
            )
            forms.append(self._iterations(chunk, count, body, node))
        loop = forms[0]
        if copied := self._copy(node, plan, emitter, chunk, count):
            after = statements(f"{chunk.variable} = {last}", node) + copy.deepcopy(node.body[:-1])
            loop = statements("if C: AFTER\nelse: LOOP", node, C=copied, AFTER=after, LOOP=loop)
        if tests:
            test = ast.copy_location(ast.BoolOp(ast.And(), tests), node) if tests[1:] else tests[0]
            text = "if T: FAST\nelse: GENERAL"
            loop = statements(text, node, T=test, FAST=loop, GENERAL=forms[1])
        if not chunked:
            return loop
        if finish:
            length = scope.call(emitter.plan, node, expression(chunk.left, node))
            begin = self._requests(node, plan, emitter, chunk)
            begin += statements(f"{count} = N", node, N=length)
            loop = begin + loop + self._call(finish, node)
            self._invalidate_before(plan)
        else:
            text = f"{count} = MIN({chunk.left}, {LIMITS['longest_chunk']})"
            loop = statements(text, node, MIN=scope.builtin(min)) + loop
        if chunk.stop:
            loop += statements(f"if {chunk.stop}: break", node)
        advance = f"{chunk.first} += {count}{chunk.times_step}\n {chunk.left} -= {count}"
        text = f"while {chunk.left} > 0:\n LOOP\n {advance}\n POLL"
        return statements(text, node, LOOP=loop, POLL=self._call(primitives.POLL, node))

    def _copy(
        self, node: ast.For, plan: LoopPlan, emitter: chunks.ChunkedLoop, chunk: _Chunk, count: str
    ) -> ast.expr | None:
        """Give the call that does a whole chunk at once, if the body only copies an element.

        It may first give names values that do not depend on earlier iterations.
        """
        (*before, only), sides, args = node.body, [], [expression(count, node)]
        changing = assigned(node.body)
        if not isinstance(only, ast.Assign) or only.targets[1:]:
            return None
        for statement in before:
            match statement:
                case ast.Assign([ast.Name()], ast.Constant()):
                    pass
                case ast.Assign([ast.Name()], ast.Name(name)) if name not in changing:
                    pass
                case _:
                    return None
        served = {id(a.node): (k, a) for k, g in enumerate(plan.groups) for a in g.accesses}
        private = {id(access.node): access for access in plan.checked}
        for end in (only.targets[0], only.value):
            if self.scope.is_element(end) and id(end) in served:
                number, access = served[id(end)]
                sides.append((number, access, self.scope.arrays()[access.array]))
            elif isinstance(end, ast.Subscript) and id(end) in private:
                sides.append(None)  # type: ignore[arg-type]
                args += [copy.copy(end.value), *self._next_two(private[id(end)], chunk)]
            else:
                return None
        return self.scope.call(emitter.copy(list(sides)), node, *args)

    def _next_two(self, access: Access, chunk: _Chunk) -> list[ast.expr]:
        return [
            self._index(access, chunk, at) for at in (chunk.first, f"{chunk.first} + {chunk.step}")
        ]

    def _invalidate_before(self, plan: LoopPlan) -> None:
        """Keep what is prefetched for as many of the enclosing loops as cannot change it."""
        if any(group.is_only_prefetched for group in plan.groups):
            loops = self._enclosing
            kept = (loop for loop in loops[:-1] if keeps_prefetched(loop, plan, self._context))
            self._invalidating.append(next(kept, loops[-1]))

    def _requests(
        self, node: ast.For, plan: LoopPlan, emitter: chunks.ChunkedLoop, chunk: _Chunk
    ) -> list[ast.stmt]:
        body = []
        for number, group in enumerate(plan.groups):
            access = group.accesses[0]
            at, array = access.node, expression(access.array, access.node)
            if access.pe and (element_call := element_call_of(self.scope, at)):
                pe = self.rewritten(copy.deepcopy(access.pe))
                first = self._next_two(access, chunk) if access.indices else []
                call = self.scope.call(
                    emitter.find_remote(number, element_call), at, array, pe, *first
                )
            else:
                indices = self._next_two(access, chunk)
                call = self.scope.call(emitter.follow(number, access.array), at, array, *indices)
            body += statements("C", node, C=call)
        return body

    def _version(
        self, node: ast.For, plan: LoopPlan, emitter: chunks.ChunkedLoop, chunk: _Chunk, fast: bool
    ) -> list[ast.stmt]:
        """Rewrite a copy of the body. In the `fast` one, every planned access is a plain one."""
        scope, copies = self.scope, dict[int, Any]()
        body = copy.deepcopy(node.body, copies)

        def unchecked(access: ast.Subscript) -> ast.expr:
            access.slice = scope.call(primitives.UNCHECKED, access, access.value, access.slice)
            return access

        def element(number: int, access: Access) -> Callable[..., ast.expr]:
            moves = any(
                isinstance(n, ast.Name) and n.id == chunk.variable
                for n in walk(access.indices or [])
            )
            direct = emitter.element(number, access, scope.arrays()[access.array], moves)
            iteration = expression(chunk.iteration, access.node)

            def call(plain: Primitive, args: list[ast.expr]) -> ast.expr:
                if fast:
                    return scope.call(direct, access.node, *args[: access.writes], iteration)
                return scope.call(
                    emitter.element_or(number, direct, plain), access.node, *args, iteration
                )

            return call

        def element_call(
            number: int, access: Access
        ) -> Callable[[ElementCall, list[ast.expr]], ast.expr]:
            return lambda call, args: scope.call(
                emitter.element_call(number, access, call), access.node, *args
            )

        served: list[tuple[Access, Any]] = [
            (a, unchecked) for a in plan.checked if fast and not a.pe
        ]
        for number, group in enumerate(plan.groups):
            for access in group.accesses:
                if fast or not access.pe:
                    served.append(
                        (access, (element_call if access.pe else element)(number, access))
                    )
        self.planned = {id(copies[id(access.node)]): how for access, how in served}
        body = self.block(body)
        self.planned = {}
        return body
