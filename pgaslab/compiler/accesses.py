"""Decides, for each access in an innermost loop, what may be done with it and why.

The accesses to one array at one affine index form a group. Privatising a group keeps each access in
its place, so it is always safe. Prefetching and coalescing reorder them, and need the proofs below.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pgaslab.compiler.affine import INVARIANT, Induction, linear
from pgaslab.compiler.backend import LIMITS
from pgaslab.compiler.calls import element_call_of
from pgaslab.compiler.explanation import Bulk
from pgaslab.compiler.normaliser import Forall
from pgaslab.compiler.scope import Scope
from pgaslab.compiler.templates import (
    INNER_SCOPES,
    assigned,
    components,
    is_single,
    jumps,
    site_of,
    walk,
)
from pgaslab.records import Op

#: Which iterations surely reach an access: none, all but those at an array's edges, or all.
MAYBE, INSIDE_EDGES, ALWAYS = range(3)
FOREIGN = "a private array may be a view of another thread's memory, and so aliased with it"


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
class AccessGroup:
    """`reach` is how much further along the last axis the neighbouring groups read."""

    accesses: list[Access]
    flags: int = 0
    reach: int = 0

    @property
    def is_only_prefetched(self) -> bool:
        return self.flags & ~LIMITS["viewed"] == LIMITS["fetch"]


@dataclass
class LoopPlan:
    """One loop's groups, and the private accesses whose bounds are checked once for a chunk."""

    groups: list[AccessGroup] = field(default_factory=list)
    checked: list[Access] = field(default_factory=list)
    #: A row for each group, in which the core counts what it moves.
    outcomes: Any = field(default_factory=lambda: np.zeros((LIMITS["groups"], 3), np.int64))


@dataclass(frozen=True)
class LoopContext:
    """`obstacle(nodes, batched=())` names what in some statements no access may cross, if any."""

    scope: Scope
    obstacle: Callable[..., str | None]
    foralls: list[Forall]
    foreign: bool
    viewed: frozenset[int]


class _AccessFinder:
    def __init__(self, scope: Scope, variable: str, body: list[ast.stmt]) -> None:
        self.scope, self.induction = scope, Induction(scope, variable, body)
        self.shared: list[Access] = []
        self.private: list[Access] = []
        self.element_calls: list[Access] = []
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
        elif isinstance(node, ast.Call) and (call := element_call_of(scope, node)):
            if call.op not in (Op.PUT, Op.GET):
                return
            pe, name = self.induction.expand(call.pe), ast.unparse(call.array)
            if (
                self._expand(call.array, []) is None
                or not pe
                or self.induction.degree(pe) != INVARIANT
            ):
                pe = None
            indices = self._expand(call.array, call.indices)
            self.element_calls.append(Access(node, name, indices, call.op is Op.PUT, certainty, pe))


def indirect_sites(scope: Scope, loop: ast.For) -> dict[int, str]:
    """Give the sites of the shared accesses that are not affine in a loop, and say so of each."""
    ranged = scope.range_of(loop.iter) and isinstance(loop.target, ast.Name)
    variable = ast.unparse(loop.target)
    found = _AccessFinder(scope, variable, loop.body if ranged else [loop])
    indirect = (access for access in found.shared if access.indices is None)
    return {site_of(access.node): _why_not_affine(access, variable) for access in indirect}


def plan_loop(loop: ast.For, variable: str, context: LoopContext) -> LoopPlan:
    """Plan an innermost loop, and note the verdict on each of its shared accesses."""
    scope = context.scope
    found = _AccessFinder(scope, variable, loop.body)
    unqueued = [access for access in found.shared if site_of(access.node) not in scope.queues]
    privatisable = unqueued if scope.opt >= 2 else []
    reason = context.obstacle(loop.body)
    if reason is None and variable in assigned(loop.body):
        reason = f"an assignment to {variable}"
    if reason is not None:
        for access in privatisable:
            strict = scope.arrays()[access.array].strict
            why = f"{access.array} is strict" if strict else f"the loop has {reason}"
            scope.note_unless_said(access.node, f"left alone: {why}")
        return LoopPlan()
    by_index: dict[Any, AccessGroup] = {}
    for access in privatisable:
        if access.indices is None:
            why = _why_not_affine(access, variable) + ", so it needs opt=3"
            if access.array in found.induction.changing:
                why = f"the loop assigns to {access.array}"
            scope.note_unless_said(access.node, f"left alone: {why}")
        elif len(access.indices) > LIMITS["axes"]:
            scope.note(access.node, f"left alone: it has more than {LIMITS['axes']} axes")
        else:
            key = (access.array, *map(linear, access.indices))
            by_index.setdefault(key, AccessGroup([])).accesses.append(access)
    # A group can reuse only what earlier ones have prefetched, so the leftmost goes first.
    keys = sorted(by_index, key=lambda key: key[-1][1] if len(key) > 1 else 0)
    for key in keys:
        row = [
            k[-1][1] for k in keys if len(k) > 1 and k[:-1] == key[:-1] and k[-1][0] == key[-1][0]
        ]
        by_index[key].reach = max(row) - key[-1][1] if row else 0
    groups = [by_index[key] for key in keys]
    groups += [AccessGroup([call], LIMITS["symmetric"]) for call in found.element_calls if call.pe]
    plan = LoopPlan(checked=found.private + [c for c in found.element_calls if c.pe and c.indices])
    sites = 0
    for group in groups:
        sites += len({(access.node.lineno, access.writes) for access in group.accesses})
        if len(plan.groups) == LIMITS["groups"] or sites > LIMITS["sites"]:
            verdict: str | Bulk = "left alone: the loop has too many different accesses"
        else:
            verdict = _judge(group, found, context, plan.outcomes[len(plan.groups)])
            plan.groups.append(group)
        for access in group.accesses:
            scope.note(access.node, verdict)
    if scope.opt == 3:
        scope.report.outcomes.append(plan.outcomes)
    return plan


def _why_not_affine(access: Access, variable: str) -> str:
    assert isinstance(access.node, ast.Subscript)
    if variable.startswith("_") or any(
        isinstance(n, ast.Subscript) for n in ast.walk(access.node.slice)
    ):
        return "its index is indirect"
    return f"its index is indirect, or is not affine in {variable}"


def _judge(
    group: AccessGroup, found: _AccessFinder, context: LoopContext, outcome: Any
) -> str | Bulk:
    """Set a group's flags, and give the verdict."""
    first = group.accesses[0]
    if first.pe:
        return "a plain load or store, counted in a register, if that PE shares our memory"
    if _is_local(first, context):
        return "privatised: it has the forall's affinity, so it is local"
    if context.scope.opt < 3:
        return "privatised in the runs that are local; remote ones need opt=3"
    if reason := _hazard(group, found, context):
        return f"privatised in the runs that are local; remote ones are left alone: {reason}"
    reads, writes = (any(a.writes == w for a in group.accesses) for w in (False, True))
    group.flags = (LIMITS["fetch"] if reads else 0) | (LIMITS["flush"] if writes else 0)
    done = (
        "prefetched and coalesced" if reads and writes else "prefetched" if reads else "coalesced"
    )
    viewed = context.scope.arrays()[first.array].memories & context.viewed
    group.flags |= LIMITS["viewed"] if viewed else 0
    return Bulk(done, first.array if viewed else None, outcome)


def _is_local(access: Access, context: LoopContext) -> bool:
    arrays, indices = context.scope.arrays(), list(map(ast.unparse, access.indices or []))
    for loop in context.foralls:
        affinity = context.scope.shared(loop.affinity)
        same_layout = affinity and len(affinity.layouts | arrays[access.array].layouts) == 1
        if same_layout and len(indices) == len(loop.names):
            pairs = zip(indices, loop.names, loop.aliases, strict=True)
            if all(index in names for index, *names in pairs) and not loop.rebinds:
                return True
    return False


def _hazard(group: AccessGroup, found: _AccessFinder, context: LoopContext) -> str | None:
    """Say why a group's remote accesses cannot leave their places, if they cannot."""
    name = group.accesses[0].array
    writes = [access for access in group.accesses if access.writes]
    if context.foreign:
        return FOREIGN
    if found.element_calls:
        return "the loop also makes SHMEM calls"
    for other in found.shared:
        clashes = other not in group.accesses and (writes or other.writes)
        if clashes and context.scope.may_alias(name, other.array):
            return also_uses(context.scope, name, other.array, other.node, other.writes)
    if len(writes) > 1 or (writes and writes[0].certainty != ALWAYS):
        return "it is not written exactly once in each iteration"
    if max(access.certainty for access in group.accesses) == MAYBE:
        return "it is read only under a condition"
    return None


def also_uses(scope: Scope, name: str, other: str, node: ast.expr, writes: bool) -> str:
    """Word the clash of an access to `name` with `node`, which is to the array `other`."""
    verb = "has" if isinstance(node, ast.Call) else "writes" if writes else "reads"
    alias = f", and {other} is or may be aliased with {name}" if other != name else ""
    return f"the loop also {verb} {scope.source.text(node)}{alias}"


def keeps_prefetched(loop: ast.AST, plan: LoopPlan, context: LoopContext) -> bool:
    """Tell whether what `plan` prefetches stays good throughout a loop that encloses it."""
    scope = context.scope
    nodes = list(walk([loop]))
    if context.obstacle([loop]) or any(
        isinstance(n, ast.While)
        or element_call_of(scope, n)
        or scope.routine(n) == "atomic_relaxed"
        for n in nodes
    ):
        return False
    written = [
        node.value.id
        for node in nodes
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
        if isinstance(node.value, ast.Name) and scope.shared(node.value)
    ]
    fetched = [g.accesses[0].array for g in plan.groups if g.is_only_prefetched]
    if assigned([loop]) & set(scope.arrays()):
        return False
    return not any(scope.may_alias(one, other) for one in fetched for other in written)
