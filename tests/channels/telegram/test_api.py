import logging
import traceback

import pytest

from sion.channels import ChannelError, SendFailed, parse_watch
from tests.telegram_server import BOT, SECRET, Refusal, conforms
from tests.vectors import load_vectors


def answer(status, header=""):
    return f"HTTP/1.1 {status} X\r\n{header}Connection: close\r\n\r\n<html>".encode()


def test_a_watch_has_one_spelling():
    assert parse_watch(" Telegram: -100 ") == "telegram:-100"
    for chat in ("", "0", "@team", "-100/1", "١٢", "1" * 17, f"1:{SECRET}"):
        with pytest.raises(ChannelError, match="numeric id") as refused:
            parse_watch(f"telegram:{chat}")
        assert SECRET not in str(refused.value)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("TELEGRAM_BOT_TOKEN", " ", "credential add TELEGRAM_BOT_TOKEN"),
        ("TELEGRAM_BOT_TOKEN", f"1:{SECRET}/x", "copy it again"),
        ("TELEGRAM_API_BASE", f"ftp://127.0.0.1/{SECRET}", "https URL"),
    ],
)
async def test_bad_settings_name_the_way_out(bot, monkeypatch, name, value, cause):
    monkeypatch.setenv(name, value)
    with pytest.raises(ChannelError, match=cause) as refused:
        await bot.restart()
    assert SECRET not in str(refused.value)


@pytest.mark.parametrize(
    ("fault", "cause", "final", "in_doubt"),
    [
        (Refusal(400, f"no /bot4242%3A{SECRET}"), "400", True, False),
        (Refusal(403, "Forbidden"), "add the bot", True, False),
        (answer(502), "502", False, True),
        (answer(200), "not what", False, True),
        (answer(307, "Location: /elsewhere\r\n"), "not what", False, True),
        (b"no HTTP\r\n\r\n", "broke off", False, True),
        (None, "cannot reach", False, False),
    ],
    ids=range(7),
)
async def test_failures_never_show_the_token(bot, telegram, caplog, fault, cause, final, in_doubt):
    caplog.set_level(logging.DEBUG)
    telegram.faults = [fault]
    if fault is None:
        await telegram.server.close()
    with pytest.raises(SendFailed, match=cause) as failed:
        await bot.send(-100, "Hello")
    assert (failed.value.final, failed.value.in_doubt) == (final, in_doubt)
    logged = [each.getMessage() for each in caplog.records if each.name != "aiohttp.access"]
    assert SECRET not in "".join(traceback.format_exception(failed.value) + logged)


def test_the_stand_in_notices_what_departs_from_the_description():
    load_vectors("telegram/api.json")
    assert conforms([BOT], ["Array of User"])
    assert not any(conforms(BOT | wrong, ["User"]) for wrong in ({"id": "1"}, {"nick": "a"}))
    assert not conforms({"text": "Hello"}, ["sendMessage"])
