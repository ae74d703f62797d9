# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
"""The race detector: replays the PEs' events with vector clocks, against a shadow memory.

It runs beside the PEs, not in them, and knows nothing but their events. `docs/checker.md` has its
rules. `replay.pxi` is the top, and each file uses only those that are included before it.
"""

cimport cython
from cpython.ref cimport Py_DECREF, Py_INCREF, Py_REFCNT, PyObject
from libc.stdint cimport *
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memcpy, memset

from collections import deque

include "records.pxi"
include "check/detector/completion.pxi"
include "check/detector/history.pxi"
include "check/detector/processes.pxi"
include "check/detector/updates.pxi"
include "check/detector/signals.pxi"
include "check/detector/shadow.pxi"
include "check/detector/replay.pxi"
