"""Writes a loop's inspector: a function that runs its slice ahead, and lists what it will read.

It changes nothing but the queues, and its errors are dropped: the loop itself meets each in its own
iteration.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from types import FunctionType
from typing import Any

from pgaslab.compiler import backend, primitives, queues, ranges
from pgaslab.compiler.expressions import Expressions
from pgaslab.compiler.indirect import QueuePlan
from pgaslab.compiler.interpreted import function_of
from pgaslab.compiler.scope import Scope
from pgaslab.compiler.slicing import Calls, inputs_of
from pgaslab.compiler.source import Definition
from pgaslab.compiler.templates import CONTEXT, assigned, expression, has_loop, statements

_PARAMETERS = [*CONTEXT, "_stage", "_reach", "_first", "_step", "_left"]
_STAGE = """
if _stage == STAGE:
    BEGIN
    _done = 0
    while True:
        for _k in RANGE(MIN(_left, _reach - _done)):
            WHOLE
            VARIABLE = _first + _k * _step
            SLICE
        _done += MIN(_left, _reach - _done)
        if _done == _reach or not MORE:
            break
        _first, _step, _left = RUN
    ALL
"""


def inspection(
    scope: Scope,
    loop: ast.For,
    plan: QueuePlan,
    link: Callable[[Definition, ast.Call], ast.Call],
    rest: list[str],
    runs: ranges.OwnRuns | None,
) -> list[ast.stmt]:
    """Give the statements that fill the queues for the iterations to come.

    `rest` names the first of those, the step and their count. A `forall` has more `runs`.
    """
    assert plan.slicer and plan.lookahead
    slicer, lookahead = plan.slicer, plan.lookahead
    arrays = {site: ast.unparse(slicer.reads[site].value) for site in plan.reads}

    def call(primitive: backend.Primitive, *args: str) -> ast.expr:
        return scope.call(primitive, loop, *(expression(arg, loop) for arg in args))

    def want(site: int, indices: list[ast.expr]) -> ast.expr:
        return scope.call(scope.queues[site].want(arrays[site]), slicer.reads[site], *indices)

    def peek(site: int, indices: list[ast.expr]) -> ast.expr:
        plain = primitives.get(arrays[site], scope.arrays()[arrays[site]])
        return scope.call(scope.queues[site].peek(plain), slicer.reads[site], *indices)

    calls, body = Calls(want, peek, lambda at: scope.call(queues.STOP, at)), list[ast.stmt]()
    stages = range(len({slicer.stage(site) for site in plan.reads}))
    for stage in stages:
        begin = [call(scope.queues[site].begin, name) for site, name in arrays.items()]
        begin += [call(runs.resume, "_runs")] if runs else []
        whole = [call(queues.INSPECTED, "_done + _k")]
        whole += [call(primitives.POLL)] if has_loop(loop.body) else []
        body += statements(
            _STAGE,
            loop,
            STAGE=stage,
            BEGIN=[ast.Expr(each) for each in begin],
            WHOLE=[ast.Expr(each) for each in whole],
            VARIABLE=assigned([loop.target]).pop(),
            SLICE=Expressions(scope, link).block(slicer.slice(plan.reads, stage, calls)),
            ALL=call(queues.INSPECTED, "_done"),
            MORE=call(runs.more) if runs else expression("False", loop),
            RUN=call(runs.run) if runs else expression("0, 0, 0", loop),
            RANGE=scope.builtin(range),
            MIN=scope.builtin(min),
        )
    fixed = _PARAMETERS + (["_runs"] if runs else [])
    # Numba cannot pass a variable that has no value yet, so the inspector starts its own.
    free = sorted(inputs_of(body, set(fixed)) - set(scope.namespace) - vars(loop)["fresh"])
    # Numba never frees a function that can be reached from its own globals.
    scope.namespaces.append(dict(scope.namespace))
    function: Any = FunctionType(
        function_of(scope, fixed + free, body).__code__, scope.namespaces[-1]
    )
    function.is_inspector = True
    name = scope.name_for("inspect", backend.dispatcher(function, None, scope.origin))
    passed = [*(expression(each, loop) for each in rest), *([call(runs.state)] if runs else [])]
    filling: list[ast.stmt] = []
    for stage in stages:
        filling += statements(
            f"{name}({', '.join(CONTEXT)}, {stage}, REACH, REST, {', '.join(free)})\nFETCH",
            loop,
            REACH=call(lookahead.reach),
            REST=passed,
            FETCH=call(lookahead.fetch(stage)),
        )
    return statements("if DUE: BODY", loop, DUE=call(lookahead.must_inspect, rest[2]), BODY=filling)
