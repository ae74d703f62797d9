"""Tells whether code runs in the body of a `forall` that has an affinity.

An iterator is not told when its loop is left: a variable or a traceback may keep it alive. So each
`forall` notes the instruction that took its latest index, and the question is answered from where
that instruction's frame is now.
"""

from __future__ import annotations

import dis
import functools
import inspect
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

Indices = Callable[[], Iterable[Any]]

_GET_ITER = dis.opmap["GET_ITER"]
_NO_FALL_THROUGH = (
    "JUMP_FORWARD",
    "JUMP_BACKWARD",
    "RETURN_VALUE",
    "RETURN_CONST",
    "RAISE",
    "RERAISE",
)


class _Position(NamedTuple):
    """An instruction's offset, and those of the FOR_ITERs in whose loops' bodies it lies."""

    offset: int
    loops: frozenset[int]


@functools.lru_cache(maxsize=256)
def _positions(code: CodeType) -> dict[int, _Position]:
    """Give the position for each value of a frame's `f_lasti`.

    A body is not one stretch of bytecode, since handlers are moved out and exits copied in. It is
    all that runs while the loop's iterator is on the stack, so this follows the stack's depth.
    """
    bytecode: Any = dis.Bytecode(code)
    listed = list(bytecode)
    ends = [instruction.offset for instruction in listed[1:]] + [len(code.co_code)]
    instructions = {each.offset: (each, end) for each, end in zip(listed, ends, strict=True)}
    found: dict[int, _Position] = {}
    start = next(each.offset for each in listed if each.opname == "RESUME")
    # An offset, the depth there, and for each open loop the depth with its iterator on top.
    paths: list[tuple[int, int, dict[int, int]]] = [(start, 0, {})]
    while paths:
        offset, depth, loops = paths.pop()
        if offset in found or offset not in instructions:
            continue
        instruction, end = instructions[offset]
        # A `return` swaps its value with the iterator, and then drops that.
        untouched = depth - instruction.arg if instruction.opname == "SWAP" else depth
        loops = {at: top for at, top in loops.items() if top <= untouched and at != offset}
        found.update(dict.fromkeys(range(offset, end, 2), _Position(offset, frozenset(loops))))
        for handler in bytecode.exception_entries:
            if handler.start <= offset < handler.end:
                kept = {at: top for at, top in loops.items() if top <= handler.depth}
                paths.append((handler.target, handler.depth + 1 + handler.lasti, kept))
        effect = functools.partial(dis.stack_effect, instruction.opcode, instruction.arg)
        if instruction.opcode in dis.hasjrel:
            paths.append((instruction.argval, depth + effect(jump=True), loops))
        if not instruction.opname.startswith(_NO_FALL_THROUGH):
            entered = {offset: depth} if instruction.opname == "FOR_ITER" else {}
            paths.append((end, depth + effect(jump=False), loops | entered))
    return found


def _is_iterator(frame: FrameType) -> bool:
    code = frame.f_code
    return bool(code.co_flags & inspect.CO_GENERATOR) or code.co_name == "__next__"


def _takers(frame: FrameType) -> dict[FrameType, int]:
    takers = {frame: frame.f_lasti}
    while _is_iterator(frame) and frame.f_back is not None:
        frame = frame.f_back
        takers[frame] = frame.f_lasti
    return takers


class _Control:
    """The frames that took a `forall`'s latest index, each with its `f_lasti` at that moment.

    There are several if generators handed the index on.
    """

    def __init__(self) -> None:
        self.takers: dict[FrameType, int] = {}

    def covers(self, frame: FrameType, callee: FrameType) -> bool:
        """Tell whether `frame`, which has called `callee`, is in the body."""
        if frame not in self.takers:
            return False
        positions = _positions(frame.f_code)
        then, now = positions[self.takers[frame]], positions[frame.f_lasti]
        if now.offset == then.offset:
            # In `map(work, forall(n))`, `work` is the body. What `zip` pairs with it is not.
            return not _is_iterator(callee)
        return then.offset in now.loops


# Each lives as long as its `forall` has indices left and can still be asked for them.
_controls: list[weakref.ref[_Control]] = []


def is_controlled() -> bool:
    """Tell whether the caller is in the body of a `forall` that has an affinity."""
    for reference in tuple(_controls):
        control, callee = reference(), sys._getframe()
        while control is not None and (frame := callee.f_back) is not None:
            if control.covers(frame, callee):
                return True
            callee = frame
    return False


def shared_out(every: Indices, mine: Indices, caller: FrameType) -> Iterator[Any]:
    """Give `every` index if a `forall` controls the loop. Else give `mine`, and control.

    `caller` is the frame that asks for the iterator.
    """
    # An iterator that a `for` makes for itself is out of reach of all other code.
    return _indices(every, mine, is_private=caller.f_code.co_code[caller.f_lasti] == _GET_ITER)


def _indices(every: Indices, mine: Indices, is_private: bool) -> Iterator[Any]:
    if is_controlled():
        yield from every()
        return
    control = _Control()
    _controls.append(weakref.ref(control, _controls.remove))
    indices = iter(mine())
    first = second = None
    first_at = second_at = -1
    for index in indices:
        # Walking the frames takes longer than an iteration, so skip it if the same loop, or the
        # same generator and loop, is asking again.
        if not (
            first is not None
            and (is_private or (sys._getframe(1) is first and first.f_lasti == first_at))
            and (second is None or (first.f_back is second and second.f_lasti == second_at))
        ):
            control.takers = _takers(sys._getframe(1))
            (first, first_at), *rest = control.takers.items()
            second, second_at = rest[-1] if rest else (None, -1)
            if is_private and not rest:
                yield index
                yield from indices
                return
        yield index
