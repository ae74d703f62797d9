# UPC's shared arrays: from an index to a thread and an address, and the access to one element.

cdef extern from "numpy/arrayobject.h":
    object PyArray_Scalar(void* data, cnp.dtype dtype, PyObject* base)
    int PyArray_Pack(cnp.dtype dtype, void* item, object value) except -1

cdef extern from "Python.h":
    Py_ssize_t PyNumber_AsSsize_t(object value, object error) except? -1

cdef struct Axis:
    # `extent` indices, dealt to `grid` places `block` at a time: see `layouts.py`.
    int64_t extent, block, grid

cdef struct Descriptor:
    # An array of int64, written by `upc/_descriptor.py`.
    int64_t offset, origin, allocation, itemsize, strict, owner, freed, tiled, ndim
    Axis flat
    Axis axes[64]  # only `ndim` of them exist

cdef struct Cursor:
    # A translation that has used up the indices before `axis`. `lead` counts them row by row.
    int64_t axis, lead, thread, offset

cdef union Element:
    long double aligned
    char bytes[32]


cdef inline int64_t local_extent(Axis* axis, int64_t place) noexcept nogil:
    cdef int64_t turn = axis.block * axis.grid
    return (axis.extent // turn * axis.block
            + min(max(axis.extent % turn - place * axis.block, 0), axis.block))


cdef inline void deal(Axis* axis, uint64_t index, Cursor* cursor) noexcept nogil:
    cdef uint64_t number = index // <uint64_t>axis.block, turn = number // <uint64_t>axis.grid
    cdef int64_t place = number - turn * axis.grid
    cursor.thread = cursor.thread * axis.grid + place
    if cursor.offset:
        cursor.offset *= local_extent(axis, place)
    cursor.offset += index - (number - turn) * axis.block


cdef inline Address address_in(Descriptor* array, size_t offset) noexcept nogil:
    return Address(offset, offset - array.origin, array.allocation)


cdef class Shared:
    """What `upc.SharedArray` extends: integer indices are served here, others by its methods."""

    cdef Descriptor* descriptor
    cdef Cursor cursor
    cdef bint numeric
    cdef readonly cnp.ndarray _descriptor
    cdef readonly cnp.dtype dtype
    cdef readonly object _whole

    def __init__(self, cnp.ndarray descriptor not None, cnp.dtype dtype not None, whole=None):
        self._descriptor, self.dtype, self._whole = descriptor, dtype, whole
        self.descriptor = <Descriptor*>data_of(descriptor)
        self.numeric = chr(dtype.kind) in "biufc"

    @property
    def _fixed(self):
        """For a sub-array, how many indices lead to it, and their row-by-row count."""
        return self.cursor.axis, self.cursor.lead

    @cython.final
    cdef inline int descend(self, object index, Cursor* cursor) except -1:
        """Use up one index, or give 0 if it is not an integer for an axis that there is."""
        cdef int64_t given
        if rarely(cursor.axis == self.descriptor.ndim):
            return 0
        if is_small_int(<PyObject*>index):
            given = small_int(<PyObject*>index)
        elif isinstance(index, cnp.integer) or (isinstance(index, int) and type(index) is not bool):
            given = PyNumber_AsSsize_t(index, IndexError)
        else:
            return 0
        cdef Axis* axis = &self.descriptor.axes[cursor.axis]
        cdef int64_t at = given + axis.extent if given < 0 else given
        if rarely(<uint64_t>at >= <uint64_t>axis.extent):
            raise self._out_of_range(given, cursor.axis - self.cursor.axis)
        cursor.axis, cursor.lead = cursor.axis + 1, cursor.lead * axis.extent + at
        if self.descriptor.tiled:
            deal(axis, at, cursor)
        return 1

    @cython.final
    cdef inline int follow(self, object index, Cursor* cursor) except -1:
        if rarely(self.descriptor == NULL):
            raise TypeError("a shared array must come from upc.shared()")
        if rarely(self.descriptor.freed):
            raise refusals.freed(self.name)
        cursor[0] = self.cursor
        if type(index) is not tuple:
            return self.descend(index, cursor)
        for part in <tuple>index:
            if not self.descend(part, cursor):
                return 0
        return 1

    @cython.final
    cdef inline int access(self, bint putting, Cursor* cursor, char* local) except -1:
        cdef Descriptor* array = self.descriptor
        if not array.tiled:
            deal(&array.flat, cursor.lead, cursor)
        cdef size_t offset = array.offset + cursor.offset * array.itemsize
        return access_element(putting, cursor.thread + array.owner, address_in(array, offset), local,
                              array.itemsize, array.strict)

    def _thread_of(self, index):
        """Give the owner of an element, or of a sub-array's first."""
        cdef Cursor cursor
        if not self.follow(index, &cursor):
            raise IndexError(f"{index!r} does not name an element or a sub-array of {self.name}")
        while self.descend(0, &cursor):
            pass
        if not self.descriptor.tiled:
            deal(&self.descriptor.flat, cursor.lead, &cursor)
        return cursor.thread + self.descriptor.owner

    def __getitem__(self, index):
        cdef Cursor cursor
        cdef Element element
        cdef Shared part
        if not self.follow(index, &cursor):
            return self._read(index)
        if cursor.axis < self.descriptor.ndim:
            part = Shared.__new__(type(self))
            part._descriptor, part.dtype, part._whole = self._descriptor, self.dtype, self._whole
            part.descriptor, part.numeric, part.cursor = self.descriptor, self.numeric, cursor
            return part
        if rarely(not self.numeric):
            record = np.empty((), self.dtype)
            self.access(False, &cursor, data_of(record))
            return self._unpack(record)
        self.access(False, &cursor, element.bytes)
        value = PyArray_Scalar(element.bytes, self.dtype, NULL)
        # Arithmetic on NumPy's small integers would overflow where C's, which widens them, does not.
        return int(value) if is_integer(self.dtype.kind) and self.descriptor.itemsize < 8 else value

    def __setitem__(self, index, value):
        cdef Cursor cursor
        cdef Element element
        if not self.follow(index, &cursor) or cursor.axis < self.descriptor.ndim:
            self._write(index, value)
        elif self.numeric:
            PyArray_Pack(self.dtype, element.bytes, value)
            self.access(True, &cursor, element.bytes)
        else:
            record = self._pack(value)
            self.access(True, &cursor, data_of(record))
