"""IRC, with what a server has of IRCv3."""

from sion.channels.adapters import Ability, Messenger, Rate, Variable
from sion.channels.markup import Markup
from sion.channels.splitting import Limit, utf8_length

NAME = r"[A-Za-z\[-`{-}][A-Za-z0-9\[-`{-}-]{0,29}"
"""Of a nick or an account."""
CHANNEL = r"[#&][^\s,:]{1,59}"
TARGET_BYTES_MAX = 60

MESSENGER = Messenger(
    name="irc",
    title="IRC",
    package=__name__,
    variables=(
        Variable("IRC_URL", "the server, such as ircs://irc.example.org"),
        Variable("IRC_NICK", "the agent's nick"),
        Variable("IRC_SERVER_PASSWORD", "the server's password, if it has one", ""),
        Variable("IRC_SASL_PASSWORD", "the password of the agent's account, if it has one", ""),
        Variable("IRC_ACCOUNT", "that account's name, if it is not the nick", ""),
    ),
    chat_form="#CHANNEL, a person's ACCOUNT, or ~NICK for whoever has that nick, such as #ops",
    chat_pattern=f"{CHANNEL}|~?{NAME}",
    tested_against="ngIRCd; SASL and tags once against InspIRCd with Atheme",
    abilities=Ability.NONE,
    markup=Markup(),
    # Of 512 bytes, `:NICK!USER@HOST PRIVMSG TARGET :` and the line's end may take 190.
    limit=Limit(320, utf8_length, by_line=True),
    rates=(Rate(3, 3),),
    folds_case=True,
    command_prefix="!",
)
