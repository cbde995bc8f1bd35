import pytest

from sion.channels.adapters import Fatal
from sion.channels.endpoints import Endpoint


def parsed(text, starttls=True):
    return Endpoint.parse(text, "THE_URL", "imap", (143, 993), starttls=starttls)


def test_the_scheme_gives_the_protection_and_the_usual_port():
    for text, *expected in [
        ("IMAPS://Mail.Example.org/", "mail.example.org", 993, True, False),
        ("imap+starttls://example.org", "example.org", 143, False, True),
        ("imap://[::1]:1143", "::1", 1143, False, False),
    ]:
        assert parsed(text) == Endpoint("THE_URL", *expected)


def test_no_password_would_leave_the_machine_in_the_clear():
    for text in (
        "imap://example.org",
        "imap://localhost.example.org",
        "example.org:993",
        "imaps://dana:secret@example.org",
        "imaps://example.org:99999",
        "smtps://example.org",
    ):
        with pytest.raises(Fatal, match="THE_URL must be imaps://HOST") as refused:
            parsed(text)
        assert "secret" not in str(refused.value)
    with pytest.raises(Fatal):
        parsed("imap+starttls://localhost", starttls=False)
