"""The ledger's objects under one Merkle root, with proofs of presence and of absence.

Objects take slots in the order that they were made, so those that are used together share pages
and tree nodes. Each leaf also names the next key in order, which is what proves that a key is
absent. Slot 0 holds the lowest possible key, so every key has a leaf at or below it.

Pages load when first needed and can be evicted once saved. `slots` indexes every key's slot.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, qsort
from libc.string cimport memcmp, memcpy, memset

from sion._native.buffers cimport (
    allocate, append, contents, exactly, extend, load, load_big, prefetch, release, store, store_big
)
from sion._native.merkle cimport hash_many
from sion._native.table cimport (
    INLINE_VALUE_MAX, KEY_SIZE, expect_entry, table_add, table_expect, table_get, table_guess,
    table_remove, table_reserve
)
from sion._native.tree cimport PAGE_BITS, PAGE_SLOTS, page_key

import os

from blake3 import blake3

from sion._native.tree import DamagedState

cdef enum:
    FIRST_KIND_WITHOUT_MONEY = 64
    SLOT_SIZE = 7
    LANES_BATCH = 256
    LOOKAHEAD = 16
    ENTRY_OVERHEAD = 64  # the allocator's header and the table's cells

KEY_BYTES = KEY_SIZE
SLOT_RECORD_BYTES = KEY_SIZE + SLOT_SIZE
OBJECT_KEY = blake3(derive_key_context="sion 1 state object").digest()

cdef const uint8_t* object_key = exactly(OBJECT_KEY, 32)


cdef struct Touched:
    Entry* entry
    uint64_t money_before


cdef inline uint64_t money_in(Entry* entry) noexcept nogil:
    if entry.small[0] >= FIRST_KIND_WITHOUT_MONEY or entry.length < 8:
        return 0
    return load(value_of(entry), 8)


cdef int by_key(const void* left, const void* right) noexcept nogil:
    return memcmp((<Entry**>left)[0].small, (<Entry**>right)[0].small, KEY_SIZE)


cdef const uint8_t* checked_key(bytes key) except NULL:
    cdef const uint8_t* data = exactly(key, KEY_SIZE)
    if data[0] == 0 or data[0] == 255:
        raise ValueError("the kinds 0 and 255 mark the ends of the key space")
    return data


cdef class State:
    def __cinit__(self, uint64_t size, bytes root, RunSet slots not None, read_pages):
        self.slots = slots
        self.tree = PagedTree(size, root, read_pages)
        cdef bytes secret = os.urandom(sizeof(self.table.secret))
        memcpy(self.table.secret, <const uint8_t*>secret, len(secret))
        table_reserve(&self.table, 1)
        cdef Entry* lowest
        if size == 0:
            lowest = self.new_entry(bytes(KEY_SIZE))
            memset(lowest.leaf + KEY_SIZE, 255, KEY_SIZE)
            self.tree.add_leaf().objects[0] = lowest
            self.resident_bytes += sizeof(Page)
            self.touch(lowest)

    def __dealloc__(self):
        cdef size_t at
        cdef Entry* entry
        for at in range(self.table.mask + 1 if self.table.cells != NULL else 0):
            entry = self.table.cells[at].entry
            if entry != NULL and entry.leaf != entry.small:
                free(entry.leaf)
            free(entry)
        free(self.table.cells)
        release(&self.touched)
        release(&self.unnumbered)
        release(&self.wanted)

    # Reading and writing

    cdef Entry* find(self, const uint8_t* key) except NULL nogil:
        cdef Entry* entry = table_get(&self.table, key)
        if entry != NULL:
            return entry
        cdef bint exact
        cdef uint64_t slot = self.floor_slot(key, &exact)
        return self.indexed(key, slot) if exact else self.add_unnumbered(key, slot)

    cdef int touch(self, Entry* entry) except -1 nogil:
        if not entry.dirty:
            (<Touched*>extend(&self.touched, sizeof(Touched)))[0] = Touched(entry, money_in(entry))
            entry.dirty = True
        return 0

    cdef int assign(self, Entry* entry, const uint8_t* value, uint32_t length) except -1 nogil:
        self.touch(entry)
        self.resize(entry, length)
        memcpy(value_of(entry), value, length)
        return 0

    def get(self, bytes key):
        cdef const uint8_t* wanted = checked_key(key)
        cdef Entry* entry = table_get(&self.table, wanted)
        cdef bint exact
        cdef uint64_t slot
        if entry == NULL:
            slot = self.floor_slot(wanted, &exact)
            if not exact:
                return b""
            entry = self.indexed(wanted, slot)
        return value_of(entry)[:entry.length]

    def put(self, bytes key, bytes value not None):
        cdef Entry* entry = self.find(checked_key(key))
        if value or entry.length:
            self.assign(entry, value, len(value))

    def prove(self, bytes key):
        cdef bint exact
        cdef Entry* entry = self.at_slot(self.floor_slot(checked_key(key), &exact))
        return entry.leaf[:VALUE_AT + entry.length], entry.slot, self.tree.path(entry.slot)

    def next_key(self, bytes key):
        cdef bint exact
        cdef Entry* entry = self.at_slot(self.floor_slot(exactly(key, KEY_SIZE), &exact))
        return entry.leaf[KEY_SIZE:VALUE_AT]

    cdef int64_t floor_slot(self, const uint8_t* key, bint* exact) except -1 nogil:
        cdef const uint8_t* record = NULL
        cdef bint found = self.slots.floor(key, KEY_SIZE, &record)
        exact[0] = found and memcmp(record, key, KEY_SIZE) == 0
        return load_big(record + KEY_SIZE, SLOT_SIZE) if found else 0

    # Entries

    cdef Entry* new_entry(self, const uint8_t* key) except NULL nogil:
        table_reserve(&self.table, 1)
        cdef Entry* entry = <Entry*>allocate(1, sizeof(Entry))
        entry.leaf = entry.small
        memcpy(entry.small, key, KEY_SIZE)
        table_add(&self.table, entry)
        self.resident_bytes += sizeof(Entry) + ENTRY_OVERHEAD
        return entry

    cdef Entry* add_unnumbered(self, const uint8_t* key, uint64_t below) except NULL nogil:
        """Stands for an absent object until the block ends, and becomes one if it is written."""
        cdef Entry* entry = self.new_entry(key)
        entry.slot = below
        append(&self.unnumbered, &entry, sizeof(Entry*))
        return entry

    cdef int resize(self, Entry* entry, uint32_t length) except -1 nogil:
        if length == entry.length:
            return 0
        cdef uint8_t* leaf = entry.small
        if length > INLINE_VALUE_MAX:
            leaf = <uint8_t*>allocate(VALUE_AT + length, 1)
            self.resident_bytes += VALUE_AT + length
        if leaf != entry.leaf:
            memcpy(leaf, entry.leaf, VALUE_AT)
        if entry.leaf != entry.small:
            free(entry.leaf)
            self.resident_bytes -= VALUE_AT + entry.length
        entry.leaf, entry.length = leaf, length
        return 0

    cdef void discard(self, Entry* entry) noexcept nogil:
        table_remove(&self.table, entry)
        if entry.leaf != entry.small:
            free(entry.leaf)
            self.resident_bytes -= VALUE_AT + entry.length
        free(entry)
        self.resident_bytes -= sizeof(Entry) + ENTRY_OVERHEAD

    # Ending a block

    def seal(self):
        cdef Buffer records = Buffer(NULL, 0, 0)
        cdef int64_t created = 0
        try:
            with nogil:
                self.number_new_objects(&records)
                self.hash_touched(&created)
                self.tree.rehash()
            return self.tree.top[:32], contents(&records), created
        finally:
            release(&records)

    cdef int number_new_objects(self, Buffer* records) except -1 nogil:
        """Gives the block's new objects slots in key order, and links each in after its floor."""
        cdef Entry** entries = <Entry**>self.unnumbered.data
        cdef Entry* entry
        cdef Entry* below
        cdef size_t count = 0, index
        for index in range(self.unnumbered.size // sizeof(Entry*)):
            entry = entries[index]
            if entry.dirty:
                self.want_slot(entry.slot)
                entries[count] = entry
                count += 1
            else:
                self.discard(entry)
        self.unnumbered.size = 0
        if count == 0:
            return 0
        self.want_slot(self.tree.size - 1)
        self.load_wanted()
        qsort(entries, count, sizeof(Entry*), by_key)

        cdef uint64_t previous_floor = 0
        for index in range(count):
            entry = entries[index]
            if index and entry.slot == previous_floor:
                below = entries[index - 1]
            else:
                below = self.at_slot(entry.slot)
            previous_floor = entry.slot
            self.touch(below)
            memcpy(entry.leaf + KEY_SIZE, below.leaf + KEY_SIZE, KEY_SIZE)
            memcpy(below.leaf + KEY_SIZE, entry.small, KEY_SIZE)
            entry.slot = self.tree.size
            self.tree.add_leaf().objects[entry.slot % PAGE_SLOTS] = entry
            if entry.slot % PAGE_SLOTS == 0:
                self.resident_bytes += sizeof(Page)
            append(records, entry.small, KEY_SIZE)
            store_big(extend(records, SLOT_SIZE), entry.slot, SLOT_SIZE)
        return 0

    cdef int hash_touched(self, int64_t* created) except -1 nogil:
        cdef Touched* touched = <Touched*>self.touched.data
        cdef size_t left = self.touched.size // sizeof(Touched), lanes, index
        cdef const uint8_t* leaves[LANES_BATCH]
        cdef uint32_t[LANES_BATCH] lengths
        cdef uint8_t[LANES_BATCH][32] digests
        cdef uint64_t change = 0
        cdef Entry* entry
        cdef Page* page
        while left:
            lanes = min(left, <size_t>LANES_BATCH)
            for index in range(lanes):
                if index + LOOKAHEAD < left:
                    expect_entry(touched[index + LOOKAHEAD].entry)
                entry = touched[index].entry
                page = self.tree.resident(0, entry.slot >> PAGE_BITS)
                prefetch(&page.unsaved)
                prefetch(page.nodes[PAGE_SLOTS + entry.slot % PAGE_SLOTS])
                leaves[index], lengths[index] = entry.leaf, VALUE_AT + entry.length
                change += money_in(entry) - touched[index].money_before
                entry.dirty = False
            hash_many(object_key, leaves, lengths, lanes, digests[0])
            for index in range(lanes):
                entry = touched[index].entry
                self.tree.set_child(
                    self.tree.resident(0, entry.slot >> PAGE_BITS),
                    entry.slot % PAGE_SLOTS,
                    digests[index],
                )
            touched += lanes
            left -= lanes
        self.touched.size = 0
        created[0] = <int64_t>change
        return 0

    # Pages. A stored page of objects is each leaf after its four-byte length.

    cdef int want(self, const uint8_t* key) except -1 nogil:
        cdef bint exact
        cdef uint64_t slot
        if table_guess(&self.table, key) == NULL:
            slot = self.floor_slot(key, &exact)
            if exact:
                self.want_slot(slot)
            else:
                self.add_unnumbered(key, slot)
        return 0

    cdef int want_slot(self, uint64_t slot) except -1 nogil:
        cdef uint64_t index = slot >> PAGE_BITS
        if self.tree.resident(0, index) == NULL:
            append(&self.wanted, &index, sizeof(index))
        return 0

    cdef int load_wanted(self) except -1 nogil:
        cdef size_t count = self.wanted.size // sizeof(uint64_t), at, size
        cdef uint64_t index
        cdef const uint8_t* data
        if count == 0:
            return 0
        self.wanted.size = 0
        with gil:
            distinct = set()
            for at in range(count):
                distinct.add((<uint64_t*>self.wanted.data)[at])
            indexes, keys = sorted(distinct), []
            for index in indexes:
                keys.append(page_key(0, index))
            for index, stored in zip(indexes, self.tree.read_pages(keys)):
                if stored is None:
                    raise DamagedState(f"page 0/{index} of the stored state is missing")
                data, size = stored, len(stored)
                self.load_page(index, data, size)
        return 0

    cdef Entry* at_slot(self, uint64_t slot) except NULL nogil:
        if slot >= self.tree.size:
            with gil:
                raise DamagedState(f"the index of keys names slot {slot}, which the state lacks")
        self.want_slot(slot)
        self.load_wanted()
        cdef void* entry = self.tree.resident(0, slot >> PAGE_BITS).objects[slot % PAGE_SLOTS]
        if entry == NULL:
            with gil:
                raise DamagedState(f"the stored state ends before slot {slot}")
        return <Entry*>entry

    cdef Entry* indexed(self, const uint8_t* key, uint64_t slot) except NULL nogil:
        """No root covers the index, and the validator trusts an object to be of its key's kind."""
        cdef Entry* entry = self.at_slot(slot)
        if memcmp(entry.small, key, KEY_SIZE):
            with gil:
                raise DamagedState(f"the index of keys names slot {slot} for another object")
        return entry

    cdef int load_page(self, uint64_t index, const uint8_t* data, size_t size) except -1 nogil:
        cdef const uint8_t* leaves[PAGE_SLOTS]
        cdef uint32_t[PAGE_SLOTS] lengths
        cdef uint8_t[PAGE_SLOTS][32] digests
        cdef size_t count = 0, at = 0
        while count < PAGE_SLOTS and at + 4 <= size:
            leaves[count], lengths[count] = data + at + 4, load(data + at, 4)
            at += 4 + <size_t>lengths[count]
            if lengths[count] < VALUE_AT or at > size:
                break  # the page then fails its check against the root
            table_expect(&self.table, leaves[count])
            count += 1
        memset(digests, 0, sizeof(digests))
        hash_many(object_key, leaves, lengths, count, digests[0])
        cdef Page* page = self.tree.adopt(0, index, digests[0])
        self.resident_bytes += sizeof(Page)
        cdef Entry* entry
        for at in range(count):
            entry = self.new_entry(leaves[at])
            self.resize(entry, lengths[at] - VALUE_AT)
            memcpy(entry.leaf, leaves[at], lengths[at])
            entry.slot = index * PAGE_SLOTS + at
            page.objects[at] = entry
        return 0

    cdef bytes encode_page(self, Page* page):
        if page.tier:
            return page.nodes[PAGE_SLOTS][:32 * PAGE_SLOTS]
        cdef Entry** entries = <Entry**>page.objects
        cdef size_t count = 0, size = 0, at
        while count < PAGE_SLOTS and entries[count] != NULL:
            size += 4 + VALUE_AT + entries[count].length
            count += 1
        encoded = PyBytes_FromStringAndSize(NULL, size)
        cdef uint8_t* out = <uint8_t*>PyBytes_AS_STRING(encoded)
        for at in range(count):
            size = VALUE_AT + entries[at].length
            store(out, size, 4)
            memcpy(out + 4, entries[at].leaf, size)
            out += 4 + size
        return encoded

    @property
    def size(self):
        return self.tree.size

    def take_unsaved_pages(self):
        cdef Page* page
        cdef size_t at
        pages = []
        for at in range(self.tree.unsaved.size // sizeof(Page*)):
            page = (<Page**>self.tree.unsaved.data)[at]
            pages.append((page_key(page.tier, page.index), self.encode_page(page)))
            page.unsaved = False
        self.tree.unsaved.size = 0
        return sorted(pages)

    def evict(self):
        cdef Page* page
        cdef size_t index
        cdef int at
        with nogil:
            for index in range(self.tree.directory[0].size // sizeof(Page*)):
                page = self.tree.resident(0, index)
                if page == NULL or page.unsaved:
                    continue
                for at in range(PAGE_SLOTS):
                    if page.objects[at] != NULL:
                        self.discard(<Entry*>page.objects[at])
                self.tree.drop(page)
                self.resident_bytes -= sizeof(Page)
