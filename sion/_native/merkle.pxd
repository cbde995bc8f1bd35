# Keyed BLAKE3 over many inputs at once, for the other native modules.
# The caller owns every buffer. Keys and digests are 32 bytes; nothing here allocates or fails.

from libc.stdint cimport uint8_t, uint32_t


# out[i] = BLAKE3(key, inputs[i][:lengths[i]]), for any mix of lengths.
cdef void hash_many(
    const uint8_t* key, const uint8_t** inputs, const uint32_t* lengths, size_t count, uint8_t* out
) noexcept nogil

# The same for `count` inputs of `length` bytes that lie end to end. `out` may be `inputs`
# if `length` is at least 32.
cdef void hash_packed(
    const uint8_t* key, const uint8_t* inputs, size_t length, size_t count, uint8_t* out
) noexcept nogil

# The root of a Merkle log whose leaves are `count` digests end to end, which it overwrites.
cdef void root_of_digests(uint8_t* digests, size_t count, uint8_t* out) noexcept nogil
