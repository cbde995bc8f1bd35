from libc.stdint cimport uint8_t, uint64_t

from sion._native.buffers cimport Buffer

cdef enum:
    PAGE_BITS = 6
    PAGE_SLOTS = 64
    TIERS = 6


# The tree owns its pages. What `objects` points to belongs to the state.
cdef struct Page:
    # A heap: node 1 is the page's root, the children of n are 2n and 2n + 1, and the last
    # PAGE_SLOTS nodes are leaf hashes in tier 0, or else the roots of pages one tier down.
    uint8_t[2 * PAGE_SLOTS][32] nodes
    void* objects[PAGE_SLOTS]
    uint64_t queued  # a bit for each inner node that waits to be hashed
    uint64_t index
    int tier
    bint unsaved


cdef class PagedTree:
    cdef readonly uint64_t size
    cdef object read_pages
    cdef uint8_t[32] top
    cdef Buffer[TIERS] directory
    cdef Buffer changed
    cdef Buffer unsaved

    cdef Page* resident(self, int tier, uint64_t index) noexcept nogil
    cdef Page* new_page(self, int tier, uint64_t index) except NULL nogil
    cdef Page* upper_page(self, int tier, uint64_t index) except NULL nogil
    cdef Page* adopt(self, int tier, uint64_t index, const uint8_t* hashes) except NULL nogil
    cdef void drop(self, Page* page) noexcept nogil
    cdef Page* add_leaf(self) except NULL nogil
    cdef int set_child(self, Page* page, int child, const uint8_t* digest) except -1 nogil
    cdef int rehash(self) except -1 nogil
    cdef int hash_parents(self) except -1 nogil
    cdef list path(self, uint64_t slot)


cdef inline bytes page_key(int tier, uint64_t index):
    return bytes((tier,)) + index.to_bytes(8, "big")
