import time

import pytest

from sion.channels import SendFailed, Throttled
from sion.channels.adapters import Fatal
from sion.channels.email import adapter, imap
from sion.channels.messages import Address
from sion.channels.splitting import Chunk
from tests.channels.email.rig import DANA
from tests.channels.hearing import texts
from tests.channels.programs import first_trouble

KEY = "0123456789abcdef01234567"


async def post(agent, address, text="Hello."):
    await agent.account.post(address, Chunk(text, text), KEY)
    return agent.rig.sent[-1][1]


async def test_only_a_vouched_person_is_heard_and_the_answer_goes_to_from(agent, rig, caplog):
    await rig.deliver(
        rig.mail("away", Auto_Submitted="auto-replied"),
        rig.mail("own", From=rig.address),
        rig.mail("forged", "evil.test; dmarc=pass header.from=example.org"),
        b"From: " + b"(" * 1900 + b"\r\n\r\nmalformed",
        rig.mail("hi", Auto_Submitted="no", Reply_To="eve@evil.test", Cc="eve@evil.test"),
    )
    (message,) = await agent.heard()
    answer = await post(agent, message.address)
    assert (message.text, rig.sent[0][0], answer["To"], answer["Cc"]) == ("hi", [DANA], DANA, None)
    assert answer["Auto-Submitted"] == "auto-replied"
    assert f"mail from {DANA} is not answered: mx.provider.test (EMAIL_AUTHSERV_ID)" in caplog.text


async def test_a_thread_holds_through_answers_with_or_without_references(agent, rig):
    await rig.deliver(rig.mail(Message_ID="<1@x>", Subject="Größe"), rig.mail("apart"))
    first, apart = await agent.heard()
    answer = await post(agent, first.address)
    headers = [answer[name] for name in ("Subject", "In-Reply-To", "References")]
    assert headers == ["Re: Größe", "<1@x>", "<1@x>"]
    own = answer["Message-ID"]
    assert KEY in own
    await rig.deliver(
        rig.mail(Message_ID="<2@x>", References=f"<1@x> {own}", Subject="RE: Größe"),
        rig.mail(In_Reply_To=own),
        rig.mail(References="<1@x>"),
    )
    later = await agent.heard()
    assert {each.address.thread for each in later} == {first.address.thread}
    assert apart.address.thread != first.address.thread
    answer = await post(agent, later[0].address)
    assert (answer["Subject"], answer["References"]) == ("RE: Größe", "<1@x> <2@x>")


async def test_no_text_becomes_a_header(agent, rig):
    for words in ("a\rBcc: eve@evil.test", "=?utf-8?q?a=0D=0ABcc:_eve@evil.test?=", "é" * 200):
        await post(agent, Address(DANA), words)
        await post(agent, Address(DANA, words, f"<a\r\nBcc:b> <1@x> {words}\n\n."))
        await agent.account.upload(Address(DANA), f'{words}\n"', b"\r\n.\r\n", KEY)
    for recipients, mail in rig.sent:
        assert (recipients, mail["Bcc"], mail["From"], mail.defects) == (
            [DANA],
            None,
            rig.address,
            [],
        )
        assert "\n" not in mail["Subject"]
    assert rig.sent[0][1]["Auto-Submitted"] == "auto-generated"
    assert (await rig.posts())[2].file == ('a Bcc: eve@evil.test "', b"\r\n.\r\n")
    with pytest.raises(SendFailed, match="no e-mail address"):
        await post(agent, Address(f"{DANA}>\r\nRCPT TO:<eve@evil.test"))


async def test_a_refusal_for_now_is_a_pause_and_one_for_good_is_final(
    agent, rig, monkeypatch, caplog
):
    rig.refusal = "552 5.3.4 Too large"
    with pytest.raises(SendFailed, match=r"552 5\.3\.4 Too large") as refused:
        await post(agent, Address(DANA))
    assert (refused.value.final, refused.value.in_doubt) == (True, False)
    rig.refusal = "451 4.3.0 Try later"
    with pytest.raises(Throttled):
        await post(agent, Address(DANA))
    assert "451 4.3.0 Try later" in caplog.text
    monkeypatch.setenv("EMAIL_PASSWORD", "open barley")
    await agent.open()
    with pytest.raises(Fatal, match="EMAIL_PASSWORD"):
        await post(agent, Address(DANA))


async def test_mail_that_is_numbered_anew_is_neither_lost_nor_heard_again(agent, rig, monkeypatch):
    rig.address = f"used-{rig.address}"
    monkeypatch.setenv("EMAIL_ADDRESS", rig.address)
    await rig.deliver(rig.mail("before the start"), at_seconds=time.time() - 60)
    assert await agent.start() == []
    await rig.say("heard", file=("a.bin", b"a"))
    (heard,) = await agent.heard()
    await agent.stop()
    await rig.say("meanwhile")
    await rig.renumber()
    assert texts(await agent.start()) == ["meanwhile"]
    with pytest.raises(SendFailed, match="no longer in the inbox"):
        await agent.account.download(heard.attachments[0], 10)


async def test_limits_of_size(agent, rig, monkeypatch):
    def sized(header_bytes, mail_bytes):
        headers = bytes(rig.mail()).partition(b"\r\n\r\n")[0] + b"\r\nX: "
        headers = headers.ljust(header_bytes - 4, b"x") + b"\r\n\r\n"
        return (headers + b"fits").ljust(mail_bytes - 2) + b"\r\n"

    monkeypatch.setattr(adapter, "MAIL_BYTES_MAX", 5000)
    monkeypatch.setattr(adapter, "HEADER_BYTES_MAX", 1000)
    await rig.deliver(sized(1001, 5000), sized(1000, 5000), sized(1000, 5001))
    await rig.say("small", file=("b.bin", bytes(100)))
    full, large, small = await agent.heard()
    assert full.text == "fits"
    assert large.text == "[This mail was not read: it is larger than 5000 bytes.]"
    with pytest.raises(SendFailed, match="larger than 99"):
        await agent.account.download(small.attachments[0], 99)


async def test_a_silent_server_is_given_up(agent, rig, monkeypatch):
    monkeypatch.setattr(imap, "ANSWER_SECONDS_MAX", 0.3)
    await agent.start()
    rig.proxy.freeze()
    await rig.say("meanwhile")
    assert texts(await agent.heard()) == ["meanwhile"]
    assert "broke off" in agent.troubles[-1]


@pytest.mark.parametrize("way", ["s", "+starttls"])
async def test_tls_is_verified(agent, rig, monkeypatch, way):
    server = rig.server
    plain = rig.environment["EMAIL_SMTP_URL"].rpartition(":")[2]
    options = {"tls": server.tls} if way == "s" else {"tls_context": server.tls}
    imap_port = server.tls_port if way == "s" else server.port
    monkeypatch.setenv("EMAIL_IMAP_URL", f"imap{way}://localhost:{imap_port}")
    monkeypatch.setenv("EMAIL_SMTP_URL", f"smtp{way}://localhost:{await rig.serve_smtp(**options)}")
    assert "certificate" in await first_trouble(agent)
    with pytest.raises(SendFailed, match="certificate"):
        await post(agent, Address(DANA))
    monkeypatch.setenv("SSL_CERT_FILE", str(server.certificate))
    await agent.start()
    assert (await post(agent, Address(DANA))).get_content() == "Hello."
    monkeypatch.setenv("EMAIL_SMTP_URL", f"smtp{way}://localhost:{plain}")
    await agent.open()
    with pytest.raises(SendFailed, match="EMAIL_SMTP_URL"):
        await post(agent, Address(DANA))


async def test_settings_that_cannot_work_are_named(agent, monkeypatch):
    for variable, value in [
        ("EMAIL_ADDRESS", "Helper <helper@provider.test>"),
        ("EMAIL_POLL_SECONDS", "nan"),
        ("EMAIL_POLL_SECONDS", "often"),
    ]:
        with monkeypatch.context() as patch:
            patch.setenv(variable, value)
            with pytest.raises(Fatal, match=variable):
                await agent.open()
