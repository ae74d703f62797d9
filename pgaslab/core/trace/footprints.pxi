# Which bytes an array of any strides takes, for the marks and the checker.

cdef struct Footprint:
    # A view as blocks of `width` bytes from `low` on, along axes of rising, positive strides.
    char* low
    size_t width, span
    int axes
    size_t extents[64]
    size_t strides[64]


cdef bint find_footprint(cnp.ndarray array, Footprint* found) noexcept:
    """Give False for an array of no bytes."""
    cdef int axis, k, kept = 0
    cdef size_t extent, stride
    found.low, found.width, found.axes = data_of(array), cnp.PyArray_ITEMSIZE(array), 0
    for axis in range(cnp.PyArray_NDIM(array)):
        extent, stride = cnp.PyArray_DIMS(array)[axis], abs(cnp.PyArray_STRIDES(array)[axis])
        if extent == 0:
            return False
        if extent == 1 or stride == 0:
            continue
        if cnp.PyArray_STRIDES(array)[axis] < 0:
            found.low -= (extent - 1) * stride
        k = found.axes
        while k and found.strides[k - 1] > stride:
            found.extents[k], found.strides[k] = found.extents[k - 1], found.strides[k - 1]
            k -= 1
        found.extents[k], found.strides[k] = extent, stride
        found.axes += 1
    found.span = found.width
    for axis in range(found.axes):
        extent, stride = found.extents[axis], found.strides[axis]
        found.span += (extent - 1) * stride
        if kept == 0 and stride <= found.width:
            found.width = found.span
        elif kept and stride == found.strides[kept - 1] * found.extents[kept - 1]:
            found.extents[kept - 1] *= extent
        else:
            found.extents[kept], found.strides[kept] = extent, stride
            kept += 1
    found.axes = kept
    return found.width > 0


cdef Footprint strided_footprint(char* first, size_t count, size_t width,
                                 Py_ssize_t stride) noexcept:
    cdef Footprint found
    cdef size_t step = abs(stride), reach = (count - 1) * step
    found.low, found.span = first - (reach if stride < 0 else 0), reach + width
    found.axes = count > 1 and step > width
    found.width = width if found.axes else found.span
    found.extents[0], found.strides[0] = count, step
    return found


cpdef list leading_parts(cnp.ndarray array, size_t count):
    """Give views that hold an array's first `count` elements."""
    if count == count_of(array):
        return [array]
    if count == 0:
        return []
    cdef size_t row = count_of(array) // len(array)
    return [array[:count // row], *leading_parts(array[count // row, ...], count % row)]
