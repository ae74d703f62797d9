"""Finds the part of a loop that decides which shared elements it reads: the loop's *slice*.

An inspector runs the slice ahead of the loop. If an index is itself read from a shared array, as
in `H[I[k]]`, it does so in stages: first for `I`, and then with those values for `H`.
"""

from __future__ import annotations

import ast
import copy
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgaslab.compiler.backend import Primitive
from pgaslab.compiler.normaliser import Forall
from pgaslab.compiler.scope import Scope
from pgaslab.compiler.source import Definition
from pgaslab.compiler.templates import (
    INNER_SCOPES,
    assigned,
    components,
    expression,
    jumps,
    site_of,
    statements,
    walk,
)

_MOST_STAGES = 4
_PURE = (abs, bool, complex, divmod, float, int, len, max, min, pow, range, round)
_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Tuple, ast.Slice, ast.Constant)


@dataclass(frozen=True)
class _Unknown:
    """Something that an inspector cannot compute."""

    reason: str


#: What a value can depend on: a variable, a shared read's site, an inner loop's exits or a call.
_Input = str | int | ast.For | ast.Call | _Unknown
_Inputs = frozenset[_Input]
_NONE: _Inputs = frozenset()


def is_pure_library_call(scope: Scope, call: ast.Call) -> bool:
    """Tell whether a call, not of a compiled function, only computes with its arguments."""
    function = scope.resolve(call.func)
    if isinstance(function, np.ufunc):
        return len(call.args) == function.nin and not call.keywords
    if scope.routine(call) == ".owner":
        return scope.shared(getattr(call.func, "value", None)) is not None
    return (
        any(function is pure for pure in _PURE)
        or scope.routine(call) in ("my_pe", "n_pes")
        or getattr(function, "__self__", None) is math
        or (isinstance(function, type) and issubclass(function, np.number | np.bool_))
    )


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Subscript):
        node = node.value
    return ast.unparse(node)


class Slicer:
    """The dependences in a loop's body, whatever the order of its statements.

    `hazard(read)` says why a shared read cannot be made early, and `is_pure(call)` whether a call
    of a compiled function can.
    """

    def __init__(
        self,
        scope: Scope,
        loop: ast.For,
        hazard: Callable[[ast.Subscript], str | None],
        is_pure: Callable[[ast.Call], bool],
    ) -> None:
        self._scope, self._loop, self._hazard, self._is_pure = scope, loop, hazard, is_pure
        self._changing = assigned([loop.target, *loop.body])
        self._written = {
            _root(node)
            for node in walk(loop.body)
            if isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load)
        }
        self._inputs: dict[_Input, set[_Input]] = defaultdict(set)
        #: What decides whether each `continue`, `break` and `return` is reached.
        self._jumps: dict[ast.stmt, _Inputs] = {}
        #: Those that end the loop itself.
        self._exits: list[ast.stmt] = []
        self._stages: dict[int, int | str] = {}
        self.reads: dict[int, ast.Subscript] = {}
        self._block(loop.body, _NONE, loop)

    def _block(self, body: list[ast.stmt], control: _Inputs, loop: ast.For) -> _Inputs:
        """Note the dependences, and give what decides whether the rest of `loop` is skipped."""
        skips = _NONE
        for statement in body:
            skips |= self._statement(statement, control | skips, loop)
        return skips

    def _statement(self, node: ast.stmt, control: _Inputs, loop: ast.For) -> _Inputs:
        if isinstance(node, ast.If):
            control |= self._uses(node.test, control)
            return self._block(node.body, control, loop) | self._block(node.orelse, control, loop)
        if isinstance(node, ast.For) and self._is_plain(node):
            control |= self._uses(node.iter, control) | {node}
            self._define([node.target], control)
            self._block(node.body, control, node)
            return self._block(node.orelse, control, loop)
        if isinstance(node, ast.Assign | ast.AugAssign):
            targets = _targets(node)
            inputs = self._uses(node.value, control)
            for target in targets:
                inputs |= _NONE if _is_variables(target) else self._uses(target, control)
            self._define(targets, inputs | control)
        elif isinstance(node, ast.Expr | ast.Return) and node.value:
            self._uses(node.value, control)
        elif not isinstance(node, ast.Break | ast.Continue | ast.Return):
            return self._opaque(node, loop)
        if isinstance(node, ast.Break | ast.Continue | ast.Return):
            self._jumps[node] = control
        if isinstance(node, ast.Return) or (isinstance(node, ast.Break) and loop is self._loop):
            self._exits.append(node)
        elif isinstance(node, ast.Break):
            self._inputs[loop] |= control
        return control if isinstance(node, ast.Continue) else _NONE

    def _is_plain(self, loop: ast.For) -> bool:
        ranged = self._scope.range_of(loop.iter) and isinstance(loop.target, ast.Name)
        return bool(ranged) and not isinstance(loop, Forall)

    def _opaque(self, node: ast.stmt, loop: ast.For) -> _Inputs:
        unknown = self._unknown(f"the statement on line {node.lineno}")
        self._define([node], unknown)
        if jumps([node], ast.Break) and loop is not self._loop:
            self._inputs[loop] |= unknown
        if jumps([node], ast.Break) or any(isinstance(n, ast.Return) for n in ast.walk(node)):
            self._jumps[node] = unknown
            self._exits.append(node)
        return unknown if jumps([node], ast.Continue) else _NONE

    def _define(self, targets: Iterable[ast.AST], inputs: _Inputs) -> None:
        for name in assigned(targets):
            self._inputs[name] |= inputs

    @staticmethod
    def _unknown(what: str) -> _Inputs:
        return frozenset([_Unknown(f"it depends on {what}, which cannot be run ahead of the loop")])

    def _uses(self, node: ast.expr, control: _Inputs) -> _Inputs:
        """Give what an expression's value depends on, and note the shared reads in it."""
        scope = self._scope
        if isinstance(node, ast.Name):
            return frozenset([node.id]) if node.id in self._changing else _NONE
        if isinstance(node, INNER_SCOPES | ast.NamedExpr):
            unknown = self._unknown(scope.source.text(node))
            self._define([node] if isinstance(node, ast.NamedExpr) else [], unknown)
            return unknown
        parts: dict[ast.expr, _Inputs] = {}
        for part, guards in _parts(node):
            guarded = control.union(*(parts[test] for test, _ in guards))
            if isinstance(node, ast.Compare) and part in node.comparators[1:]:
                guarded |= self._unknown("a chain of comparisons")
            parts[part] = self._uses(part, guarded)
        inputs = _NONE.union(*parts.values())
        if isinstance(node, ast.Subscript) and scope.is_element(node):
            if not isinstance(node.ctx, ast.Load):
                return self._unknown(scope.source.text(node))
            self.reads[site_of(node)] = node
            self._inputs[site_of(node)] |= inputs | control
            if reason := self._hazard(node):
                self._stages[site_of(node)] = reason
            return frozenset([site_of(node)])
        if isinstance(node, ast.Subscript) and _root(node) in self._written:
            return frozenset([_Unknown(f"it depends on {_root(node)}, which the loop writes")])
        if isinstance(node, ast.Call) and isinstance(scope.resolve(node.func), Primitive):
            return self._unknown("a variable that may have no value yet")
        if not self._only_computes(node):
            return self._unknown(scope.source.text(node))
        return inputs | {node} if isinstance(node, ast.Call) else inputs

    def _only_computes(self, node: ast.expr) -> bool:
        scope = self._scope
        if isinstance(getattr(node, "ctx", None), ast.Store):
            return False
        if isinstance(node, ast.Call):
            compiled = isinstance(scope.resolve(node.func), Definition)
            return self._is_pure(node) if compiled else is_pure_library_call(scope, node)
        if isinstance(node, ast.Attribute):
            return not scope.is_object(node.value) or node.attr in ("shape", "size", "local")
        if isinstance(node, ast.Subscript):
            return not scope.is_object(node.value)
        return isinstance(node, (*_OPERATIONS, ast.BoolOp, ast.IfExp))

    def _closure(self, inputs: Iterable[_Input], through_reads: bool) -> set[_Input]:
        found, waiting = set[_Input](), list(inputs)
        while waiting:
            if (each := waiting.pop()) not in found:
                found.add(each)
                waiting += self._inputs[each] if through_reads or type(each) is not int else []
        return found

    def stage(self, site: int) -> int | str:
        """Give the stage in which a read can be inspected, or the reason why it cannot."""
        if site not in self.reads:
            return "it is in a part of the loop that cannot be run ahead"
        if site not in self._stages:
            self._stages[site] = "it depends on what an earlier iteration has read"
            self._stages[site] = self._first_stage(self._inputs[site])
        return self._stages[site]

    def _first_stage(self, inputs: Iterable[_Input]) -> int | str:
        """Give the first stage that knows some inputs. All PEs must find the same."""
        found, first = self._closure(inputs, through_reads=False), 0
        if reasons := [each.reason for each in found if isinstance(each, _Unknown)]:
            return min(reasons)
        for site in sorted(each for each in found if isinstance(each, int)):
            if isinstance(stage := self.stage(site), str):
                needs = f"it needs {self._scope.source.text(self.reads[site])}, and "
                return stage if stage.startswith("it ") else needs + stage
            first = max(first, stage + 1)
        return first if first < _MOST_STAGES else "it is at the end of too long a chain of reads"

    def needs(self, site: int) -> list[int]:
        """List a read, and those that its inspection needs."""
        return sorted(each for each in self._closure([site], True) if isinstance(each, int))

    def calls(self, sites: list[int]) -> list[ast.Call]:
        return [each for each in self._closure(sites, True) if isinstance(each, ast.Call)]

    def runs_a_loop_for(self, site: int) -> bool:
        """Tell whether a read needs the result of an inner loop that it is not in."""
        loops = (each for each in self._closure([site], True) if isinstance(each, ast.For))
        return any(self.reads[site] not in ast.walk(loop) for loop in loops)

    def follows_variable(self, site: int) -> bool:
        return bool(assigned([self._loop.target]) & self._closure([site], True))

    def may_end_unseen(self) -> bool:
        """Tell whether the loop may end at a point that an inspector would run past."""
        return any(self._first_stage(self._jumps[node]) != 0 for node in self._exits)

    def slice(self, sites: list[int], stage: int, calls: Calls) -> list[ast.stmt]:
        """Give the body that lists the elements of those `sites` that are of this stage."""
        needed = self._closure((site for site in sites if self.stage(site) == stage), True)
        jumping = []
        for node, control in self._jumps.items():
            inputs, first = self._closure(control, True), self._first_stage(control)
            fetched = all(each in sites for each in inputs if isinstance(each, int))
            known = fetched and isinstance(first, int) and first <= stage
            if known and (node in self._exits or inputs <= needed):
                jumping.append(node)
        needed |= self._closure((each for node in jumping for each in self._jumps[node]), True)
        return _Slice(self, needed, jumping, stage, calls).block(self._loop.body)


@dataclass(frozen=True)
class Calls:
    """What a slice calls: to list a read's indices, to see its fetched value, and to end."""

    want: Callable[[int, list[ast.expr]], ast.expr]
    peek: Callable[[int, list[ast.expr]], ast.expr]
    stop: Callable[[ast.stmt], ast.expr]


class _Slice:
    """Copies the statements that compute what is `needed`, and those that are `jumping`."""

    def __init__(
        self, slicer: Slicer, needed: set[_Input], jumping: list[ast.stmt], stage: int, calls: Calls
    ) -> None:
        self._slicer, self._needed, self._jumping = slicer, needed, jumping
        self._stage, self._calls = stage, calls

    def block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        kept: list[ast.stmt] = []
        for node in body:
            self._statement(node, kept)
        return kept

    def _statement(self, node: ast.stmt, kept: list[ast.stmt]) -> None:
        slicer, nothing = self._slicer, statements("pass", node)
        if isinstance(node, ast.If):
            test = self._value(node.test, kept)
            body, orelse = self.block(node.body), self.block(node.orelse)
            if body or orelse:
                kept.append(ast.copy_location(ast.If(test, body or nothing, orelse), node))
        elif isinstance(node, ast.For) and slicer._is_plain(node):
            bounds, target = self._value(node.iter, kept), copy.copy(node.target)
            body, orelse = self.block(node.body), self.block(node.orelse)
            if node in self._needed:
                kept.append(
                    ast.copy_location(ast.For(target, bounds, body or nothing, orelse), node)
                )
        elif isinstance(node, ast.Assign | ast.AugAssign):
            value = self._value(node.value, kept)
            for target in _targets(node):
                self._value(target, kept)
                if assigned([target]) & self._needed:
                    if isinstance(node, ast.AugAssign):
                        # Not in place, in case it is an array.
                        old = expression(ast.unparse(target), node)
                        value = ast.copy_location(ast.BinOp(old, node.op, value), node)
                    kept += statements("T = V", node, T=copy.deepcopy(target), V=value)
        elif isinstance(node, ast.Expr | ast.Return) and node.value:
            self._value(node.value, kept)
        if node in self._jumping:
            stop = statements("S", node, S=self._calls.stop(node))
            kept += stop if node in slicer._exits else [copy.copy(node)]

    def _value(self, node: ast.expr, kept: list[ast.stmt]) -> ast.expr:
        """Give a copy of an expression, whose needed reads are first made by statements."""
        return self._hoisted(copy.deepcopy(node), [], kept)

    def _hoisted(self, node: ast.expr, guards: list[ast.expr], kept: list[ast.stmt]) -> ast.expr:
        if isinstance(node, INNER_SCOPES | ast.NamedExpr):
            return node
        done: dict[ast.expr, ast.expr] = {}
        for part, tests in _parts(node):
            texts = [("T" if holds else "not T", done[test]) for test, holds in tests]
            more = [expression(text, node, T=copy.deepcopy(test)) for text, test in texts]
            done[part] = self._hoisted(part, guards + more, kept)
        _replace_parts(node, done)
        site = site_of(node)
        if site not in self._needed or not isinstance(node, ast.Subscript):
            return node
        name, indices = f"{FETCHED}{site}", components(node.slice)
        if self._slicer.stage(site) == self._stage:
            body = statements("W", node, W=self._calls.want(site, indices))
        else:
            body = statements(f"{name} = P", node, P=self._calls.peek(site, indices))
        for guard in reversed(guards):
            body = statements("if G: BODY", node, G=copy.deepcopy(guard), BODY=body)
        kept += body
        return expression(name, node)


#: Begins the name of a variable that holds a value from an earlier stage.
FETCHED = "_fetched"


def _targets(node: ast.Assign | ast.AugAssign) -> list[ast.expr]:
    return node.targets if isinstance(node, ast.Assign) else [node.target]


def _is_variables(target: ast.expr) -> bool:
    return all(isinstance(part, ast.Name) for part in components(target))


def _parts(node: ast.expr) -> list[tuple[ast.expr, list[tuple[ast.expr, bool]]]]:
    """List an expression's parts, each with the earlier ones that must be true or false for it."""
    if isinstance(node, ast.IfExp):
        test = node.test
        return [(test, []), (node.body, [(test, True)]), (node.orelse, [(test, False)])]
    if isinstance(node, ast.BoolOp):
        tests = [(value, isinstance(node.op, ast.And)) for value in node.values]
        return [(value, tests[:k]) for k, value in enumerate(node.values)]
    parts = (n.value if isinstance(n, ast.keyword) else n for n in ast.iter_child_nodes(node))
    return [(part, []) for part in parts if isinstance(part, ast.expr)]


def _replace_parts(node: ast.AST, new: dict[ast.expr, ast.expr]) -> None:
    def replaced(value: Any) -> Any:
        if isinstance(value, ast.keyword):
            _replace_parts(value, new)
        return new.get(value, value) if isinstance(value, ast.expr) else value

    for field, value in ast.iter_fields(node):
        setattr(node, field, list(map(replaced, value)) if type(value) is list else replaced(value))


def inputs_of(body: list[ast.stmt], known: set[str]) -> set[str]:
    """Give the variables that a slice may read before it assigns to them. `known` ones are set."""
    found: set[str] = set()
    for node in body:
        parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
        names = (n for n in walk(parts) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load))
        found |= {name.id for name in names if not name.id.startswith(FETCHED)} - known
        if isinstance(node, ast.If | ast.For | ast.While):
            arms = known | assigned(parts), set(known)
            found |= inputs_of(node.body, arms[0]) | inputs_of(node.orelse, arms[1])
            known |= arms[0] & arms[1] if isinstance(node, ast.If) else set()
        else:
            known |= assigned(parts)
    return found
