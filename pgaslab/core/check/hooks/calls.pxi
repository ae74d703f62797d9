# Calls. The rules say once for each function how much attention it needs.

cdef int attention_of(object function) except -1:
    cdef size_t key
    origin = <object>PyMethod_GET_FUNCTION(function) if PyMethod_Check(function) else function
    if PyCFunction_Check(origin):
        # A bound method is made afresh for each call, and would keep its array alive.
        key, origin = method_table(origin), None
    elif PyFunction_Check(origin) or PyType_Check(origin):
        origin = origin if PyType_Check(origin) else <object>PyFunction_GetCode(origin)
        key = <size_t><PyObject*>origin
    else:
        origin = type(origin)
        key = <size_t><PyObject*>origin + 1
    known = attentions.get(key)
    if known is None:
        known = attentions[key] = rules.attention(function)
        key_owners.append(origin)
    return known


cdef bint is_inert(object x) except -1:
    """Can nothing run, and no array come out, when `x` is called or iterated over?"""
    return is_scalar(x) or type(x) in (list, tuple) or type(x) is RANGE or cnp.PyArray_CheckExact(x)


@cython.final
@cython.freelist(8)
@cython.internal
cdef class Callee:
    """Stands for `f` in `f(...)`."""

    cdef object function
    cdef int attention

    cdef bint needs_rules(self, tuple args, dict keywords) except -1:
        if self.attention == ALWAYS:
            return True
        for x in (args + tuple(keywords.values()) if keywords else args):
            if self.attention == ARGUMENTS:
                if is_watched(x):
                    return True
            elif self.attention == CALLBACKS and not is_inert(x):
                return True
            elif holds(x, self.attention == MEMORY):
                return True
        if PyType_Check(self.function):
            return False
        x = getattr(self.function, "__self__", None)
        return holds(x) if type(x) is CTYPES else is_watched(x)

    def __call__(self, /, *args, **keywords):
        if rules is None or not self.needs_rules(args, keywords):
            return PyObject_Call(self.function, args, keywords)
        call = rules.plan(self.function, args, keywords)
        return call.finish(PyObject_Call(call.function, call.args, call.keywords))

    def __getattr__(self, name):
        return getattr(self.function, name)


cpdef object callee(object function):
    if rules is None or type(function) is Callee or not callable(function):
        return function
    cdef int attention = attention_of(function)
    if attention == NEVER:
        return function
    cdef Callee made = Callee.__new__(Callee)
    made.function, made.attention = function, attention
    return made


def callee_compiled(function):
    return callee(function if rules is None else rules.as_compiled(function))
