import asyncio
import gzip
import logging

from sion.memory.account import change_account, with_new_token
from sion.memory.entries import Todo
from sion.server.requests import BODY_BYTES_MAX
from tests.server.rigs import add


async def test_only_a_members_current_token_learns_anything(dana):
    lines = ("GET todos", "POST reveries", "GET /v1/accounts/other/agents", "GET /nothing")
    for given in ("", "Bearer", "Bearer é", f"Bearer {dana.token}x", f"Basic {dana.token}"):
        headers = {"Authorization": given} if given else {}
        assert len({await dana(line, status=401, headers=headers) for line in lines}) == 1
    await dana("GET todos", headers={"Authorization": f"bearer  {dana.token}"})

    renewed, token = with_new_token(change_account(lambda same: same).member("dana"))
    change_account(lambda account: account.with_member(renewed))
    await dana("GET todos", status=401)
    dana.token = token
    await dana("GET todos")
    change_account(lambda account: account.without("dana"))
    await dana("GET todos", status=401)


async def test_what_is_not_there_is_not_found(dana, memory):
    await add(memory, Todo(text="Test"))
    for path, cause in (
        ("/v1/accounts/other/agents/helper/todos", "no such account"),
        ("/v1/accounts/other/events", "no such account"),
        (f"/v1/accounts/{dana.account}/agents/{'0' * 64}/todos", "no agent"),
        ("journals/0", "no journal 0"),
        ("todos/journal-0", "such as todo-12"),
        (f"todos/{'9' * 5000}", "no todo"),
        ("secrets", "no such route"),
    ):
        assert cause in await dana(f"GET {path}", status=404)
    await dana("PATCH todos/1", {"text": "a"}, 404)


async def test_a_body_is_one_small_json_object(dana):
    deep = b'{"text":' + b"[" * 100_000
    for body in (b"", b"{", b"[]", b'{"text": "\xff"}', rb'{"text": "\ud800"}', deep):
        assert "one JSON object" in await dana("POST objectives", status=400, data=body)

    async def chunks():
        yield b" " * (BODY_BYTES_MAX + 1)

    for body in (b" " * (BODY_BYTES_MAX + 1), chunks()):
        assert "at most" in await dana("POST objectives", status=413, data=body)
    await dana("POST objectives", status=201, data='\ufeff{"text": "Ship"}\r\n'.encode())


async def test_a_compressed_body_is_bounded_by_what_it_unpacks_to(dana):
    headers = {"Authorization": f"Bearer {dana.token}", "Content-Encoding": "gzip"}
    for body, status in ((b'{"text": "Ship"}', 201), (b" " * (BODY_BYTES_MAX + 1), 413)):
        await dana("POST objectives", status=status, data=gzip.compress(body), headers=headers)
    async with dana.request("POST objectives", data=b"no gzip", headers=headers) as response:
        assert (response.status, response.headers["Connection"]) == (400, "close")


async def test_damage_is_named_to_members_only(dana, memory, sion_home):
    await add(memory, Todo(text="Pay 100"))
    file = memory.log.folder / "texts"
    file.write_bytes(file.read_bytes().replace(b"Pay 100", b"Pay 900"))
    assert "is damaged: atom 0 was edited" in await dana("GET todos", status=500)
    (sion_home / "account" / "account.json").write_text("{")
    assert str(sion_home) not in await dana("GET todos", status=500)


async def test_a_token_reaches_no_log(dana, caplog):
    caplog.set_level(logging.DEBUG)
    await dana(f"GET todos?token={dana.token}", status=400)
    reader, writer = await asyncio.open_connection("127.0.0.1", int(dana.url.rpartition(":")[2]))
    writer.write(f"GET / HTTP/1.1\r\nAuthorization : Bearer {dana.token}\r\n\r\n".encode())
    assert b" 400 " in await reader.readline()
    writer.close()
    assert dana.token not in caplog.text
