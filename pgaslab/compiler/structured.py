"""Elements that have fields. Numba's own record is a pointer into an array, which a read is not.

A record that is read from a shared array is a `Snapshot`, which cannot change and so is kept by
value. Its `.copy()` is a `Copy`, which has memory of its own.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types, typing
from numba.core.imputils import lower_builtin, lower_cast
from numba.core.typing import templates
from numba.extending import NativeValue, box, models, register_model, unbox
from numba.np import arrayobj

from pgaslab.compiler.arithmetic import as_python
from pgaslab.compiler.backend import mistyped

_BYTES = cgutils.int8_t.as_pointer()
_ALIGNMENT = 16


class _Held(types.Type):
    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"{type(self).__name__.lower()} of {spell(record)}")

    @property
    def key(self) -> Any:
        return self.record


class Snapshot(_Held):
    pass


class Copy(_Held):
    mutable = True


@register_model(Snapshot)
class _SnapshotModel(models.PrimitiveModel):
    def __init__(self, manager: Any, held: Snapshot) -> None:
        super().__init__(manager, held, ir.IntType(8 * held.record.size))


@register_model(Copy)
class _CopyModel(models.StructModel):
    def __init__(self, manager: Any, held: Copy) -> None:
        members = [("meminfo", types.MemInfoPointer(types.voidptr)), ("data", types.voidptr)]
        super().__init__(manager, held, members)


def spell(element: Any) -> str:
    if isinstance(element, types.Record):
        return "{" + ", ".join(f"{name}: {spell(of)}" for name, of in _fields(element)) + "}"
    if isinstance(element, types.NestedArray):
        return f"{spell(element.dtype)}{list(element.shape)}"
    return str(element)


def _fields(record: Any) -> list[tuple[str, Any]]:
    return [(name, record.typeof(name)) for name in record.dtype.names]


def read_type(element: Any) -> Any:
    """Give the type that a shared element reads as. A small integer reads as a Python int."""
    if isinstance(element, types.Record):
        return Snapshot(element)
    if isinstance(element, types.NestedArray):
        return types.Array(element.dtype, element.ndim, "C", readonly=True, aligned=False)
    return types.int64 if isinstance(element, types.Integer) and element.bitwidth < 64 else element


def is_storable(value: Any, element: Any) -> bool:
    """Tell whether NumPy would give an element, or a field, a value of this type."""
    value = types.unliteral(getattr(value, "record", value))
    if isinstance(element, types.NestedArray):
        if isinstance(value, types.BaseTuple):
            rest = _row_of(element)
            return len(value) == element.shape[0] and all(is_storable(v, rest) for v in value)
        if isinstance(value, types.Array):
            return value.ndim == element.ndim and is_storable(value.dtype, element.dtype)
        return is_storable(value, element.dtype)
    if isinstance(element, types.Record):
        parts = _parts_of(value, len(element))
        return len(parts) == len(element) and all(
            is_storable(part, of) for part, (_, of) in zip(parts, _fields(element), strict=True)
        )
    number = isinstance(value, types.Number | types.Boolean)
    return number and (isinstance(element, types.Complex) or not isinstance(value, types.Complex))


def _row_of(array: Any) -> Any:
    return types.NestedArray(array.dtype, array.shape[1:]) if array.ndim > 1 else array.dtype


def _parts_of(value: Any, count: int) -> list[Any]:
    """Give the types that a value has for a record's fields, which NumPy matches by position."""
    if isinstance(value, types.Record):
        return [of for _, of in _fields(value)]
    if isinstance(value, types.BaseTuple):
        return list(value)
    return [value] * count if isinstance(value, types.Number | types.Boolean) else []


def _size(context: Any, element: Any) -> int:
    if isinstance(element, types.NestedArray):
        return int(element.nitems) * _size(context, element.dtype)
    return int(context.get_abi_sizeof(context.get_data_type(element)))


def _at(builder: Any, pointer: Any, offset: Any) -> Any:
    offset = cgutils.intp_t(offset) if isinstance(offset, int) else offset
    return builder.gep(builder.bitcast(pointer, _BYTES), [offset])


def slot_for(context: Any, builder: Any, element: Any) -> Any:
    """Give room on the stack for one element."""
    whole = isinstance(element, types.NestedArray)
    kept = context.get_data_type(element.dtype if whole else element)
    slot = cgutils.alloca_once(builder, ir.ArrayType(kept, element.nitems) if whole else kept)
    slot.align = _ALIGNMENT
    return slot


def _bytes_of(context: Any, builder: Any, held: Any, value: Any) -> Any:
    """Point to a record of any kind, for as long as the statement lasts."""
    if isinstance(held, Copy):
        return context.make_helper(builder, held, value).data
    if isinstance(held, Snapshot):
        slot = cgutils.alloca_once(builder, value.type)
        slot.align = _ALIGNMENT
        builder.store(value, slot)
        return slot
    return value


def _view(context: Any, builder: Any, of: Any, pointer: Any, nested: Any, meminfo: Any) -> Any:
    array = context.make_array(of)(context, builder)
    size = cgutils.intp_t(_size(context, of.dtype))
    shape, strides = ([cgutils.intp_t(n) for n in each] for each in (nested.shape, nested.strides))
    data = builder.bitcast(pointer, array.data.type)
    arrayobj.populate_array(array, data, shape, strides, size, meminfo)
    return array._getvalue()


def _duplicate(context: Any, builder: Any, pointer: Any, size: int) -> tuple[Any, Any]:
    meminfo = context.nrt.meminfo_alloc(builder, cgutils.intp_t(size))
    data = context.nrt.meminfo_data(builder, meminfo)
    cgutils.raw_memcpy(builder, data, _at(builder, pointer, 0), cgutils.intp_t(size), 1)
    return meminfo, data


def read(context: Any, builder: Any, pointer: Any, element: Any) -> Any:
    """Give the value, of `read_type(element)`, that lies at `pointer` now."""
    result = read_type(element)
    if isinstance(element, types.NestedArray):
        meminfo, data = _duplicate(context, builder, pointer, _size(context, element))
        return _view(context, builder, result, data, element, meminfo)
    held = result if isinstance(result, Snapshot) else element
    pointer = builder.bitcast(pointer, context.get_data_type(held).as_pointer())
    value = context.unpack_value(builder, held, pointer, align=1)
    return context.cast(builder, value, held, result)


def write(context: Any, builder: Any, pointer: Any, element: Any, given: Any, value: Any) -> None:
    """Store a `value` of the type `given`, which `is_storable` has passed."""
    if isinstance(given, types.BaseTuple | types.Array):
        # It may hold a view of the very bytes that it is to replace.
        slot = slot_for(context, builder, element)
        _fill(context, builder, slot, element, given, value)
        size = cgutils.intp_t(_size(context, element))
        cgutils.raw_memcpy(builder, _at(builder, pointer, 0), _at(builder, slot, 0), size, 1)
    else:
        _fill(context, builder, pointer, element, given, value)


def _fill(context: Any, builder: Any, pointer: Any, element: Any, given: Any, value: Any) -> None:
    if getattr(given, "record", given) == element and isinstance(element, types.Record):
        bits = read(context, builder, _bytes_of(context, builder, given, value), element)
        builder.store(bits, builder.bitcast(pointer, bits.type.as_pointer()), align=1)
    elif isinstance(element, types.Record):
        parts = _parts(context, builder, given, value, len(element))
        for (name, of), part in zip(_fields(element), parts, strict=True):
            _fill(context, builder, _at(builder, pointer, element.offset(name)), of, *part)
    elif isinstance(element, types.NestedArray):
        _write_array(context, builder, pointer, element, given, value)
    else:
        pointer = builder.bitcast(pointer, context.get_data_type(element).as_pointer())
        value = context.cast(builder, value, given, element)
        context.pack_value(builder, element, value, pointer, align=1)


def _parts(context: Any, builder: Any, given: Any, value: Any, count: int) -> list[Any]:
    """Give the type and the value that each of `count` fields or rows gets."""
    if isinstance(given, types.BaseTuple):
        return list(zip(given, cgutils.unpack_tuple(builder, value, count), strict=True))
    record = getattr(given, "record", given)
    if not isinstance(record, types.Record):
        return [(given, value)] * count
    start, parts = _bytes_of(context, builder, given, value), []
    for name, of in _fields(record):
        pointer = _at(builder, start, record.offset(name))
        if isinstance(of, types.NestedArray):
            parts.append((read_type(of), _view(context, builder, read_type(of), pointer, of, None)))
        else:
            parts.append((read_type(of), read(context, builder, pointer, of)))
    return parts


def _write_array(
    context: Any, builder: Any, pointer: Any, field: Any, given: Any, value: Any
) -> None:
    if isinstance(given, types.BaseTuple):
        for k, part in enumerate(_parts(context, builder, given, value, len(given))):
            _fill(
                context, builder, _at(builder, pointer, k * field.strides[0]), _row_of(field), *part
            )
        return
    shape = [cgutils.intp_t(extent) for extent in field.shape]
    source = context.make_array(given)(context, builder, value) if _is_array(given) else None
    if source is not None:
        for has, needs in zip(cgutils.unpack_tuple(builder, source.shape), shape, strict=True):
            with cgutils.if_unlikely(builder, builder.icmp_signed("!=", has, needs)):
                message = f"this field takes an array of shape {field.shape}"
                context.call_conv.return_user_exc(builder, ValueError, (message,))
    with cgutils.loop_nest(builder, shape, cgutils.intp_t) as indices:
        place, part = pointer, (given, value)
        for index, stride in zip(indices, field.strides, strict=True):
            place = _at(builder, place, builder.mul(index, cgutils.intp_t(stride)))
        if source is not None:
            item = cgutils.get_item_pointer(context, builder, given, source, indices)
            part = read_type(given.dtype), read(context, builder, item, given.dtype)
        _fill(context, builder, place, field.dtype, *part)


def _is_array(given: Any) -> bool:
    return isinstance(given, types.Array)


def field_of(record: Any, index: Any) -> tuple[Any, int]:
    """Give the type and the offset of the field with this name or number."""
    names = record.dtype.names
    if type(index) is int and -len(names) <= index < len(names):
        index = names[index]
    if index not in names:
        mistyped(f"there is no field {index!r}: the fields are {', '.join(names)}")
    return record.typeof(index), record.offset(index)


def _field_type(held: _Held, field: Any) -> Any:
    if isinstance(held, Copy) and isinstance(field, types.Record):
        return Copy(field)
    if isinstance(held, Copy):
        return read_type(field).copy(readonly=False) if _is_array(field) else field
    return read_type(field)


@templates.infer
class _GetField(templates.AbstractTemplate):
    key = "static_getitem"

    def generic(self, args: Any, keywords: Any) -> Any:
        held, index = args
        if not isinstance(held, _Held):
            return None
        field = field_of(held.record, index)[0]
        result = _field_type(held, field)
        widened = isinstance(field, types.Integer) and result != field
        return typing.signature(as_python(result) if widened else result, *args)


@lower_builtin("static_getitem", _Held, types.Literal)
def _get_field(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    held, (field, offset) = signature.args[0], field_of(signature.args[0].record, args[1])
    pointer = _at(builder, _bytes_of(context, builder, held, args[0]), offset)
    result = _field_type(held, field)
    if isinstance(held, Snapshot) or not isinstance(result, Copy | types.Array):
        value = read(context, builder, pointer, field)
        return context.cast(builder, value, read_type(field), signature.return_type)
    context.nrt.incref(builder, held, args[0])
    meminfo = context.make_helper(builder, held, args[0]).meminfo
    if isinstance(result, Copy):
        return _copy_value(context, builder, result, meminfo, pointer)
    return _view(context, builder, result, pointer, field, meminfo)


@templates.infer
class _SetField(templates.AbstractTemplate):
    key = "static_setitem"

    def generic(self, args: Any, keywords: Any) -> Any:
        held, index, value = args
        if isinstance(held, Snapshot):
            mistyped(
                "a record that was read from a shared array is a snapshot: change a .copy() of it "
                f"and assign that, or set one field with A.ptr(i)[{index!r}] = ..."
            )
        if not (isinstance(held, Copy) or (isinstance(held, types.Record) and _is_array(value))):
            return None
        field = field_of(getattr(held, "record", held), index)[0]
        require_storable(value, field, f"the field {index!r}")
        return typing.signature(types.none, held, types.literal(index), value)


# Numba's own way to give a field an array looks at neither its shape nor any overlap.
@lower_builtin("static_setitem", types.Record, types.StringLiteral, types.Array)
@lower_builtin("static_setitem", types.Record, types.IntegerLiteral, types.Array)
@lower_builtin("static_setitem", Copy, types.Literal, types.Any)
def _set_field(context: Any, builder: Any, signature: Any, args: Any) -> None:
    held, _, given = signature.args
    field, offset = field_of(getattr(held, "record", held), args[1])
    pointer = _at(builder, _bytes_of(context, builder, held, args[0]), offset)
    write(context, builder, pointer, field, given, args[2])


def require_storable(value: Any, element: Any, what: str) -> None:
    if not is_storable(value, element):
        mistyped(f"{what} is a {spell(element)}, and cannot be given a {spell(value)}")


def _copy_value(context: Any, builder: Any, held: Copy, meminfo: Any, data: Any) -> Any:
    made = context.make_helper(builder, held)
    made.meminfo, made.data = meminfo, data
    return made._getvalue()


class _Methods(templates.AttributeTemplate):
    @templates.bound_function("record.copy")
    def resolve_copy(self, held: Any, args: Any, keywords: Any) -> Any:
        return None if args or keywords else typing.signature(Copy(getattr(held, "record", held)))


def _copy(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    result, pointer = signature.return_type, _bytes_of(context, builder, signature.args[0], args[0])
    return _copy_value(
        context, builder, result, *_duplicate(context, builder, pointer, result.record.size)
    )


for _kind in (Snapshot, Copy, types.Record):
    templates.infer_getattr(type("_Methods", (_Methods,), {"key": _kind}))
    lower_builtin("record.copy", _kind)(_copy)


@lower_cast(_Held, types.Record)
@lower_cast(types.BaseTuple, types.Record)
def _to_record(context: Any, builder: Any, given: Any, record: Any, value: Any) -> Any:
    """This is asked for only to store a value in a private array, which copies it at once."""
    require_storable(given, record, "this element")
    slot = slot_for(context, builder, record)
    _fill(context, builder, slot, record, given, value)
    return slot


@box(Snapshot)
@box(Copy)
def _box(held: _Held, value: Any, boxer: Any) -> Any:
    context, builder = boxer.context, boxer.builder
    pointer = _bytes_of(context, builder, held, value)
    boxed = boxer.box(held.record, builder.bitcast(pointer, context.get_value_type(held.record)))
    context.nrt.decref(builder, held, value)
    return boxed


@unbox(Snapshot)
def _unbox(held: Snapshot, value: Any, unboxer: Any) -> Any:
    builder, native = unboxer.builder, unboxer.unbox(held.record, value)
    bits = cgutils.alloca_once(builder, unboxer.context.get_value_type(held))
    with builder.if_then(builder.not_(native.is_error)):
        builder.store(read(unboxer.context, builder, native.value, held.record), bits)
        native.cleanup()
    return NativeValue(builder.load(bits), native.is_error)
