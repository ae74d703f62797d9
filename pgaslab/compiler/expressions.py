"""Rewrites each use of a shared array, of the library or of another compiled function."""

from __future__ import annotations

import ast
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from numba.core import types

from pgaslab import core, upc
from pgaslab.compiler import interpreted, library, primitives, randomness
from pgaslab.compiler.backend import Primitive
from pgaslab.compiler.calls import (
    TRANSFERS,
    ElementCall,
    bound,
    element_call_of,
    is_shmem,
    shared_atomic_of,
)
from pgaslab.compiler.kinds import generator_of, may_change
from pgaslab.compiler.scope import Scope, moved_names
from pgaslab.compiler.source import Definition
from pgaslab.compiler.templates import (
    Transformer,
    components,
    expression,
    is_single,
    site_of,
    statements,
)
from pgaslab.upc._snapshots import no_view

#: Routines that only answer a question, so that accesses may move across them.
QUERIES = {"my_pe", "n_pes", "threadof", "phaseof", "blocksizeof", "elemsizeof", ".owner", ".ptr"}
_CURES = {
    "forall": "it can only stand in `for ... in upc.forall(...)`",
    ".ptr": "a pointer cannot be kept in a variable: index the array, or pass the pointer in",
}


class Expressions(Transformer):
    """`link(callee, call)` gives the call of another compiled function."""

    def __init__(self, scope: Scope, link: Callable[[Definition, ast.Call], ast.Call]) -> None:
        self.scope, self.link = scope, link
        #: What stands for each access that a loop's plan serves, by the identity of its node.
        self.planned: dict[int, Callable[..., Any]] = {}

    def rewritten(self, node: ast.expr) -> ast.expr:
        result: ast.expr = self.visit(node)
        return result

    def visit_Name(self, node: ast.Name) -> ast.expr:
        scope, name = self.scope, node.id
        if name == "_MYTHREAD":
            return scope.call(primitives.MY_PE, node)
        if scope.shared(node):
            scope.source.refuse(
                node,
                f"{name} is a shared array, which compiled code can only index or pass on. An "
                f"operation on all of it is collective: do that outside the function. {name}[...] "
                f"is a private copy, and {name}.local this thread's part",
            )
        if scope.is_object(node):
            scope.source.refuse(node, f"compiled code can only pass {name} to shmem or upc")
        known = name in scope.kinds or name in scope.locals or name in scope.namespace
        if not known and not name.startswith("_"):
            scope.source.refuse(node, f"name {name!r} is not defined", NameError)
        return self._constant(node)

    def _constant(self, node: ast.expr) -> ast.expr:
        """Check a name, or an attribute of a library, for what Numba would get wrong."""
        scope, value = self.scope, self.scope.resolve(node)
        if isinstance(value, ModuleType):
            text = scope.source.text(node)
            scope.source.refuse(
                node, f"compiled code can use the module {text} only as {text}.name"
            )
        if generator := generator_of(value):
            if not randomness.is_faithful(generator, value.__name__):
                scope.source.refuse(
                    node,
                    f"compiled, {scope.source.text(node)}() would not draw the interpreter's "
                    "numbers: pass in rng = np.random.default_rng(seed), and use its methods",
                )
            scope.generators.add(generator)
        return node

    def visit_Assign(self, node: ast.Assign) -> Any:
        scope, target = self.scope, node.targets[0]
        moves = [[scope.is_object(ast.Name(name)) for name in move] for move in moved_names(node)]
        if any(map(any, moves)) and all(to == of for to, of in moves):
            return node
        if not (isinstance(target, ast.Subscript) and scope.is_object(target.value)):
            node.value = self.visit(node.value)
            node.targets = list(map(self.visit, node.targets))
            return node
        # The array is the first name of `A[i]` and of `A.ptr(i)["field"]`.
        name = target.value
        while isinstance(name, ast.Call | ast.Attribute):
            name = name.func if isinstance(name, ast.Call) else name.value
        if (array := scope.shared(name)) and array.read_only:
            scope.source.refuse(target, no_view(scope.source.text(name)), ValueError)
        if field := self._field(target, node.value):
            call = field
        elif scope.is_element(target):
            call = self._element(target, self.rewritten(node.value))
        else:
            scope.note(target, "one call of the library, with a transfer for each owner")
            call = interpreted.evaluate(scope, target, types.none, self.rewritten, node.value)
        return ast.copy_location(ast.Expr(call), node)

    def _element(self, node: ast.Subscript, *value: ast.expr) -> ast.expr:
        scope, name = self.scope, self.scope.source.text(node.value)
        array = scope.shared(node.value)
        assert array is not None
        if array.strict:
            scope.note_unless_said(node, f"left alone: {name} is strict")
        elif scope.opt < 2:
            scope.note_unless_said(
                node, f"left alone: at opt={scope.opt} every access translates its address"
            )
        scope.note_unless_said(node, "left alone: it is not in an innermost for loop over a range")
        plain = (primitives.put if value else primitives.get)(name, array)
        args = [*value, node.value, *map(self.visit, components(node.slice))]
        if id(node) in self.planned:
            return self.planned[id(node)](plain, args)  # type: ignore[no-any-return]
        if queue := scope.queues.get(site_of(node)):
            return scope.call((queue.put if value else queue.take)(plain), node, *args)
        return scope.call(plain, node, *args)

    def _field(self, node: ast.Subscript, *value: ast.expr) -> ast.expr | None:
        """Rewrite `A.ptr(...)["field"]`, if that is what the node is."""
        scope, pointer, which = self.scope, node.value, self.scope.text_of(node.slice)
        if which is not None and scope.shared(pointer):
            name = scope.source.text(pointer)
            cure = f"{name}[i][{which!r}], {name}.ptr(i)[{which!r}] or {name}.local[{which!r}]"
            scope.source.refuse(node, f"compiled code reaches a field of {name} as {cure}")
        if which is None or scope.routine(pointer) != ".ptr":
            return None
        assert isinstance(pointer, ast.Call) and isinstance(pointer.func, ast.Attribute)
        owner, indices = pointer.func.value, pointer.args
        array, name = scope.shared(owner), scope.source.text(owner)
        if not array or len(indices) != array.ndim or not all(map(is_single, indices)):
            return None
        if which not in (array.dtype.names or ()):
            scope.source.refuse(node, f"{name} has no field {which!r}", KeyError)
        scope.note(node, "left alone: it moves one field, through a pointer")
        primitive = primitives.field(name, array, which, putting=bool(value))
        return scope.call(
            primitive, node, *map(self.visit, value), owner, *map(self.visit, indices)
        )

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        scope = self.scope
        if not scope.is_object(node.value):
            if (which := scope.text_of(node.slice)) is not None:
                # Numba finds a field only by a name that is written out.
                node.slice = expression(repr(which), node)
            self.generic_visit(node)
            return self.planned[id(node)](node) if id(node) in self.planned else node
        text, array = scope.source.text(node), scope.shared(node.value)
        if not isinstance(node.ctx, ast.Load):
            scope.source.refuse(node, f"compiled code can write {text} only by an assignment")
        if field := self._field(node):
            return field
        if scope.is_element(node):
            return self._element(node)
        if array and sum(map(is_single, components(node.slice))) > array.ndim:
            scope.source.refuse(node, f"too many indices in {text}", IndexError)
        result = interpreted.result_of(scope, node)
        if result is None:
            cure = ": give it an index for each axis, or a slice for a private copy"
            scope.source.refuse(node, f"compiled code cannot hold {text}{cure if array else ''}")
        scope.note(node, "one call of the library, with a transfer for each owner")
        return interpreted.evaluate(scope, node, result, self.rewritten)

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        scope, owner = self.scope, node.value
        module, text = scope.resolve(owner), scope.source.text(node)
        if isinstance(module, ModuleType) and not isinstance(node.ctx, ast.Load):
            scope.source.refuse(node, f"compiled code cannot assign to {text}: return the value")
        if may_change(module):
            message = f"module {module.__name__!r} has no attribute {node.attr!r}"
            scope.source.refuse(node, message, AttributeError)
        if scope.is_my_pe(node):
            return scope.call(primitives.MY_PE, node)
        if isinstance(module, ModuleType):
            return self._constant(node)
        if not scope.is_object(owner):
            return self.generic_visit(node)
        array = scope.shared(owner)
        if array and isinstance(node.ctx, ast.Load):
            if node.attr in ("shape", "size", "local"):
                return scope.call(getattr(primitives, node.attr)(array), node, owner)
            if node.attr in ("ndim", "dtype", "strict"):
                return expression(scope.name_for(node.attr, getattr(array, node.attr)), node)
        if node.attr == "thread" and (thread := self._thread_of(owner)):
            return thread
        result = interpreted.result_of(scope, node)
        if result is None or not isinstance(node.ctx, ast.Load):
            cure = ": write to .local[:]" if node.attr == "local" else ""
            scope.source.refuse(node, f"compiled code cannot use {text} here{cure}")
        return interpreted.evaluate(scope, node, result, self.rewritten)

    def _thread_of(self, node: ast.expr) -> ast.expr | None:
        """Rewrite the owner of `A.ptr(...)`, or `A.owner(...)`, whose missing indices are 0."""
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
            return None
        name, array = node.func.value, self.scope.shared(node.func.value)
        indices = components(node.args[0]) if len(node.args) == 1 else node.args
        if not array or len(indices) > array.ndim or not all(map(is_single, indices)):
            return None
        if node.func.attr != "ptr" and len(indices) < array.ndim:
            return None
        zeros = [expression("0", node)] * (array.ndim - len(indices))
        primitive = primitives.owner(ast.unparse(name))
        return self.scope.call(primitive, node, name, *map(self.visit, indices), *zeros)

    def visit_Expr(self, node: ast.Expr) -> Any:
        if isinstance(node.value, ast.Call) and (name := self.scope.routine(node.value)):
            node.value = self._routine(node.value, name, types.none)
            return node
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> Any:
        scope, function = self.scope, self.scope.resolve(node.func)
        if name := scope.routine(node):
            return self._routine(node, name, interpreted.result_of(scope, node))
        if isinstance(function, Definition):
            node = self.link(function, node)
        if isinstance(function, Definition | Primitive):
            node.args = [
                arg if scope.is_object(arg) and isinstance(arg, ast.Name) else self.visit(arg)
                for arg in node.args
            ]
            return node
        if function is pow and len(node.args) == 2 and not node.keywords:
            return self.visit(expression("A**B", node, A=node.args[0], B=node.args[1]))
        only = node.args[0] if len(node.args) == 1 and not node.keywords else None
        array = scope.shared(only)
        if only and array and function in (len, np.asarray, np.array, int, float):
            text = "A[...].copy()" if array.ndim else "A[()]"
            text = {len: "A.shape[0]", int: "F(A[()])", float: "F(A[()])"}.get(function, text)
            new = expression(text, node, A=only, F=node.func)
            for part in ast.walk(new):
                if isinstance(part, ast.Subscript):
                    ast.copy_location(part, node)
            return self.visit(new)
        return self.generic_visit(node)

    def _routine(self, node: ast.Call, name: str, result: Any) -> ast.expr:
        scope = self.scope
        if name in ("my_pe", "n_pes") and not node.args:
            known = expression(str(core.n_pes()), node)
            return known if name == "n_pes" else scope.call(primitives.MY_PE, node)
        asked = (
            node if name == ".owner" else node.args[0] if name == "threadof" and node.args else None
        )
        if asked and (thread := self._thread_of(asked)):
            return thread
        if name in ("fence", "quiet") and not (node.args or node.keywords):
            full = name == "quiet" or scope.resolve(node.func) is upc.fence
            return scope.call(primitives.QUIET if full else primitives.FENCE, node)
        if call := element_call_of(scope, node):
            return self._element_call(node, call)
        if name in ("atomic_relaxed", "atomic_strict") and (
            atomic := shared_atomic_of(scope, node)
        ):
            primitive = library.on_shared(name, atomic, interpreted.element_of(scope, atomic.array))
            if queue := scope.queues.get(site_of(node)):
                primitive = queue.shared_atomic(primitive, atomic)
            numbers = map(self.visit, atomic.indices + atomic.operands)
            return scope.call(primitive, node, atomic.array, *numbers)
        if name in TRANSFERS and is_shmem(scope, node, name):
            names = ("target", "source", "pe")
            args = bound(node, names) or bound(node, (*names, "size"))
            if args and not any(map(scope.is_object, args)):
                names = (*names, "size")[: len(args)]  # type: ignore[assignment]
                function = self._function(node, list(names), ", ".join(names))
                return scope.call(
                    library.transfer(TRANSFERS[name], function), node, *map(self.visit, args)
                )
        if result is None:
            cure = _CURES.get(name, "make this call outside the function, and pass its result in")
            scope.source.refuse(
                node, f"compiled code cannot hold {scope.source.text(node)}: {cure}"
            )
        return interpreted.evaluate(scope, node, result, self.rewritten)

    def _function(self, node: ast.Call, names: list[str], arguments: str) -> Any:
        routine = self.scope.name_for("routine", self.scope.resolve(node.func))
        body = statements(f"return {routine}({arguments})", node)
        return interpreted.linked_function(self.scope, names, body)

    def _element_call(self, node: ast.Call, call: ElementCall) -> ast.expr:
        indices = [f"index{k}" for k in range(len(call.indices))]
        rest = [*(f"operand{k}" for k in range(len(call.operands))), "pe"]
        element = f"x[{', '.join(indices)}:{indices[-1]} + 1]" if indices else "x"
        function = self._function(node, ["x", *indices, *rest], ", ".join([element, *rest]))
        args = list(map(self.visit, (call.array, *call.indices, *call.operands, call.pe)))
        if id(node) in self.planned:
            return self.planned[id(node)](call, args)  # type: ignore[no-any-return]
        primitive = library.on_element(call, function)
        if queue := self.scope.queues.get(site_of(node)):
            primitive = queue.symmetric_atomic(primitive, call)
        return self.scope.call(primitive, node, *args)
