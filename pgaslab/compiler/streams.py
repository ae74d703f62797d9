"""Decides, for each access in an innermost loop, what may be done with it and why.

A stream is the accesses to one array at one affine index. Privatising it moves no access, so that
is always safe. Prefetching and coalescing do move accesses, so they need the proofs below.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pgaslab.compiler.affine import INVARIANT, Induction, linear
from pgaslab.compiler.backend import LIMITS
from pgaslab.compiler.explanation import Bulk
from pgaslab.compiler.normal import Forall
from pgaslab.compiler.scope import Scope
from pgaslab.compiler.templates import INNER_SCOPES, assigned, components, is_single, jumps, walk
from pgaslab.compiler.words import word_of
from pgaslab.records import Op

#: How sure it is that an iteration reaches an access.
MAYBE, INSIDE_EDGES, ALWAYS = range(3)


@dataclass(frozen=True)
class Access:
    """`indices` are None unless affine. With `pe`, it is a `shmem.p` or `shmem.g`."""

    node: ast.expr
    array: str
    indices: list[ast.expr] | None
    writes: bool
    certainty: int
    pe: ast.expr | None = None


@dataclass
class Stream:
    """`reach` is how much further along their last axis the streams beside it read."""

    accesses: list[Access]
    flags: int = 0
    reach: int = 0
    viewed: bool = False


@dataclass
class Plan:
    """One loop's streams, and the private accesses whose bounds are checked once for a run."""

    streams: list[Stream] = field(default_factory=list)
    checked: list[Access] = field(default_factory=list)
    #: A row for each stream, in which the core counts what it moves.
    outcomes: Any = field(default_factory=lambda: np.zeros((LIMITS["streams"], 3), np.int64))


@dataclass(frozen=True)
class Surroundings:
    """`obstacle` names what in some statements no access may cross, or gives None."""

    scope: Scope
    obstacle: Callable[[Iterable[ast.AST]], str | None]
    foralls: list[Forall]
    foreign: bool
    viewed: frozenset[int]


class _Finder:
    def __init__(self, scope: Scope, variable: str, body: list[ast.stmt]) -> None:
        self.scope, self.induction = scope, Induction(scope, variable, body)
        self.shared: list[Access] = []
        self.private: list[Access] = []
        self.words: list[Access] = []
        self.block(body, ALWAYS)

    def block(self, body: list[ast.stmt], certainty: int) -> None:
        for statement in body:
            self.induction.enter(statement)
            self.visit(statement, certainty)
            if jumps([statement]):
                edge = isinstance(statement, ast.If) and self._guarded(statement.test, ALWAYS)
                certainty = min(certainty, int(edge))
            self.induction.leave(statement)

    def _guarded(self, test: ast.expr, certainty: int) -> int:
        return min(certainty, INSIDE_EDGES if self.induction.is_boundary_test(test) else MAYBE)

    def visit(self, node: ast.AST, certainty: int) -> None:
        if isinstance(node, ast.If):
            self.visit(node.test, certainty)
            inner = self._guarded(node.test, certainty)
            for branch in (node.body, node.orelse):
                self.block(branch, inner)
                self.induction.forget(branch)
        elif isinstance(node, ast.IfExp):
            self.visit(node.test, certainty)
            for value in (node.body, node.orelse):
                self.visit(value, self._guarded(node.test, certainty))
        elif isinstance(node, INNER_SCOPES):
            for inner_node in filter(self.scope.is_element, ast.walk(node)):
                self._add(inner_node, MAYBE, affine=False)
        else:
            lazy = isinstance(node, ast.BoolOp | ast.Try | ast.Match | ast.Assert)
            for k, child in enumerate(ast.iter_child_nodes(node)):
                self.visit(
                    child, MAYBE if lazy and (k > 1 or isinstance(node, ast.stmt)) else certainty
                )
            self._add(node, certainty)

    def _expand(self, array: ast.expr, indices: list[ast.expr]) -> list[ast.expr] | None:
        expanded = [x for i in indices if is_single(i) and (x := self.induction.expand(i))]
        stays = isinstance(array, ast.Name) and array.id not in self.induction.changing
        return expanded if stays and len(expanded) == len(indices) else None

    def _add(self, node: ast.AST, certainty: int, affine: bool = True) -> None:
        scope = self.scope
        if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name):
            indices = self._expand(node.value, components(node.slice)) if affine else None
            writes = isinstance(node.ctx, ast.Store)
            access = Access(node, node.value.id, indices, writes, certainty)
            if scope.is_element(node):
                self.shared.append(access)
            elif indices and not scope.is_object(node.value):
                # A tuple of mixed types must keep its literal index.
                symbolic = any(linear(index)[0] for index in indices)
                if symbolic or scope.is_private(node.value):
                    self.private.append(access)
        elif isinstance(node, ast.Call) and (word := word_of(scope, node)):
            pe, name = self.induction.expand(word.pe), ast.unparse(word.array)
            if (
                self._expand(word.array, []) is None
                or not pe
                or self.induction.degree(pe) != INVARIANT
            ):
                pe = None
            indices = self._expand(word.array, word.indices)
            self.words.append(Access(node, name, indices, word.op is Op.PUT, certainty, pe))


def plan_loop(loop: ast.For, variable: str, around: Surroundings) -> Plan:
    """Plan an innermost loop, and note the verdict on each of its shared accesses."""
    scope = around.scope
    found = _Finder(scope, variable, loop.body)
    reason = around.obstacle(loop.body)
    if reason is None and variable in assigned(loop.body):
        reason = f"an assignment to {variable}"
    if reason is not None:
        for access in found.shared * (scope.opt >= 2):
            strict = scope.arrays()[access.array].strict
            why = f"{access.array} is strict" if strict else f"the loop has {reason}"
            scope.note(access.node, f"left alone: {why}")
        return Plan()
    groups: dict[Any, Stream] = {}
    for access in found.shared * (scope.opt >= 2):
        if access.indices is None:
            scope.note(access.node, f"left alone: {_why_not_affine(access, found, variable)}")
        elif len(access.indices) > LIMITS["axes"]:
            scope.note(access.node, f"left alone: it has more than {LIMITS['axes']} axes")
        else:
            key = (access.array, *map(linear, access.indices))
            groups.setdefault(key, Stream([])).accesses.append(access)
    # A stream can borrow only what earlier ones have fetched, so the leftmost goes first.
    keys = sorted(groups, key=lambda key: key[-1][1] if len(key) > 1 else 0)
    for key in keys:
        row = [
            k[-1][1] for k in keys if len(k) > 1 and k[:-1] == key[:-1] and k[-1][0] == key[-1][0]
        ]
        groups[key].reach = max(row) - key[-1][1] if row else 0
    streams = [groups[key] for key in keys]
    streams += [Stream([word], LIMITS["symmetric"]) for word in found.words if word.pe]
    plan = Plan(checked=found.private + [w for w in found.words if w.pe and w.indices])
    counters = 0
    for stream in streams:
        counters += len({(access.node.lineno, access.writes) for access in stream.accesses})
        if len(plan.streams) == LIMITS["streams"] or counters > LIMITS["counters"]:
            verdict: str | Bulk = "left alone: the loop has too many different accesses"
        else:
            verdict = _judge(stream, found, around, plan.outcomes[len(plan.streams)])
            plan.streams.append(stream)
        for access in stream.accesses:
            scope.note(access.node, verdict)
    return plan


def _why_not_affine(access: Access, found: _Finder, variable: str) -> str:
    assert isinstance(access.node, ast.Subscript)
    if access.array in found.induction.changing:
        return f"the loop assigns to {access.array}"
    if any(isinstance(node, ast.Subscript) for node in ast.walk(access.node.slice)):
        return "its index is indirect, being read from an array"
    return f"its index is indirect, or is not affine in {variable}"


def _judge(stream: Stream, found: _Finder, around: Surroundings, outcome: Any) -> str | Bulk:
    """Set a stream's flags, and give the verdict."""
    first = stream.accesses[0]
    if first.pe:
        return "a plain load or store, counted in a register, if that PE shares our memory"
    if _is_local(first, around):
        return "privatised: it has the forall's affinity, so it is local"
    if around.scope.opt < 3:
        return "privatised in the runs that are local; remote ones need opt=3"
    if reason := _hazard(stream, found, around):
        return f"privatised in the runs that are local; remote ones are left alone: {reason}"
    reads, writes = (any(a.writes == w for a in stream.accesses) for w in (False, True))
    stream.flags = LIMITS["fetch"] * reads | LIMITS["flush"] * writes
    done = " and ".join(["prefetched"] * reads + ["coalesced"] * writes)
    stream.viewed = bool(around.scope.arrays()[first.array].memories & around.viewed)
    return Bulk(done, first.array if stream.viewed else None, outcome)


def _is_local(access: Access, around: Surroundings) -> bool:
    arrays, indices = around.scope.arrays(), list(map(ast.unparse, access.indices or []))
    for loop in around.foralls:
        affinity = around.scope.shared(loop.affinity)
        twins = affinity and len(affinity.layouts | arrays[access.array].layouts) == 1
        if twins and len(indices) == len(loop.names):
            pairs = zip(indices, loop.names, loop.aliases, strict=True)
            if all(index in names for index, *names in pairs) and not loop.rebinds:
                return True
    return False


def _hazard(stream: Stream, found: _Finder, around: Surroundings) -> str | None:
    """Say why a stream's remote accesses cannot leave their places, if they cannot."""
    name = stream.accesses[0].array
    writes = [access for access in stream.accesses if access.writes]
    if around.foreign:
        return "a private array may be a view of another thread's memory, and so aliased with it"
    if found.words:
        return "the loop also makes SHMEM calls"
    for other in found.shared:
        clashes = other not in stream.accesses and (writes or other.writes)
        if clashes and around.scope.may_alias(name, other.array):
            use = f"{'writes' if other.writes else 'reads'} {around.scope.source.text(other.node)}"
            alias = f", and {other.array} is or may be aliased with {name}" * (other.array != name)
            return f"the loop also {use}{alias}"
    if len(writes) > 1 or (writes and writes[0].certainty != ALWAYS):
        return "it is not written exactly once in each iteration"
    if max(access.certainty for access in stream.accesses) == MAYBE:
        return "it is read only under a condition"
    return None


def keeps_patches(loop: ast.AST, plan: Plan, around: Surroundings) -> bool:
    """Tell whether what `plan` prefetches stays good throughout a loop that encloses it."""
    scope = around.scope
    nodes = list(walk([loop]))
    if around.obstacle([loop]) or any(isinstance(n, ast.While) or word_of(scope, n) for n in nodes):
        return False
    written = [
        node.value.id
        for node in nodes
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
        if isinstance(node.value, ast.Name) and scope.shared(node.value)
    ]
    fetched = [s.accesses[0].array for s in plan.streams if s.flags == LIMITS["fetch"]]
    if assigned([loop]) & set(scope.arrays()):
        return False
    return not any(scope.may_alias(one, other) for one in fetched for other in written)
