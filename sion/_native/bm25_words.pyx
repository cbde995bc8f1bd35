"""Cuts text in any script into words, and reduces a word to the term that it is indexed under.

A document is read in more ways than a query, so that either way of asking finds it. `GitHub` is
`Git`, `Hub` and the whole. Where a script has no spaces, a document gives every character and every
pair of neighbours; a query gives its pairs, or the character if it stands alone.
"""

from cpython.unicode cimport PyUnicode_DATA, PyUnicode_KIND, PyUnicode_READ
from libc.stdint cimport int64_t, uint8_t, uint32_t

from sion._native.buffers cimport Buffer, extend, release

import unicodedata

from Stemmer import Stemmer

cdef enum:
    CODE_POINTS = 0x110000
    WORD_CHARACTERS_MAX = 63  # so that its UTF-8 has a size of one byte
    MARKS_IN_A_ROW_MAX = 30  # normalising takes time in the square of their number

cdef enum Kind:
    UNKNOWN
    SEPARATOR
    UNSPACED
    # The rest continue a word.
    LOWER
    UPPER
    CASELESS
    DIGIT
    MARK
    INVISIBLE

# Hangul has spaces, but its particles are written onto the word before them.
UNSPACED_BLOCKS = (
    (0x0E00, 0x0EFF),  # Thai, Lao
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x19DF),  # Tai Le, New Tai Lue
    (0x1A20, 0x1AAF),  # Tai Tham
    (0x1B00, 0x1B7F),  # Balinese
    (0x3000, 0x31FF),  # iteration marks, kana, Bopomofo
    (0x3400, 0xA4CF),  # Han, Yi
    (0xA980, 0xA9FF),  # Javanese, Myanmar
    (0xAA60, 0xAADF),  # Myanmar, Tai Viet
    (0xAC00, 0xD7AF),  # Hangul
    (0xF900, 0xFAFF),  # Han
    (0x1AFF0, 0x1B16F),  # kana
    (0x20000, 0x3FFFF),  # Han
)
ZERO_WIDTH_SPACE = 0x200B
HALFWIDTH_VOICING_MARKS = (0xFF9E, 0xFF9F)  # letters by category, until they are normalised
KIND_OF_CATEGORY = {"Ll": LOWER, "Lu": UPPER, "Lt": UPPER, "Lm": CASELESS, "Lo": CASELESS}

# Filled in as characters are met.
cdef uint8_t[CODE_POINTS] kinds
# It keeps the GIL while it works, so threads can share it.
cdef object stem = Stemmer("english", 0).stemWord


cdef struct Text:
    const void* data
    unsigned int width
    Py_ssize_t size


cdef int classify(uint32_t code) except -1:
    category = unicodedata.category(chr(code))
    is_variation_selector = 0xFE00 <= code <= 0xFE0F or 0xE0100 <= code <= 0xE01EF
    if is_variation_selector or (category == "Cf" and code != ZERO_WIDTH_SPACE):
        return INVISIBLE
    if category[0] == "M" or code in HALFWIDTH_VOICING_MARKS:
        return MARK
    if category[0] not in "LN":
        return SEPARATOR
    for first, last in UNSPACED_BLOCKS:
        if first <= code <= last:
            return UNSPACED
    return KIND_OF_CATEGORY.get(category, DIGIT)


cdef int classify_all(str text) except -1:
    """Returns whether the text has too many marks in a row."""
    cdef Py_UCS4 character
    cdef uint32_t code
    cdef Py_ssize_t marks = 0
    cdef bint too_many = False
    for character in text:
        code = character
        if kinds[code] == UNKNOWN:
            kinds[code] = classify(code)
        marks = marks + 1 if kinds[code] == MARK else 0
        too_many |= marks > MARKS_IN_A_ROW_MAX
    return too_many


classify_all("".join(map(chr, range(128))))


cdef str without_excess_marks(str text):
    cdef Py_UCS4 character
    cdef Py_ssize_t marks = 0
    kept = []
    for character in text:
        marks = marks + 1 if kinds[<uint32_t>character] == MARK else 0
        if marks <= MARKS_IN_A_ROW_MAX:
            kept.append(character)
    return "".join(kept)


cdef str normalised(str text):
    """Afterwards `kinds` knows each of its characters."""
    if text.isascii():
        return text
    if classify_all(text):
        text = without_excess_marks(text)
    text = unicodedata.normalize("NFKC", text)
    classify_all(text)
    return text


cdef inline uint8_t kind_at(const Text* text, Py_ssize_t at) noexcept:
    return kinds[PyUnicode_READ(text.width, <void*>text.data, at)] if at < text.size else SEPARATOR


cdef inline uint8_t* encode(uint8_t* target, uint32_t code) noexcept:
    if code < 0x80:
        target[0] = code
        return target + 1
    cdef int more = 1 + (code >= 0x800) + (code >= 0x10000), index
    target[0] = <uint8_t>(0xFF80 >> more) | code >> 6 * more
    for index in range(1, more + 1):
        target[index] = 0x80 | (code >> 6 * (more - index)) & 0x3F
    return target + more + 1


cdef inline int emit(const Text* text, Py_ssize_t start, Py_ssize_t end, Buffer* words) except -1:
    cdef uint8_t* word = extend(words, 1 + 4 * WORD_CHARACTERS_MAX)
    cdef uint8_t* target = word + 1
    cdef int room = WORD_CHARACTERS_MAX
    cdef uint32_t code
    while start < end and room:
        code = PyUnicode_READ(text.width, <void*>text.data, start)
        if kinds[code] != INVISIBLE:
            target = encode(target, code)
            room -= 1
        start += 1
    word[0] = target - word - 1
    words.size = target - words.data
    return 0


cdef inline bint begins_a_part(const Text* text, Py_ssize_t at, uint8_t before) noexcept:
    """Whether the capital at `at` does, as in `readFile` and `HTTPServer` but not `URLs`."""
    if before != UPPER and before != DIGIT:
        return True
    if kind_at(text, at + 1) != LOWER:
        return False
    return PyUnicode_READ(text.width, <void*>text.data, at + 1) != ord("s") or (
        kind_at(text, at + 2) == LOWER
    )


cdef inline Py_ssize_t split_spaced(
    const Text* text, Py_ssize_t start, bint is_query, Buffer* words, int64_t* length
) except -1:
    cdef Py_ssize_t at = start + 1, part = start
    cdef uint8_t before = kind_at(text, start), kind = kind_at(text, at)
    while kind >= LOWER:
        if kind == UPPER and begins_a_part(text, at, before):
            emit(text, part, at, words)
            length[0] += 1
            part = at
        if kind < MARK:
            before = kind
        at += 1
        kind = kind_at(text, at)
    emit(text, part, at, words)
    length[0] += 1
    if part != start and not is_query:
        emit(text, start, at, words)
    return at


cdef Py_ssize_t split_unspaced(
    const Text* text, Py_ssize_t start, bint is_query, Buffer* words, int64_t* length
) except -1:
    cdef Py_ssize_t at = start, previous = -1
    cdef uint8_t kind = UNSPACED
    while kind == UNSPACED or kind >= MARK:
        if kind != INVISIBLE:
            if not is_query:
                emit(text, at, at + 1, words)
            if previous >= 0:
                emit(text, previous, at + 1, words)
            length[0] += 1
            previous = at
        at += 1
        kind = kind_at(text, at)
    if is_query and previous == start:
        emit(text, start, at, words)
    return at


cdef int64_t split(str text, bint is_query, Buffer* words) except -1:
    text = normalised(text)
    cdef Text view = Text(PyUnicode_DATA(text), PyUnicode_KIND(text), len(text))
    cdef Py_ssize_t at = 0
    cdef int64_t length = 0
    cdef uint8_t kind
    while at < view.size:
        kind = kind_at(&view, at)
        if LOWER <= kind < MARK:
            at = split_spaced(&view, at, is_query, words, &length)
        elif kind == UNSPACED:
            at = split_unspaced(&view, at, is_query, words, &length)
        else:
            at += 1
    return length


cdef bytes term_of(const uint8_t* word, size_t size):
    folded = (<const char*>word)[:size].decode().casefold()
    if not folded.isascii():
        # Folding can undo a composition, and leaves the dot of a Turkish İ on an i that has one.
        folded = unicodedata.normalize("NFKC", folded.replace("i\u0307", "i"))
    return stem(folded.encode())


def terms(str text not None, *, bint is_query=False):
    """The text's terms as UTF-8, in order and with repeats."""
    cdef Buffer words = Buffer(NULL, 0, 0)
    cdef size_t at = 0
    found = []
    try:
        split(text, is_query, &words)
        while at < words.size:
            found.append(term_of(words.data + at + 1, words.data[at]))
            at += 1 + words.data[at]
    finally:
        release(&words)
    return found
