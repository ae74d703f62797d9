"""The machine code for shared arrays' elements and attributes, index checks, and polls."""

from __future__ import annotations

import functools
from typing import Any

import numba
from numba.core import cgutils, types
from numba.np.arrayobj import populate_array

from pgaslab.compiler import links, structured
from pgaslab.compiler.backend import INT64, Lowerer, Primitive, Value, mistyped
from pgaslab.compiler.kinds import Shared
from pgaslab.compiler.structured import read_type
from pgaslab.records import Op

_POLLS_PER_CALL = 256


def require_integers(arg_types: Any, what: str) -> None:
    for given in arg_types:
        if not isinstance(given, types.Integer):
            mistyped(f"{what} must be an integer in compiled code, not {given}")


def on_integers(what: str, result: Any) -> Any:
    """Give the type rule of a primitive that takes integers. A shared array is one: its address."""

    def check(*arg_types: Any) -> Any:
        require_integers(arg_types, what)
        return result

    return check


def require_storable(value: Any, element: Any, name: str) -> None:
    structured.require_storable(value, element, f"an element of {name}")


def as_pointer(code: Lowerer, address: Any, element: Any) -> Any:
    return code.builder.inttoptr(address, code.context.get_data_type(element).as_pointer())


def load(code: Lowerer, pointer: Any, element: Any, result: Any) -> Any:
    value = structured.read(code.context, code.builder, pointer, element)
    return code.convert(Value(read_type(element), value), result)


def store(code: Lowerer, pointer: Any, element: Any, value: Value) -> None:
    structured.write(code.context, code.builder, pointer, element, *value)


def slot_for(code: Lowerer, element: Any) -> Any:
    return structured.slot_for(code.context, code.builder, element)


def gives_numpy(element: Any) -> bool:
    return bool(read_type(element) == element)


def get(name: str, array: Shared) -> Primitive:
    """`get(A, *indices)`: translate the address, and read."""
    element = numba.from_dtype(array.dtype)
    result = read_type(element)

    def emit(code: Lowerer, shared: Value, *indices: Value) -> Any:
        slot, place = slot_for(code, element), code.words(indices)
        code.native("element", code.thread_context, code.where(), 0, shared, place, slot)
        return load(code, slot, element, result)

    return Primitive("get", on_integers(f"an index of {name}", result), emit, gives_numpy(element))


def put(name: str, array: Shared) -> Primitive:
    """`put(value, A, *indices)`: translate the address, and write."""
    element = numba.from_dtype(array.dtype)

    def result(value: Any, *rest: Any) -> Any:
        require_storable(value, element, name)
        require_integers(rest, f"an index of {name}")
        return types.none

    def emit(code: Lowerer, value: Value, shared: Value, *indices: Value) -> None:
        slot, place = slot_for(code, element), code.words(indices)
        store(code, slot, element, value)
        code.native("element", code.thread_context, code.where(), 1, shared, place, slot)

    return Primitive("put", result, emit)


def field(name: str, array: Shared, which: str, putting: bool) -> Primitive:
    """`get_field(A, *indices)` or `put_field(value, A, *indices)`: move only one field's bytes."""
    element, skip = structured.field_of(numba.from_dtype(array.dtype), which)

    def result(*arg_types: Any) -> Any:
        if putting:
            structured.require_storable(arg_types[0], element, f"the field {which!r} of {name}")
        require_integers(arg_types[putting:], f"an index of {name}")
        return types.none if putting else read_type(element)

    def emit(code: Lowerer, *args: Value) -> Any:
        slot, (shared, *indices) = slot_for(code, element), args[putting:]
        if putting:
            store(code, slot, element, args[0])
        head = code.thread_context, code.where(), int(putting), shared, code.words(indices)
        code.native("field", *head, slot, skip, array.dtype[which].itemsize)
        return None if putting else load(code, slot, element, read_type(element))

    return Primitive("put_field" if putting else "get_field", result, emit, gives_numpy(element))


def owner(name: str) -> Primitive:
    """`owner(A, *indices)`, with an index for each axis."""

    def emit(code: Lowerer, shared: Value, *indices: Value) -> Any:
        return code.native("owner", shared, code.words(indices))

    return Primitive("owner", on_integers(f"an index of {name}", types.int64), emit)


def extents(code: Lowerer, shared: Value, ndim: int) -> list[Any]:
    return [code.native("extent", shared, axis, raises=False, pure=True) for axis in range(ndim)]


def shape(array: Shared) -> Primitive:
    result = types.BaseTuple.from_types([types.int64] * array.ndim)

    def emit(code: Lowerer, shared: Value) -> Any:
        return code.context.make_tuple(code.builder, result, extents(code, shared, array.ndim))

    return Primitive("shape", result, emit)


def size(array: Shared) -> Primitive:
    def emit(code: Lowerer, shared: Value) -> Any:
        return functools.reduce(code.builder.mul, extents(code, shared, array.ndim), INT64(1))

    return Primitive("size", types.int64, emit)


def local(array: Shared) -> Primitive:
    element, ndim = numba.from_dtype(array.dtype), array.ndim if array.tiled else 1
    result = types.Array(element, ndim, "C", readonly=array.read_only)

    def emit(code: Lowerer, shared: Value) -> Any:
        builder, memory = code.builder, code.words([0] * ndim)
        data = as_pointer(code, code.native("part", shared, memory), element)
        sizes = [builder.load(builder.gep(memory, [INT64(k)])) for k in range(ndim)]
        width = INT64(array.dtype.itemsize)
        strides = [functools.reduce(builder.mul, sizes[k + 1 :], width) for k in range(ndim)]
        view = code.array(Value(result, None))
        populate_array(view, data, sizes, strides, width, meminfo=None)
        return view._getvalue()

    return Primitive("local", result, emit)


def is_checkable(array: Any, index: Any) -> bool:
    parts = index if isinstance(index, types.BaseTuple) else [index]
    plain = all(isinstance(part, types.Integer) for part in parts)
    return isinstance(array, types.Array) and plain and len(parts) <= array.ndim


def index_parts(code: Lowerer, index: Value) -> list[Any]:
    """Give an integer, or each of a tuple's, as an int64."""
    if not isinstance(index.type, types.BaseTuple):
        return [code.convert(index)]
    parts = cgutils.unpack_tuple(code.builder, index.llvm, len(index.type))
    return [code.convert(part) for part in map(Value, index.type, parts)]


def _emit_fits(code: Lowerer, array: Value, first: Value, last: Value) -> Any:
    builder, fits = code.builder, cgutils.true_bit
    if is_checkable(array.type, first.type):
        sizes = cgutils.unpack_tuple(builder, code.array(array).shape)
        for index in (first, last):
            for at, extent in zip(index_parts(code, index), sizes, strict=False):
                fits = builder.and_(fits, builder.icmp_unsigned("<", at, extent))
    return fits


def _unchecked_type(array: Any, index: Any) -> Any:
    if not is_checkable(array, index):
        return index
    many = isinstance(index, types.BaseTuple)
    return types.UniTuple(types.uint64, len(index)) if many else types.uint64


def _emit_unchecked(code: Lowerer, array: Value, index: Value) -> Any:
    if not is_checkable(array.type, index.type):
        code.incref(*index)
        return index.llvm
    code.trust_result()
    # Being unsigned spares an index the test for counting from the end.
    parts, result = index_parts(code, index), _unchecked_type(array.type, index.type)
    many = isinstance(result, types.BaseTuple)
    return code.context.make_tuple(code.builder, result, parts) if many else parts[0]


def _emit_poll(code: Lowerer) -> None:
    builder, polls = code.builder, code.register("polls")
    fixed = [builder.load(code.field(name)) for name in ("cancelled", "run")]
    for value in fixed:
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    # No later load may be done before an acquiring one, so a loop rereads the flag that it tests.
    cancelled = builder.load_atomic(builder.inttoptr(fixed[0], INT64.as_pointer()), "acquire", 8)
    count = builder.add(builder.load(polls), INT64(1))
    builder.store(count, polls)
    due = builder.icmp_unsigned("==", builder.urem(count, INT64(_POLLS_PER_CALL)), INT64(0))
    due = builder.or_(due, builder.icmp_unsigned("==", cancelled, fixed[1]))
    with cgutils.if_unlikely(builder, due):
        code.native("poll", code.thread_context)


def _emit_spin(code: Lowerer, flag: Value) -> None:
    private, shared = (
        (code.array(flag).data, 0) if isinstance(flag.type, types.Array) else (0, flag)
    )
    code.native("spin", code.thread_context, code.where(), private, shared)


def _core_call(
    name: str, native: str, *args: int, placed: bool = True, raises: bool = False
) -> Primitive:
    def emit(code: Lowerer) -> None:
        place = [code.where()] if placed else []
        code.native(native, code.thread_context, *place, *args, raises=raises)

    return Primitive(name, types.none, emit)


def require_value(name: str) -> Primitive:
    """`require_value(flag)`: raise unless the variable `name` has been assigned."""
    message = f"cannot access local variable {name!r} where it is not associated with a value"

    def emit(code: Lowerer, flag: Value) -> None:
        code.raise_if(code.builder.not_(flag.llvm), UnboundLocalError, message)

    return Primitive("require_value", types.none, emit)


#: `fits(x, first, last)`: are both indices in the private array's range, and not negative?
FITS = Primitive("fits", types.boolean, _emit_fits)
#: `x[unchecked(x, index)]`, for an index between two that fit.
UNCHECKED = Primitive("unchecked", _unchecked_type, _emit_unchecked)
MY_PE = Primitive("my_pe", types.int64, lambda code: code.link(links.MY_PE))
POLL = Primitive("poll", types.none, _emit_poll)
#: `spin(flag)`: an iteration of a loop that only waits for a change in the array `flag`.
SPIN = Primitive("spin", types.none, _emit_spin)
END_SPIN = _core_call("end_spin", "end_spin")
RECORD = _core_call("record_counts", "flush_counters", placed=False)
INVALIDATE = _core_call("drop_prefetched", "drop_prefetched", placed=False)
FENCE = _core_call("fence", "order", Op.FENCE.value, raises=True)
QUIET = _core_call("quiet", "order", Op.QUIET.value, raises=True)
