# Reading and writing numbers, and a byte buffer that grows.

from libc.stdint cimport uint8_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memcpy


cdef extern from "bytes.h" nogil:
    # Little-endian, but for the `_big` pair, whose numbers sort as their bytes do.
    uint64_t load "sion_load"(const uint8_t* source, int width)
    void store "sion_store"(uint8_t* target, uint64_t value, int width)
    uint64_t load_big "sion_load_big"(const uint8_t* source, int width)
    void store_big "sion_store_big"(uint8_t* target, uint64_t value, int width)
    uint64_t mix "sion_mix"(uint64_t a, uint64_t b)
    void prefetch "sion_prefetch"(const void* address)


# All zeros is an empty buffer. Its owner calls `release`. Growing moves `data`.
cdef struct Buffer:
    uint8_t* data
    size_t size
    size_t capacity


cdef inline void* allocate(size_t count, size_t size) except NULL nogil:
    """Zeroed memory, which the caller frees."""
    cdef void* memory = calloc(count or 1, size)
    if memory == NULL:
        with gil:
            raise MemoryError()
    return memory


cdef inline uint8_t* extend(Buffer* buffer, size_t count) except NULL nogil:
    """Adds `count` bytes for the caller to fill, and returns where they start."""
    cdef size_t needed = buffer.size + count
    cdef size_t capacity
    cdef void* moved
    if needed > buffer.capacity or buffer.data == NULL:
        capacity = max(needed, 2 * buffer.capacity, <size_t>256)
        moved = realloc(buffer.data, capacity)
        if moved == NULL:
            with gil:
                raise MemoryError()
        buffer.data = <uint8_t*>moved
        buffer.capacity = capacity
    buffer.size = needed
    return buffer.data + needed - count


cdef inline int append(Buffer* buffer, const void* source, size_t count) except -1 nogil:
    if count:
        memcpy(extend(buffer, count), source, count)
    return 0


cdef inline int append_number(Buffer* buffer, uint64_t value, int width) except -1 nogil:
    store(extend(buffer, width), value, width)
    return 0


cdef inline bytes contents(Buffer* buffer):
    return buffer.data[:buffer.size] if buffer.size else b""


cdef inline void release(Buffer* buffer) noexcept nogil:
    free(buffer.data)
    buffer[0] = Buffer(NULL, 0, 0)


cdef inline const uint8_t* exactly(bytes data, Py_ssize_t length) except NULL:
    """The bytes of a key or an id, which Python callers could get wrong."""
    if data is None or len(data) != length:
        raise ValueError(f"expected {length} bytes")
    return data
