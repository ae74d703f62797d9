"""Decides which indirect accesses of a loop go through queues, and says why the others do not.

Loops are planned from the outermost in, so an access is aggregated over the widest loop that allows
it. Reads are made early and updates late, but never outside that loop. That is safe if nothing in
the loop orders accesses, and nothing else in it can touch the same elements.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from pgaslab.compiler.accesses import FOREIGN, LoopContext, also_uses, indirect_sites
from pgaslab.compiler.backend import LIMITS
from pgaslab.compiler.calls import element_call_of, shared_atomic_of
from pgaslab.compiler.explanation import Batched
from pgaslab.compiler.normaliser import Forall
from pgaslab.compiler.queues import Lookahead, Queue
from pgaslab.compiler.scope import Scope
from pgaslab.compiler.slicing import Slicer
from pgaslab.compiler.source import Definition
from pgaslab.compiler.templates import INNER_SCOPES, assigned, has_loop, site_of, walk
from pgaslab.records import Op, OpFlag, WordOp

_COMMUTING = (WordOp.ADD, WordOp.AND, WordOp.OR, WordOp.XOR)
_LONG = "its index takes a loop to compute"
_UPDATE_CURE = ". An atomic can be batched, and so is np.add.at outside the function"


@dataclass
class Effects:
    """What a call of a compiled function does. A `pure` one only computes, and comes to an end."""

    communicates: bool = True
    pure: bool = False
    loops: bool = True
    waits: bool = True


@dataclass(frozen=True)
class _Use:
    """An access to the shared or the symmetric `array`. `target` are the parts that pick it."""

    node: ast.expr
    op: Op
    array: str
    target: list[ast.expr]
    symmetric: bool = False


@dataclass
class QueuePlan:
    """The queues that a loop opens, each with its array, and the reads that its inspector lists."""

    opened: list[tuple[Queue, str]] = field(default_factory=list)
    reads: list[int] = field(default_factory=list)
    slicer: Slicer | None = None
    lookahead: Lookahead | None = None


def _unread_atomic(scope: Scope, statement: ast.AST) -> _Use | None:
    """Read a statement that is an atomic update, and makes no use of the old value."""
    call = statement.value if isinstance(statement, ast.Expr) else None
    if not isinstance(call, ast.Call):
        return None
    use = None
    if scope.routine(call) == "atomic_relaxed" and (shared := shared_atomic_of(scope, call)):
        if not scope.arrays()[ast.unparse(shared.array)].strict:
            use = _Use(call, shared.op, ast.unparse(shared.array), shared.indices)
    elif (on := element_call_of(scope, call)) and isinstance(on.array, ast.Name):
        updates = on.op.has(OpFlag.ATOMIC) and not on.op.has(OpFlag.FETCHES)
        target = [*on.indices, on.pe]
        use = _Use(call, on.op, on.array.id, target, symmetric=True) if updates else None
    return use if use and use.op.word_op in (*_COMMUTING, WordOp.SWAP) else None


def _own_nodes(nodes: list[ast.stmt] | Iterator[ast.AST]) -> Iterator[ast.AST]:
    """Go through a loop's body, but not into its inner loops or functions."""
    for node in nodes:
        if isinstance(node, ast.For):
            yield from _own_nodes(iter([node.iter, *node.orelse]))
        elif not isinstance(node, INNER_SCOPES):
            yield node
            yield from _own_nodes(ast.iter_child_nodes(node))


def _note_first_bindings(node: ast.AST, bound: set[str]) -> None:
    """Give each loop its `fresh` variables: those that nothing above it assigns to."""
    if isinstance(node, ast.For):
        vars(node)["fresh"] = assigned([node]) - bound
    elif isinstance(node, ast.Name | ast.arg):
        bound |= assigned([node])
    for part in ast.iter_child_nodes(node):
        _note_first_bindings(part, set(bound) if isinstance(part, INNER_SCOPES) else bound)


class QueuePlanner:
    """Plans one function's loops. `scope.queues` has the queues of those under way."""

    def __init__(
        self, context: LoopContext, effects: Callable[[Definition, ast.Call], Effects]
    ) -> None:
        self._context, self._scope, self._effects = context, context.scope, effects
        self._plans: list[QueuePlan] = []
        self._indirect: dict[int, str] = {}
        _note_first_bindings(self._scope.tree, set())
        for number, node in enumerate(walk(self._scope.tree.body), 1):
            if isinstance(node, ast.Subscript | ast.Call):
                vars(node)["site"] = number
        for loop in walk(self._scope.tree.body):
            if isinstance(loop, ast.For):
                own = set(map(site_of, _own_nodes(loop.body)))
                found = indirect_sites(self._scope, loop)
                self._indirect |= {site: why for site, why in found.items() if site in own}

    def enter(self, loop: ast.For) -> QueuePlan:
        self._plans.append(QueuePlan())
        if self._scope.opt == 3:
            _LoopPlanner(self, loop).plan()
        return self._plans[-1]

    def leave(self) -> None:
        closed = [queue for queue, _ in self._plans.pop().opened]
        queues = self._scope.queues
        self._scope.queues = {site: queue for site, queue in queues.items() if queue not in closed}

    def effects_of(self, call: ast.Call) -> Effects | None:
        callee = self._scope.resolve(call.func)
        return self._effects(callee, call) if isinstance(callee, Definition) else None

    def may_wait(self, body: Iterable[ast.AST]) -> bool:
        """Tell whether some statements, or their callees, have a `while` loop that reads memory."""
        for node in walk(body):
            if isinstance(node, ast.While):
                if any(isinstance(part, ast.Subscript | ast.Call) for part in ast.walk(node)):
                    return True
            elif (
                isinstance(node, ast.Call) and (effects := self.effects_of(node)) and effects.waits
            ):
                return True
        return False


class _LoopPlanner:
    def __init__(self, planner: QueuePlanner, loop: ast.For) -> None:
        self._planner, self._loop, self._plan = planner, loop, planner._plans[-1]
        self._context, self._scope = planner._context, planner._scope
        scope, nodes = self._scope, list(walk(loop.body))
        self._changing = assigned([loop.target, *loop.body])
        self._own = set(map(site_of, _own_nodes(loop.body)))
        self._atomics = [use for node in nodes if (use := _unread_atomic(scope, node))]
        self._elements = [
            _Use(n, Op.GET if isinstance(n.ctx, ast.Load) else Op.PUT, ast.unparse(n.value), [])
            for n in nodes
            if isinstance(n, ast.Subscript) and scope.is_element(n)
        ]
        batched = [use.node for use in self._atomics]
        self._calls = [n for n in nodes if element_call_of(scope, n) and n not in batched]
        self._ranged = bool(scope.range_of(loop.iter)) and isinstance(loop.target, ast.Name)

    def plan(self) -> None:
        scope = self._scope
        indirect = [use for use in self._elements if site_of(use.node) in self._planner._indirect]
        moving = any(self._changing & _names(use.target) for use in self._atomics)
        atomics = self._atomics if moving else []
        if not (indirect or atomics):
            return
        reason = self._obstacle(atomics)
        refused = {use.node: self._hazard(use) for use in atomics}
        if reason is None and any(refused.values()):
            # Those that stay where they are order the other accesses.
            reason = self._obstacle([])
        for use in atomics + [use for use in indirect if use.op is Op.PUT]:
            if why := refused.get(use.node) or reason or self._hazard(use):
                self._leave_alone(use, why)
            elif site_of(use.node) not in scope.queues:
                self._open(use, f"batched, and sent in bulk by the end of {self._name()}")
        reads = [use for use in indirect if use.op is Op.GET]
        if reason is None and not self._ranged:
            reason = "the loop is not over a range or an array"
        for use in reads if reason else []:
            self._leave_alone(use, reason or "")
        if reads and reason is None:
            self._inspect(reads)

    def _name(self) -> str:
        return f"the loop on line {self._loop.lineno}"

    def _obstacle(self, atomics: list[_Use]) -> str | None:
        """Say why no access may move within the loop, if `atomics` are batched."""
        loop = self._loop
        if obstacle := self._context.obstacle(loop.body, [use.node for use in atomics]):
            return f"the loop has {obstacle}"
        inner = [n for n in walk(self._scope.tree.body) if isinstance(n, ast.FunctionDef)]
        calls_inner = {function.name for function in inner} & _names(loop.body)
        if self._planner.may_wait([*loop.body, *(inner if calls_inner else [])]):
            return "the loop has or calls a while loop, which may wait for another thread"
        if loop.orelse and not self._ranged:
            return "the loop has an else, and is not over a range or an array"
        if len(self._scope.queues) + len(atomics) > LIMITS["most_queues"]:
            return "the loop has too many different accesses"
        return FOREIGN if self._context.foreign else None

    def _is_viewed(self, use: _Use) -> bool:
        """Tell whether an access may be to memory that a private array views."""
        return use.symmetric or bool(
            self._scope.arrays()[use.array].memories & self._context.viewed
        )

    def _hazard(self, use: _Use) -> str | None:
        """Say why one access cannot leave its place, if it cannot."""
        scope = self._scope
        if use.array in self._changing:
            return f"the loop assigns to {use.array}"
        if self._calls and self._is_viewed(use):
            return "the loop also makes SHMEM calls"
        for other in self._elements + self._atomics:
            if other is use or use.op is other.op is Op.GET or _commute(use.op, other.op):
                continue
            if use.symmetric or other.symmetric:
                if self._is_viewed(use) and self._is_viewed(other):
                    text = scope.source.text(other.node)
                    return f"the loop also has {text}, which may be on the same elements"
            elif scope.may_alias(use.array, other.array):
                clash = also_uses(scope, use.array, other.array, other.node, other.op is not Op.GET)
                updates = use.op is not other.op and ast.unparse(use.node) == ast.unparse(
                    other.node
                )
                return clash + (_UPDATE_CURE if updates else "")
        if use.op is not Op.GET and self._is_full([use]):
            return "the loop has too many different accesses"
        return None

    def _is_full(self, uses: list[_Use]) -> bool:
        sites = {*self._scope.queues, *(site_of(use.node) for use in uses)}
        return len(sites) > LIMITS["most_queues"]

    def _leave_alone(self, use: _Use, reason: str) -> None:
        """Give the verdict, unless an inner loop has yet to try."""
        site = site_of(use.node)
        if site in self._own and site not in self._scope.queues:
            why = self._planner._indirect.get(site)
            self._scope.note(use.node, "left alone: " + (f"{why}, and {reason}" if why else reason))

    def _open(self, use: _Use, done: str, proviso: str | None = None) -> None:
        scope, viewed = self._scope, self._is_viewed(use)
        array = None if use.symmetric else scope.arrays()[use.array]
        queue = Queue(scope, len(scope.queues), use.op, use.node.lineno, array, viewed)
        scope.queues[site_of(use.node)] = queue
        self._plan.opened.append((queue, use.array))
        if viewed and array and use.op is not Op.GET:
            proviso = f"a private array may view {use.array}"
        if why := self._planner._indirect.get(site_of(use.node)):
            done = f"{why}: {done}"
        scope.report.outcomes.append(queue.outcome)
        scope.note(use.node, Batched(done, proviso, queue.outcome))

    def _calls_loop(self, sites: list[int]) -> bool:
        """Tell whether the inspector of some reads calls a function that has a loop."""
        assert self._plan.slicer
        effects = map(self._planner.effects_of, self._plan.slicer.calls(sites))
        return any(each and each.loops for each in effects)

    def _inspect(self, reads: list[_Use]) -> None:
        uses, plan = {site_of(use.node): use for use in self._elements}, self._plan
        slicer = plan.slicer = Slicer(
            self._scope,
            self._loop,
            lambda read: self._hazard(uses[site_of(read)]),
            lambda call: (self._planner.effects_of(call) or Effects()).pure,
        )
        early = "the loop may end early" if slicer.may_end_unseen() else None
        raises = any(isinstance(node, ast.Raise | ast.Assert) for node in walk(self._loop.body))
        for use in reads:
            site = site_of(use.node)
            if isinstance(stage := slicer.stage(site), str):
                self._leave_alone(use, stage)
            elif (early or raises) and (slicer.runs_a_loop_for(site) or self._calls_loop([site])):
                # Past the end the bounds may be anything, and no full queue would stop such a loop.
                self._leave_alone(use, f"the loop may end early, and {_LONG}")
            elif self._is_full([uses[each] for each in plan.reads + slicer.needs(site)]):
                self._leave_alone(use, "the loop has too many different accesses")
            elif site in self._own or slicer.follows_variable(site):
                plan.reads += [each for each in slicer.needs(site) if each not in plan.reads]
        if not plan.reads:
            return
        proviso = early or (_LONG if self._calls_loop(plan.reads) else None)
        for site in plan.reads:
            if site not in self._scope.queues:
                self._open(uses[site], f"prefetched in bulk, ahead of {self._name()}", proviso)
        stages: list[list[Queue]] = [[] for _ in {slicer.stage(site) for site in plan.reads}]
        for site in plan.reads:
            stages[int(slicer.stage(site))].append(self._scope.queues[site])
        outer = (p for p in reversed(self._planner._plans[:-1]) if set(plan.reads) <= set(p.reads))
        plan.lookahead = Lookahead(
            stages,
            next((each.lookahead for each in outer), None),
            costly=proviso is not None,
            short=not (isinstance(self._loop, Forall) or has_loop(self._loop.body)),
            cautious=early is not None,
        )


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in walk(nodes) if isinstance(node, ast.Name)}


def _commute(one: Op, other: Op) -> bool:
    atomic = one.has(OpFlag.ATOMIC) and other.has(OpFlag.ATOMIC)
    return atomic and one.word_op == other.word_op and one.word_op in _COMMUTING
