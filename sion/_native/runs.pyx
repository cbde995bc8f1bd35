"""Immutable sorted runs of fixed-width records: the ledger's indexes.

An insert under a random key into a large B-tree costs more than all the rest of a payment. A run
is sorted once, merged in order, and searched where it lies, in memory or in a mapped file.

A run's image is its records, a filter, and a trailer. Runs of digests have a Bloom filter with
all of a digest's bits in one 64-bit word, so a run that lacks it costs one cache miss.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcmp, memcpy, memset

from sion._native.buffers cimport allocate, exactly, load, load_big, prefetch, store

import struct

cdef enum:
    DIGESTS_PER_WORD = 4
    BITS_PER_DIGEST = 5

# Records, filter words, horizon and record width.
TRAILER = struct.Struct("<QQQQ")


cdef inline uint64_t filter_word(const uint8_t* digest, uint64_t words) noexcept nogil:
    # Rises with the digest, so a merge fills its filter from front to back.
    return load_big(digest, 4) * words >> 32


cdef inline uint64_t filter_bits(const uint8_t* digest) noexcept nogil:
    cdef uint64_t bits = 0
    cdef int index
    for index in range(BITS_PER_DIGEST):
        bits |= <uint64_t>1 << (digest[8 + index] & 63)
    return bits


cdef inline int compare(const uint8_t* left, const uint8_t* right, size_t length) noexcept nogil:
    cdef uint64_t left_head = load_big(left, 8), right_head = load_big(right, 8)
    if left_head != right_head:
        return -1 if left_head < right_head else 1
    return memcmp(left, right, length)


cdef uint64_t count_before(
    const RunView* run, const uint8_t* key, size_t key_bytes, bint or_equal
) noexcept nogil:
    cdef uint64_t low = 0, high = run.count, middle
    while low < high:
        middle = (low + high) // 2
        if compare(run.records + middle * run.width, key, key_bytes) < or_equal:
            low = middle + 1
        else:
            high = middle
    return low


cdef class Run:
    def __init__(self, image):
        self.image = image
        size = len(self.image) - TRAILER.size
        if size < 0:
            raise ValueError("a run is truncated")
        count, words, horizon, width = TRAILER.unpack_from(image, size)
        if not 16 <= width <= 255 or count * width + 8 * words != size or words >> 32:
            raise ValueError("a run's trailer does not match its size")
        cdef const uint8_t* start = &self.image[0]
        self.view = RunView(start, start + <size_t>(count * width), count, words, horizon, width)

    def __len__(self):
        return self.view.count


cdef class RunSet:
    def __cinit__(self, runs):
        self.runs = tuple(runs)
        self.views = <RunView*>allocate(len(self.runs), sizeof(RunView))
        cdef Run run
        for run in self.runs:
            if run is None:
                raise TypeError("expected a Run")
            self.views[self.count] = run.view
            self.count += 1

    def __dealloc__(self):
        free(self.views)

    cdef const uint8_t* floor(self, const uint8_t* key, size_t key_bytes) noexcept nogil:
        """The greatest record whose key is at most `key`."""
        cdef const uint8_t* best = NULL
        cdef const uint8_t* record
        cdef uint64_t before
        cdef size_t index
        for index in range(self.count):
            before = count_before(&self.views[index], key, key_bytes, True)
            if before:
                record = self.views[index].records + (before - 1) * self.views[index].width
                if best == NULL or compare(record, best, key_bytes) > 0:
                    best = record
        return best

    cdef const uint8_t* find_digest(self, const uint8_t* digest, uint64_t horizon) noexcept nogil:
        """Skips runs whose horizon is lower, so the filters of old runs can leave memory."""
        cdef uint64_t bits = filter_bits(digest), at
        cdef const RunView* run
        cdef size_t index
        for index in range(self.count):
            run = &self.views[index]
            if run.horizon < horizon or run.filter_words == 0:
                continue
            if load(run.filter + 8 * filter_word(digest, run.filter_words), 8) & bits == bits:
                at = count_before(run, digest, 32, False)
                if at < run.count and memcmp(run.records + at * run.width, digest, 32) == 0:
                    return run.records + at * run.width
        return NULL

    cdef void expect_digest(self, const uint8_t* digest, uint64_t horizon) noexcept nogil:
        """Starts the cache misses of a `find_digest` that will follow."""
        cdef const RunView* run
        cdef size_t index
        for index in range(self.count):
            run = &self.views[index]
            if run.horizon >= horizon:
                prefetch(run.filter + 8 * filter_word(digest, run.filter_words))

    def position_of(self, bytes digest):
        cdef const uint8_t* key = exactly(digest, 32)
        cdef const uint8_t* record
        with nogil:
            record = self.find_digest(key, 0)
        return None if record == NULL else load_big(record + 32, 8)

    def positions(self, bytes prefix, uint64_t start, Py_ssize_t limit):
        cdef uint8_t[16] key
        memcpy(key, exactly(prefix, 8), 8)
        cdef bytes first = start.to_bytes(8, "big")
        memcpy(key + 8, <const uint8_t*>first, 8)
        cdef const RunView* run
        cdef const uint8_t* record
        cdef uint64_t at
        cdef size_t index
        found = []
        for index in range(self.count):
            run = &self.views[index]
            for at in range(count_before(run, key, 16, False), run.count):
                record = run.records + at * run.width
                if len(found) >= limit or memcmp(record, key, 8):
                    break
                # A transaction can name two accounts with the same prefix.
                if not found or found[len(found) - 1] != load_big(record + 8, 8):
                    found.append(load_big(record + 8, 8))
        return found


cdef struct Cursor:
    const uint8_t* record
    const uint8_t* end
    uint64_t head  # the record's first eight bytes, which nearly always decide


cdef class Merge:
    cdef RunSet sources
    cdef Cursor* cursors
    cdef size_t live
    cdef uint8_t* filter
    cdef uint64_t count, left, filter_words, horizon
    cdef size_t width

    def __cinit__(self, runs, size_t width, bint filtered):
        self.sources = RunSet(runs)
        self.width = width
        self.cursors = <Cursor*>allocate(self.sources.count, sizeof(Cursor))
        cdef RunView run
        for run in self.sources.views[:self.sources.count]:
            if run.width != width:
                raise ValueError("runs of different widths cannot be merged")
            self.count += run.count
            self.horizon = max(self.horizon, run.horizon)
            if run.count:
                self.cursors[self.live] = Cursor(
                    run.records, run.records + run.count * width, load_big(run.records, 8)
                )
                self.live += 1
        self.left = self.count
        if filtered:
            self.filter_words = (self.count + DIGESTS_PER_WORD - 1) // DIGESTS_PER_WORD
        self.filter = <uint8_t*>allocate(self.filter_words, 8)

    def __dealloc__(self):
        free(self.cursors)
        free(self.filter)

    def read(self, uint64_t records_max):
        cdef uint64_t count = min(records_max, self.left)
        chunk = PyBytes_FromStringAndSize(NULL, count * self.width)
        cdef uint8_t* out = <uint8_t*>PyBytes_AS_STRING(chunk)
        with nogil:
            self.fill(out, count)
        return chunk

    def tail(self):
        trailer = TRAILER.pack(self.count, self.filter_words, self.horizon, self.width)
        return self.filter[:8 * self.filter_words] + trailer

    cdef void fill(self, uint8_t* out, uint64_t count) noexcept nogil:
        cdef size_t width = self.width, index
        cdef Cursor* least
        cdef Cursor* other
        cdef uint8_t* word
        self.left -= count
        for _ in range(count):
            least = self.cursors
            for index in range(1, self.live):
                other = self.cursors + index
                if other.head == least.head:
                    least = other if memcmp(other.record, least.record, width) < 0 else least
                else:
                    least = other if other.head < least.head else least
            memcpy(out, least.record, width)
            if self.filter_words:
                word = self.filter + 8 * filter_word(out, self.filter_words)
                store(word, load(word, 8) | filter_bits(out), 8)
            out += width
            least.record += width
            if least.record < least.end:
                least.head = load_big(least.record, 8)
            else:
                self.live -= 1
                least[0] = self.cursors[self.live]


cdef struct Sortable:
    uint64_t head
    const uint8_t* record


cdef void sort_into(
    const uint8_t* records, size_t count, size_t width, Sortable* items, uint8_t* out
) noexcept nogil:
    """A stable radix sort on the first eight bytes, then insertion among equal heads.

    That is linear for the ledger's records: those with equal heads arrive in order, but for
    digests, where each such pair would cost an attacker billions of hashes.
    """
    cdef Sortable* spare = items + count
    cdef Sortable item
    cdef uint32_t[256] starts
    cdef size_t index, at
    cdef uint32_t total
    cdef int shift, digit
    for index in range(count):
        items[index] = Sortable(load_big(records + index * width, 8), records + index * width)
    for shift in range(0, 64, 8):
        memset(starts, 0, sizeof(starts))
        for index in range(count):
            starts[(items[index].head >> shift) & 255] += 1
        total = 0
        for digit in range(256):
            starts[digit], total = total, total + starts[digit]
        for index in range(count):
            digit = (items[index].head >> shift) & 255
            spare[starts[digit]] = items[index]
            starts[digit] += 1
        items, spare = spare, items
    for index in range(1, count):
        item, at = items[index], index
        while at and items[at - 1].head == item.head and (
            memcmp(items[at - 1].record, item.record, width) > 0
        ):
            items[at] = items[at - 1]
            at -= 1
        items[at] = item
    for index in range(count):
        memcpy(out + index * width, items[index].record, width)


def sorted_run(bytes records not None, size_t width, uint64_t horizon=0):
    if not 16 <= width <= 255 or len(records) % width:
        raise ValueError("records must be whole, and 16 to 255 bytes wide")
    cdef size_t count = len(records) // width
    cdef bytes trailer = TRAILER.pack(count, 0, horizon, width)
    image = PyBytes_FromStringAndSize(NULL, len(records) + len(trailer))
    cdef uint8_t* out = <uint8_t*>PyBytes_AS_STRING(image)
    cdef const uint8_t* source = records
    memcpy(out + count * width, <const uint8_t*>trailer, len(trailer))
    cdef Sortable* items = <Sortable*>allocate(2 * count, sizeof(Sortable))
    with nogil:
        sort_into(source, count, width, items, out)
    free(items)
    return Run(image)
