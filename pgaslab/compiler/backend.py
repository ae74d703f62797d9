"""Numba's pipeline, with a last step that knows our primitives and the user's lines.

Like `arithmetic`, `structured`, `cache` and `randomness`, it depends on how Numba works inside.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import callconv, cgutils, compiler, errors, lowering, typed_passes, types, typing
from numba.core import ir as numba_ir
from numba.core.compiler_machinery import register_pass
from numba.extending import models, register_model

from pgaslab import core
from pgaslab.compiler import arithmetic
from pgaslab.compiler.arithmetic import COMPARISONS, IN_PLACE, as_argument, as_python, untagged

INT64 = ir.IntType(64)
LIMITS = core.native_layout()
#: Stands on both sides of our own message within one of Numba's.
QUOTE = "\N{PILCROW SIGN}"
_OPERAND = "$operand"
_DIVISIONS = (operator.truediv, operator.itruediv)
_ALWAYS_FINITE = (round, math.fabs, math.copysign, math.sin, math.cos, math.atan2, math.tanh)
#: The arguments for which a function raises a ValueError.
_DOMAINS: dict[Any, tuple[str, int]] = {math.sqrt: ("<", 0), math.log1p: ("<=", -1)}
_DOMAINS |= dict.fromkeys((math.log, math.log2, math.log10), ("<=", 0))
_OUTSIDE = "math domain error"

for _name, _address in core.native_table().items():
    binding.add_symbol(f"pgaslab_{_name}", _address)


def mistyped(message: str) -> NoReturn:
    raise errors.TypingError(QUOTE + message + QUOTE)


class Origin(NamedTuple):
    """Where a function comes from: its `lines`, and the `link` to the first of them."""

    lines: range
    link: int


class Value(NamedTuple):
    """An argument of a primitive: its Numba type, and its value in LLVM."""

    type: Any
    llvm: Any


class Primitive:
    """A function that the rewritten source can call.

    `emit(code, *values)` writes its machine code. `result` is a Numba type, or a function that
    checks the arguments' types and gives one. With `numpy`, the interpreter gives a NumPy scalar.
    """

    def __init__(
        self, name: str, result: Any, emit: Callable[..., Any], numpy: bool = False
    ) -> None:
        self.name, self.result, self.emit, self.numpy = name, result, emit, numpy
        self._numba_type_ = _PrimitiveType(self)

    def result_for(self, arg_types: Iterable[Any]) -> Any:
        return self.result if isinstance(self.result, types.Type) else self.result(*arg_types)


class _PrimitiveType(types.Callable, types.Dummy):
    def __init__(self, primitive: Primitive) -> None:
        self.primitive = primitive
        super().__init__(primitive.name)

    @property
    def key(self) -> Primitive:
        return self.primitive

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        args = [types.unliteral(arg) for arg in args]
        return typing.signature(self.primitive.result_for(args), *args)

    def get_call_signatures(self) -> Any:
        return (), True

    def get_impl_key(self, sig: Any) -> Any:
        return self.primitive


register_model(_PrimitiveType)(models.OpaqueModel)


def _power(base: Any, exponent: Any) -> Any:
    """Square and multiply. Numba gives 0 for a negative power, and before 0.64 it rounds."""
    if exponent < 0:
        raise ValueError("in compiled code, an integer's power cannot be negative: use a float")
    result, factor, left = np.uint64(1), np.uint64(base), np.uint64(exponent)
    while left:
        if left & np.uint64(1):
            result *= factor
        factor *= factor
        left >>= np.uint64(1)
    return result


class Lowerer(lowering.Lower):
    """Lowers one function, whose first arguments are the addresses of the context and the links."""

    def pre_lower(self) -> None:
        super().pre_lower()
        self._registers: dict[Any, Any] = {}
        self._trusted: set[str] = set()
        self._inst: Any = None
        #: For each loop that counts: its lines, and its counters.
        self.counting: list[tuple[range, list[Any]]] = []

    @property
    def thread_context(self) -> Any:
        return self.fnargs[0]

    def link(self, number: int) -> Any:
        table = self.builder.inttoptr(self.fnargs[1], INT64.as_pointer())
        word = self.builder.load(self.builder.gep(table, [INT64(number)]))
        word.set_metadata("invariant.load", self.builder.module.add_metadata([]))
        return word

    def where(self) -> Any:
        """Give the present line as the core takes it."""
        lines, link = self.func_ir.func_id.func.origin
        below = self.loc.line - lines.start if self.loc.line in lines else 0
        return self.builder.add(self.link(link), INT64(below))

    def register(self, key: Any, words: int = 1) -> Any:
        """Give a variable that lasts for the whole function. LLVM keeps it in a register."""
        if key not in self._registers:
            self._registers[key] = cgutils.alloca_once(self.builder, INT64, words)
        return self._registers[key]

    def field(self, name: str, index: int = 0) -> Any:
        """Point to a field of the thread context."""
        start = self.builder.inttoptr(self.thread_context, INT64.as_pointer())
        return self.builder.gep(start, [INT64(LIMITS[name] + index)])

    def convert(self, value: Value, target: Any = types.int64) -> Any:
        return self.context.cast(self.builder, value.llvm, value.type, target)

    def array(self, value: Value) -> Any:
        return self.context.make_array(value.type)(self.context, self.builder, value.llvm)

    def _operands(self, variables: Any, signature: Any) -> list[Value]:
        given = (Value(self.typeof(var.name), self.loadvar(var.name)) for var in variables)
        pairs = zip(given, signature.args, strict=True)
        return [Value(target, self.convert(value, target)) for value, target in pairs]

    def _int64(self, value: Any) -> Any:
        if isinstance(value, int):
            return INT64(value)
        if isinstance(value, Value):
            return self.convert(value)
        return value if value.type == INT64 else self.builder.ptrtoint(value, INT64)

    def words(self, values: Sequence[Any]) -> Any:
        """Put int64s side by side in memory."""
        memory = cgutils.alloca_once(self.builder, INT64, max(len(values), 1))
        for k, value in enumerate(values):
            self.builder.store(self._int64(value), self.builder.gep(memory, [INT64(k)]))
        return memory

    def native(self, name: str, *args: Any, raises: bool = True, pure: bool = False) -> Any:
        """Call a function of the core's table."""
        builder = self.builder
        signature = ir.FunctionType(INT64, [INT64] * len(args))
        function = cgutils.get_or_insert_function(builder.module, signature, f"pgaslab_{name}")
        function.attributes.add("nounwind")
        if pure:
            function.attributes.add("readnone")
        result = builder.call(function, [self._int64(arg) for arg in args])
        if raises:
            # The core has set a Python exception.
            with cgutils.if_unlikely(builder, builder.icmp_signed("<", result, INT64(0))):
                self.call_conv.return_exc(builder)
        return result

    def raise_if(self, condition: Any, error: type[Exception], message: str) -> None:
        with cgutils.if_unlikely(self.builder, condition):
            self.call_conv.return_user_exc(self.builder, error, (message,))

    def trust_result(self) -> None:
        """Say that what is being computed is an index that needs no check."""
        self._trusted.add(self._inst.target.name)

    def spill(self, counters: list[Any]) -> None:
        """Store a loop's counters, which it keeps in registers, where the core reads them."""
        for k, counter in enumerate(counters):
            self.builder.store(self.builder.load(counter), self.field("counts", k))

    def lower_call(self, resty: Any, expr: Any) -> Any:
        callee = self.typeof(expr.func.name)
        if getattr(_function_of(callee), "is_inspector", False):
            return self._inspect(callee.dispatcher, expr)
        if not isinstance(callee, _PrimitiveType):
            result, function = super().lower_call(resty, expr), getattr(callee, "typing_key", None)
            if function in (int, round) or getattr(function, "__self__", None) is math:
                self._check_domain(function, expr.args, Value(resty, result))
            return result
        signature = self.fndesc.calltypes[expr]
        result = callee.primitive.emit(self, *self._operands(expr.args, signature))
        result = self.context.get_dummy_value() if result is None else result
        return self.context.cast(self.builder, result, signature.return_type, resty)

    def _inspect(self, inspector: Any, expr: Any) -> Any:
        """Call an inspector, and drop any error but one that the core has raised."""
        builder, signature = self.builder, self.fndesc.calltypes[expr]
        if inspector.py_func.changes_arrays:
            return self.context.get_dummy_value()
        args = []
        for value in self._operands(expr.args, signature):
            if isinstance(untagged(value.type), types.Array):
                # Without its reference count, which a call that raises would never give back.
                borrowed = self.array(Value(untagged(value.type), value.llvm))
                borrowed.meminfo = borrowed.meminfo.type(None)
                value = value._replace(llvm=borrowed._getvalue())
            args.append(value.llvm)
        compiled = inspector.overloads[signature.args]
        self.context.add_linking_libs([compiled.library])
        status, _ = self.context.call_internal_no_propagate(
            builder, compiled.fndesc, compiled.signature, args
        )
        with cgutils.if_unlikely(builder, status.is_python_exc):
            self.call_conv.return_exc(builder)
        builder.store(INT64(0), self.field("failed_at"))
        return self.context.get_dummy_value()

    def _check_domain(self, function: Any, variables: Any, result: Value) -> None:
        """Raise where Python does, and the C library gives an infinity, a NaN or any integer."""
        builder = self.builder
        given = [Value(self.typeof(var.name), self.loadvar(var.name)) for var in variables]
        reals = [value for value in given if isinstance(value.type, types.Integer | types.Float)]
        args = [self.convert(value, types.float64) for value in reals]

        def beyond(x: Any, limit: float = math.inf) -> Any:
            size = builder.call(builder.module.declare_intrinsic("llvm.fabs", [x.type]), [x])
            return builder.fcmp_unordered(">=", size, x.type(limit))

        def is_nan(x: Any) -> Any:
            return builder.fcmp_unordered("uno", x, x)

        if not args or len(args) != len(given):
            return
        if function in _DOMAINS:
            # LLVM drops this test for a sum of squares, so such a loop is still vectorised.
            op, edge = _DOMAINS[function]
            for x in args:
                self.raise_if(builder.fcmp_ordered(op, x, x.type(edge)), ValueError, _OUTSIDE)
        elif isinstance(result.type, types.Integer) and isinstance(given[0].type, types.Float):
            with cgutils.if_unlikely(builder, beyond(args[0], 2.0**63)):
                self.raise_if(is_nan(args[0]), ValueError, "cannot convert float NaN to integer")
                self.call_conv.return_user_exc(builder, OverflowError, ("too large for 64 bits",))
        elif isinstance(result.type, types.Float) and function not in _ALWAYS_FINITE:
            with cgutils.if_unlikely(builder, beyond(result.llvm)):
                finite = builder.not_(functools.reduce(builder.or_, map(beyond, args)))
                self.raise_if(builder.and_(finite, is_nan(result.llvm)), ValueError, _OUTSIDE)
                self.raise_if(finite, OverflowError, "math range error")

    def lower_binop(self, resty: Any, expr: Any, op: Any) -> Any:
        """Mend the operations on which Numba parts from the interpreter."""
        builder, signature = self.builder, self.fndesc.calltypes[expr]
        if not all(isinstance(side, types.Integer) for side in signature.args):
            result = super().lower_binop(resty, expr, op)
            root = IN_PLACE.get(op, op) is operator.pow and signature.args[1] == types.float64
            if root and expr in self.metadata["on_python_numbers"]:
                self._check_domain(math.pow, (expr.lhs, expr.rhs), Value(resty, result))
            return result
        op, signed = IN_PLACE.get(op, op), [side.signed for side in signature.args]
        left, right = (side.llvm for side in self._operands((expr.lhs, expr.rhs), signature))
        if op in COMPARISONS and signed[0] != signed[1]:
            # Numba would compare them as floats.
            extend = [builder.sext if is_signed else builder.zext for is_signed in signed]
            wide = extend[0](left, ir.IntType(128)), extend[1](right, ir.IntType(128))
            result = builder.icmp_signed(COMPARISONS[op], *wide)
        elif op in (operator.lshift, operator.rshift):
            # A machine shifts by the count modulo 64.
            beyond = builder.icmp_unsigned(">=", right, INT64(64))
            if op is operator.rshift and signed[0]:
                result = builder.ashr(left, builder.select(beyond, INT64(63), right))
            else:
                shift = builder.shl if op is operator.lshift else builder.lshr
                result = builder.select(beyond, INT64(0), shift(left, right))
        elif op is operator.pow:
            result = self.context.compile_internal(builder, _power, signature, (left, right))
        else:
            return super().lower_binop(resty, expr, op)
        return self.context.cast(builder, result, signature.return_type, resty)

    def lower_assign(self, ty: Any, inst: Any) -> Any:
        value = super().lower_assign(ty, inst)
        moved = inst.value.value if getattr(inst.value, "op", "") == "cast" else inst.value
        if ty == types.uint64 and isinstance(moved, numba_ir.Var):
            signed = getattr(types.unliteral(self.typeof(moved.name)), "signed", False)
            if signed and not inst.target.name.startswith(_OPERAND):
                self.raise_if(
                    self.builder.icmp_signed("<", value, INT64(0)),
                    OverflowError,
                    "in compiled code, a variable or a result that can be a uint64 cannot also be "
                    "negative: convert the uint64 with np.int64()",
                )
        return value

    def lower_inst(self, inst: Any) -> None:
        self._inst, first, known = inst, self.builder.block, len(self.function.blocks)
        with self._settings(inst):
            super().lower_inst(inst)
        if not isinstance(inst, numba_ir.Return):
            for block in (first, *self.function.blocks[known:]):
                if isinstance(block.terminator, ir.Ret):
                    self._mark_failure(block)

    def _mark_failure(self, block: Any) -> None:
        """On the way out with an error, and so at no other cost, note the line and the counts."""
        builder, resume = self.builder, self.builder.block
        builder.position_before(block.terminator)
        earlier = builder.load(self.field("failed_at"))
        first = builder.icmp_signed("==", earlier, INT64(0))
        builder.store(builder.select(first, self.where(), earlier), self.field("failed_at"))
        for lines, counters in self.counting:
            if self.loc.line in lines:
                self.spill(counters)
        builder.position_at_end(resume)

    @contextmanager
    def _settings(self, inst: Any) -> Iterator[None]:
        """Drop the check of a trusted index, and let NumPy's numbers be divided by zero."""
        context = self.context
        value: Any = getattr(inst, "value", None)
        op = value.op if isinstance(value, numba_ir.Expr) else None
        index = value.index if op == "getitem" else None
        index = inst.index if isinstance(inst, numba_ir.SetItem) else index
        before = context.enable_boundscheck, context.error_model
        context.enable_boundscheck = index is None or index.name not in self._trusted
        divides = op in ("binop", "inplace_binop") and value.fn in _DIVISIONS
        if divides and value not in self.metadata["on_python_numbers"]:
            context.error_model = callconv.create_error_model("numpy", context)
        try:
            yield
        finally:
            context.enable_boundscheck, context.error_model = before


def _function_of(numba_type: Any) -> Any:
    return numba_type.dispatcher.py_func if isinstance(numba_type, types.Dispatcher) else None


def _changes_arrays(typemap: Any, calltypes: Any) -> bool:
    """Tell whether a function or a callee has an `x += ...` whose `x` is no number."""
    called = map(_function_of, typemap.values())
    return any(getattr(function, "changes_arrays", False) for function in called) or any(
        getattr(call, "op", None) == "inplace_binop" and signature.args[0].mutable
        for call, signature in calltypes.items()
    )


@register_pass(mutates_CFG=True, analysis_only=False)
class _Inference(typed_passes.NopythonTypeInference):
    """Infers types by the rules of `arithmetic`, and then drops the tags."""

    _name = "pgaslab_inference"

    def run_pass(self, state: Any) -> bool:
        function, context, given = state.func_id.func, state.typingctx, state.args
        state.typingctx = arithmetic.Typing(context)
        if function.python_arguments is not None:
            pairs = zip(given, function.python_arguments, strict=True)
            state.args = tuple(as_python(arg) if python else arg for arg, python in pairs)
        try:
            super().run_pass(state)
        finally:
            state.typingctx, state.args = context, given
        function.results[tuple(given)] = state.return_type
        state.return_type = untagged(state.return_type)
        typemap, calltypes = state.typemap, state.calltypes
        # The tags of arguments tell one version of a callee from another, so those stay.
        for name, numba_type in typemap.items():
            if not name.startswith("arg."):
                dict.__setitem__(typemap, name, untagged(numba_type))
        function.changes_arrays |= _changes_arrays(typemap, calltypes)
        python = state.metadata["on_python_numbers"] = set()
        for call, signature in calltypes.items():
            if signature:
                if isinstance(getattr(signature.return_type, "interpreted", None), type):
                    python.add(call)
                result = untagged(signature.return_type)
                dict.__setitem__(calltypes, call, signature.replace(return_type=result))
        for block in state.func_ir.blocks.values():
            block.body = [new for inst in block.body for new in _converting(state, block, inst)]
        return True


def _converting(state: Any, block: Any, inst: Any) -> Iterator[Any]:
    """Give an instruction, after others that convert its operands. Numba does not always do it."""
    expr: Any = getattr(inst, "value", None)
    op, typemap = expr.op if isinstance(expr, numba_ir.Expr) else None, state.typemap
    operands = []
    if op in ("binop", "inplace_binop"):
        operands = [expr.lhs, expr.rhs]
    elif op == "call" and isinstance(getattr(typemap[expr.func.name], "typing_key", 0), np.ufunc):
        operands = expr.args
    for k, operand in enumerate(operands):
        target, source = state.calltypes[expr].args[k], types.unliteral(typemap[operand.name])
        if isinstance(target, types.Number) and types.unliteral(target) != source:
            operands[k] = block.scope.redefine(_OPERAND, inst.loc)
            typemap[operands[k].name] = target
            state.func_ir._definitions[operands[k].name].append(operand)
            yield numba_ir.Assign(operand, operands[k], inst.loc)
    if op != "call" and operands:
        expr.lhs, expr.rhs = operands
    yield inst


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "pgaslab_lowering"

    @property
    def lowering_class(self) -> type[Lowerer]:
        return Lowerer


class _Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        ours = {
            typed_passes.NopythonTypeInference: _Inference,
            typed_passes.NativeLowering: _Lowering,
        }
        manager.passes = [(ours.get(step, step), text) for step, text in manager.passes]
        manager.finalize()
        return [manager]


def dispatcher(function: Any, python_arguments: list[bool] | None, origin: Origin) -> Any:
    """Have Numba compile `function` for each set of types that it is called with.

    If Python calls it, `python_arguments` says which arguments are not NumPy's scalars.
    """
    vars(function).update(
        python_arguments=python_arguments, origin=origin, results={}, changes_arrays=False
    )
    # Numba's result refers to the function's module, which any PE must be able to import.
    function.__module__ = __name__
    compiled = numba.njit(
        function,
        nogil=True,
        boundscheck=True,
        pipeline_class=_Pipeline,
        no_cfunc_wrapper=True,
        no_cpython_wrapper=python_arguments is None,
    )
    # A recursive call is matched to the version under way by these types.
    fold = compiled.fold_argument_types
    compiled.fold_argument_types = lambda args, kws: fold(tuple(map(as_argument, args)), kws)
    return compiled
