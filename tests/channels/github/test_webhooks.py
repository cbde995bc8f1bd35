import hmac
import io
import json
from pathlib import Path
from urllib.parse import urlencode

import pytest
from aiohttp.test_utils import TestClient, TestServer

from sion.channels.github.webhooks import BODY_BYTES_MAX
from sion.errors import SionError
from tests.github_server import user

SECRET = "It's a Secret to Everybody"
PAYLOADS = Path(__file__).parents[4] / "shared/data/github/webhooks"


@pytest.fixture
async def deliver(rig):
    app = rig.channel.webhook_app(SECRET, lambda: rig.watches, lambda reading: rig.take(reading))

    async def deliver(kind, body, signature=None):
        if isinstance(body, dict):
            body = json.dumps({"repository": {"full_name": "Acme/App"}} | body).encode()
        if signature is None:
            signature = "sha256=" + hmac.digest(SECRET.encode(), body, "sha256").hex()
        headers = {"X-GitHub-Event": kind, "X-Hub-Signature-256": signature}
        async with client.post("/any/path", data=io.BytesIO(body), headers=headers) as response:
            return response.status

    async with TestClient(TestServer(app)) as client:
        yield deliver


async def test_bad_deliveries_are_refused(deliver):
    published = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert await deliver("issues", b"Hello, World!", published) == 400
    for signature in "", published, "sha256=é":
        assert await deliver("issues", b"{}", signature) == 401
    assert await deliver("issues", {"action": "opened"}) == 400
    assert await deliver("issues", b" " * (BODY_BYTES_MAX + 1)) == 413


async def test_a_delivery_gives_the_event_that_a_poll_gives(rig, deliver):
    repo, issue = rig.repo, rig.repo.issues[1]
    pull = repo.open_pull("dana", "Faster", "Now")
    repo.assign(1, "dana")
    comment, review = repo.comment(1, "dana", "a+b %"), repo.review_comment(2, "dana", "Why?")
    for kind, action, fields in [
        ("pull_request", "opened", {"pull_request": pull}),
        ("issues", "assigned", {"issue": issue, "assignee": user("sion-helper")}),
        ("issue_comment", "created", {"issue": issue, "comment": comment}),
        ("pull_request_review_comment", "created", {"pull_request": pull, "comment": review}),
        ("check_run", "completed", {"check_run": repo.check_run(2, "test")}),
    ]:
        payload = json.dumps(fields | {"action": action, "repository": {"full_name": "acme/app"}})
        assert await deliver(kind, urlencode({"payload": payload}).encode()) == 200
    delivered, rig.seen = rig.events, {}
    assert (len(delivered), set(delivered)) == (5, set(await rig.poll()))


async def test_only_its_authors_edit_is_taken_and_only_once_stored(rig, deliver, monkeypatch):
    async def refuse(reading):
        raise SionError("full")

    comment = rig.repo.comment(1, "dana", "@sion-helper retest")
    edit = {"action": "edited", "issue": rig.repo.issues[1], "comment": comment}
    with monkeypatch.context() as patch:
        patch.setattr(rig, "take", refuse)
        assert await deliver("issue_comment", edit | {"sender": user("dana")}) == 503
    for sender, count in ("mallory", 0), ("dana", 1):
        assert await deliver("issue_comment", edit | {"sender": user(sender)}) == 200
        assert len(rig.events) == count


@pytest.mark.skipif(not PAYLOADS.is_dir(), reason="needs ../shared/data")
async def test_githubs_own_examples_are_handled(rig, deliver):
    paths = sorted(PAYLOADS.glob("*/*.json"))
    rig.hub.repo("Codertocat/Hello-World").open_pull("dana", "Faster", "", 2)
    for path in paths:
        kind, payload = path.parent.name, json.loads(body := path.read_bytes())
        rig.events, rig.seen, rig.watches = [], {}, []
        assert (await deliver(kind, body), rig.events) == (200, []), path
        rig.watches = [f"github:{payload.get('repository', {}).get('full_name', '').lower()}"]
        is_event = payload.get("action") in ("opened", "created") and kind != "check_run"
        is_event |= payload.get("check_run", {}).get("conclusion") == "failure"
        assert (await deliver(kind, body), len(rig.events)) == (200, is_event), path
    assert len(paths) >= 24
