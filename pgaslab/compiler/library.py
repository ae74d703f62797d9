"""The machine code for calls of `shmem` and `upc`.

Transfers and atomics go straight to the core. Any other routine, and any call that the core
declines, is made as the interpreter would make it, so its checks and errors are the same.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from pgaslab.compiler.backend import WORD, Code, Primitive
from pgaslab.compiler.primitives import (
    gives_numpy,
    integers,
    load,
    mistyped,
    read_type,
    require_integers,
    require_storable,
    slot_for,
    store,
)
from pgaslab.compiler.words import SharedAtomic, Word
from pgaslab.records import Op

_FETCHING = {Op.GET, Op.ATOMIC_FETCH, Op.ATOMIC_SWAP, Op.ATOMIC_COMPARE_SWAP}
_FETCHING |= {op for op in Op if Op.ATOMIC_FETCH_ADD <= op <= Op.ATOMIC_FETCH_XOR}


def as_python_gives(element: Any) -> Any:
    """Give the type for an element that the interpreter turns into a Python number."""
    if isinstance(element, types.Integer):
        return element if element == types.uint64 else types.int64
    return types.float64 if isinstance(element, types.Float) else element


def first_element(kinds: Any) -> Any:
    arrays = [kind for kind in kinds if isinstance(kind, types.Array)]
    if not arrays:
        mistyped("this call takes an array of one element, such as x[3:4], and not x[3]")
    return as_python_gives(arrays[0].dtype)


def ordinary(
    name: str, function: Callable[..., Any], handles: list[bool], result: Any, numpy: bool = False
) -> Primitive:
    """Call a Python function, holding the GIL. The arguments that are `handles` are addresses."""

    def emit(code: Code, kinds: Any, values: Any) -> Any:
        builder, context = code.builder, code.context
        kind = result if isinstance(result, types.Type) else result(kinds)
        python, environment = context.get_python_api(builder), context.get_env_manager(builder)
        gil = python.gil_ensure()
        code.native("publish", code.desk, raises=False)
        args, made = [], []
        for is_handle, argument, value in zip(handles, kinds, values, strict=True):
            if is_handle:
                args.append(builder.inttoptr(value, python.pyobj))
            else:
                code.incref(argument, value)
                made.append(python.from_native_value(argument, value, environment))
                args.append(made[-1])
        callee = builder.inttoptr(WORD(id(function)), python.pyobj)
        answer = python.call_function_objargs(callee, args)
        for boxed in made:
            python.decref(boxed)

        def leave_if(failed: Any) -> None:
            with cgutils.if_unlikely(builder, failed):
                python.gil_release(gil)
                code.call_conv.return_exc(builder)

        leave_if(cgutils.is_null(builder, answer))
        native = None if kind == types.none else python.to_native_value(kind, answer)
        python.decref(answer)
        if native is not None:
            leave_if(native.is_error)
        python.gil_release(gil)
        return None if native is None else native.value

    return Primitive(name, result, emit, numpy)


def _checked(code: Code, index: Any, extent: Any, limit: int) -> Any:
    """Give an index from the start, at the cost of one comparison if it is that already."""
    builder = code.builder
    slot = cgutils.alloca_once_value(builder, index)
    with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", index, extent)):
        wrapped = builder.add(index, extent)
        outside = builder.icmp_signed(">=", index, WORD(limit))
        outside = builder.or_(outside, builder.icmp_signed("<", wrapped, WORD(0)))
        code.raise_if(outside, IndexError, "an index of a symmetric array is out of bounds")
        builder.store(wrapped, slot)
    return builder.load(slot)


def element_pointer(code: Code, kind: Any, value: Any, indices: list[Any], check: bool) -> Any:
    """Point to `x[..., k:k + 1]`, or to the start of `x` if there are no indices."""
    builder = code.builder
    array = code.context.make_array(kind)(code.context, builder, value)
    if not indices:
        return array.data
    if check:
        extents = cgutils.unpack_tuple(builder, array.shape)
        # The slice -1:0 is empty, so on the last axis -1 is out of range.
        limits = [0] * (len(indices) - 1) + [-1]
        indices = [_checked(code, *axis) for axis in zip(indices, extents, limits, strict=True)]
    return cgutils.get_item_pointer(code.context, builder, kind, array, indices)


def word_type(call: Word, kinds: Any) -> Any:
    """Check the types of `(array, *indices, *operands, pe)`, and give the call's."""
    first_element(kinds[:1])
    array, count = kinds[0], len(call.indices)
    if not isinstance(array.dtype, types.Number | types.Boolean):
        mistyped(f"compiled code cannot {call.name}() an element of {array.dtype}")
    if count not in (0, array.ndim):
        mistyped(f"{call.name}() takes one element: index each of the array's {array.ndim} axes")
    if not array.mutable and call.op not in (Op.GET, Op.ATOMIC_FETCH):
        mistyped(f"the target of {call.name}() is read-only")
    require_integers(kinds[1 : 1 + count], "an index")
    require_integers(kinds[-1:], "pe")
    for operand in kinds[1 + count : -1]:
        require_storable(operand, array.dtype, "the target")
        if isinstance(array.dtype, types.Integer) and not isinstance(operand, types.Boolean):
            require_integers([operand], f"a value for {array.dtype}")
    return as_python_gives(array.dtype) if call.op in _FETCHING else types.none


def _has_atomic(op: Op, element: Any) -> bool:
    moves = op in (Op.ATOMIC_FETCH, Op.ATOMIC_SET, Op.ATOMIC_SWAP)
    allowed = types.Integer | types.Float if moves else types.Integer
    return isinstance(element, allowed) and element.bitwidth >= 32


def _or_else(
    code: Code, done: Any, value: Any, fallback: Primitive, kinds: Any, values: Any
) -> Any:
    """Give `value`, unless the core has declined."""
    builder = code.builder
    slot = None if value is None else cgutils.alloca_once_value(builder, value)
    with cgutils.if_unlikely(builder, builder.icmp_signed("==", done, WORD(0))):
        answer = fallback.emit(code, kinds, values)
        if slot is not None:
            builder.store(answer, slot)
    return None if slot is None else builder.load(slot)


def on_word(call: Word, function: Callable[..., Any]) -> Primitive:
    """`p`, `g` or an atomic. `function` makes the same call from the same arguments."""
    count = len(call.indices)

    def emit(code: Code, kinds: Any, values: Any) -> Any:
        builder, context, element = code.builder, code.context, kinds[0].dtype
        result = word_type(call, kinds)
        fallback = ordinary(call.name, function, [False] * len(kinds), result)
        if call.op not in (Op.PUT, Op.GET) and not _has_atomic(call.op, element):
            return fallback.emit(code, kinds, values)
        indices = integers(code, kinds[1 : 1 + count], values[1 : 1 + count])
        pointer = element_pointer(code, kinds[0], values[0], indices, check=True)
        pe, width = (
            code.integer(kinds[-1], values[-1]),
            context.get_abi_sizeof(pointer.type.pointee),
        )
        if not count:
            size = context.make_array(kinds[0])(context, builder, values[0]).nitems
            pe = builder.select(builder.icmp_signed("==", size, WORD(1)), pe, WORD(-1))
        operands = list(zip(kinds, values, strict=True))[1 + count : -1]
        head = (code.desk, code.where(), call.op.value, pointer, width)
        if call.op in (Op.PUT, Op.GET):
            slot = slot_for(code, element)
            for operand in operands:
                store(code, slot, element, *operand)
            done = code.native("transfer", *head, slot, width, pe)
            old = load(code, slot, element)
        else:
            narrow, slot = ir.IntType(8 * width), code.words([0])
            bits = [context.cast(builder, value, kind, element) for kind, value in operands]
            bits = [builder.zext(builder.bitcast(value, narrow), WORD) for value in bits]
            # An increment has no operand, and only a compare-and-swap has a condition.
            bits = [0, 1, *bits]
            done = code.native(
                "atomic", *head, bits[-1], bits[-2], pe, 0 if result == types.none else slot
            )
            old = builder.bitcast(builder.trunc(builder.load(slot), narrow), pointer.type.pointee)
        old = None if result == types.none else context.cast(builder, old, element, result)
        return _or_else(code, done, old, fallback, kinds, values)

    return Primitive(call.name, lambda kinds: word_type(call, kinds), emit)


def on_shared(name: str, call: SharedAtomic, element: Any) -> Primitive:
    """`atomic_relaxed(A, *indices, *operands)` or `atomic_strict`."""
    count = len(call.indices)

    def result(kinds: Any) -> Any:
        require_integers(kinds[1:], f"an index or an operand of {name}()")
        return read_type(element)

    def emit(code: Code, kinds: Any, values: Any) -> Any:
        builder, numbers = code.builder, integers(code, kinds[1:], values[1:])
        # An increment has no operand, and only a compare-and-swap has a condition.
        *_, other, value = WORD(0), WORD(1), *numbers[count:]
        value = builder.neg(value) if call.negated else value
        head, old = (code.desk, code.where(), call.op.value, values[0]), code.words([0])
        if name == "atomic_strict":
            code.native("order", code.desk, code.where(), Op.QUIET.value)
        code.native("shared_atomic", *head, code.words(numbers[:count]), value, other, old)
        narrow = code.context.cast(builder, builder.load(old), types.uint64, element)
        return code.context.cast(builder, narrow, element, read_type(element))

    return Primitive(name, result, emit, gives_numpy(element))


def transfer(op: Op, function: Callable[..., Any]) -> Primitive:
    """`put(target, source, pe[, size])` and the like."""
    name = op.name.lower()

    def emit(code: Code, kinds: Any, values: Any) -> None:
        builder, context = code.builder, code.context
        fallback = ordinary(name, function, [False] * len(kinds), types.none)
        plain = all(isinstance(kind, types.Array) and kind.layout == "C" for kind in kinds[:2])
        plain = plain and kinds[0].mutable and kinds[0].dtype == kinds[1].dtype
        if not (plain and all(isinstance(kind, types.Integer) for kind in kinds[2:])):
            fallback.emit(code, kinds, values)
            return
        sides = [context.make_array(kinds[k])(context, builder, values[k]) for k in range(2)]
        remote, local = sides if op in (Op.PUT, Op.PUT_NBI) else sides[::-1]
        pe, *size = integers(code, kinds[2:], values[2:])
        # The core declines a count of -1, and the interpreter then deals with the sizes.
        count = size[0] if size else sides[1].nitems
        for side in sides:
            count = builder.select(builder.icmp_unsigned("<=", count, side.nitems), count, WORD(-1))
        room, nbytes = (builder.mul(n, local.itemsize) for n in (remote.nitems, count))
        head = (code.desk, code.where(), op.value)
        done = code.native("transfer", *head, remote.data, room, local.data, nbytes, pe)
        _or_else(code, done, None, fallback, kinds, values)

    return Primitive(name, types.none, emit)
