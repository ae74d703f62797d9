"""The machine code for shared arrays' elements and attributes, index checks, and polls."""

from __future__ import annotations

import functools
from typing import Any, NoReturn

import numba
from numba.core import cgutils, errors, types
from numba.np.arrayobj import populate_array

from pgaslab.compiler.backend import WORD, Code, Primitive
from pgaslab.compiler.kinds import Shared
from pgaslab.records import Op

#: Stands on both sides of our own words within one of Numba's messages.
QUOTE = "\N{PILCROW SIGN}"
_POLLS_PER_CALL = 256


def mistyped(message: str) -> NoReturn:
    raise errors.TypingError(QUOTE + message + QUOTE)


def require_integers(kinds: Any, what: str) -> None:
    for kind in kinds:
        if not isinstance(kind, types.Integer):
            mistyped(f"{what} must be an integer in compiled code, not {kind}")


def require_storable(value: Any, element: Any, name: str) -> None:
    number = isinstance(value, types.Number | types.Boolean)
    if not number or (isinstance(value, types.Complex) and not isinstance(element, types.Complex)):
        mistyped(f"an element of {name} is a {element}, and cannot be given a {value}")


def integers(code: Code, kinds: Any, values: Any) -> list[Any]:
    return [code.integer(kind, value) for kind, value in zip(kinds, values, strict=True)]


def as_pointer(code: Code, address: Any, element: Any) -> Any:
    return code.builder.inttoptr(address, code.context.get_data_type(element).as_pointer())


def load(code: Code, pointer: Any, element: Any) -> Any:
    return code.context.unpack_value(code.builder, element, pointer)


def store(code: Code, pointer: Any, element: Any, kind: Any, value: Any) -> None:
    value = code.context.cast(code.builder, value, kind, element)
    code.context.pack_value(code.builder, element, value, pointer)


def slot_for(code: Code, element: Any) -> Any:
    return cgutils.alloca_once(code.builder, code.context.get_data_type(element))


def read_type(element: Any) -> Any:
    """Give the type that a shared element reads as. A small integer reads as a Python int."""
    return types.int64 if isinstance(element, types.Integer) and element.bitwidth < 64 else element


def gives_numpy(element: Any) -> bool:
    return bool(read_type(element) == element)


def read(code: Code, pointer: Any, element: Any) -> Any:
    value = load(code, pointer, element)
    return code.context.cast(code.builder, value, element, read_type(element))


def get(name: str, array: Shared) -> Primitive:
    """`get(A, *indices)`: translate the address, and read."""
    element = numba.from_dtype(array.dtype)

    def result(kinds: Any) -> Any:
        require_integers(kinds[1:], f"an index of {name}")
        return read_type(element)

    def emit(code: Code, kinds: Any, values: Any) -> Any:
        slot, indices = slot_for(code, element), code.words(integers(code, kinds[1:], values[1:]))
        code.native("element", code.desk, code.where(), 0, values[0], indices, slot)
        return read(code, slot, element)

    return Primitive("get", result, emit, gives_numpy(element))


def put(name: str, array: Shared) -> Primitive:
    """`put(value, A, *indices)`: translate the address, and write."""
    element = numba.from_dtype(array.dtype)

    def result(kinds: Any) -> Any:
        require_storable(kinds[0], element, name)
        require_integers(kinds[2:], f"an index of {name}")
        return types.none

    def emit(code: Code, kinds: Any, values: Any) -> None:
        slot, indices = slot_for(code, element), code.words(integers(code, kinds[2:], values[2:]))
        store(code, slot, element, kinds[0], values[0])
        code.native("element", code.desk, code.where(), 1, values[1], indices, slot)

    return Primitive("put", result, emit)


def owner(name: str) -> Primitive:
    """`owner(A, *indices)`, with an index for each axis."""

    def result(kinds: Any) -> Any:
        require_integers(kinds[1:], f"an index of {name}")
        return types.int64

    def emit(code: Code, kinds: Any, values: Any) -> Any:
        return code.native("owner", values[0], code.words(integers(code, kinds[1:], values[1:])))

    return Primitive("owner", result, emit)


def _extents(code: Code, array: Any, ndim: int) -> list[Any]:
    return [code.native("extent", array, axis, raises=False, pure=True) for axis in range(ndim)]


def shape(array: Shared) -> Primitive:
    result = types.BaseTuple.from_types([types.int64] * array.ndim)

    def emit(code: Code, kinds: Any, values: Any) -> Any:
        return code.context.make_tuple(code.builder, result, _extents(code, values[0], array.ndim))

    return Primitive("shape", result, emit)


def size(array: Shared) -> Primitive:
    def emit(code: Code, kinds: Any, values: Any) -> Any:
        return functools.reduce(code.builder.mul, _extents(code, values[0], array.ndim), WORD(1))

    return Primitive("size", types.int64, emit)


def local(array: Shared) -> Primitive:
    element, ndim = numba.from_dtype(array.dtype), array.ndim if array.tiled else 1
    result = types.Array(element, ndim, "C")

    def emit(code: Code, kinds: Any, values: Any) -> Any:
        builder, memory = code.builder, code.words([0] * ndim)
        data = as_pointer(code, code.native("part", values[0], memory), element)
        extents = [builder.load(builder.gep(memory, [WORD(k)])) for k in range(ndim)]
        width = WORD(array.dtype.itemsize)
        strides = [functools.reduce(builder.mul, extents[k + 1 :], width) for k in range(ndim)]
        view = code.context.make_array(result)(code.context, builder)
        populate_array(view, data, extents, strides, width, meminfo=None)
        return view._getvalue()

    return Primitive("local", result, emit)


def is_checkable(array: Any, index: Any) -> bool:
    parts = index if isinstance(index, types.BaseTuple) else [index]
    plain = all(isinstance(part, types.Integer) for part in parts)
    return isinstance(array, types.Array) and plain and len(parts) <= array.ndim


def index_words(code: Code, kind: Any, index: Any) -> list[Any]:
    if not isinstance(kind, types.BaseTuple):
        return [code.integer(kind, index)]
    return integers(code, kind, cgutils.unpack_tuple(code.builder, index, len(kind)))


def _emit_fits(code: Code, kinds: Any, values: Any) -> Any:
    builder, fits = code.builder, cgutils.true_bit
    if is_checkable(kinds[0], kinds[1]):
        array = code.context.make_array(kinds[0])(code.context, builder, values[0])
        extents = cgutils.unpack_tuple(builder, array.shape)
        for kind, index in zip(kinds[1:], values[1:], strict=True):
            for at, extent in zip(index_words(code, kind, index), extents, strict=False):
                fits = builder.and_(fits, builder.icmp_unsigned("<", at, extent))
    return fits


def _unchecked_type(kinds: Any) -> Any:
    if not is_checkable(*kinds):
        return kinds[1]
    many = isinstance(kinds[1], types.BaseTuple)
    return types.UniTuple(types.uint64, len(kinds[1])) if many else types.uint64


def _emit_unchecked(code: Code, kinds: Any, values: Any) -> Any:
    if not is_checkable(*kinds):
        code.incref(kinds[1], values[1])
        return values[1]
    code.trust_result()
    # Being unsigned spares an index the test for counting from the end.
    indices, result = index_words(code, kinds[1], values[1]), _unchecked_type(kinds)
    many = isinstance(result, types.BaseTuple)
    return code.context.make_tuple(code.builder, result, indices) if many else indices[0]


def _emit_poll(code: Code, kinds: Any, values: Any) -> None:
    builder, turns = code.builder, code.register("polls")
    fixed = [builder.load(code.field(name)) for name in ("cancelled", "run")]
    for value in fixed:
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    # No later load may be done before an acquiring one, so a loop rereads the flag that it tests.
    cancelled = builder.load_atomic(builder.inttoptr(fixed[0], WORD.as_pointer()), "acquire", 8)
    count = builder.add(builder.load(turns), WORD(1))
    builder.store(count, turns)
    due = builder.icmp_unsigned("==", builder.urem(count, WORD(_POLLS_PER_CALL)), WORD(0))
    with cgutils.if_unlikely(
        builder, builder.or_(due, builder.icmp_unsigned("==", cancelled, fixed[1]))
    ):
        code.native("poll", code.desk)


def spin(on_shared: bool) -> Primitive:
    """`spin(flag)`: a turn of a loop that only waits for something in the array `flag`."""

    def emit(code: Code, kinds: Any, values: Any) -> None:
        flag: Any = 0
        if isinstance(kinds[0], types.Array):
            flag = code.context.make_array(kinds[0])(code.context, code.builder, values[0]).data
        code.native("spin", code.desk, code.where(), flag, values[0] if on_shared else 0)

    return Primitive("spin", types.none, emit)


def _on_desk(
    name: str, native: str, *args: int, placed: bool = True, raises: bool = False
) -> Primitive:
    def emit(code: Code, kinds: Any, values: Any) -> None:
        code.native(native, code.desk, *[code.where()] * placed, *args, raises=raises)

    return Primitive(name, types.none, emit)


def require_value(name: str) -> Primitive:
    """`require_value(flag)`: raise unless the variable `name` has been assigned."""
    message = f"cannot access local variable {name!r} where it is not associated with a value"

    def emit(code: Code, kinds: Any, values: Any) -> None:
        code.raise_if(code.builder.not_(values[0]), UnboundLocalError, message)

    return Primitive("require_value", types.none, emit)


#: `fits(x, first, last)`: are both indices in the private array's range, and not negative?
FITS = Primitive("fits", types.boolean, _emit_fits)
#: `x[unchecked(x, index)]`, for an index between two that fit.
UNCHECKED = Primitive("unchecked", _unchecked_type, _emit_unchecked)
POLL = Primitive("poll", types.none, _emit_poll)
END_SPIN = _on_desk("end_spin", "end_spin")
RECORD = _on_desk("record_counts", "publish", placed=False)
FORGET = _on_desk("forget_prefetched", "forget", placed=False)
FENCE = _on_desk("fence", "order", Op.FENCE.value, raises=True)
QUIET = _on_desk("quiet", "order", Op.QUIET.value, raises=True)
