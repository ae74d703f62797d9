"""Publishes the names that a PE's namespace has for symmetric arrays."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pgaslab import core
from pgaslab.runtime.heap import Heap
from pgaslab.telemetry.catalogue import Names, write_names
from pgaslab.telemetry.tables import Variable
from pgaslab.telemetry.window import Window


class Namer:
    """Keeps one PE's published names up to date."""

    def __init__(self, window: Window, heap: Heap) -> None:
        self._window, self._heap = window, heap
        self._last = Names()
        self._outdated: list[int] = []
        self._namespace: Mapping[str, Any] | None = None
        #: Held by the sampler while it answers, so that the run cannot end meanwhile.
        self.lock = threading.Lock()

    def begin_run(self, namespace: Mapping[str, Any]) -> None:
        self._namespace = namespace

    def refresh(self) -> bool:
        """Publish the names as they are now, if a run is in progress. The caller holds `lock`."""
        if self._namespace is not None:
            self._publish(self._namespace, self._last.next_id)
        return self._namespace is not None

    def check_copies(self) -> None:
        """Find the copies such as `A.T` that the notebook, which asks no PE, must not read."""
        values = list((self._namespace or {}).values())
        wholes = (value._whole for value in values if issubclass(type(value), core.Shared))
        self._outdated = sorted({each.room.allocation for each in wholes if each.is_outdated()})

    def end_run(self) -> None:
        with self.lock:
            namespace, self._namespace = self._namespace, None
            self._publish(namespace or {}, self._heap.next_id)
            self._heap.new_names.clear()

    def _publish(self, namespace: Mapping[str, Any], next_id: int) -> None:
        variables, private = {}, []
        before = {*self._last.variables, *self._last.private, *self._heap.new_names}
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
        # Of a name that both C and Python have, the newer allocation is meant.
        for name, id in list(self._heap.c_names.items()):
            if not self._heap.is_live(id):
                self._heap.c_names.pop(name, None)
            elif name in private:
                private.remove(name)
            elif name in variables and variables[name].allocation < id:
                del variables[name]
        names = Names(variables, private, next_id, sorted(self._heap.dropped), self._outdated)
        if names != self._last:
            write_names(self._window, names)
            self._last = names
