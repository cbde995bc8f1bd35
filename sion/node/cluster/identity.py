"""A validator's secrets: the keys that sign, and the certificate that other validators pin.

A folder keeps each generation, and the node uses whichever the chain lists.
"""

import os
import ssl
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from sion.crypto.keys import SEED_BYTES, KeyPolicy, SigningKeys
from sion.ledger.validators import Validator
from sion.node.cluster.folder import NodeFolder
from sion.node.cluster.guard import mark_unused
from sion.store.files import StoreError, check_version, write_file

KEYS_VERSION = 1

# It is pinned, so it ends when its validator is replaced and no clock has a say.
_VALID = datetime(2000, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)


class _SeedFile(msgspec.Struct):
    version: int
    seed: bytes


@dataclass(frozen=True)
class Identity:
    keys: SigningKeys
    certificate: bytes
    tls_file: Path

    def as_validator(self, stake: int, url: str, peer: str) -> Validator:
        return Validator(self.keys.public.encoded, stake, url, peer, self.certificate)

    def tls(self, trusted: Iterable[Validator], *, server: bool) -> ssl.SSLContext:
        """Either end must show the certificate of a trusted validator."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.check_hostname = False
        context.verify_mode = ssl.CERT_REQUIRED
        try:
            context.load_cert_chain(self.tls_file)
        except OSError:
            raise StoreError(f"{self.tls_file} is damaged; restore it from your copy") from None
        for validator in trusted:
            if is_certificate(validator.certificate):
                context.load_verify_locations(cadata=validator.certificate)
        return context


def is_certificate(encoded: bytes) -> bool:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=encoded)
    except (ssl.SSLError, ValueError, TypeError):
        return False
    return True


def identities(folder: NodeFolder) -> list[Identity]:
    """The oldest first."""
    seeds = [path for path in folder.keys.glob("*.seed") if path.stem.isdecimal()]
    return [_load(path) for path in sorted(seeds, key=lambda path: int(path.stem))]


def create_identity(folder: NodeFolder) -> Identity:
    numbers = [int(each.tls_file.stem) for each in identities(folder)]
    if not numbers:
        mark_unused(folder)
    path = folder.keys / f"{max(numbers, default=0) + 1}.seed"
    seed = os.urandom(SEED_BYTES)
    write_file(path.with_suffix(".pem"), _tls_file(SigningKeys(seed, KeyPolicy.DUAL)))
    write_file(path, msgspec.json.encode(_SeedFile(KEYS_VERSION, seed)), overwrite=False)
    return _load(path)


def _tls_file(keys: SigningKeys) -> bytes:
    secret = Ed25519PrivateKey.generate()
    name = x509.Name.from_rfc4514_string(f"CN={keys.public.digest.hex()}")
    builder = x509.CertificateBuilder(name, name, secret.public_key(), 1, *_VALID)
    builder = builder.add_extension(x509.BasicConstraints(ca=False, path_length=None), True)
    return builder.sign(secret, None).public_bytes(Encoding.PEM) + secret.private_bytes(
        Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
    )


def _load(path: Path) -> Identity:
    tls_file = path.with_suffix(".pem")
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=_SeedFile)
        check_version(path, stored.version, KEYS_VERSION)
        certificate = x509.load_pem_x509_certificate(tls_file.read_bytes())
        keys = SigningKeys(stored.seed, KeyPolicy.DUAL)
    except (FileNotFoundError, msgspec.DecodeError, ValueError):
        raise StoreError(
            f"{path} or {tls_file.name} is missing or damaged; restore both from your copy"
        ) from None
    return Identity(keys, certificate.public_bytes(Encoding.DER), tls_file)
