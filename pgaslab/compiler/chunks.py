"""The machine code for a loop that goes chunk by chunk, with addresses that the core works out."""

from __future__ import annotations

import functools
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, types

from pgaslab.compiler import library, links, primitives
from pgaslab.compiler.accesses import ALWAYS, Access, LoopPlan
from pgaslab.compiler.backend import INT64, LIMITS, Lowerer, Primitive, Value
from pgaslab.compiler.calls import ElementCall
from pgaslab.compiler.kinds import Shared
from pgaslab.compiler.primitives import as_pointer, index_parts, require_integers
from pgaslab.compiler.scope import Scope
from pgaslab.compiler.structured import read_type


def _private_side(code: Lowerer, array: Value, *indices: Value) -> tuple[Any, Any, Any]:
    """Give a private access's type, its address, and whether the next one lies beside it."""
    if not primitives.is_checkable(array.type, indices[0].type) or not array.type.mutable:
        return None, None, None
    places = [index_parts(code, index) for index in indices]
    if len(places[0]) != array.type.ndim:
        return None, None, None
    first, second = (library.element_pointer(code, array, at, check=False) for at in places)
    adjacent = code.builder.icmp_unsigned("==", code.builder.gep(first, [INT64(1)]), second)
    return array.type.dtype, code.builder.ptrtoint(first, INT64), adjacent


def _site_of(number: int, access: Access) -> tuple[int, int, bool]:
    return number, access.node.lineno, access.writes


def _in_each_iteration(accesses: list[Access]) -> int:
    """Give a site's `each` for the core: its accesses in every iteration, or its kind of log."""
    if all(access.certainty == ALWAYS and access.indices is not None for access in accesses):
        return len(accesses)
    return LIMITS["logged" if accesses[0].pe else "flagged"]


class ChunkedLoop:
    """The primitives of a planned loop that lies on `lines`. `explain` numbers groups from 1."""

    def __init__(self, scope: Scope, plan: LoopPlan, lines: range) -> None:
        self._plan, self._lines = plan, lines
        #: The accesses of each site: a group's number, a line, and whether they write.
        self._sites: dict[tuple[int, int, bool], list[Access]] = {}
        for number, group in enumerate(plan.groups):
            for access in group.accesses:
                self._sites.setdefault(_site_of(number, access), []).append(access)
        self._link = self._describe(scope) if plan.groups else 0
        self.plan = Primitive("plan_run", types.int64, self._emit_plan)
        self.direct = Primitive("all_direct", types.boolean, self._emit_direct)
        self.finish = Primitive("finish_run", types.none, self._emit_finish)

    def _counters(self, code: Lowerer) -> list[Any]:
        return [code.register((self, site)) for site in self._sites]

    def _describe(self, scope: Scope) -> int:
        """Link the core's `LoopInfo`, and the arrays that it points to."""
        infos = np.array([(group.flags, group.reach) for group in self._plan.groups], np.int64)
        sites = np.array(
            [
                (k, links.place(scope.source.file, line), put, _in_each_iteration(accesses))
                for (k, line, put), accesses in self._sites.items()
            ],
            np.int64,
        )
        tables = infos, sites, self._plan.outcomes
        loop = np.array([len(infos), len(sites), *(t.ctypes.data for t in tables)], np.int64)
        return scope.links.add(loop.ctypes.data, loop, *tables)

    def _emit_plan(self, code: Lowerer, left: Value) -> Any:
        builder, groups = code.builder, self._plan.groups
        count = code.native("plan_chunk", code.thread_context, code.link(self._link), left)
        for number in range(len(groups)):
            for name in ("addresses", "strides"):
                value = builder.load(code.field(name, number))
                builder.store(value, code.register((self, name, number)))
        builder.store(builder.load(code.field("logs")), code.register((self, "logs")))
        for counter in self._counters(code):
            builder.store(INT64(0), counter)
        code.counting.append((self._lines, self._counters(code)))
        return count

    def _emit_direct(self, code: Lowerer) -> Any:
        return cgutils.as_bool_bit(code.builder, code.builder.load(code.field("direct")))

    def _emit_finish(self, code: Lowerer) -> None:
        code.spill(self._counters(code))
        code.native("finish_chunk", code.thread_context)

    def _request(self, code: Lowerer, number: int, start: int, words: list[Any]) -> None:
        for k, value in enumerate(words, number * LIMITS["request_words"] + start):
            code.builder.store(value, code.field("requests", k))

    def follow(self, number: int, name: str) -> Primitive:
        """`follow(A, index, next_index)`: give the core a group's first two indices in a chunk."""

        def result(shared: Any, index: Any, next_index: Any) -> Any:
            parts = index if isinstance(index, types.BaseTuple) else [index, next_index]
            require_integers(parts, f"an index of {name}")
            return types.none

        def emit(code: Lowerer, shared: Value, index: Value, next_index: Value) -> None:
            self._request(code, number, 0, [shared.llvm])
            self._request(code, number, 4, index_parts(code, index))
            self._request(code, number, 4 + LIMITS["axes"], index_parts(code, next_index))

        return Primitive(f"follow_{number + 1}", result, emit)

    def find_remote(self, number: int, call: ElementCall) -> Primitive:
        """`find_remote(x, pe)`: ask the core for another PE's copy of a symmetric array.

        An affine access adds its first two indices in the chunk.
        """

        def result(symmetric: Any, pe: Any, *indices: Any) -> Any:
            library.first_element(symmetric)
            require_integers([pe], "pe")
            return types.none

        def emit(code: Lowerer, symmetric: Value, pe: Value, *indices: Value) -> None:
            builder, array = code.builder, code.array(symmetric)
            # A size of -1 has the core decline, and the loop then takes its general form.
            dense = symmetric.type.layout == "C"
            nbytes = builder.mul(array.nitems, array.itemsize) if dense else INT64(-1)
            if not call.indices:
                single = builder.icmp_signed("==", array.nitems, INT64(1))
                nbytes = builder.select(single, nbytes, INT64(-1))
            data = builder.ptrtoint(array.data, INT64)
            self._request(code, number, 0, [data, code.convert(pe), nbytes, array.itemsize])
            for k in range(2):
                parts = index_parts(code, indices[k]) if indices else []
                first = library.element_pointer(code, symmetric, parts, check=False)
                place = builder.sub(builder.ptrtoint(first, INT64), data)
                self._request(code, number, 4 + k * LIMITS["axes"], [place])

        return Primitive(f"find_remote_{number + 1}", result, emit)

    def _count(self, code: Lowerer, number: int, access: Access, count: Any) -> None:
        counter = code.register((self, _site_of(number, access)))
        code.builder.store(code.builder.add(code.builder.load(counter), count), counter)

    def _log(self, code: Lowerer, number: int, access: Access, at: Any, entry: Any) -> None:
        """In a traced run, store an entry in the log of a site that not every iteration reaches."""
        builder, site = code.builder, _site_of(number, access)
        if _in_each_iteration(self._sites[site]) > 0:
            return
        logs = builder.load(code.register((self, "logs")))
        # LLVM makes a version of the loop for either case, so an untraced one pays nothing.
        with builder.if_then(cgutils.as_bool_bit(builder, logs)):
            log = builder.add(logs, INT64(list(self._sites).index(site) * LIMITS["log_bytes"]))
            start = builder.inttoptr(log, entry.type.as_pointer())
            builder.store(entry, builder.gep(start, [at], inbounds=True))

    def _address(self, code: Lowerer, number: int) -> Any:
        return code.builder.load(code.register((self, "addresses", number)))

    def _stride(self, code: Lowerer, number: int) -> Any:
        return code.builder.load(code.register((self, "strides", number)))

    def element(self, number: int, access: Access, array: Shared, moves: bool) -> Primitive:
        """`load(k)` or `store(value, k)`: the group's element in iteration `k` of the chunk."""
        element = numba.from_dtype(array.dtype)

        def result(*arg_types: Any) -> Any:
            if access.writes:
                primitives.require_storable(arg_types[0], element, access.array)
            return types.none if access.writes else read_type(element)

        def emit(code: Lowerer, *args: Value) -> Any:
            pointer = as_pointer(code, self._address(code, number), element)
            if moves:
                # LLVM makes a version of the loop for strides of 1, and vectorises that.
                steps = code.builder.mul(args[-1].llvm, self._stride(code, number), flags=["nsw"])
                pointer = code.builder.gep(pointer, [steps], inbounds=True)
            self._log(code, number, access, args[-1].llvm, cgutils.int8_t(1))
            self._count(code, number, access, INT64(1))
            if access.writes:
                return primitives.store(code, pointer, element, args[0])
            return primitives.load(code, pointer, element, result())

        name = f"{'store' if access.writes else 'load'}_{number + 1}"
        return Primitive(name, result, emit, primitives.gives_numpy(element))

    def element_or(self, number: int, direct: Primitive, plain: Primitive) -> Primitive:
        """Do `direct` if the group has an address. The arguments are `plain`'s, and then `k`."""

        def result(*arg_types: Any) -> Any:
            return plain.result_for(arg_types[:-1])

        def emit(code: Lowerer, *args: Value) -> Any:
            builder, held = code.builder, result(*(arg.type for arg in args))
            slot = cgutils.alloca_once(builder, code.context.get_value_type(held))
            has_address = cgutils.as_bool_bit(builder, self._address(code, number))
            with builder.if_else(has_address) as (then, otherwise):
                for branch, primitive, given in (then, direct, args), (otherwise, plain, args[:-1]):
                    with branch:
                        if (value := primitive.emit(code, *given)) is not None:
                            builder.store(value, slot)
            return builder.load(slot)

        return Primitive(f"{direct.name}_or_{plain.name}", result, emit, plain.numpy)

    def copy(self, sides: list[tuple[int, Access, Shared] | None]) -> Primitive:
        """`copied(n, ...)`: do a chunk of `target = source` as one copy, if that is the same.

        Each side is a group, or else None for the arguments `x, index, next_index`.
        """

        def emit(code: Lowerer, count: Value, *private: Value) -> Any:
            builder, found = code.builder, []
            for side in sides:
                if side is None:
                    found.append(_private_side(code, *private[:3]))
                    private = private[3:]
                else:
                    number, element = side[0], numba.from_dtype(side[2].dtype)
                    adjacent = builder.icmp_signed("==", self._stride(code, number), INT64(1))
                    found.append((element, self._address(code, number), adjacent))
            (element, target, dense), (other, source, also_dense) = found
            if element is None or element != other:
                return cgutils.false_bit
            width = code.context.get_abi_sizeof(code.context.get_data_type(element))
            nbytes = builder.mul(count.llvm, INT64(width))
            gaps = builder.sub(target, source), builder.sub(source, target)
            tests = [dense, also_dense, *(builder.icmp_unsigned(">=", gap, nbytes) for gap in gaps)]
            same = functools.reduce(builder.and_, tests)
            with builder.if_then(same):
                code.native("copy", target, source, nbytes, raises=False)
                for number, access, _ in filter(None, sides):
                    self._count(code, number, access, count.llvm)
            return same

        return Primitive("copied", types.boolean, emit)

    def element_call(self, number: int, access: Access, call: ElementCall) -> Primitive:
        """`shmem.p` or `shmem.g` as a plain store or load. It takes the same arguments."""

        def emit(code: Lowerer, symmetric: Value, *rest: Value) -> Any:
            element, remote = symmetric.type.dtype, code.array(symmetric)
            remote.data = as_pointer(code, self._address(code, number), element)
            indices = [code.convert(index) for index in rest[: len(call.indices)]]
            array = Value(symmetric.type, remote._getvalue())
            pointer = library.element_pointer(code, array, indices, check=access.indices is None)
            place = code.builder.sub(
                code.builder.ptrtoint(pointer, INT64), self._address(code, number)
            )
            done = code.builder.load(code.register((self, _site_of(number, access))))
            self._log(code, number, access, done, place)
            self._count(code, number, access, INT64(1))
            if access.writes:
                return primitives.store(code, pointer, element, rest[-2])
            return primitives.load(code, pointer, element, library.first_element(array.type))

        name = f"{'store' if access.writes else 'load'}_{number + 1}"
        return Primitive(name, functools.partial(library.element_call_type, call), emit)
