import json

import pytest
from a2a.client import A2AClientError
from a2a.compat.v0_3 import types as old
from a2a.types import a2a_pb2 as a2a
from a2a.utils import errors

from sion.server.a2a import routes
from sion.store.files import InUse
from tests.agent.rigs import call
from tests.server.a2a.rig import QUESTION, check_strictly, peer_at, raw, text_of
from tests.server.served import PAY, token_of

CARD = "/.well-known/agent-card.json"


def sending(*parts, role="ROLE_USER", **configuration):
    message = {"messageId": "m", "role": role, "parts": list(parts)}
    return {"message": message, "configuration": configuration}


def nested(depth):
    return [nested(depth - 1)] if depth else 0


async def test_a_card_says_nothing_of_a_profile_without_a_token(served, either):
    root = await served(f"GET {CARD}", token="")
    assert old.AgentCard.model_validate(root).url == f"{served.url}/v1/a2a"
    assert "helper" not in json.dumps(root)
    for name in ("helper", "nobody"):
        card = await served(f"GET /v1/profiles/{name}{CARD}", token="")
        assert json.dumps(card).replace(f"/profiles/{name}", "") == json.dumps(root)
    await served(f"GET /v1/profiles/a%20b{CARD}", status=404)
    proxied = {"Host": "agent.example", "X-Forwarded-Proto": "https"}
    assert (await served(f"GET {CARD}", headers=proxied))["url"] == "https://agent.example/v1/a2a"

    card = await either.waiting.get_extended_agent_card(a2a.GetExtendedAgentCardRequest())
    assert card.name == "helper"
    assert served.profile.agent in card.description
    assert card.security_schemes["token"].http_auth_security_scheme.scheme == "bearer"


async def test_a_token_reaches_no_other_profile_s_tasks(served, scripted, peer):
    served.keep(scripted({"say": "I am the other."}), "other")
    task, token = await peer.send("Hello?"), token_of("other")
    async with peer_at(served, token=token, base="") as other:
        assert (await other.list()).total_size == 0
        own = await other.send("Hello?", context_id=task.context_id)
        assert text_of(own.artifacts[0]) == "I am the other."
        for trying in (
            other.get(task),
            other.cancel(task),
            anext(other.subscribe(task)),
            other.send("More.", task_id=task.id),
        ):
            with pytest.raises(errors.TaskNotFoundError):
                await trying
    for wrong in (token, "no-token-of-this-server"):
        async with peer_at(served, token=wrong) as stranger:
            with pytest.raises(A2AClientError, match="401"):
                await stranger.get(task)
    await served("POST /v1/profiles/helper/a2a", {}, 401, token="")
    assert "name one" in await served("POST /v1/a2a", {}, 404)


async def test_a_list_is_filtered_and_comes_in_pages(served, scripted, peer):
    served.keep(scripted({"say": "Hello."}, QUESTION))
    made = [await peer.send(f"Number {number}.") for number in range(4)]
    made.append(await peer.send("Paint it.", context_id=made[0].context_id))
    listed, token = [], ""
    while not listed or token:
        page = await peer.list(page_size=2, page_token=token)
        listed, token = [*listed, *page.tasks], page.next_page_token
        assert (page.total_size, page.page_size) == (5, 2)
    assert [each.id for each in listed] == [each.id for each in reversed(made)]
    assert not any(each.artifacts for each in listed)
    assert list((await peer.list(include_artifacts=True)).tasks) == made[::-1]
    for wanted, found in (
        ({"context_id": made[0].context_id}, (4, 0)),
        ({"status": a2a.TASK_STATE_INPUT_REQUIRED}, (4,)),
        ({"status_timestamp_after": made[3].status.timestamp}, (4, 3)),
    ):
        assert [each.id for each in (await peer.list(**wanted)).tasks] == [
            made[n].id for n in found
        ]
    (empty,) = await raw(served, "ListTasks", {"contextId": "none"}, "1.0")
    assert empty["result"] == {"tasks": [], "nextPageToken": "", "pageSize": 50, "totalSize": 0}


@pytest.mark.parametrize("version", [None, "1.0"])
async def test_every_event_has_its_version_s_very_shape(served, scripted, tmp_path, version):
    (workspace := tmp_path / "workspace").mkdir()
    (workspace / "a.txt").write_text("A")
    served.keep(scripted(call("share_file", path="a.txt"), PAY), workspace=str(workspace))
    if version:
        method, params = "SendStreamingMessage", sending({"text": "Go."}, {"data": [1]})
    else:
        file = {"kind": "file", "file": {"uri": "file:///etc/hosts"}}
        method, params = (
            "message/stream",
            sending({"kind": "text", "text": "Go."}, file, role="user"),
        )
    responses = await raw(served, method, params, version)
    responses += await raw(served, method, params, version)  # the task as it is stored
    assert {(each["jsonrpc"], each["id"]) for each in responses} == {("2.0", 7)}
    for each in responses:
        check_strictly(each["result"], version)
    if not version:
        ends = [each["result"] for each in responses if each["result"].get("final")]
        assert [each["status"]["state"] for each in ends] == ["input-required"] * 2
        assert responses[-2]["result"]["artifacts"][0]["parts"][0]["file"]["bytes"] == "QQ=="


async def test_what_cannot_be_done_has_its_code(served, monkeypatch):
    text = {"text": "Hello?"}
    for method, params, version, code in (
        ("GetTask", {"id": "none"}, "1.0", -32001),
        ("tasks/get", {"id": "é" * 128}, "0.3.0", -32001),
        ("tasks/resubscribe", {"id": "none"}, None, -32001),
        ("tasks/pushNotificationConfig/set", {}, None, -32003),
        ("ListTaskPushNotificationConfigs", {}, "1.0", -32003),
        ("SendMessage", sending(text, taskPushNotificationConfig={}), "1.0", -32003),
        ("SendMessage", sending(text, acceptedOutputModes=["image/png"]), "1.0", -32005),
        ("SendMessage", sending(text), None, -32009),
        ("message/send", sending(text, role="user"), "1.0", -32009),
        ("GetTask", {"id": "none"}, "2.0", -32009),
        ("tasks/list", {}, None, -32601),
        ("GetTask", None, "1.0", -32602),
        ("GetTask", {"id": "none", "historyLength": -1}, "1.0", -32602),
        ("ListTasks", {"pageSize": 101}, "1.0", -32602),
        ("ListTasks", {"pageToken": "page 2"}, "1.0", -32602),
        ("message/send", sending({"kind": "file", "file": {}}, role="user"), None, -32602),
        ("SendMessage", sending(), "1.0", -32602),
        ("SendMessage", sending({"text": " "}), "1.0", -32602),
        ("SendMessage", sending(text, role="ROLE_AGENT"), "1.0", -32602),
        ("SendMessage", sending(text | {"url": "http://a"}), "1.0", -32602),
        ("SendMessage", sending({"raw": "not base64!"}), "1.0", -32602),
        ("SendMessage", sending(*[{"raw": "QQ"}] * 11), "1.0", -32602),
        ("SendMessage", sending({"data": nested(33)}), "1.0", -32602),
        ("SendMessage", sending({"data": "x" * 60_000}), "1.0", -32602),
        ("SendMessage", sending({"text": "x" * 600_000}), "1.0", -32602),
    ):
        (answer,) = await raw(served, method, params, version)
        assert (answer["id"], answer["error"]["code"]) == (7, code), (method, answer)
    for body, code in (
        (b"{", -32700),
        (b'"\xff"', -32700),
        (b"[" * 100_000, -32700),
        (b"[]", -32600),
        (b'{"jsonrpc": "1.0", "id": null, "method": "tasks/get"}', -32600),
        (b'{"jsonrpc": "2.0", "id": {}, "method": "tasks/get"}', -32600),
    ):
        assert (await served("POST /v1/profiles/helper/a2a", None, 400, data=body))["code"] == code
    monkeypatch.setattr(routes, "MESSAGE_BYTES_MAX", 100)
    await served("POST /v1/profiles/helper/a2a", {"id": "x" * 100}, 413)
    assert (await raw(served, "ListTasks", {}, "1.0"))[0]["result"]["totalSize"] == 0


async def test_its_routes_are_described_and_have_one_server(served):
    assert "security" in served.description["paths"]["/v1/a2a"]["post"]
    with pytest.raises(InUse):
        async with routes.a2a_routes(None, None):
            pass
