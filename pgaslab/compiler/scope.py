"""What the names in one function mean, and which of its shared arrays may be the same one."""

from __future__ import annotations

import ast
import itertools
from dataclasses import replace
from enum import Enum
from types import ModuleType
from typing import Any

from pgaslab import shmem, upc
from pgaslab.compiler.backend import Origin, Primitive
from pgaslab.compiler.explanation import SERIAL, Report, Verdict
from pgaslab.compiler.kinds import Frozen, Handle, Kind, Private, Shared
from pgaslab.compiler.links import Links, place
from pgaslab.compiler.source import DOT
from pgaslab.compiler.templates import assigned, components, expression, is_single

#: The names of the library's routines, by the identity of each.
ROUTINES = {
    id(value): name
    for module in (shmem, upc)
    for name, value in vars(module).items()
    if callable(value) and not name.startswith("_")
}
Pairs = frozenset[frozenset[str]]


class _ModuleAttributes(ast.NodeTransformer):
    """Turns each attribute of a module or a class that was read for this call into a global."""

    def __init__(self, kinds: dict[str, Kind]) -> None:
        self.kinds = kinds

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.value, ast.Name) and isinstance(node.ctx, ast.Load):
            name = node.value.id + DOT + node.attr
            if name in self.kinds:
                return ast.copy_location(ast.Name(name, node.ctx), node)
        return node


class Scope:
    """One function, for given kinds of values. The pairs of names `apart` are never one array."""

    def __init__(self, report: Report, kinds: dict[str, Kind], apart: Pairs, links: Links) -> None:
        self.report, self.source, self.opt = report, report.source, report.opt
        self.tree: ast.FunctionDef = _ModuleAttributes(kinds).visit(self.source.parse())
        self.kinds, self.apart = kinds, apart
        start, self.links = self.source.start, links
        lines = range(start, start + len(self.source.lines))
        self.origin = Origin(lines, links.add(place(self.source.file, start)))
        #: The queue of each site that has one, while its loop is being rewritten.
        self.queues: dict[int, Any] = {}
        self.locals = assigned([self.tree.args, *self.tree.body])
        #: The globals of the rewritten function.
        self.namespace = {name: k.value for name, k in kinds.items() if isinstance(k, Frozen)}
        #: Those, and the copies of them that its inspectors have.
        self.namespaces = [self.namespace]
        #: Of `np.random` and `random`, those that the function draws from.
        self.generators: set[ModuleType] = set()
        self._serial = itertools.count(1)
        self._follow_assignments()

    def _follow_assignments(self) -> None:
        """Find the local names of shared arrays. A swap keeps distinct arrays distinct."""
        moves = [pairs for node in ast.walk(self.tree) if (pairs := moved_names(node))]
        swaps = [m for m in moves if sorted(a for a, _ in m) == sorted(b for _, b in m)]
        copied = {target for move in moves if move not in swaps for target, _ in move}
        swapped = {target for move in swaps for target, _ in move}
        pairs = list(itertools.combinations(swapped & set(self.arrays()), 2))
        distinct = not swapped & copied and not any(self.may_alias(*pair) for pair in pairs)
        kept = {pair for pair in self.apart if not pair & (copied | swapped)}
        self.apart = frozenset(kept | {frozenset(pair) for pair in pairs if distinct})
        for _ in range(sum(map(len, moves))):
            for target, value in itertools.chain(*moves):
                self._assign(target, value)

    def _assign(self, target: str, value: str) -> None:
        new = self.kinds.get(value)
        if not isinstance(new, Shared | Handle):
            return
        old = self.kinds.setdefault(target, new)
        if isinstance(old, Shared) and isinstance(new, Shared):
            both = {
                "memories": old.memories | new.memories,
                "layouts": old.layouts | new.layouts,
                "read_only": old.read_only or new.read_only,
            }
            old, new = replace(old, **both), replace(new, **both)  # type: ignore[arg-type]
        if old != new:
            self.source.refuse(
                self.tree,
                f"{target} is assigned {value}, which differs from it in dtype, axes, tiling or "
                "strictness: compiled code needs a name for each",
            )
        self.kinds[target] = new

    def arrays(self) -> dict[str, Shared]:
        return {name: kind for name, kind in self.kinds.items() if isinstance(kind, Shared)}

    def may_alias(self, one: str, other: str) -> bool:
        arrays = self.arrays()
        overlap = arrays[one].memories & arrays[other].memories
        return bool(overlap) and frozenset([one, other]) not in self.apart

    def kind(self, node: ast.AST | None) -> Kind | None:
        return self.kinds.get(node.id) if isinstance(node, ast.Name) else None

    def shared(self, node: ast.AST | None) -> Shared | None:
        kind = self.kind(node)
        return kind if isinstance(kind, Shared) else None

    def is_private(self, node: ast.AST) -> bool:
        """Tell whether a node is an argument or a global that is a NumPy array."""
        return isinstance(self.kind(node), Private)

    def is_element(self, node: ast.AST) -> bool:
        """Tell whether a node is one element of a shared array."""
        if not isinstance(node, ast.Subscript) or not (array := self.shared(node.value)):
            return False
        indices = components(node.slice)
        return len(indices) == array.ndim and all(map(is_single, indices))

    def is_object(self, node: ast.AST) -> bool:
        """Tell whether an expression gives something of the library's, which Numba cannot hold."""
        if isinstance(node, ast.Subscript) and (array := self.shared(node.value)):
            indices = components(node.slice)
            return len(indices) < array.ndim and all(map(is_single, indices))
        if isinstance(node, ast.BinOp):
            sides = (node.left, node.right)
            return any(self.is_object(side) and not self.shared(side) for side in sides)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            return node.func.attr in ("ptr", "cast") and self.is_object(node.func.value)
        return isinstance(self.kind(node), Shared | Handle)

    def resolve(self, node: ast.AST) -> Any:
        """Give what a dotted name stands for, if that is settled before the call, or else None."""
        if isinstance(node, ast.Attribute):
            owner = self.resolve(node.value)
            known = isinstance(owner, ModuleType | type | Enum) or self.is_constant_object(owner)
            return getattr(owner, node.attr, None) if known else None
        kind = self.kind(node)
        return kind.value if isinstance(kind, Frozen) else None

    def is_my_pe(self, node: ast.AST) -> bool:
        named = isinstance(node, ast.Attribute) and node.attr == "MYTHREAD"
        return named and self.resolve(getattr(node, "value", node)) is upc

    def text_of(self, node: ast.expr) -> str | None:
        """Give the text, such as a field's name, that a node is or stands for."""
        value = node.value if isinstance(node, ast.Constant) else self.resolve(node)
        return value if isinstance(value, str) else None

    @staticmethod
    def is_constant_object(value: Any) -> bool:
        return isinstance(value, shmem.Team | shmem.Ctx)

    def routine(self, node: ast.AST) -> str | None:
        """Name the library's routine or method that a node calls."""
        if not isinstance(node, ast.Call):
            return None
        function = node.func
        if isinstance(function, ast.Attribute) and (
            self.is_object(function.value) or self.is_constant_object(self.resolve(function.value))
        ):
            return "." + function.attr
        return ROUTINES.get(id(self.resolve(function)))

    def range_of(self, node: ast.expr) -> list[ast.expr] | None:
        """Give the start, stop and step of a call of `range`."""
        if not isinstance(node, ast.Call) or self.resolve(node.func) is not range:
            return None
        args = node.args
        if node.keywords or not 0 < len(args) < 4 or not all(map(is_single, args)):
            return None
        args = [expression("0", node), *args] if len(args) == 1 else args
        return [*args, expression("1", node)][:3]

    def fresh(self, stem: str) -> str:
        return f"_{stem}{next(self._serial)}"

    def name_for(self, stem: str, value: Any) -> str:
        """Make `value` a global of the rewritten function. `explain` calls it `stem`."""
        name = f"{stem}{SERIAL}{next(self._serial)}"
        self.namespace[name] = value
        return name

    def builtin(self, function: Any) -> str:
        """Name a built-in function, whatever the user's own names hide."""
        name = self.name_for(function.__name__, function)
        self.kinds[name] = Frozen(id(function), function)
        return name

    def call(self, primitive: Primitive, at: ast.AST, *args: ast.expr) -> ast.expr:
        name = self.name_for(primitive.name, primitive)
        self.kinds[name] = Frozen(id(primitive), primitive)
        return expression("F(ARGS)", at, F=name, ARGS=list(args))

    def note(self, node: ast.expr, verdict: Verdict, what: str | None = None) -> None:
        """Say what became of a construct."""
        verdicts = self.report.notes.setdefault(self._place(node, what), [])
        if not isinstance(verdict, str) or verdict not in verdicts:
            verdicts.append(verdict)

    def note_unless_said(self, node: ast.expr, verdict: str) -> None:
        self.report.notes.setdefault(self._place(node, None), [verdict])

    def _place(self, node: ast.expr, what: str | None) -> tuple[int, str]:
        stored = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
        return node.lineno, what or self.source.text(node) + (" = ..." if stored else "")


def moved_names(node: ast.AST) -> list[tuple[str, str]]:
    """Give the (target, value) pairs of an assignment of names to names."""
    if not isinstance(node, ast.Assign) or len(node.targets) != 1:
        return []
    targets, values = components(node.targets[0]), components(node.value)
    names = [part.id for part in (*targets, *values) if isinstance(part, ast.Name)]
    if not len(names) == 2 * len(targets) == 2 * len(values):
        return []
    return list(zip(names[: len(targets)], names[len(targets) :], strict=True))
