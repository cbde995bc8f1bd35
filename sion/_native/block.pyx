"""Gathers what a block's transactions did into the forms that are stored, proved and answered."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcmp, memcpy, memset

from sion._native cimport layout
from sion._native.buffers cimport (
    allocate, append, append_number, contents, exactly, extend, load, mix, release, store, store_big
)
from sion._native.envelope cimport refuse
from sion._native.merkle cimport hash_many, root_of_digests

import os

cdef enum:
    LANES_BATCH = 256
    REPEAT_CODE = 0xFFFF
    DIGEST_RECORD = 40
    ACCOUNT_PREFIX = 8
    TAG_AT = 8

REPEAT = REPEAT_CODE
DIGEST_RECORD_BYTES = DIGEST_RECORD
ACCOUNT_PREFIX_BYTES = ACCOUNT_PREFIX
ACCOUNT_RECORD_BYTES = ACCOUNT_PREFIX + 8

cdef const uint8_t* HEX = b"0123456789abcdef"


# What a member of an envelope is told.
cdef struct Answer:
    const Member* member  # none for an envelope that could not be read
    const Kept* kept
    uint64_t position
    Verdict verdict


cdef inline uint32_t index_in(uint32_t cell) noexcept nogil:
    return cell % (1 << layout.INDEX_BITS) - 1


cdef inline uint8_t* pack_number(uint8_t* out, uint64_t value) noexcept nogil:
    """An unsigned MessagePack integer."""
    if value < 128:
        out[0] = value
        return out + 1
    cdef int width = 4 if value >> 32 == 0 else 8
    out[0] = 0xCE if width == 4 else 0xCF
    store_big(out + 1, value, width)
    return out + 1 + width


cdef class BlockBuilder:
    def __cinit__(self, uint64_t height, uint64_t pulse, size_t capacity, hashing):
        if height == 0 or capacity >> layout.INDEX_BITS:
            raise ValueError("a block follows genesis, and holds fewer than 2**24 transactions")
        self.height, self.pulse = height, pulse
        self.claim_key, self.receipt_key, self.terms_owner = hashing
        cdef bytes terms
        for policy in (layout.LATTICE, layout.DUAL):
            terms = self.terms_owner[policy]
            self.terms[policy], self.terms_size[policy] = terms, len(terms)
        self.kept = <Kept*>allocate(capacity, sizeof(Kept))
        self.by_digest_mask = (2 << (<object>capacity).bit_length()) - 1
        self.by_digest = <uint32_t*>allocate(self.by_digest_mask + 1, sizeof(uint32_t))
        self.secret = int.from_bytes(os.urandom(8)) | 1
        extend(&self.details, 0)

    def __dealloc__(self):
        free(self.kept)
        free(self.by_digest)
        release(&self.details)
        release(&self.answers)
        release(&self.answer_ends)
        release(&self.parties)
        release(&self.scratch)
        release(&self.issued)
        release(&self.claim_ids)
        release(&self.receipts)

    # While the block runs

    cdef uint32_t* cell_of(self, const uint8_t* digest) noexcept nogil:
        """The cell that holds one more than the digest's index, or the empty one that would.

        A cell's top byte is one of its digest's, which saves looking at most other digests.
        """
        cdef size_t at = mix(load(digest, 8), self.secret) & self.by_digest_mask
        while self.by_digest[at] and (
            self.by_digest[at] >> layout.INDEX_BITS != digest[TAG_AT]
            or memcmp(self.kept[index_in(self.by_digest[at])].member.digest, digest, 32)
        ):
            at = (at + 1) & self.by_digest_mask
        return self.by_digest + at

    cdef uint64_t position_of(self, const uint8_t* digest) noexcept nogil:
        cdef uint32_t found = self.cell_of(digest)[0]
        return self.height << layout.INDEX_BITS | index_in(found) if found else 0

    cdef Kept* keep(self, const Member* member, uint32_t fee) except NULL nogil:
        cdef Kept* kept = self.kept + self.transactions
        cdef uint64_t position = self.height << layout.INDEX_BITS | self.transactions
        kept.member, kept.fee = member, fee
        self.transactions += 1
        cdef uint32_t tag = member.digest[TAG_AT]
        self.cell_of(member.digest)[0] = tag << layout.INDEX_BITS | self.transactions
        self.horizon = max(self.horizon, load(member.body + layout.BODY_VALID_UNTIL, 8))
        (<Answer*>extend(&self.answers, sizeof(Answer)))[0] = Answer(
            member, kept, position, refuse(0)
        )
        return kept

    cdef int set_verdict(self, Verdict verdict) except -1 nogil:
        cdef uint8_t[32] detail
        memset(detail, 0, 32)
        if self.kept[self.transactions - 1].atom != NULL:
            return self.set_detail(0, detail, 32)  # room for its claim's id
        store(detail, verdict.figures[0], 8)
        store(detail + 8, verdict.figures[1], 8)
        return self.set_detail(verdict.code, detail, 8 * verdict.figure_count)

    cdef int set_detail(self, int code, const uint8_t* detail, size_t size) except -1 nogil:
        cdef Kept* kept = self.kept + self.transactions - 1
        kept.code, kept.detail_at, kept.detail_size = code, self.details.size, size
        self.successes += code == 0
        return append(&self.details, detail, size)

    cdef int set_claim(self, const uint8_t* claim) except -1 nogil:
        append(&self.issued, claim, 32)
        self.kept[self.transactions - 1].claim_end = self.issued.size
        return 0

    cdef int name_account(self, const uint8_t* account) except -1 nogil:
        cdef uint8_t* record = extend(&self.parties, ACCOUNT_PREFIX + 8)
        memcpy(record, account, ACCOUNT_PREFIX)
        store_big(
            record + ACCOUNT_PREFIX, self.height << layout.INDEX_BITS | (self.transactions - 1), 8
        )
        return 0

    cdef int reject(self, const Member* member, Verdict verdict) except -1 nogil:
        (<Answer*>extend(&self.answers, sizeof(Answer)))[0] = Answer(member, NULL, 0, verdict)
        return 0

    cdef int repeat(self, const Member* member, uint64_t position) except -1 nogil:
        (<Answer*>extend(&self.answers, sizeof(Answer)))[0] = Answer(
            member, NULL, position, refuse(REPEAT_CODE)
        )
        return 0

    cdef int end_envelope(self) except -1 nogil:
        cdef size_t end = self.answers.size // sizeof(Answer)
        return append(&self.answer_ends, &end, sizeof(end))

    # Afterwards

    cdef int finish(self) except -1:
        cdef const uint8_t* claim_key = exactly(self.claim_key, 32)
        cdef const uint8_t* receipt_key = exactly(self.receipt_key, 32)
        cdef size_t size = 4 * (self.transactions + 1) + self.details.size, index, first = 0, end
        for index in range(self.transactions):
            size += layout.ENTRY_BODY + self.kept[index].member.body_size
        if size >> 32:
            raise ValueError("a block is under 4 GiB")
        self.entries = PyBytes_FromStringAndSize(NULL, size)
        self.digest_records = PyBytes_FromStringAndSize(NULL, DIGEST_RECORD * self.transactions)
        cdef uint8_t* entries = <uint8_t*>PyBytes_AS_STRING(self.entries)
        cdef uint8_t* records = <uint8_t*>PyBytes_AS_STRING(self.digest_records)
        cdef uint8_t[32] claims_root, receipts_root
        with nogil:
            self.hash_receipts(claim_key, receipt_key)
            self.claims = self.claim_ids.size // 32
            root_of_digests(self.claim_ids.data, self.claims, claims_root)
            root_of_digests(self.receipts.data, self.transactions, receipts_root)
            self.write_entries(entries, records)
        self.claims_root, self.receipts_root = claims_root[:32], receipts_root[:32]
        self.account_records = contents(&self.parties)

        self.outcomes, self.repeating = [], set()
        for index in range(self.answer_ends.size // sizeof(size_t)):
            end = (<size_t*>self.answer_ends.data)[index]
            if self.write_outcomes(first, end):
                self.repeating.add(index)
            self.outcomes.append(contents(&self.scratch))
            first = end
        return 0

    cdef int hash_receipts(
        self, const uint8_t* claim_key, const uint8_t* receipt_key
    ) except -1 nogil:
        """A few hundred at a time, so that what is staged for the SIMD lanes stays in cache."""
        cdef size_t[LANES_BATCH] ends
        cdef size_t start = 0, lanes, index, count, claim_at
        cdef Kept* kept
        while start < self.transactions:
            lanes = min(self.transactions - start, <size_t>LANES_BATCH)
            self.scratch.size = count = 0
            for index in range(start, start + lanes):
                if self.kept[index].atom != NULL:
                    self.stage_claim(self.kept + index)
                    ends[count] = self.scratch.size
                    count += 1
            claim_at = self.issued.size
            self.hash_staged(claim_key, ends, count, &self.issued)
            self.issued.size = claim_at  # the receipt claims' ids are only passing through

            self.scratch.size = 0
            for index in range(lanes):
                kept = self.kept + start + index
                if kept.atom != NULL:
                    memcpy(self.details.data + kept.detail_at, self.issued.data + claim_at, 32)
                    append(&self.claim_ids, self.issued.data + claim_at, 32)
                    claim_at += 32
                elif kept.claim_end:
                    append(&self.claim_ids, self.issued.data + kept.claim_end - 32, 32)
                append(&self.scratch, kept.member.digest, 32)
                append_number(&self.scratch, kept.code, 2)
                append_number(&self.scratch, kept.fee, 4)
                append(&self.scratch, self.details.data + kept.detail_at, kept.detail_size)
                ends[index] = self.scratch.size
            self.hash_staged(receipt_key, ends, lanes, &self.receipts)
            start += lanes
        return 0

    cdef int stage_claim(self, Kept* kept) except -1 nogil:
        """The bytes whose hash is `sion.ledger.claims.receipt_claim(...).id`."""
        cdef const Member* member = kept.member
        cdef const uint8_t* payee = member.payload + layout.PAY_PAYEE
        append(&self.scratch, member.body + layout.BODY_SENDER, 32)
        append(&self.scratch, self.terms[member.policy], self.terms_size[member.policy])
        append(&self.scratch, kept.atom, 32)
        append_number(&self.scratch, 64, 2)
        cdef uint8_t* subject = extend(&self.scratch, 64)
        cdef int at
        for at in range(32):
            subject[2 * at], subject[2 * at + 1] = HEX[payee[at] >> 4], HEX[payee[at] & 15]
        append_number(&self.scratch, 0, 1)  # a public payload
        append(&self.scratch, member.digest, 32)
        return append(&self.scratch, member.payload, member.payload_size)

    cdef int hash_staged(
        self, const uint8_t* key, const size_t* ends, size_t count, Buffer* out
    ) except -1 nogil:
        cdef const uint8_t* inputs[LANES_BATCH]
        cdef uint32_t[LANES_BATCH] sizes
        cdef size_t index, start = 0
        for index in range(count):
            inputs[index], sizes[index] = self.scratch.data + start, ends[index] - start
            start = ends[index]
        hash_many(key, inputs, sizes, count, extend(out, 32 * count))
        return 0

    cdef void write_entries(self, uint8_t* entries, uint8_t* records) noexcept nogil:
        """Each entry's offset and the end of the last, then the entries."""
        cdef size_t at = 4 * (self.transactions + 1), index
        cdef const Member* member
        cdef Kept* kept
        for index in range(self.transactions):
            kept = self.kept + index
            member = kept.member
            store(entries + 4 * index, at, 4)
            store(entries + at + layout.ENTRY_CODE, kept.code, 2)
            store(entries + at + layout.ENTRY_POLICY, member.policy, 1)
            store(entries + at + layout.ENTRY_FEE, kept.fee, 4)
            store(entries + at + layout.ENTRY_BODY_SIZE, member.body_size, 4)
            at += layout.ENTRY_BODY
            memcpy(entries + at, member.body, member.body_size)
            at += member.body_size
            memcpy(entries + at, self.details.data + kept.detail_at, kept.detail_size)
            at += kept.detail_size
            memcpy(records, member.digest, 32)
            store_big(records + 32, self.height << layout.INDEX_BITS | index, 8)
            records += DIGEST_RECORD
        store(entries + 4 * self.transactions, at, 4)

    cdef int write_outcomes(self, size_t first, size_t end) except -1 nogil:
        """An envelope's `Outcome`s as MessagePack, in `scratch`. Returns whether any repeats."""
        cdef const Answer* answer
        cdef const uint8_t* detail
        cdef uint8_t[16] figures
        cdef size_t index, detail_size
        cdef bint repeats = False
        self.scratch.size = 0
        cdef uint8_t* out = extend(&self.scratch, 5)
        out[0] = 0xDD
        store_big(out + 1, end - first, 4)
        for index in range(first, end):
            answer = <Answer*>self.answers.data + index
            repeats |= answer.verdict.code == REPEAT_CODE
            if answer.kept != NULL:
                detail = self.details.data + answer.kept.detail_at
                detail_size = answer.kept.detail_size
            else:
                store(figures, answer.verdict.figures[0], 8)
                store(figures + 8, answer.verdict.figures[1], 8)
                detail, detail_size = figures, 8 * answer.verdict.figure_count
            out = extend(&self.scratch, 35 + 5 * 9 + 5 + detail_size)
            store_big(out, 0x97C420, 3)  # an array of seven, which starts with 32 bytes
            if answer.member != NULL:
                memcpy(out + 3, answer.member.digest, 32)
            else:
                memset(out + 3, 0, 32)
            out = pack_number(out + 35, answer.kept.code if answer.kept else answer.verdict.code)
            out = pack_number(out, answer.kept.fee if answer.kept else 0)
            out = pack_number(out, answer.position >> layout.INDEX_BITS)
            out = pack_number(out, answer.position % (1 << layout.INDEX_BITS))
            out = pack_number(out, self.pulse)
            out[0] = 0xC6
            store_big(out + 1, detail_size, 4)
            memcpy(out + 5, detail, detail_size)
            self.scratch.size = out + 5 + detail_size - self.scratch.data
        return repeats
