from libc.stdint cimport uint8_t, uint64_t


# Points into the image that its `Run` keeps alive.
cdef struct RunView:
    const uint8_t* records
    const uint8_t* filter
    uint64_t count
    uint64_t filter_words
    uint64_t horizon
    size_t width


cdef class Run:
    cdef const uint8_t[::1] image
    cdef RunView view


# Records that these methods return live as long as the set does.
cdef class RunSet:
    cdef readonly tuple runs
    cdef RunView* views
    cdef size_t count

    cdef const uint8_t* floor(self, const uint8_t* key, size_t key_bytes) noexcept nogil
    cdef const uint8_t* find_digest(self, const uint8_t* digest, uint64_t horizon) noexcept nogil
    cdef void expect_digest(self, const uint8_t* digest, uint64_t horizon) noexcept nogil
