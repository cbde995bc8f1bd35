"""Immutable sorted runs of fixed-width records: the ledger's indexes.

An insert under a random key into a large B-tree costs more than all the rest of a payment. A run
is sorted once, merged in order, and searched where it lies, in memory or in a mapped file.

A run's image is its records, a filter, checksums and a trailer. Runs of digests have a Bloom filter
with all of a digest's bits in one 64-bit word, so a run that lacks it costs one cache miss.

A run in a file has a checksum for each group of records or of filter words. A group is checked
when an answer first depends on it, so opening a run reads only its trailer.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcmp, memcpy, memset

from sion._native.buffers cimport allocate, exactly, load, load_big, prefetch, store

import struct

from sion.errors import SionError


# Threads share a run's flags, and it does no harm if two check the same group.
cdef extern from * nogil:
    """
    #define flag_is_set(flag) __atomic_load_n(flag, __ATOMIC_RELAXED)
    #define set_flag(flag) __atomic_store_n(flag, 1, __ATOMIC_RELAXED)
    """
    bint flag_is_set(uint8_t* flag)
    void set_flag(uint8_t* flag)

cdef enum:
    GROUP = 64
    DIGESTS_PER_WORD = 4
    BITS_PER_DIGEST = 5

# Records, filter words, checksums, horizon, record width, and a checksum of those five.
TRAILER = struct.Struct("<QQQQQQ")


class DamagedRun(SionError):
    def __init__(self, name):
        super().__init__(f"{name} is damaged; restore it from a backup")


cdef inline uint64_t checksum(uint64_t state, const uint8_t* data, size_t size) noexcept nogil:
    """Each step is one to one, so a change within a single word always shows."""
    cdef size_t word
    for word in range(size // 8):
        state = (state ^ load(data + 8 * word, 8)) * 0x9E3779B97F4A7C15ULL
        state = (state ^ state >> 29) + 1
    return state


cdef inline uint64_t groups_of(uint64_t items) noexcept nogil:
    return (items + GROUP - 1) // GROUP


cdef bytes trailer_of(count, filter_words, checksums, horizon, width):
    cdef bytes fields = TRAILER.pack(count, filter_words, checksums, horizon, width, 0)[:40]
    return fields + checksum(0, fields, 40).to_bytes(8, "little")


cdef int check_group(
    const RunView* run, uint64_t group, const uint8_t* data, size_t size
) except -1 nogil:
    if checksum(0, data, size) != load(run.checksums + 8 * group, 8):
        with gil:
            raise DamagedRun(<str>run.name)
    set_flag(run.checked + group)
    return 0


cdef inline int check_record(const RunView* run, uint64_t at) except -1 nogil:
    cdef uint64_t group = at // GROUP, first = group * GROUP
    if run.checksums == NULL or flag_is_set(run.checked + group):
        return 0
    cdef uint64_t count = min(run.count - first, <uint64_t>GROUP)
    return check_group(run, group, run.records + first * run.width, count * run.width)


cdef inline int check_filter(const RunView* run, uint64_t word) except -1 nogil:
    cdef uint64_t group = groups_of(run.count) + word // GROUP, first = word - word % GROUP
    if run.checksums == NULL or flag_is_set(run.checked + group):
        return 0
    cdef uint64_t count = min(run.filter_words - first, <uint64_t>GROUP)
    return check_group(run, group, run.filter + 8 * first, 8 * count)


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


cdef int64_t count_before(
    const RunView* run, const uint8_t* key, size_t key_bytes, bint or_equal
) except -1 nogil:
    cdef uint64_t low = 0, high = run.count, middle
    while low < high:
        middle = (low + high) // 2
        if compare(run.records + middle * run.width, key, key_bytes) < or_equal:
            low = middle + 1
        else:
            high = middle
    # The search compared both neighbours, so if they are whole, no damage elsewhere misled it.
    if low:
        check_record(run, low - 1)
    if low < run.count:
        check_record(run, low)
    return low


cdef inline bint is_width(uint64_t width) noexcept:
    return 16 <= width <= 256 and width % 8 == 0


cdef class Run:
    def __cinit__(self, image not None, str name not None="a run"):
        self.image, self.name = image, name
        size = len(self.image) - TRAILER.size
        if size < 0:
            raise DamagedRun(name)
        cdef const uint8_t* start = &self.image[0]
        count, words, checksums, horizon, width, expected = TRAILER.unpack_from(image, size)
        if not (
            checksum(0, start + <size_t>size, 40) == expected
            and is_width(width)
            and count * width + 8 * (words + checksums) == size
            and checksums in (0, groups_of(count) + groups_of(words))
            and words < 2**32
        ):
            raise DamagedRun(name)
        cdef RunView* view = &self.view
        view.count, view.filter_words, view.horizon, view.width = count, words, horizon, width
        view.records, view.filter = start, start + view.count * view.width
        view.name = <PyObject*>self.name
        if checksums:
            view.checksums = view.filter + 8 * view.filter_words
            view.checked = <uint8_t*>allocate(checksums, 1)

    def __dealloc__(self):
        free(self.view.checked)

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

    cdef int floor(self, const uint8_t* key, size_t size, const uint8_t** found) except -1 nogil:
        """The greatest record whose key is at most `key`."""
        cdef const uint8_t* best = NULL
        cdef const uint8_t* record
        cdef uint64_t before
        cdef size_t index
        for index in range(self.count):
            before = count_before(&self.views[index], key, size, True)
            if before:
                record = self.views[index].records + (before - 1) * self.views[index].width
                if best == NULL or compare(record, best, size) > 0:
                    best = record
        found[0] = best
        return best != NULL

    cdef int find_digest(
        self, const uint8_t* digest, uint64_t horizon, uint64_t* position
    ) except -1 nogil:
        """Skips runs whose horizon is lower, so the filters of old runs can leave memory."""
        cdef uint64_t bits = filter_bits(digest), word, at
        cdef const RunView* run
        cdef size_t index
        for index in range(self.count):
            run = &self.views[index]
            if run.horizon < horizon or run.filter_words == 0:
                continue
            word = filter_word(digest, run.filter_words)
            check_filter(run, word)
            if load(run.filter + 8 * word, 8) & bits == bits:
                at = count_before(run, digest, 32, False)
                if at < run.count and memcmp(run.records + at * run.width, digest, 32) == 0:
                    position[0] = load_big(run.records + at * run.width + 32, 8)
                    return True
        return False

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
        cdef uint64_t position = 0
        cdef bint found
        with nogil:
            found = self.find_digest(key, 0, &position)
        return position if found else None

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
            for at in range(<uint64_t>count_before(run, key, 16, False), run.count):
                check_record(run, at)
                record = run.records + at * run.width
                if len(found) >= limit or memcmp(record, key, 8):
                    break
                # A transaction can name two accounts with the same prefix.
                if not found or found[len(found) - 1] != load_big(record + 8, 8):
                    found.append(load_big(record + 8, 8))
        return found


cdef struct Cursor:
    const RunView* run
    const uint8_t* record
    uint64_t at
    uint64_t head  # the record's first eight bytes, which nearly always decide


cdef class Merge:
    cdef RunSet sources
    cdef Cursor* cursors
    cdef size_t live
    cdef uint8_t* filter
    cdef uint8_t* checksums
    cdef uint64_t count, written, filter_words, checksum_count, horizon
    cdef size_t width

    def __cinit__(self, runs, size_t width, bint filtered, bint checksummed=False):
        self.sources = RunSet(runs)
        self.width = width
        self.cursors = <Cursor*>allocate(self.sources.count, sizeof(Cursor))
        cdef const RunView* run
        cdef size_t index
        for index in range(self.sources.count):
            run = &self.sources.views[index]
            if run.width != width:
                raise ValueError("runs of different widths cannot be merged")
            self.count += run.count
            self.horizon = max(self.horizon, run.horizon)
            if run.count:
                self.cursors[self.live] = Cursor(run, run.records, 0, load_big(run.records, 8))
                self.live += 1
        if filtered:
            self.filter_words = (self.count + DIGESTS_PER_WORD - 1) // DIGESTS_PER_WORD
        self.filter = <uint8_t*>allocate(self.filter_words, 8)
        if checksummed:
            self.checksum_count = groups_of(self.count) + groups_of(self.filter_words)
        self.checksums = <uint8_t*>allocate(self.checksum_count, 8)

    def __dealloc__(self):
        free(self.cursors)
        free(self.filter)
        free(self.checksums)

    def read(self, uint64_t records_max):
        cdef uint64_t count = min(records_max, self.count - self.written)
        chunk = PyBytes_FromStringAndSize(NULL, count * self.width)
        cdef uint8_t* out = <uint8_t*>PyBytes_AS_STRING(chunk)
        with nogil:
            self.fill(out, count)
        return chunk

    def tail(self):
        cdef uint64_t group, words
        cdef uint8_t* out = self.checksums
        if self.checksum_count:
            out += 8 * groups_of(self.count)
            for group in range(groups_of(self.filter_words)):
                words = min(self.filter_words - GROUP * group, <uint64_t>GROUP)
                store(out + 8 * group, checksum(0, self.filter + 8 * GROUP * group, 8 * words), 8)
        return b"".join((
            self.filter[:8 * self.filter_words],
            self.checksums[:8 * self.checksum_count],
            trailer_of(
                self.count, self.filter_words, self.checksum_count, self.horizon, self.width
            ),
        ))

    cdef int fill(self, uint8_t* out, uint64_t count) except -1 nogil:
        cdef size_t width = self.width, index
        cdef Cursor* least
        cdef Cursor* other
        cdef uint8_t* word
        for _ in range(count):
            least = self.cursors
            for index in range(1, self.live):
                other = self.cursors + index
                if other.head == least.head:
                    least = other if memcmp(other.record, least.record, width) < 0 else least
                else:
                    least = other if other.head < least.head else least
            check_record(least.run, least.at)
            memcpy(out, least.record, width)
            if self.filter_words:
                word = self.filter + 8 * filter_word(out, self.filter_words)
                store(word, load(word, 8) | filter_bits(out), 8)
            if self.checksum_count:
                word = self.checksums + 8 * (self.written // GROUP)
                store(word, checksum(load(word, 8), out, width), 8)
            out += width
            self.written += 1
            least.record += width
            least.at += 1
            if least.at < least.run.count:
                least.head = load_big(least.record, 8)
            else:
                self.live -= 1
                least[0] = self.cursors[self.live]
        return 0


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
    if not is_width(width) or len(records) % width:
        raise ValueError("records must be whole, and 2 to 32 eight-byte words wide")
    cdef size_t count = len(records) // width
    cdef bytes trailer = trailer_of(count, 0, 0, horizon, width)
    image = PyBytes_FromStringAndSize(NULL, len(records) + len(trailer))
    cdef uint8_t* out = <uint8_t*>PyBytes_AS_STRING(image)
    cdef const uint8_t* source = records
    memcpy(out + count * width, <const uint8_t*>trailer, len(trailer))
    cdef Sortable* items = <Sortable*>allocate(2 * count, sizeof(Sortable))
    with nogil:
        sort_into(source, count, width, items, out)
    free(items)
    return Run(image)
