"""Publishes the names that a PE's namespace has for symmetric arrays."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pgaslab import core
from pgaslab.runtime.heap import Heap
from pgaslab.telemetry import Variable
from pgaslab.telemetry.catalogue import Names, write_names
from pgaslab.telemetry.window import Window


class Namer:
    """Keeps one PE's published names up to date."""

    def __init__(self, window: Window, heap: Heap) -> None:
        self._window, self._heap = window, heap
        self._last = Names({}, [], 0)

    def publish(self, namespace: Mapping[str, Any]) -> None:
        variables, private = {}, []
        before = {*self._last.variables, *self._last.private, *self._heap.take_new_names()}
        for name, value in list(namespace.items()):
            if not isinstance(name, str):
                continue
            # By type, since `isinstance` would run the `__class__` of the user's proxies.
            if issubclass(type(value), np.ndarray) and (found := core.locate(value)):
                variables[name] = Variable(name, *found, value.dtype, value.shape, value.strides)
            elif issubclass(type(value), core.Shared) and not value._fixed[0]:
                variables[name] = replace(value._whole.room, name=name)
            elif name in before:
                private.append(name)
        names = Names(variables, private, self._heap.next_id)
        if names != self._last:
            write_names(self._window, names)
            self._last = names
