"""The machine code for calls of `shmem` and `upc`.

Transfers and atomics go straight to the core. Any other routine, and any call that the core
declines, is made as the interpreter would make it, so its checks and errors are the same.
"""

from __future__ import annotations

import functools
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from pgaslab.compiler.backend import INT64, Lowerer, Primitive, Value, mistyped
from pgaslab.compiler.calls import ElementCall, SharedAtomic
from pgaslab.compiler.primitives import (
    gives_numpy,
    load,
    on_integers,
    require_integers,
    require_storable,
    slot_for,
    store,
)
from pgaslab.compiler.structured import read_type
from pgaslab.records import Op, OpFlag


def first_element(*arg_types: Any) -> Any:
    """Give the type of the Python number that `shmem` makes of the first array's element."""
    arrays = [given for given in arg_types if isinstance(given, types.Array)]
    if not arrays:
        mistyped("this call takes an array of one element, such as x[3:4], and not x[3]")
    return types.float64 if isinstance(arrays[0].dtype, types.Float) else read_type(arrays[0].dtype)


def via_interpreter(
    name: str, function: Any, handles: list[bool], result: Any, numpy: bool = False
) -> Primitive:
    """Call a linked function, holding the GIL. The arguments that are `handles` are addresses."""

    def emit(code: Lowerer, *values: Value) -> Any:
        builder, context = code.builder, code.context
        wanted = primitive.result_for(value.type for value in values)
        python, environment = context.get_python_api(builder), context.get_env_manager(builder)
        gil = python.gil_ensure()
        code.native("flush_counters", code.thread_context, raises=False)
        args, made = [], []
        for is_handle, value in zip(handles, values, strict=True):
            if is_handle:
                args.append(builder.inttoptr(value.llvm, python.pyobj))
            else:
                code.incref(*value)
                made.append(python.from_native_value(*value, environment))
                args.append(made[-1])
        callee = builder.inttoptr(code.link(function.link), python.pyobj)
        answer = python.call_function_objargs(callee, args)
        for boxed in made:
            python.decref(boxed)

        def leave_if(failed: Any) -> None:
            with cgutils.if_unlikely(builder, failed):
                python.gil_release(gil)
                code.call_conv.return_exc(builder)

        leave_if(cgutils.is_null(builder, answer))
        native = None if wanted == types.none else python.to_native_value(wanted, answer)
        python.decref(answer)
        if native is not None:
            leave_if(native.is_error)
        python.gil_release(gil)
        return None if native is None else native.value

    primitive = Primitive(name, result, emit, numpy)
    return primitive


def _checked(code: Lowerer, index: Any, extent: Any, limit: int) -> Any:
    """Give an index from the start, at the cost of one comparison if it is that already."""
    builder = code.builder
    slot = cgutils.alloca_once_value(builder, index)
    with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", index, extent)):
        wrapped = builder.add(index, extent)
        outside = builder.icmp_signed(">=", index, INT64(limit))
        outside = builder.or_(outside, builder.icmp_signed("<", wrapped, INT64(0)))
        code.raise_if(outside, IndexError, "an index of a symmetric array is out of bounds")
        builder.store(wrapped, slot)
    return builder.load(slot)


def element_pointer(code: Lowerer, value: Value, indices: list[Any], check: bool) -> Any:
    """Point to `x[..., k:k + 1]`, or to the start of `x` if there are no indices."""
    builder, array = code.builder, code.array(value)
    if not indices:
        return array.data
    if check:
        extents = cgutils.unpack_tuple(builder, array.shape)
        # The slice -1:0 is empty, so on the last axis -1 is out of range.
        limits = [0] * (len(indices) - 1) + [-1]
        indices = [_checked(code, *axis) for axis in zip(indices, extents, limits, strict=True)]
    return cgutils.get_item_pointer(code.context, builder, value.type, array, indices)


def element_call_type(call: ElementCall, array: Any, *rest: Any) -> Any:
    """Check the types of `(array, *indices, *operands, pe)`, and give the call's."""
    result, count = first_element(array), len(call.indices)
    if not isinstance(array.dtype, types.Number | types.Boolean):
        mistyped(f"compiled code cannot {call.name}() an element of {array.dtype}")
    if count not in (0, array.ndim):
        mistyped(f"{call.name}() takes one element: index each of the array's {array.ndim} axes")
    if not array.mutable and call.op.has(OpFlag.WRITES):
        mistyped(f"the target of {call.name}() is read-only")
    require_integers(rest[:count], "an index")
    require_integers(rest[-1:], "pe")
    for operand in rest[count:-1]:
        require_storable(operand, array.dtype, "the target")
        if isinstance(array.dtype, types.Integer) and not isinstance(operand, types.Boolean):
            require_integers([operand], f"a value for {array.dtype}")
    return result if call.op.has(OpFlag.FETCHES) else types.none


def _has_atomic(op: Op, element: Any) -> bool:
    moves = op in (Op.ATOMIC_FETCH, Op.ATOMIC_SET, Op.ATOMIC_SWAP)
    allowed = types.Integer | types.Float if moves else types.Integer
    return isinstance(element, allowed) and element.bitwidth >= 32


def _unless_declined(code: Lowerer, done: Any, value: Any, fallback: Primitive, args: Any) -> Any:
    """Give `value` if the core has `done` the call, or else have the interpreter make it."""
    builder = code.builder
    slot = None if value is None else cgutils.alloca_once_value(builder, value)
    with cgutils.if_unlikely(builder, builder.icmp_signed("==", done, INT64(0))):
        answer = fallback.emit(code, *args)
        if slot is not None:
            builder.store(answer, slot)
    return None if slot is None else builder.load(slot)


def on_element(call: ElementCall, function: Any) -> Primitive:
    """`p`, `g` or an atomic. `function` makes the same call from the same arguments."""
    count = len(call.indices)

    def emit(code: Lowerer, *args: Value) -> Any:
        builder, array, operands = code.builder, args[0], args[1 + count : -1]
        element, result = array.type.dtype, element_call_type(call, *(arg.type for arg in args))
        fallback = via_interpreter(call.name, function, [False] * len(args), result)
        if call.op.has(OpFlag.ATOMIC) and not _has_atomic(call.op, element):
            return fallback.emit(code, *args)
        indices = [code.convert(index) for index in args[1 : 1 + count]]
        pointer = element_pointer(code, array, indices, check=True)
        pe, width = code.convert(args[-1]), code.context.get_abi_sizeof(pointer.type.pointee)
        if not count:
            single = builder.icmp_signed("==", code.array(array).nitems, INT64(1))
            pe = builder.select(single, pe, INT64(-1))
        head = (code.thread_context, code.where(), call.op.value, pointer, width)
        if call.op in (Op.PUT, Op.GET):
            slot = slot_for(code, element)
            for operand in operands:
                store(code, slot, element, operand)
            done = code.native("transfer", *head, slot, width, pe)
            old = load(code, slot, element, element)
        else:
            narrow, slot = ir.IntType(8 * width), code.words([0])
            bits = [builder.bitcast(code.convert(value, element), narrow) for value in operands]
            # An increment has no operand, and only a compare-and-swap has a condition.
            *_, other, value = INT64(0), INT64(1), *(builder.zext(each, INT64) for each in bits)
            fetched = 0 if result == types.none else slot
            done = code.native("atomic", *head, value, other, pe, fetched)
            old = builder.bitcast(builder.trunc(builder.load(slot), narrow), pointer.type.pointee)
        old = None if result == types.none else code.convert(Value(element, old), result)
        return _unless_declined(code, done, old, fallback, args)

    return Primitive(call.name, functools.partial(element_call_type, call), emit)


def on_shared(name: str, call: SharedAtomic, element: Any) -> Primitive:
    """`atomic_relaxed(A, *indices, *operands)` or `atomic_strict`."""
    count = len(call.indices)
    result = on_integers(f"an index or an operand of {name}()", read_type(element))

    def emit(code: Lowerer, shared: Value, *numbers: Value) -> Any:
        # An increment has no operand, and only a compare-and-swap has a condition.
        *_, other, value = INT64(0), INT64(1), *map(code.convert, numbers[count:])
        value = code.builder.neg(value) if call.negated else value
        head, old = (code.thread_context, code.where(), call.op.value, shared), code.words([0])
        if name == "atomic_strict":
            code.native("order", code.thread_context, code.where(), Op.QUIET.value)
        code.native("shared_atomic", *head, code.words(numbers[:count]), value, other, old)
        narrow = code.convert(Value(types.uint64, code.builder.load(old)), element)
        return code.convert(Value(element, narrow), read_type(element))

    return Primitive(name, result, emit, gives_numpy(element))


def transfer(op: Op, function: Any) -> Primitive:
    """`put(target, source, pe[, size])` and the like."""
    name = op.name.lower()

    def emit(code: Lowerer, *args: Value) -> None:
        builder, (target, source, *numbers) = code.builder, (arg.type for arg in args)
        fallback = via_interpreter(name, function, [False] * len(args), types.none)
        plain = all(isinstance(x, types.Array) and x.layout == "C" for x in (target, source))
        plain = plain and target.mutable and target.dtype == source.dtype
        if not (plain and all(isinstance(number, types.Integer) for number in numbers)):
            fallback.emit(code, *args)
            return
        sides = [code.array(side) for side in args[:2]]
        remote, local = sides if op.has(OpFlag.WRITES) else sides[::-1]
        pe, *size = map(code.convert, args[2:])
        # The core declines a count of -1, and the interpreter then deals with the sizes.
        count = size[0] if size else sides[1].nitems
        for side in sides:
            fits = builder.icmp_unsigned("<=", count, side.nitems)
            count = builder.select(fits, count, INT64(-1))
        room, nbytes = (builder.mul(n, local.itemsize) for n in (remote.nitems, count))
        head = (code.thread_context, code.where(), op.value)
        done = code.native("transfer", *head, remote.data, room, local.data, nbytes, pe)
        _unless_declined(code, done, None, fallback, args)

    return Primitive(name, types.none, emit)
