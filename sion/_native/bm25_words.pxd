from libc.stdint cimport int64_t, uint8_t

from sion._native.buffers cimport Buffer


# Appends each word to the caller's buffer: a byte for its size, and its UTF-8 as it was written.
# Returns the text's length in words, which leaves out a document's second readings.
cdef int64_t split(str text, bint is_query, Buffer* words) except -1

cdef bytes term_of(const uint8_t* word, size_t size)
