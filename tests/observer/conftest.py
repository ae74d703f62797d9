"""A stand-in for the core's detector, which notes the bytes that it is told of."""

import itertools
import sys
import threading

import numpy as np
import pytest

from pgaslab import core, runtime
from pgaslab.core import _hooks, frames
from pgaslab.engine.payloads import register_source
from pgaslab.observer import origins, rules
from pgaslab.observer.instrumented import code_for

_numbers = itertools.count()


class Sink:
    """`pool` plays the symmetric heap. `reads` and `writes` are sets of its bytes' numbers."""

    def __init__(self):
        self.pool = np.zeros(48)
        self.clear()

    def clear(self):
        self.reads, self.writes, self.misses, self.log = set(), set(), [], []

    def start_of(self, array):
        return array.__array_interface__["data"][0] - self.pool.ctypes.data

    def is_watched(self, array):
        return isinstance(array, np.ndarray) and 0 <= self.start_of(array) < self.pool.nbytes

    def emit_elements(self, writing, array, offsets):
        assert offsets.dtype == np.int64 and offsets.ndim == 1
        places = np.add.outer(self.start_of(array) + offsets, np.arange(array.itemsize))
        (self.writes if writing else self.reads).update(places.ravel().tolist())
        words = sorted({place // 8 for place in places.ravel().tolist()})
        self.log.append(("write" if writing else "read", words, self.line()))

    def emit_element(self, writing, array, offset):
        if self.is_watched(array):
            self.emit_elements(writing, array, np.array([offset], np.int64))

    def see(self, writing, array):
        offsets = [np.dot(index, array.strides) for index in np.ndindex(array.shape)]
        self.emit_elements(writing, array, np.array(offsets, np.int64))

    def miss(self, reason, array=None):
        self.misses.append((reason, self.line()))

    def line(self):
        frame = sys._getframe()
        while frames.is_ours(frame.f_code.co_filename) or frame.f_code.co_filename == __file__:
            frame = frame.f_back
        return frame.f_lineno

    def words(self, places):
        assert all(place // 8 * 8 + k in places for place in places for k in range(8))
        return {place // 8 for place in places}

    def compile(self, text):
        file = f"<observed {next(_numbers)}>"
        register_source(file, text)
        return compile(text, file, "exec")

    def run(self, text, names):
        """Run `text` as a cell. It is checked if the test is `observing`."""
        code = self.compile(text)
        exec(code_for(code) if self.checking else code, names)
        return names


@pytest.fixture
def sink(monkeypatch):
    made = Sink()
    made.checking = False
    routines = {
        "is_watched": made.is_watched,
        "emit_elements": made.emit_elements,
        "emit_element": made.emit_element,
        "emit_read": lambda array: made.see(False, array),
        "emit_write": lambda array: made.see(True, array),
        "miss": made.miss,
    }
    for name, routine in routines.items():
        monkeypatch.setattr(core, name, routine)
    # The tests and the sink are not the program under test.
    users = origins.is_users_file
    monkeypatch.setattr(
        origins, "is_users_file", lambda file: "/tests/" not in file and users(file)
    )
    for thread in threading.enumerate():
        runtime.own_thread(thread)
    return made


@pytest.fixture
def watching(sink):
    """The sink, with the hooks connected but no other function rewritten, which is quick."""
    _hooks.connect(rules)
    sink.checking = True
    yield sink
    _hooks.connect(None)
