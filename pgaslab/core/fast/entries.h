/* Looks at arrays and integers without taking a reference or calling into a library. */
#include <Python.h>
#include <numpy/arrayobject.h>

typedef PyObject *(*Entry)(PyObject *, PyObject **, Py_ssize_t, PyObject *);
typedef struct {
    PyMethodDef method;
    Entry full;
} Route;

/* Make a builtin with the name and the documentation of `routine`, that enters at `fast`. */
static PyObject *reroute(Route *route, PyObject *routine, Entry fast) {
    if (!PyCFunction_Check(routine) || PyCFunction_GET_FLAGS(routine) != (METH_FASTCALL | METH_KEYWORDS))
        return Py_NewRef(routine);
    PyCFunctionObject *full = (PyCFunctionObject *)routine;
    route->method = *full->m_ml;
    route->full = (Entry)(void (*)(void))route->method.ml_meth;
    route->method.ml_meth = (PyCFunction)(void (*)(void))fast;
    return PyCFunction_NewEx(&route->method, full->m_self, full->m_module);
}

#define plain(a) ((PyArrayObject *)(a))
#define is_plain_array(a, flags) \
    (Py_IS_TYPE(a, &PyArray_Type) && PyArray_CHKFLAGS(plain(a), (flags) | NPY_ARRAY_C_CONTIGUOUS))
#define plain_axes(a) PyArray_NDIM(plain(a))
#define plain_data(a) PyArray_BYTES(plain(a))
#define plain_dtype(a) PyArray_DESCR(plain(a))
#define plain_itemsize(a) ((size_t)PyArray_ITEMSIZE(plain(a)))
#define plain_kind(a) (PyArray_ISNOTSWAPPED(plain(a)) ? plain_dtype(a)->kind : 'V')
#define holds_int64(a) (PyArray_TYPE(plain(a)) == NPY_INT64 && PyArray_ISNOTSWAPPED(plain(a)))
#define holds_float64(a) (PyArray_TYPE(plain(a)) == NPY_FLOAT64 && PyArray_ISNOTSWAPPED(plain(a)))
#define new_none() Py_NewRef(Py_None)

static inline size_t plain_count(PyObject *array) {
    int axes = PyArray_NDIM(plain(array));
    if (axes == 1) return PyArray_DIMS(plain(array))[0];
    size_t count = 1;
    while (axes) count *= PyArray_DIMS(plain(array))[--axes];
    return count;
}

/* A small integer has one digit, of 30 bits. */
#if PY_VERSION_HEX >= 0x030C0000
#define is_small_int(v) (PyLong_CheckExact(v) && PyUnstable_Long_IsCompact((PyLongObject *)(v)))
#define small_int(v) ((int64_t)PyUnstable_Long_CompactValue((PyLongObject *)(v)))
#else
#define is_small_int(v) (PyLong_CheckExact(v) && (size_t)(Py_SIZE(v) + 1) <= 2)
#define small_int(v) (Py_SIZE(v) * (int64_t)((PyLongObject *)(v))->ob_digit[0])
#endif
