"""Makes a segment's image from texts, or from what is left in other segments.

Postings are gathered as they come, and one counting sort groups them by term.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from sion._native.bm25_segment cimport (
    DOCUMENTS_MAX,
    HEADER_BYTES,
    ID_SLOTS,
    LARGE,
    LARGE_FREQUENCIES,
    LENGTHS,
    LEVEL_ONE,
    LEVELS,
    PAGE_BYTES,
    POSTING_BOUNDS,
    POSTINGS,
    SECTIONS,
    TERM_SLOTS,
    TOP_LEVELS,
    Postings,
    Segment,
    Span,
    View,
    checksum,
    frequency_of,
    is_removed,
    postings_of,
    read,
    refuse,
    saturation,
    slope_for,
    string_at,
)
from sion._native.bm25_strings cimport Strings, has_string, load_at, number_of, release_strings
from sion._native.bm25_words cimport split, term_of
from sion._native.buffers cimport Buffer, allocate, append_number, extend, release, store

import os
from struct import pack


cdef struct Entry:
    uint32_t term
    uint32_t document
    uint32_t frequency


cdef struct Term:
    uint32_t postings
    uint32_t last_entry  # if it has any


cdef inline uint8_t* zeros(Buffer* buffer, size_t size) except NULL nogil:
    buffer.size = 0
    memset(extend(buffer, size), 0, size)
    return buffer.data


@cython.final
cdef class Builder:
    """Serves one thread, and is of no use after an error. Each id comes once and is not empty."""

    cdef Strings ids, terms
    cdef Strings words  # as they were written, so that each is folded and stemmed only once
    cdef Buffer term_of_word, text_words, lengths, entries, term_states
    cdef Buffer posting_bounds, postings, levels, top_levels
    cdef uint64_t length

    def __cinit__(self):
        self.ids.seed = self.terms.seed = self.words.seed = int.from_bytes(os.urandom(8)) | 1

    def __dealloc__(self):
        release_strings(&self.ids)
        release_strings(&self.terms)
        release_strings(&self.words)
        release(&self.term_of_word)
        release(&self.text_words)
        release(&self.lengths)
        release(&self.entries)
        release(&self.term_states)
        release(&self.posting_bounds)
        release(&self.postings)
        release(&self.levels)
        release(&self.top_levels)

    def add_text(self, bytes id not None, str text not None):
        self.text_words.size = 0
        cdef int64_t document = self.add_document(id, len(id), split(text, False, &self.text_words))
        cdef const uint8_t* word = self.text_words.data
        cdef size_t at = 0, first_entry = self.entries.size // sizeof(Entry)
        cdef uint32_t term
        cdef Term* state
        while at < self.text_words.size:
            term = self.term_for_word(word + at + 1, word[at])
            state = <Term*>self.term_states.data + term
            if state.postings and state.last_entry >= first_entry:
                (<Entry*>self.entries.data)[state.last_entry].frequency += 1
            else:
                self.add_entry(term, document, 1)
            at += 1 + word[at]

    def add_segment(self, Segment segment not None):
        cdef uint32_t* renumbered = <uint32_t*>allocate(segment.view.documents, sizeof(uint32_t))
        try:
            with nogil:
                self.copy_documents(&segment.view, renumbered)
                self.copy_postings(&segment.view, renumbered)
        finally:
            free(renumbered)

    def image(self):
        with nogil:
            self.invert()
        cdef bytes large = self.large_frequencies()
        cdef Buffer[SECTIONS] sections
        sections[<int>LENGTHS] = self.lengths
        place_strings(sections + <int>ID_SLOTS, &self.ids)
        place_strings(sections + <int>TERM_SLOTS, &self.terms)
        sections[<int>POSTING_BOUNDS] = self.posting_bounds
        sections[<int>POSTINGS] = self.postings
        sections[<int>LEVELS] = self.levels
        sections[<int>TOP_LEVELS] = self.top_levels
        sections[<int>LARGE_FREQUENCIES] = Buffer(<uint8_t*>PyBytes_AS_STRING(large), len(large), 0)
        return assemble(sections, self.ids.seed, self.length)

    cdef int64_t add_document(
        self, const uint8_t* id, size_t size, uint64_t length
    ) except -1 nogil:
        cdef int64_t document = self.ids.count
        if document == DOCUMENTS_MAX or size == 0 or number_of(&self.ids, id, size) != document:
            with gil:
                raise ValueError("an empty or repeated id, or too many for one segment")
        append_number(&self.lengths, length, 4)
        self.length += length
        return document

    cdef int64_t add_term(self, const uint8_t* text, size_t size) except -1 nogil:
        cdef size_t term = number_of(&self.terms, text, size)
        if term == self.term_states.size // sizeof(Term):
            (<Term*>extend(&self.term_states, sizeof(Term)))[0] = Term(0, 0)
        return term

    cdef inline int64_t term_for_word(self, const uint8_t* word, size_t size) except -1:
        cdef size_t number = number_of(&self.words, word, size)
        if number == self.term_of_word.size // 4:
            term = term_of(word, size)
            append_number(&self.term_of_word, self.add_term(term, len(term)), 4)
        return load_at(self.term_of_word.data, number)

    cdef inline int add_entry(
        self, uint32_t term, uint32_t document, uint32_t frequency
    ) except -1 nogil:
        cdef Term* state = <Term*>self.term_states.data + term
        state[0] = Term(state.postings + 1, self.entries.size // sizeof(Entry))
        (<Entry*>extend(&self.entries, sizeof(Entry)))[0] = Entry(term, document, frequency)
        return 0

    cdef int copy_documents(self, View* view, uint32_t* renumbered) except -1 nogil:
        cdef const uint8_t* lengths = read(view, LENGTHS, 0, 4 * view.documents)
        cdef uint64_t document
        cdef Span id
        for document in range(view.documents):
            if not is_removed(view, document):
                string_at(view, ID_SLOTS, document, &id)
                if has_string(&self.ids, id.data, id.size):
                    refuse(view)
                renumbered[document] = self.add_document(
                    id.data, id.size, load_at(lengths, document)
                )
        return 0

    cdef int copy_postings(self, View* view, const uint32_t* renumbered) except -1 nogil:
        cdef uint64_t old_term, at, posting
        cdef int64_t term
        cdef Postings postings
        cdef Span text
        for old_term in range(view.terms):
            postings_of(view, old_term, &postings)
            term = -1
            for at in range(postings.first, postings.end):
                posting = load_at(postings.data, at)
                if posting >> 8 >= view.documents:
                    refuse(view)
                if is_removed(view, posting >> 8):
                    continue
                if term < 0:
                    string_at(view, TERM_SLOTS, old_term, &text)
                    term = self.add_term(text.data, text.size)
                self.add_entry(
                    term, renumbered[posting >> 8], frequency_of(view, old_term, posting)
                )
        return 0

    cdef int invert(self) except -1 nogil:
        cdef size_t count = self.entries.size // sizeof(Entry), term, index, position = 0
        cdef uint8_t* bounds = zeros(&self.posting_bounds, 4 * (self.terms.count + 1))
        cdef uint8_t* postings = zeros(&self.postings, 4 * count)
        cdef uint8_t* levels = zeros(&self.levels, count)
        cdef uint8_t* top_levels = zeros(&self.top_levels, self.terms.count)
        # A term's upper bound starts at its lower one, and rises with each posting that is placed.
        for term in range(self.terms.count):
            store(bounds + 4 * (term + 1), position, 4)
            position += (<Term*>self.term_states.data)[term].postings

        cdef double slope = slope_for(self.ids.count, self.length)
        cdef Entry entry
        cdef uint64_t posting, length
        cdef uint8_t level
        for index in range(count):
            entry = (<Entry*>self.entries.data)[index]
            position = load_at(bounds, entry.term + 1)
            store(bounds + 4 * (entry.term + 1), position + 1, 4)
            posting = entry.document << 8 | min(entry.frequency, <uint32_t>LARGE)
            store(postings + 4 * position, posting, 4)
            length = load_at(self.lengths.data, entry.document)
            level = <int>(saturation(entry.frequency, length, slope) * <int>LEVEL_ONE) + 1
            levels[position] = level
            top_levels[entry.term] = max(top_levels[entry.term], level)
        return 0

    cdef bytes large_frequencies(self):
        cdef const Entry* entries = <Entry*>self.entries.data
        cdef size_t index
        cdef Entry entry
        records = []
        for index in range(self.entries.size // sizeof(Entry)):
            if entries[index].frequency >= LARGE:
                entry = entries[index]
                records.append((entry.term, entry.document, entry.frequency))
        records.sort()
        return b"".join([pack("<III", document, term, count) for term, document, count in records])


cdef void place_strings(Buffer* sections, const Strings* table) noexcept:
    sections[0], sections[1], sections[2] = table.slots, table.bounds, table.text


cdef bytes assemble(const Buffer* sections, uint64_t seed, uint64_t length):
    cdef size_t end = HEADER_BYTES, start = HEADER_BYTES, section, page
    for section in range(SECTIONS):
        end += sections[section].size
    cdef size_t pages = (end + PAGE_BYTES - 1) // PAGE_BYTES
    cdef bytes result = PyBytes_FromStringAndSize(NULL, end + 8 * pages)
    cdef uint8_t* image = <uint8_t*>PyBytes_AS_STRING(result)
    with nogil:
        store(image, seed, 8)
        store(image + 8, length, 8)
        for section in range(SECTIONS):
            store(image + 16 + 8 * section, start, 8)
            if sections[section].size:
                memcpy(image + start, sections[section].data, sections[section].size)
            start += sections[section].size
        store(image + HEADER_BYTES - 16, end, 8)
        store(image + HEADER_BYTES - 8, checksum(0, image, HEADER_BYTES - 8), 8)
        for page in range(pages):
            start = page * PAGE_BYTES
            store(
                image + end + 8 * page,
                checksum(seed + page, image + start, min(end - start, <size_t>PAGE_BYTES)),
                8,
            )
    return result
