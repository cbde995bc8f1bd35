"""Which conversation a mail belongs to, and the headers that keep an answer in it."""

import re
from email.message import Message as Mail

from sion.channels.messages import Address
from sion.crypto.hashing import Domain

SUBJECT_CHARACTERS_MAX = 200

_ID = re.compile(r"<(?![^<>]*=\?)([!-;=?-~]{1,250})>")
_OWN_ID = re.compile(r"sion\.[0-9a-f]{24}\.([0-9a-f]{16})@.*")
_THREAD = Domain("mail thread")


def ids_in(mail: Mail, header: str) -> list[str]:
    return _ID.findall(mail.get(header, ""))


def address_of(mail: Mail, sender: str, subject: str, own_id: str) -> Address:
    """Its `reply` is the ids of the first mail and of this one, and the subject."""
    earlier = [*ids_in(mail, "References"), *ids_in(mail, "In-Reply-To")]
    root = earlier[0] if earlier else own_id
    # The agent's ids name their thread, for programs that shorten References or send none.
    named = next(filter(None, map(_OWN_ID.fullmatch, earlier)), None)
    thread = named[1] if named else _THREAD.digest(root.encode()).hex()[:16]
    return Address(sender, thread, f"<{root}> <{own_id}> {subject[:SUBJECT_CHARACTERS_MAX]}")


def message_id(address: Address, key: str, domain: str) -> str:
    thread = f".{address.thread}" * bool(re.fullmatch("[0-9a-f]{16}", address.thread))
    return f"<sion.{key}{thread}@{domain}>"


def answered(address: Address) -> tuple[list[str], str]:
    """The ids for References, of which the last is for In-Reply-To, and the subject."""
    *ids, subject = address.reply.split(" ", 2)
    return list(dict.fromkeys(filter(_ID.fullmatch, ids))), subject
