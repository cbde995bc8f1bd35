# The resident objects of the state, by key: open addressing with linear probing.

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcmp

from sion._native.buffers cimport allocate, load, mix, prefetch

cdef enum:
    KEY_SIZE = 33  # a kind and an id
    VALUE_AT = 2 * KEY_SIZE
    INLINE_VALUE_MAX = 8  # a bare balance, which is what most objects are


cdef struct Entry:
    # The key, the next key in order, and the value. Points at `small` until the value outgrows it.
    uint8_t* leaf
    uint64_t slot  # or, while it has none, the slot of the greatest key below it
    uint32_t length  # of the value; an empty value is an absent object
    uint8_t dirty
    uint8_t[VALUE_AT + INLINE_VALUE_MAX] small


cdef struct Cell:
    uint64_t hash
    Entry* entry


# Owns `cells` but not the entries.
cdef struct Table:
    Cell* cells
    size_t mask
    size_t count
    # Anyone can choose a payee's id, so the hash must be unpredictable.
    uint64_t[4] secret


cdef inline uint64_t hash_key(const Table* table, const uint8_t* key) noexcept nogil:
    cdef const uint64_t* secret = &table.secret[0]
    return (
        mix(load(key + 1, 8) ^ secret[0], load(key + 9, 8) ^ secret[1])
        + mix(load(key + 17, 8) ^ secret[2], load(key + 25, 8) ^ secret[3])
        + key[0] * secret[0]
    )


cdef inline Entry* table_get(const Table* table, const uint8_t* key) noexcept nogil:
    cdef uint64_t wanted = hash_key(table, key)
    cdef size_t at = wanted & table.mask
    while table.cells[at].entry != NULL:
        if table.cells[at].hash == wanted:
            if memcmp(table.cells[at].entry.small, key, KEY_SIZE) == 0:
                break
        at = (at + 1) & table.mask
    return table.cells[at].entry


cdef inline void table_expect(const Table* table, const uint8_t* key) noexcept nogil:
    prefetch(table.cells + (hash_key(table, key) & table.mask))


cdef inline Entry* table_guess(const Table* table, const uint8_t* key) noexcept nogil:
    """By the hash alone, so that it waits for no entry. It is wrong once in 2**64."""
    cdef uint64_t wanted = hash_key(table, key)
    cdef size_t at = wanted & table.mask
    while table.cells[at].entry != NULL and table.cells[at].hash != wanted:
        at = (at + 1) & table.mask
    return table.cells[at].entry


cdef inline void expect_entry(const Entry* entry) noexcept nogil:
    prefetch(entry)
    prefetch(<const uint8_t*>(entry + 1) - 1)


cdef inline void table_place(Table* table, Cell cell) noexcept nogil:
    cdef size_t at = cell.hash & table.mask
    while table.cells[at].entry != NULL:
        at = (at + 1) & table.mask
    table.cells[at] = cell


cdef inline int table_reserve(Table* table, size_t more) except -1 nogil:
    cdef Cell* old = table.cells
    cdef size_t old_size = table.mask + 1 if old != NULL else 0, size = old_size or 64, at
    while 2 * (table.count + more) > size:
        size *= 2
    if size == old_size:
        return 0
    table.cells = <Cell*>allocate(size, sizeof(Cell))
    table.mask = size - 1
    for at in range(old_size):
        if old[at].entry != NULL:
            table_place(table, old[at])
    free(old)
    return 0


cdef inline void table_add(Table* table, Entry* entry) noexcept nogil:
    """After `table_reserve`."""
    table_place(table, Cell(hash_key(table, entry.small), entry))
    table.count += 1


cdef inline void table_remove(Table* table, Entry* entry) noexcept nogil:
    cdef size_t mask = table.mask, gap = hash_key(table, entry.small) & mask
    while table.cells[gap].entry != entry:
        gap = (gap + 1) & mask
    # Moves back each later cell that the gap would cut off from its home.
    cdef size_t at = (gap + 1) & mask
    while table.cells[at].entry != NULL:
        if (at - table.cells[at].hash) & mask >= (at - gap) & mask:
            table.cells[gap] = table.cells[at]
            gap = at
        at = (at + 1) & mask
    table.cells[gap].entry = NULL
    table.count -= 1
