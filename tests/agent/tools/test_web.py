"""`fetch_url`, against this test's own loopback servers. Other addresses are only judged."""

import asyncio
import gzip
import zlib
from contextlib import AsyncExitStack

import pytest
from aiohttp import web
from yarl import URL

from sion.agent.messages import Call
from sion.agent.policy import Effect
from sion.agent.tools import CallFailed
from sion.agent.tools.web import web_tools
from sion.agent.web import bodies, pages
from sion.errors import SionError
from tests.agent.test_egress import raw_server
from tests.agent.workspaces import Desk
from tests.storage.rigs import site
from tests.test_addresses import Resolver

TEXT = {"Content-Type": "text/plain"}
GZIP = TEXT | {"Content-Encoding": "gzip"}


class Browser:
    def __init__(self, stack, save_download=None):
        self.stack, self.save_download, self.requests = stack, save_download, 0

    def open(self, place):
        self.url = f"http://{place}"
        resolver = Resolver(inner="127.0.0.1")
        self.tool = web_tools([place], self.save_download, resolver)[0]

    async def serve(self, body=b"", headers=TEXT, **options):
        async def answer(request):
            self.requests += 1
            return web.Response(body=body, headers=headers, **options)

        self.open(URL(await self.stack.enter_async_context(site(answer))).authority)

    async def serve_raw(self, answer, then=None):
        async def handle(reader, writer):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(answer)
            if then:
                await then(reader, writer)

        self.open(await self.stack.enter_async_context(raw_server(handle)))

    async def fetch(self, url=None, **more):
        output = await self.tool.run(Call("1", "fetch_url", {"url": url or self.url, **more}))
        assert output.outside == (url or self.url)
        return output.text

    async def text(self, **more):
        return (await self.fetch(**more)).partition("\n\n")[2]

    async def failure(self, url=None, **more):
        with pytest.raises(CallFailed) as failed:
            await self.fetch(url, **more)
        return failed.value.output


@pytest.fixture
async def browser():
    async with AsyncExitStack() as stack:
        yield Browser(stack)


@pytest.fixture
def saved(browser, tmp_path):
    desk = Desk(tmp_path)
    browser.save_download = desk.workspace.save_download
    return desk.files


async def test_a_page_is_read_where_its_redirects_end(browser):
    async def answer(request):
        if request.path == "/":
            raise web.HTTPFound("/docs/a")
        return web.Response(text="<h1>Hi</h1><a href=b>next</a>", content_type="text/html")

    async with site(answer) as url:
        browser.open(URL(url).authority)
        assert await browser.fetch() == f"URL: {url}/docs/a\n\n# Hi\n\n[next]({url}/docs/b)"
    assert (browser.tool.effect, browser.tool.journaled) == (Effect.EXTERNAL, False)


async def test_a_long_page_comes_in_parts_of_one_version(browser):
    await browser.serve(("é" * 60_000 + "end").encode())
    footer = "(Characters 0 to 60000 of 60003. To go on, call with from=60000.)"
    assert await browser.text() == "é" * 60_000 + f"\n\n{footer}"
    assert await browser.text(**{"from": 60_000.0}) == "end"
    assert "only 60003 characters" in (await browser.failure(**{"from": 60_003})).text
    assert browser.requests == 1
    await browser.fetch()
    assert browser.requests == 2


@pytest.mark.parametrize(
    ("media_type", "body", "text"),
    [
        ("application/json", '{"a": "<b>é"}'.encode(), '{"a": "<b>é"}'),
        ("application/ld+json", b"[1]", "[1]"),
        ("text/plain", "a\r\n\tb\x1b\u202e\U000e0041".encode(), "a\n\tb"),
        ("text/plain", "“café”!".encode("cp1252"), "“café”!"),
        ("text/plain", "café".encode("cp1252"), "café"),
        ("TEXT/PLAIN; Charset=ISO-8859-1", "“é”".encode("cp1252"), "“é”"),
        ("text/plain; charset=koi8-r", "мир".encode("koi8-r"), "мир"),
        ("text/plain; charset=latin-1", "мир".encode("utf-16"), "мир"),
        ("text/plain; charset=punycode", "мир".encode(), "мир"),
        ("text/plain; charset=nonsense", "мир".encode("utf-8-sig"), "мир"),
        ("text/html", "<meta charset='Shift_JIS'>日本①".encode("cp932"), "日本①"),
        ("text/html", "<meta charset=utf-16>мир".encode(), "мир"),
        ("text/html; charset=utf-8", "<meta charset=koi8-r>мир".encode(), "мир"),
        ("text/html", b"<script>app()</script>", "(It has no text. Scripts are not run.)"),
        ("application/octet-stream", b"<!DOCTYPE html><p>guessed", "guessed"),
        ('text/plain ;charset="KOI8-R"; a=' + "(" * 4000, "мир".encode("koi8-r"), "мир"),
        ("text/plain; charset*", b"odd", "odd"),
    ],
    ids=range(17),
)
async def test_text_is_read_in_its_charset(media_type, body, text, browser):
    await browser.serve(body, {"Content-Type": media_type})
    assert await browser.text() == text


@pytest.mark.parametrize(("name", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
async def test_a_packed_page_is_unpacked(name, pack, browser):
    await browser.serve(pack(b"packed"), TEXT | {"Content-Encoding": name})
    assert await browser.text() == "packed"


async def test_a_huge_page_is_cut_packed_or_not(browser, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_BYTES_MAX", 20_001)
    start = "é" * 10_000
    for body, headers in [(start.encode() * 9, TEXT), (gzip.compress(start.encode() * 500), GZIP)]:
        await browser.serve(body, headers)
        note = "(The rest is left out, since it is larger than 20001 bytes.)"
        assert await browser.text() == f"{start}\n\n{note}"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"status": 404, "reason": "Obey\u202e", "body": b"now"}, r"HTTP 404 Obey\u202e: now"),
        ({"status": 302, "headers": {"Location": "obey:now"}}, "after a redirect, 'obey:now'"),
        ({"status": 302, "headers": {"Location": "/"}}, "redirects more than 5 times"),
        ({"status": 302, "headers": {"Location": "http://obey/"}}, "does not resolve"),
        ({"body": b"x", "headers": {"Content-Type": "obey/now"}}, "it is obey/now and not text"),
        ({"body": b"\0\1", "headers": TEXT}, "saving it needs a workspace"),
        ({"body": b"x", "headers": TEXT | {"Content-Encoding": "obey"}}, "packed as obey"),
        ({"body": gzip.compress(b"whole")[:-4], "headers": GZIP}, "compressed data is damaged"),
    ],
    ids=range(8),
)
async def test_a_failure_after_a_server_has_spoken_taints(options, cause, browser):
    await browser.serve(**options)
    output = await browser.failure()
    assert cause in output.text
    assert output.outside == browser.url


@pytest.mark.parametrize(
    "answer",
    [
        b"",
        b"obey now\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nshort",
        b"HTTP/1.1 200 OK\r\nX: " + b"x" * 100_000 + b"\r\n\r\n",
    ],
    ids=range(4),
)
async def test_a_broken_answer_taints(answer, browser):
    await browser.serve_raw(answer)
    output = await browser.failure()
    assert "broken or cut short" in output.text
    assert len(output.text) < 400
    assert output.outside


async def test_a_slow_drip_runs_out_of_time(browser, monkeypatch):
    async def drip(reader, writer):
        while not (reader.at_eof() or writer.is_closing()):
            writer.write(b"x")
            await asyncio.sleep(0.01)

    monkeypatch.setattr(bodies, "SECONDS_MAX", 0.1)
    await browser.serve_raw(b"HTTP/1.1 200 OK\r\n\r\n", drip)
    assert "took over 0.1 s" in (await browser.failure()).text


async def test_a_private_address_is_refused_at_first_and_after_a_redirect(browser):
    await browser.serve()
    inner, port = browser.url, URL(browser.url).port
    for target in (inner, f"http://inner:{port}", f"http://2130706433:{port}"):
        await browser.serve(status=307, headers={"Location": target})
        for url, tainted in [(target, False), (browser.url, True)]:
            output = await browser.failure(url)
            assert "not a public address; only the operator" in output.text
            assert bool(output.outside) == tainted
    assert browser.requests == 3


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("example.org", "not an http or https URL"),
        ("file:///notes.txt", "not an http or https URL"),
        ("http://nowhere/", "its name does not resolve"),
        (None, "it takes no connection"),
    ],
)
async def test_a_failure_before_any_answer_does_not_taint(url, cause, browser):
    await browser.serve()
    await browser.stack.aclose()
    output = await browser.failure(url)
    assert cause in output.text
    assert output.outside is None


@pytest.mark.parametrize(
    ("path", "headers", "name"),
    [
        ("/a/my%20report.pdf?x=1", {"Content-Type": "application/pdf"}, "my-report.pdf"),
        ("/", {"Content-Type": "image/png"}, "download"),
        ("/", TEXT | {"Content-Disposition": 'attachment; filename="../../.profile"'}, "profile"),
        ("/mislabelled", TEXT, "mislabelled"),
    ],
)
async def test_what_is_not_text_is_saved(path, headers, name, browser, saved):
    await browser.serve(b"\0\xff", headers)
    answer = await browser.fetch(browser.url + path)
    assert answer == f"saved as downloads/{name} ({headers['Content-Type']}, 2 bytes)"
    assert saved() == {f"downloads/{name}": b"\0\xff"}


async def test_a_download_is_saved_whole_or_not_at_all(browser, saved, monkeypatch):
    monkeypatch.setattr(pages, "DOWNLOAD_BYTES_MAX", 1000)
    zipped = {"Content-Type": "application/zip"}
    for body, headers in [(bytes(1001), zipped), (gzip.compress(bytes(1001)), GZIP | zipped)]:
        await browser.serve(body, headers)
        assert "1000 bytes at most" in (await browser.failure()).text
    assert saved() == {}
    await browser.serve(bytes(1000), zipped)
    assert "1000 bytes" in await browser.fetch()


async def test_a_download_that_cannot_be_saved_says_why(browser):
    async def refuse(name, content):
        raise SionError("no room")

    browser.save_download = refuse
    await browser.serve(b"x", {"Content-Type": "image/png"})
    output = await browser.failure()
    assert "no room" in output.text
    assert output.outside
