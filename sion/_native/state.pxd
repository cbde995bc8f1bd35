from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from sion._native.buffers cimport Buffer
from sion._native.runs cimport RunSet
from sion._native.table cimport VALUE_AT, Entry, Table
from sion._native.tree cimport Page, PagedTree


# The state owns every entry. A pointer to one is good until the next `seal` or `evict`, and a
# pointer to its value until it is resized. One thread uses a state at a time.
cdef class State:
    cdef public RunSet slots
    cdef readonly size_t resident_bytes
    cdef PagedTree tree
    cdef Table table
    cdef Buffer touched
    cdef Buffer unnumbered
    cdef Buffer wanted

    # The entry of a key, with an empty value if there is no such object.
    cdef Entry* find(self, const uint8_t* key) except NULL nogil
    # Call before changing an entry's value in place.
    cdef int touch(self, Entry* entry) except -1 nogil
    cdef int assign(self, Entry* entry, const uint8_t* value, uint32_t length) except -1 nogil
    # Notes a key that is about to be needed, so that `load_wanted` can read pages in bulk.
    cdef int want(self, const uint8_t* key) except -1 nogil
    cdef int load_wanted(self) except -1 nogil

    cdef int64_t floor_slot(self, const uint8_t* key, bint* exact) except -1 nogil
    cdef int want_slot(self, uint64_t slot) except -1 nogil
    cdef Entry* at_slot(self, uint64_t slot) except NULL nogil
    cdef Entry* indexed(self, const uint8_t* key, uint64_t slot) except NULL nogil
    cdef Entry* new_entry(self, const uint8_t* key) except NULL nogil
    cdef Entry* add_unnumbered(self, const uint8_t* key, uint64_t below) except NULL nogil
    cdef int resize(self, Entry* entry, uint32_t length) except -1 nogil
    cdef void discard(self, Entry* entry) noexcept nogil
    cdef int load_page(self, uint64_t index, const uint8_t* data, size_t size) except -1 nogil
    cdef int number_new_objects(self, Buffer* records) except -1 nogil
    cdef int hash_touched(self, int64_t* created) except -1 nogil
    cdef bytes encode_page(self, Page* page)


cdef inline uint8_t* value_of(Entry* entry) noexcept nogil:
    return entry.leaf + VALUE_AT
