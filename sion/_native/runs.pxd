from cpython.object cimport PyObject
from libc.stdint cimport uint8_t, uint64_t


# Points into what its `Run` keeps alive.
cdef struct RunView:
    const uint8_t* records
    const uint8_t* filter
    const uint8_t* checksums  # if it has any
    uint8_t* checked  # a flag for each checksum, set once its group has been found whole
    PyObject* name
    uint64_t count
    uint64_t filter_words
    uint64_t horizon
    size_t width


cdef class Run:
    cdef const uint8_t[::1] image
    cdef str name
    cdef RunView view


# A search returns whether it found a record, which then lives as long as the set does.
cdef class RunSet:
    cdef readonly tuple runs
    cdef RunView* views
    cdef size_t count

    cdef int floor(self, const uint8_t* key, size_t size, const uint8_t** found) except -1 nogil
    cdef int find_digest(
        self, const uint8_t* digest, uint64_t horizon, uint64_t* position
    ) except -1 nogil
    cdef void expect_digest(self, const uint8_t* digest, uint64_t horizon) noexcept nogil
