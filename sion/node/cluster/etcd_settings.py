"""Where etcd is and how to get in, checked before anything connects."""

from dataclasses import dataclass, field
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from yarl import URL

from sion.addresses import UrlRefused, host_port, http_url, is_loopback
from sion.errors import SionError
from sion.text import read_text

URLS_MAX = 16

_CLIENT_PORT = 2379
_EXAMPLE = "as in https://etcd-1:2379,https://etcd-2:2379"


@dataclass(frozen=True)
class EtcdSettings:
    urls: tuple[str, ...]
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    # The index of the URL to try first, so that validators spread over the members.
    first: int = 0


@dataclass(frozen=True)
class Tls:
    """In PEM. Without `ca`, gRPC's own list of public authorities is trusted."""

    ca: bytes | None
    cert: bytes | None
    key: bytes | None = field(repr=False)


def parse_urls(text: str) -> tuple[str, ...]:
    """The normal form of each URL in `URL,URL,…`, once. The port is 2379 unless one is given."""
    # Before anything quotes the text.
    if "@" in text:
        raise SionError("an etcd URL has a user name or password; give those apart from the URL")
    urls = tuple(dict.fromkeys(map(_normal_url, text.replace(",", " ").split())))
    if not 0 < len(urls) <= URLS_MAX:
        raise SionError(f"give from 1 to {URLS_MAX} URLs of etcd's members, {_EXAMPLE}")
    return urls


def _normal_url(text: str) -> str:
    try:
        url = http_url(text)
    except UrlRefused as error:
        raise SionError(f"{error}; name etcd's members {_EXAMPLE}") from None
    if url.path != "/" or url.query_string or url.fragment:
        raise SionError(f"an etcd URL ends after its port, {_EXAMPLE}")
    return f"{url.scheme}://{host_port(url.raw_host or '', url.explicit_port or _CLIENT_PORT)}"


def check_access(settings: EtcdSettings, urls: tuple[str, ...]) -> Tls:
    """Refuses settings that cannot work or would expose the password, and reads the TLS files."""
    plain = [url for url in urls if url.startswith("http://")]
    if bool(settings.user) != bool(settings.password):
        raise SionError("etcd needs a user and a password together; give both or neither")
    for url in plain:
        if settings.password and not is_loopback(URL(url).host or ""):
            raise SionError(f"the etcd password would go to {url} unencrypted; use https")
        if settings.ca or settings.cert or settings.key:
            raise SionError(f"TLS files are given for etcd, but {url} has no TLS; use https")
    ca = _pem(_certificates(settings.ca, "etcd's CA certificate")) if settings.ca else None
    if settings.cert and settings.key:
        chain = _certificates(settings.cert, "the client certificate for etcd")
        return Tls(ca, _pem(chain), _key_of(chain[0], settings.key))
    if settings.cert or settings.key:
        raise SionError("etcd needs a client certificate and its key together; give both")
    return Tls(ca, None, None)


def _certificates(path: Path, what: str) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(read_text(path, what).encode())
    except ValueError:
        raise SionError(
            f"{path} is not {what}; give a PEM file, with a line -----BEGIN CERTIFICATE-----"
        ) from None


def _pem(certificates: list[x509.Certificate]) -> bytes:
    return b"".join(each.public_bytes(Encoding.PEM) for each in certificates)


def _key_of(certificate: x509.Certificate, path: Path) -> bytes:
    text = read_text(path, "the client key for etcd")
    try:
        key = serialization.load_pem_private_key(text.encode(), None)
    except TypeError:
        raise SionError(f"{path} has a passphrase; `openssl pkey` writes a copy without") from None
    except (ValueError, UnsupportedAlgorithm):
        raise SionError(f"{path} is not a private key; give the certificate's, in PEM") from None
    if key.public_key() != certificate.public_key():
        raise SionError(f"{path} is not the key of the client certificate for etcd; give its own")
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
