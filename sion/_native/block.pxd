from libc.stdint cimport uint8_t, uint32_t, uint64_t

from sion._native.buffers cimport Buffer
from sion._native.envelope cimport Member, Verdict


# A transaction that paid its fee, whether it then succeeded or failed.
cdef struct Kept:
    const Member* member
    const uint8_t* atom  # its charter's, if it issues a receipt claim
    size_t claim_end  # where the id of any other claim that it issues ends in `issued`
    size_t detail_at
    uint32_t detail_size
    uint32_t fee
    int code


# Points into the envelopes and the state, so it is finished before either changes.
cdef class BlockBuilder:
    cdef uint64_t height, pulse
    cdef bytes claim_key, receipt_key
    cdef const uint8_t* terms[3]
    cdef size_t[3] terms_size
    cdef object terms_owner

    cdef Kept* kept
    cdef uint32_t* by_digest
    cdef size_t by_digest_mask
    cdef uint64_t secret
    cdef Buffer details, answers, answer_ends, parties, scratch, issued, claim_ids, receipts

    cdef readonly size_t transactions, claims, successes
    cdef readonly uint64_t horizon
    cdef readonly bytes entries, digest_records, account_records, claims_root, receipts_root
    cdef readonly list outcomes
    cdef readonly set repeating

    cdef uint32_t* cell_of(self, const uint8_t* digest) noexcept nogil
    # The position of a digest that this block has kept, or 0.
    cdef uint64_t position_of(self, const uint8_t* digest) noexcept nogil
    cdef Kept* keep(self, const Member* member, uint32_t fee) except NULL nogil
    # These four are about the transaction last kept.
    cdef int set_verdict(self, Verdict verdict) except -1 nogil
    cdef int set_detail(self, int code, const uint8_t* detail, size_t size) except -1 nogil
    cdef int set_claim(self, const uint8_t* claim) except -1 nogil
    cdef int name_account(self, const uint8_t* account) except -1 nogil
    cdef int reject(self, const Member* member, Verdict verdict) except -1 nogil
    cdef int repeat(self, const Member* member, uint64_t position) except -1 nogil
    cdef int end_envelope(self) except -1 nogil
    cdef int finish(self) except -1

    cdef int stage_claim(self, Kept* kept) except -1 nogil
    cdef int hash_staged(
        self, const uint8_t* key, const size_t* ends, size_t count, Buffer* out
    ) except -1 nogil
    cdef int hash_receipts(
        self, const uint8_t* claim_key, const uint8_t* receipt_key
    ) except -1 nogil
    cdef void write_entries(self, uint8_t* entries, uint8_t* records) noexcept nogil
    cdef int write_outcomes(self, size_t first, size_t end) except -1 nogil
