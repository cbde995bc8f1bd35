"""A binary Merkle tree over densely numbered leaves, in pages that load when first needed.

A page is a subtree of 64 children, and six tiers of pages make a tree of fixed depth 36. An unused
leaf is 32 zero bytes. Changed leaves are hashed up together, a level at a time, so the SIMD lanes
stay full and a node that many changes share is hashed once.
"""

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcmp, memcpy, memset

from sion._native.buffers cimport allocate, append, exactly, extend, prefetch, release
from sion._native.merkle cimport hash_many, hash_packed

from blake3 import blake3

from sion.errors import SionError

cdef enum:
    LANES_BATCH = 256
    LOOKAHEAD = 16

DEPTH = TIERS * PAGE_BITS
NODE_KEY = blake3(derive_key_context="sion 1 state node").digest()

cdef const uint8_t* node_key = exactly(NODE_KEY, 32)

# The root of a subtree with no leaves, by its height.
cdef uint8_t[TIERS * PAGE_BITS + 1][32] empty
cdef uint8_t[64] twins
for level in range(DEPTH):
    memcpy(twins, empty[level], 32)
    memcpy(twins + 32, empty[level], 32)
    hash_packed(node_key, twins, 64, 1, empty[level + 1])


class DamagedState(SionError):
    def __init__(self, what):
        super().__init__(
            f"{what}; stop the node and delete state/ and index/ in its data folder, "
            "and the next start rebuilds them from the log. If it joined from a snapshot, "
            "move its chain folder away instead, and it joins again"
        )


cdef struct Node:
    Page* page
    int number


cdef class PagedTree:
    def __cinit__(self, uint64_t size, bytes root, read_pages):
        self.size = size
        self.read_pages = read_pages
        memcpy(self.top, exactly(root, 32), 32)

    def __dealloc__(self):
        cdef size_t index
        cdef int tier
        for tier in range(TIERS):
            for index in range(self.directory[tier].size // sizeof(Page*)):
                free(self.resident(tier, index))
            release(&self.directory[tier])
        release(&self.changed)
        release(&self.unsaved)

    cdef Page* resident(self, int tier, uint64_t index) noexcept nogil:
        if index >= self.directory[tier].size // sizeof(Page*):
            return NULL
        return (<Page**>self.directory[tier].data)[index]

    cdef Page* new_page(self, int tier, uint64_t index) except NULL nogil:
        cdef Buffer* directory = &self.directory[tier]
        cdef size_t needed = (index + 1) * sizeof(Page*), lacking
        if needed > directory.size:
            lacking = needed - directory.size
            memset(extend(directory, lacking), 0, lacking)
        cdef Page* page = <Page*>allocate(1, sizeof(Page))
        page.tier, page.index = tier, index
        (<Page**>directory.data)[index] = page
        return page

    cdef Page* upper_page(self, int tier, uint64_t index) except NULL nogil:
        """These are never dropped: they cost a byte for each leaf."""
        cdef Page* page = self.resident(tier, index)
        if page != NULL:
            return page
        with gil:
            stored = self.read_pages([page_key(tier, index)])[0]
            if stored is None or len(stored) != 32 * PAGE_SLOTS:
                raise DamagedState(f"page {tier}/{index} of the stored state is missing")
            return self.adopt(tier, index, stored)

    cdef Page* adopt(self, int tier, uint64_t index, const uint8_t* hashes) except NULL nogil:
        """Takes in a stored page's children, which must hash to what the page above expects."""
        cdef const uint8_t* expected = self.top
        if tier + 1 < TIERS:
            expected = self.upper_page(tier + 1, index >> PAGE_BITS).nodes[
                PAGE_SLOTS + index % PAGE_SLOTS
            ]
        cdef Page* page = self.new_page(tier, index)
        memcpy(page.nodes[PAGE_SLOTS], hashes, 32 * PAGE_SLOTS)
        cdef int width = PAGE_SLOTS // 2
        while width:
            hash_packed(node_key, page.nodes[2 * width], 64, width, page.nodes[width])
            width //= 2
        if memcmp(page.nodes[1], expected, 32):
            self.drop(page)
            with gil:
                raise DamagedState(
                    f"page {tier}/{index} of the stored state does not match the state root"
                )
        return page

    cdef void drop(self, Page* page) noexcept nogil:
        (<Page**>self.directory[page.tier].data)[page.index] = NULL
        free(page)

    cdef Page* add_leaf(self) except NULL nogil:
        """Makes room for leaf number `size`. If its page has other leaves, it must be resident."""
        cdef uint64_t slot = self.size
        cdef Page* page
        cdef int tier, height, number
        for tier in range(TIERS):
            if slot % (<uint64_t>PAGE_SLOTS << (PAGE_BITS * tier)):
                break
            page = self.new_page(tier, slot >> (PAGE_BITS * (tier + 1)))
            for height in range(PAGE_BITS + 1):
                for number in range(PAGE_SLOTS >> height, 2 * PAGE_SLOTS >> height):
                    memcpy(page.nodes[number], empty[PAGE_BITS * tier + height], 32)
        self.size += 1
        return self.resident(0, slot >> PAGE_BITS)

    cdef int set_child(self, Page* page, int child, const uint8_t* digest) except -1 nogil:
        cdef Node node = Node(page, PAGE_SLOTS + child)
        memcpy(page.nodes[node.number], digest, 32)
        if not page.unsaved:
            page.unsaved = True
            append(&self.unsaved, &page, sizeof(Page*))
        return append(&self.changed, &node, sizeof(Node))

    cdef int rehash(self) except -1 nogil:
        cdef size_t count, index
        cdef Page* page
        cdef int tier
        if self.changed.size == 0:
            return 0
        for tier in range(1, TIERS + 1):
            for _ in range(PAGE_BITS):
                self.hash_parents()
            # Each changed node is now a page's root, and is replaced by its copy one tier up.
            count = self.changed.size // sizeof(Node)
            self.changed.size = 0
            for index in range(count):
                page = (<Node*>self.changed.data)[index].page
                if tier == TIERS:
                    memcpy(self.top, page.nodes[1], 32)
                else:
                    self.set_child(
                        self.upper_page(tier, page.index >> PAGE_BITS),
                        page.index % PAGE_SLOTS,
                        page.nodes[1],
                    )
        return 0

    cdef int hash_parents(self) except -1 nogil:
        """Replaces the changed nodes, which are all on one level, with their hashed parents."""
        cdef Node* nodes = <Node*>self.changed.data
        cdef Node parent
        cdef size_t changed = self.changed.size // sizeof(Node), count = 0, index, start = 0, lanes
        for index in range(changed):
            if index + LOOKAHEAD < changed:
                prefetch(&nodes[index + LOOKAHEAD].page.queued)
            parent = Node(nodes[index].page, nodes[index].number // 2)
            if not (parent.page.queued >> parent.number) & 1:
                parent.page.queued |= <uint64_t>1 << parent.number
                nodes[count] = parent
                count += 1
        self.changed.size = count * sizeof(Node)

        cdef const uint8_t* pairs[LANES_BATCH]
        cdef uint32_t[LANES_BATCH] lengths
        cdef uint8_t[LANES_BATCH][32] digests
        while start < count:
            lanes = min(count - start, <size_t>LANES_BATCH)
            for index in range(lanes):
                parent = nodes[start + index]
                pairs[index], lengths[index] = parent.page.nodes[2 * parent.number], 64
                prefetch(parent.page.nodes[parent.number])
            hash_many(node_key, pairs, lengths, lanes, digests[0])
            for index in range(lanes):
                parent = nodes[start + index]
                memcpy(parent.page.nodes[parent.number], digests[index], 32)
                parent.page.queued = 0
            start += lanes
        return 0

    cdef list path(self, uint64_t slot):
        """The siblings from a resident leaf up to the root."""
        cdef Page* page
        cdef int tier, number
        siblings = []
        for tier in range(TIERS):
            number = PAGE_SLOTS + slot % PAGE_SLOTS
            slot >>= PAGE_BITS
            page = self.upper_page(tier, slot) if tier else self.resident(0, slot)
            while number > 1:
                siblings.append(page.nodes[number ^ 1][:32])
                number //= 2
        return siblings
