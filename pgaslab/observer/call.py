"""One call that is being watched, and what it will have touched if it returns."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from pgaslab import core
from pgaslab.core import _hooks
from pgaslab.observer import elements
from pgaslab.observer.elements import Array, Offsets

_EXPOSING = ("__array__", "__array_interface__", "__array_struct__", "__buffer__", "__getitem__")


class Call:
    """The hook calls `function` with `args` and `keywords`, which a rule may change, and then
    `finish`. Indices are worked out beforehand, since the call may overwrite them.
    """

    def __init__(
        self,
        function: Any = None,
        args: tuple[Any, ...] = (),
        keywords: dict[str, Any] | None = None,
        name: str = "NumPy",
    ) -> None:
        self.function, self.args, self.keywords, self.name = function, args, keywords or {}, name
        #: Is given the result, before anything is reported.
        self.then: Callable[[Any], object] | None = None
        self._reads: list[tuple[Array, Offsets | None]] = []
        self._writes: list[tuple[Array, Offsets | None]] = []
        self._failed = False

    def follow(self, rule: Callable[..., object], /, *args: Any, **keywords: Any) -> None:
        """Apply a rule. If that fails the arguments are bad, and the call will say so itself."""
        try:
            rule(*args, **keywords)
        except Exception:
            self._failed = True

    def finish(self, result: Any) -> Any:
        # The rule refers to this object, and a cycle would keep symmetric arrays alive.
        then, self.then = self.then, None
        if then is not None:
            self.follow(then, result)
        if self._failed:
            self.misses(f"this use of {self.name} is one that the checker cannot follow")
            return result
        for array, offsets in self._reads:
            elements.emit(False, array, offsets)
        for array, offsets in self._writes:
            elements.emit(True, array, offsets)
        return result

    @property
    def given(self) -> list[Any]:
        return [*self.args, *self.keywords.values()]

    def touches(self, writing: bool, array: Array, offsets: Offsets | None = None) -> None:
        (self._writes if writing else self._reads).append((array, offsets))

    def touches_part(self, writing: bool, thing: Any, part: Callable[[Array], Any]) -> None:
        """If `thing` is watched, `part` gives the offsets in it."""
        if (array := elements.array_of(thing)) is not None:
            self.touches(writing, array, part(array))
        elif not writing:
            self.reads(thing)

    def reads(self, *things: Any) -> None:
        """Each is made into an array, and all of that is read."""
        for thing in things:
            if type(thing) is np.ndarray:
                self.touches(False, thing)
            elif _hooks.holds(thing):
                self._reads_within(thing)

    def _reads_within(self, thing: Any) -> None:
        for part in elements.contents(thing):
            if (array := elements.array_of(part)) is not None:
                self.touches(False, array)
            elif _exposes(part) and elements.reachable(part):
                kind = type(part).__name__
                core.miss(f"{self.name} reads symmetric memory in an object of class {kind}")

    def writes(self, *things: Any) -> None:
        for thing in things:
            if type(thing) is np.ndarray:
                self.touches(True, thing)
            elif _hooks.holds(thing):
                self._writes += [(array, None) for array in elements.arrays_in(thing)]

    def copies(self, *things: Any) -> None:
        """Each is copied or pickled, with all that it refers to."""
        for array in elements.arrays_in(things, elements.is_users_object):
            self.touches(False, array)

    def shows(self, *things: Any) -> None:
        """Each is turned into text. A memoryview's text has none of its contents."""
        for part in elements.contents(things, _shows_attributes):
            if hasattr(type(part), "dtype"):
                self.touches_part(False, part, elements.printed)

    def misses(self, reason: str, *things: Any) -> None:
        arrays = elements.reachable([getattr(self.function, "__self__", None), self.given, things])
        for array in arrays:
            core.miss(reason, array)
        if not arrays:
            core.miss(reason)


def _exposes(thing: Any) -> bool:
    if isinstance(thing, (tuple, list, dict)) or not elements.is_users_object(thing):
        return False
    return any(hasattr(type(thing), name) for name in _EXPOSING)


def _shows_attributes(thing: Any) -> bool:
    if dataclasses.is_dataclass(thing):
        return hasattr(type(thing).__repr__, "__wrapped__")
    return type(thing) is SimpleNamespace
