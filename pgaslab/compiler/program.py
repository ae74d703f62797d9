"""One compiled function and all that it calls, for one combination of kinds."""

from __future__ import annotations

import ast
import inspect
import itertools
import re
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numba.core import errors, types

from pgaslab.compiler import backend
from pgaslab.compiler.explanation import SERIAL, Report
from pgaslab.compiler.function import Compiled
from pgaslab.compiler.kinds import FOREIGN, ON_HEAP, PLAIN, Frozen, Handle, Kind, Private, Shared
from pgaslab.compiler.loops import Loops
from pgaslab.compiler.normal import Normaliser
from pgaslab.compiler.primitives import POLL, QUOTE
from pgaslab.compiler.routines import function_of
from pgaslab.compiler.scope import Pairs, Scope
from pgaslab.compiler.source import raise_at
from pgaslab.compiler.templates import expression, statements

#: A global, as its function and its name there.
_Global = tuple[Compiled, str]
_REFUSALS = (errors.NumbaError, errors.UnsupportedBytecodeError)


@dataclass
class Unit:
    """One function of a program. Until it is known not to, it `communicates`."""

    report: Report
    communicates: bool = True
    recurs: bool = False
    dispatcher: Any = None


class Program:
    """`outer` has the kinds of each function's globals, which are passed on as arguments."""

    def __init__(
        self,
        entry: Compiled,
        kinds: list[Kind],
        outer: dict[Compiled, dict[str, Kind]],
        controlled: bool,
    ) -> None:
        self._outer, self.units = outer, dict[Any, Unit]()
        self._links: list[tuple[dict[str, Any], str, Unit]] = []
        every = [*kinds, *(kind for seen in outer.values() for kind in seen.values())]
        self._foreign = FOREIGN in every
        lines = (line for function in outer for line in function._source.lines)
        self._viewed = ON_HEAP in every or any(".local" in line for line in lines)
        self._entry = self._unit(entry, tuple(kinds), frozenset(), controlled)
        for namespace, name, unit in self._links:
            namespace[name] = unit.dispatcher

    def _globals(self, function: Compiled, seen: list[Compiled] | None = None) -> list[_Global]:
        """List the values that a function and its callees read, in the order of `_gather`."""
        seen = [] if seen is None else seen
        seen.append(function)
        kinds = self._outer[function]
        found = [(function, name) for name, kind in kinds.items() if not isinstance(kind, Frozen)]
        for kind in kinds.values():
            if isinstance(kind, Frozen) and isinstance(kind.value, Compiled):
                found += [] if kind.value in seen else self._globals(kind.value, seen)
        return found

    def _name(self, value: _Global, within: Compiled) -> str:
        function, name = value
        number = list(self._outer).index(function)
        return name if function is within else f"_{name}{SERIAL}{number}"

    def _unit(
        self, function: Compiled, kinds: tuple[Kind, ...], apart: Pairs, controlled: bool
    ) -> Unit:
        key = (function, kinds, apart, controlled)
        if key in self.units:
            self.units[key].recurs |= self.units[key].dispatcher is None
            return self.units[key]
        first = not self.units
        unit = self.units[key] = Unit(Report(function._source, function.opt))
        names = list(function._signature.parameters)
        known = {**self._outer[function], **dict(zip(names, kinds, strict=True))}
        scope = Scope(unit.report, known, apart)
        body = scope.tree.body
        body = body[1:] if ast.get_docstring(scope.tree) is not None and body[1:] else body
        body = Normaliser(scope, controlled).block(body)

        def callee_of(callee: Compiled, call: ast.Call) -> tuple[Unit, list[ast.expr]]:
            return self._callee(scope, callee, call, controlled or call.lineno in scope.controlled)

        def link(callee: Compiled, call: ast.Call) -> ast.Call:
            target, args = callee_of(callee, call)
            name = scope.name_for(callee._source.name, None)
            self._links.append((scope.namespace, name, target))
            hidden = ["_desk", *(self._name(value, function) for value in self._globals(callee))]
            desk, *passed = (expression(name, call) for name in hidden)
            linked = ast.Call(expression(name, call), [desk, *args, *passed], [])
            return ast.copy_location(linked, call)

        def touches(callee: Compiled, call: ast.Call) -> bool:
            return callee_of(callee, call)[0].communicates

        loops = Loops(scope, link, touches, self._foreign, self._viewed)
        communicates = loops.touches_memory(body) or loops.obstacle(body) is not None
        unit.report.body = loops.block(body)
        unit.communicates = communicates
        if unit.recurs:
            unit.report.body[:0] = statements("P", scope.tree, P=scope.call(POLL, scope.tree))
        hidden = [self._name(value, function) for value in self._globals(function)]
        rewritten = function_of(scope, ["_desk", *names, *hidden], unit.report.body)
        unit.dispatcher = backend.dispatcher(rewritten, called_from_python=first)
        return unit

    def _callee(
        self, scope: Scope, callee: Compiled, call: ast.Call, controlled: bool
    ) -> tuple[Unit, list[ast.expr]]:
        """Give the unit that a call goes to, and the call's arguments in order."""
        try:
            if any(isinstance(arg, ast.Starred) for arg in call.args):
                raise TypeError("compiled code cannot unpack arguments with *")
            keywords = {keyword.arg or "**": keyword.value for keyword in call.keywords}
            given = callee._signature.bind(*call.args, **keywords).arguments
        except TypeError as error:
            scope.source.refuse(call, f"{callee._source.name}(): {error}")
        args = {
            name: given.get(name) or _default(scope, parameter, call)
            for name, parameter in callee._signature.parameters.items()
        }
        kinds = [scope.kind(arg) for arg in args.values()]
        kept = tuple(k if isinstance(k, Shared | Handle | Private) else PLAIN for k in kinds)
        arrays = [(name, ast.unparse(arg)) for name, arg in args.items() if scope.shared(arg)]
        apart = frozenset(
            frozenset([one, other])
            for (one, first), (other, second) in itertools.combinations(arrays, 2)
            if frozenset([first, second]) in scope.apart
        )
        return self._unit(callee, kept, apart, controlled), list(args.values())

    def run(self, desk: int, values: list[Any]) -> Any:
        """Call the function, first compiling it if these values are of new types."""
        try:
            return self._entry.dispatcher(desk, *values)
        except _REFUSALS as error:
            self._reword(error, values)

    def compile(self, values: list[Any]) -> None:
        dispatcher = self._entry.dispatcher
        try:
            dispatcher.compile((types.int64, *map(dispatcher.typeof_pyval, values)))
        except _REFUSALS as error:
            self._reword(error, values)

    def _refuse_objects(self, values: list[Any]) -> None:
        dispatcher = self._entry.dispatcher
        names = list(inspect.signature(dispatcher.py_func).parameters)[1:]
        for name, value in zip(names, values, strict=True):
            if dispatcher.typeof_pyval(value) == types.pyobject:
                array = isinstance(value, np.ndarray)
                what = f"an array of {value.dtype}" if array else f"of type {type(value).__name__}"
                raise TypeError(
                    f"{self._entry.report.source.name}() uses {_plain(name)}, which is {what}: "
                    "compiled code takes numbers, tuples, NumPy arrays and shared arrays"
                ) from None

    def function_at(self, file: str, line: int) -> str:
        sources = [unit.report.source for unit in self.units.values()]
        around = (s for s in sources if s.file == file and 0 <= line - s.start < len(s.lines))
        return next(around, sources[0]).name

    def _reword(self, error: Exception, values: list[Any]) -> NoReturn:
        """Raise the gist of one of Numba's messages, from the user's innermost line in it."""
        self._refuse_objects(values)
        text, source = re.sub(r"\x1b\[[\d;]*m", "", str(error)), self._entry.report.source
        files = {unit.report.source.file for unit in self.units.values()}
        places = re.findall(r'File "(.*)", line (\d+)|\bat (.*) \((\d+)\)', text)
        lines = [
            (file, int(a or b))
            for name, a, other, b in places
            for file in files
            if file.endswith((name or other).lstrip("./"))
        ]
        file, line = lines[0] if lines else (source.file, source.start)
        function = self.function_at(file, line)
        raise_at(TypeError(f"cannot compile {function}(): {_gist(text)}"), file, line, function)


def _default(scope: Scope, parameter: inspect.Parameter, call: ast.Call) -> ast.expr:
    return expression(scope.name_for(parameter.name, parameter.default), call)


def _plain(text: str) -> str:
    return re.sub(rf"\b_(\w+){SERIAL}\d+|{SERIAL}\d+", r"\1", text)


def _gist(text: str) -> str:
    text = re.sub(r"Literal\[(\w+)\]\(.*?\)", r"\1", text)
    text = re.sub(r"type Module\(<module ('[\w.]+').*", r"module \1 in compiled code", text)
    if QUOTE in text:
        return text.split(QUOTE)[1]
    if found := re.search(r"Untyped global name '(\w+)'.*?type of (.*)", text):
        if "'function'" in found[2]:
            return f"{found[1]}() is plain Python: put @jit before its definition"
        return f"{found[1]} cannot be used in compiled code"
    if found := re.search(r">>> (.*)", text):
        reason = re.search(r"(?:Typing|NumbaType|NumbaValue)Error: (.*)", text)
        because = f" ({reason[1]})" if reason and "Failed in" not in reason[1] else ""
        return f"there is no {_plain(found[1].strip())} for these types{because}"
    if found := re.search(r"Cannot unify (.*) and (.*) for '([^.']+)", text):
        return f"{found[3]} is given both {found[1]} and {found[2]}: use a name for each"
    lines = (line.strip() for line in text.splitlines())
    return _plain(next(line for line in lines if line and not line.startswith("Failed in")))
