"""The exact best k documents by BM25, over several segments: MaxScore, a window at a time.

Once k documents are known, the terms whose bounds together stay under the worst of them cannot
bring in another. Only the other terms, the essential ones, are read through; the rest are looked up
for the documents that still have a chance. A block of postings whose own bound is too low is
skipped.

Scores are summed as integers, so they do not depend on the order of the terms, on what was pruned
or on how the documents are divided into segments. Equal documents tie exactly.
"""

from libc.math cimport log1p
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memset

from sion._native.bm25_segment cimport (
    ABSENT,
    BLOCK,
    BLOCK_PEAKS,
    ID_SLOTS,
    LENGTHS,
    PEAK_ONE,
    TERM_PEAKS,
    TERM_SLOTS,
    Postings,
    Segment,
    Span,
    View,
    find_string,
    first_from,
    frequency_of,
    is_removed,
    live_postings,
    postings_of,
    read,
    refuse,
    saturation,
    score_per_idf,
    slope_for,
    string_at,
)
from sion._native.bm25_strings cimport load_at
from sion._native.buffers cimport allocate, load


cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t word)

cdef enum:
    # Windows start small and double, since the first ones are read with little to prune by.
    WINDOW_MIN = 64
    WINDOW_WORDS = 64
    WINDOW_MAX = 64 * WINDOW_WORDS
    TERMS_MAX = 1024

QUERY_TERMS_MAX = TERMS_MAX

# A score of 1. TERMS_MAX terms with an idf under 50 still sum to less than 2 ** 63.
cdef double UNIT = 2.0 ** 44


# One term in one segment. `postings.first` advances as it is read.
cdef struct Cursor:
    Postings postings
    const uint8_t* block_peaks  # of the whole segment, checked for this term's blocks
    double weight  # what a saturation of 1 would score
    int64_t bound
    int64_t bound_below  # the summed bounds of the cursors that sort before this one


cdef struct Match:
    int64_t score
    View* view
    Span id


cdef struct Search:
    double slope
    Match* best  # a heap, with the worst on top
    size_t count
    size_t k
    int64_t threshold  # a document that scores less is not among the best
    # The segment being read.
    View* view
    const uint8_t* lengths
    double peak_unit


cdef struct Candidate:
    uint64_t document
    int64_t score


cdef struct Window:
    uint64_t start
    uint64_t end
    # By a document's offset from `start`. All zeros between windows.
    uint64_t[WINDOW_WORDS] matched
    int64_t[WINDOW_MAX] scores
    Candidate[WINDOW_MAX] candidates
    size_t count


cdef Window* new_window() except NULL nogil:
    # Clearing the candidates too would take a short search a good part of its time.
    cdef Window* window = <Window*>malloc(sizeof(Window))
    if window == NULL:
        with gil:
            raise MemoryError()
    memset(window.matched, 0, sizeof(window.matched))
    memset(window.scores, 0, sizeof(window.scores))
    return window


cdef inline bint is_worse(const Match* left, const Match* right) noexcept nogil:
    if left.score != right.score:
        return left.score < right.score
    cdef int order = memcmp(left.id.data, right.id.data, min(left.id.size, right.id.size))
    return order > 0 if order else left.id.size > right.id.size


cdef void replace_worst(Match* heap, size_t count, Match match) noexcept nogil:
    cdef size_t at = 0, child = 1
    while child < count:
        child += child + 1 < count and is_worse(heap + child + 1, heap + child)
        if not is_worse(heap + child, &match):
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = match


cdef int offer(Search* search, uint64_t document, int64_t score) except -1 nogil:
    cdef Match match = Match(score, search.view, Span(NULL, 0))
    cdef size_t at = search.count
    string_at(search.view, ID_SLOTS, document, &match.id)
    if at < search.k:
        while at and is_worse(&match, search.best + (at - 1) // 2):
            search.best[at] = search.best[(at - 1) // 2]
            at = (at - 1) // 2
        search.best[at] = match
        search.count += 1
    elif is_worse(search.best, &match):
        replace_worst(search.best, search.count, match)
    if search.count == search.k:
        search.threshold = max(search.threshold, search.best[0].score)
    return 0


cdef inline int64_t score_of(
    const Search* search, const Cursor* cursor, uint64_t posting
) except -1 nogil:
    cdef int64_t frequency = frequency_of(search.view, cursor.postings.term, posting)
    cdef int64_t length = load_at(search.lengths, posting >> 8)
    return <int64_t>(cursor.weight * saturation(frequency, length, search.slope)) + 1


cdef inline int64_t bound_of(
    const Search* search, const Cursor* cursor, const uint8_t* peak
) noexcept nogil:
    return <int64_t>(cursor.weight * min(1.0, <int64_t>load(peak, 2) * search.peak_unit)) + 1


cdef inline void advance(Postings* postings, uint64_t document) noexcept nogil:
    cdef uint64_t at = postings.first, step = 8
    while at + step < postings.end and load_at(postings.data, at + step - 1) >> 8 < document:
        at += step
        step *= 4
    postings.first = first_from(postings.data, at, min(step, postings.end - at), document)


cdef int read_window(
    const Search* shared, Cursor* cursor, int64_t needed, Window* window
) except -1 nogil:
    """Adds a term to the window's scores, but for blocks where it gives less than `needed`."""
    # Copies, which the compiler can keep in registers while scores are written.
    cdef Search search = shared[0]
    cdef Cursor term = cursor[0]
    cdef uint64_t at = term.postings.first, start = window.start, limit = window.end << 8
    cdef uint64_t block_end, posting, offset
    while at < term.postings.end and load_at(term.postings.data, at) < limit:
        block_end = min((at // BLOCK + 1) * BLOCK, term.postings.end)
        if bound_of(&search, &term, term.block_peaks + 2 * (at // BLOCK)) < needed:
            at = block_end
        while at < block_end:
            posting = load_at(term.postings.data, at)
            if posting >= limit:
                break
            offset = (posting >> 8) - start
            if offset >= WINDOW_MAX:
                refuse(search.view)
            window.scores[offset] += score_of(&search, &term, posting)
            window.matched[offset // 64] |= <uint64_t>1 << offset % 64
            at += 1
    cursor.postings.first = at
    return 0


cdef void list_candidates(Window* window, int64_t needed) noexcept nogil:
    """Moves the matches that score at least `needed` to the list, and clears the window."""
    cdef uint64_t word, bits, offset, count = 0
    cdef int64_t score
    for word in range((window.end - window.start + 63) // 64):
        bits = window.matched[word]
        window.matched[word] = 0
        while bits:
            offset = 64 * word + lowest_bit(bits)
            bits &= bits - 1
            score = window.scores[offset]
            window.scores[offset] = 0
            window.candidates[count] = Candidate(window.start + offset, score)
            count += score >= needed
    window.count = count


cdef int look_up(const Search* search, Cursor* cursor, Window* window) except -1 nogil:
    """Adds a term to the candidates' scores, and keeps those that still have a chance."""
    cdef Postings postings = cursor.postings
    cdef int64_t needed = search.threshold - cursor.bound_below
    cdef size_t index, kept = 0
    cdef Candidate candidate
    cdef uint64_t posting
    for index in range(window.count):
        candidate = window.candidates[index]
        advance(&postings, candidate.document)
        if postings.first < postings.end:
            posting = load_at(postings.data, postings.first)
            if posting >> 8 == candidate.document:
                candidate.score += score_of(search, cursor, posting)
        window.candidates[kept] = candidate
        kept += candidate.score >= needed
    cursor.postings.first, window.count = postings.first, kept
    return 0


cdef int64_t open_cursors(Search* search, Cursor* cursors, size_t terms) except -1 nogil:
    """Puts those that have postings first, by rising bound, and returns how many they are."""
    cdef View* view = search.view
    cdef size_t count = 0, index, at
    cdef uint64_t first_block, blocks
    cdef Cursor cursor
    for index in range(terms):
        cursor = cursors[index]
        if cursor.postings.first == cursor.postings.end:
            continue
        first_block = cursor.postings.first // BLOCK
        blocks = (cursor.postings.end - 1) // BLOCK + 1 - first_block
        cursor.block_peaks = read(view, BLOCK_PEAKS, 2 * first_block, 2 * blocks) - 2 * first_block
        cursor.bound = bound_of(
            search, &cursor, read(view, TERM_PEAKS, 2 * cursor.postings.term, 2)
        )
        at = count
        while at and cursors[at - 1].bound > cursor.bound:
            cursors[at] = cursors[at - 1]
            at -= 1
        cursors[at] = cursor
        count += 1
    for index in range(1, count):
        cursors[index].bound_below = cursors[index - 1].bound_below + cursors[index - 1].bound
    return count


cdef int search_segment(
    Search* search, View* view, Cursor* cursors, size_t terms, Window* window
) except -1 nogil:
    search.view = view
    # Peaks were taken at the segment's own average length. A saturation grows with the average,
    # but never faster than it does.
    search.peak_unit = max(1.0, slope_for(view.documents, view.length) / search.slope)
    search.peak_unit /= <int>PEAK_ONE
    cdef size_t count = open_cursors(search, cursors, terms), essential = 0, index
    if count == 0:
        return 0
    search.lengths = read(view, LENGTHS, 0, 4 * view.documents)
    cdef int64_t all_bounds = cursors[count - 1].bound_below + cursors[count - 1].bound
    cdef uint64_t size = WINDOW_MIN, start
    cdef Cursor* cursor
    cdef Candidate candidate
    window.end = 0
    while True:
        while essential < count and (
            cursors[essential].bound_below + cursors[essential].bound < search.threshold
        ):
            essential += 1
        start = view.documents
        for index in range(essential, count):
            cursor = cursors + index
            if cursor.postings.first < cursor.postings.end:
                start = min(start, load_at(cursor.postings.data, cursor.postings.first) >> 8)
        if start == view.documents:
            return 0
        window.start, window.end = start, min(start + size, view.documents)
        size = min(2 * size, <uint64_t>WINDOW_MAX)

        for index in range(essential, count):
            cursor = cursors + index
            read_window(search, cursor, search.threshold - (all_bounds - cursor.bound), window)
        list_candidates(window, search.threshold - cursors[essential].bound_below)
        index = essential
        while index and window.count:
            index -= 1
            look_up(search, cursors + index, window)
        for index in range(window.count):
            candidate = window.candidates[index]
            if candidate.score >= search.threshold and not is_removed(view, candidate.document):
                offer(search, candidate.document, candidate.score)


cdef double weigh(
    View** views, size_t segments, Span term, uint64_t documents, Cursor* cursors, size_t stride
) except -1 nogil:
    """Sets the term's cursor in each segment, and returns its idf over the live documents."""
    cdef uint64_t having = 0
    cdef int64_t number
    cdef size_t index
    for index in range(segments):
        number = find_string(views[index], TERM_SLOTS, term.data, term.size)
        if number != ABSENT:
            postings_of(views[index], number, &cursors[index * stride].postings)
            having += live_postings(views[index], &cursors[index * stride].postings)
    cdef double idf = log1p((documents - having + 0.5) / (having + 0.5))
    for index in range(segments):
        cursors[index * stride].weight = idf * score_per_idf() * UNIT
    return idf


cdef list best_first(Search* search, double summed_idf, hit):
    cdef Match match
    cdef double score
    cdef list hits = []
    while search.count:
        match = search.best[0]
        search.count -= 1
        replace_worst(search.best, search.count, search.best[search.count])
        try:
            id = (<const char*>match.id.data)[:match.id.size].decode("utf-8", "surrogatepass")
        except UnicodeDecodeError:
            refuse(match.view)
        score = match.score / UNIT
        hits.append(hit(id, score, min(1.0, score / summed_idf)))
    hits.reverse()
    return hits


def top(tuple segments not None, tuple terms not None, size_t k, hit):
    """`hit(id, score, fit)` for the best k documents with any of the terms, which are distinct.

    Nothing else may use the segments meanwhile.
    """
    cdef size_t term_count = len(terms), segment_count = len(segments), index
    if term_count > TERMS_MAX:
        raise ValueError("too many terms")
    cdef uint64_t documents = 0, length = 0
    cdef double summed_idf = 0
    cdef Span[TERMS_MAX] texts
    cdef Segment segment
    cdef bytes term
    cdef Search search = Search(0, NULL, 0, 0, 1, NULL, NULL, 0)
    cdef View** views = NULL
    cdef Cursor* cursors = NULL
    cdef Window* window = NULL
    try:
        views = <View**>allocate(segment_count, sizeof(View*))
        for index in range(segment_count):
            segment = <Segment?>segments[index]
            views[index] = &segment.view
            documents += len(segment)
            length += segment.length
        for index in range(term_count):
            term = <bytes?>terms[index]
            texts[index] = Span(term, len(term))
        search.slope, search.k = slope_for(documents, length), min(k, documents)
        if search.k == 0:
            return []
        with nogil:
            search.best = <Match*>allocate(search.k, sizeof(Match))
            cursors = <Cursor*>allocate(segment_count * term_count, sizeof(Cursor))
            window = new_window()
            for index in range(term_count):
                summed_idf += weigh(
                    views, segment_count, texts[index], documents, cursors + index, term_count
                )
            for index in range(segment_count):
                search_segment(
                    &search, views[index], cursors + index * term_count, term_count, window
                )
        return best_first(&search, summed_idf, hit)
    finally:
        free(views)
        free(cursors)
        free(window)
        free(search.best)
