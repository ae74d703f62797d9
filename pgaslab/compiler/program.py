"""One compiled function and all that it calls, for one combination of kinds."""

from __future__ import annotations

import ast
import inspect
import itertools
import re
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
from numba.core import errors, types

from pgaslab.compiler import backend, cache, randomness
from pgaslab.compiler.assignment import check_reads
from pgaslab.compiler.backend import QUOTE
from pgaslab.compiler.calls import changes_order
from pgaslab.compiler.explanation import SERIAL, Report
from pgaslab.compiler.indirect import Effects
from pgaslab.compiler.inputs import Variant
from pgaslab.compiler.interpreted import function_of
from pgaslab.compiler.keys import Key
from pgaslab.compiler.kinds import NUMPY_NUMBER, PLAIN, Frozen, Kind, Plain, default_name
from pgaslab.compiler.links import Links
from pgaslab.compiler.loops import Loops
from pgaslab.compiler.normaliser import Normaliser
from pgaslab.compiler.primitives import POLL
from pgaslab.compiler.scope import Pairs, Scope
from pgaslab.compiler.source import DOT, Definition, raise_at
from pgaslab.compiler.templates import CONTEXT, expression, statements

#: A global, as its function and its name there.
_Global = tuple[Definition, str]
_REFUSALS = (errors.NumbaError, errors.UnsupportedBytecodeError)


@dataclass
class Unit:
    """One function of a program. A recursive call meets it unfinished, and assumes the worst."""

    report: Report
    effects: Effects = field(default_factory=Effects)
    recurs: bool = False
    dispatcher: Any = None


class Program:
    """Each function's globals are passed on to it as arguments."""

    def __init__(self, entry: Definition, variant: Variant) -> None:
        self._outer, self._foreign, self._viewed = variant.outer, variant.foreign, variant.viewed
        self.units: dict[Any, Unit] = {}
        self.has_run = False
        self._callees: list[tuple[Scope, str, Unit]] = []
        self._generators: set[Any] = set()
        self._links, self._key = Links(), Key(variant)
        self._entry = self._unit(entry, variant.arguments, frozenset(), variant.controlled)
        self._outcomes = [table for unit in self.units.values() for table in unit.report.outcomes]
        for scope, name, unit in self._callees:
            for namespace in scope.namespaces:
                namespace[name] = unit.dispatcher
        callers = (scope.report for scope, _, unit in self._callees if unit is self._entry)
        if any(report is not self._entry.report for report in callers):
            # Numba links a circle of calls only if all its functions have the same options.
            for unit in self.units.values():
                unit.dispatcher.targetoptions["no_cpython_wrapper"] = False
        self._table = self._links.address()
        self._dispatcher = cache.cached(self._entry.dispatcher, self._key)

    def _globals(self, function: Definition, seen: list[Definition] | None = None) -> list[_Global]:
        """List the values that a function and its callees read, in the order of `Inputs`."""
        seen = [] if seen is None else seen
        seen.append(function)
        kinds = self._outer[function]
        found = [(function, name) for name, kind in kinds.items() if not isinstance(kind, Frozen)]
        for kind in kinds.values():
            if isinstance(kind, Frozen) and isinstance(kind.value, Definition):
                found += [] if kind.value in seen else self._globals(kind.value, seen)
        return found

    def _name(self, value: _Global, within: Definition) -> str:
        function, name = value
        number = list(self._outer).index(function)
        return name if function is within else f"_{name}{SERIAL}{number}"

    def _unit(
        self, function: Definition, kinds: tuple[Kind, ...], apart: Pairs, controlled: bool
    ) -> Unit:
        key = (function, kinds, apart, controlled)
        if key in self.units:
            self.units[key].recurs |= self.units[key].dispatcher is None
            return self.units[key]
        first = not self.units
        unit = self.units[key] = Unit(Report(function._source, function.opt))
        names = function.parameters
        known = {**self._outer[function], **dict(zip(names, kinds, strict=True))}
        scope = Scope(unit.report, known, apart, self._links)
        self._key.add_attributes(scope)
        body = scope.tree.body
        body = body[1:] if ast.get_docstring(scope.tree) is not None and body[1:] else body
        body = scope.tree.body = check_reads(scope, Normaliser(scope, controlled).function(body))

        def link(callee: Definition, call: ast.Call) -> ast.Call:
            target, args = self._callee(scope, function, callee, call)
            name = scope.name_for(callee._source.name, None)
            self._callees.append((scope, name, target))
            passed = [expression(self._name(v, function), call) for v in self._globals(callee)]
            args = [*(expression(each, call) for each in CONTEXT), *args, *passed]
            linked = ast.Call(expression(name, call), args, [])
            return ast.copy_location(linked, call)

        def effects_of(callee: Definition, call: ast.Call) -> Effects:
            return self._callee(scope, function, callee, call)[0].effects

        loops = Loops(scope, link, effects_of, self._foreign, self._viewed)
        effects = loops.effects(body)
        unit.report.body = loops.block(body)
        unit.effects = effects
        if unit.recurs:
            unit.report.body[:0] = statements("P", scope.tree, P=scope.call(POLL, scope.tree))
        self._generators |= scope.generators
        outer = self._globals(function)
        hidden = [self._name(value, function) for value in outer]
        rewritten = function_of(scope, [*CONTEXT, *names, *hidden], unit.report.body)
        given = [PLAIN, PLAIN, *kinds, *(self._outer[owner][name] for owner, name in outer)]
        python = [kind != NUMPY_NUMBER for kind in given] if first else None
        unit.dispatcher = backend.dispatcher(rewritten, python, scope.origin)
        return unit

    def _callee(
        self, scope: Scope, caller: Definition, callee: Definition, call: ast.Call
    ) -> tuple[Unit, list[ast.expr]]:
        """Give the unit that a call goes to, and the call's arguments in order."""
        try:
            if any(isinstance(arg, ast.Starred) for arg in call.args):
                raise TypeError("compiled code cannot unpack arguments with *")
            keywords = {keyword.arg or "**": keyword.value for keyword in call.keywords}
            given = callee.signature().bind(*call.args, **keywords).arguments
            if changes_order(call, callee.parameters):
                raise TypeError("in compiled code, give arguments that make calls in their order")
        except TypeError as error:
            scope.source.refuse(call, f"{callee._source.name}(): {error}")
        args = {
            name: given.get(name)
            or self._default(scope, caller, (callee, default_name(name)), call)
            for name in callee.parameters
        }
        kinds = [scope.kind(arg) for arg in args.values()]
        kept = tuple(PLAIN if k is None or isinstance(k, Frozen | Plain) else k for k in kinds)
        arrays = [(name, ast.unparse(arg)) for name, arg in args.items() if scope.shared(arg)]
        apart = frozenset(
            frozenset([one, other])
            for (one, first), (other, second) in itertools.combinations(arrays, 2)
            if frozenset([first, second]) in scope.apart
        )
        controlled = getattr(call, "controlled", False)
        return self._unit(callee, kept, apart, controlled), list(args.values())

    def _default(self, scope: Scope, caller: Definition, value: _Global, at: ast.Call) -> ast.expr:
        name = self._name(value, caller)
        kind = scope.kinds[name] = self._outer[value[0]][value[1]]
        if isinstance(kind, Frozen):
            scope.namespace[name] = kind.value
        return expression(name, at)

    def run(self, thread_context: int, values: list[Any]) -> Any:
        """Call the function, first compiling it if these values are of new types."""
        self.has_run = True
        for table in self._outcomes:
            table.fill(0)
        try:
            if not self._generators:
                return self._dispatcher(thread_context, self._table, *values)
            with ExitStack() as stack:
                for generator in self._generators:
                    stack.enter_context(randomness.lent(generator))
                return self._dispatcher(thread_context, self._table, *values)
        except _REFUSALS as error:
            self._reword(error, values)

    def compile(self, values: list[Any]) -> None:
        dispatcher = self._dispatcher
        try:
            dispatcher.compile((types.int64, types.int64, *map(dispatcher.typeof_pyval, values)))
        except _REFUSALS as error:
            self._reword(error, values)

    def _refuse_objects(self, values: list[Any]) -> None:
        dispatcher = self._entry.dispatcher
        names = list(inspect.signature(dispatcher.py_func).parameters)[len(CONTEXT) :]
        for name, value in zip(names, values, strict=True):
            if dispatcher.typeof_pyval(value) == types.pyobject:
                array = isinstance(value, np.ndarray)
                what = f"an array of {value.dtype}" if array else f"of type {type(value).__name__}"
                raise TypeError(
                    f"{self._entry.report.source.name}() uses {_plain(name)}, which is {what}: "
                    "compiled code takes numbers, tuples, NumPy arrays and shared arrays"
                ) from None

    def drop_frame(self, error: BaseException) -> None:
        """Drop the frame that machine code adds to a traceback: it names where that was made."""
        names, entry = (
            {unit.report.source.name for unit in self.units.values()},
            error.__traceback__,
        )
        while entry and (inner := entry.tb_next):
            if not inner.tb_frame.f_globals and inner.tb_frame.f_code.co_name in names:
                entry.tb_next = None
            entry = inner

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


def _plain(text: str) -> str:
    return re.sub(rf"\b_(\w+){SERIAL}\d+|{SERIAL}\d+", r"\1", text).replace(DOT, ".")


def _gist(text: str) -> str:
    text = re.sub(r"Literal\[(\w+)\]\(.*?\)", r"\1", text)
    text = re.sub(r"type Module\(<module ('[\w.]+').*", r"module \1 in compiled code", text)
    if QUOTE in text:
        return _plain(text.split(QUOTE)[1])
    if re.search(r"(>>> setitem\(|>>> i[a-z]+\(|modify )readonly|output that is read-only", text):
        return (
            "it writes into a read-only array. A slice that was read from a shared array is a "
            "snapshot: write with A[s] = ..., or take a .copy() of it to change"
        )
    if found := re.search(r"Untyped global name '(.+?)'.*?type of (.*)", text):
        if "'function'" in found[2]:
            return f"{_plain(found[1])}() is plain Python: put @jit before its definition"
        return f"{_plain(found[1])} cannot be used in compiled code"
    if found := re.search(r">>> (.*)", text):
        reason = re.search(r"(?:Typing|NumbaType|NumbaValue)Error: (.*)", text)
        because = f" ({reason[1]})" if reason and "Failed in" not in reason[1] else ""
        return f"there is no {_plain(found[1].strip())} for these types{because}"
    if found := re.search(r"Cannot unify (.*) and (.*) for '([^.']+)", text):
        return f"{found[3]} is given both {found[1]} and {found[2]}: use a name for each"
    lines = (line.strip() for line in text.splitlines())
    return _plain(next(line for line in lines if line and not line.startswith("Failed in")))
