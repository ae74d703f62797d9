# Operators. Those named `..._compiled` serve a `@jit` function that is being interpreted, and
# compute with numbers as its machine code would.

def contains(a, b):
    return a in b


def lacks(a, b):
    return a not in b


cdef object CONTAINS = contains, LACKS = lacks, MOD = operator.mod, IMOD = operator.imod
cdef frozenset COMPARISONS = frozenset(
    [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge])


cdef object apply(object op, object a, object b, bint in_place):
    result = op(a, b)
    if is_scalar(b) and is_scalar(a) or rules is None:
        return result
    if (cnp.PyArray_CheckExact(a) or is_number(a) or type(a) is int or type(a) is float) and (
            cnp.PyArray_CheckExact(b) or is_scalar(b)):
        emit_input(b)
        if is_watched(a):
            emit(False, a)
            if in_place:
                emit(True, a)
    elif (op is CONTAINS or op is LACKS) and not (cnp.PyArray_Check(b) or is_buffer(b)):
        if isinstance(b, (list, tuple)) and (holds(a, False) or holds(b, False)):
            rules.compared(a, b)
    elif type(a) is str and (op is MOD or op is IMOD):
        shown(b)
    elif cnp.PyArray_Check(a) or cnp.PyArray_Check(b) or is_number(a) or is_number(b):
        if holds(a) or holds(b):
            rules.operands(op, a, b, in_place)
    elif is_watched(a) or is_watched(b):
        rules.operands(op, a, b, in_place)
    elif type(a) is type(b) and op in COMPARISONS and (holds(a, False) or holds(b, False)):
        rules.compared(a, b)
    return result


cdef object apply_compiled(object op, object a, object b, bint in_place):
    cdef int overflow = 0
    if rules is None or not (is_scalar(a) and is_scalar(b)):
        return apply(op, a, b, in_place)
    # Python's own arithmetic is the quickest, and differs only where it overflows or raises.
    x = float(a) if type(a) is DOUBLE else int(a) if type(a) is INT64 else a
    y = float(b) if type(b) is DOUBLE else int(b) if type(b) is INT64 else b
    if (type(x) is int or type(x) is float) and (type(y) is int or type(y) is float) and not (
            op is POWER or op is IPOWER or op is SHIFT or op is ISHIFT):
        try:
            result = op(x, y)
            if type(result) is int:
                PyLong_AsLongLongAndOverflow(result, &overflow)
            if not overflow and (type(result) is bool or (x is a and y is b)):
                return result
            if not overflow:
                return INT64(result) if type(result) is int else DOUBLE(result)
        except ZeroDivisionError:
            pass
    return rules.compute(op, a, b)


def operate(op, a, b):
    return apply(op, a, b, False)


def update(op, a, b):
    return apply(op, a, b, True)


def operate_compiled(op, a, b):
    return apply_compiled(op, a, b, False)


def update_compiled(op, a, b):
    return apply_compiled(op, a, b, True)


@cython.final
@cython.freelist(8)
@cython.internal
cdef class Operand:
    """What `x[i]` or `x.a` gives on the left of `+=`."""

    cdef object value
    cdef bint compiled

    cdef object apply_in_place(self, object op, object other):
        if self.compiled:
            return apply_compiled(op, self.value, other, True)
        return apply(op, self.value, other, True)

    def __iadd__(self, other): return self.apply_in_place(operator.iadd, other)
    def __isub__(self, other): return self.apply_in_place(operator.isub, other)
    def __imul__(self, other): return self.apply_in_place(operator.imul, other)
    def __imatmul__(self, other): return self.apply_in_place(operator.imatmul, other)
    def __itruediv__(self, other): return self.apply_in_place(operator.itruediv, other)
    def __ifloordiv__(self, other): return self.apply_in_place(operator.ifloordiv, other)
    def __imod__(self, other): return self.apply_in_place(operator.imod, other)
    def __ipow__(self, other): return self.apply_in_place(IPOWER, other)
    def __ilshift__(self, other): return self.apply_in_place(ISHIFT, other)
    def __irshift__(self, other): return self.apply_in_place(operator.irshift, other)
    def __iand__(self, other): return self.apply_in_place(operator.iand, other)
    def __ior__(self, other): return self.apply_in_place(operator.ior, other)
    def __ixor__(self, other): return self.apply_in_place(operator.ixor, other)


cdef Operand operand(object value, bint compiled):
    cdef Operand made = Operand.__new__(Operand)
    made.value, made.compiled = value, compiled
    return made
