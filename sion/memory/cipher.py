"""An archive's encryption: a header, and then chunks under ChaCha20-Poly1305.

Each archive has a random salt and so a key of its own, under which no nonce comes twice. A nonce
is the chunk's number and whether it is the last, so no chunk can be moved, dropped or added.
"""

import hmac
import os
import struct
from collections.abc import Iterable, Iterator
from itertools import count
from typing import IO

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from sion.crypto.hashing import Domain
from sion.errors import SionError
from sion.ledger.fields import short
from sion.store.files import check_version

ARCHIVE_VERSION = 1
CHUNK_BYTES = 64 << 10
SEALED_CHUNK_BYTES = CHUNK_BYTES + 16

_MAGIC = b"sion memory archive\n"
_SALT_BYTES = 32
HEADER = struct.Struct(f">{len(_MAGIC)}sH32s{_SALT_BYTES}s32s")
"""The magic, the version, the log's id, the salt, and a tag that tells which seed fits."""


class BadArchive(SionError):
    pass


def encrypted(pieces: Iterable[bytes], seed: bytes, log: bytes) -> Iterator[bytes]:
    salt = os.urandom(_SALT_BYTES)
    yield (header := HEADER.pack(_MAGIC, ARCHIVE_VERSION, log, salt, _seed_tag(seed, log, salt)))
    cipher, held, numbers = _cipher(seed, log, salt), bytearray(), count()
    for piece in pieces:
        held += piece
        while len(held) >= CHUNK_BYTES:
            yield cipher.encrypt(_nonce(next(numbers), False), bytes(held[:CHUNK_BYTES]), header)
            del held[:CHUNK_BYTES]
    yield cipher.encrypt(_nonce(next(numbers), True), bytes(held), header)


def decrypted(file: IO[bytes], seeds: Iterable[bytes], log: bytes) -> Iterator[bytes]:
    """Each piece is authentic. That none is missing is known only at the end."""
    header = file.read(HEADER.size)
    if len(header) < HEADER.size or not header.startswith(_MAGIC):
        raise BadArchive("it is not a memory archive")
    _, version, named, salt, tag = HEADER.unpack(header)
    check_version("the archive", version, ARCHIVE_VERSION)
    if named != log:
        raise BadArchive(f"it is an archive of memory log {short(named)}")
    seed = next((s for s in seeds if hmac.compare_digest(_seed_tag(s, log, salt), tag)), None)
    if seed is None:
        raise BadArchive(
            "none of the wallet's seeds decrypts it, so put back all of its .seed.* files; "
            "if they are all here, its header is damaged"
        )
    cipher = _cipher(seed, log, salt)
    for number in count():
        chunk = file.read(SEALED_CHUNK_BYTES)
        is_last = len(chunk) < SEALED_CHUNK_BYTES
        try:
            yield cipher.decrypt(_nonce(number, is_last), chunk, header)
        except InvalidTag:
            start = HEADER.size + number * SEALED_CHUNK_BYTES
            raise BadArchive(
                f"its chunk {number}, from byte {start}, was changed or cut short"
            ) from None
        if is_last:
            return


def _cipher(seed: bytes, log: bytes, salt: bytes) -> ChaCha20Poly1305:
    return ChaCha20Poly1305(Domain("memory archive key", seed).digest(log + salt))


def _seed_tag(seed: bytes, log: bytes, salt: bytes) -> bytes:
    return Domain("memory archive tag", seed).digest(log + salt)


def _nonce(number: int, is_last: bool) -> bytes:
    return number.to_bytes(11, "big") + bytes([is_last])
