"""The exact best k documents by BM25, over several segments: MaxScore, a window at a time.

Once k documents are known, terms whose bounds together stay under the worst of them cannot bring in
another. Those are deferred: they are only looked up, for the documents that still have a chance.

A document's chance is judged by its ceiling, a sum over the one-byte levels that are stored with
the postings. The few that pass are scored exactly, highest ceiling first.

Scores are summed as integers, so they do not depend on the order of the terms, on what was pruned
or on how the documents are divided into segments. Equal documents tie exactly.
"""

from libc.math cimport log1p
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memset

from sion._native.bm25_segment cimport (
    ABSENT,
    ID_SLOTS,
    LENGTHS,
    LEVEL_ONE,
    TERM_SLOTS,
    TOP_LEVELS,
    Postings,
    Segment,
    Span,
    View,
    column_of,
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
from sion._native.buffers cimport allocate, prefetch


cdef enum:
    # Windows start small and grow, since the first ones are read with little to prune by.
    WINDOW_MIN = 128
    WINDOW_MAX = 8192
    CHUNK = 64
    # A term in one of this many documents is read from its column, if it has enough postings.
    COLUMN_SHARE = 8
    COLUMN_POSTINGS_MIN = 128
    TERMS_MAX = 1024

QUERY_TERMS_MAX = TERMS_MAX

# A score of 1. TERMS_MAX terms with an idf under 50 still sum to less than 2 ** 63.
cdef double UNIT = 2.0 ** 44
# Covers the rounding in a sum of TERMS_MAX floats.
cdef double MARGIN = 1.0005
# Deferred bounds sum to less than this much of the threshold. Up to 1 is correct, but reading a
# term costs less than the look-ups for all that a low bar would let through.
cdef double DEFERRED_SHARE = 0.35


# One term in one segment.
cdef struct Cursor:
    Postings postings  # from the window on
    uint64_t window_end  # none from here on is in the window
    const uint8_t* column  # or NULL
    double weight  # what a saturation of 1 would score
    float per_level
    float bound
    float bound_below  # the summed bounds of the cursors that sort before this one


cdef struct Match:
    int64_t score
    View* view
    uint64_t document


cdef struct Search:
    double slope
    Match* best  # a heap, with the worst on top
    size_t count
    size_t k
    int64_t threshold  # a document that scores less is not among the best
    uint64_t window_size
    # The segment being read.
    View* view
    const uint8_t* lengths
    Cursor* cursors
    size_t cursor_count


cdef struct Candidate:
    uint32_t document
    float ceiling


cdef struct Window:
    uint64_t start
    uint64_t size
    size_t count
    float[WINDOW_MAX] ceilings  # by a document's offset from `start`
    # One more than can be listed, since a place is written before it is known to be kept.
    Candidate[WINDOW_MAX + 1] candidates


cdef int has_later_id(const Match* left, const Match* right) except -1 nogil:
    cdef Span left_id, right_id
    string_at(left.view, ID_SLOTS, left.document, &left_id)
    string_at(right.view, ID_SLOTS, right.document, &right_id)
    cdef int order = memcmp(left_id.data, right_id.data, min(left_id.size, right_id.size))
    return order > 0 if order else left_id.size > right_id.size


cdef inline int is_worse(const Match* left, const Match* right) except -1 nogil:
    if left.score == right.score:
        return has_later_id(left, right)
    return left.score < right.score


cdef int replace_worst(Match* heap, size_t count, Match match) except -1 nogil:
    cdef size_t at = 0, child = 1
    while child < count:
        if child + 1 < count:
            child += is_worse(heap + child + 1, heap + child)
        if not is_worse(heap + child, &match):
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = match
    return 0


cdef int offer(Search* search, Match match) except -1 nogil:
    cdef size_t at = search.count
    if at < search.k:
        while at and is_worse(&match, search.best + (at - 1) // 2):
            search.best[at] = search.best[(at - 1) // 2]
            at = (at - 1) // 2
        search.best[at] = match
        search.count += 1
    elif is_worse(search.best, &match):
        replace_worst(search.best, search.count, match)
    if search.count == search.k:
        search.threshold = search.best[0].score
    return 0


cdef inline int64_t position_of(const Cursor* cursor, uint64_t document) noexcept nogil:
    """Of the document's posting in this window, or ABSENT."""
    cdef uint64_t first = cursor.postings.first, end = cursor.window_end
    cdef uint64_t at = first_from(cursor.postings.data, first, end - first, document)
    if at < end and load_at(cursor.postings.data, at) >> 8 == document:
        return at
    return ABSENT


cdef int64_t exact_score(const Search* search, uint64_t document) except -1 nogil:
    cdef int64_t score = 0, length = load_at(search.lengths, document), at, frequency
    cdef const Cursor* cursor
    cdef uint64_t stored
    cdef size_t index
    for index in range(search.cursor_count):
        cursor = search.cursors + index
        if cursor.column != NULL:
            stored = cursor.column[search.view.documents + document]
        else:
            at = position_of(cursor, document)
            stored = 0 if at == ABSENT else load_at(cursor.postings.data, at) & 0xFF
        if stored:
            frequency = frequency_of(search.view, cursor.postings.term, document << 8 | stored)
            score += <int64_t>(cursor.weight * saturation(frequency, length, search.slope)) + 1
    return score


cdef void add_column(const Cursor* cursor, Window* window) noexcept nogil:
    cdef const uint8_t* levels = cursor.column + window.start
    cdef float per_level = cursor.per_level
    cdef size_t offset
    for offset in range(window.size):
        window.ceilings[offset] += per_level * levels[offset]


cdef void list_from_columns(Window* window, float needed) noexcept nogil:
    cdef size_t chunk, offset, count = 0
    cdef const float* ceilings
    cdef int passing
    for chunk in range((window.size + CHUNK - 1) // CHUNK):
        ceilings = window.ceilings + chunk * CHUNK
        passing = 0
        for offset in range(<size_t>CHUNK):
            passing += ceilings[offset] >= needed
        if passing:
            for offset in range(<size_t>CHUNK):
                window.candidates[count].document = chunk * CHUNK + offset
                count += ceilings[offset] >= needed
    window.count = count


cdef void add_postings(Cursor* cursor, Window* window, float needed) noexcept nogil:
    """Lists each document as its ceiling reaches `needed`."""
    cdef const uint8_t* postings = cursor.postings.data
    cdef const uint8_t* levels = cursor.postings.levels
    cdef uint64_t at = cursor.postings.first, end = cursor.postings.end
    cdef uint64_t start = window.start, size = window.size, offset
    cdef float per_level = cursor.per_level, before, after
    while at < end:
        offset = (load_at(postings, at) >> 8) - start
        if offset >= size:
            break
        before = window.ceilings[offset]
        after = before + per_level * levels[at]
        window.ceilings[offset] = after
        if after >= needed and before < needed:
            window.candidates[window.count].document = offset
            window.count += 1
        at += 1
    cursor.window_end = at
    # What the next window starts with. The hardware does not see so short a run coming.
    prefetch(postings + 4 * at + 64)
    prefetch(levels + at + 64)


cdef void list_candidates(const Search* search, size_t deferred, Window* window) noexcept nogil:
    """Reads the terms that are not deferred, and lists the documents that they give a chance."""
    cdef float needed = search.threshold - search.cursors[deferred].bound_below
    cdef bint any_column = False
    cdef size_t index
    memset(window.ceilings, 0, (window.size + CHUNK - 1) // CHUNK * CHUNK * sizeof(float))
    window.count = 0
    for index in range(deferred, search.cursor_count):
        if search.cursors[index].column != NULL:
            add_column(search.cursors + index, window)
            any_column = True
    if any_column:
        list_from_columns(window, needed)
    for index in range(deferred, search.cursor_count):
        if search.cursors[index].column == NULL:
            add_postings(search.cursors + index, window, needed)
    # So far a candidate has held only its offset.
    for index in range(window.count):
        window.candidates[index].ceiling = window.ceilings[window.candidates[index].document]
        window.candidates[index].document += window.start


cdef void look_up(const Search* search, const Cursor* cursor, Window* window) noexcept nogil:
    """Adds a deferred term to the candidates, and keeps those that still have a chance."""
    cdef float needed = search.threshold - cursor.bound_below
    cdef size_t index, kept = 0
    cdef Candidate candidate
    cdef int64_t at
    for index in range(window.count):
        candidate = window.candidates[index]
        if cursor.column != NULL:
            candidate.ceiling += cursor.per_level * cursor.column[candidate.document]
        else:
            at = position_of(cursor, candidate.document)
            if at != ABSENT:
                candidate.ceiling += cursor.per_level * cursor.postings.levels[at]
        window.candidates[kept] = candidate
        kept += candidate.ceiling >= needed
    window.count = kept


cdef inline void sink(Candidate* heap, size_t count, size_t at, Candidate sinking) noexcept nogil:
    cdef size_t child = 2 * at + 1
    while child < count:
        if child + 1 < count:
            child += heap[child + 1].ceiling > heap[child].ceiling
        if heap[child].ceiling <= sinking.ceiling:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = sinking


cdef int score_candidates(Search* search, Window* window) except -1 nogil:
    cdef Candidate* heap = window.candidates
    cdef size_t count = window.count, at = count // 2
    cdef uint64_t document
    cdef int64_t score
    while at:
        at -= 1
        sink(heap, count, at, heap[at])
    while count and heap[0].ceiling >= search.threshold:
        document = heap[0].document
        count -= 1
        sink(heap, count, 0, heap[count])
        if not is_removed(search.view, document):
            score = exact_score(search, document)
            if score >= search.threshold:
                offer(search, Match(score, search.view, document))
    return 0


cdef int open_segment(Search* search, View* view, Cursor* cursors, size_t terms) except -1 nogil:
    """Keeps the cursors that have postings, sorted by rising bound."""
    # Levels were taken at the segment's own average length. A saturation grows with the average,
    # but never faster than it does.
    cdef double drift = max(1.0, slope_for(view.documents, view.length) / search.slope)
    cdef size_t count = 0, index, at, postings
    cdef Cursor cursor
    for index in range(terms):
        cursor = cursors[index]
        postings = cursor.postings.end - cursor.postings.first
        if postings == 0:
            continue
        if postings >= COLUMN_POSTINGS_MIN and postings * COLUMN_SHARE >= view.documents:
            cursor.column = column_of(view, &cursor.postings)
        cursor.window_end = cursor.postings.first
        cursor.per_level = cursor.weight * drift * MARGIN / <int>LEVEL_ONE + 1
        cursor.bound = cursor.per_level * read(view, TOP_LEVELS, cursor.postings.term, 1)[0]
        at = count
        while at and cursors[at - 1].bound > cursor.bound:
            cursors[at] = cursors[at - 1]
            at -= 1
        cursors[at] = cursor
        count += 1
    for index in range(1, count):
        cursors[index].bound_below = cursors[index - 1].bound_below + cursors[index - 1].bound
    search.view, search.cursors, search.cursor_count = view, cursors, count
    search.lengths = read(view, LENGTHS, 0, 4 * view.documents if count else 0)
    return 0


cdef bint next_window(Search* search, size_t deferred, Window* window) noexcept nogil:
    """Starts at the next document that may have a term which is not deferred, if there is one."""
    cdef uint64_t documents = search.view.documents, start = documents
    cdef Cursor* cursor
    cdef size_t index
    for index in range(deferred, search.cursor_count):
        cursor = search.cursors + index
        cursor.postings.first = cursor.window_end
        if cursor.column != NULL:
            start = 0
        elif cursor.postings.first < cursor.postings.end:
            start = min(start, load_at(cursor.postings.data, cursor.postings.first) >> 8)
    window.start = max(start, window.start + window.size)
    window.size = min(search.window_size, documents - window.start)
    search.window_size = min(4 * search.window_size, <uint64_t>WINDOW_MAX)
    return window.size != 0


cdef int search_segment(Search* search, Window* window) except -1 nogil:
    if search.cursor_count == 0:
        return 0
    cdef Cursor* cursors = search.cursors
    cdef size_t last = search.cursor_count - 1, deferred = 0, index
    cdef float all_bounds = cursors[last].bound_below + cursors[last].bound
    window.start = window.size = 0
    while all_bounds >= search.threshold:
        while deferred < last and (
            cursors[deferred + 1].bound_below < DEFERRED_SHARE * search.threshold
        ):
            cursors[deferred].window_end = cursors[deferred].postings.end
            deferred += 1
        if not next_window(search, deferred, window):
            break
        list_candidates(search, deferred, window)
        index = deferred
        while index and window.count:
            index -= 1
            look_up(search, cursors + index, window)
        score_candidates(search, window)
    return 0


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
    cdef Span text
    cdef double score
    cdef list hits = []
    while search.count:
        match = search.best[0]
        search.count -= 1
        replace_worst(search.best, search.count, search.best[search.count])
        string_at(match.view, ID_SLOTS, match.document, &text)
        try:
            id = (<const char*>text.data)[:text.size].decode("utf-8", "surrogatepass")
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
    cdef Search search = Search(0, NULL, 0, 0, 1, WINDOW_MIN, NULL, NULL, NULL, 0)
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
        # Clearing all of it would take a short search a good part of its time.
        window = <Window*>malloc(sizeof(Window))
        if window == NULL:
            raise MemoryError()
        with nogil:
            search.best = <Match*>allocate(search.k, sizeof(Match))
            cursors = <Cursor*>allocate(segment_count * term_count, sizeof(Cursor))
            for index in range(term_count):
                summed_idf += weigh(
                    views, segment_count, texts[index], documents, cursors + index, term_count
                )
            for index in range(segment_count):
                open_segment(&search, views[index], cursors + index * term_count, term_count)
                search_segment(&search, window)
        return best_first(&search, summed_idf, hit)
    finally:
        free(views)
        free(cursors)
        free(window)
        free(search.best)
