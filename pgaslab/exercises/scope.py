"""The names that a check runs among: the student's answers, but not the student's `sum` or `np`."""

from __future__ import annotations

import ast
import builtins
import dis
import re
import symtable
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from pgaslab.engine.edits import BUILTINS, is_builtin

_OF_THE_PES = ("me", "npes", "shmem", "upc", "jit")


def scope_of(
    body: str, names: Mapping[str, Any], modules: Mapping[str, ModuleType]
) -> dict[str, Any]:
    """Copy the notebook's `names` for a check. `modules` are what some of them first stood for."""
    used = free_names(body)
    scope = {name: value for name, value in names.items() if not is_builtin(name)}
    scope |= {name: names[name] for name in _answers_named_as_builtins(body, used, names)}
    if "rerun" in used:
        # A function that is sent to the PEs must find theirs.
        scope = {name: value for name, value in scope.items() if name not in _OF_THE_PES}
    return scope | {"np": np, BUILTINS: builtins} | _modules_meant(body, modules)


def _modules_meant(body: str, modules: Mapping[str, ModuleType]) -> dict[str, ModuleType]:
    """`time.sleep` means the module's, even after `time = 0.5` or `from time import time`."""
    meant, others = {}, set()
    for node in ast.walk(ast.parse(body)):
        if isinstance(node, ast.Attribute):
            for name in _ids([node.value]) & modules.keys() - {"np", *_OF_THE_PES}:
                meant[name] = modules[name]
                if not hasattr(modules[name], node.attr):
                    others.add(name)
    return {name: module for name, module in meant.items() if name not in others}


def free_names(body: str) -> list[str]:
    """The names that a check uses and does not set."""
    table = symtable.symtable(body, "<check>", "exec")
    own = {s.get_name() for s in table.get_symbols() if s.is_assigned() or s.is_imported()}
    return [name for name in dict.fromkeys(_globals_in(table)) if name not in own]


def _globals_in(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in table.get_symbols() if symbol.is_global())
    for child in table.get_children():
        yield from _globals_in(child)


def _answers_named_as_builtins(body: str, used: list[str], names: Mapping[str, Any]) -> list[str]:
    """An exercise may ask for a `sum` or a `hash`. Tell that from a name that hides Python's."""
    nodes = list(ast.walk(ast.parse(body)))
    called = _ids(each.func for each in nodes if isinstance(each, ast.Call))
    # Nobody compares, indexes or computes with a built-in function.
    operations = ast.Compare | ast.BinOp | ast.Subscript | ast.FormattedValue
    operands = _ids(
        child
        for each in nodes
        if isinstance(each, operations)
        for child in ast.iter_child_nodes(each)
    )
    has_subject = any(not is_builtin(name) and name not in ("np", "pgaslab") for name in used)
    answers = []
    for name in (name for name in used if is_builtin(name) and name in names):
        if callable(names[name]):
            wanted = not has_subject and getattr(names[name], "__module__", "") == "__main__"
        elif name in called:
            wanted = not has_subject and names[name] is ...
        else:
            wanted = not has_subject or name in operands
        if wanted:
            answers.append(name)
    return answers


def _ids(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name)}


def reached(used: Iterable[str], names: Mapping[str, Any]) -> list[str]:
    """Add to `used` the notebook's names that its functions among them use, but not modules."""
    found = list(used)
    for name in found:
        function = names.get(name)
        if isinstance(function, FunctionType) and function.__module__ == "__main__":
            found += sorted(set(_loaded_by(function.__code__)) - set(found))
    return [name for name in found if name in names and not isinstance(names[name], ModuleType)]


def _loaded_by(code: CodeType) -> Iterator[str]:
    yield from (op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _loaded_by(constant)


def names_on_pes(body: str) -> set[str]:
    """The words in the text that a check gives to `lab.run`, `lab.get` and their kin."""
    texts = [
        call.args[0].value
        for call in ast.walk(ast.parse(body))
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and call.args
        if _ids([call.func.value]) == {"lab"} and isinstance(call.args[0], ast.Constant)
    ]
    return set(re.findall(r"(?<![.\w])\w+", " ".join(map(str, texts))))
