# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
"""The race detector: follows the PEs' deeds with vector clocks, and shadows each byte's accesses.

It runs beside the PEs, not in them, and knows nothing but the deeds. `docs/checker.md` has its rules.
"""

cimport cython
from cpython.ref cimport Py_DECREF, Py_INCREF, Py_REFCNT, PyObject
from libc.stdint cimport *
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memcpy, memset

from collections import deque

include "records.pxi"
include "detector/tickets.pxi"
include "detector/history.pxi"
include "detector/actors.pxi"
include "detector/words.pxi"
include "detector/bursts.pxi"
include "detector/shadow.pxi"
include "detector/following.pxi"
