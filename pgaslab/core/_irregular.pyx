# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
"""The loops of irregular operations: sorting items by owner, applying updates, and a hash table.

They work on one thread's own memory. Lists of places and of values are contiguous, and in range.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

cnp.import_array()

cdef extern from "irregular/sorting.h" nogil:
    void rank_items(const int32_t* threads, size_t count, int n, int64_t* starts, int64_t* positions)
    void place_items(char* target, const int64_t* positions, const char* source, size_t count,
                     size_t width)

cdef extern from "irregular/updates.h" nogil:
    ctypedef struct Updates:
        char* target
        Py_ssize_t stride
        const int64_t* places
        size_t count
        const char* values
        size_t step, width
    ctypedef void (*Update)(Updates updates) noexcept
    Update find_update(const char* ufunc, char kind, size_t width)

cdef extern from "irregular/hashing.h" nogil:
    ctypedef struct Slots:
        uint64_t* slots
        size_t key_words, slot_words, capacity, used
    void find_owners(const uint64_t* keys, size_t words, size_t count, int n, int32_t* threads)
    void sketch_keys(const uint64_t* keys, size_t words, size_t count, int bits, uint32_t* least)
    void find_slots(Slots* table, const uint64_t* keys, size_t count, bint inserting, int64_t* places)
    void prefer_huge_pages(char* start, size_t nbytes)
    void rehash(Slots old, Slots new)
    void empty_slot(Slots* table, size_t place)
    void list_slots(const Slots* table, int64_t* places)

cdef enum:
    # Keys are found so many at a time, and their slots are still in the cache when they are used.
    BLOCK = 1024
    FEWEST_SLOTS = 2 * BLOCK
    # Up to so many slots a table stays nearly empty, since a collision costs more than the memory.
    SPARSE_SLOTS = 1 << 16


cdef inline char* data_of(cnp.ndarray array) noexcept:
    return <char*>cnp.PyArray_DATA(array)


cdef Update loop_for(str name, cnp.dtype dtype):
    if name != "put" and not dtype.isnative:
        return NULL
    return find_update(name.encode(), dtype.kind, dtype.itemsize)


cdef Updates updates_of(cnp.ndarray target, int64_t* places, size_t count, cnp.ndarray values):
    cdef size_t width = cnp.PyArray_ITEMSIZE(target)
    return Updates(data_of(target), cnp.PyArray_STRIDES(target)[0], places, count, data_of(values),
                   width if cnp.PyArray_NDIM(values) else 0, width)


def has_loop(str name, cnp.dtype dtype not None):
    """Tell whether `update` knows a ufunc for this dtype. It always knows "put"."""
    return loop_for(name, dtype) != NULL


def update(str name, cnp.ndarray target not None, cnp.ndarray places not None,
           cnp.ndarray values not None):
    """Do `np.<name>.at(target, places, values)`. `values` has the target's dtype, and may be 0-d."""
    cdef Update loop = loop_for(name, target.dtype)
    cdef Updates updates = updates_of(target, <int64_t*>data_of(places), len(places), values)
    with nogil:
        loop(updates)


def sort(cnp.ndarray threads not None, cnp.ndarray starts not None, cnp.ndarray positions not None,
         list columns not None):
    """Sort items by `threads`, of int32, from the first array of each column into the second.

    Set each item's position, and in `starts` where each thread's items begin and where all end.
    """
    cdef int64_t* places = <int64_t*>data_of(positions)
    rank_items(<int32_t*>data_of(threads), len(threads), len(starts) - 1, <int64_t*>data_of(starts),
               places)
    for source, target in columns:
        place_items(data_of(target), places, data_of(source), len(threads), target.itemsize)


def owners(cnp.ndarray keys not None, int n):
    """Give the thread, of `n`, that has each key. A key is an item of one or more whole words."""
    cdef cnp.ndarray threads = np.empty(len(keys), np.int32)
    find_owners(<uint64_t*>data_of(keys), cnp.PyArray_ITEMSIZE(keys) // 8, len(keys), n,
                <int32_t*>data_of(threads))
    return threads


def sketch(cnp.ndarray keys not None, cnp.ndarray least not None):
    """Lower each of `least`, a power of two of uint32, to the least hash of the keys of its class."""
    sketch_keys(<uint64_t*>data_of(keys), cnp.PyArray_ITEMSIZE(keys) // 8, len(keys),
                (least.size - 1).bit_length(), <uint32_t*>data_of(least))


@cython.final
cdef class Table:
    """A hash table that grows and shrinks. Keys are as for `owners`, and equal if their bytes are."""

    cdef Slots table
    cdef cnp.dtype slot
    #: Each slot's key and value. The key zero is not stored as it is.
    cdef cnp.ndarray keys
    cdef readonly cnp.ndarray values

    def __init__(self, cnp.dtype key not None, cnp.dtype value not None):
        cdef size_t words = key.itemsize // 8 + (value.itemsize + 7) // 8
        self.slot = np.dtype({"names": ["key", "value"], "formats": [key, value],
                              "offsets": [0, key.itemsize], "itemsize": 8 * words})
        self.table = Slots(NULL, key.itemsize // 8, words, 0, 0)
        self.resize(FEWEST_SLOTS)

    def __len__(self):
        return self.table.used

    cdef int resize(self, size_t capacity) except -1:
        cdef Slots new = self.table
        cdef cnp.ndarray memory = np.zeros(8 * new.slot_words * (capacity + 1), np.uint8)
        prefer_huge_pages(data_of(memory), len(memory))
        new.slots, new.capacity = <uint64_t*>data_of(memory), capacity
        if self.table.used:
            with nogil:
                rehash(self.table, new)
        slots = memory.view(self.slot)
        self.table, self.keys, self.values = new, slots["key"], slots["value"]
        return 0

    cdef inline int make_room(self) except -1:
        cdef size_t capacity = self.table.capacity
        if capacity < SPARSE_SLOTS and 16 * self.table.used > capacity:
            return self.resize(4 * capacity)
        return self.resize(2 * capacity) if 8 * (self.table.used + BLOCK) > 5 * capacity else 0

    def reserve(self, size_t entries):
        """Grow in one step to the size that so many entries would bring about."""
        cdef size_t capacity = self.table.capacity
        while 8 * entries > 5 * capacity:
            capacity *= 2
        if capacity > self.table.capacity:
            self.resize(capacity)

    def insert(self, cnp.ndarray keys not None, str name=None, cnp.ndarray values=None):
        """Add the keys that are new, with values of zero, and do `update(name, ...)` on all."""
        cdef Update loop = NULL if name is None else loop_for(name, self.values.dtype)
        cdef int64_t places[BLOCK]
        cdef size_t done = 0, count = len(keys), part
        cdef Updates updates
        while done < count:
            part = min(count - done, <size_t>BLOCK)
            self.make_room()
            find_slots(&self.table, <uint64_t*>data_of(keys) + done * self.table.key_words, part,
                       True, places)
            if loop != NULL:
                updates = updates_of(self.values, places, part, values)
                updates.values += done * updates.step
                loop(updates)
            done += part

    def find(self, cnp.ndarray keys not None):
        """Give each key's place in `values`, or -1."""
        cdef cnp.ndarray places = np.empty(len(keys), np.int64)
        find_slots(&self.table, <uint64_t*>data_of(keys), len(keys), False, <int64_t*>data_of(places))
        return places

    def read(self, cnp.ndarray keys not None, cnp.ndarray found not None, cnp.ndarray values=None):
        """Set `found`, of bool, for each key, and copy the values of those that are."""
        cdef int64_t places[BLOCK]
        cdef size_t done = 0, count = len(keys), part, k, width = cnp.PyArray_ITEMSIZE(self.values)
        cdef char* value
        while done < count:
            part = min(count - done, <size_t>BLOCK)
            find_slots(&self.table, <uint64_t*>data_of(keys) + done * self.table.key_words, part,
                       False, places)
            for k in range(part):
                data_of(found)[done + k] = places[k] >= 0
            for k in range(0 if values is None else part):
                value = data_of(self.values) + max(places[k], 0) * 8 * self.table.slot_words
                if width == 8:
                    memcpy(data_of(values) + (done + k) * 8, value, 8)
                else:
                    memcpy(data_of(values) + (done + k) * width, value, width)
            done += part

    def remove(self, cnp.ndarray keys not None):
        """Remove those of the keys that are there."""
        cdef size_t k, capacity = self.table.capacity
        cdef int64_t place
        for k in range(len(keys)):
            find_slots(&self.table, <uint64_t*>data_of(keys) + k * self.table.key_words, 1, False,
                       &place)
            if place >= 0:
                empty_slot(&self.table, place)
        while capacity > FEWEST_SLOTS and 128 * self.table.used < capacity:
            capacity //= 2
        if capacity < self.table.capacity:
            self.resize(capacity)

    def items(self):
        """Give a copy of all keys, and of their values."""
        cdef cnp.ndarray places = np.empty(self.table.used, np.int64)
        list_slots(&self.table, <int64_t*>data_of(places))
        cdef cnp.ndarray keys = self.keys[places]
        if len(places) and places[0] == self.table.capacity:
            (<uint64_t*>data_of(keys))[0] = 0
        return keys, self.values[places]
