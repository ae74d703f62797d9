"""The machine code for ranges, and for a thread's share of one, which the core works out."""

from __future__ import annotations

from typing import Any, NamedTuple

from numba.core import cgutils, types

from pgaslab.compiler.backend import INT64, LIMITS, Lowerer, Primitive, Value
from pgaslab.compiler.primitives import on_integers

_CHUNK = types.UniTuple(types.int64, 3)


def _span(code: Lowerer, *bounds: Value) -> list[Any]:
    """Give the start, the step and the length of `range(start, stop, step)`."""
    builder = code.builder
    start, stop, step = map(code.convert, bounds)
    zero = builder.icmp_signed("==", step, INT64(0))
    code.raise_if(zero, ValueError, "range() arg 3 must not be zero")
    falling = builder.icmp_signed("<", step, INT64(0))
    distance = builder.select(falling, builder.sub(start, stop), builder.sub(stop, start))
    stride = builder.select(falling, builder.neg(step), step)
    count = builder.add(builder.udiv(builder.sub(distance, INT64(1)), stride), INT64(1))
    count = builder.select(builder.icmp_signed(">", distance, INT64(0)), count, INT64(0))
    return [start, step, count]


def _emit_span(code: Lowerer, *bounds: Value) -> Any:
    return code.context.make_tuple(code.builder, _CHUNK, _span(code, *bounds))


#: `first, step, count = span(start, stop, step)`
SPAN = Primitive("span", on_integers("a bound of range()", _CHUNK), _emit_span)


class OwnRuns(NamedTuple):
    """The primitives of one axis of a `forall`.

    `begin(start, stop, step[, A, *outer])` begins it. While there are `more()`, `run()` gives the
    first index, the step and the length of the thread's next chunk. An inspector can `resume` a
    copy of the loop's `state()`.
    """

    begin: Primitive
    more: Primitive
    run: Primitive
    state: Primitive
    resume: Primitive


def own_chunks(axis: int, axes: int) -> OwnRuns:
    key = object()

    def field(code: Lowerer, number: int) -> Any:
        return code.builder.gep(code.register(key, LIMITS["forall_words"]), [INT64(number)])

    def begin(code: Lowerer, *args: Value) -> None:
        for number, value in enumerate(_span(code, *args[:3]), 3):
            code.builder.store(value, field(code, number))
        array, *outer = args[3:] or (0,)
        code.native("begin_forall", field(code, 0), array, code.words(outer), axis, axes)

    def advance(code: Lowerer) -> Any:
        more = code.native("next_chunk", field(code, 0), raises=False)
        return cgutils.as_bool_bit(code.builder, more)

    def read(code: Lowerer) -> Any:
        chunk = [code.builder.load(field(code, number)) for number in range(3)]
        return code.context.make_tuple(code.builder, _CHUNK, chunk)

    def resume(code: Lowerer, state: Value) -> None:
        source = code.builder.inttoptr(state.llvm, INT64.as_pointer())
        cgutils.raw_memcpy(code.builder, field(code, 0), source, INT64(LIMITS["forall_words"]), 8)

    return OwnRuns(
        Primitive("begin_forall", on_integers("a bound of range()", types.none), begin),
        Primitive("more_runs", types.boolean, advance),
        Primitive("own_run", _CHUNK, read),
        Primitive("runs", types.int64, lambda code: code.builder.ptrtoint(field(code, 0), INT64)),
        Primitive("resume_runs", types.none, resume),
    )


def check_affinity(axis: int) -> Primitive:
    """`check_affinity(start, stop, step, A, *zeros)`: raise unless a range fits an axis of `A`."""
    begin = own_chunks(axis, axis + 1).begin
    return Primitive("check_affinity", begin.result, begin.emit)
