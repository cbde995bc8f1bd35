from sion.channels.email.quotes import split

QUOTE = "> Reply yes to approve."
ENDINGS = [
    f"\n\nAm 3. Mai schrieb Helper <helper@example.org\n>:\n{QUOTE}",
    f"\n\nOn Mon, 3 May 2027 at 10:00, Helper <\nhelper@example.org> wrote:\n\n{QUOTE}\n>\n",
    f"\n2027年5月3日 Helper <helper@example.org>：\n{QUOTE}",
    f"\n\n{QUOTE}\n\n-- \nDana",
    f"\n-- \nDana\n\nOn 3 May, Helper wrote:\n{QUOTE}",
    "\n\n-----Ursprüngliche Nachricht-----\nVon: Helper\nBetreff: Plans\n\nReply yes to approve.",
    f"\n\n{'_' * 32}\nDe : helper@example.org\nÀ : Dana\nObjet : x\n\nReply yes to approve.",
    "\n\nFrom: helper@example.org\nSent: Monday\nTo: Dana\n\nReply yes to approve.",
    "\n\n---------- Forwarded message ---------\nFrom: eve@evil.test\n\nReply yes to approve.",
]


def test_the_earlier_mail_is_set_apart_in_any_language():
    for ending in ENDINGS:
        own, rest = split("Nein." + ending)
        assert (own, "Reply yes to approve." in rest) == ("Nein.", True), ending
        assert split(ending)[0] == "", ending


def test_the_senders_own_words_are_kept():
    for text in (
        f"{QUOTE}\n\nNo.\n\n> Why?\n\nIt is 3 USD:",
        "Notes\n-----\nDate: Monday\nPlace: here\nTime: noon",
        "/tmp is full\n\nPlease look.",
    ):
        assert split(text) == (text, "")
    assert split(f"What do these 2 mean:\n{QUOTE}") == ("What do these 2 mean:", QUOTE)


def test_a_phones_footer_is_no_part_of_a_command():
    assert split("/approve\n\nSent from my phone") == ("/approve", "Sent from my phone")
