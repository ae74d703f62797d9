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
from types import SimpleNamespace
from weakref import WeakValueDictionary

import numpy as np

from pgaslab import core

cdef extern from *:
    """
    /* Cython would add a line for each hook to the user's tracebacks. */
    #define PyTraceBack_Here(frame) ((void)(frame))
    #define method_table(function) ((size_t)((PyCFunctionObject*)(function))->m_ml)
    #define is_number(x) (PyArray_IsScalar(x, Number) || PyArray_IsScalar(x, Bool))
    #define is_integer(x) (PyLong_CheckExact(x) || PyArray_IsScalar(x, Integer))
    #define is_record(x) PyArray_IsScalar(x, Void)
    #define is_heap_type(kind) PyType_HasFeature((PyTypeObject*)(kind), Py_TPFLAGS_HEAPTYPE)
    """
    size_t method_table(object)
    bint is_number(object)
    bint is_integer(object)
    bint is_record(object)
    bint is_heap_type(object)
    bint PyCFunction_Check(object)

cnp.import_array()

#: When a call is handed to the rules.
cpdef enum Attention:
    NEVER
    ARGUMENTS  # if an argument itself is watched memory
    CONTAINERS  # or a container with some
    CALLBACKS  # or a function or an iterator
    MEMORY  # if the arguments lead to watched memory in any way
    ALWAYS

cdef enum:
    ELEMENT, VIEW, FANCY

cdef enum:
    NOT_FOUND, FOUND, GAVE_UP

cdef enum:
    QUICK_SEARCH = 125

cdef enum:
    NEITHER, USERS, LIBRARY

cdef object rules = None
cdef dict attentions = {}, origins = {}
#: The objects whose addresses are keys of `attentions`, so that no other takes an address.
cdef list key_owners = []
cdef object searched = WeakValueDictionary()
cdef object FLAT = np.flatiter, DOUBLE = np.float64, INT64 = np.int64, MEMORY_TYPE = core.Memory
cdef object CTYPES = type(np.empty(0).ctypes), VALUES = type({}.values()), PAIRS = type({}.items())
cdef object DEQUE = deque, PARTIAL = partial, NAMESPACE = SimpleNamespace
cdef object RANGE = range, BUFFER = memoryview
cdef object POWER = operator.pow, IPOWER = operator.ipow
cdef object SHIFT = operator.lshift, ISHIFT = operator.ilshift


def connect(given):
    """Follow these rules from now on. With None the hooks only do what the source said."""
    global rules
    rules = given
    attentions.clear(), origins.clear(), key_owners.clear(), searched.clear()


cdef inline bint is_scalar(object x) noexcept:
    return (type(x) is int or type(x) is float or type(x) is bool or type(x) is str or x is None
            or is_number(x))


cdef inline bint is_buffer(object x) noexcept:
    """Whether it is no ndarray, and yet may give access to an array's memory."""
    return type(x) is BUFFER or type(x) is FLAT or type(x) is MEMORY_TYPE or is_record(x)


cdef bint is_watched_memory(object x) except -1:
    if cnp.PyArray_Check(x):
        return core.is_watched(x)
    return is_buffer(x) and rules.array_of(x) is not None


cdef int origin_of(object kind) except -1:
    known = origins.get(kind)
    if known is None:
        known = origins[kind] = (
            USERS if rules.is_searched(kind) else LIBRARY if rules.may_keep(kind) else NEITHER)
    return known


cdef bint is_watched(object x) except -1:
    """Every operand comes here, so this also notices a library's object that has such memory."""
    if rules is None:
        return False
    if not cnp.PyArray_Check(x) and is_heap_type(type(x)) and origin_of(type(x)) == LIBRARY:
        if library_holds(x):
            rules.kept(x)
    return is_watched_memory(x)


cdef bint library_holds(object x) except -1:
    """Search a large object to the end only once in a run. Memory that it is given later is
    reported at the call that gives it."""
    cdef int found = search(x, LIBRARY, QUICK_SEARCH)
    if found == GAVE_UP and id(x) not in searched:
        found = search(x, LIBRARY, -1)
        if found == NOT_FOUND and type(x).__weakrefoffset__:
            searched[id(x)] = x
    return found == FOUND


cdef object parts_of(object x, int entered):
    """Give what `x` leads to, or None if it is no container and no object of an `entered` class."""
    kind = type(x)
    if isinstance(x, list):
        return list.__iter__(x)
    if isinstance(x, tuple):
        return tuple.__iter__(x)
    if isinstance(x, dict):
        return dict.values(x)
    if kind is DEQUE or kind is VALUES or kind is PAIRS:
        return x
    if kind is CTYPES:
        return (x._arr,)
    if PyCFunction_Check(x):
        return (x.__self__,) if is_watched_memory(x.__self__) else ()
    if kind is PARTIAL:
        return () if attention_of(x.func) == NEVER else (x.func, x.args, x.keywords)
    if entered == NEITHER:
        # These are compared and printed as containers are.
        is_entered = origin_of(kind) == USERS and (
            kind is NAMESPACE or hasattr(kind, "__dataclass_fields__"))
    else:
        is_entered = origin_of(kind) == entered
    return gc.get_referents(x) if is_entered else None


cdef int search(object x, int entered, Py_ssize_t limit) except -1:
    """Look for watched memory in containers, and in the objects of `entered` classes.

    Give up after `limit` parts, unless that is negative.
    """
    cdef list waiting = [x]
    cdef dict seen = {}
    while waiting:
        x = waiting.pop()
        if cnp.PyArray_Check(x) or is_buffer(x):
            if is_watched_memory(x):
                return FOUND
        elif (parts := parts_of(x, entered)) is None:
            if entered != LIBRARY and is_watched(x):
                return FOUND
        elif <size_t><PyObject*>x not in seen:
            seen[<size_t><PyObject*>x] = x
            for part in parts:
                if not is_scalar(part):
                    waiting.append(part)
                limit -= 1
                if limit == 0:
                    return GAVE_UP
    return NOT_FOUND


cpdef bint holds(object x, bint in_objects=True) except -1:
    """Is there watched memory in `x`, or in the containers and user's objects that it leads to?

    The user's objects may be the nodes of a large graph, so they are left out where that is sound.
    """
    if rules is None or is_scalar(x):
        return False
    if cnp.PyArray_Check(x):
        return is_watched_memory(x)
    return search(x, USERS if in_objects else NEITHER, -1) == FOUND


cdef int emit(bint writing, object x) except -1:
    """Report all of something that is watched."""
    if not cnp.PyArray_Check(x) or cnp.PyArray_TYPE(<cnp.ndarray>x) == cnp.NPY_VOID:
        rules.emit(writing, x)
    elif writing:
        core.emit_write(x)
    else:
        core.emit_read(x)
    return 0


cdef int emit_input(object x) except -1:
    """Report what NumPy reads to make an array of `x`."""
    if cnp.PyArray_Check(x):
        if is_watched(x):
            emit(False, x)
    elif holds(x):
        rules.convert(x)
    return 0


def read(x):
    """`x` is about to be tested, negated or used as a number."""
    if not is_scalar(x) and is_watched(x):
        emit(False, x)
    return x


cpdef object shown(object x):
    """`x` is about to be formatted."""
    if holds(x, False):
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


include "check/hooks/operators.pxi"
include "check/hooks/indexing.pxi"
include "check/hooks/calls.pxi"
