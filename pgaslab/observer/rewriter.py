"""Puts a hook at every place in a tree where Python may consume or change an array.

    x[i] = a + f(b)    becomes    at(x)[i] = operate(add, a, callee(f)(b))

Hooks are constants of the code, so no namespace gains a name. New nodes have the positions of those
that they stand for, and no function, lambda or comprehension is added or taken away.
"""

from __future__ import annotations

import ast
import operator
from typing import Any, TypeVar

from pgaslab.core import _hooks

_Tree = TypeVar("_Tree", ast.Module, ast.Expression)
_MARK = "\0pgaslab hook "
_ARITHMETIC: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.MatMult: "matmul", ast.Div: "truediv",
    ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.Pow: "pow", ast.LShift: "lshift",
    ast.RShift: "rshift", ast.BitOr: "or", ast.BitXor: "xor", ast.BitAnd: "and",
}  # fmt: skip
_COMPARISONS: dict[type, str] = {
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
    ast.In: "contains", ast.NotIn: "lacks",
}  # fmt: skip
#: Expressions that never give an array.
_FRESH = (ast.Constant, ast.Compare, ast.JoinedStr, ast.Tuple, ast.List, ast.Dict, ast.Set)
_ANNOTATIONS = ("annotation", "returns", "type_params")


def hook_for(constant: object) -> Any:
    """Give what a constant of the compiled tree stands for: a hook, an operator or itself."""
    if not (isinstance(constant, str) and constant.startswith(_MARK)):
        return constant
    name = constant.removeprefix(_MARK)
    return getattr(_hooks, name, None) or getattr(operator, f"__{name}__")


def rewrite(tree: _Tree) -> _Tree:
    """Change `tree` in place. The constants of its code must then go through `hook_for`."""
    _Rewriter().visit(tree)
    return tree


def _constant(value: Any, at: ast.AST) -> ast.expr:
    return ast.copy_location(ast.Constant(value), at)


def _hook(name: str, at: ast.AST, *args: ast.expr) -> ast.expr:
    # Python warns of a call of a constant. `(c if True else None)(...)` compiles to the same.
    choice = ast.IfExp(_constant(True, at), _constant(_MARK + name, at), _constant(None, at))
    return ast.copy_location(ast.Call(ast.copy_location(choice, at), list(args), []), at)


def _through(name: str, node: ast.expr) -> ast.expr:
    return node if isinstance(node, _FRESH) else _hook(name, node, node)


def _tested(node: ast.expr) -> ast.expr:
    """Hook an expression whose truth is taken, so that it is still taken only once."""
    if isinstance(node, ast.BoolOp):
        node.values[-1] = _tested(node.values[-1])
    elif isinstance(node, ast.IfExp):
        node.body, node.orelse = _tested(node.body), _tested(node.orelse)
    elif not (isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)):
        return _through("read", node)
    return node


def _pattern(target: ast.expr) -> Any:
    if isinstance(target, ast.Tuple | ast.List):
        return tuple(map(_pattern, target.elts))
    return ... if isinstance(target, ast.Starred) else None


def _looped(target: ast.expr, source: ast.expr) -> ast.expr:
    if isinstance(pattern := _pattern(target), tuple):
        return _hook("each_unpacked", source, source, _constant(pattern, source))
    return _through("each", source)


class _Rewriter(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        """Rewrite a node's parts, and then the node. Annotations may be kept as text, so stay."""
        if isinstance(node, ast.pattern):
            return node
        aside = {name: vars(node).pop(name) for name in _ANNOTATIONS if name in vars(node)}
        self.generic_visit(node)
        vars(node).update(aside)
        step = getattr(self, f"after_{type(node).__name__}", None)
        return (step and step(node)) or node

    def after_Expression(self, node: ast.Expression) -> None:
        """This is a cell's last line, whose value is sent to the notebook."""
        if not isinstance(node.body, ast.Constant):
            node.body = _hook("sent", node.body, node.body)

    def after_BinOp(self, node: ast.BinOp) -> ast.expr:
        op = _constant(_MARK + _ARITHMETIC[type(node.op)], node)
        return _hook("operate", node, op, node.left, node.right)

    def after_Compare(self, node: ast.Compare) -> ast.expr | None:
        names = [_COMPARISONS.get(type(op)) for op in node.ops]
        if len(names) == 1 and names[0]:
            op = _constant(_MARK + names[0], node)
            return _hook("operate", node, op, node.left, *node.comparators)
        sides = zip([node.left, *node.comparators], [None, *names], [*names, None], strict=True)
        node.left, *node.comparators = (
            _through("read", side) if before or after else side for side, before, after in sides
        )
        return None

    def after_UnaryOp(self, node: ast.UnaryOp) -> None:
        is_test = isinstance(node.op, ast.Not)
        node.operand = _tested(node.operand) if is_test else _through("read", node.operand)

    def after_BoolOp(self, node: ast.BoolOp) -> None:
        node.values[:-1] = map(_tested, node.values[:-1])

    def after_If(self, node: ast.If | ast.While | ast.IfExp | ast.Assert) -> None:
        node.test = _tested(node.test)

    after_While = after_IfExp = after_Assert = after_If

    def after_Match(self, node: ast.Match) -> None:
        for case in node.cases:
            case.guard = case.guard and _tested(case.guard)
        if any(isinstance(case.pattern, ast.MatchValue | ast.MatchOr) for case in node.cases):
            node.subject = _through("read", node.subject)

    def after_For(self, node: ast.For) -> None:
        node.iter = _looped(node.target, node.iter)

    def after_comprehension(self, node: ast.comprehension) -> None:
        node.iter = node.iter if node.is_async else _looped(node.target, node.iter)
        node.ifs = list(map(_tested, node.ifs))

    def after_Return(self, node: ast.Return | ast.Yield) -> None:
        node.value = node.value and _through("returned", node.value)

    after_Yield = after_Return

    def after_Lambda(self, node: ast.Lambda) -> None:
        node.body = _through("returned", node.body)

    def after_YieldFrom(self, node: ast.YieldFrom | ast.Starred) -> None:
        node.value = _through("each", node.value)

    def after_Starred(self, node: ast.Starred) -> None:
        if isinstance(node.ctx, ast.Load):
            self.after_YieldFrom(node)

    def after_FormattedValue(self, node: ast.FormattedValue) -> None:
        node.value = _hook("shown", node.value, node.value)

    def after_Slice(self, node: ast.Slice) -> None:
        bounds = (node.lower, node.upper, node.step)
        node.lower, node.upper, node.step = (bound and _through("read", bound) for bound in bounds)

    def after_Subscript(self, node: ast.Subscript) -> None:
        if not isinstance(node.ctx, ast.Del):
            node.value = _hook("at", node.value, node.value)

    def after_Attribute(self, node: ast.Attribute) -> None:
        if isinstance(node.ctx, ast.Store):
            node.value = _hook("owner", node.value, node.value)

    def after_Assign(self, node: ast.Assign) -> None:
        for pattern in map(_pattern, node.targets):
            if isinstance(pattern, tuple) and (any(pattern) or not isinstance(node.value, _FRESH)):
                node.value = _hook("unpacked", node.value, node.value, _constant(pattern, node))

    def after_AugAssign(self, node: ast.AugAssign) -> ast.stmt | None:
        target = node.target
        if isinstance(target, ast.Name):
            op = _constant(f"{_MARK}i{_ARITHMETIC[type(node.op)]}", node)
            old = ast.copy_location(ast.Name(target.id, ast.Load()), target)
            new = _hook("update", node, op, old, node.value)
            return ast.copy_location(ast.Assign([target], new), node)
        if isinstance(target, ast.Subscript):
            assert isinstance(target.value, ast.Call)
            target.value = _hook("updating", target.value, *target.value.args)
        return None

    def after_Call(self, node: ast.Call) -> None:
        if isinstance(node.func, ast.Attribute) and node.func.end_lineno:
            # Python puts a call in a chain of methods on the line of the method's name.
            starred = any(isinstance(arg, ast.Starred) for arg in node.args)
            keywords = all(keyword.arg for keyword in node.keywords)
            if node.func.end_lineno != node.lineno and keywords and not starred:
                column = (node.func.end_col_offset or 0) - len(node.func.attr.encode())
                node.lineno, node.col_offset = node.func.end_lineno, max(column, 0)
        node.func = _hook("callee", node.func, node.func)

    def after_FunctionDef(self, node: ast.FunctionDef) -> None:
        node.decorator_list = [_hook("callee", each, each) for each in node.decorator_list]
