from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from sion._native.buffers cimport Buffer, load

# The sections of an image, in order. Numbers are little-endian and 4 bytes wide unless it says.
cdef enum Section:
    LENGTHS  # of each document, in words
    ID_SLOTS  # these three are a `Strings`, which numbers the documents
    ID_BOUNDS
    ID_TEXT
    TERM_SLOTS  # and these the terms
    TERM_BOUNDS
    TERM_TEXT
    POSTING_BOUNDS  # term n has postings[bounds[n]:bounds[n + 1]]
    POSTINGS  # a document's number, then 8 bits for how often the term is in it; rising in a term
    LEVELS  # 1 byte for each posting: its saturation, rounded up to a multiple of 1 / LEVEL_ONE
    TOP_LEVELS  # 1 byte for each term: the greatest of its levels
    LARGE_FREQUENCIES  # sorted: 8 bytes for term << 32 | document, and the frequency
    SECTIONS

cdef enum:
    # The seed, the summed lengths, where each section starts, where the last ends, and a checksum.
    HEADER_BYTES = 8 * (2 + SECTIONS + 2)
    PAGE_BYTES = 4096
    LEVEL_ONE = 255
    LARGE = 255  # in a posting: see LARGE_FREQUENCIES
    LARGE_BYTES = 12
    DOCUMENTS_MAX = (1 << 24) - 1
    ABSENT = -2


# How many of a term's documents are among the first `seen` that were removed.
cdef struct Tally:
    uint32_t seen
    uint32_t removed


# A common term by document: a byte for each one's level, then for each one's frequency as a posting
# gives it. Both are 0 where the term is absent.
cdef struct Column:
    uint64_t term
    uint8_t* levels


# A `Segment` owns all of this, and lends it while it lives and nobody else uses it.
cdef struct View:
    const uint8_t* image
    uint64_t[SECTIONS + 1] starts
    uint64_t seed
    uint64_t documents
    uint64_t terms
    uint64_t length  # summed over all documents, as the levels assume
    uint8_t* checked  # a flag for each page
    uint8_t* is_removed  # a bit for each document
    Buffer removed  # their numbers, in the order of removal
    Tally* tallies
    Buffer columns
    void* name


# Checked bytes of an image.
cdef struct Span:
    const uint8_t* data
    size_t size


# The postings of one term: positions `first` to `end` of two sections, all checked.
cdef struct Postings:
    const uint8_t* data
    const uint8_t* levels
    uint64_t term
    uint64_t first
    uint64_t end


cdef class Segment:
    cdef View view
    cdef const uint8_t[::1] image
    cdef readonly str name
    cdef readonly uint64_t length


cdef uint64_t checksum(uint64_t state, const uint8_t* data, size_t size) noexcept nogil
cdef int refuse(const View* view) except -1 nogil
cdef const uint8_t* read(View* view, int section, uint64_t at, uint64_t size) except NULL nogil
cdef int string_at(View* view, int slots, uint64_t number, Span* string) except -1 nogil
cdef int64_t find_string(View* view, int slots, const uint8_t* text, size_t size) except -1 nogil
cdef int postings_of(View* view, uint64_t term, Postings* postings) except -1 nogil
cdef int64_t live_postings(View* view, const Postings* postings) except -1 nogil
cdef const uint8_t* column_of(View* view, const Postings* postings) except NULL nogil
cdef int64_t large_frequency(View* view, uint64_t term, uint64_t document) except -1 nogil


cdef inline bint is_removed(const View* view, uint64_t document) noexcept nogil:
    return view.is_removed[document >> 3] >> (document & 7) & 1


cdef inline int64_t frequency_of(View* view, uint64_t term, uint64_t posting) except -1 nogil:
    if posting & 0xFF == LARGE:
        return large_frequency(view, term, posting >> 8)
    return posting & 0xFF


cdef inline uint64_t first_from(
    const uint8_t* postings, uint64_t low, uint64_t count, uint64_t document
) noexcept nogil:
    """Of `count` postings from `low`, the first at or past `document`; or else the end."""
    cdef uint64_t half
    while count > 1:
        half = count // 2
        low += half if load(postings + 4 * (low + half - 1), 4) < document << 8 else 0
        count -= half
    if count and load(postings + 4 * low, 4) < document << 8:
        low += 1
    return low


# BM25 with k1 = 1.2 and b = 0.75: a term adds idf * (k1 + 1) * saturation to a score.
cdef inline double score_per_idf() noexcept nogil:
    return 1.2 + 1


cdef inline double slope_for(uint64_t documents, uint64_t length) noexcept nogil:
    return 1.2 * 0.75 * documents / (length or 1)


cdef inline double saturation(int64_t frequency, int64_t length, double slope) noexcept nogil:
    return frequency / (frequency + 1.2 * (1 - 0.75) + slope * length)
