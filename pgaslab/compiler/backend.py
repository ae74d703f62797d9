"""Numba's pipeline, with a last step that knows our primitives and the user's lines.

This is the one file that depends on how Numba works inside.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import callconv, cgutils, compiler, lowering, typed_passes, types, typing
from numba.core import ir as numba_ir
from numba.core.compiler_machinery import register_pass
from numba.extending import models, register_model

from pgaslab import core
from pgaslab.compiler.streams import LIMITS

WORD = ir.IntType(64)

for _name, _address in core.native_table().items():
    binding.add_symbol(f"pgaslab_{_name}", _address)


class Primitive:
    """A function that the rewritten source can call.

    `emit(code, types, values)` writes its machine code. `result` is a Numba type, or a function
    from the arguments' types to one.
    """

    def __init__(self, name: str, result: Any, emit: Callable[..., Any]) -> None:
        self.name, self.result, self.emit = name, result, emit
        self._numba_type_ = _PrimitiveType(self)


class _PrimitiveType(types.Callable, types.Dummy):
    def __init__(self, primitive: Primitive) -> None:
        self.primitive = primitive
        super().__init__(primitive.name)

    @property
    def key(self) -> Primitive:
        return self.primitive

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        args, result = [types.unliteral(arg) for arg in args], self.primitive.result
        return typing.signature(result if isinstance(result, types.Type) else result(args), *args)

    def get_call_signatures(self) -> Any:
        return (), True

    def get_impl_key(self, sig: Any) -> Any:
        return self.primitive


register_model(_PrimitiveType)(models.OpaqueModel)


def word(value: Any) -> Any:
    return WORD(value) if isinstance(value, int) else value


class Code(lowering.Lower):
    """Lowers one function, whose first argument is the address of the thread's desk."""

    def pre_lower(self) -> None:
        super().pre_lower()
        self._registers: dict[Any, Any] = {}
        self._trusted: set[str] = set()
        self._inst: Any = None
        #: For each loop that counts: its lines, and its counters.
        self.counting: list[tuple[range, list[Any]]] = []

    @property
    def desk(self) -> Any:
        return self.fnargs[0]

    def where(self, line: int | None = None) -> int:
        file = self.func_ir.func_id.filename
        if file not in core.compiled_files:
            core.compiled_files.append(file)
        return core.compiled_files.index(file) << 32 | (line or max(self.loc.line or 0, 0))

    def register(self, key: Any, words: int = 1) -> Any:
        """Give a variable that lasts for the whole function. LLVM keeps it in a register."""
        if key not in self._registers:
            self._registers[key] = cgutils.alloca_once(self.builder, WORD, words)
        return self._registers[key]

    def field(self, name: str, index: int = 0) -> Any:
        start = self.builder.inttoptr(self.desk, WORD.as_pointer())
        return self.builder.gep(start, [WORD(LIMITS[name] + index)])

    def integer(self, kind: Any, value: Any) -> Any:
        return self.context.cast(self.builder, value, kind, types.int64)

    def words(self, values: Sequence[Any]) -> Any:
        """Put int64s side by side in memory."""
        memory = cgutils.alloca_once(self.builder, WORD, max(len(values), 1))
        for k, value in enumerate(values):
            self.builder.store(word(value), self.builder.gep(memory, [WORD(k)]))
        return memory

    def native(self, name: str, *args: Any, raises: bool = True, pure: bool = False) -> Any:
        """Call a function of the core's table."""
        builder = self.builder
        signature = ir.FunctionType(WORD, [WORD] * len(args))
        function = cgutils.get_or_insert_function(builder.module, signature, f"pgaslab_{name}")
        function.attributes.add("nounwind")
        if pure:
            function.attributes.add("readnone")
        values = [word(arg) for arg in args]
        values = [builder.ptrtoint(v, WORD) if v.type != WORD else v for v in values]
        result = builder.call(function, values)
        if raises:
            self.fail_if(builder.icmp_signed("<", result, WORD(0)))
        return result

    def fail_if(self, condition: Any) -> None:
        """Pass on the Python exception that has been set."""
        with cgutils.if_unlikely(self.builder, condition):
            self.call_conv.return_exc(self.builder)

    def raise_if(self, condition: Any, kind: type[Exception], message: str) -> None:
        with cgutils.if_unlikely(self.builder, condition):
            self.call_conv.return_user_exc(self.builder, kind, (message,))

    def trust_result(self) -> None:
        """Say that what is being computed is an index that needs no check."""
        self._trusted.add(self._inst.target.name)

    def spill(self, counters: list[Any]) -> None:
        for k, counter in enumerate(counters):
            self.builder.store(self.builder.load(counter), self.field("counts", k))

    def lower_call(self, resty: Any, expr: Any) -> Any:
        callee = self.typeof(expr.func.name)
        if not isinstance(callee, _PrimitiveType):
            return super().lower_call(resty, expr)
        signature = self.fndesc.calltypes[expr]
        values = [
            self.context.cast(self.builder, self.loadvar(arg.name), self.typeof(arg.name), kind)
            for arg, kind in zip(expr.args, signature.args, strict=True)
        ]
        result = callee.primitive.emit(self, signature.args, values)
        result = self.context.get_dummy_value() if result is None else result
        return self.context.cast(self.builder, result, signature.return_type, resty)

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
        first = builder.icmp_signed("==", earlier, WORD(0))
        builder.store(builder.select(first, WORD(self.where()), earlier), self.field("failed_at"))
        for lines, counters in self.counting:
            if self.loc.line in lines:
                self.spill(counters)
        builder.position_at_end(resume)

    @contextmanager
    def _settings(self, inst: Any) -> Iterator[None]:
        """Drop the check of a trusted index, and divide floats as NumPy does, with no test."""
        context = self.context
        value: Any = getattr(inst, "value", None)
        op = value.op if isinstance(value, numba_ir.Expr) else None
        index = value.index if op == "getitem" else None
        index = inst.index if isinstance(inst, numba_ir.SetItem) else index
        before = context.enable_boundscheck, context.error_model
        context.enable_boundscheck = index is None or index.name not in self._trusted
        if op in ("binop", "inplace_binop") and value.fn in (operator.truediv, operator.itruediv):
            sides = [self.typeof(side.name) for side in (value.lhs, value.rhs)]
            if any(isinstance(side, types.Float) for side in sides):
                context.error_model = callconv.create_error_model("numpy", context)
        try:
            yield
        finally:
            context.enable_boundscheck, context.error_model = before


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "pgaslab_lowering"

    @property
    def lowering_class(self) -> type[Code]:
        return Code


class _Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, text)
            for step, text in manager.passes
        ]
        manager.finalize()
        return [manager]


def dispatcher(function: Any, called_from_python: bool) -> Any:
    """Have Numba compile `function` for each set of types that it is called with."""
    compiled = numba.njit(
        function,
        nogil=True,
        boundscheck=True,
        pipeline_class=_Pipeline,
        no_cfunc_wrapper=True,
        no_cpython_wrapper=not called_from_python,
    )
    template_for = compiled.get_call_template
    numbers = (types.IntegerLiteral, types.BooleanLiteral)

    def for_any_number(args: Any, kws: Any) -> Any:
        # Numba would compile the function afresh for each constant that a caller passes.
        return template_for([a.literal_type if isinstance(a, numbers) else a for a in args], kws)

    compiled.get_call_template = for_any_number
    return compiled
