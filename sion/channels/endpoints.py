"""Where a server that speaks no HTTP is, and how the connection to it is protected."""

import re
import ssl
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from sion.addresses import host_port, is_loopback, split_authority
from sion.channels import SendFailed
from sion.channels.adapters import Fatal


@dataclass(frozen=True)
class Endpoint:
    variable: str
    host: str
    port: int
    has_tls: bool
    """From the first byte."""
    starts_tls: bool

    @classmethod
    def parse(
        cls, text: str, variable: str, scheme: str, ports: tuple[int, int], *, starttls: bool
    ) -> Self:
        """`ports` are the usual ones without TLS from the first byte, and with it."""
        found = re.fullmatch(rf"{scheme}(s|\+starttls|)://([^/@]+)/?", text.lower())
        if found and (authority := split_authority(found[2])):
            (host, port), has_tls, starts_tls = authority, found[1] == "s", len(found[1]) > 1
            if has_tls or (starttls if starts_tls else is_loopback(host)):
                return cls(variable, host, port or ports[has_tls], has_tls, starts_tls)
        forms = f"{scheme}s://HOST[:PORT]" + f" or {scheme}+starttls://HOST[:PORT]" * starttls
        raise Fatal(f"{variable} must be {forms}; plain {scheme}:// is only for this machine")

    def __str__(self) -> str:
        return host_port(self.host, self.port)

    @cached_property
    def context(self) -> ssl.SSLContext:
        """It blocks, to read the authorities' certificates."""
        return ssl.create_default_context()

    def unreachable(self, error: Exception) -> SendFailed:
        """For a connection that could not be set up."""
        if isinstance(error, ssl.SSLCertVerificationError):
            return SendFailed(
                f"the certificate of {self} is refused ({error.verify_message}); check "
                f"{self.variable}, or name its authority's certificate in SSL_CERT_FILE"
            )
        return SendFailed(
            f"cannot connect to {self}; check the network, and the scheme and port in "
            f"{self.variable}"
        )
