"""The machine code for indirect accesses that go through the core's queues, and for inspectors.

A fetched element is used only if its index is the one that the loop then computes. So an inspector
that guesses wrong costs time, and never changes a result.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from pgaslab import core
from pgaslab.compiler import library, primitives
from pgaslab.compiler.backend import INT64, LIMITS, Lowerer, Primitive, Value
from pgaslab.compiler.calls import ElementCall, SharedAtomic
from pgaslab.compiler.kinds import Shared
from pgaslab.compiler.links import MY_PE, place
from pgaslab.compiler.scope import Scope
from pgaslab.compiler.structured import read_type
from pgaslab.records import Op

_INT32 = ir.IntType(32)
#: How many iterations an inspector goes through at first: in a loop that may end at any time, and
#: in shared memory, where its work may not pay. Each later inspection goes further.
_CAUTIOUS_REACH, _TRIAL_REACH, _GROWTH = 128, 4096, 8
#: In shared memory, it stops if it finds an element in fewer than one of so many iterations.
_SPARSE = 8


def _stop_if(code: Lowerer, condition: Any) -> None:
    """End an inspection, as any error in it does."""
    code.raise_if(condition, IndexError, "the inspector has stopped")


STOP = Primitive("stop", types.none, lambda code: _stop_if(code, cgutils.true_bit))


def _emit_inspected(code: Lowerer, count: Value) -> None:
    code.builder.store(count.llvm, code.field("inspected"))


INSPECTED = Primitive("inspected", types.none, _emit_inspected)


class Queue:
    """Queue `number`, for the `op` on `line`. `array` is None for a symmetric array.

    If a private array may have `viewed` it, the thread's own elements stay in their places.
    """

    def __init__(
        self, scope: Scope, number: int, op: Op, line: int, array: Shared | None, viewed: bool
    ) -> None:
        self.number, self.array, self._viewed = number, array, viewed
        self._element = array and numba.from_dtype(array.dtype)
        # The core's `QueueInfo`.
        info = np.array([number, op, place(scope.source.file, line), viewed, 0, 0, 0], np.int64)
        self._link, self.outcome = scope.links.add(info.ctypes.data, info), info[4:]
        self.open = self._primitive("open_queue", types.none, self._emit_open)
        #: `begin(A)`: has an inspector go on from where the loop has come to.
        self.begin = self._primitive("begin_queue", types.none, self._emit_begin)

    def _primitive(self, name: str, result: Any, emit: Any, numpy: bool = False) -> Primitive:
        return Primitive(f"{name}_{self.number + 1}", result, emit, numpy)

    def field(self, code: Lowerer, name: str = "count") -> Any:
        """Point to a field of the core's `Queue`, which starts with `count`."""
        return code.field("queues", self.number * LIMITS["queue_words"] + LIMITS[name])

    def _entry(self, code: Lowerer, name: str, at: Any, of: Any = INT64) -> Any:
        start = code.builder.bitcast(self.field(code, name), of.as_pointer())
        return code.builder.gep(start, [at], inbounds=True)

    def _value(self, code: Lowerer, at: Any, element: Any) -> Any:
        return self._entry(code, "values", at, code.context.get_data_type(element))

    def _kept(self, code: Lowerer, what: str | int) -> Any:
        return code.builder.load(code.register((self, what)))

    def _keep(self, code: Lowerer, what: str | int, value: Any) -> None:
        code.builder.store(value, code.register((self, what)))

    def _emit_open(self, code: Lowerer, array: Value) -> None:
        head = code.thread_context, code.link(self._link)
        if self.array:
            self._keep(code, "part", code.native("open_queue", *head, array, raises=False))
            self._emit_begin(code, array)
        elif isinstance(array.type, types.Array):
            x = code.array(array)
            size = x.nitems if _takes_batches(array.type) else 0
            code.native("open_symmetric_queue", *head, x.data, size, x.itemsize, raises=False)

    def _emit_begin(self, code: Lowerer, shared: Value) -> None:
        assert self.array
        for axis, extent in enumerate(primitives.extents(code, shared, self.array.ndim)):
            self._keep(code, axis, extent)
        self.resume(code)

    def resume(self, code: Lowerer) -> None:
        self._keep(code, "at", code.builder.load(self.field(code, "used")))

    def _flat(self, code: Lowerer, indices: Sequence[Value]) -> Any:
        """Count an element row by row. Give -1 if an index is out of range."""
        builder, flat, valid = code.builder, INT64(0), cgutils.true_bit
        for axis, index in enumerate(map(code.convert, indices)):
            extent, from_end = self._kept(code, axis), builder.icmp_signed("<", index, INT64(0))
            index = builder.select(from_end, builder.add(index, extent), index)
            valid = builder.and_(valid, builder.icmp_unsigned("<", index, extent))
            flat = builder.add(builder.mul(flat, extent), index)
        return builder.select(valid, flat, INT64(-1))

    def _next(self, code: Lowerer) -> tuple[Any, Any]:
        """Give the number of the next entry, and whether that has been fetched."""
        at, fetched = self._kept(code, "at"), code.builder.load(self.field(code, "fetched"))
        return at, code.builder.icmp_signed("<", at, fetched)

    def _differs(self, code: Lowerer, at: Any, flat: Any) -> Any:
        listed = code.builder.load(self._entry(code, "index", at))
        return code.builder.icmp_signed("!=", listed, flat)

    def _advance(self, code: Lowerer, at: Any) -> Any:
        self._keep(code, "at", following := code.builder.add(at, INT64(1)))
        return following

    def want(self, name: str) -> Primitive:
        """`want(*indices)`: an inspector lists an element, unless it finds it fetched already."""

        def emit(code: Lowerer, *indices: Value) -> None:
            builder, flat = code.builder, self._flat(code, indices)
            at, fetched = self._next(code)
            full = builder.icmp_signed(">=", at, builder.load(self.field(code, "room")))
            _stop_if(code, builder.or_(full, builder.icmp_signed("<", flat, INT64(0))))
            following, is_new = self._advance(code, at), cgutils.alloca_once(builder, fetched.type)
            builder.store(builder.not_(fetched), is_new)
            with builder.if_then(fetched), builder.if_then(self._differs(code, at, flat)):
                builder.store(at, self.field(code, "fetched"))
                builder.store(cgutils.true_bit, is_new)
            with builder.if_then(builder.load(is_new)):
                builder.store(flat, self._entry(code, "index", at))
                builder.store(following, self.field(code, "count"))

        result = primitives.on_integers(f"an index of {name}", types.none)
        return self._primitive("want", result, emit)

    def peek(self, plain: Primitive) -> Primitive:
        """`peek(*indices)`: an inspector reads what an earlier stage has fetched."""

        def emit(code: Lowerer, *indices: Value) -> Any:
            at, fetched = self._next(code)
            _stop_if(code, code.builder.not_(fetched))
            _stop_if(code, self._differs(code, at, self._flat(code, indices)))
            self._advance(code, at)
            return self._load(code, self._value(code, at, self._element))

        return self._primitive("peek", plain.result, emit, plain.numpy)

    def _load(self, code: Lowerer, pointer: Any) -> Any:
        return primitives.load(code, pointer, self._element, read_type(self._element))

    def take(self, plain: Primitive) -> Primitive:
        """`take(A, *indices)`: read the next entry if it is that element, or else do `plain`."""

        def emit(code: Lowerer, shared: Value, *indices: Value) -> Any:
            builder, flat, (at, fetched) = code.builder, self._flat(code, indices), self._next(code)
            value = self._value(code, at, self._element)
            source = cgutils.alloca_once_value(builder, value.type(None))
            with cgutils.if_likely(builder, fetched):
                builder.store(self._advance(code, at), self.field(code, "used"))
                owner = self._entry(code, "pes", at, _INT32)
                with builder.if_else(self._differs(code, at, flat), likely=False) as (wrong, right):
                    with wrong:
                        builder.store(_INT32(-1), owner)
                    with right:
                        builder.store(self._in_place_or(code, at, owner, value), source)
            with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(source))):
                slot, where = primitives.slot_for(code, self._element), code.where()
                code.native(
                    "element", code.thread_context, where, 0, shared, code.words(indices), slot
                )
                builder.store(slot, source)
            return self._load(code, builder.load(source))

        return self._primitive("take", plain.result, emit, plain.numpy)

    def _in_place_or(self, code: Lowerer, at: Any, owner: Any, value: Any) -> Any:
        if not self._viewed:
            return value
        builder = code.builder
        part = primitives.as_pointer(code, self._kept(code, "part"), self._element)
        own = builder.gep(part, [builder.load(self._entry(code, "places", at))])
        is_own = builder.icmp_signed(
            "==", builder.sext(builder.load(owner), INT64), code.link(MY_PE)
        )
        return builder.select(is_own, own, value)

    def _append_or(
        self, code: Lowerer, flat: Any, value: Value, element: Any, otherwise: Callable[[], Any]
    ) -> None:
        """List an update, and send the queue if it is then full. A `flat` of -1 is not listed."""
        builder = code.builder
        at, room = (builder.load(self.field(code, name)) for name in ("count", "room"))
        fits = builder.icmp_signed("<", at, room)
        fits = builder.and_(fits, builder.icmp_signed(">=", flat, INT64(0)))
        with builder.if_else(fits) as (listed, not_listed):
            with listed:
                builder.store(flat, self._entry(code, "index", at))
                primitives.store(code, self._value(code, at, element), element, value)
                builder.store(count := builder.add(at, INT64(1)), self.field(code, "count"))
                with cgutils.if_unlikely(builder, builder.icmp_signed("==", count, room)):
                    code.native("send_queue", code.thread_context, self.field(code))
            with not_listed:
                otherwise()

    def _flat_if_movable(self, code: Lowerer, shared: Value, indices: Sequence[Value]) -> Any:
        builder = code.builder
        flat = cgutils.alloca_once_value(builder, self._flat(code, indices))
        if self._viewed:
            with builder.if_then(
                cgutils.as_bool_bit(builder, builder.load(self.field(code, "room")))
            ):
                owner = code.native("owner", shared, code.words(indices))
                with builder.if_then(builder.icmp_signed("==", owner, code.link(MY_PE))):
                    builder.store(INT64(-1), flat)
        return builder.load(flat)

    def put(self, plain: Primitive) -> Primitive:
        """`batch(value, A, *indices)`."""

        def emit(code: Lowerer, value: Value, shared: Value, *indices: Value) -> None:
            flat = self._flat_if_movable(code, shared, indices)
            otherwise = functools.partial(plain.emit, code, value, shared, *indices)
            self._append_or(code, flat, value, self._element, otherwise)

        return self._primitive("batch", plain.result, emit)

    def shared_atomic(self, plain: Primitive, call: SharedAtomic) -> Primitive:
        """`batch(A, *indices, *operands)`."""
        count = len(call.indices)

        def emit(code: Lowerer, shared: Value, *numbers: Value) -> None:
            operand = code.convert(numbers[count]) if call.operands else INT64(1)
            value = Value(types.int64, code.builder.neg(operand) if call.negated else operand)
            flat = self._flat_if_movable(code, shared, numbers[:count])
            otherwise = functools.partial(plain.emit, code, shared, *numbers)
            self._append_or(code, flat, value, self._element, otherwise)

        def result(*arg_types: Any) -> Any:
            plain.result_for(arg_types)
            return types.none

        return self._primitive("batch", result, emit)

    def symmetric_atomic(self, plain: Primitive, call: ElementCall) -> Primitive:
        """`batch(x, *indices, *operands, pe)`. The PE's own copy is private memory too."""
        count = len(call.indices)

        def emit(code: Lowerer, *args: Value) -> None:
            otherwise = functools.partial(plain.emit, code, *args)
            if not _takes_batches(args[0].type):
                otherwise()
                return
            builder, x, pe = code.builder, code.array(args[0]), code.convert(args[-1])
            indices = [code.convert(index) for index in args[1 : 1 + count]]
            pointer = library.element_pointer(code, args[0], indices, check=True)
            within = builder.sub(builder.ptrtoint(pointer, INT64), builder.ptrtoint(x.data, INT64))
            within = builder.udiv(within, INT64(args[0].type.dtype.bitwidth // 8))
            tests = [
                builder.icmp_unsigned("<", pe, INT64(core.n_pes())),
                builder.icmp_signed("!=", pe, code.link(MY_PE)),
                *([] if count else [builder.icmp_signed("==", x.nitems, INT64(1))]),
            ]
            flat = builder.add(builder.mul(pe, x.nitems), within)
            flat = builder.select(functools.reduce(builder.and_, tests), flat, INT64(-1))
            value = args[-2] if call.operands else Value(types.int64, INT64(1))
            self._append_or(code, flat, value, args[0].type.dtype, otherwise)

        return self._primitive("batch", plain.result, emit)


def _takes_batches(array: Any) -> bool:
    words = isinstance(array.dtype, types.Integer) and array.dtype.bitwidth >= 32
    return words and array.layout == "C"


def _networked(code: Lowerer) -> Any:
    return cgutils.as_bool_bit(code.builder, code.builder.load(code.field("networked")))


def _emit_pays(code: Lowerer, count: Value) -> Any:
    long = code.builder.icmp_signed(">=", count.llvm, INT64(LIMITS["short_queue"]))
    return code.builder.or_(long, _networked(code))


#: `pays(count)`: is an innermost loop of so many iterations worth a queue?
PAYS = Primitive("pays", types.boolean, _emit_pays)


def closing(queues: list[Queue]) -> Primitive:
    """A closed queue has no room and nothing fetched, so a loop need not open it."""

    def emit(code: Lowerer) -> None:
        for queue in queues:
            room = code.builder.load(queue.field(code, "room"))
            with code.builder.if_then(cgutils.as_bool_bit(code.builder, room)):
                code.native("close_queue", code.thread_context, queue.field(code))

    return Primitive("close_queues", types.none, emit)


class Lookahead:
    """Has a loop go stretch by stretch, each of which its inspector has been through.

    `stages` are the queues that each stage fills. The inspector of a loop `around` this one may
    have filled them already. In shared memory an inspector that is `costly` is not worth running,
    nor one for a `short` range. A `cautious` one may run past the loop's end, so it starts small.
    """

    def __init__(
        self,
        stages: list[list[Queue]],
        around: Lookahead | None,
        *,
        costly: bool,
        short: bool,
        cautious: bool,
    ) -> None:
        self._stages, self._around = stages, around
        self._costly, self._short, self._cautious = costly, short, cautious
        self.queues = [queue for stage in stages for queue in stage]
        self.begin = Primitive("begin_lookahead", types.none, self._emit_begin)
        #: `must_inspect(left)`, with the iterations that are left of the range or of a run.
        self.must_inspect = Primitive("must_inspect", types.boolean, self._emit_must_inspect)
        self.reach = Primitive("reach", types.int64, lambda code: self._get(code, "ahead"))
        #: `stretch(left)`: how many iterations the loop may now go through.
        self.stretch = Primitive("stretch", types.int64, self._emit_stretch)

    def _get(self, code: Lowerer, name: str) -> Any:
        return code.builder.load(code.register((self, name)))

    def _set(self, code: Lowerer, name: str, value: Any) -> None:
        code.builder.store(value, code.register((self, name)))

    def _emit_begin(self, code: Lowerer) -> None:
        far = INT64(_CAUTIOUS_REACH if self._cautious else LIMITS["longest_chunk"])
        near = INT64(0 if self._costly else _TRIAL_REACH)
        self._set(code, "reach", code.builder.select(_networked(code), far, near))
        self._set(code, "ahead", INT64(0))

    def _emit_must_inspect(self, code: Lowerer, left: Value) -> Any:
        builder, reach = code.builder, self._get(code, "reach")
        served = self._around._get(code, "served") if self._around else INT64(0)
        due = builder.icmp_signed("==", self._get(code, "ahead"), INT64(0))
        with builder.if_then(due):
            self._set(code, "served", served)
        due = builder.and_(due, builder.icmp_signed("==", served, INT64(0)))
        due = builder.and_(due, builder.icmp_signed(">", reach, INT64(0)))
        if self._short:
            due = builder.and_(due, _emit_pays(code, left))
        with builder.if_then(due):
            self._set(code, "ahead", reach)
            builder.store(INT64(0), code.field("inspected"))
            for queue in self.queues:
                code.native("rewind_queue", queue.field(code), raises=False)
                queue.resume(code)
        return due

    def fetch(self, stage: int) -> Primitive:
        def emit(code: Lowerer) -> None:
            builder = code.builder
            for queue in self._stages[stage]:
                code.native("fill_queue", code.thread_context, queue.field(code))
            inspected = builder.load(code.field("inspected"))
            builder.store(INT64(0), code.field("inspected"))
            self._set(code, "ahead", inspected)
            if stage == len(self._stages) - 1:
                self._after_inspection(code, inspected)

        return Primitive("fetch", types.none, emit)

    def _after_inspection(self, code: Lowerer, inspected: Any) -> None:
        builder = code.builder
        # An iteration that fills a queue by itself is left to the inspectors of its inner loops.
        whole = builder.icmp_signed(">", inspected, INT64(0))
        self._set(code, "served", builder.zext(whole, INT64))
        self._set(code, "ahead", builder.select(whole, inspected, INT64(1)))
        counts = (builder.load(queue.field(code, "fetched")) for queue in self.queues)
        found = builder.mul(functools.reduce(builder.add, counts), INT64(_SPARSE))
        pays = builder.or_(_networked(code), builder.icmp_signed(">=", found, inspected))
        reach, most = builder.mul(self._get(code, "reach"), INT64(_GROWTH)), LIMITS["longest_chunk"]
        reach = builder.select(builder.icmp_signed("<", reach, INT64(most)), reach, INT64(most))
        self._set(code, "reach", builder.select(pays, reach, INT64(0)))

    def _emit_stretch(self, code: Lowerer, left: Value) -> Any:
        builder, ahead = code.builder, self._get(code, "ahead")
        # With nothing inspected, 0 - 1 is the largest unsigned number.
        fewer = builder.icmp_unsigned("<", builder.sub(ahead, INT64(1)), left.llvm)
        length = builder.select(fewer, ahead, left.llvm)
        some = builder.icmp_signed(">", ahead, INT64(0))
        self._set(code, "ahead", builder.select(some, builder.sub(ahead, length), ahead))
        return length
