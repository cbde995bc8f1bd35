"""The account at one of its two servers."""

from dataclasses import dataclass, field

from sion.channels.endpoints import Endpoint

ANSWER_SECONDS_MAX = 60


@dataclass(frozen=True)
class Login:
    endpoint: Endpoint
    user: str
    password: str = field(repr=False)

    @property
    def plain(self) -> bytes:
        """For SASL's PLAIN, by which alone a password may have any letters."""
        return f"\0{self.user}\0{self.password}".encode()

    @property
    def refusal(self) -> str:
        return (
            f"{self.endpoint} refused the login; check EMAIL_USER and EMAIL_PASSWORD, which for "
            "many providers must be an app password"
        )
