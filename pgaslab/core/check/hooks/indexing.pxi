# Subscripts, attributes that are assigned to, iteration and unpacking.

cdef int form_of(cnp.ndarray array, object index, cnp.int64_t* offset) except -1:
    """Tell what an index selects, and where if that is one element. NumPy checks the bounds."""
    cdef tuple parts = <tuple>index if type(index) is tuple else (index,)
    cdef int axis = 0, form = ELEMENT if len(parts) == cnp.PyArray_NDIM(array) else VIEW
    cdef int overflow = 0
    cdef cnp.int64_t at
    offset[0] = 0
    for part in parts:
        if not is_integer(part):
            if not (type(part) is slice or part is None or part is Ellipsis or type(part) is str):
                return FANCY
            form = VIEW
        elif form == ELEMENT:
            at = PyLong_AsLongLongAndOverflow(part, &overflow)
            at += cnp.PyArray_DIMS(array)[axis] if at < 0 else 0
            offset[0] += at * cnp.PyArray_STRIDES(array)[axis]
        axis += 1
    # An element of a structured array is a view too.
    return FANCY if form == ELEMENT and cnp.PyArray_TYPE(array) == cnp.NPY_VOID else form


cdef object fetch(object target, object index):
    cdef cnp.int64_t offset
    cdef int form = FANCY
    result = PyObject_GetItem(target, index)
    if rules is None:
        return result
    if cnp.PyArray_Check(target):
        form = form_of(<cnp.ndarray>target, index, &offset)
    if form == ELEMENT:
        core.emit_element(False, target, offset)
    elif form == FANCY and (is_watched(target) or holds(index, False)):
        rules.fetched(target, index, result)
    return result


cdef inline bint only_keeps(object target, object index) except -1:
    """Whether a store in `target` reads nothing, or is seen by the user's own `__setitem__`."""
    if isinstance(target, list):
        return is_integer(index)
    if rules is None or isinstance(target, dict):
        return True
    return not cnp.PyArray_Check(target) and origin_of(type(target)) == USERS


cdef int store(object target, object index, object value, bint in_place) except -1:
    """With `in_place`, `value` is what `target[index]` gave, and its change has been reported."""
    cdef cnp.int64_t offset
    cdef int form = FANCY
    if rules is not None and cnp.PyArray_Check(target):
        if cnp.PyArray_TYPE(<cnp.ndarray>target) != cnp.NPY_OBJECT:
            form = form_of(<cnp.ndarray>target, index, &offset)
    if form == FANCY:
        report = None
        if not only_keeps(target, index):
            if is_watched(target) or holds(index) or holds(value):
                report = rules.storing(target, index, value)
        PyObject_SetItem(target, index, value)
        if report is not None:
            report(None)
        return 0
    PyObject_SetItem(target, index, value)
    if form == ELEMENT:
        emit_input(value)
        core.emit_element(True, target, offset)
    elif not in_place:
        emit_input(value)
        if is_watched(target):
            emit(True, PyObject_GetItem(target, index))
    return 0


@cython.final
@cython.freelist(8)
@cython.internal
cdef class Items:
    """Stands for `x` in `x[i]`."""

    cdef object target, taken
    cdef bint updating, compiled

    def __getitem__(self, index):
        value = fetch(self.target, index)
        if not self.updating:
            return value
        self.taken = value
        return operand(value, self.compiled)

    def __setitem__(self, index, value):
        try:
            store(self.target, index, value, self.updating and value is self.taken)
            return
        except OverflowError:
            if not self.compiled or rules is None:
                raise
        store(self.target, index, rules.cast(value, self.target.dtype), False)


cdef Items items(object target, bint updating, bint compiled):
    cdef Items made = Items.__new__(Items)
    made.target, made.updating, made.compiled = target, updating, compiled
    return made


def at(x):
    return x if isinstance(x, dict) or PyType_Check(x) else items(x, False, False)


def at_compiled(x):
    return x if PyType_Check(x) else items(x, False, True)


def updating(x):
    return items(x, True, False)


def updating_compiled(x):
    return items(x, True, True)


@cython.final
@cython.freelist(8)
@cython.internal
cdef class Attributes:
    """Stands for `x` in `x.a = ...` and `x.a += ...`."""

    cdef object target, taken
    cdef bint compiled

    def __getattribute__(self, name):
        self.taken = getattr(self.target, name)
        if is_watched(self.target):
            rules.fetched_attribute(self.target, name)
        return operand(self.taken, self.compiled)

    def __setattr__(self, name, value):
        setattr(self.target, name, value)
        if rules is not None and not (value is self.taken and cnp.PyArray_Check(value)):
            if (name == "local" or cnp.PyArray_Check(self.target) or is_record(self.target)
                    or is_watched(value) and origin_of(type(self.target)) == LIBRARY):
                rules.assigned(self.target, name, value)


def owner(x):
    cdef Attributes made = Attributes.__new__(Attributes)
    made.target = x
    return made


def owner_compiled(x):
    cdef Attributes made = Attributes.__new__(Attributes)
    made.target, made.compiled = x, True
    return made


@cython.final
@cython.internal
cdef class Elements:
    """Goes along an array of one axis, and reads each element when it is asked for."""

    cdef object array
    cdef Py_ssize_t index

    def __iter__(self):
        return self

    def __next__(self):
        if self.array is None or self.index >= len(self.array):
            self.array = None
            raise StopIteration
        self.index += 1
        return fetch(self.array, self.index - 1)


cpdef object each(object x):
    """`x` is about to be iterated over. An array of several axes gives only views."""
    cdef Elements made
    if cnp.PyArray_Check(x):
        if cnp.PyArray_NDIM(<cnp.ndarray>x) == 1 and is_watched(x):
            made = Elements.__new__(Elements)
            made.array = x
            return made
    elif is_watched(x):
        return rules.iterate(x)
    return x


def each_unpacked(x, pattern):
    """The same, where each item is unpacked."""
    return map(unpacked, each(x), repeat(pattern))


cpdef object unpacked(object x, tuple pattern):
    """`x` is about to be unpacked: `pattern` has None for a name, ... for a star, or a tuple."""
    cdef bint nested = False
    for part in pattern:
        nested |= type(part) is tuple
    cdef bint taken = nested and PyIter_Check(x) and type(x) is not FLAT
    if taken:
        x = tuple(x if ... in pattern else islice(x, len(pattern) + 1))
    if holds(x, False) if nested else is_watched(x):
        rules.unpack(x, pattern)
    # Python words the error for a tuple of the wrong length differently.
    return iter(x) if taken else x
