"""Where a release says that its bundle is: at a URL, or in a storage deal."""

import re
from dataclasses import dataclass

from sion.addresses import http_url
from sion.errors import SionError

_DEAL = re.compile(r"deal:([0-9a-f]{4,64})(?:@(.+))?", re.IGNORECASE)


@dataclass(frozen=True)
class Locator:
    deal: str | None
    """An id, or the start of one."""
    url: str | None
    """The bundle's, or with a deal its provider's."""

    @classmethod
    def parse(cls, text: str) -> "Locator":
        if named := _DEAL.fullmatch(text.strip()):
            return cls(named[1].lower(), named[2] and str(http_url(named[2])))
        if not text.strip().lower().startswith(("http://", "https://")):
            raise SionError(
                f"{text[:80]!a} is no locator; one is deal:ID, deal:ID@PROVIDER-URL, "
                "or the http or https URL of a bundle"
            )
        return cls(None, str(http_url(text)))

    def __str__(self) -> str:
        return "@".join(filter(None, (self.deal and f"deal:{self.deal}", self.url)))
