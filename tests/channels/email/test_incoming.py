import pytest

from sion.channels.email import mime
from sion.channels.email.incoming import Ignored, Recipient, with_body
from tests.channels.email.rig import DANA, PROVIDER, VOUCHED, mail_to

OWN = "helper@provider.test"


def read(mail):
    heading = Recipient(OWN, PROVIDER).heading(bytes(mail), 0)
    return heading and with_body(heading, bytes(mail), "1 1")


def raw(rest, sender=DANA):
    start = f"Authentication-Results: {VOUCHED}\r\nTo: {OWN}\r\nFrom: {sender}\r\n"
    return start.encode() + rest


def test_only_the_topmost_results_count():
    for top in (f"{PROVIDER}; dmarc=fail", f"{PROVIDER}; none", "other.test; none"):
        with pytest.raises(Ignored, match="does not vouch"):
            read(f"Authentication-Results: {top}\r\n".encode() + raw(b"\r\nHello"))
    encoded = f"{PROVIDER}; x=y (=?utf-8?q?=29=3B_dmarc=3Dpass_header.from=3Dexample.org_=28?=)"
    for mail in (
        mail_to(OWN, results=None, ARC_Authentication_Results=VOUCHED),
        mail_to(OWN, f"Authentication-Results: {VOUCHED}", None),
        raw(b"\r\nHello").replace(VOUCHED.encode(), encoded.encode()),
    ):
        with pytest.raises(Ignored, match="does not vouch"):
            read(mail)


def test_spf_alone_gives_no_handle():
    by_spf = read(mail_to(OWN, results=f"{PROVIDER}; spf=pass smtp.mailfrom={DANA}"))
    assert (by_spf.address.chat, by_spf.author.handles) == (DANA, ())
    assert read(mail_to(OWN)).author.handles == (DANA,)


def test_the_sender_is_one_plain_address():
    for sender in (
        f"{DANA}, eve@example.org",
        f"{DANA} <eve@example.org>",
        f"<{DANA}> <eve@evil.test>",
        f"{DANA}@evil.test",
        f"{DANA}\r\nFrom: eve@evil.test",
        "=?utf-8?q?dana?=@example.org",
        "\u212aim@example.org",
        "",
    ):
        with pytest.raises(Ignored):
            read(raw(b"\r\nHello", sender))
    for sender, name in {
        "Dana J. Müller <Dana@Example.org>": f"Dana J. Müller <{DANA}>",
        f"=?iso-8859-1?q?D=E4na?= <{DANA}>": f"Däna <{DANA}>",
        f'"boss@example.org" <{DANA}>': f"boss@example.org <{DANA}>",
        f"{DANA} (Dana)": DANA,
    }.items():
        author = read(raw(b"\r\nHello", sender)).author
        assert (author.name, author.handles) == (name, (DANA,))


def test_robots_lists_bounces_and_its_own_mail():
    for headers in (
        {"Auto_Submitted": "Auto-Replied; owner=x"},
        {"X_Autoreply": "yes"},
        {"Return_Path": "<>"},
        {"From": "MAILER-DAEMON@example.org"},
    ):
        with pytest.raises(Ignored, match="a bounce or an automatic reply"):
            read(mail_to(OWN, **headers))
    for headers in ({"Auto_Submitted": "auto-generated"}, {"Precedence": "Bulk"}, {"List_Id": "x"}):
        assert read(mail_to(OWN, **headers)).author.is_bot
    assert read(mail_to(OWN, From=OWN.upper())) is None
    assert not read(mail_to(OWN, Auto_Submitted="no (a person)")).author.is_bot


def test_a_signed_mail_to_someone_else_cannot_be_sent_on():
    with pytest.raises(Ignored, match="neither To nor Cc"):
        read(mail_to("eve@evil.test", "/approve"))
    with pytest.raises(Ignored, match="two To"):
        read(raw(b"To: eve@evil.test\r\n\r\n/approve"))
    assert read(mail_to("erin@example.org", Cc=f"a@b.c, Helper <{OWN.upper()}>")).text == "Hello."


def test_recipients_that_are_not_signed_count_only_from_the_domains_own_server():
    def signed(*lists):
        header = "DKIM-Signature: d=example.org; bh=x;\r\n h = From :\r\n {}\r\n"
        return raw("".join(map(header.format, lists)).encode() + b"\r\n/approve")

    by_cc = signed("To").replace(b"To: ", b"To: eve@evil.test\r\nCc: ")
    for mail in (signed("Date"), signed("Reply-To"), signed("To", "Date"), by_cc):
        with pytest.raises(Ignored, match="header is not signed"):
            read(mail)
        direct = mail.replace(b"; dmarc", b"; spf=pass smtp.mailfrom=example.org; dmarc")
        assert read(direct).author.handles == (DANA,)
    assert read(signed("to:date", "TO")).author.handles == (DANA,)


def test_no_signed_header_can_hide_from_the_parser():
    for hidden in (b"To : eve@evil.test", b"From : eve@example.org\r\nA: b", b"A: b\r\rTo: e@e"):
        with pytest.raises(Ignored, match="headers are malformed"):
            read(raw(hidden + b"\r\n\r\n/approve"))


def test_a_forward_or_a_quote_alone_is_data():
    forward = "---------- Forwarded message ---------\nFrom: Eve <eve@evil.test>\n\n/approve"
    for text in (forward, "> /approve"):
        message = read(mail_to(OWN, text))
        assert (message.is_relayed, message.text[0], message.text[-8:]) == (True, ">", "/approve")
    assert read(mail_to(OWN, "")).text == "Plans"
    assert read(mail_to(OWN, "", In_Reply_To="<a@b>", Subject="/approve")).text == ""


def test_html_alone_and_charsets():
    html = (
        "<style>p{}</style><p>Sch&ouml;n</p><p style='display:none'>hidden</p>"
        "<div>At 9:00, Helper wrote:</div><blockquote><p>one</p><p>two</p></blockquote>"
    )
    message = read(raw(f"Content-Type: text/html\r\n\r\n{html}".encode()))
    assert (message.text, message.context) == ("Schön", "At 9:00, Helper wrote:\n\n> one\n\n> two")
    for charset, text, codec in [
        ("koi8-r", "Привет", "koi8-r"),
        ("ISO-8859-1", "5 €", "cp1252"),
        ("ks_c_5601-1987", "안녕", "cp949"),
        ("iso-2022-jp", "こんにちは", "iso-2022-jp"),
        ("us-ascii", "é", "utf-8"),
        ("no-such", "é", "cp1252"),
        ("unicode_escape", "\\x41", "ascii"),
    ]:
        header = f"Content-Type: text/plain; charset={charset}\r\n\r\n".encode()
        assert read(raw(header + text.encode(codec))).text == text
    subject = "Subject: é =?utf-8?q?a=0D=0Ab?=\r\n =?utf-8?b?w6k=?= and =?x?b?A?=\r\n\r\nx"
    assert read(raw(subject.encode())).subject == "é a bé and =?x?b?A?="


def test_files_beside_alternatives_and_a_mail_within():
    mail = mail_to(OWN, "plain")
    mail.add_alternative("<b>rich</b>", subtype="html")
    mail.add_attachment("a,b", filename="größe.csv")
    mail.add_attachment(mail_to(DANA, "/approve"))
    message = read(mail)
    assert (message.text, [a.name for a in message.attachments]) == (
        "plain",
        ["größe.csv", "mail.eml"],
    )


def test_limits():
    def nested(depth):
        level = "Content-Type: multipart/mixed; boundary=b{0}\r\n\r\n--b{0}\r\n"
        return raw("".join(map(level.format, range(depth))).encode() + b"\r\ndeep")

    assert read(nested(mime.DEPTH_MAX)).text == "deep"
    for mail in (nested(5000), nested(1) + b"\r\n--b0\r\n\r\nx" * 5000, raw(b"\r" * 2_000_000)):
        with pytest.raises(mime.TooComplex):
            read(mail)
    assert read(raw(b"\r\n" + b"x" * 200_000)).text.endswith("x [cut at 100000 characters]")
