"""An inverted index of a fixed set of documents, read where it lies: in memory or a mapped file.

The image never changes, and what was removed from it is noted beside it. It ends in a checksum for
each page. A page is checked when an answer first depends on it, so opening reads only the header.
No number from an image is used as a position before it has been compared with its bound.

A segment serves one thread at a time.
"""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcmp

from sion._native.bm25_strings cimport hash_string, load_at
from sion._native.buffers cimport allocate, append_number, extend, load, release

from sion.errors import SionError


class DamagedIndex(SionError):
    def __init__(self, name):
        super().__init__(
            f"{name} is damaged; restore its folder from a backup, "
            "or delete the folder and index the documents again"
        )


cdef int refuse(const View* view) except -1 nogil:
    with gil:
        raise DamagedIndex(<str>view.name)


cdef uint64_t checksum(uint64_t state, const uint8_t* data, size_t size) noexcept nogil:
    """Each step is one to one, so a change within a single word always shows."""
    cdef size_t at
    cdef uint64_t word
    for at in range(0, size, 8):
        word = load(data + at, 8) if size - at >= 8 else load(data + at, size - at)
        state = (state ^ word) * 0x9E3779B97F4A7C15ULL
        state = (state ^ state >> 29) + 1
    return state


cdef inline uint64_t size_of(const View* view, int section) noexcept nogil:
    return view.starts[section + 1] - view.starts[section]


cdef int check_page(View* view, uint64_t page) except -1 nogil:
    cdef uint64_t start = page * PAGE_BYTES, end = view.starts[<int>SECTIONS]
    cdef uint64_t size = min(end - start, <uint64_t>PAGE_BYTES)
    if checksum(view.seed + page, view.image + start, size) != load(view.image + end + 8 * page, 8):
        refuse(view)
    view.checked[page] = True
    return 0


cdef const uint8_t* read(View* view, int section, uint64_t at, uint64_t size) except NULL nogil:
    if at > size_of(view, section) or size > size_of(view, section) - at:
        refuse(view)
    cdef uint64_t start = view.starts[section] + at, page = start // PAGE_BYTES
    while page * PAGE_BYTES < start + size:
        if not view.checked[page]:
            check_page(view, page)
        page += 1
    return view.image + start


cdef int string_at(View* view, int slots, uint64_t number, Span* string) except -1 nogil:
    cdef const uint8_t* bounds = read(view, slots + 1, 4 * number, 8)
    string.size = load_at(bounds, 1) - load_at(bounds, 0)
    string.data = read(view, slots + 2, load_at(bounds, 0), string.size)
    if string.size == 0:
        refuse(view)
    return 0


cdef int64_t find_string(View* view, int slots, const uint8_t* text, size_t size) except -1 nogil:
    """Its number, or ABSENT."""
    cdef uint64_t count = size_of(view, slots) // 4, at = hash_string(view.seed, text, size)
    cdef uint64_t held, _probe
    cdef Span string
    for _probe in range(count):
        held = load(read(view, slots, 4 * (at & (count - 1)), 4), 4)
        if held == 0:
            break
        string_at(view, slots, held - 1, &string)
        if string.size == size and memcmp(string.data, text, size) == 0:
            return held - 1
        at += 1
    return ABSENT


cdef int postings_of(View* view, uint64_t term, Postings* postings) except -1 nogil:
    cdef const uint8_t* bounds = read(view, POSTING_BOUNDS, 4 * term, 8)
    cdef uint64_t first = load_at(bounds, 0), end = load_at(bounds, 1)
    if term >= view.terms or end - first > view.documents:
        refuse(view)
    read(view, POSTINGS, 4 * first, 4 * (end - first))
    postings.data = view.image + view.starts[<int>POSTINGS]
    postings.levels = read(view, LEVELS, first, end - first) - first
    postings.term, postings.first, postings.end = term, first, end
    return 0


cdef int64_t live_postings(View* view, const Postings* postings) except -1 nogil:
    """Looks only for the documents that were removed since this term was last counted."""
    cdef uint64_t count = postings.end - postings.first, removals = view.removed.size // 4
    cdef uint64_t at, index, document, removed
    if removals == 0:
        return count
    if view.tallies == NULL:
        view.tallies = <Tally*>allocate(view.terms, sizeof(Tally))
    cdef Tally* tally = view.tallies + postings.term
    if 16 * (removals - tally.seen) > count:
        removed = 0
        for at in range(postings.first, postings.end):
            document = load_at(postings.data, at) >> 8
            removed += document < view.documents and is_removed(view, document)
    else:
        removed = tally.removed
        for index in range(tally.seen, removals):
            document = load_at(view.removed.data, index)
            at = first_from(postings.data, postings.first, count, document)
            removed += at < postings.end and load_at(postings.data, at) >> 8 == document
    tally[0] = Tally(removals, removed)
    if removed > count or count - removed > view.documents - removals:
        refuse(view)
    return count - removed


cdef const uint8_t* column_of(View* view, const Postings* postings) except NULL nogil:
    """Made at its first use, and kept."""
    cdef Column* columns = <Column*>view.columns.data
    cdef uint64_t index, at, document
    for index in range(view.columns.size // sizeof(Column)):
        if columns[index].term == postings.term:
            return columns[index].levels
    cdef Column* column = <Column*>extend(&view.columns, sizeof(Column))
    column[0] = Column(view.terms, NULL)  # matches no term unless it is finished
    column.levels = <uint8_t*>allocate(view.documents, 2)
    for at in range(postings.first, postings.end):
        document = load_at(postings.data, at) >> 8
        if document < view.documents:
            column.levels[document] = postings.levels[at]
            column.levels[view.documents + document] = load_at(postings.data, at) & 0xFF
    column.term = postings.term
    return column.levels


cdef int64_t large_frequency(View* view, uint64_t term, uint64_t document) except -1 nogil:
    cdef uint64_t low = 0, high = size_of(view, LARGE_FREQUENCIES) // LARGE_BYTES, middle
    cdef uint64_t key = term << 32 | document
    cdef const uint8_t* record
    while low < high:
        middle = (low + high) // 2
        record = read(view, LARGE_FREQUENCIES, middle * LARGE_BYTES, LARGE_BYTES)
        if load(record, 8) == key:
            return load(record + 8, 4)
        if load(record, 8) < key:
            low = middle + 1
        else:
            high = middle
    return refuse(view)


cdef int read_header(View* view, uint64_t size) except -1:
    cdef const uint8_t* header = view.image
    if checksum(0, header, HEADER_BYTES - 8) != load(header + HEADER_BYTES - 8, 8):
        refuse(view)
    view.seed, view.length = load(header, 8), load(header + 8, 8)
    cdef uint64_t end = HEADER_BYTES
    cdef int section
    for section in range(SECTIONS + 1):
        view.starts[section] = load(header + 16 + 8 * section, 8)
        if not end <= view.starts[section] <= size:
            refuse(view)
        end = view.starts[section]
    cdef uint64_t pages = (end + PAGE_BYTES - 1) // PAGE_BYTES
    view.documents, view.terms = size_of(view, LENGTHS) // 4, size_of(view, TOP_LEVELS)
    if size != end + 8 * pages or view.documents > DOCUMENTS_MAX:
        refuse(view)
    view.checked = <uint8_t*>allocate(pages, 1)
    view.is_removed = <uint8_t*>allocate((view.documents + 7) // 8, 1)
    return 0


cdef int note_removal(View* view, uint64_t document) except -1:
    append_number(&view.removed, document, 4)
    view.is_removed[document >> 3] |= 1 << (document & 7)
    return 0


cdef int64_t find_live(View* view, bytes id) except -1:
    cdef int64_t document = find_string(view, ID_SLOTS, id, len(id))
    if document >= <int64_t>view.documents:
        refuse(view)
    return ABSENT if document == ABSENT or is_removed(view, document) else document


cdef class Segment:
    """`len` and `length` count the documents that were not removed, and their words."""

    def __cinit__(
        self, image, str name not None, bytes removed not None=b"", uint64_t removed_length=0
    ):
        cdef View* view = &self.view
        self.image, self.name = image, name
        view.name = <void*>name
        if self.image.shape[0] < HEADER_BYTES:
            refuse(view)
        view.image = &self.image[0]
        read_header(view, self.image.shape[0])
        if removed_length > view.length or <uint64_t>len(removed) > (view.documents + 7) // 8:
            refuse(view)
        self.length = view.length - removed_length

        cdef const uint8_t* bits = removed
        cdef uint64_t document
        for document in range(min(view.documents, 8 * <uint64_t>len(removed))):
            if bits[document >> 3] >> (document & 7) & 1:
                note_removal(view, document)

    def __dealloc__(self):
        cdef size_t index
        for index in range(self.view.columns.size // sizeof(Column)):
            free((<Column*>self.view.columns.data)[index].levels)
        release(&self.view.columns)
        free(self.view.checked)
        free(self.view.is_removed)
        free(self.view.tallies)
        release(&self.view.removed)

    def __len__(self):
        return self.view.documents - self.view.removed.size // 4

    def __contains__(self, bytes id not None):
        return find_live(&self.view, id) != ABSENT

    def remove(self, bytes id not None):
        cdef int64_t document = find_live(&self.view, id)
        if document == ABSENT:
            return False
        cdef uint64_t length = load(read(&self.view, LENGTHS, 4 * document, 4), 4)
        note_removal(&self.view, document)
        self.length -= min(length, self.length)
        return True

    @property
    def content(self):
        return self.image.base

    @property
    def seed(self):
        """Random, so it also tells one image from another."""
        return self.view.seed

    @property
    def removed_count(self):
        return self.view.removed.size // 4

    @property
    def removed_length(self):
        return self.view.length - self.length

    @property
    def removed(self):
        """A bit for each document, or nothing if none was removed."""
        if self.view.removed.size == 0:
            return b""
        return self.view.is_removed[:(self.view.documents + 7) // 8]
