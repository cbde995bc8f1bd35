"""The official client at a server, with every answer held to the SDK's types for its version."""

import json
import secrets
from contextlib import asynccontextmanager

import httpx
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from a2a.compat.v0_3 import types as old
from a2a.types import a2a_pb2 as a2a
from google.protobuf.json_format import ParseDict

from tests.server.served import MACHINE

VERSIONS = ("0.3", "1.0")
SLOW = {"say": "One more. " * 3000, "pace_ms": 20}
QUESTION = {"call": "ask_person", "input": {"question": "Which colour?"}}

_OLD_KINDS = {
    "task": old.Task,
    "status-update": old.TaskStatusUpdateEvent,
    "artifact-update": old.TaskArtifactUpdateEvent,
}


def message(*parts, **more):
    parts = [a2a.Part(text=each) if isinstance(each, str) else each for each in parts]
    fields = {"message_id": secrets.token_hex(8), "role": a2a.ROLE_USER, "parts": parts} | more
    return a2a.SendMessageRequest(message=a2a.Message(**fields))


def text_of(holder):
    return "".join(part.text for part in holder.parts)


class Peer:
    def __init__(self, http, card):
        self.streaming, self.waiting = (
            ClientFactory(ClientConfig(httpx_client=http, streaming=streams)).create(card)
            for streams in (True, False)
        )

    async def send(self, *parts, at_once=False, **more):
        request = message(*parts, **more)
        request.configuration.return_immediately = at_once
        (answer,) = [each async for each in self.waiting.send_message(request)]
        return answer.task

    async def stream(self, *parts, **more):
        return [each async for each in self.streaming.send_message(message(*parts, **more))]

    async def get(self, task, **more):
        return await self.waiting.get_task(a2a.GetTaskRequest(id=task.id, **more))

    async def cancel(self, task):
        return await self.waiting.cancel_task(a2a.CancelTaskRequest(id=task.id))

    def subscribe(self, task):
        return self.streaming.subscribe(a2a.SubscribeToTaskRequest(id=task.id))

    async def list(self, **wanted):
        return await self.waiting.list_tasks(a2a.ListTasksRequest(**wanted))

    async def ended(self, task):
        try:
            async for _ in self.subscribe(task):
                pass
        except Exception as error:
            if "get it instead" not in str(error):
                raise
        return await self.get(task)


@asynccontextmanager
async def peer_at(served, version="1.0", token=MACHINE, base="/v1/profiles/helper"):
    headers = {"Authorization": f"Bearer {token}"}
    async with httpx.AsyncClient(
        headers=headers, timeout=60, verify=False, trust_env=False
    ) as http:
        card = await A2ACardResolver(http, served.url + base).get_agent_card()
        (interface,) = (x for x in card.supported_interfaces if x.protocol_version == version)
        del card.supported_interfaces[:]
        card.supported_interfaces.append(interface)
        yield Peer(http, card)


def assembled(events):
    """Each artifact's text, as a client puts it together."""
    texts = {}
    for event in events:
        texts |= {each.artifact_id: text_of(each) for each in event.task.artifacts}
        if event.HasField("artifact_update"):
            update, name = event.artifact_update, event.artifact_update.artifact.artifact_id
            texts[name] = (texts[name] if update.append else "") + text_of(update.artifact)
    return texts


async def raw(served, method, params, version=None, **fields):
    """Each JSON-RPC response of the answer."""
    body = {"jsonrpc": "2.0", "id": 7, "method": method, "params": params} | fields
    headers = {"Authorization": f"Bearer {MACHINE}"} | ({"A2A-Version": version} if version else {})
    async with served.request("POST /v1/profiles/helper/a2a", body, headers=headers) as answer:
        text = await answer.text()
    assert answer.status == 200, text
    lines = [line[6:] for line in text.split("\n") if line.startswith("data: ")]
    return [json.loads(each) for each in lines or [text]]


def check_strictly(result, version):
    """The SDK's clients let unknown fields and a missing `kind` pass. This does not."""
    if version == "1.0":
        ParseDict(result, a2a.StreamResponse())
        return
    read = _OLD_KINDS[result["kind"]].model_validate(result)
    assert read.model_dump(mode="json", by_alias=True, exclude_none=True) == result
