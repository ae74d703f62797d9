"""Changes to a cell's syntax tree: its last value split off, and those of an exercise's check.

A check gives other inputs, and keeps built-in names safe. No message can quote it from a tree.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from pgaslab.engine.writes import Write, aliases, assignments, contents, root, routine, writes_to

#: The name under which edited code expects the module `builtins`.
BUILTINS = "_pgaslab_builtins"
_Node = TypeVar("_Node", bound=ast.AST)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
#: The routines that make an array with no contents of the cell's choice.
_BLANK = ("zeros", "empty", "zeros_like", "empty_like")


class InputLost(Exception):
    """The cell never writes to this array, so a constant could pass for its result."""


class _Replacer(ast.NodeTransformer):
    def __init__(self, replacements: Mapping[ast.AST, ast.AST]) -> None:
        self._replacements = replacements

    def visit(self, node: ast.AST) -> Any:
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
    names = aliases(cell, name)
    others, writes = names - {name}, writes_to(cell, names)
    written = [each for each in writes if each.kind != "update"]
    # Where something else fills the array, what builds on its contents is the answer's own work.
    fresh = [each for each in written if not each.builds_on(names) or root(each.value) in others]
    if not writes:
        raise InputLost(name)
    calls: dict[ast.AST, ast.AST] = {}
    for write in fresh or written or writes:
        # With `out=` the call has already stored its result, and returns the array that holds it.
        code = f"(np.copyto(_, ({change}), 'unsafe'), _)[1]" if write.kind == "out" else change
        # A slice may be a copy, and a helper's parameter is another array in the next call.
        if (target := root(write.target)) and target != name and write.kind != "make":
            code = f"({code}) if {_is_part(target, name)} else _"
        if root(write.value) in others and any(each is not write for each in fresh):
            code = f"_ if {_is_part('_', name)} else ({code})"
        function = _expression(f"lambda _: ({code})")
        calls[write.value] = call = _placed(ast.Call(function, [], []), write.value)
        call.args.append(write.value)
    _Replacer(calls).visit(cell)


def _is_part(alias: str, name: str) -> str:
    """Give code that tells whether `alias` is now the array `name`, or a view of it."""
    arrays = alias, f"globals().get({name!r}, {alias})"
    parts = ", ".join(f"getattr({each}, 'local', {each})" for each in arrays)
    return f"({' is '.join(arrays)} or np.may_share_memory({parts}))"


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
        bound = {to.id: new for to, new in assignments(statement) if isinstance(to, ast.Name)}
        names = [name]
        if (made := bound.get(name)) and contents(given := _expression(value)):
            _replace_contents(block, at, name, made, given)
            # After `x = same = shmem.array(...)`, the answer may use either name.
            names = [each for each in bound if bound[each] is made]
        [assignment] = _parsed(f"{' = '.join(names)} = ({value})")
        block.insert(at, _placed(assignment, statement))
        return True
    return False


def _replace_contents(
    block: list[ast.stmt], at: int, name: str, made: ast.expr, given: ast.expr
) -> None:
    """Leave nothing of the cell's own contents for an array that is `made` just before `at`."""
    own = contents(made) if routine(made) == routine(given) else None
    is_blank = routine(made) in _BLANK and _reads(made, "shmem")
    if is_blank and (fill := _fill_of(name, block[at:])):
        at, stores = block.index(fill), _stores_in(fill, name)
        own = stores[fill].value if fill in stores else None
        # The checker must still see each store, so it stays, and stores what is there.
        idle: dict[ast.AST, ast.AST] = {}
        for statement, write in stores.items():
            part = ast.unparse(write.target)
            part += "" if isinstance(write.target, ast.Subscript) else "[...]"
            idle[statement] = _placed(ast.parse(f"{part} = {part}").body[0], statement)
        block[at] = _Replacer(idle).visit(fill)
    # After `x = shmem.array(mine)` or `x[:] = mine`, the answer may use either name.
    if not (isinstance(own, ast.Name) and (other := contents(given))):
        return
    if any(own.id in _bound_by(each) for each in block[:at]):
        [same] = ast.parse(f"{own.id} = {ast.unparse(other)}").body
        block.insert(at, _placed(same, block[at - 1]))


def _fill_of(name: str, following: list[ast.stmt]) -> ast.stmt | None:
    """Find the statement that fills a new array, before any PE can have heard from another."""
    for statement in following:
        calls = (each for each in ast.walk(statement) if isinstance(each, ast.Call))
        others = (call.func for call in calls if routine(call) not in (*_BLANK, "array", "full"))
        if any(_reads(each, "shmem") or _reads(each, "upc") for each in others):
            return None
        if _reads(statement, name):
            is_fill = _stores_in(statement, name) and not isinstance(statement, _SCOPES)
            return statement if is_fill else None
    return None


def _stores_in(tree: ast.stmt, name: str) -> dict[ast.stmt, Write]:
    """Find the statements that do nothing but store new values in the array."""
    return {
        statement: write
        for write in writes_to(tree, {name})
        if write.kind != "update" and not write.builds_on({name})
        for statement in ast.walk(tree)
        if (isinstance(statement, ast.Expr) and statement.value is write.node)
        or (isinstance(statement, ast.Assign) and statement.targets == [write.target])
    }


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
