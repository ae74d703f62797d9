"""Changes to a cell's syntax tree: its last value split off, and those of an exercise's check.

A check gives other inputs, and keeps built-in names safe. No message can quote it from a tree.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Container, Iterable, Iterator
from typing import TypeVar

#: The name under which edited code expects the module `builtins`.
BUILTINS = "_pgaslab_builtins"
_Node = TypeVar("_Node", bound=ast.AST)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
#: The routines that write their second argument to their first, and its keywords.
_PUTS = {"put", "put_nbi", "put_signal", "put_signal_nbi", "iput", "p", "atomic_set", "copyto"}
_PUTS |= {"memput", "memput_nb", "memput_nbi"}
_TARGETS, _SOURCES = ("target", "dst"), ("source", "src", "value")
#: The place and the keyword of the contents, in the routines that make an array.
_CONTENTS = {"array": (0, ("obj",)), "full": (1, ("fill_value",))}


class InputLost(Exception):
    """The cell never writes to this array, so a constant could pass for its result."""


class _Replacer(ast.NodeTransformer):
    def __init__(self, replacements: dict[ast.AST, ast.expr]) -> None:
        self._replacements = replacements

    def visit(self, node: ast.AST) -> ast.AST:
        if node in self._replacements:
            return self._replacements[node]
        return self.generic_visit(node)


def pin_builtins(tree: ast.Module, but: Container[str] = ()) -> ast.Module:
    """Make `sum` and its like mean Python's own, whatever the names that the code runs among."""
    own = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            own.add(node.id)
        elif isinstance(node, ast.alias):
            own.add(node.asname or node.name)
        else:
            own.add(getattr(node, "arg" if isinstance(node, ast.arg) else "name", ""))
    pinned: dict[ast.AST, ast.expr] = {
        node: _placed(ast.Attribute(ast.Name(BUILTINS, ast.Load()), node.id, ast.Load()), node)
        for node in ast.walk(tree)
        if isinstance(node, ast.Name) and is_builtin(node.id)
        if node.id not in own and node.id not in but and node.id != "super"
    }
    _Replacer(pinned).visit(tree)
    return tree


def is_builtin(name: str) -> bool:
    return hasattr(builtins, name) and not name.startswith("_")


def edit(cell: ast.Module, inputs: Iterable[tuple[str, str]], then: str) -> None:
    """Give the cell its inputs, and add `then` at the end.

    An input for `x` is assigned to it, and one for `x[...]` changes each value `_` that the cell
    writes to it. In `then`, the name `_` has the value of the cell's own last expression.
    """
    end = max((each.end_lineno or 0 for each in cell.body), default=0) + 1
    # The writes come first, so that they are the cell's own and not another input's.
    for old, new in sorted(inputs, key=lambda each: each[0].isidentifier()):
        if old.isidentifier():
            _assign(cell, old, new)
        else:
            _change_writes(cell, old.removesuffix("[...]"), new)
    # A line past the end has no text, so that nothing of the cell's is blamed for `then`.
    last = ast.Pass(lineno=end + 1000, col_offset=0, end_lineno=end + 1000, end_col_offset=0)
    if then:
        ending = cell.body[-1] if cell.body else None
        value = ending.value if isinstance(ending, ast.Expr) else ast.Constant(None)
        kept = ast.copy_location(ast.Assign([ast.Name("_", ast.Store())], value), ending or last)
        cell.body[len(cell.body) - isinstance(ending, ast.Expr) :] = [
            ast.fix_missing_locations(kept)
        ]
    cell.body += [_placed(each, last) for each in _parsed(then)]


def _change_writes(cell: ast.Module, name: str, change: str) -> None:
    nodes = list(ast.walk(cell))
    written = [value for node in nodes if (value := _written_by(node, name))]
    updates = (node for node in nodes if isinstance(node, ast.AugAssign))
    updated = [node.value for node in updates if _root(node.target) == name]
    # Where something else fills the array, what builds on its contents is the answer's own work.
    written = [value for value in written if not _reads(value, name)] or written or updated
    if not written:
        raise InputLost(name)
    calls: dict[ast.AST, ast.expr] = {}
    for value in written:
        function = _expression(f"lambda _: ({change})")
        calls[value] = call = _placed(ast.Call(function, [], []), value)
        call.args.append(value)
    _Replacer(calls).visit(cell)


def _written_by(node: ast.AST, name: str) -> ast.expr | None:
    """Give the value that an assignment or a call writes to the array `name`."""
    match node:
        case ast.Assign([ast.Name(made)], ast.Call(ast.Attribute(attr=routine)) as call):
            if made == name and routine in _CONTENTS:
                return _argument(call, *_CONTENTS[routine])
        case ast.Assign([ast.Subscript() as target], value) if _root(target) == name:
            return value
        case ast.Call(ast.Attribute(array, "fill"), [value]) if _root(array) == name:
            return value
        case ast.Call(ast.Attribute(attr=routine) | ast.Name(routine)) if routine in _PUTS:
            if _root(_argument(node, 0, _TARGETS)) == name:
                return _argument(node, 1, _SOURCES)
    return None


def _argument(call: ast.Call, place: int, keywords: Container[str]) -> ast.expr | None:
    named = (each.value for each in call.keywords if each.arg in keywords)
    return call.args[place] if place < len(call.args) else next(named, None)


def _root(node: ast.expr | None) -> str | None:
    """Give `x` for `x.local[2:]` and its like."""
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def _assign(cell: ast.Module, name: str, value: str) -> None:
    """Assign just after the first statement that does so, or else before all."""
    if _assign_within(cell.body, name, value):
        return
    functions = [each for each in cell.body if isinstance(each, ast.FunctionDef)]
    # An answer may have moved the whole starting cell into a function.
    for function in functions:
        is_given = any(isinstance(s, ast.Assign) and name in _bound_by(s) for s in function.body)
        is_global = any(isinstance(s, ast.Global) and name in s.names for s in function.body)
        elsewhere = any(_reads(each, name) for each in cell.body if each is not function)
        if is_given and (is_global or not elsewhere) and name not in _parameters(function):
            _assign_within(function.body, name, value)
            break
    [assignment] = _parsed(f"{name} = ({value})")
    cell.body.insert(0, _placed(assignment, cell.body[0]) if cell.body else assignment)


def _assign_within(block: list[ast.stmt], name: str, value: str) -> bool:
    """Tell whether a statement of `block` assigns the name."""
    for at, statement in enumerate(block, 1):
        if name not in _bound_by(statement):
            continue
        # After a block that goes on to use the name, the input would come too late.
        if isinstance(statement, ast.If | ast.With | ast.Try) and _reads(statement, name):
            parts = statement.body, getattr(statement, "orelse", [])
            done = [_assign_within(part, name, value) for part in parts]
            # The PEs that take another branch need it too.
            if done[0] and (done[1] or not isinstance(statement, ast.If)):
                return True
        [assignment] = _parsed(f"{name} = ({value})")
        added = [assignment, *_same_contents(block[:at], assignment, name)]
        block[at:at] = [_placed(each, statement) for each in added]
        return True
    return False


def _same_contents(block: list[ast.stmt], given: ast.stmt, name: str) -> Iterator[ast.stmt]:
    """After `x = shmem.array(mine)`, which ends `block`, the answer may use either name."""
    match block[-1], given:
        case ast.Assign(_, ast.Call() as old), ast.Assign(_, ast.Call() as new):
            own, other = _written_by(block[-1], name), _written_by(given, name)
            if not (
                isinstance(own, ast.Name) and other and ast.dump(old.func) == ast.dump(new.func)
            ):
                return
            if any(own.id in _bound_by(each) for each in block):
                yield from ast.parse(f"{own.id} = {ast.unparse(other)}").body


def _reads(node: ast.AST, name: str) -> bool:
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return any(each.id == name and isinstance(each.ctx, ast.Load) for each in names)


def _parameters(function: ast.FunctionDef) -> set[str]:
    return {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}


def _bound_by(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif isinstance(node, ast.alias):
        yield node.asname or node.name
    elif isinstance(node, _SCOPES):
        yield getattr(node, "name", "")
    elif not isinstance(node, _COMPREHENSIONS):
        for child in ast.iter_child_nodes(node):
            yield from _bound_by(child)


def _expression(code: str) -> ast.expr:
    [statement] = _parsed(code)
    assert isinstance(statement, ast.Expr)
    return statement.value


def _parsed(code: str) -> list[ast.stmt]:
    return pin_builtins(ast.parse(code)).body


def _placed(new: _Node, old: ast.AST) -> _Node:
    for node in ast.walk(new):
        ast.copy_location(node, old)
    return new


def split(tree: ast.Module) -> tuple[ast.Module, ast.Expression]:
    """Take a cell's last expression off its statements."""
    if tree.body and isinstance(ending := tree.body[-1], ast.Expr):
        tree.body.pop()
        return tree, ast.Expression(ending.value)
    return tree, ast.Expression(ast.Constant(None, lineno=1, col_offset=0))
