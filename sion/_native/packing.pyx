"""A small LZ77 codec for the entries of a cluster's log, where a batch repeats half its bytes.

Validators must agree on what every byte string unpacks to, if anything. Libraries do not promise
that for malformed input from one version to the next.

Packed bytes are the size (4 bytes) and then steps. A step is a count of literal bytes (1), a count
of bytes to copy (1), how far back those start (2), and the literal bytes. It adds the literal bytes
and then the copy, which may not overlap itself. Numbers are little-endian.
"""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from sion._native.buffers cimport Buffer, contents, extend, load, release, store

cdef enum:
    SIZE_BYTES = 4
    STEP_BYTES = 4
    COUNT_MAX = 255
    DISTANCE_MAX = 65535
    WORD = 8  # the shortest copy that is looked for
    TABLE_BITS = 13


cdef uint8_t* write_steps(
    uint8_t* out, const uint8_t* literal, size_t count, size_t copied, size_t distance
) noexcept nogil:
    while count > COUNT_MAX:
        store(out, COUNT_MAX, STEP_BYTES)
        memcpy(out + STEP_BYTES, literal, COUNT_MAX)
        out += STEP_BYTES + COUNT_MAX
        literal += COUNT_MAX
        count -= COUNT_MAX
    store(out, count | copied << 8 | distance << 16, STEP_BYTES)
    memcpy(out + STEP_BYTES, literal, count)
    return out + STEP_BYTES + count


cdef uint8_t* pack_into(uint8_t* out, const uint8_t* data, size_t size) noexcept nogil:
    cdef uint32_t[1 << TABLE_BITS] last_seen
    cdef size_t at = 0, written = 0, earlier, length, longest, cell
    cdef uint64_t word
    memset(last_seen, 0, sizeof(last_seen))
    while at + WORD <= size:
        word = load(data + at, WORD)
        cell = word * 0x9E3779B97F4A7C15ULL >> (64 - TABLE_BITS)
        earlier, last_seen[cell] = last_seen[cell], at
        if not WORD <= at - earlier <= DISTANCE_MAX or load(data + earlier, WORD) != word:
            at += 1 + min((at - written) >> 6, <size_t>31)  # hurries through signatures
            continue
        while at > written and earlier and data[at - 1] == data[earlier - 1]:
            at -= 1
            earlier -= 1
        length, longest = WORD, min(at - earlier, size - at, <size_t>COUNT_MAX)
        while length + WORD <= longest and (
            load(data + at + length, WORD) == load(data + earlier + length, WORD)
        ):
            length += WORD
        while length < longest and data[at + length] == data[earlier + length]:
            length += 1
        out = write_steps(out, data + written, at - written, length, at - earlier)
        written = at = at + length
    return write_steps(out, data + written, size - written, 0, 0)


def pack(bytes data not None):
    cdef const uint8_t* source = data
    cdef size_t size = len(data)
    if size >> 32:
        raise ValueError("only less than 4 GiB can be packed")
    cdef Buffer packed = Buffer(NULL, 0, 0)
    # A copy is longer than its step, so only literal bytes make anything grow.
    cdef uint8_t* out = extend(&packed, SIZE_BYTES + size + STEP_BYTES * (size // COUNT_MAX + 1))
    try:
        with nogil:
            store(out, size, SIZE_BYTES)
            packed.size = pack_into(out + SIZE_BYTES, source, size) - out
        return contents(&packed)
    finally:
        release(&packed)


cdef bint unpack_into(uint8_t* out, size_t size, const uint8_t* steps, size_t left) noexcept nogil:
    cdef size_t at = 0, count, copied, distance
    while left >= STEP_BYTES:
        count, copied, distance = steps[0], steps[1], load(steps + 2, 2)
        left -= STEP_BYTES
        if count > left or count + copied > size - at or not copied <= distance <= at + count:
            return False
        memcpy(out + at, steps + STEP_BYTES, count)
        memcpy(out + at + count, out + at + count - distance, copied)
        at += count + copied
        steps += STEP_BYTES + count
        left -= count
    return left == 0 and at == size


def unpack(const uint8_t[::1] packed not None, size_t size_max):
    cdef size_t left = packed.shape[0]
    if left < SIZE_BYTES or load(&packed[0], SIZE_BYTES) > size_max:
        raise ValueError("not packed bytes of a size that is allowed")
    cdef size_t size = load(&packed[0], SIZE_BYTES)
    data = PyBytes_FromStringAndSize(NULL, size)
    cdef uint8_t* out = <uint8_t*>PyBytes_AS_STRING(data)
    cdef bint is_whole
    with nogil:
        is_whole = unpack_into(out, size, &packed[0] + SIZE_BYTES, left - SIZE_BYTES)
    if not is_whole:
        raise ValueError("the packed bytes are damaged")
    return data
