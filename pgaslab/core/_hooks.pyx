# cython: language_level=3, binding=False, auto_pickle=False
"""What rewritten source calls in a checked run. `pgaslab.observer` does the rewriting.

A hook does what the source said, and then tells the core which bytes that touched. It settles the
common cases, and hands the rest to the observer's `rules`. Being compiled, it puts no frame between
the user's code and its callee, so `super()`, warnings and tracebacks are as they would have been.
"""

cimport cython
cimport numpy as cnp
from cpython.function cimport PyFunction_Check, PyFunction_GetCode
from cpython.iterator cimport PyIter_Check
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.method cimport PyMethod_Check, PyMethod_GET_FUNCTION
from cpython.object cimport PyObject, PyObject_Call, PyObject_GetItem, PyObject_SetItem
from cpython.type cimport PyType_Check

import gc
import operator
from collections import deque
from functools import partial
from itertools import islice, repeat
from types import GeneratorType

import numpy as np

from pgaslab import core

cdef extern from *:
    """
    /* Cython would add a line for each hook to the user's tracebacks. */
    #define PyTraceBack_Here(frame) ((void)(frame))
    #define method_table(function) ((size_t)((PyCFunctionObject*)(function))->m_ml)
    #define is_number(x) (PyArray_IsScalar(x, Number) || PyArray_IsScalar(x, Bool))
    #define is_integer(x) (PyLong_CheckExact(x) || PyArray_IsScalar(x, Integer))
    #define is_signed(x) (PyArray_IsScalar(x, SignedInteger) && !PyArray_IsScalar(x, Timedelta))
    #define is_record(x) PyArray_IsScalar(x, Void)
    #define is_heap_type(kind) PyType_HasFeature((PyTypeObject*)(kind), Py_TPFLAGS_HEAPTYPE)
    """
    size_t method_table(object)
    bint is_number(object)
    bint is_integer(object)
    bint is_signed(object)
    bint is_record(object)
    bint is_heap_type(object)
    bint PyCFunction_Check(object)

cnp.import_array()

#: How much to look at a call: not at all; if it is given watched memory; if it is given that, a
#: function or an iterator; always.
cpdef enum Attention:
    NEVER, MEMORY, CALLBACKS, ALWAYS

cdef enum:
    ELEMENT, VIEW, FANCY

cdef enum:
    # A search gives up after this many things that are not arrays, or `heappush` would be O(n).
    PATIENCE = 1000
    DEPTH = 8

cdef enum:
    NEITHER, USERS, LIBRARY

cdef object rules = None
cdef dict attentions = {}, origins = {}
cdef list kept = []
cdef object FLAT = np.flatiter, DOUBLE = np.float64, MEMORY_TYPE = core.Memory
cdef object CTYPES = type(np.empty(0).ctypes), VALUES = type({}.values()), PAIRS = type({}.items())
cdef object DEQUE = deque, PARTIAL = partial, GENERATOR = GeneratorType
cdef object RANGE = range, BUFFER = memoryview
cdef object POWER = operator.pow, IPOWER = operator.ipow
cdef object SHIFT = operator.lshift, ISHIFT = operator.ilshift


def connect(given):
    """Follow these rules from now on. With None the hooks only do what the source said."""
    global rules
    rules = given
    attentions.clear(), origins.clear(), kept.clear()


cdef inline bint is_scalar(object x) noexcept:
    return (type(x) is int or type(x) is float or type(x) is bool or type(x) is str or x is None
            or is_number(x))


cdef inline bint is_window(object x) noexcept:
    """Is it one of the things, other than an array, through which an array's memory shows?"""
    return type(x) is BUFFER or type(x) is FLAT or type(x) is MEMORY_TYPE or is_record(x)


cdef bint is_shown(object x) except -1:
    if cnp.PyArray_Check(x):
        return core.is_watched(x)
    return is_window(x) and rules.array_of(x) is not None


cdef int origin_of(object kind) except -1:
    known = origins.get(kind)
    if known is None:
        known = origins[kind] = (
            USERS if rules.is_searched(kind) else LIBRARY if rules.may_keep(kind) else NEITHER)
    return known


cdef bint is_watched(object x) except -1:
    """Every operand comes here, so this also notices a library's object that has such memory."""
    cdef int patience = PATIENCE // 8
    if rules is None:
        return False
    if cnp.PyArray_Check(x) or not is_heap_type(type(x)):
        return is_shown(x)
    if origin_of(type(x)) == LIBRARY and search(x, DEPTH, &patience, True):
        rules.kept(x)
    return is_shown(x)


cdef bint search(object x, int depth, int* patience, bint in_library) except -1:
    if cnp.PyArray_Check(x) or is_window(x):
        return is_shown(x)
    patience[0] -= 1
    if is_scalar(x) or depth == 0:
        return False
    kind = type(x)
    if isinstance(x, (tuple, list)) or kind is DEQUE or kind is VALUES or kind is PAIRS:
        parts = list.__iter__(x) if isinstance(x, list) else (
            tuple.__iter__(x) if isinstance(x, tuple) else x)
    elif isinstance(x, dict):
        parts = dict.values(x)
    elif kind is GENERATOR:
        return rules.is_stale(x)
    elif kind is CTYPES:
        return is_shown(x._arr)
    elif PyCFunction_Check(x):
        return is_shown(x.__self__)
    elif kind is PARTIAL:
        parts = () if attention_of(x.func) == NEVER else (x.func, x.args, x.keywords)
    elif origin_of(kind) == (LIBRARY if in_library else USERS):
        parts = gc.get_referents(x)
    else:
        return not in_library and is_watched(x)
    for part in parts:
        if search(part, depth - 1, patience, in_library):
            return True
        if patience[0] <= 0:
            break
    return False


cpdef bint holds(object x) except -1:
    """Is there watched memory in `x`, or in the containers and user's objects that it leads to?"""
    cdef int patience = PATIENCE
    return rules is not None and not is_scalar(x) and search(x, DEPTH, &patience, False)


cdef int see(bint writing, object x) except -1:
    """Report all of something that is watched."""
    if not cnp.PyArray_Check(x) or cnp.PyArray_TYPE(<cnp.ndarray>x) == cnp.NPY_VOID:
        rules.see(writing, x)
    elif writing:
        core.see_write(x)
    else:
        core.see_read(x)
    return 0


cdef int see_input(object x) except -1:
    """Report what NumPy reads to make an array of `x`."""
    if cnp.PyArray_Check(x):
        if is_watched(x):
            see(False, x)
    elif holds(x):
        rules.convert(x)
    return 0


def read(x):
    """`x` is about to be tested, negated or used as a number."""
    if not is_scalar(x) and is_watched(x):
        see(False, x)
    return x


cpdef object shown(object x):
    """`x` is about to be formatted."""
    if holds(x):
        rules.show(x)
    return x


def returned(x):
    """`x` is about to be returned or yielded."""
    if cnp.PyArray_Check(x) and is_watched(x):
        rules.returned(x)
    return x


def sent(x):
    """`x` is a cell's value."""
    if holds(x):
        rules.copy(x)
    return x


include "hooks/operators.pxi"
include "hooks/indexing.pxi"
include "hooks/calls.pxi"
