"""The machine code for ranges, and for a thread's share of one: see `core/shares.pxi`."""

from __future__ import annotations

from typing import Any

from numba.core import cgutils, types

from pgaslab.compiler.backend import LIMITS, WORD, Code, Primitive
from pgaslab.compiler.primitives import integers, require_integers

_RUN = types.UniTuple(types.int64, 3)


def _span(code: Code, kinds: Any, values: Any) -> list[Any]:
    """Give the start, the step and the length of `range(start, stop, step)`."""
    builder = code.builder
    start, stop, step = integers(code, kinds[:3], values[:3])
    zero = builder.icmp_signed("==", step, WORD(0))
    code.raise_if(zero, ValueError, "range() arg 3 must not be zero")
    falling = builder.icmp_signed("<", step, WORD(0))
    distance = builder.select(falling, builder.sub(start, stop), builder.sub(stop, start))
    stride = builder.select(falling, builder.neg(step), step)
    count = builder.add(builder.udiv(builder.sub(distance, WORD(1)), stride), WORD(1))
    return [
        start,
        step,
        builder.select(builder.icmp_signed(">", distance, WORD(0)), count, WORD(0)),
    ]


def _of_range(result: Any) -> Any:
    def check(kinds: Any) -> Any:
        require_integers(kinds, "a bound of range()")
        return result

    return check


def _emit_span(code: Code, kinds: Any, values: Any) -> Any:
    return code.context.make_tuple(code.builder, _RUN, _span(code, kinds, values))


#: `first, step, count = span(start, stop, step)`
SPAN = Primitive("span", _of_range(_RUN), _emit_span)


def own_runs(axis: int, axes: int) -> tuple[Primitive, Primitive, Primitive]:
    """Give `deal(start, stop, step[, A, *outer])`, `more_runs()` and `own_run()` for a `forall`."""
    key = object()

    def field(code: Code, number: int) -> Any:
        return code.builder.gep(code.register(key, LIMITS["share_words"]), [WORD(number)])

    def begin(code: Code, kinds: Any, values: Any) -> None:
        for number, value in enumerate(_span(code, kinds, values), 3):
            code.builder.store(value, field(code, number))
        array, *outer = integers(code, kinds[3:], values[3:]) or [0]
        code.native("open_share", field(code, 0), array, code.words(outer), axis, axes)

    def advance(code: Code, kinds: Any, values: Any) -> Any:
        return cgutils.as_bool_bit(
            code.builder, code.native("next_run", field(code, 0), raises=False)
        )

    def read(code: Code, kinds: Any, values: Any) -> Any:
        run = [code.builder.load(field(code, number)) for number in range(3)]
        return code.context.make_tuple(code.builder, _RUN, run)

    return (
        Primitive("deal", _of_range(types.none), begin),
        Primitive("more_runs", types.boolean, advance),
        Primitive("own_run", _RUN, read),
    )


def check_affinity(axis: int) -> Primitive:
    """`check_affinity(start, stop, step, A, *zeros)`: raise unless a range fits an axis of `A`."""
    deal = own_runs(axis, axis + 1)[0]
    return Primitive("check_affinity", deal.result, deal.emit)
