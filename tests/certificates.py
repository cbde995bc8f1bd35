import ssl
from datetime import datetime

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def certified(host, path):
    """A server's context, whose certificate is its own authority and is left at `path`."""
    key = Ed25519PrivateKey.generate()
    name = x509.Name.from_rfc4514_string(f"CN={host}")
    dates = datetime(2020, 1, 1), datetime(2100, 1, 1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *dates)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), False)
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    path.write_bytes(builder.sign(key, None).public_bytes(Encoding.PEM) + secret)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context
