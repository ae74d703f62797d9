"""The machine code for loops that go run by run: see `core/streams.pxi`."""

from __future__ import annotations

import functools
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, types

from pgaslab.compiler import library, primitives
from pgaslab.compiler.backend import LIMITS, WORD, Code, Primitive, word
from pgaslab.compiler.kinds import Shared
from pgaslab.compiler.primitives import as_pointer, index_words, integers, require_integers
from pgaslab.compiler.streams import Access, Plan
from pgaslab.compiler.words import Word


def _private_side(code: Code, array: Any, *indices: Any) -> tuple[Any, Any, Any]:
    """Give a private access's type, its address, and whether the next one lies beside it."""
    kind, value = array
    if not primitives.is_checkable(kind, indices[0][0]) or not kind.mutable:
        return None, None, None
    places = [index_words(code, *index) for index in indices]
    if len(places[0]) != kind.ndim:
        return None, None, None
    first, second = (library.element_pointer(code, kind, value, at, False) for at in places)
    adjacent = code.builder.icmp_unsigned("==", code.builder.gep(first, [WORD(1)]), second)
    return kind.dtype, code.builder.ptrtoint(first, WORD), adjacent


class Streams:
    """The primitives of one planned loop, which lies on `lines`. Streams are shown from 1."""

    def __init__(self, plan: Plan, lines: range) -> None:
        self._plan, self._lines = plan, lines
        sites = (
            (number, access.node.lineno, access.writes)
            for number, stream in enumerate(plan.streams)
            for access in stream.accesses
        )
        self._sites = list(dict.fromkeys(sites))
        self._tables: list[Any] = []
        self.plan = Primitive("plan_run", types.int64, self._emit_plan)
        self.direct = Primitive("all_at_hand", types.boolean, self._emit_direct)
        self.finish = Primitive("finish_run", types.none, self._emit_finish)

    def _counters(self, code: Code) -> list[Any]:
        return [code.register((self, site)) for site in self._sites]

    def _emit_plan(self, code: Code, kinds: Any, values: Any) -> Any:
        builder, streams = code.builder, self._plan.streams
        words = [len(streams), len(self._sites), self._plan.outcomes.ctypes.data]
        for stream in streams:
            words += [stream.flags | (LIMITS["viewed"] if stream.viewed else 0), stream.reach]
        words += [n for k, line, writes in self._sites for n in (k, code.where(line), writes)]
        self._tables.append(np.array(words, np.int64))
        count = code.native("plan", code.desk, self._tables[-1].ctypes.data, values[0])
        for number in range(len(streams)):
            for name in ("addresses", "strides"):
                value = builder.load(code.field(name, number))
                builder.store(value, code.register((self, name, number)))
        for counter in self._counters(code):
            builder.store(WORD(0), counter)
        code.counting.append((self._lines, self._counters(code)))
        return count

    def _emit_direct(self, code: Code, kinds: Any, values: Any) -> Any:
        return cgutils.as_bool_bit(code.builder, code.builder.load(code.field("direct")))

    def _emit_finish(self, code: Code, kinds: Any, values: Any) -> None:
        code.spill(self._counters(code))
        code.native("finish", code.desk)

    def _request(self, code: Code, number: int, start: int, words: list[Any]) -> None:
        for k, value in enumerate(words, number * LIMITS["request_words"] + start):
            code.builder.store(value, code.field("requests", k))

    def follow(self, number: int, name: str) -> Primitive:
        """`follow(A, index, next_index)`"""

        def result(kinds: Any) -> Any:
            parts = kinds[1] if isinstance(kinds[1], types.BaseTuple) else kinds[1:]
            require_integers(parts, f"an index of {name}")
            return types.none

        def emit(code: Code, kinds: Any, values: Any) -> None:
            self._request(code, number, 0, values[:1])
            for k, start in ((1, 4), (2, 4 + LIMITS["axes"])):
                self._request(code, number, start, index_words(code, kinds[k], values[k]))

        return Primitive(f"follow_{number + 1}", result, emit)

    def aim(self, number: int, call: Word) -> Primitive:
        """`aim(x, pe)`: find another PE's copy of a symmetric array."""

        def result(kinds: Any) -> Any:
            library.first_element(kinds[:1])
            require_integers(kinds[1:], "pe")
            return types.none

        def emit(code: Code, kinds: Any, values: Any) -> None:
            builder = code.builder
            array = code.context.make_array(kinds[0])(code.context, builder, values[0])
            nbytes = (
                builder.mul(array.nitems, array.itemsize) if kinds[0].layout == "C" else WORD(-1)
            )
            if not call.indices:
                single = builder.icmp_signed("==", array.nitems, WORD(1))
                nbytes = builder.select(single, nbytes, WORD(-1))
            data, pe = builder.ptrtoint(array.data, WORD), code.integer(kinds[1], values[1])
            self._request(code, number, 0, [data, pe, nbytes, array.itemsize])

        return Primitive(f"aim_{number + 1}", result, emit)

    def _count(self, code: Code, number: int, access: Access, count: Any = 1) -> None:
        counter = code.register((self, (number, access.node.lineno, access.writes)))
        code.builder.store(code.builder.add(code.builder.load(counter), word(count)), counter)

    def _address(self, code: Code, number: int) -> Any:
        return code.builder.load(code.register((self, "addresses", number)))

    def element(self, number: int, access: Access, array: Shared, moves: bool) -> Primitive:
        """`load(k)` or `store(value, k)`: the stream's element in iteration `k` of the run."""
        element = numba.from_dtype(array.dtype)

        def result(kinds: Any) -> Any:
            if access.writes:
                primitives.require_storable(kinds[0], element, access.array)
            return types.none if access.writes else primitives.read_type(element)

        def emit(code: Code, kinds: Any, values: Any) -> Any:
            builder = code.builder
            pointer = as_pointer(code, self._address(code, number), element)
            if moves:
                # LLVM makes a version of the loop for strides of 1, and vectorises that.
                stride = builder.load(code.register((self, "strides", number)))
                steps = builder.mul(values[-1], stride, flags=["nsw"])
                pointer = builder.gep(pointer, [steps], inbounds=True)
            self._count(code, number, access)
            if access.writes:
                return primitives.store(code, pointer, element, kinds[0], values[0])
            return primitives.read(code, pointer, element)

        name = f"{'store' if access.writes else 'load'}_{number + 1}"
        return Primitive(name, result, emit, primitives.gives_numpy(element))

    def element_or(self, number: int, direct: Primitive, plain: Primitive) -> Primitive:
        """Do `direct` if the stream has an address. The arguments are `plain`'s, and then `k`."""

        def emit(code: Code, kinds: Any, values: Any) -> Any:
            builder, result = code.builder, plain.result(kinds[:-1])
            slot = cgutils.alloca_once(builder, code.context.get_value_type(result))
            at_hand = cgutils.as_bool_bit(builder, self._address(code, number))
            with builder.if_else(at_hand) as branches:
                for branch, primitive, end in zip(
                    branches, (direct, plain), (None, -1), strict=True
                ):
                    with branch:
                        value = primitive.emit(code, kinds[:end], values[:end])
                        if value is not None:
                            builder.store(value, slot)
            return builder.load(slot)

        name = f"{direct.name}_or_{plain.name}"
        return Primitive(name, lambda kinds: plain.result(kinds[:-1]), emit, plain.numpy)

    def copy(self, sides: list[tuple[int, Access, Shared] | None]) -> Primitive:
        """`copied(n, ...)`: do a run of `target = source` as one copy, if that is the same.

        Each side is a stream, or else None for the arguments `x, index, next_index`.
        """

        def emit(code: Code, kinds: Any, values: Any) -> Any:
            builder, given, found = code.builder, list(zip(kinds, values, strict=True))[1:], []
            for side in sides:
                if side is None:
                    found.append(_private_side(code, *given[:3]))
                    del given[:3]
                else:
                    stride = builder.load(code.register((self, "strides", side[0])))
                    adjacent = builder.icmp_signed("==", stride, WORD(1))
                    found.append(
                        (numba.from_dtype(side[2].dtype), self._address(code, side[0]), adjacent)
                    )
            (element, target, dense), (other, source, also_dense) = found
            if element is None or element != other:
                return cgutils.false_bit
            width = code.context.get_abi_sizeof(code.context.get_data_type(element))
            nbytes = builder.mul(values[0], WORD(width))
            gaps = builder.sub(target, source), builder.sub(source, target)
            tests = [dense, also_dense, *(builder.icmp_unsigned(">=", gap, nbytes) for gap in gaps)]
            same = functools.reduce(builder.and_, tests)
            with builder.if_then(same):
                code.native("copy", target, source, nbytes, raises=False)
                for number, access, _ in filter(None, sides):
                    self._count(code, number, access, values[0])
            return same

        return Primitive("copied", types.boolean, emit)

    def word(self, number: int, access: Access, call: Word) -> Primitive:
        """`shmem.p` or `shmem.g` as a plain store or load. It takes the same arguments."""
        count = len(call.indices)

        def emit(code: Code, kinds: Any, values: Any) -> Any:
            builder, element = code.builder, kinds[0].dtype
            twin = code.context.make_array(kinds[0])(code.context, builder, values[0])
            twin.data = as_pointer(code, self._address(code, number), element)
            indices = integers(code, kinds[1 : 1 + count], values[1 : 1 + count])
            check = access.indices is None
            pointer = library.element_pointer(code, kinds[0], twin._getvalue(), indices, check)
            self._count(code, number, access)
            if access.writes:
                return primitives.store(code, pointer, element, kinds[-2], values[-2])
            value = primitives.load(code, pointer, element)
            return code.context.cast(builder, value, element, library.as_python_gives(element))

        name = f"{'store' if access.writes else 'load'}_{number + 1}"
        return Primitive(name, lambda kinds: library.word_type(call, kinds), emit)
