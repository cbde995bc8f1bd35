# Byte strings numbered in the order that they first came: open addressing with linear probing.
# The three buffers are little-endian, so a segment stores them as they are.

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memset

from sion._native.buffers cimport Buffer, append, append_number, extend, load, mix, release, store


# All zeros but for the seed is an empty table. Its owner calls `release_strings`.
cdef struct Strings:
    Buffer slots  # a power of two of them, each 0 or a string's number plus 1
    Buffer bounds  # string n is text[bounds[n]:bounds[n + 1]]
    Buffer text
    size_t count
    uint64_t seed  # anyone can choose a document's words, so the hash must be unpredictable


cdef inline uint64_t load_at(const uint8_t* numbers, size_t index) noexcept nogil:
    return load(numbers + 4 * index, 4)


cdef inline uint64_t hash_string(uint64_t seed, const uint8_t* text, size_t size) noexcept nogil:
    cdef uint64_t state = seed * (2 * size + 1), last = 0
    while size > 8:
        state = mix(state ^ load(text, 8), seed ^ 0x9E3779B97F4A7C15ULL)
        text += 8
        size -= 8
    if size >= 4:
        last = load(text, 4) << 32 | load(text + size - 4, 4)
    elif size:
        last = text[0] << 16 | text[size // 2] << 8 | text[size - 1]
    return mix(mix(state ^ last, seed ^ 0x9E3779B97F4A7C15ULL), 0xD6E8FEB86659FD93ULL)


cdef inline uint8_t* slot_for(Strings* table, const uint8_t* text, size_t size) noexcept nogil:
    """The slot that holds the string, or else the empty one where it belongs."""
    cdef size_t mask = table.slots.size // 4 - 1, at = hash_string(table.seed, text, size) & mask
    cdef uint64_t held = load_at(table.slots.data, at), start
    while held:
        start = load_at(table.bounds.data, held - 1)
        if load_at(table.bounds.data, held) - start == size:
            if memcmp(table.text.data + start, text, size) == 0:
                break
        at = (at + 1) & mask
        held = load_at(table.slots.data, at)
    return table.slots.data + 4 * at


cdef inline bint has_string(Strings* table, const uint8_t* text, size_t size) noexcept nogil:
    return table.count != 0 and load(slot_for(table, text, size), 4) != 0


cdef inline int grow_strings(Strings* table) except -1 nogil:
    cdef size_t number, start, end
    if table.slots.size == 0:
        append_number(&table.bounds, 0, 4)
    extend(&table.slots, table.slots.size or 32)
    memset(table.slots.data, 0, table.slots.size)
    for number in range(table.count):
        start, end = load_at(table.bounds.data, number), load_at(table.bounds.data, number + 1)
        store(slot_for(table, table.text.data + start, end - start), number + 1, 4)
    return 0


cdef inline int64_t number_of(Strings* table, const uint8_t* text, size_t size) except -1 nogil:
    """Adds the string, which is not empty, if it is new."""
    if 8 * table.count >= table.slots.size:
        grow_strings(table)
    cdef uint8_t* slot = slot_for(table, text, size)
    if load(slot, 4) == 0:
        append(&table.text, text, size)
        append_number(&table.bounds, table.text.size, 4)
        table.count += 1
        store(slot, table.count, 4)
    return load(slot, 4) - 1


cdef inline void release_strings(Strings* table) noexcept nogil:
    release(&table.slots)
    release(&table.bounds)
    release(&table.text)
    table.count = 0
