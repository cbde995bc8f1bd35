"""E-mail: a mailbox read over IMAP, and answers sent over SMTP."""

from sion.channels.adapters import Ability, Messenger, Variable
from sion.channels.markup import Markup
from sion.channels.splitting import Limit

ADDRESS = r"(?!.*=\?)[a-z0-9!#$%&'*+/=?^_`{|}~.-]{1,64}@[a-z0-9][a-z0-9.-]{0,188}"
"""In lower case. It has no `=?`, which some programs would decode to another address."""

MESSENGER = Messenger(
    name="email",
    title="e-mail",
    package=__name__,
    variables=(
        Variable("EMAIL_ADDRESS", "the agent's own address"),
        Variable("EMAIL_PASSWORD", "its password, or an app password"),
        Variable("EMAIL_IMAP_URL", "where it is read, such as imaps://imap.example.org"),
        Variable("EMAIL_SMTP_URL", "where it sends, such as smtps://smtp.example.org"),
        Variable(
            "EMAIL_AUTHSERV_ID",
            "the first word of the topmost Authentication-Results header of a mail to it",
        ),
        Variable("EMAIL_USER", "the name to log in with, if that is not the address", ""),
        Variable("EMAIL_POLL_SECONDS", "how often the mailbox is read", "10"),
    ),
    chat_form="the person's address, such as dana@example.org",
    chat_pattern=ADDRESS,
    tested_against="Dovecot and aiosmtpd",
    abilities=Ability.THREADS | Ability.FILES | Ability.HISTORY,
    markup=Markup(),
    limit=Limit(100_000, len),
    file_bytes_max=18_000_000,  # 25 MB once it is encoded
    folds_case=True,
)
